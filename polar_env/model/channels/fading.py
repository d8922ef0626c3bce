"""How a channel model moves within an episode: a part that stays, and Gaussian scattering that fades."""

from typing import Any, NamedTuple

import numpy as np

from polar_env.arrays import Channels, Complex, Real, squared
from polar_env.errors import InputError
from polar_env.model.checks import checked, checked_channels
from polar_env.model.fields import ScenarioFields


class Fading(NamedTuple):
    """One episode of a channel model: G[k, n] = direct[k, n] + Σ_r w[k, n, r]·scattering[k, r].

    The w are independent CN(0, 1). They alone change from slot to slot, as `fading_correlation` says.

    Examples:
        Rayleigh fading at -65 dB on each of the four port pairs, for 4 users and 16 antennas:

        >>> each_pair = np.broadcast_to(np.eye(4).reshape(4, 2, 2), (4, 4, 2, 2))
        >>> Fading(np.zeros((4, 16, 2, 2)), 10 ** (-65 / 20) * each_pair).scattering.shape
        (4, 4, 2, 2)
    """

    direct: Channels
    """The part that stays, [K, N, 2, 2], with its path loss."""
    scattering: Complex
    """What each of an antenna's r fading coefficients adds to its four port pairs, [K, r, 2, 2]."""
    positions_m: Real | None = None
    """The users' positions [K, 3], for rendering."""
    antenna_mixing: Complex | None = None
    """For correlated antennas, a matrix for each user, [K, N, M], that spreads M independent w over its antennas."""


def mean_power(fading: Fading) -> float:
    """The expected Σ|G|² of one slot."""
    mixing = fading.antenna_mixing
    antennas = fading.direct.shape[1] if mixing is None else squared(mixing).sum((1, 2))
    return float(squared(fading.direct).sum() + (antennas * squared(fading.scattering).sum((1, 2, 3))).sum())


def checked_fading(scenario: ScenarioFields, fading: Any, title: str) -> Fading:
    """What the `fading` function of the model called `title` returned, or an error that says what is wrong."""
    if not isinstance(fading, Fading):
        raise InputError(f"the fading of {title} must return a polar_env.Fading, got {type(fading).__name__}")
    users, antennas, terms = scenario.num_users, scenario.num_antennas, np.shape(fading.scattering)[1:2] or (1,)
    direct, scattering, positions_m, mixing = fading
    sources = np.shape(mixing)[2:3] or (antennas,)  # type: ignore[arg-type]
    return Fading(
        checked_channels(direct, scenario.channel_shape, f"the direct part of {title}"),
        checked_channels(scattering, (users, *terms, 2, 2), f"the scattering of {title}"),
        None if positions_m is None else checked(f"the positions of {title}", positions_m, (users, 3)),
        None if mixing is None else checked_channels(mixing, (users, antennas, *sources), f"the mixing of {title}"),
    )
