"""Running the iteration from several starts, dropping the poor ones, and keeping the best point seen."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from agents.optimiser.iteration import Point, Problem, State, realise
from agents.optimiser.starts import first_state, variations
from polar_env import Scenario
from polar_env.arrays import Array, clip, namespace, stacked, total
from polar_env.model.score import penalized, quantized

Memory = tuple[Array, ...]
FEASIBILITY_BONUS = 0.02
"""A design that pays no penalty is preferred to one that does by this share of the smaller penalty."""
SETTLING_LAYERS = 12
SNAPPING_TURN = 0.3
"""The largest turn, in radians, while phases snap to a grid. Larger ones undo the snapping."""
_HISTORY = 32
"""The most layers held in memory before their best is picked."""


class Rule(Protocol):
    """What steers the iteration."""

    def begin(self, problem: Problem, state: State) -> tuple[State, Memory]:
        """The state of the first layer, and a memory of arrays with one row a start."""

    def steer(self, problem: Problem, state: State, point: Point, memory: Memory, layer: int) -> tuple[State, Memory]:
        """The next state and memory."""


class Stage(NamedTuple):
    """The best `starts` of the stage before run for `layers` more."""

    starts: int
    layers: int


class Best(NamedTuple):
    """The best point of each draw or start."""

    merit: Array
    penalty_free: Array
    rates: Array
    differences: Array
    weights: Array
    powers: Array

    def take(self, rows: Array) -> "Best":
        return Best(*(field[rows] for field in self))

    def or_better(self, other: "Best | None") -> "Best":
        if other is None:
            return self
        xp, better = namespace(self.merit), other.merit > self.merit
        pairs = zip(other, self, strict=True)
        return Best(*(xp.where(better[:, None] if new.ndim > 1 else better, new, old) for new, old in pairs))


def crowding(scenario: Scenario) -> float:
    return min(scenario.num_users / scenario.num_antennas, 1.0)


class _Run:
    """The starts that are still running: the rows of each draw lie together."""

    def __init__(self, problem: Problem, rule: Rule, starts: int, seed: int) -> None:
        self.rule, self.starts, self.layer = rule, starts, 0
        self.xp, self.draws = namespace(problem.ports.vv), len(problem.ports.vv)
        self.problem = problem.take(np.arange(self.draws).repeat(starts)) if starts > 1 else problem
        stride = 1 if problem.scenario.polarization == "adaptive" else 2  # Skip starts that differ in phases alone.
        variation = variations(problem.scenario.num_users, starts * stride, seed)[:, ::stride]
        variation = np.tile(variation, (1, self.draws, 1))
        self.state, self.memory = rule.begin(self.problem, first_state(self.problem, variation))

    def advance(self, layers: int, last: bool = False) -> Best:
        """Run some layers, and return each start's best point among them."""
        seen, best = [], None
        for left in reversed(range(layers)):
            state, point = self.state, realise(self.problem, self.state)
            got = point.reception
            design = state.differences, state.weights, point.powers
            seen.append((got.reward, got.rate_gaps, got.harvest_gaps, got.rates, *design))
            if left or not last:
                self.state, self.memory = self.rule.steer(self.problem, state, point, self.memory, self.layer)
                self.layer += 1
            if left and len(seen) == _HISTORY:
                seen, best = [], self._best_of(seen).or_better(best)
        return self._best_of(seen).or_better(best)

    def _best_of(self, seen: list[tuple[Array, ...]]) -> Best:
        scenario, xp = self.problem.scenario, self.xp
        reward, rate_gaps, harvest_gaps, *rest = (stacked(*field) for field in zip(*seen, strict=True))
        smaller = min((price for price in (scenario.rate_penalty, scenario.harvest_penalty) if price), default=0.0)
        penalty_free = total(penalized(scenario, 0.0, rate_gaps, harvest_gaps)) >= -1e-6 * smaller
        merit = xp.where(xp.isfinite(reward), reward + FEASIBILITY_BONUS * smaller * penalty_free, -np.inf)
        return Best(merit, penalty_free, *rest).take((merit.argmax(0), np.arange(merit.shape[1])))

    def leaders(self, of_starts: Best, count: int) -> Array:
        """The rows of each draw's best starts."""
        ranks = self.xp.argsort(-of_starts.merit.reshape(self.draws, -1), axis=1, stable=True)[:, :count]
        return (ranks + self.starts * self.xp.arange(self.draws, device=ranks.device)[:, None]).reshape(-1)

    def keep(self, of_starts: Best, count: int) -> None:
        rows, self.starts = self.leaders(of_starts, count), count
        self.problem, self.state = self.problem.take(rows), State(*(field[rows] for field in self.state))
        self.memory = tuple(field[rows] for field in self.memory)

    def winners(self, of_starts: Best) -> Best:
        return of_starts.take(self.leaders(of_starts, 1)) if self.starts > 1 else of_starts


def search(problem: Problem, rule: Rule, stages: Sequence[Stage], seed: int) -> Best:
    """The best point for each draw."""
    scenario, best = problem.scenario, None
    coarse = scenario.phase_bits is not None and scenario.polarization == "adaptive"
    run = _Run(problem.under(scenario.replace(phase_bits=None)) if coarse else problem, rule, stages[0].starts, seed)
    for stage, following in zip(stages, [*stages[1:], None], strict=True):
        of_starts = run.advance(stage.layers, last=following is None and not coarse)
        best = run.winners(of_starts).or_better(best)
        # Rounding reorders the starts, so more of them are kept for it.
        if following and (kept := following.starts * (3 if coarse else 1)) < run.starts:
            run.keep(of_starts, kept)
    assert best is not None
    return _onto_grid(run, scenario, stages[-1].layers) if coarse else best


def _onto_grid(run: _Run, scenario: Scenario, layers: int) -> Best:
    """Snap the phases nearest to the shifters' grid first, so that the others can make up for them."""
    half_step, run.layer = np.pi / 2 ** (scenario.phase_bits or 0), min(run.layer, SETTLING_LAYERS)
    for reach in np.linspace(0, half_step, layers + 1)[1:]:
        before = run.state.differences
        run.advance(1)
        loose = before + clip(run.state.differences - before, -SNAPPING_TURN, SNAPPING_TURN)
        snapped = quantized(scenario, loose)
        run.state = run.state._replace(differences=run.xp.where(abs(snapped - loose) <= reach, snapped, loose))
    # From here the phases count only as rounded, and the loose ones underneath try their neighbours.
    run.problem = run.problem.under(scenario)
    of_starts = run.advance(layers // 2 + 1)
    best = run.winners(of_starts)
    run.state = run.state._replace(
        differences=of_starts.differences, weights=of_starts.weights, powers=of_starts.powers
    )
    for _ in range(SETTLING_LAYERS):  # With the best phases held, the powers and beams settle.
        best = run.winners(run.advance(1)).or_better(best)
        run.state = run.state._replace(differences=of_starts.differences)
    return best._replace(differences=quantized(scenario, best.differences))
