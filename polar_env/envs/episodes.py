"""What the single and the vector env share: the draws to come and the episodes now open."""

import os
from typing import Any

import numpy as np
from gymnasium.error import ResetNeeded

from polar_env.arrays import Array
from polar_env.data.files import ChannelFile
from polar_env.data.sampler import ChannelSampler, Draws, Pool, draws_within
from polar_env.errors import InputError, unknown
from polar_env.model.encoding import action_size, checked_action, checked_channels
from polar_env.model.scenario import Scenario
from polar_env.model.score import Score, score

RENDER_MODES = ("rgb_array", "human")
RENDER_FPS = 2
ChannelsLike = Pool | str | os.PathLike[str]


class Episodes:
    """One open episode (`count=None`), or `count` of them along a first axis.

    Draws are made ahead in blocks. The blocks start small after each seeding and grow, so that reseeding
    every episode stays cheap.
    """

    def __init__(
        self, scenario: Scenario, count: int | None, channels: ChannelsLike | None, render_mode: str | None
    ) -> None:
        if render_mode not in (None, *RENDER_MODES):
            raise InputError(unknown("render_mode", render_mode, RENDER_MODES))
        if isinstance(channels, str | os.PathLike):
            channels = ChannelFile(channels, scenario)
        self.scenario, self.pool, self.count, self.render_mode = scenario, channels, count, render_mode
        self.batch = () if count is None else (count,)
        self.action_shape = (*self.batch, action_size(scenario))
        self.action: Array | None = None
        """The action that ended the episode; None while it is open."""
        self._most_ahead = max(1, draws_within(scenario, 2**18, 256) // (count or 1))
        self._sampler: ChannelSampler | None = None
        self._open: tuple[Draws, int | slice] | None = None
        self._window: Any = None

    def begin(self, rng: np.random.Generator, options: dict[str, Any] | None = None) -> Array:
        """Open the next episodes, and return their observations."""
        if self._sampler is None or self._sampler.rng is not rng:
            self._sampler = ChannelSampler(self.scenario, rng, self.pool)
            self._next = self._ahead = 0
        if options:
            self._open = self._sampler.observe(self._given(options)), self._index(0)
        else:
            if self._next == self._ahead:
                self._next, self._ahead = 0, min(max(1, 4 * self._ahead), self._most_ahead)
                self._block = self._sampler.draw(self._ahead * (self.count or 1))
            self._open = self._block, self._index(self._next)
            self._next += 1
        self.action = None
        return self.current("observations").copy()

    def finish(self, action: Any) -> Score:
        """Score the action. A refused action leaves the episodes open."""
        channels = self.current("channels")
        if self.action is not None:
            raise ResetNeeded("the episode is over after one step; call reset() before the next step()")
        self.action = checked_action(action, self.action_shape)
        return score(self.scenario, channels, self.action)

    def current(self, field: str) -> Any:
        """One field of `Draws`, for the episodes now open."""
        if self._open is None:
            raise ResetNeeded("there is no episode yet; call reset() first")
        values = getattr(self._open[0], field)
        return None if values is None else values[self._open[1]]

    def scenes(self) -> list[tuple[Array, ...]]:
        """Each open or just ended episode's channels, positions and action."""
        fields = self.current("channels"), self.current("positions_m"), self.action
        if self.count is None:
            return [fields]
        return [tuple(None if field is None else field[row] for field in fields) for row in range(self.count)]

    def render(self, scenes: list[Any]) -> list[Array] | None:
        """A frame for each scene, or the first one in a window."""
        if self.render_mode is None:
            return None
        from polar_env.envs.render import Scene, Window, frame

        if self.render_mode == "rgb_array":
            return [frame(self.scenario, Scene(*scene)) for scene in scenes]
        self._window = self._window or Window()
        self._window.show(frame(self.scenario, Scene(*scenes[0])), 1 / RENDER_FPS)
        return None

    def close(self) -> None:
        if self._window is not None:
            self._window.close()
            self._window = None

    def _index(self, turn: int) -> int | slice:
        return turn if self.count is None else slice(turn * self.count, (turn + 1) * self.count)

    def _given(self, options: dict[str, Any]) -> Array:
        if others := set(options) - {"channels"}:
            raise InputError(unknown("reset option", others.pop(), ["channels"]))
        shape = self.scenario.channel_shape
        return checked_channels(options["channels"], (*self.batch, *shape)).reshape(-1, *shape)
