"""A user's policy that `evaluate` plays in a process of its own."""

import multiprocessing
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from agents.experiments.child_process import ChildProcess, ProcessEnded, ProcessStalled
from agents.experiments.options import use_threads
from polar_env import InputError, Scenario, load_plugin
from polar_env.arrays import Array
from polar_env.errors import describe
from polar_env.evaluation import watch
from polar_env.evaluation.agent import Player, Position
from polar_env.evaluation.agent_handle import AgentFailure, AgentHandle, Place, Tally, Traits
from polar_env.model.plugins import plugin_files


class PolicyProcess(AgentHandle):
    """Stands for a `Player` in another process, which lasts as long as `process` is entered.

    Args:
        build: a picklable function from the scenario to the agent, or to its factory.
        threads: the CPU threads of that process.
        timeout_s: the longest that building the policy, or one call to it, may take.
    """

    def __init__(self, build: Callable[[Scenario], Any], threads: int, timeout_s: float | None = None) -> None:
        numbers: Any = multiprocessing.get_context("spawn").RawArray("d", Position.SIZE)
        self.tally, self._position = Tally(), Position(numbers)
        host = _Host(numbers, build, threads, plugin_files())
        self.process = ChildProcess(host, timeout_s, step_s=lambda: (self._position.stall() or [0.0])[0])

    def start(self, scenario: Scenario) -> Traits:
        return self._ask("start", scenario.model_dump())

    def reset(self, place: Place) -> None:
        self._ask("reset", place)

    def choose(self, observations: Array, place: Place) -> Array:
        return self._ask("choose", observations, place)

    def stall(self) -> tuple[float, str]:
        advice = "Ctrl-C or --timeout drops it and keeps the others' results"
        return self.process.busy_s(), f"{self._position.place}; {advice}"

    def _ask(self, method: str, *arguments: Any) -> Any:
        try:
            answer, self.tally = self.process.call(method, *arguments)
        except (ProcessEnded, ProcessStalled) as error:
            answer = AgentFailure(f"{self._position.place}: {error}")
        except KeyboardInterrupt:
            if (busy_s := self.process.busy_s()) < watch.STALL_S:
                raise
            self.process.end()
            answer = AgentFailure(f"{self._position.place}: it stalled, and was interrupted after {busy_s:.0f} s")
        if isinstance(answer, AgentFailure):
            raise answer
        return answer


class _Host:
    """In the other process: holds the `Player`, and returns each answer with its tally."""

    def __init__(self, numbers: Any, build: Callable[[Scenario], Any], threads: int, plugins: Sequence[Path]) -> None:
        self._numbers, self._build, self._threads, self._plugins = numbers, build, threads, plugins

    def __call__(self, method: str, *arguments: Any) -> tuple[Any, Tally]:
        try:
            answer = self._start(*arguments) if method == "start" else getattr(self._player, method)(*arguments)
        except AgentFailure as failure:
            return AgentFailure(str(failure)), Tally()
        except InputError:
            raise
        except (Exception, SystemExit) as error:
            return AgentFailure(f"{Place(0, 0)}: {describe(error)}"), Tally()
        return answer, self._player.tally

    def _start(self, fields: dict[str, Any]) -> Traits:
        use_threads(self._threads)
        for path in self._plugins:
            load_plugin(path)
        scenario, position = Scenario(**fields), Position(self._numbers)
        position.enter(Place(0, 0))
        self._player = Player(self._build(scenario), position)
        return self._player.start(scenario)
