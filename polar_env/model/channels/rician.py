"""What the Rician models share: user positions, path loss, steering vectors and scattering."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from polar_env.arrays import Real
from polar_env.model.fields import ScenarioFields


class Geometry(NamedTuple):
    """Where the users are, and what follows from it."""

    positions_m: Real
    """[draws, K, 3]."""
    direct: Real
    """√μ·l·a_kn as real and imaginary parts, [2, draws, K, N]."""
    scattered: Real
    """√μ·s, [draws, K, 1]."""


@lru_cache(maxsize=16)
def antenna_phases(antennas_x: int, antennas_z: int) -> Real:
    """π·(ix, iz) for antenna n = ix·Nz + iz, as [2, N]."""
    return (np.pi * np.indices((antennas_x, antennas_z)).reshape(2, -1)).astype(np.float32)


def place_users(scenario: ScenarioFields, uniforms: Real) -> Geometry:
    """Put users at their positions or, by uniforms [draws, K, 3], in the box. Eq. 3 gives the steering vector."""
    bounds_m: Any = scenario.box_m
    if scenario.user_positions_m is not None:
        bounds_m = [(each, each) for each in np.transpose(scenario.user_positions_m)]
    x, y, z = (low + (high - low) * uniforms[..., axis].astype(np.float64) for axis, (low, high) in enumerate(bounds_m))
    distance = np.maximum(np.sqrt(x * x + y * y + z * z), 1e-30)
    rician = 10 ** (scenario.rician_db / 10)
    scattered = np.maximum(distance, scenario.min_distance_m) ** (-scenario.path_loss_exponent / 2)
    scattered *= scenario.wavelength_m / (4 * math.pi * math.sqrt(1 + rician))
    along_x, along_z, scattered = np.array([x / distance, z / distance, scattered], np.float32)[..., None]
    columns, rows = antenna_phases(scenario.antennas_x, scenario.antennas_z)
    direct = polar(scattered * math.sqrt(rician), along_x * columns + along_z * rows)
    return Geometry(np.stack([x, y, z], -1), direct, scattered)


def polar(radius: Real, angle: Real) -> Real:
    """radius·exp(j·angle), with the real and imaginary parts on a new first axis."""
    parts = np.empty((2, *angle.shape), np.float32)
    np.cos(angle, out=parts[0])
    np.sin(angle, out=parts[1])
    parts *= radius
    return parts


def gaussian(deviation: Real | float, uniforms: Real) -> Real:
    """CN(0, deviation²) by Box and Muller's method, as parts [2, ..., n] from uniforms [..., 2n]."""
    half = uniforms.shape[-1] // 2
    radius = 1 - uniforms[..., :half]
    np.log(radius, out=radius)
    np.sqrt(np.negative(radius, out=radius), out=radius)
    radius *= deviation
    return polar(radius, uniforms[..., half:] * (2 * math.pi))


def polarization_matrix(scenario: ScenarioFields) -> Real:
    """Λ of Eq. 5."""
    cross = math.sqrt(scenario.inverse_xpd)
    return (np.array([[1, cross], [cross, 1]]) / math.sqrt(1 + scenario.inverse_xpd)).astype(np.float32)
