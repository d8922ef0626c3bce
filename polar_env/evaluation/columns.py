"""Room for results: in memory, or for a long run in a temporary file, so that memory does not limit its length."""

import math
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import DTypeLike

from polar_env import budgets
from polar_env.arrays import Array, rows_within
from polar_env.errors import InputError


class ArraySpec(NamedTuple):
    """The shape and type of one array of results."""

    shape: tuple[int, ...]
    dtype: DTypeLike = np.float64

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize


class ArrayStore:
    """Hands out the arrays of one evaluation, having checked before any work that they will all fit.

    >>> spec = ArraySpec((1, 3))
    >>> ArrayStore([spec]).column(spec).shape
    (1, 3)
    """

    def __init__(self, specs: Iterable[ArraySpec]) -> None:
        sizes = [spec.bytes for spec in specs]
        self.on_disk, self._used = sum(sizes) > budgets.HELD_RESULTS, 0
        if not self.on_disk:
            return
        require_disk(tempfile.gettempdir(), sum(sizes), "use fewer episodes, or set TMPDIR to a larger disk")
        try:
            np.empty(max(sizes) + budgets.SAVING, np.uint8)  # Untouched, so it costs address space alone.
        except MemoryError:
            raise InputError("this process may not use enough memory to save so many episodes; use fewer") from None
        self.file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self.file.close)
        self.file.truncate(sum(sizes))

    def column(self, spec: ArraySpec) -> Array:
        """An array to fill, or a stand-in for one on disk."""
        if not self.on_disk:
            return np.empty(spec.shape, spec.dtype)
        self._used += spec.bytes
        return cast(Array, OnDisk(self, self._used - spec.bytes, spec))


class OnDisk:
    """An array in a `ArrayStore`'s file. It can be indexed, or passed to `np.asarray`, and is mapped only meanwhile."""

    def __init__(self, store: ArrayStore, offset: int, spec: ArraySpec) -> None:
        self._store, self._offset = store, offset
        self.shape, self.dtype = spec.shape, np.dtype(spec.dtype)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(np.memmap(self._store.file, self.dtype, "r+", self._offset, self.shape), dtype, copy=copy)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Array:
        return np.asarray(self)[key].copy()

    def __setitem__(self, key: Any, values: Array) -> None:
        np.asarray(self)[key] = values


def spans(count: int, row_bytes: int = 64) -> Iterator[slice]:
    """Slices that cover `count` rows in pieces of bounded memory."""
    size = rows_within(budgets.FILE_CHUNK, row_bytes, count)
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def require_disk(folder: str | Path, needed_bytes: int, advice: str) -> None:
    """Refuse results for which the disk that holds `folder` has no room."""
    free_bytes = shutil.disk_usage(folder).free
    if needed_bytes > free_bytes:
        sizes = f"{needed_bytes / 1e9:.3g} GB in {folder}, which has {free_bytes / 1e9:.3g} GB free"
        raise InputError(f"the results need {sizes}; {advice}")
