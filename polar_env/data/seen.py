"""Recognising draws that were trained on, however they were saved since."""

from collections.abc import Iterable
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np

from polar_env.arrays import Array
from polar_env.data.files import ChannelFile

PROJECTIONS = 6
SINGLE_PRECISION = 3e-6
HALF_PRECISION = 3e-3
"""How far rounding the channels to that precision can move a projection."""
ISOLATION = 0.02
"""A loose match must be this much nearer than any two remembered draws are to each other."""


@lru_cache(maxsize=8)
def _directions(size: int) -> Array:
    """Fixed directions. NumPy guarantees this generator's stream for ever, which stored sketches rely on."""
    return np.random.RandomState(0).standard_normal((size, PROJECTIONS))


def _sketch(channels: Array) -> Array:
    """[draws, 1 + PROJECTIONS]: each draw's level, then projections of its users' channels at unit norm."""
    users, antennas = channels.shape[-4:-2]
    parts = np.ascontiguousarray(channels, np.complex128).view(np.float64).reshape(-1, users, 8 * antennas)
    norms = np.sqrt(np.vecdot(parts, parts))
    parts, norms = (array[norms.any(1)] for array in (parts, norms))  # A draw of zeros is no one's in particular.
    shapes = (parts / np.where(norms > 0, norms, 1)[..., None]).sum(1) / np.sqrt(users)
    return np.column_stack([np.log10(norms.sum(1)), shapes @ _directions(8 * antennas)]).astype(np.float32)


class SeenDraws:
    """A set of draws, remembered in 28 bytes each.

    A draw is recognised in any order, file format or precision, at any gain, and with its users in any order.
    Each slot of an episode counts as a draw.

    >>> draws = np.random.default_rng(0).normal(size=(30, 2, 4, 2, 2))
    >>> SeenDraws.of([draws[:20]]).count(draws[:14:-1].astype(np.float16))
    5
    """

    def __init__(self, sketches: Array | None = None, files: Iterable[str] = ()) -> None:
        self.sketches = np.unique(np.empty((0, 1 + PROJECTIONS), np.float32) if sketches is None else sketches, axis=0)
        self.files = sorted(set(files))
        """The fingerprints of files that are known only as a whole, which is all that version 1 checkpoints kept."""

    @classmethod
    def of(cls, chunks: Iterable[Array]) -> Self:
        """Remember channels that come in pieces [..., K, N, 2, 2]."""
        return cls(np.concatenate([_sketch(chunk) for chunk in chunks]))

    def __len__(self) -> int:
        return len(self.sketches)

    def __or__(self, other: "SeenDraws | None") -> "SeenDraws":
        if other is None:
            return self
        return SeenDraws(np.concatenate([self.sketches, other.sketches]), self.files + other.files)

    def holds_whole(self, file: ChannelFile) -> bool:
        """Whether this is one of `files`, whose draws `count` cannot recognise."""
        return bool(self.files) and file.fingerprint() in self.files

    def count(self, channels: Array) -> int:
        """How many of the draws [..., K, N, 2, 2] are in the set."""
        sketches, (whole, shapes, tolerance) = _sketch(channels), self._index
        exact, _ = whole.query(sketches, p=np.inf, distance_upper_bound=SINGLE_PRECISION)
        loose, _ = shapes.query(sketches[:, 1:], p=np.inf, distance_upper_bound=tolerance)
        return int((np.isfinite(exact) | np.isfinite(loose)).sum())

    @cached_property
    def _index(self) -> tuple[Any, Any, float]:
        """Search trees with and without the level, and how near is a match without it.

        Where draws differ little, as with one antenna or a pure line of sight, a fresh draw may lie near an old
        one by chance. The tolerance shrinks with their spacing, so that it is not taken for a copy.
        """
        from scipy.spatial import KDTree

        shapes = KDTree(self.sketches[:, 1:])
        distances, _ = shapes.query(shapes.data, k=4, p=np.inf, distance_upper_bound=HALF_PRECISION / ISOLATION)
        spacing = distances[distances > SINGLE_PRECISION].min(initial=np.inf)  # A draw may be there at two gains.
        return KDTree(self.sketches), shapes, min(HALF_PRECISION, ISOLATION * spacing)
