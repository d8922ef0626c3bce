"""Playing the episodes with every agent, and writing down what happens."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from polar_env import budgets
from polar_env.allocator import keep_freed_blocks
from polar_env.arrays import Array
from polar_env.closed_forms.bounds import Bounds, bounds
from polar_env.errors import InputError
from polar_env.evaluation.agent_handle import Place
from polar_env.evaluation.agent_runs import AgentRuns, Run
from polar_env.evaluation.columns import ArraySpec, ArrayStore
from polar_env.evaluation.design_files import design_specs
from polar_env.evaluation.episodes import EvaluationEpisodes
from polar_env.evaluation.folder import bound_specs
from polar_env.evaluation.metrics import Measures, measure_draws
from polar_env.evaluation.outcome import Outcome
from polar_env.evaluation.rollout import decide, measure_episodes
from polar_env.model.encoding import channels_from_observation
from polar_env.model.score import score_choice


class Recorder:
    """Holds room for every result from the start, so that a run which could not be kept is refused before any work."""

    def __init__(self, agent_runs: AgentRuns, episodes: EvaluationEpisodes, designs_format: str | None) -> None:
        self._runs, self._episodes = agent_runs, episodes
        scenario, count = episodes.scenario, episodes.count
        specs = {agent: Outcome.specs(scenario, len(runs), count) for agent, runs in agent_runs.by_agent().items()}
        design, channels = design_specs(scenario, count)
        _refuse_large_file([*design.values(), channels, channels], designs_format)
        keeping = [run.label for run in agent_runs] if designs_format else []
        seen = ["channels", *["estimates"] * scenario.observes_estimate] if keeping else []
        results = [spec for pair in specs.values() for part in pair for spec in part.values()]
        store = ArrayStore([*results, *bound_specs(count), *[*design.values()] * len(keeping), *[channels] * len(seen)])
        self.limits = Bounds(*map(store.column, bound_specs(count)))
        self._outcomes = {agent: Outcome.empty(store, *pair) for agent, pair in specs.items()}
        self._designs = {label: {name: store.column(x) for name, x in design.items()} for label in keeping}
        self._seen = {name: store.column(channels) for name in seen}
        self._histories: dict[str, dict[str, Array]] = {}

    def play(self, priced_bound: bool, progress: Callable[[int], Any]) -> None:
        """Play every episode, or until no agent is left."""
        scenario = self._episodes.scenario
        keep_freed_blocks(budgets.CHUNK)
        for done in self._play_slots() if scenario.sequential else self._play_draws(priced_bound):
            progress(done)
            if not any(self._runs):
                self.limits.upper_bound[done:], self.limits.proven_infeasible[done:] = np.nan, False
                return
        for place, channels, observations in self._episodes.seen() if self._seen else ():
            self._seen["channels"][place.key] = channels
            if "estimates" in self._seen:
                self._seen["estimates"][place.key] = channels_from_observation(scenario, observations)

    def outcomes(self) -> dict[str, Outcome]:
        """Those of the agents that did not fail."""
        found = {}
        for agent, runs in self._runs.by_agent().items():
            outcome, tallies = self._outcomes[agent], [run.handle.tally for run in runs]
            notes = (
                note if len(runs) == 1 else f"run {run.name}: {note}"
                for run in runs
                for note in (*run.handle.tally.notes, *run.notes)
            )
            found[agent] = Outcome(
                outcome.metrics,
                outcome.users,
                timing=np.sum([tally.timing for tally in tallies], 0),
                solver_failures=sum(tally.solver_failures for tally in tallies),
                batch_size=tallies[0].batch_size,
                threads=runs[0].traits.threads,
                notes=tuple(dict.fromkeys(notes)),
                runs=tuple(run.name for run in runs),
            )
        return found

    def first_episodes(self) -> dict[str, dict[str, Array]]:
        """Each agent's first sequential episode, in its first training run."""
        return {agent: self._histories[agent] for agent in self._runs.by_agent() if agent in self._histories}

    def designs(self) -> dict[str, dict[str, Array]]:
        """What each run chose, with the channels and what it saw of them."""
        seen = self._seen and self._seen | {"estimates": self._seen.get("estimates", self._seen["channels"])}
        return {run.label: self._designs[run.label] | seen for run in self._runs if run.label in self._designs}

    def _play_draws(self, priced_bound: bool) -> Iterator[int]:
        scenario = self._episodes.scenario
        for place, draws in self._episodes.draws():
            found = bounds(scenario, draws.channels, priced=priced_bound)
            self.limits.upper_bound[place.key], self.limits.proven_infeasible[place.key] = found
            for run in self._runs:
                with self._runs.guarding(run):
                    choice = decide(run.handle, scenario, draws.observations, place, self._designs.get(run.label))
                    self._enter(run, place, measure_draws(scenario, score_choice(scenario, draws.channels, choice)))
            yield place.stop

    def _play_slots(self) -> Iterator[int]:
        self.limits.upper_bound[:], self.limits.proven_infeasible[:] = np.nan, False
        for group in self._episodes.groups():
            playing = len(list(self._runs))
            for turn, run in enumerate(self._runs, 1):
                with self._runs.guarding(run):
                    # An agent that takes one observation at a time meets each episode whole, so that it can remember.
                    for part in [group] if run.traits.batched else group.singly():
                        traces, kept = self._episodes.traces(part), self._designs.get(run.label)
                        measures, history = measure_episodes(run.handle, traces, part.place, kept)
                        self._enter(run, part.place, measures)
                        self._histories.setdefault(run.agent, history)
                yield group.start + len(group.seeds) * turn // playing

    def _enter(self, run: Run, place: Place, measures: Measures) -> None:
        outcome = self._outcomes[run.agent]
        for columns, found in ((outcome.metrics, measures.metrics), (outcome.users, measures.users)):
            for name, column in columns.items():
                column[run.index, place.start : place.stop] = found[name]


def _refuse_large_file(specs: list[ArraySpec], designs_format: str | None) -> None:
    size = sum(spec.bytes for spec in specs)
    if designs_format == "mat" and size > budgets.HELD_FILE:
        most = specs[0].shape[0] * budgets.HELD_FILE // size
        raise InputError(f"a .mat file holds the designs of at most {most:,} episodes here; use fewer, or npz")
