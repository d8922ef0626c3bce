"""Independent scattering on each port pair, and a random device roll.

G[k, n] = √μ_k (l·a_kn·I + s·Λ ⊙ W_kn) R(α_k).
"""

import math

import numpy as np

from polar_env.arrays import Channels, Real
from polar_env.model.channels.rician import Geometry, gaussian, polarization_matrix
from polar_env.model.fields import ScenarioFields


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
