"""The built-in models: users in the box, each with a line of sight and scattering.

A model turns one row of uniform numbers into one draw, in float32 arithmetic. A draw therefore does not depend on how
many others are made with it.
"""

import math
from typing import Protocol

import numpy as np

from polar_env.arrays import Channels, Complex, Real, complex_from, phasor
from polar_env.model.channels.fading import Fading
from polar_env.model.channels.rician import Geometry, antenna_phases, gaussian, place_users
from polar_env.model.fields import ScenarioFields


class Scattering(Protocol):
    """What the module of a Rician model provides."""

    ROLLS: bool
    """Whether each device is rolled by a random angle."""

    def uniforms_per_user(self, scenario: ScenarioFields) -> int:
        """How many uniform numbers one user's fading takes."""

    def channels(self, scenario: ScenarioFields, geometry: Geometry, uniforms: Real) -> Channels:
        """Complex64 G [draws, K, N, 2, 2] from uniforms [draws, K, uniforms_per_user]."""

    def port_patterns(self, scenario: ScenarioFields, uniforms: Real) -> tuple[Real, Real]:
        """The line of sight's ports [..., 2, 2] and each fading coefficient's [..., r, 2, 2], from uniforms [...]."""


class RicianModel:
    """A model that places users in the box, and adds scattering to their lines of sight."""

    def __init__(self, scattering: Scattering) -> None:
        self.scattering = scattering

    def __call__(self, scenario: ScenarioFields, rng: np.random.Generator, count: int) -> Channels:
        return self.with_positions(scenario, rng, count)[0]

    def with_positions(self, scenario: ScenarioFields, rng: np.random.Generator, count: int) -> tuple[Channels, Real]:
        """G, and the users' positions [count, K, 3] in metres."""
        if scenario.scattered_paths is not None:
            return self._along_paths(scenario, scenario.scattered_paths, rng, count)
        uniforms = rng.random((count, scenario.num_users, 3 + self.scattering.uniforms_per_user(scenario)), np.float32)
        geometry = place_users(scenario, uniforms[..., :3])
        return self.scattering.channels(scenario, geometry, uniforms[..., 3:]), geometry.positions_m

    def _along_paths(
        self, scenario: ScenarioFields, paths: int, rng: np.random.Generator, count: int
    ) -> tuple[Channels, Real]:
        """The line of sight is one more path, so that one matrix product for each user sums them all."""
        users = scenario.num_users
        uniforms = rng.random((count, users, 4 + 10 * paths), np.float32)
        geometry = place_users(scenario, uniforms[..., :3])
        direct, scattered = self.scattering.port_patterns(scenario, uniforms[..., 3])
        terms = scattered.shape[-3]
        fading = gaussian(geometry.scattered, uniforms[..., -2 * terms * paths :]).reshape(
            2, count, users, paths, terms
        )
        ports = np.empty((count, users, 1 + paths, 4), np.complex64)
        ports[:, :, 0] = direct.reshape(*direct.shape[:-2], 4)
        ports[:, :, 1:] = complex_from(*(fading @ scattered.reshape(*scattered.shape[:-2], 4)))
        steering = _path_steering(scenario, uniforms[..., 4 : 4 + 2 * paths]).mT
        steering = np.concatenate([complex_from(*geometry.direct)[:, :, None], steering], axis=2)
        return (steering.mT @ ports).reshape(count, *scenario.channel_shape), geometry.positions_m

    def fading(self, scenario: ScenarioFields, rng: np.random.Generator) -> Fading:
        """One episode. The users' positions and rolls and the paths' directions stay, and g or W fades."""
        uniforms = rng.random((1, scenario.num_users, 3 + self.scattering.ROLLS))
        geometry = place_users(scenario, uniforms[..., :3])
        direct, scattered = self.scattering.port_patterns(scenario, uniforms[0, :, -1])
        paths = scenario.scattered_paths
        return Fading(
            complex_from(*geometry.direct[:, 0])[..., None, None] * direct[..., None, :, :],
            geometry.scattered[0, ..., None, None] * scattered + 0j,
            geometry.positions_m[0],
            None if paths is None else _path_steering(scenario, rng.random((scenario.num_users, 2 * paths))),
        )


def _path_steering(scenario: ScenarioFields, uniforms: Real) -> Complex:
    """exp(jπ(ix·u_x + iz·u_z))/√L as [..., N, L], for L directions u uniform on the sphere, from uniforms [..., 2L]."""
    heights, azimuths = np.split(uniforms.astype(np.float32, copy=False)[..., None], 2, axis=-2)
    along_z = 2 * heights - 1
    along_x = np.sqrt(1 - along_z * along_z) * np.cos(2 * math.pi * azimuths)
    columns, rows = antenna_phases(scenario.antennas_x, scenario.antennas_z)
    return (phasor(along_x * columns + along_z * rows) * heights.shape[-2] ** -0.5).mT
