"""Episodes that began together, of either kind: what the single and the vector envs play."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
from gymnasium.spaces import Box

from polar_env.arrays import Array
from polar_env.data.traces import Traces, checked_arrivals, episode_seeds
from polar_env.envs.info import Info, blank_info, step_info
from polar_env.envs.streams import Stream
from polar_env.errors import InputError
from polar_env.model.checks import checked_channels
from polar_env.model.dynamics import SlotScore, initial_storage, observe, play_slot, sequential_observation_space
from polar_env.model.encoding import observation_space
from polar_env.model.scenario import Scenario
from polar_env.model.score import score

SLOTS_SHOWN = 128
"""A frame shows the batteries and queues of this many slots, and no more are kept."""

Rows = int | slice | tuple[()]


class History(NamedTuple):
    """An episode's latest slots. Each array is [slots, K], taken after the slot."""

    first_slot: int
    battery: Array
    queue: Array
    outage: Array
    dropped: Array


class Scene(NamedTuple):
    """What a frame shows of one episode."""

    channels: Array
    positions_m: Array | None
    action: Array | None
    slot: SlotScore | None = None
    history: History | None = None


class Share(NamedTuple):
    """Some episodes of a batch, and the stream that they are drawn from."""

    stream: Stream
    count: int


class Episodes(ABC):
    """A batch of episodes that step and end together. With `single` it is one episode, and has no batch axis."""

    TRUNCATES: ClassVar[bool]
    """Whether the end is a truncation, and not a termination."""
    GIVEN: ClassVar[tuple[str, ...]]
    """The reset options that replace what would be drawn."""

    observations: Array
    channels: Array
    over = False

    @abstractmethod
    def __init__(self, scenario: Scenario, shares: Sequence[Share], given: Mapping[str, Array], single: bool) -> None:
        """Begin. `given` comes from `checked`, and always has a batch axis."""

    @staticmethod
    @abstractmethod
    def observation_space(scenario: Scenario) -> Box: ...

    @staticmethod
    @abstractmethod
    def checked(scenario: Scenario, name: str, values: Any, batch: tuple[int, ...]) -> Array:
        """A private copy of one of the `GIVEN` options."""

    @abstractmethod
    def step(self, scenario: Scenario, actions: Array, rendered: bool) -> tuple[Array, Info]:
        """The rewards and the `info` of checked actions. `rendered` keeps what frames need."""

    @abstractmethod
    def scene(self, row: Rows) -> Scene:
        """The last step of one episode, or its beginning. A single episode's row is ()."""

    def first_info(self) -> Info:
        """The keys of a step's `info`, before anything is scored."""
        return blank_info(self.channels.shape[:-3])


def _row(values: Array | None, row: Rows) -> Any:
    return None if values is None else values[row]


class OneStepEpisodes(Episodes):
    """One draw and one action each."""

    TRUNCATES = False
    GIVEN = ("channels",)
    _actions: Array | None = None

    def __init__(self, scenario: Scenario, shares: Sequence[Share], given: Mapping[str, Array], single: bool) -> None:
        parts, done = [], 0
        for stream, count in shares:
            if given:
                draws, start = stream.observe(scenario, given["channels"][done : done + count]), 0
            else:
                draws, start = stream.take(scenario, count)
            rows, done = start if single else slice(start, start + count), done + count
            parts.append((draws.channels[rows], draws.observations[rows], _row(draws.positions_m, rows)))
        if len(parts) > 1:
            parts[0] = tuple(None if field[0] is None else np.concatenate(field) for field in zip(*parts, strict=True))  # type: ignore[assignment]
        self.channels, self.observations, self._positions_m = parts[0]
        self.read_ahead = draws.observations, start

    @staticmethod
    def observation_space(scenario: Scenario) -> Box:
        return observation_space(scenario)

    @staticmethod
    def checked(scenario: Scenario, name: str, values: Any, batch: tuple[int, ...]) -> Array:
        return checked_channels(values, (*batch, *scenario.channel_shape))

    def step(self, scenario: Scenario, actions: Array, rendered: bool) -> tuple[Array, Info]:
        outcome = score(scenario, self.channels, actions)
        self.over, self._actions = True, actions.copy() if rendered else None
        return outcome.reward, step_info(scenario, outcome)

    def scene(self, row: Rows) -> Scene:
        return Scene(self.channels[row], _row(self._positions_m, row), _row(self._actions, row))


class SequentialEpisodes(Episodes):
    """`scenario.slots` slots each, with batteries and queues."""

    TRUNCATES = True
    GIVEN = ("channels", "arrivals")

    def __init__(self, scenario: Scenario, shares: Sequence[Share], given: Mapping[str, Array], single: bool) -> None:
        seeds = np.concatenate([episode_seeds(stream.rng, count) for stream, count in shares])
        self._traces = Traces(scenario, seeds, shares[0].stream.pool, **given)
        self._rows = 0 if single else slice(None)
        self._storage = self._first_storage = initial_storage(scenario, () if single else (len(seeds),))
        self._outcomes: deque[SlotScore] = deque(maxlen=SLOTS_SHOWN)
        self._next_slot(scenario)
        self._shown_channels, self._actions = self.channels, None

    @staticmethod
    def observation_space(scenario: Scenario) -> Box:
        return sequential_observation_space(scenario)

    @staticmethod
    def checked(scenario: Scenario, name: str, values: Any, batch: tuple[int, ...]) -> Array:
        check, slot_shape = checked_channels, scenario.channel_shape
        if name == "arrivals":
            check, slot_shape = checked_arrivals, (scenario.num_users,)  # type: ignore[assignment]
        shape = getattr(values, "shape", ())
        if shape[len(batch) + 1 :] == slot_shape and (slots := shape[len(batch)]) != scenario.slots:
            raise InputError(
                f"{name} has {slots} slots, not the scenario's {scenario.slots}; add the option 'slots': {slots}"
            )
        return check(values, (*batch, scenario.slots, *slot_shape))

    def step(self, scenario: Scenario, actions: Array, rendered: bool) -> tuple[Array, Info]:
        outcome = play_slot(scenario, self._storage, self.channels, actions)
        if rendered:
            self._shown_channels, self._actions = self.channels, actions.copy()
            self._outcomes.append(SlotScore(*(np.copy(field) for field in outcome)))
        self._storage, self.over = outcome.storage, self._traces.taken == self._traces.scenario.slots
        self._next_slot(scenario)
        info = step_info(scenario, outcome)
        info["battery"], info["queue"] = outcome.battery.copy(), outcome.queue
        info["outage"], info["dropped"] = outcome.outage.copy(), outcome.dropped.copy()
        return outcome.reward, info

    def first_info(self) -> Info:
        battery, queue = self._first_storage
        stored = {"battery": battery, "queue": queue, "outage": queue, "dropped": queue}
        return super().first_info() | {name: values.copy() for name, values in stored.items()}

    def scene(self, row: Rows) -> Scene:
        users = self._traces.scenario.num_users
        columns = [
            np.reshape([getattr(outcome, name)[row] for outcome in self._outcomes], (-1, users))
            for name in History._fields[1:]
        ]
        return Scene(
            self._shown_channels[row],
            _row(_row(self._traces.positions_m, self._rows), row),
            _row(self._actions, row),
            SlotScore(*(field[row] for field in self._outcomes[-1])) if self._outcomes else None,
            History(self._traces.taken - len(self._outcomes), *columns),
        )

    def _next_slot(self, scenario: Scenario) -> None:
        slot = self._traces.next_slot(self._rows)
        self.channels, self._storage = slot.channels, self._storage.after_arrivals(slot.arrivals)
        self.observations = observe(scenario, slot.observations, self._storage)
