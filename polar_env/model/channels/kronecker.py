"""The paper's channel (Eq. 4): G[k, n] = √μ_k (l·a_kn + s·g_kn) Λ."""

import numpy as np

from polar_env.arrays import Channels, Real
from polar_env.model.channels.rician import Geometry, gaussian, polarization_matrix
from polar_env.model.fields import ScenarioFields

ROLLS = False


def port_patterns(scenario: ScenarioFields, uniforms: Real) -> tuple[Real, Real]:
    return polarization_matrix(scenario), polarization_matrix(scenario)[None]


def uniforms_per_user(scenario: ScenarioFields) -> int:
    return 2 * scenario.num_antennas


def channels(scenario: ScenarioFields, geometry: Geometry, uniforms: Real) -> Channels:
    fading = gaussian(geometry.scattered, uniforms)
    fading += geometry.direct
    # One matrix product interleaves the parts and applies Λ; each entry has a single term, so it is exact.
    spread = np.zeros((2, 4, 2), np.float32)
    spread[0, :, 0] = spread[1, :, 1] = polarization_matrix(scenario).ravel()
    entries = fading.reshape(2, -1).T @ spread.reshape(2, 8)
    return entries.view(np.complex64).reshape(-1, *scenario.channel_shape)
