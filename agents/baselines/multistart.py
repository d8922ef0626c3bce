"""`multistart`, the reference."""

import math
from typing import Annotated

import numpy as np
from pydantic import Field

from agents.base import Options
from agents.baselines.closed_form import Mrt, Rzf, Zf
from agents.baselines.wmmse import Wmmse, WmmseOptions
from agents.estimators.estimate import Estimate
from agents.estimators.solver import EstimatorOptions, PlainSolver
from agents.optimiser import guide
from agents.optimiser.augmented_lagrangian import MOST_BONUS
from agents.optimiser.constants import advised, constant_rule
from agents.optimiser.prices import unequal_prices
from agents.optimiser.scaling import SUPPORT
from agents.optimiser.search import COARSE_BITS, Search, initial_steps, quick_effort, starts_a_lane, step_work
from polar_env import Design, Scenario, action_from_design, score
from polar_env.arrays import Channels
from polar_env.closed_forms.beams import complete
from polar_env.closed_forms.phases import aligned
from polar_env.model.components import components_of

WORK, STEPS, MOST_WORK, LEAST_STEPS = 2.5e7, 2400, 1.2e8, 300
"""A draw may take this much work, in the units of `step_work`. A larger problem needs this many steps all the same,
and gets them up to the third; and however large it is, it gets the fourth."""
LEAST_ROUNDS, MOST_ROUNDS, LEAST_INITIAL_STEPS = 3, 150, 18
"""The last is the steps of an initialisation."""
AGREEING, PATIENT_WORK = 12, 3.7e6
"""Few starts reach the best result where there are many optima. The search waits for this many, for this much work."""
RUGGED_EFFORT = 3
"""Coarse phases, time switching and curved harvesters have many more optima, and the best are found by few starts."""
THOROUGH = {
    guide.IGNORES_HARVEST: {guide.SWITCHING: 1.5, guide.RATE_GAP: 1.0},
    guide.IGNORES_RATE: {guide.SWITCHING: 2.0, guide.RATE_GAP: 3.0},
    guide.FAVOURED: {guide.RATE_GAP: 1.5},
    guide.UNPROTECTED: {guide.HARVEST_GAP: 3.0},
    guide.REGRET: {guide.SWITCHING: 2.0, guide.RATE_GAP: 12.0, guide.HARVEST_GAP: 7.0},
}
"""Added to the guide's constants. Where users miss their levels, or must choose between decoding and harvesting, there
are many optima and the best can be rare. The reference then strays further, and searches for longer."""
DISAGREEMENT = 0.05
"""`wmmse` costs as much as a short search, so it is tried only where the four best starts differ by more than this."""


class MultistartOptions(EstimatorOptions):
    effort: Annotated[float, Field(gt=0, le=100)] = 1.0
    """Scales the number of starts, and so the time."""


def thorough_search(scenario: Scenario, options: MultistartOptions) -> Search:
    """The search under its tuned constants, for as many rounds as it takes for the best results to agree."""
    parts, crowding, work = components_of(scenario), scenario.num_users / scenario.num_antennas, step_work(scenario)
    # With more users than antennas, whom to serve is a choice among many, and results that agree prove less.
    overload = min(max(crowding, 1.0) ** 6, 18.0)
    coarse = any(0 < (end.bits or 0) <= COARSE_BITS for end in (parts.bs_polarization, parts.user_polarization))
    rugged = coarse or parts.receiver.switches_time or not parts.harvester.is_linear
    scale = options.effort * (RUGGED_EFFORT if rugged else 1)
    effort = quick_effort(scenario)._replace(
        starts=starts_a_lane(scenario),
        least_rounds=math.ceil(LEAST_ROUNDS * overload * scale),
        most_rounds=math.ceil(MOST_ROUNDS * scale),
        worthwhile=2e-4 / scale,
        tolerance=2e-4,
        most_steps=max(scale * max(WORK / work, min(STEPS, MOST_WORK / work)), options.effort * LEAST_STEPS),
        outer_iterations=16,
        agreeing=math.ceil(AGREEING * scale),
        patience=scale * PATIENT_WORK / work,
    )
    rule = constant_rule(crowding, max(initial_steps(scenario), LEAST_INITIAL_STEPS))
    return Search(scenario, advised(rule, THOROUGH), effort, options.seed, options.threads)


def searchable(scenario: Scenario) -> Scenario:
    """The scenario with whatever the search does not handle at its default."""
    fields = dict(scenario)
    while lacking := SUPPORT.lacks(Scenario.model_construct(None, **fields)):
        del fields[lacking.partition("=")[0]]
    return Scenario().varied(**fields)


def _stacked(design: Design) -> Design:
    return Design._make(part[None] for part in design)


class Multistart(PlainSolver):
    """The best of a thorough search and the textbook solvers, or `gradient-ascent` where the search does not apply."""

    options_class, default_estimator = MultistartOptions, "sparse"

    def __init__(self, scenario: Scenario, options: MultistartOptions) -> None:
        super().__init__(scenario, options)
        self.ascent, known = None, self.plain
        if SUPPORT.lacks(known):
            from agents.baselines.gradient_ascent import GradientAscent, GradientAscentOptions  # It imports torch.

            starts = math.ceil(GradientAscentOptions().starts * min(options.effort, 64))
            self.ascent = GradientAscent(scenario, GradientAscentOptions(seed=options.seed, starts=starts))
            self.ascent.estimator, known = self.estimator, searchable(known)
        self.search = thorough_search(known, options)
        self.threads, self.prices = self.search.threads, unequal_prices(self.problem)
        # Their methods alone, since `evaluate` would note that a held agent was made for another scenario.
        self.precoders = [each(known, Options()).directions for each in (Mrt, Zf, Rzf)]
        self.wmmse = None if Wmmse.support.lacks(known) else Wmmse(known, WmmseOptions()).solve_plain

    def bytes_per_draw(self) -> int | None:
        return self.ascent.bytes_per_draw() if self.ascent else super().bytes_per_draw()

    def solve(self, channels: Channels) -> Design:
        design = super().solve(channels)
        if self.ascent is None:
            return design
        refined, afresh = self.ascent.refine(channels, design), self.ascent.solve(channels)
        return self._best_of(self.scenario, self.estimate(channels).mean, refined, _stacked(afresh))

    def solve_plain(self, estimate: Estimate) -> Design:
        if estimate.variance is None:
            return self._best_known(estimate.mean)
        return self.search.solve(estimate.mean, self.prices, estimate.variance, own_error=estimate.own_variance)

    def _best_known(self, channels: Channels) -> Design:
        """The search's design, unless a textbook solver's earns more."""
        scenario, answers = self.search.scenario, self.search.answers(channels)
        _, differences, tilts, rows = aligned(scenario, channels)
        directions = np.stack([each(rows, None) for each in self.precoders])
        linear = complete(scenario, rows, differences, directions, 1.0, tilts)
        linear = linear._replace(phases=np.broadcast_to(linear.phases, (len(directions), *linear.phases.shape)))
        design = self._best_of(scenario, channels, self.search.scaling.design(answers), linear)
        unsure = answers.leaders[:, 0] - answers.leaders[:, -1] > DISAGREEMENT
        if self.wmmse and unsure.any():
            iterated = _stacked(self.wmmse(Estimate(channels[unsure])))
            better = self._best_of(scenario, channels[unsure], Design._make(part[unsure] for part in design), iterated)
            for part, new in zip(design, better, strict=True):
                part[unsure] = new
        return design

    def _best_of(self, scenario: Scenario, channels: Channels, design: Design, rivals: Design) -> Design:
        """For each draw, the best of a design [n, ...] and its rivals [m, n, ...], as actions really score them."""
        designs = Design._make(np.concatenate(pair) for pair in zip(_stacked(design), rivals, strict=True))
        scored = score(scenario, channels, action_from_design(designs, scenario))
        bonus = np.minimum(self.search.scaling.setting.feasibility_bonus, MOST_BONUS * abs(scored.objective))
        best = (scored.reward + bonus * scored.feasible).argmax(0)
        return Design(*(part[best, np.arange(len(best))] for part in designs))
