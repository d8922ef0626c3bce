"""Statistical channel models.

A model turns one row of uniform numbers into one draw, in real float32 arithmetic. A draw therefore does
not depend on how many others are made with it.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol

from polar_env.arrays import Array
from polar_env.model.channels import depolarized, kronecker

if TYPE_CHECKING:
    from polar_env.model.channels.rician import Geometry
    from polar_env.model.scenario import Scenario


class ChannelModel(Protocol):
    """What a model's module provides."""

    def uniforms_per_user(self, scenario: Scenario) -> int:
        """How many uniform numbers one user's fading takes."""

    def channels(self, scenario: Scenario, geometry: Geometry, uniforms: Array) -> Array:
        """Complex64 G [draws, K, N, 2, 2] from uniforms [draws, K, uniforms_per_user]."""


CHANNEL_MODELS: dict[str, ChannelModel] = {"kronecker": kronecker, "depolarized": depolarized}
