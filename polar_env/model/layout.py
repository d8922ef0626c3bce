"""Where each block of an action lies."""

from polar_env.arrays import Actions, Real, namespace


class ActionLayout:
    """The blocks of an action, as slices of its last axis. Each block is row-major.

    Examples:
        >>> from polar_env.model.encoding import action_layout
        >>> layout = action_layout("paper")
        >>> layout.user_phases, layout.splits, layout.size
        (slice(160, 168, None), slice(168, 172, None), 172)
    """

    def __init__(
        self, users: int, antennas: int, sets_power: bool = False, chains: int = 1, sets_pilots: bool = False
    ) -> None:
        self.beam_shape, self.phase_shape = (users, chains * antennas), (antennas + users, 2)
        self.sets_power, self.sets_pilots = sets_power, sets_pilots
        self.size = 0
        """The action's length."""
        self.real = self._next(users * chains * antennas)
        """Re b, [K, N]; or [K, 2N] where each antenna has two radio chains."""
        self.imaginary = self._next(users * chains * antennas)
        """Im b, likewise."""
        self.bs_phases = self._next(2 * antennas)
        """θ, [N, 2]."""
        self.user_phases = self._next(2 * users)
        """φ, [K, 2]."""
        self.splits = self._next(users)
        """ζ, [K]."""
        self.power = self._next(sets_power)
        """The number that lowers the transmit power; empty unless the objective lets the action set it."""
        self.pilot_phases = self._next(sets_pilots * 2 * (antennas + users))
        """θ and φ of the next slot's pilots, [N + K, 2]; empty unless the sounding is one-round."""
        self.beams = slice(self.real.start, self.imaginary.stop)
        """`real` and `imaginary` together."""
        self.phases = slice(self.bs_phases.start, self.user_phases.stop)
        """`bs_phases` and `user_phases` together, [N + K, 2]."""

    def _next(self, length: int) -> slice:
        self.size += length
        return slice(self.size - length, self.size)

    def join(
        self,
        real: Real,
        imaginary: Real,
        phases: Real,
        splits: Real,
        power: Real | None = None,
        pilot_phases: Real | None = None,
    ) -> Actions:
        """An action from its blocks' numbers, NumPy or torch.

        Args:
            real: [..., K, N], as is `imaginary`; 2N at a `dual` base station.
            phases: [..., N + K, 2].
            splits: [..., K].
            power: [..., 1], where the action sets the power; by default the full power.
            pilot_phases: [..., N + K, 2], where the action sets the next pilots; by default `phases`.
        """
        xp, batch = namespace(splits), splits.shape[:-1]
        blocks = [part.reshape(*batch, part.shape[-2] * part.shape[-1]) for part in (real, imaginary, phases)]
        blocks.append(splits)
        if self.sets_power:
            blocks.append(xp.ones_like(splits[..., :1]) if power is None else power)
        if self.sets_pilots:
            blocks.append(blocks[2] if pilot_phases is None else pilot_phases.reshape(blocks[2].shape))
        return xp.concat(blocks, axis=-1)
