"""A user's policy in a process of its own, so that it sees only its own modules and cannot take the others down."""

import multiprocessing
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Self

from agents.experiments.children import GRACE_S, ending, follow_parent
from agents.experiments.options import use_threads
from polar_env import InputError, Scenario, load_plugin
from polar_env.arrays import Array
from polar_env.errors import describe
from polar_env.evaluation import watch
from polar_env.evaluation.agent import Player, Position
from polar_env.evaluation.entrant import AgentFailure, Entrant, Place, Tally, Traits
from polar_env.model.plugins import plugin_files

_POLL_S = 0.1


class PolicyProcess(Entrant):
    """Stands for a `Player` in another process, which lasts as long as this is entered.

    Args:
        build: a picklable function from the scenario to the agent, or to its factory.
        threads: the CPU threads of that process.
        timeout_s: the longest that building the policy, or one call to it, may take.
    """

    def __init__(self, build: Callable[[Scenario], Any], threads: int, timeout_s: float | None = None) -> None:
        context, self.tally, self._timeout_s = multiprocessing.get_context("spawn"), Tally(), timeout_s
        numbers: Any = context.RawArray("d", Position.SIZE)
        self._position, (self._connection, self._far_end) = Position(numbers), context.Pipe()
        self._process = context.Process(target=_serve, args=(self._far_end, numbers, build, threads, plugin_files()))

    def __enter__(self) -> Self:
        self._process.start()
        self._far_end.close()
        return self

    def __exit__(self, error: object, *details: object) -> None:
        self._connection.close()
        self._process.join(0 if error else GRACE_S)
        self._end()

    def start(self, scenario: Scenario) -> Traits:
        return self._ask("start", scenario)

    def reset(self, place: Place) -> None:
        self._ask("reset", place)

    def choose(self, observations: Array, place: Place) -> Array:
        return self._ask("choose", observations, place)

    def stall(self) -> tuple[float, str] | None:
        stall = self._position.stall()
        return stall and (stall[0], f"{stall[1]}; Ctrl-C or --timeout drops it and keeps the others' results")

    def _ask(self, method: str, *arguments: Any) -> Any:
        try:
            self._connection.send((method, arguments))
            while not self._connection.poll(_POLL_S):
                if not self._process.is_alive():  # Its own child processes may be holding the connection open.
                    raise EOFError
                if self._timeout_s is not None and self._busy_s() > self._timeout_s:
                    raise self._dropped(f"it stalled, with no answer within the timeout of {self._timeout_s:g} s")
            answer, self.tally = self._connection.recv()
        except (EOFError, OSError):
            self._process.join(GRACE_S)
            raise self._dropped(f"it ended its process {ending(self._process.exitcode)}") from None
        except KeyboardInterrupt:
            if self._busy_s() < watch.STALL_S:
                raise
            raise self._dropped(f"it stalled, and was interrupted after {self._busy_s():.0f} s") from None
        if isinstance(answer, Exception):
            raise answer
        return answer

    def _busy_s(self) -> float:
        return (self._position.stall() or [0.0])[0]

    def _dropped(self, reason: str) -> AgentFailure:
        self._end()
        return AgentFailure(f"{self._position.place}: {reason}")

    def _end(self) -> None:
        self._process.kill()
        self._process.join()
        self._position.leave()


def _serve(
    connection: Connection, numbers: Any, build: Callable[[Scenario], Any], threads: int, plugins: Sequence[Path]
) -> None:
    """Answer a `PolicyProcess` until it hangs up."""
    follow_parent()
    use_threads(threads)
    for path in plugins:
        load_plugin(path)
    position = Position(numbers)
    player = Player(None)
    with suppress(EOFError, ConnectionError):
        while True:
            method, arguments = connection.recv()
            try:
                if method == "start":
                    position.enter(Place(0, 0))
                    player = Player(build(*arguments), position)
                answer = getattr(player, method)(*arguments)
            except AgentFailure as failure:
                answer = AgentFailure(str(failure))
            except InputError as error:
                answer = InputError(str(error))
            except (Exception, SystemExit) as error:
                answer = AgentFailure(f"{position.place}: {describe(error)}")
            position.leave()
            connection.send((answer, player.tally))
