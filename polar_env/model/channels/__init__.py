"""Statistical channel models, built-in and users' alike."""

from collections.abc import Callable
from typing import Any

import numpy as np

from polar_env.arrays import Channels, Real, squared
from polar_env.errors import InputError
from polar_env.model.channels import depolarized, kronecker
from polar_env.model.channels.built_in import RicianModel
from polar_env.model.channels.fading import Fading, checked_fading, mean_power
from polar_env.model.channels.path_loss import has_path_loss, require_path_loss
from polar_env.model.checks import checked_channels
from polar_env.model.fields import ScenarioFields
from polar_env.model.registry import Registry

CHANNEL_FIELDS = (
    "inverse_xpd",
    "rician_db",
    "carrier_ghz",
    "path_loss_exponent",
    "x_range_m",
    "y_range_m",
    "z_range_m",
    "min_distance_m",
    "user_positions_m",
    "scattered_paths",
)
CHANNELS = Registry("channel", ("scenario", "rng", "count"), CHANNEL_FIELDS)
_PROBES = 16
"""How many seeds a user's model is tried on, to check it."""


def register_channel(
    name: str,
    function: Callable[..., Any],
    *,
    fading: Callable[[Any, np.random.Generator], Fading] | None = None,
    reads: tuple[str, ...] | None = None,
) -> None:
    """Make a channel model available as `channel=name`.

    Args:
        name: its name in scenarios.
        function: `function(scenario, rng, count)` gives complex G [count, K, N, 2, 2] as linear amplitudes, path
            loss included, with all its randomness from the NumPy generator `rng`. Its keyword parameters with plain
            defaults become scenario fields.
        fading: `fading(scenario, rng)` gives one episode's `Fading`, which says what part of a draw changes from slot
            to slot. A sequential scenario needs it.
        reads: which built-in channel fields it uses, so that setting another is refused.

    Examples:
        >>> import polar_env
        >>> def iid(scenario, rng, count, mean_gain_db=-65.0):
        ...     parts = rng.normal(size=(count, *scenario.channel_shape, 2))
        ...     return parts @ [1, 1j] * (10 ** (mean_gain_db / 10) / 2) ** 0.5
        >>> polar_env.register_channel("iid", iid)
        >>> polar_env.sample_channels(polar_env.Scenario(channel="iid", mean_gain_db=-70), 3).shape
        (3, 4, 16, 2, 2)
    """
    CHANNELS.add(name, function, reads, fading=fading)


class ChannelModel:
    """A scenario's channel model."""

    def __init__(self, scenario: ScenarioFields) -> None:
        self._scenario, self._entry = scenario, CHANNELS.chosen(scenario)

    def require_fading(self) -> None:
        """Refuse a model that gives only whole draws, and so no episodes of many slots."""
        if self._entry.traits["fading"] is None:
            raise InputError(
                f"{self._entry.title} does not say how it fades, which slots > 1 needs; register it with "
                "register_channel(name, function, fading=...), or give a channel file with a time axis"
            )

    def fading(self, rng: np.random.Generator) -> Fading:
        """One episode's fixed part, and its scattering."""
        self.require_fading()
        if isinstance(self._entry.target, RicianModel):
            return self._entry.traits["fading"](self._scenario, rng)
        fading = self._users_fading(rng)
        self._check_path_loss(mean_power(fading), lambda probe: mean_power(self._users_fading(probe)))
        return fading

    def draw(self, rng: np.random.Generator, count: int) -> tuple[Channels, Real | None]:
        """Complex64 G [count, K, N, 2, 2], and the users' positions if the model has them."""
        if isinstance(self._entry.target, RicianModel):
            return self._entry.target.with_positions(self._scenario, rng, count)
        if not self._entry.traits.get("follows_rng"):
            self._check_follows_rng()
        # A user's model is asked for one draw at a time, so that a seed gives the same draws in batches of any size.
        channels = np.empty((count, *self._scenario.channel_shape), np.complex64)
        for index in range(count):
            channels[index] = self._called(rng, 1)[0]
        power = np.vdot(channels, channels).real / max(count, 1)
        self._check_path_loss(power, lambda probe: squared(self._called(probe, 1)).sum())
        return channels, None

    def _users_fading(self, rng: np.random.Generator) -> Fading:
        entry = self._entry
        return checked_fading(self._scenario, entry.call(entry.traits["fading"], self._scenario, rng), entry.title)

    def _check_path_loss(self, power: float, power_of_draw: Callable[[np.random.Generator], float]) -> None:
        """Refuse a model without path loss. One strong draw may be chance, so the mean over fixed seeds decides."""
        if not has_path_loss(self._scenario, power):
            mean = sum(power_of_draw(np.random.default_rng(seed)) for seed in range(_PROBES)) / _PROBES
            require_path_loss(self._scenario, mean, self._entry.title, "scale them, as by 10 ** (-70 / 20)")

    def _called(self, rng: np.random.Generator, count: int) -> Channels:
        entry, shape = self._entry, (count, *self._scenario.channel_shape)
        what = f"the result of {entry.title} for count = {count}"
        return checked_channels(entry.call(entry.bound(self._scenario), rng, count), shape, what)

    def _check_follows_rng(self) -> None:
        """Refuse a model whose draws a seed would not repeat, or that would give one draw over and over."""
        first, again, *others = (self._called(np.random.default_rng(seed), 1) for seed in (0, *range(_PROBES)))
        pair = self._called(np.random.default_rng(0), 2)
        stuck = all((other == first).all() for other in others) and (pair[0] != pair[1]).any()
        if (first != again).any() or stuck:
            raise InputError(f"{self._entry.title} must take all its randomness from its argument rng")
        self._entry.traits["follows_rng"] = True


for _name, _model in {"kronecker": RicianModel(kronecker), "depolarized": RicianModel(depolarized)}.items():
    register_channel(_name, _model, fading=_model.fading, reads=CHANNEL_FIELDS)
