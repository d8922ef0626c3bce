"""Small matrix operations as loops, where NumPy's own cost more to start than to run."""

from typing import Any

import numpy as np

from polar_env.arrays import TINY, Complex, PerUser
from polar_env.closed_forms.beams import MAX_LOADING

LARGEST_BY_LOOPS = 24
"""Above this many users LAPACK inverts faster."""


def power(z: Any) -> Any:
    """|z|²."""
    return z.real * z.real + z.imag * z.imag


def conjugate_transpose(matrix: Complex) -> Complex:
    result = np.empty((matrix.shape[1], matrix.shape[0]), np.complex128)
    for row in range(matrix.shape[0]):
        for column in range(matrix.shape[1]):
            result[column, row] = matrix[row, column].conjugate()
    return result


def loaded_inverse(gram: Complex, weights: PerUser) -> Complex:
    """M = (I + diag(λ)Γ)⁻¹ as in `BeamFamily`. With λ ≥ 0 every pivot is at least 1, so none is sought."""
    size, matrix = len(gram), np.empty_like(gram)
    for row in range(size):
        weight = min(weights[row], MAX_LOADING / (gram[row, row].real + TINY))
        for column in range(size):
            matrix[row, column] = weight * gram[row, column] + (row == column)
    if size > LARGEST_BY_LOOPS:
        return np.ascontiguousarray(np.linalg.inv(matrix))
    for pivot in range(size):
        reciprocal = 1 / matrix[pivot, pivot].real
        matrix[pivot, pivot] = 1
        for column in range(size):
            matrix[pivot, column] *= reciprocal
        for row in range(size):
            if row != pivot:
                factor, matrix[row, pivot] = matrix[row, pivot], 0
                for column in range(size):
                    matrix[row, column] -= factor * matrix[pivot, column]
    return matrix
