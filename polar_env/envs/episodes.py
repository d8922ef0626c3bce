"""Episodes that began together, which is what the single and the vector envs play, and their one-step kind."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from polar_env.arrays import Actions, Array, Channels, Observations, PerDraw
from polar_env.envs.info import Info, blank_info, step_info
from polar_env.envs.quick_score import quick_score
from polar_env.envs.scene import Scene
from polar_env.envs.streams import Stream
from polar_env.model.checks import checked_channels
from polar_env.model.scenario import Scenario

Rows = int | slice | tuple[()]


class Share(NamedTuple):
    """Some episodes of a batch, and the stream that they are drawn from."""

    stream: Stream
    size: int


class Episodes(ABC):
    """A batch of episodes that step and end together. With `single` it is one episode, and has no batch axis."""

    TRUNCATES: ClassVar[bool]
    """Whether the end is a truncation, and not a termination."""
    GIVEN: ClassVar[tuple[str, ...]]
    """The reset options that replace what would be drawn."""

    observations: Observations
    channels: Channels
    over = False
    redraw_from: Stream | None = None
    """If set, the next step first draws what is left of the episodes afresh from it."""

    @abstractmethod
    def __init__(self, scenario: Scenario, shares: Sequence[Share], given: Mapping[str, Array], single: bool) -> None:
        """Begin. `given` comes from `checked`, and always has a batch axis."""

    @staticmethod
    @abstractmethod
    def checked(scenario: Scenario, name: str, values: Any, batch: tuple[int, ...]) -> Array:
        """A private copy of one of the `GIVEN` options."""

    @abstractmethod
    def step(self, scenario: Scenario, actions: Actions, rendered: bool) -> tuple[PerDraw, Info]:
        """The rewards and the `info` of checked actions. `rendered` keeps what frames need."""

    @abstractmethod
    def scene(self, row: Rows) -> Scene:
        """The last step of one episode, or its beginning. A single episode's row is ()."""

    def first_info(self) -> Info:
        """The keys of a step's `info`, before anything is scored."""
        return blank_info(self.channels.shape[:-3])


def rows_of(values: Array | None, row: Rows) -> Any:
    return None if values is None else values[row]


class OneStepEpisodes(Episodes):
    """One draw and one action each."""

    TRUNCATES = False
    GIVEN = ("channels",)
    _actions: Actions | None = None

    def __init__(self, scenario: Scenario, shares: Sequence[Share], given: Mapping[str, Array], single: bool) -> None:
        parts, done = [], 0
        for stream, count in shares:
            if given:
                draws, start = stream.observe(scenario, given["channels"][done : done + count]), 0
            else:
                draws, start = stream.take(scenario, count)
            rows, done = start if single else slice(start, start + count), done + count
            parts.append((draws.channels[rows], draws.observations[rows], rows_of(draws.positions_m, rows)))
        if len(parts) > 1:
            parts[0] = tuple(None if field[0] is None else np.concatenate(field) for field in zip(*parts, strict=True))  # type: ignore[assignment]
        self.channels, self.observations, self._positions_m = parts[0]
        self.read_ahead = draws, start

    @staticmethod
    def checked(scenario: Scenario, name: str, values: Any, batch: tuple[int, ...]) -> Array:
        return checked_channels(values, (*batch, *scenario.channel_shape))

    def step(self, scenario: Scenario, actions: Actions, rendered: bool) -> tuple[PerDraw, Info]:
        outcome = quick_score(scenario, None, self.channels, actions)
        self.over, self._actions = True, actions.copy() if rendered else None
        return outcome.reward, step_info(scenario, outcome)

    def scene(self, row: Rows) -> Scene:
        return Scene(self.channels[row], rows_of(self._positions_m, row), rows_of(self._actions, row))
