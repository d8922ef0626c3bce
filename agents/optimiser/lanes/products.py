"""The matrix primitives. Each is one library call on NumPy and torch, and loops over 2 × 2 blocks when compiled."""

from typing import Any

from agents.optimiser.lanes.notation import Lanes, Table, conj, native
from polar_env.arrays import namespace
from polar_env.compiling import compiled_as


@native
def plus_product(total: Lanes, a: Lanes, b: Lanes) -> Lanes:
    return total + a * b


def _stack(table: Table, rows: int, columns: int) -> Any:
    """A copy as [lanes, rows, columns]."""
    return 1 * namespace(table.data).moveaxis(table.data[:rows, :columns], 2, 0)


def _store(table: Table, stack: Any) -> None:
    table.data[: stack.shape[1], : stack.shape[2]] = namespace(stack).moveaxis(stack, 0, 2)


def _product(out: Table, a: Table, b: Table, rows: int, inner: int, columns: int) -> None:
    for left in range(0, columns, 2):
        right = min(left + 1, columns - 1)
        for top in range(0, rows, 2):
            bottom = min(top + 1, rows - 1)
            top_left, top_right = a[top, 0] * b[0, left], a[top, 0] * b[0, right]
            bottom_left, bottom_right = a[bottom, 0] * b[0, left], a[bottom, 0] * b[0, right]
            for i in range(1, inner):
                top_left = plus_product(top_left, a[top, i], b[i, left])
                top_right = plus_product(top_right, a[top, i], b[i, right])
                bottom_left = plus_product(bottom_left, a[bottom, i], b[i, left])
                bottom_right = plus_product(bottom_right, a[bottom, i], b[i, right])
            out[top, left], out[top, right] = top_left, top_right
            out[bottom, left], out[bottom, right] = bottom_left, bottom_right


@compiled_as(_product)
def product(out: Table, a: Table, b: Table, rows: int, inner: int, columns: int) -> None:
    """out = a·b."""
    _store(out, _stack(a, rows, inner) @ _stack(b, inner, columns))


def _outer(out: Table, a: Table, b: Table, size: int, inner: int, hermitian: bool) -> None:
    for top in range(0, size, 2):
        bottom = min(top + 1, size - 1)
        for left in range(0, top + 1 if hermitian else size, 2):
            right = min(left + 1, size - 1)
            top_left = top_right = bottom_left = bottom_right = 0j
            for i in range(inner):
                top_left = plus_product(top_left, a[top, i], conj(b[left, i]))
                top_right = plus_product(top_right, a[top, i], conj(b[right, i]))
                bottom_left = plus_product(bottom_left, a[bottom, i], conj(b[left, i]))
                bottom_right = plus_product(bottom_right, a[bottom, i], conj(b[right, i]))
            if hermitian:
                out[left, top], out[right, top] = conj(top_left), conj(top_right)
                out[left, bottom], out[right, bottom] = conj(bottom_left), conj(bottom_right)
            out[top, left], out[top, right] = top_left, top_right
            out[bottom, left], out[bottom, right] = bottom_left, bottom_right


@compiled_as(_outer)
def outer(out: Table, a: Table, b: Table, size: int, inner: int, hermitian: bool) -> None:
    """out = a·bᴴ, which takes half the work if it is known to be Hermitian."""
    _store(out, _stack(a, size, inner) @ _stack(b, size, inner).conj().mT)


def _loaded_inverse(out: Table, gram: Table, loading: Table, column: Table, size: int) -> None:
    """Sweeps the lower triangle on each pivot in turn, which leaves the inverse negated."""
    for i in range(size):
        for j in range(i):
            out[i, j] = gram[i, j]
        out[i, i] = gram[i, i] + loading[i]
    for pivot in range(size):
        for i in range(size):
            column[i] = out[i, pivot] if i >= pivot else conj(out[pivot, i])
        reciprocal = 1.0 / column[pivot].real
        for i in range(size):
            factor = column[i] * -reciprocal
            for j in range(i + 1):
                out[i, j] = plus_product(out[i, j], factor, conj(column[j]))
        for i in range(pivot):
            out[pivot, i] = conj(column[i]) * reciprocal
        for i in range(pivot + 1, size):
            out[i, pivot] = column[i] * reciprocal
        out[pivot, pivot] = 0j - reciprocal
    for i in range(size):
        for j in range(i + 1):
            entry = -out[i, j]
            out[j, i], out[i, j] = conj(entry), entry


@compiled_as(_loaded_inverse)
def loaded_inverse(out: Table, gram: Table, loading: Table, column: Table, size: int) -> None:
    """out = (gram + diag(loading))⁻¹, which must be positive definite. `column` is a complex vector to work in."""
    xp = namespace(gram.data)
    identity = xp.eye(size, dtype=gram.data.dtype, device=gram.data.device)
    _store(out, xp.linalg.inv(_stack(gram, size, size) + identity * _stack(loading, size, 1)))


def _dot_row(a: Table, row: int, b: Table, size: int) -> Lanes:
    """Four running sums, so that no addition waits for the one before."""
    first = second = third = fourth = 0.0
    for i in range(0, size - 3, 4):
        first, second = first + a[row, i] * b[i], second + a[row, i + 1] * b[i + 1]
        third, fourth = third + a[row, i + 2] * b[i + 2], fourth + a[row, i + 3] * b[i + 3]
    for i in range(size - size % 4, size):
        first += a[row, i] * b[i]
    return first + second + third + fourth


@compiled_as(_dot_row)
def dot_row(a: Table, row: int, b: Table, size: int) -> Lanes:
    """The product of one row of a matrix with a vector."""
    return (a.data[row, :size] * b.data[:size, 0]).sum(0)[None, None]
