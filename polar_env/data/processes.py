"""The random processes of a batch of episodes. Each gives its next few slots at a time, as [episodes, slots, ...].

Every episode has its own generators, and the arithmetic is the same for every row. An episode therefore depends
neither on its batch nor on how its slots are cut into blocks.
"""

import math
from collections.abc import Iterable

import numpy as np

from polar_env.arrays import Array, Channels, Mask, PerUser, Real
from polar_env.model.channels.fading import Fading
from polar_env.model.channels.rician import gaussian
from polar_env.model.scenario import Scenario

BRANCHES = {"channels": 0, "events": 1, "errors": 2, "choice": 3}
"""Each has its own branch of an episode's seed, so a change to one leaves the others as they are."""


class EpisodeGenerators:
    """One generator for each episode. Another `key` gives independent ones from the same seeds."""

    def __init__(self, seeds: Iterable[int] | Array, branch: str, *key: int) -> None:
        sequences = (np.random.SeedSequence([BRANCHES[branch], int(seed)], spawn_key=key) for seed in seeds)
        self.each = [np.random.default_rng(sequence) for sequence in sequences]

    def uniforms(self, *shape: int) -> Real:
        """float32 [episodes, *shape] on [0, 1)."""
        numbers = np.empty((len(self.each), *shape), np.float32)
        for rng, row in zip(self.each, numbers, strict=True):
            rng.random(None, np.float32, row)
        return numbers


class FadingProcess:
    """Channels whose scattered part follows w ← c·w + √(1 - c²)·fresh, from a stationary start."""

    def __init__(self, correlation: float, fadings: list[Fading], generators: EpisodeGenerators) -> None:
        self._correlation, self._generators = correlation, generators
        self._direct = np.array([fading.direct for fading in fadings], np.complex64)[:, None]
        episodes, _, users, antennas, _, _ = self._direct.shape
        scattering = np.array([fading.scattering for fading in fadings], np.complex64).reshape(episodes, users, -1, 4)
        # The real and imaginary parts of w are independent, so one real product gives both parts of all four entries.
        self._mixing = np.concatenate([scattering, 1j * scattering], 2).view(np.float32)[:, None]
        self._antenna_mixing = None
        if fadings[0].antenna_mixing is not None:
            self._antenna_mixing = np.array([fading.antenna_mixing for fading in fadings], np.complex64)[:, None]
        sources = antennas if self._antenna_mixing is None else self._antenna_mixing.shape[-1]
        self._parts_shape = users, sources, 2 * scattering.shape[2]
        self._states: Array | None = None

    def redraw(self, kept: int, generators: EpisodeGenerators) -> None:
        """Go on from the first `kept` of the slots that were last given, with these generators."""
        self._generators, self._states = generators, None if self._states is None else self._states[:, :kept]

    def channels(self, slots: int) -> Channels:
        """Complex64 [episodes, slots, K, N, 2, 2]."""
        uniforms = self._generators.uniforms(slots, math.prod(self._parts_shape))
        fresh = gaussian(1.0, uniforms).transpose(1, 2, 0, 3)
        parts = np.multiply(fresh, math.sqrt(1 - self._correlation**2), out=uniforms.reshape(fresh.shape))
        by_slot, correlation = list(parts.swapaxes(0, 1)), np.array(self._correlation, np.float32)
        if self._states is None:
            last = by_slot.pop(0)
            last[...] = fresh[:, 0]
        else:
            last = self._states[:, -1]
        for now in by_slot:
            last = np.add(now, correlation * last, out=now)
        self._states = parts
        scattered = (parts.reshape(len(parts), slots, *self._parts_shape) @ self._mixing).view(np.complex64)
        if self._antenna_mixing is not None:
            scattered = self._antenna_mixing @ scattered
        channels = scattered.reshape(*scattered.shape[:-1], 2, 2)
        channels += self._direct
        return channels


class BlockageProcess:
    """Each user's two-state Markov chain, started from its stationary share."""

    def __init__(self, scenario: Scenario) -> None:
        self._share = share = scenario.blocked_share
        self._stays = 1 - 1 / scenario.blocked_slots
        self._begins = share / ((1 - share) * scenario.blocked_slots)
        self._states: Array | None = None

    def redraw(self, kept: int) -> None:
        """Go on from the first `kept` of the slots that were last given."""
        self._states = None if self._states is None else self._states[:, :kept]

    def blocked(self, uniforms: Real) -> Mask:
        """Who is blocked, from uniforms [episodes, slots, K]."""
        stays, blocked = uniforms < self._stays, uniforms < self._begins
        last = None if self._states is None else self._states[:, -1]
        for now, if_blocked in zip(blocked.swapaxes(0, 1), stays.swapaxes(0, 1), strict=True):
            if last is None:
                np.less(uniforms[:, 0], self._share, out=now)
            else:
                np.putmask(now, last, if_blocked)
            last = now
        self._states = blocked
        return blocked.copy()


def bursts(scenario: Scenario, uniforms: Real) -> PerUser:
    """Arrivals of R_th / p with probability p, from uniforms [..., K]."""
    probability = scenario.arrival_probability
    return (uniforms < probability) * (scenario.rate_thresholds / probability)
