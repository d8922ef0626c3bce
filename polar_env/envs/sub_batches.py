"""The rows of a vector env, grouped by when their episodes began.

All rows usually begin together, and are one batch. Resetting some of them starts a sub-batch, which takes those
rows over from the earlier ones.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from polar_env.arrays import Actions, Array, Channels, Indices, Mask, Observations, Real
from polar_env.envs.episodes import Episodes
from polar_env.envs.info import Info
from polar_env.envs.scene import Scene
from polar_env.model.scenario import Scenario


class SubBatch(NamedTuple):
    rows: Indices
    episodes: Episodes


class SubBatches:
    """An unchanging list of sub-batches that cover every row, oldest first."""

    def __init__(self, count: int, batches: Sequence[SubBatch]) -> None:
        self._count, self._batches = count, batches

    def joined_by(self, newest: SubBatch) -> "SubBatches":
        """These sub-batches and a new one, less those with no row left."""
        kept = [newest]
        if len(newest.rows) < self._count:
            taken = np.zeros(self._count, bool)
            taken[newest.rows] = True
            for batch in reversed(self._batches):
                if not taken[batch.rows].all():
                    kept.insert(0, batch)
                    taken[batch.rows] = True
        return SubBatches(self._count, kept)

    def step(self, scenario: Scenario, actions: Actions, rendered: bool, idle: Episodes | None) -> tuple[Real, Info]:
        """The rewards and `info` of all rows. The `idle` episodes have only just begun, and ignore their actions."""
        if len(self._batches) == 1 and idle is None:
            return self._batches[0].episodes.step(scenario, actions, rendered)
        steps = [
            (np.zeros(len(rows)), each.first_info()) if each is idle else each.step(scenario, actions[rows], rendered)
            for rows, each in self._batches
        ]
        rewards, infos = zip(*steps, strict=True)
        return self._merged(rewards), {key: self._merged([info[key] for info in infos]) for key in infos[0]}

    def _merged(self, parts: Sequence[Array]) -> Array:
        """One array of all rows, from one for each sub-batch."""
        if len(parts) == 1:
            return parts[0]
        whole = np.empty((self._count, *parts[0].shape[1:]), parts[0].dtype)
        for batch, part in zip(self._batches, parts, strict=True):
            whole[batch.rows] = part
        return whole

    @property
    def episodes(self) -> list[Episodes]:
        return [batch.episodes for batch in self._batches]

    @property
    def any_over(self) -> bool:
        return any(episodes.over for _, episodes in self._batches)

    @property
    def over(self) -> Mask:
        """The rows whose episode has ended."""
        return self._merged([np.array(episodes.over).repeat(len(rows)) for rows, episodes in self._batches])

    @property
    def observations(self) -> Observations:
        return self._merged([episodes.observations for _, episodes in self._batches])

    @property
    def channels(self) -> Channels:
        return self._merged([episodes.channels for _, episodes in self._batches])

    def scenes(self, most: int) -> list[Scene]:
        """The scenes of the first rows."""
        places = {row: (episodes, index) for rows, episodes in self._batches for index, row in enumerate(rows[:most])}
        return [episodes.scene(index) for episodes, index in (places[row] for row in range(most))]
