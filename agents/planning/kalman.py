"""`kalman`: it filters each slot's pilots, and chooses the next ones."""

import math

import numpy as np

from agents.estimators.estimate import Estimate
from agents.estimators.sparse import Sparse
from agents.optimiser import Prices, Search
from agents.optimiser.prices import unequal_prices
from agents.planning.drift import DriftOptions, DriftPlusPenalty
from agents.planning.planner import best_design
from polar_env import InputError, Scenario, channels_from_observation
from polar_env.arrays import Actions, Channels, Observations, Phases
from polar_env.model.components import components_of
from polar_env.model.encoding import pilot_phases_of
from polar_env.model.pilots import FIRST_PHASE

OFFSET, HELD_OFFSET = 0.6, 0.2
"""How far, in radians, the pilots' phases lie from the best ones; and how far at a user that then receives on them."""
FIRST_OFFSET, OFFSET_DECAY = 0.8, 0.7
"""Added to both while little is known, and multiplied by the decay in each slot. All were set on training episodes."""


class Kalman(DriftPlusPenalty):
    """`drift-plus-penalty` with a filter that learns each user's directions, and with pilots of its own choice.

    Under one-round sounding, the next pilots use the best phases for the filtered channel, each offset to one side and
    then to the other. Where both ends turn, the antennas' different offsets show both of the base station's ports along
    each path. So its phases are searched freely, while a user receives on the polarization that it has just sounded.

    Examples:
        >>> import agents, gymnasium
        >>> observation, _ = gymnasium.make("PolarSWIPTSequential-v0", scenario="tracking").reset(seed=0)
        >>> agents.make("kalman", "tracking").act(observation).shape
        (212,)
    """

    chooses_pilots = True

    def __init__(self, scenario: Scenario, options: DriftOptions) -> None:
        if not options.filter:
            raise InputError("kalman always filters the channel; drift-plus-penalty takes filter=false")
        super().__init__(scenario, options)
        self._seed, self._parts, self._search_at_base_station = options.seed, components_of(scenario), None
        if self._parts.layout.sets_pilots and self._parts.bs_polarization.turns and self._parts.user_polarization.turns:
            held = {"user_polarization": "linear", "user_gain_db": 10 * math.log10(self._parts.user_polarization.gain)}
            plain, effort = self.problem.scenario.model_copy(update=held), self.search.effort
            self._search_at_base_station = Search(plain, effort=effort, seed=options.seed, threads=options.threads)

    def reset(self) -> None:
        super().reset()
        self._pilot_phases = self._likely_phases = np.full(components_of(self.scenario).layout.phase_shape, FIRST_PHASE)

    def is_start(self, observations: Observations) -> bool:
        """Under one-round sounding, a first slot also shows the first pilots."""
        estimates, pilots = channels_from_observation(self.scenario, observations), self._parts.pilots
        other = np.linalg.norm(estimates - pilots.projected(estimates)) if pilots else 0.0
        return super().is_start(observations) and bool(other <= 1e-4 * np.linalg.norm(estimates))

    def filtered(self, estimates: Channels) -> Estimate:
        return self.filter.update(estimates, self._likely_phases)

    def act_on_batch(self, observations: Observations) -> Actions:
        if self.scenario.sequential or not self.scenario.observes_estimate:
            return super().act_on_batch(observations)
        estimates = channels_from_observation(self.scenario, observations.astype(np.float64))
        return self.actions(Sparse(self.scenario)(estimates), unequal_prices(self.problem))

    def actions(self, estimate: Estimate, prices: Prices | None) -> Actions:
        if not self._parts.layout.sets_pilots:
            return super().actions(estimate, prices)
        problem, users = self.problem, slice(-self.scenario.num_users, None)
        plain = estimate.for_plain(problem)
        design = best = best_design(self.search, plain, prices)
        if self._search_at_base_station:
            receive, sounded = components_of(problem.scenario).user_polarization, self._pilot_phases[..., users, :]
            q = receive.pattern(sounded)[..., None, :, None] / math.sqrt(receive.pattern_gain)
            design = best_design(self._search_at_base_station, plain._replace(mean=plain.mean @ q * [1, 0]), prices)
            design.phases[:, users] = sounded
        self._likely_phases = problem.design(best).phases.copy()
        actions = problem.action(design, self._offset(self._likely_phases))
        self._pilot_phases = pilot_phases_of(self.scenario, actions.astype(np.float64))
        if self._search_at_base_station:
            self._likely_phases[:, users] = self._pilot_phases[:, users]
        return actions

    def _offset(self, phases: Phases) -> Phases:
        """The next pilots' phases, near these [n, N + K, 2]. Every episode has the same offsets."""
        slot, counts = self.played - 1, [self.scenario.num_antennas, self.scenario.num_users]
        ends = self._parts.bs_polarization, self._parts.user_polarization
        tilts = np.repeat([end.tilts for end in ends], counts)
        steps = np.repeat([2 * math.pi / 2**end.bits if end.bits else 0 for end in ends], counts)
        sizes = np.repeat([OFFSET, HELD_OFFSET if self._search_at_base_station else OFFSET], counts)
        sizes += FIRST_OFFSET * OFFSET_DECAY**slot
        rng = np.random.default_rng([self._seed, slot // 2])
        offsets = (-1) ** slot * sizes * rng.choice([-1, 1], (2, len(sizes))) / np.sqrt(1 + tilts)
        # Coarse shifters would round a small offset away. Dither makes it a whole step now and then.
        turned = phases[..., 1] + offsets[1] + steps * rng.uniform(-0.5, 0.5, (2, len(steps)))[slot % 2]
        return np.stack([np.clip(phases[..., 0] + 2 * offsets[0] * tilts, 0, 2 * math.pi), turned], -1)
