"""Rounds of `phase_update`, which are most of the per-user form's work, and their compiled form for small draws.

The kernel works on tables [rows, columns, 2, draws], with the real and imaginary parts apart and the draws last, so
that one instruction serves several draws. Both ends' gradients need only quadratic forms in Q = (diag(λ)⁻¹ + XXᴴ)⁻¹.
With the Cholesky factor L of that sum, aᴴQb is the inner product of L⁻¹a and L⁻¹b.
"""

from typing import Any

import numpy as np

from polar_env.arrays import Array, phasor, squared
from polar_env.closed_forms.beams import MAX_LOADING, BeamFamily
from polar_env.closed_forms.phase_update import (
    antenna_gradient_from,
    antenna_gradients,
    updated,
    user_gradient_from,
    user_gradients,
)
from polar_env.closed_forms.phases import Ports
from polar_env.compiling import inlined, kernel
from polar_env.model.polarization import Polarization, rounded

MOST_PRODUCTS = 2**14
"""Above this K²(N + K), NumPy's own routines are faster than the loops."""
DRAWS_TOGETHER = 32

End = tuple[bool, int]
"""Whether an end's phases are updated, and its phase shifters' bits or 0."""


def settable(phasors: Any, bits: int | None) -> Any:
    """The nearest phasors that phase shifters of `bits` bits can take."""
    return phasor(rounded(np.angle(phasors), bits)) if bits else phasors


def after_rounds(
    ports: Ports, phasors: Array, weights: Array, rounds: int, antennas: Polarization, users: Polarization | None
) -> tuple[Array, Array, Array]:
    """Update the users' and then the antennas' phasors [n, N + K], `rounds` times; with no `users`, theirs stay.

    Returns:
        The phasors, X at those, and the part of X that the users' phasors multiply.
    """
    user_end, antenna_end = ((end.turns, end.bits or 0) if end else (False, 0) for end in (users, antennas))
    if weights.shape[1] ** 2 * phasors.shape[1] <= MOST_PRODUCTS:
        # Numba would compile again for each other layout of an argument.
        *parts, own_weights = map(np.ascontiguousarray, (*ports, weights))
        found = phasors.copy()
        rows, shifted, loading = _compiled_rounds(tuple(parts), found, own_weights, rounds, user_end, antenna_end)
        if loading <= MAX_LOADING:  # The kernel does not cap the weights.
            return found, rows, shifted
    phasors = phasors.copy()
    e, q = np.split(phasors, [ports.vv.shape[-1]], axis=1)
    for _ in range(rounds):
        if user_end[0]:
            rows, _, shifted = ports.parts(phasors)
            gradients, _ = user_gradients(rows, shifted, BeamFamily.of(rows, weights), weights)
            q[:] = settable(updated(q, gradients), user_end[1])
        if antenna_end[0]:
            rows, shifted, _ = ports.parts(phasors)
            gradients = antenna_gradients(rows, shifted, BeamFamily.of(rows, weights), weights)
            e[:] = settable(updated(e, gradients), antenna_end[1])
    rows, _, shifted = ports.parts(phasors)
    return phasors, rows, shifted


@kernel
def _compiled_rounds(
    ports: Any, phasors: Array, weights: Array, rounds: int, user_end: End, antenna_end: End
) -> tuple[Array, Array, float]:
    """`after_rounds`, in place on `phasors`. It also returns the highest λ_k‖x_k‖² that it met."""
    count, users, antennas = ports[0].shape
    draws, loading = min(count, DRAWS_TOGETHER), 0.0
    all_rows, all_shifted = np.empty_like(ports[0]), np.empty_like(ports[0])
    wide, square = np.empty((7, users, antennas, 2, draws)), np.empty((3, users, users, 2, draws))
    rows, still, shifted, factor, units, overlaps = wide[4], wide[5], wide[6], square[0], square[1], square[2]
    current, gradients = np.empty((1, antennas + users, 2, draws)), np.empty((1, antennas + users, 2, draws))
    forms, own_weights = np.empty((3, antennas + users, 2, draws)), np.empty((users, draws))
    for first in range(0, count, draws):
        for d in range(draws):
            draw = min(first + d, count - 1)  # The last draw fills any spare places.
            for at in range(antennas + users):
                _put(current, 0, at, d, phasors[draw, at])
            for k in range(users):
                own_weights[k, d] = weights[draw, k]
                for n in range(antennas):
                    for port in range(4):
                        entry = ports[port][draw, k, n]
                        wide[port, k, n, 0, d], wide[port, k, n, 1, d] = entry.real, entry.imag
        for _ in range(rounds):
            if user_end[0]:
                _fill_parts(wide, current, False)
                loading = max(loading, _fill_factor(factor, rows, own_weights))
                for k in range(users):
                    for j in range(users):
                        _fill_product(overlaps, k, j, rows, shifted)
                        for d in range(draws):
                            _put(units, k, j, d, 0j + (k == j))
                _fill_forms(forms, factor, overlaps, units)  # M = Q·diag(λ)⁻¹.
                for k in range(users):
                    _fill_product(units, k, k, shifted, shifted)
                    for d in range(draws):
                        weight, left = own_weights[k, d], units[k, k, 0, d] - forms[1, k, 0, d]
                        mixed, mixing = _get(forms, 0, k, d) * (1 / weight), forms[2, k, 0, d] / weight
                        _put(gradients, 0, antennas + k, d, user_gradient_from(mixed, left, mixing, weight)[0])
                _update(current, gradients, range(antennas, antennas + users), user_end[1])
            if antenna_end[0]:
                _fill_parts(wide, current, True)
                loading = max(loading, _fill_factor(factor, rows, own_weights))
                _fill_forms(forms, factor, still, shifted)
                for n in range(antennas):
                    for d in range(draws):
                        gradient = antenna_gradient_from(_get(forms, 0, n, d), forms[1, n, 0, d], forms[2, n, 0, d])
                        _put(gradients, 0, n, d, gradient)
                _update(current, gradients, range(antennas), antenna_end[1])
        _fill_parts(wide, current, False)
        for d in range(min(draws, count - first)):
            for at in range(antennas + users):
                phasors[first + d, at] = _get(current, 0, at, d)
            for k in range(users):
                for n in range(antennas):
                    all_rows[first + d, k, n] = _get(rows, k, n, d)
                    all_shifted[first + d, k, n] = _get(shifted, k, n, d)
    return all_rows, all_shifted, loading


@inlined
def _get(table: Array, row: int, column: int, draw: int) -> Any:
    return np.complex128(complex(table[row, column, 0, draw], table[row, column, 1, draw]))


@inlined
def _put(table: Array, row: int, column: int, draw: int, value: Any) -> None:
    table[row, column, 0, draw], table[row, column, 1, draw] = value.real, value.imag


def _fill_parts(wide: Array, phasors: Array, at_antennas: bool) -> None:
    """After the four tables of `Ports`, write X, and its still and shifted parts as one end sees them."""
    vv, hh, rows, still, shifted = wide[0], wide[3], wide[4], wide[5], wide[6]
    near_port, far_port = wide[1 + at_antennas], wide[2 - at_antennas]
    users, antennas, _, draws = rows.shape
    for k in range(users):
        for n in range(antennas):
            near, far = (n, antennas + k) if at_antennas else (antennas + k, n)
            for d in range(draws):  # The compiler vectorises only loops that touch few arrays.
                _put(still, k, n, d, _get(vv, k, n, d) + _get(far_port, k, n, d) * _get(phasors, 0, far, d))
            for d in range(draws):
                turned = _get(near_port, k, n, d) + _get(hh, k, n, d) * _get(phasors, 0, far, d)
                _put(shifted, k, n, d, turned * _get(phasors, 0, near, d))
            for d in range(draws):
                _put(rows, k, n, d, _get(still, k, n, d) + _get(shifted, k, n, d))


def _fill_product(product: Array, k: int, j: int, left: Array, right: Array) -> None:
    """Entry (k, j) of left·rightᴴ."""
    for d in range(left.shape[3]):
        _put(product, k, j, d, 0j)
    for n in range(left.shape[1]):
        for d in range(left.shape[3]):
            _put(product, k, j, d, _get(product, k, j, d) + _get(left, k, n, d) * _get(right, j, n, d).conjugate())


def _fill_factor(factor: Array, rows: Array, weights: Array) -> float:
    """L, with the reciprocals of its diagonal in their place. It returns the highest λ_k‖x_k‖²."""
    (users, draws), loading = weights.shape, 0.0
    for k in range(users):
        for j in range(k + 1):
            _fill_product(factor, k, j, rows, rows)
        for d in range(draws):
            loading = max(loading, weights[k, d] * factor[k, k, 0, d])
        for j in range(k):
            for d in range(draws):
                _put(factor, k, j, d, _get(factor, k, j, d) * factor[j, j, 0, d])
            for i in range(j + 1, k + 1):
                for d in range(draws):
                    known = _get(factor, k, j, d) * _get(factor, i, j, d).conjugate()
                    _put(factor, k, i, d, _get(factor, k, i, d) - known)
        for d in range(draws):
            factor[k, k, 0, d] = 1 / np.sqrt(factor[k, k, 0, d] + 1 / weights[k, d])
    return loading


def _fill_forms(forms: Array, factor: Array, first: Array, second: Array) -> None:
    """For each column a of `first` and b of `second`, which it overwrites, the rows aᴴQb, aᴴQa and bᴴQb."""
    users, columns, _, draws = first.shape
    for table in (first, second):
        for k in range(users):
            for n in range(columns):
                for j in range(k):
                    for d in range(draws):
                        _put(table, k, n, d, _get(table, k, n, d) - _get(factor, k, j, d) * _get(table, j, n, d))
                for d in range(draws):
                    table[k, n, 0, d] *= factor[k, k, 0, d]
                    table[k, n, 1, d] *= factor[k, k, 0, d]
    for n in range(columns):
        for d in range(draws):
            forms[0, n, 0, d] = forms[0, n, 1, d] = forms[1, n, 0, d] = forms[2, n, 0, d] = 0.0
        for k in range(users):
            for d in range(draws):
                a, b = _get(first, k, n, d), _get(second, k, n, d)
                _put(forms, 0, n, d, _get(forms, 0, n, d) + a.conjugate() * b)
                forms[1, n, 0, d] += squared(a)
                forms[2, n, 0, d] += squared(b)


def _update(phasors: Array, gradients: Array, which: range, bits: int) -> None:
    for at in which:
        for d in range(phasors.shape[3]):
            _put(phasors, 0, at, d, updated(_get(phasors, 0, at, d), _get(gradients, 0, at, d)))
        for d in range(phasors.shape[3] if bits else 0):
            _put(phasors, 0, at, d, settable(_get(phasors, 0, at, d), bits))
