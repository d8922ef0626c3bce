"""What `multistart` and `unrolled-gnn` share as agents."""

from abc import abstractmethod
from collections.abc import Sequence

from agents.base import Solver
from agents.optimiser.iteration import Problem
from agents.optimiser.polish import polish
from agents.optimiser.prices import Reception
from agents.optimiser.search import Best, Stage
from polar_env import Design
from polar_env.arrays import Array, namespace, rows_within, stacked
from polar_env.closed_forms.beams import BeamFamily, rzf_weight, unit_beams
from polar_env.closed_forms.phases import Ports, port_phases
from polar_env.model.score import received_w

MAX_START_BYTES = 2**27


class SearchingSolver(Solver):
    """Searches the closed forms' small space, and answers with the better of what it finds and `rzf`."""

    polishing_steps: int

    @abstractmethod
    def find(self, problem: Problem) -> Best: ...

    def problem(self, channels: Array) -> Problem:
        return Problem(self.scenario, Ports.of(self.scenario, channels))

    def within_memory(self, stages: Sequence[tuple[float, float]]) -> list[Stage]:
        """Whole stages, with fewer starts where one draw's would not fit."""
        size = Solver.bytes_per_draw(self)
        return [
            Stage(rows_within(MAX_START_BYTES, size, round(starts)), max(1, round(layers))) for starts, layers in stages
        ]

    def solve(self, channels: Array) -> Design:
        scenario, problem, xp = self.scenario, self.problem(channels), namespace(channels)
        best = self.find(problem)
        # Along the new first axis: `rzf`'s design, then the one found.
        differences, ones = stacked(problem.alignment.aligned(scenario), best.differences), xp.ones_like(best.powers)
        rows = problem.ports.rows(differences)
        directions = BeamFamily.of(rows, stacked(ones * rzf_weight(scenario), best.weights)).directions(rows)
        beams, paying = unit_beams(directions, stacked(ones, best.powers)), ~best.penalty_free
        if paying.any():
            part = problem.take(paying)
            differences[1, paying], beams[1, paying] = polish(
                part, differences[1, paying], beams[1, paying], self.polishing_steps
            )
            rows[1, paying] = part.ports.rows(differences[1, paying])
        signal_w, background_w = received_w(scenario, rows, beams)
        both = Reception.of(scenario, signal_w, background_w + problem.leak_w)
        chosen = (both.reward[1] > both.reward[0]) * 1, xp.arange(len(ones), device=ones.device)
        return Design(beams[chosen] * scenario.max_power_w**0.5, port_phases(differences[chosen]), both.splits[chosen])
