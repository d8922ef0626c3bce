"""Scattering that arrives along a few paths, in place of being independent at each antenna."""

import math

import numpy as np

from polar_env.arrays import Complex, Real, phasor
from polar_env.model.channels.rician import antenna_phases
from polar_env.model.fields import ScenarioFields


def path_steering(scenario: ScenarioFields, uniforms: Real) -> Complex:
    """exp(jπ(ix·u_x + iz·u_z))/√L as [..., N, L], for L directions u uniform on the sphere, from uniforms [..., 2L]."""
    heights, azimuths = np.split(uniforms.astype(np.float32, copy=False)[..., None], 2, axis=-2)
    along_z = 2 * heights - 1
    along_x = np.sqrt(1 - along_z * along_z) * np.cos(2 * math.pi * azimuths)
    columns, rows = antenna_phases(scenario.antennas_x, scenario.antennas_z)
    return (phasor(along_x * columns + along_z * rows) * heights.shape[-2] ** -0.5).mT
