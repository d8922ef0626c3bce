"""The rows of a vector env, grouped by when their episodes began.

All rows usually begin together, and are one batch. Resetting some of them starts a further batch, which takes those
rows over from the earlier ones.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from polar_env.arrays import Array
from polar_env.envs.episodes import Episodes, Scene
from polar_env.envs.info import Info


class Cohort(NamedTuple):
    rows: Array
    episodes: Episodes


class Cohorts:
    """An unchanging list of cohorts that cover every row, oldest first."""

    def __init__(self, count: int, cohorts: Sequence[Cohort]) -> None:
        self._count, self._cohorts = count, cohorts

    def __iter__(self) -> Iterator[Cohort]:
        return iter(self._cohorts)

    def joined_by(self, newest: Cohort) -> "Cohorts":
        """These cohorts and a new one, less those with no row left."""
        kept = [newest]
        if len(newest.rows) < self._count:
            taken = np.zeros(self._count, bool)
            taken[newest.rows] = True
            for cohort in reversed(self._cohorts):
                if not taken[cohort.rows].all():
                    kept.insert(0, cohort)
                    taken[cohort.rows] = True
        return Cohorts(self._count, kept)

    def split(self, values: Array) -> list[Array]:
        """Each cohort's part of an array of all rows."""
        return [values] if len(self._cohorts) == 1 else [values[cohort.rows] for cohort in self._cohorts]

    def merged(self, parts: Sequence[Array]) -> Array:
        """One array of all rows, from one for each cohort."""
        if len(parts) == 1:
            return parts[0]
        whole = np.empty((self._count, *parts[0].shape[1:]), parts[0].dtype)
        for cohort, part in zip(self._cohorts, parts, strict=True):
            whole[cohort.rows] = part
        return whole

    def merged_info(self, infos: Sequence[Info]) -> Info:
        return infos[0] if len(infos) == 1 else {key: self.merged([info[key] for info in infos]) for key in infos[0]}

    @property
    def over(self) -> Array:
        """The rows whose episode has ended."""
        return self.merged([np.full(len(rows), episodes.over) for rows, episodes in self._cohorts])

    @property
    def observations(self) -> Array:
        return self.merged([episodes.observations for _, episodes in self._cohorts])

    @property
    def channels(self) -> Array:
        return self.merged([episodes.channels for _, episodes in self._cohorts])

    def scenes(self, most: int) -> list[Scene]:
        """The scenes of the first rows."""
        places = {row: (episodes, index) for rows, episodes in self._cohorts for index, row in enumerate(rows[:most])}
        return [episodes.scene(index) for episodes, index in (places[row] for row in range(most))]
