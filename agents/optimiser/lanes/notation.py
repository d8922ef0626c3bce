"""The notation's tables, indices and operations, as NumPy and torch run them.

Compiled, `for k in down(K)` is a loop. Here it runs its body once, with `k` standing for every row at once, and
`across` does the same for columns. Values are therefore arrays [rows, columns, lanes], with 1 for an axis not in use.
"""

import ctypes
from typing import Any, TypeAlias

import numpy as np

from polar_env.arrays import namespace
from polar_env.compiling import compiled_as

LANES = 4
Lanes: TypeAlias = Any
"""A real or complex number for each lane, or a truth value. Its class depends on the back end."""
Index: TypeAlias = Any
"""A whole number, or what `down` or `across` yields."""

native = compiled_as(None)


class Axis:
    """Every index along the rows (0) or the columns (1) at once."""

    def __init__(self, position: int, size: int) -> None:
        self.position, self.size = position, size


class Table:
    """A vector or matrix of lanes. Reading gives a copy, so a later write cannot change a value or its gradient."""

    def __init__(self, data: Any) -> None:
        self.data = data

    def _view(self, index: Index) -> Any:
        row, column = index if isinstance(index, tuple) else (index, 0)
        if isinstance(row, Axis) and row is column:
            view = self.data.diagonal(0, 0, 1).swapaxes(0, 1)[:, None]
        else:
            view = self.data[tuple(slice(i.size) if isinstance(i, Axis) else slice(i, i + 1) for i in (row, column))]
        crossed = any(isinstance(i, Axis) and i.position != place for place, i in enumerate((row, column)))
        return view.swapaxes(0, 1) if crossed and (row is not column or row.position) else view

    def __getitem__(self, index: Index) -> Lanes:
        return 1 * self._view(index)

    def __setitem__(self, index: Index, value: Lanes) -> None:
        self._view(index)[...] = value


class Arena:
    """Where tables come from. Compiled, it is one block of memory; `used` counts the numbers that it needs a lane."""

    def __init__(self, lanes: int, like: Any = None) -> None:
        self.lanes, self.like, self.used = lanes, np.zeros(1) if like is None else like, 1

    def table(self, rows: int, columns: int, kind: str) -> Table:
        xp = namespace(self.like)
        self.used += rows * (columns | 1) * (2 if kind == "complex128" else 1)
        return Table(xp.zeros((rows, columns, self.lanes), dtype=getattr(xp, kind), device=self.like.device))


@native
def arena_in(memory: Any) -> Arena:
    """Over a zeroed array [numbers, lanes]."""
    return Arena(memory.shape[1], memory)


@native
def vector(arena: Arena, size: int) -> Table:
    return arena.table(size, 1, "float64")


@native
def complex_vector(arena: Arena, size: int) -> Table:
    return arena.table(size, 1, "complex128")


@native
def matrix(arena: Arena, rows: int, columns: int) -> Table:
    return arena.table(rows, columns, "float64")


@native
def complex_matrix(arena: Arena, rows: int, columns: int) -> Table:
    return arena.table(rows, columns, "complex128")


@native
def part(table: Table, first: int, size: int) -> Table:
    """Some of a vector, sharing its memory."""
    return Table(table.data[first : first + size])


@native
def square_part(table: Table, first: int, side: int) -> Table:
    """Some of a vector as a square matrix, sharing its memory."""
    return Table(table.data[first : first + side * side].reshape(side, side, -1))


@native
def rows_from(table: Table, first: int) -> Table:
    """A matrix's later rows, sharing its memory."""
    return Table(table.data[first:])


@native
def shared(array: Any) -> Table:
    """A vector or matrix whose entries are the same in every lane. Uncompiled, three axes give each lane its own."""
    return Table(array if array.ndim == 3 else array.reshape(len(array), -1, 1))


@native
def in_lanes(array: Any) -> Table:
    """An array [rows, columns, lanes] as a matrix, sharing its memory."""
    return Table(array)


@compiled_as(lambda size: range(size))
def down(size: int) -> Any:
    return (Axis(0, size),)


@compiled_as(lambda size: range(size))
def across(size: int) -> Any:
    return (Axis(1, size),)


def _spread(value: Lanes, index: Axis) -> Lanes:
    shape = list(value.shape)
    shape[index.position] = index.size
    return namespace(value).broadcast_to(value, tuple(shape))


@native
def summed(term: Lanes, index: Index) -> Lanes:
    """What the loop over `index` adds in all, as in `total += summed(term, k)`."""
    return namespace(term).sum(_spread(term, index), axis=index.position, keepdims=True)


@native
def least(term: Lanes, index: Index) -> Lanes:
    """The least that the loop over `index` meets, as in `low = at_most(low, least(term, k))`."""
    return namespace(term).min(term, axis=index.position, keepdims=True)


@native
def same(row: Index, column: Index, like: Lanes) -> Lanes:
    """Whether this entry is on the diagonal. `like` is any value of the same back end."""
    return namespace(like).eye(row.size, device=like.device)[..., None] > 0


def _library(*values: Lanes) -> Any:
    return next((namespace(value) for value in values if hasattr(value, "shape")), np)


@native
def where(condition: Lanes, yes: Lanes, no: Lanes) -> Lanes:
    return _library(condition).where(condition, yes, no)


@native
def at_least(x: Lanes, low: Lanes) -> Lanes:
    """NaN becomes `low`."""
    return _library(x, low).where(x > low, x, low)


@native
def at_most(x: Lanes, high: Lanes) -> Lanes:
    return _library(x, high).where(x < high, x, high)


def clip(x: Lanes, low: Lanes, high: Lanes) -> Lanes:
    return at_most(at_least(x, low), high)


@native
def sqrt(x: Lanes) -> Lanes:
    return x**0.5


@native
def exp(x: Lanes) -> Lanes:
    """Of x held to ±700."""
    return _library(x).exp(clip(x, -700.0, 700.0))


@native
def log(x: Lanes) -> Lanes:
    """Of a positive number."""
    return _library(x).log(x)


@native
def rounded(x: Lanes) -> Lanes:
    return _library(x).round(x)


@native
def phasor(angle: Lanes) -> Lanes:
    """exp(j·angle)."""
    return _library(angle).exp(1j * angle)


@native
def complex_of(real: Lanes, imaginary: Lanes) -> Lanes:
    return real + 1j * imaginary


@native
def conj(z: Lanes) -> Lanes:
    return z.conj()


@native
def squared(z: Lanes) -> Lanes:
    """|z|²."""
    return (z * z.conj()).real


@native
def looked_up(table: Table, index: Lanes) -> Lanes:
    """A shared vector's entry at a whole number that differs from lane to lane."""
    xp = namespace(index)
    return table.data[:, 0, 0][xp.astype(index, xp.int64)]


@native
def lane(x: Lanes, which: int) -> Any:
    """One lane, as a plain number."""
    values = x.reshape(-1)
    return values[which % len(values)].item()


@native
def call_back(address: int) -> None:
    """Call the C function of no arguments at this address."""
    ctypes.CFUNCTYPE(None)(address)()


def best_lane(x: Lanes) -> int:
    best = 0
    for which in range(1, LANES):
        if lane(x, which) > lane(x, best):
            best = which
    return best


def highest(x: Lanes) -> float:
    return lane(x, best_lane(x))


def average(x: Lanes) -> float:
    total = 0.0
    for which in range(LANES):
        total += lane(x, which) / LANES
    return total
