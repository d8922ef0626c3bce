"""Refusing channels that lack their path loss, whether they come from a file or from a user's model."""

import math

from polar_env.errors import InputError
from polar_env.model.fields import ScenarioFields

MOST_COUPLED = 0.1
"""The share of its power that a user's port may couple to the whole array, on average. No passive channel passes 1,
and even on a single link a tenth puts the user within a wavelength of the antenna."""


def has_path_loss(scenario: ScenarioFields, power: float) -> bool:
    """Whether draws whose mean Σ|G|² is `power` are physically possible."""
    return power <= MOST_COUPLED * 2 * scenario.num_users


def require_path_loss(scenario: ScenarioFields, power: float, source: str, remedy: str) -> None:
    """Refuse `source` unless they are."""
    if not has_path_loss(scenario, power):
        gain_db = 10 * math.log10(power / math.prod(scenario.channel_shape))
        raise InputError(
            f"{source}: a mean gain of {gain_db:.1f} dB is physically impossible; channels must include path loss. "
            f"If they are normalised, {remedy}"
        )
