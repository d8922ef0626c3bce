"""What an evaluation found, as plain data. The tables, figures and files are made from this."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from polar_env.arrays import Array
from polar_env.closed_forms.bounds import Bounds
from polar_env.evaluation.outcome import Outcome
from polar_env.evaluation.summary import Row, summarise, summarise_runs
from polar_env.model.scenario import Scenario


@dataclass
class ResultsData:
    """The data of `Results`."""

    scenario: Scenario
    seed: int
    outcomes: dict[str, Outcome]
    upper_bound: Array
    """On each episode's reward; NaN on a sequential scenario."""
    proven_infeasible: Array
    failures: dict[str, str]
    """For each agent that was dropped, where and why."""
    reference: str | None = None
    channels: dict[str, Any] | None = None
    """The channel file's name and hash and how it was read, if one was used."""
    priced_bound: bool = False
    first_episodes: dict[str, dict[str, Array]] = field(default_factory=dict)
    """On a sequential scenario, each agent's first episode, as `measure_episodes` gives it."""
    designs: dict[str, dict[str, Array]] = field(default_factory=dict)
    """If they were kept, each agent's `beams`, `phases` and `splits`, with the `channels` and the `estimates`."""
    designs_format: str | None = None
    design_files: dict[str, str] = field(default_factory=dict)
    """For each agent that is a file of designs, its absolute path."""
    versions: dict[str, str] | None = None
    """Those that made the results, if they were opened from a folder."""

    @property
    def episode_count(self) -> int:
        return len(self.upper_bound)

    @cached_property
    def rows(self) -> list[Row]:
        """Those of `summary.csv`."""
        return summarise(self.outcomes, self._limits(), self.reference)

    @cached_property
    def run_rows(self) -> list[Row]:
        """Those of `seeds.csv`."""
        return summarise_runs(self.outcomes, self._limits(), self.reference)

    @property
    def title(self) -> str:
        slots = f" of {self.scenario.slots:,} slots" if self.scenario.sequential else ""
        return f"{self.scenario}: {self.episode_count:,} episodes{slots}"

    def _limits(self) -> dict[str, Bounds]:
        return dict.fromkeys(self.outcomes, Bounds(self.upper_bound, self.proven_infeasible))
