"""Users' channel files: .npy, .npz, MATLAB's .mat and .h5."""

import copy
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np

from polar_env import budgets
from polar_env.arrays import Array, rows_within, squared
from polar_env.data.choosing import choose_channels
from polar_env.data.variables import file_kind, read_variables
from polar_env.errors import InputError, check_version
from polar_env.model.channels.path_loss import require_path_loss
from polar_env.model.scenario import Scenario, ScenarioLike

OUR_AXES = {1: "draws,K,N,i,j", 2: "draws,slots,K,N,i,j"}
"""The axes of the files that we write, by format version."""
VERSION_KEY = "polar_swipt_format_version"
VALIDATION_SHARE = 0.1


class ChannelFile:
    """The draws in a file, checked once on opening. A `.npy` is mapped, so it may be larger than memory.

    On a sequential scenario a draw is a whole episode, with a time axis of `scenario.slots` slots.

    Args:
        path: the file.
        scenario: its K, N and slots decide how the array is read.
        variable: the array's name, where several would fit; "A+B" joins a real and an imaginary part.
        axes: the array's axes, such as "K,N,i,j,draws" or "draws,K,j,i*N,sum", where they are unusual or read two ways.
        gain_db: a power gain to apply, for channels saved without their path loss.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     np.savez(f"{folder}/a.npz", H_re=np.full((4, 32, 2, 10), 1e-4), H_im=np.zeros((4, 32, 2, 10)))
    ...     file = ChannelFile(f"{folder}/a.npz", "indoor")
    >>> file.read(slice(3)).shape, file.variable, file.axes
    ((3, 4, 16, 2, 2), 'H_re+H_im', 'K,2N,j,draws')
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        scenario: ScenarioLike,
        variable: str | None = None,
        axes: str | None = None,
        gain_db: float = 0.0,
    ) -> None:
        self.path, self.scenario, self.gain_db = Path(path), Scenario.load(scenario), gain_db
        self.arguments: dict[str, Any] | None = {
            "path": str(path),
            "variable": variable,
            "axes": axes,
            "gain_db": gain_db,
        }
        """What opens these draws again, beside the scenario; None for a part of a file."""
        if not abs(gain_db) <= 600:
            raise InputError(f"the channels' gain_db must be from -600 to 600, got {gain_db}")
        variables = read_variables(self.path)
        if VERSION_KEY in variables:  # Written by `polar-swipt channels`.
            version = int(variables.pop(VERSION_KEY).flat[0])
            check_version(self.path, version, max(OUR_AXES))
            axes = axes or OUR_AXES[version]
        try:
            is_hdf5 = file_kind(self.path) in (".h5", ".hdf5")
            reading, self._parts = choose_channels(variables, self.scenario, variable, axes, may_be_reversed=is_hdf5)
        except InputError as error:
            raise InputError(f"{self.path}: {error}") from None
        self.variable = reading.variable
        """The name of the array that was read."""
        self.axes = ",".join(reading.axes)
        """The name that each of its axes was given."""
        self._check()

    def __str__(self) -> str:
        gain = f", with a gain of {self.gain_db:g} dB" if self.gain_db else ""
        return f"{self.path}: {self.variable} as {self.axes}{gain} (draws: {len(self):,})"

    def __len__(self) -> int:
        return len(self._parts[0])

    def read(self, indices: Array | slice) -> Array:
        """Those draws, as complex64 [n, K, N, 2, 2], or [n, slots, K, N, 2, 2] on a sequential scenario."""
        draws = self.read_slots(indices, 0, self.scenario.slots)
        return draws if self.scenario.sequential else draws[:, 0]

    def read_slots(self, indices: Array | slice, start: int, stop: int) -> Array:
        """Only those slots of those episodes, as complex64 [n, stop - start, K, N, 2, 2]."""
        draws, *imaginary = (part[indices, start:stop] for part in self._parts)
        with np.errstate(over="ignore", invalid="ignore"):  # `_check` reports both.
            if imaginary:
                draws = draws + np.complex64(1j) * imaginary[0]
            if self.gain_db:
                draws = draws.astype(np.complex128) * 10 ** (self.gain_db / 20)
            return np.array(draws, np.complex64, order="C")

    def chunks(self, count: int | None = None) -> Iterator[Array]:
        """The slots of the first `count` draws, or of all, in order and in pieces [n, K, N, 2, 2] of bounded memory."""
        count, slots = min(len(self), count or len(self)), self.scenario.slots
        most = rows_within(budgets.FILE_CHUNK, 32 * self.scenario.num_users * self.scenario.num_antennas, count * slots)
        episodes = max(1, most // slots)
        for first in range(0, count, episodes):
            for start in range(0, slots, most):
                piece = self.read_slots(slice(first, min(first + episodes, count)), start, start + most)
                yield piece.reshape(-1, *self.scenario.channel_shape)

    def require_fits(self, scenario: Scenario) -> None:
        """Refuse a scenario of other sizes than the one that the file was opened for."""
        if (scenario.slots, scenario.channel_shape) != (self.scenario.slots, self.scenario.channel_shape):
            raise InputError(f"{self.path} was opened for another size of scenario; open it again for this one")

    def hold_out(self) -> tuple[Self, Self]:
        """The draws to train on, and the last tenth to validate on."""
        if len(self) < 2:
            raise InputError(f"{self.path} holds one draw; training needs more, to hold some out for validation")
        cut = len(self) - max(1, round(VALIDATION_SHARE * len(self)))
        training, validation = copy.copy(self), copy.copy(self)
        training._parts, validation._parts = [part[:cut] for part in self._parts], [part[cut:] for part in self._parts]
        training.arguments = validation.arguments = None
        return training, validation

    def fingerprint(self) -> str:
        """A hash of the draws, whichever way they were saved."""
        digest = hashlib.sha256()
        for chunk in self.chunks():
            digest.update(chunk.data)
        return digest.hexdigest()

    def record(self) -> dict[str, Any]:
        """Which draws these are and how they were read, for a record of results."""
        reading = {"variable": self.variable, "axes": self.axes, "gain_db": float(self.gain_db)}
        return {"file": str(self.path), "sha256": self.fingerprint(), **reading}

    def _check(self) -> None:
        """Refuse numbers that are not finite, no signal at all, and gains that no passive channel has."""
        gain_sum, rows, slots = 0.0, 0, self.scenario.slots
        for chunk in self.chunks():
            finite = np.isfinite(chunk).all((1, 2, 3, 4))
            if not finite.all():
                draw, slot = divmod(rows + int(finite.argmin()), slots)
                where = f"draw {draw}, slot {slot}" if self.scenario.sequential else f"draw {draw}"
                raise InputError(f"{self.path}: {where} (counting from 0) holds NaN or infinity")
            with np.errstate(over="ignore", invalid="ignore"):
                gain_sum += float(squared(chunk).sum(dtype=np.float64))
            rows += len(chunk)
        if not gain_sum:
            if any(part.any() for part in self._parts):
                raise InputError(f"{self.path}: the channels are so weak that they round to zero; check their scale")
            raise InputError(f"{self.path}: the channels are all zero; was the array saved before it was filled?")
        require_path_loss(self.scenario, gain_sum / rows, str(self.path), "scale them, as with --channels-gain-db -70")
