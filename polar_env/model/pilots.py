"""Uplink pilots: what they cost the users, and what they show of the channel. NumPy and torch alike."""

import math

import numpy as np

from polar_env.arrays import Channels, Complex, PerUser, Phases, cast, like, namespace
from polar_env.model.fields import ScenarioFields
from polar_env.model.polarization import Polarization, patterns
from polar_env.settings import FieldError
from polar_env.units import watts

FIRST_PHASE = math.pi
"""Under one-round sounding, every phase of the first slot's pilots: that of the action number 0."""


class Pilots:
    """A scenario's pilots. In a round, the K users send K symbols through one polarization at each end.

    Examples:
        >>> from polar_env.model.estimation import pilots_of
        >>> pilots_of("tracking").projected(np.diag([1 + 0j, 0]) * np.ones((4, 16, 1, 1)))[0, 0].real.round(2)
        array([[0.25, 0.25],
               [0.25, 0.25]])
    """

    def __init__(self, scenario: ScenarioFields, ends: tuple[Polarization, Polarization]) -> None:
        assert scenario.pilot_power_dbm is not None
        self._ends, self._antennas = ends, scenario.num_antennas
        self._first_phases = np.full((scenario.num_antennas + scenario.num_users, 2), FIRST_PHASE)
        self.chosen = scenario.sounding == "one-round"
        """Whether the agent chooses the polarizations of the next slot's pilots."""
        self.full_rounds = 2 ** sum(end.turns for end in ends)
        """The rounds that show all that the antennas can ever meet of the channel."""
        self.rounds = 1 if self.chosen else self.full_rounds
        """r, the rounds in a slot."""
        symbols, power_w = scenario.num_users * self.rounds, watts(scenario.pilot_power_dbm)
        self.share = symbols / scenario.coherence_symbols
        """τ, the pilots' share of the slot."""
        self.cost_w = self.share * power_w
        """τ·p, what a user spends on them, over the whole slot."""
        arriving_w = scenario.num_users * power_w * ends[0].efficiency * ends[1].efficiency
        self.noise_variance = watts(scenario.bs_noise_dbm) / arriving_w
        """The variance of an entry of W, in the estimate E(G + W)Q."""
        self.projects = tuple(end.chains == 1 and (self.chosen or not end.turns) for end in ends)
        """Whether the base station, and whether a user, is sounded in one polarization alone."""
        self._normaliser = 1 / math.prod(end.pattern_gain for end, one in zip(ends, self.projects, strict=True) if one)
        if self.share >= 1:
            raise FieldError(
                f"the pilots take {symbols} symbols (K = {scenario.num_users}, r = {self.rounds}), which leaves none "
                f"of coherence_symbols = {scenario.coherence_symbols} for data",
                "coherence_symbols",
            )

    def after_overhead(self, rates: PerUser, harvested_w: PerUser) -> tuple[PerUser, PerUser]:
        """(1 - τ)·R_k and (1 - τ)·P_k - τ·p."""
        return (1 - self.share) * rates, (1 - self.share) * harvested_w - self.cost_w

    def vectors(self, phases: Phases | None = None) -> tuple[Complex | None, Complex | None]:
        """The unit vectors e [..., N, 2] and q [..., K, 2] that the pilots pass; None at an end that shows both ports.

        Args:
            phases: the pilots' phases [..., N + K, 2] under one-round sounding; by default those of the first slot.
        """
        conjugate_e, q = patterns(*self._ends, self._first_phases if phases is None else phases, self._antennas)
        e = conjugate_e.conj() * self._ends[0].pattern_gain ** -0.5 if self.projects[0] else None
        return e, q * self._ends[1].pattern_gain ** -0.5 if self.projects[1] else None

    def projected(self, channels: Channels, phases: Phases | None = None) -> Channels:
        """E_n·G[k, n]·Q_k, with the projectors E = eeᴴ and Q = qqᴴ on `vectors`, or the identity where one is None."""
        if not any(self.projects):
            return channels
        applied = like(self._first_phases, channels.real) if phases is None else phases
        conjugate_e, q = (cast(each, channels.dtype) for each in patterns(*self._ends, applied, self._antennas))
        at_antennas, at_users = conjugate_e[..., None, :, :, None], q[..., None, None, :]
        if not self.projects[0]:
            return self._through(at_users, channels)
        if not self.projects[1]:
            return self._through(at_antennas.mT, channels.mT).mT
        pairs = at_antennas * at_users
        entries = self._through(pairs.reshape(*pairs.shape[:-2], 4), channels.reshape(*channels.shape[:-2], 4))
        return entries.reshape(*entries.shape[:-1], 2, 2)

    def _through(self, weights: Complex, x: Complex) -> Complex:
        """The least-squares x, along the last axis, from its sum with these weights alone."""
        along = weights.conj()
        return along * (namespace(x).vecdot(along, x)[..., None] * self._normaliser)
