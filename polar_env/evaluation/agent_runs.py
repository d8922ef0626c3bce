"""The things that an evaluation compares, and the checks that they pass before any of them acts."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from polar_env.errors import InputError
from polar_env.evaluation.agent import Player
from polar_env.evaluation.agent_handle import AgentFailure, AgentHandle, Traits
from polar_env.evaluation.design_files import DesignFile
from polar_env.evaluation.episodes import EvaluationEpisodes
from polar_env.model.scenario import Scenario


@dataclass
class Run:
    """One training run of an agent. Most agents have just one."""

    agent: str
    name: str
    index: int
    label: str
    """The agent's name, and the run's if there are several."""
    handle: AgentHandle
    traits: Traits = Traits()  # noqa: RUF009
    notes: tuple[str, ...] = ()


class AgentRuns:
    """Iterates over the runs of the agents that have not failed."""

    def __init__(self, agents: Mapping[str, Any], scenario: Scenario) -> None:
        if not isinstance(agents, Mapping) or not agents:
            raise InputError("agents must map one or more names to agents, as in {'mine': policy}")
        self.failures: dict[str, str] = {}
        self._runs: list[Run] = []
        for agent, given in agents.items():
            sources = _runs_of(given)
            if not sources:
                raise InputError(f"{agent} has no training runs; give one or more agents")
            for index, (name, source) in enumerate(sources.items()):
                label = f"{agent}, run {name}" if len(sources) > 1 else str(agent)
                self._runs.append(Run(str(agent), str(name), index, label, _handle(source, scenario)))

    def __iter__(self) -> Iterator[Run]:
        return (run for run in self._runs if run.agent not in self.failures)

    def by_agent(self) -> dict[str, list[Run]]:
        """Each agent's runs."""
        return {agent: [run for run in self if run.agent == agent] for agent in dict.fromkeys(r.agent for r in self)}

    def design_files(self) -> dict[str, DesignFile]:
        """The compared that are files, by label."""
        return {run.label: run.handle for run in self if isinstance(run.handle, DesignFile)}

    @contextmanager
    def guarding(self, run: Run) -> Iterator[None]:
        """Drop the agent if this run fails inside. A mean over only the runs that survive would flatter it."""
        try:
            yield
        except AgentFailure as failure:
            self.failures[run.agent] = str(failure) + (f" (in its run {run.name})" if run.label != run.agent else "")

    def start(self, scenario: Scenario) -> None:
        """Build every agent."""
        for run in self:
            with self.guarding(run):
                run.traits = run.handle.start(scenario)

    def check(self, episodes: EvaluationEpisodes, allow_trained_draws: bool) -> None:
        """Refuse draws that an agent was trained on, or note them if they are allowed. Refuse bad designs."""
        files = self.design_files().values()
        for file in files:
            if file.count < episodes.count:
                raise InputError(f"{file.path} holds {file.count} designs, but there are {episodes.count} episodes")
        trained = [(run, seen) for run in self for seen in run.traits.trained_on]
        counts = [0] * len(trained)
        for place, channels, observations in episodes.seen() if files or trained else ():
            for file in files:
                file.check(channels, observations, place)
            counts = [count + seen.count(channels) for count, (_, seen) in zip(counts, trained, strict=True)]
        for count, (run, seen) in zip(counts, trained, strict=True):
            whole = not count and episodes.file is not None and seen.holds_whole(episodes.file)
            if count or whole:
                overlap = f"was trained or validated on {count or episodes.count:,} of the evaluated draws"
                if not allow_trained_draws:
                    raise InputError(
                        f"{run.label} {overlap}, which would flatter it; evaluate on other draws, "
                        "or pass --allow-trained-draws (allow_trained_draws=True in Python)"
                    )
                run.notes += (overlap,)
            elif episodes.file is None:
                run.notes += ("trained on a channel file, not on this scenario's channel model",)


def _runs_of(given: Any) -> Mapping[Any, Any]:
    if hasattr(given, "act") or not isinstance(given, Mapping | list | tuple):
        return {0: given}
    return given if isinstance(given, Mapping) else dict(enumerate(given))


def _handle(source: Any, scenario: Scenario) -> AgentHandle:
    if isinstance(source, AgentHandle):
        return source
    return DesignFile(source, scenario) if isinstance(source, str | os.PathLike) else Player(source)
