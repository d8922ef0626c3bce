"""What counts as an agent, and asking one for its decisions without trusting it."""

import time
from collections.abc import Iterator, MutableSequence
from contextlib import contextmanager
from typing import Any, Protocol

import numpy as np
from threadpoolctl import threadpool_info

from polar_env.arrays import Array
from polar_env.data.seen import SeenDraws
from polar_env.errors import InputError, describe
from polar_env.evaluation.agent_handle import AgentFailure, AgentHandle, Place, Tally, Traits
from polar_env.model.checks import checked_action
from polar_env.model.effects import unused_fields
from polar_env.model.encoding import action_size, observation_size
from polar_env.model.scenario import Scenario


class Agent(Protocol):
    """Anything with `act`.

    It is given one observation at a time, unless it has `batched = True`. If it has `reset()`, that is called before
    each episode or batch of episodes. On a sequential scenario, `one_step = True` asks for the observation without
    its batteries and queues. If it has a whole number `solver_failures`, the rise in that number is reported.
    If its `scenario` is not the evaluated one, its row is marked; if they are two presets, it is refused.

    Examples:
        >>> import polar_env
        >>> class Silent:
        ...     def act(self, observation):
        ...         return np.zeros(172)
        >>> polar_env.evaluate({"silent": Silent()}, "paper-rate", episodes=2).summary["reward"].tolist()
        [-16.0]
    """

    def act(self, observation: Array) -> Array: ...


class Position:
    """Where an agent is, and since when, in numbers that another process can read."""

    SIZE = 4

    def __init__(self, numbers: MutableSequence[float] | None = None) -> None:
        self._numbers = [0.0] * self.SIZE if numbers is None else numbers
        self.enter(Place(0, 0))
        self.leave()

    def enter(self, place: Place) -> None:
        self._numbers[:] = [time.monotonic(), place.start, place.stop, -1 if place.slot is None else place.slot]

    def leave(self) -> None:
        self._numbers[0] = 0.0

    @property
    def place(self) -> Place:
        """The last that was entered."""
        _, start, stop, slot = map(int, self._numbers[:])
        return Place(start, stop, None if slot < 0 else slot)

    def stall(self) -> tuple[float, str] | None:
        """As `AgentHandle.stall`."""
        since = self._numbers[0]
        return (time.monotonic() - since, str(self.place)) if since else None


class Player(AgentHandle):
    """An agent in this process, or the class or function that makes one from the scenario.

    Its first call is its warm-up, and is not timed. It gets no extra call, which would disturb an agent with a state.
    """

    def __init__(self, source: Any, position: Position | None = None) -> None:
        self._source, self._position, self.tally = source, position or Position(), Tally()
        self._warm = False

    def start(self, scenario: Scenario) -> Traits:
        with self._watched(Place(0, 0)):
            agent = built(self._source, scenario)
            self._agent, self._action_size = agent, action_size(scenario)
            self._batched, self._resets = (
                bool(getattr(agent, "batched", False)),
                callable(getattr(agent, "reset", None)),
            )
            self._channel_part = observation_size(scenario)
            self._width = self._channel_part if scenario.sequential and is_one_step(agent) else None
            self._failures_before = getattr(agent, "solver_failures", 0)
            parts = _with_wrapped(agent)
            notes = [str(note) for part in parts for note in getattr(part, "checkpoint_notes", ())]
            seen = [part.trained_on for part in parts if isinstance(getattr(part, "trained_on", None), SeenDraws)]
            self.tally.batch_size = 0
            traits = Traits(self._batched, _threads_of(agent), tuple(seen))
        _require_same_preset(agent, scenario)
        notes += [note for part in parts for note in scenario_notes(getattr(part, "scenario", None), scenario)]
        self.tally.notes = tuple(dict.fromkeys(notes))
        return traits

    def reset(self, place: Place) -> None:
        if self._resets:
            with self._watched(place):
                self._agent.reset()

    def choose(self, observations: Array, place: Place) -> Array:
        actions = np.empty((len(observations), self._action_size), np.float32)
        calls = []
        with self._watched(place):
            if self._batched:
                self.tally.batch_size = max(self.tally.batch_size or 0, len(observations))
                answer, seconds = self._call(observations, place)
                if np.shape(answer) == actions.shape and not (finite := np.isfinite(np.asarray(answer)).all(1)).all():
                    self._position.enter(place.episode(int(finite.argmin())))
                actions[:] = checked_action(answer, actions.shape)
                calls.append(seconds)
            else:
                for row, observation in enumerate(observations):
                    answer, seconds = self._call(observation, place.episode(row))
                    actions[row] = checked_action(answer, actions.shape[1:])
                    calls.append(seconds)
            self.tally.solver_failures = int(getattr(self._agent, "solver_failures", 0) - self._failures_before)
        timed, each = [seconds for seconds in calls if seconds is not None], len(observations) // len(calls)
        self.tally.timing += [len(timed), len(timed) * each, sum(timed), sum(s * s for s in timed) / each]
        return actions

    def stall(self) -> tuple[float, str] | None:
        return self._position.stall()

    def _call(self, observations: Array, place: Place) -> tuple[Any, float | None]:
        """The answer of `act`, and the seconds that it took unless it was the warm-up."""
        self._position.enter(place)
        if self._resets and place.slot is None:  # Each one-step decision is a whole episode.
            self._agent.reset()
        own = observations[..., : self._width].copy()  # The agent may write on its input.
        if not self._warm:
            self._warm = True
            return self._first_call(own, observations), None
        began = time.perf_counter()
        answer = self._agent.act(own)
        return answer, time.perf_counter() - began

    def _first_call(self, own: Array, observations: Array) -> Any:
        """An agent without memory that cannot read a sequential observation is a one-step agent."""
        try:
            return self._agent.act(own)
        except Exception as error:
            if self._resets or own.shape[-1] == self._channel_part:
                raise
            try:
                answer = self._agent.act(observations[..., : self._channel_part].copy())
            except Exception:
                raise error from None
            self._width = self._channel_part
            self.tally.notes += (f"sees no batteries or queues, since it failed with them ({describe(error)})",)
            return answer

    @contextmanager
    def _watched(self, place: Place) -> Iterator[None]:
        self._position.enter(place)
        try:
            yield
        except (Exception, SystemExit) as error:
            raise AgentFailure(f"{self._position.place}: {describe(error)}") from error
        finally:
            self._position.leave()


def built(source: Any, scenario: Scenario) -> Any:
    """The agent itself, or the one that a class or function makes from the scenario."""
    is_factory = isinstance(source, type) or (callable(source) and not hasattr(source, "act"))
    agent = source(scenario) if is_factory else source
    if not callable(getattr(agent, "act", None)):
        raise InputError(f"an agent needs a method act(observation), and {type(agent).__name__} has none")
    return agent


def scenario_notes(made_for: object, scenario: Scenario) -> list[str]:
    """The mark of what was made for another scenario than the evaluated one. A one-step scenario ignores time.

    >>> scenario_notes(Scenario.load("indoor"), Scenario.load("indoor", estimation_nmse_db=-10))
    ['made for another scenario (indoor)']
    """
    if not isinstance(made_for, Scenario):
        return []
    scenario = scenario if made_for.sequential else scenario.one_step()
    differs = scenario.differences(made_for).keys()
    return [f"made for another scenario ({made_for})"] if differs and differs - unused_fields(scenario).keys() else []


def _require_same_preset(agent: Any, scenario: Scenario) -> None:
    """A few other values may be meant, as in a design that ignores an impairment. Another preset is a mistake."""
    made_for: Any = getattr(agent, "scenario", None)
    if not scenario_notes(made_for, scenario):
        return
    if made_for.preset and scenario.preset:
        raise InputError(
            f"the agent {type(agent).__name__} was made for the scenario ({made_for}), not for ({scenario}); "
            "give both the same one, as in evaluate({name: agents.make(name, scenario)}, scenario)"
        )


def _with_wrapped(agent: Any) -> list[Any]:
    """The agent and those that it holds, alone or in a list or dict, whose checkpoints it answers for."""
    found = [agent]
    for holder in found:
        for value in getattr(holder, "__dict__", {}).values():
            held = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else [value]
            found += [part for part in held if hasattr(type(part), "act") and all(part is not old for old in found)]
    return found


def is_one_step(agent: Any) -> bool:
    """Whether it is to be given a sequential observation without the batteries and queues."""
    made_for = getattr(agent, "scenario", None)
    return getattr(agent, "one_step", False) is True or (isinstance(made_for, Scenario) and not made_for.sequential)


def _threads_of(agent: Any) -> int:
    """Its own number, or else that of the linear algebra libraries."""
    own = getattr(agent, "threads", None)
    return own if isinstance(own, int) else max((pool["num_threads"] for pool in threadpool_info()), default=1)
