"""Independent scattering on each port pair, and a random device roll.

G[k, n] = √μ_k (l·a_kn·I + s·Λ ⊙ W_kn) R(α_k).
"""

import math

import numpy as np

from polar_env.arrays import Channels, Real
from polar_env.model.channels.rician import Geometry, gaussian, polarization_matrix
from polar_env.model.fields import ScenarioFields

ROLLS = True


def port_patterns(scenario: ScenarioFields, uniforms: Real) -> tuple[Real, Real]:
    cos, sin = np.cos(2 * math.pi * uniforms), np.sin(2 * math.pi * uniforms)
    roll = np.stack([cos, -sin, sin, cos], -1)
    # The rows of I ⊗ R are the four entries of W, rolled.
    entries = np.zeros((*cos.shape, 2, 2, 2, 2), cos.dtype)
    entries[..., 0, :, 0, :] = entries[..., 1, :, 1, :] = roll = roll.reshape(*cos.shape, 2, 2)
    return roll, entries.reshape(*cos.shape, 4, 2, 2) * polarization_matrix(scenario).reshape(4, 1, 1)


def uniforms_per_user(scenario: ScenarioFields) -> int:
    return 8 * scenario.num_antennas + 1


def channels(scenario: ScenarioFields, geometry: Geometry, uniforms: Real) -> Channels:
    deviation = geometry.scattered * polarization_matrix(scenario).repeat(scenario.num_antennas)
    upright = gaussian(deviation, uniforms[..., 1:]).reshape(2, len(uniforms), -1, 2, 2, scenario.num_antennas)
    upright[..., 0, 0, :] += geometry.direct
    upright[..., 1, 1, :] += geometry.direct
    roll = uniforms[..., :1, None] * (2 * math.pi)
    cos, sin = np.cos(roll), np.sin(roll)
    vertical, horizontal = upright[..., 0, :], upright[..., 1, :]
    entries = np.empty((len(uniforms), *scenario.channel_shape, 2), np.float32)
    by_port = entries.transpose(4, 5, 0, 1, 3, 2)
    by_port[0] = vertical * cos + horizontal * sin
    by_port[1] = horizontal * cos - vertical * sin
    return entries.view(np.complex64)[..., 0]
