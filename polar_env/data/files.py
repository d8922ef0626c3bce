"""Users' channel files: .npy, .npz and MATLAB's .mat."""

import copy
import hashlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np

from polar_env.arrays import Array, squared
from polar_env.data.layouts import readings, usual_shapes
from polar_env.data.sampler import draws_within
from polar_env.errors import InputError, check_version, describe, unknown
from polar_env.model.scenario import Scenario

FORMAT_VERSION = 1
VERSION_KEY = "polar_swipt_format_version"
VALIDATION_SHARE = 0.1


def _read_npy(path: Path) -> dict[str, Any]:
    return {"array": np.load(path, mmap_mode="r", allow_pickle=False)}


def _read_npz(path: Path) -> dict[str, Any]:
    variables = {}
    with np.load(path, allow_pickle=False) as archive:
        for name in archive.files:
            try:
                variables[name] = archive[name]
            except ValueError as error:
                if "allow_pickle" not in str(error):  # Pickled metadata is passed over, and never opened.
                    raise
    return variables


def _read_mat(path: Path) -> dict[str, Any]:
    import hdf5storage

    return hdf5storage.loadmat(str(path), appendmat=False, options=hdf5storage.Options(matlab_compatible=True))


READERS: dict[str, Callable[[Path], dict[str, Any]]] = {
    ".npy": _read_npy,
    ".npz": _read_npz,
    ".mat": _read_mat,
}


def _numeric(variables: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Array]]:
    """The arrays of numbers, with those in a MATLAB struct named `struct.field`."""
    for name, value in variables.items():
        if isinstance(value, np.ndarray) and value.dtype.names and value.size == 1:
            fields = {field: value[field].ravel()[0] for field in value.dtype.names}
            yield from _numeric(fields, f"{prefix}{name}.")
        elif isinstance(value, np.ndarray) and value.dtype.kind in "fciu":
            yield prefix + name, value


class ChannelFile:
    """The draws in a file, checked once on opening. A `.npy` is mapped, so it may be larger than memory.

    Args:
        path: the file.
        scenario: its K and N decide how the array is read.
        variable: the array's name, where several would fit.
        axes: the array's axes, such as "K,N,i,j,draws", where they are unusual or read two ways.
        gain_db: a power gain to apply, for channels saved without their path loss.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        scenario: Scenario,
        variable: str | None = None,
        axes: str | None = None,
        gain_db: float = 0.0,
    ) -> None:
        self.path, self.scenario, self.gain_db = Path(path), scenario, gain_db
        if not abs(gain_db) <= 600:
            raise InputError(f"the channels' gain_db must be from -600 to 600, got {gain_db}")
        variables = self._variables()
        if VERSION_KEY in variables:  # Written by `polar-swipt channels`.
            check_version(self.path, int(variables[VERSION_KEY].item()), FORMAT_VERSION)
            axes = axes or "draws,K,N,i,j"
        self._draws = self._choose(variables, variable, axes)
        self._check()

    def __len__(self) -> int:
        return len(self._draws)

    def read(self, indices: Array | slice) -> Array:
        """Those draws, as complex64 [n, K, N, 2, 2]."""
        draws = self._draws[indices]
        with np.errstate(over="ignore", invalid="ignore"):  # `_check` reports both.
            if self.gain_db:
                draws = draws.astype(np.complex128) * 10 ** (self.gain_db / 20)
            return np.array(draws, np.complex64, order="C").reshape(-1, *self.scenario.channel_shape)

    def require_fits(self, scenario: Scenario) -> None:
        """Refuse a scenario of other sizes than the one that the file was opened for."""
        if scenario.channel_shape != self.scenario.channel_shape:
            raise InputError(f"{self.path} was opened for another size of scenario; open it again for this one")

    def hold_out(self) -> tuple[Self, Self]:
        """The draws to train on, and the last tenth to validate on."""
        if len(self) < 2:
            raise InputError(f"{self.path} holds one draw; training needs more, to hold some out for validation")
        cut = len(self) - max(1, round(VALIDATION_SHARE * len(self)))
        training, validation = copy.copy(self), copy.copy(self)
        training._draws, validation._draws = self._draws[:cut], self._draws[cut:]
        return training, validation

    def fingerprint(self) -> str:
        """A hash of the draws, whichever way they were saved."""
        digest = hashlib.sha256()
        for _, chunk in self._chunks():
            digest.update(chunk)
        return digest.hexdigest()

    def chunks(self, count: int | None = None) -> Iterator[Array]:
        """The first `count` draws, or all, in pieces of bounded memory."""
        count = len(self) if count is None else count
        return (chunk[: count - start] for start, chunk in self._chunks() if start < count)

    def _chunks(self) -> Iterator[tuple[int, Array]]:
        size = draws_within(self.scenario, 2**22, len(self))
        return ((start, self.read(slice(start, start + size))) for start in range(0, len(self), size))

    def _variables(self) -> dict[str, Array]:
        reader = READERS.get(self.path.suffix.lower())
        if reader is None:
            raise InputError(f"{self.path}: a channel file ends in {', '.join(READERS)}")
        if not self.path.is_file():
            raise InputError(f"there is no channel file at {self.path}")
        try:
            return dict(_numeric(reader(self.path)))
        except Exception as error:  # Each library has its own ways to fail on a damaged file.
            raise InputError(f"{self.path} cannot be read as an array of numbers ({describe(error)})") from None

    def _choose(self, variables: dict[str, Array], variable: str | None, axes: str | None) -> Array:
        if variable is not None and variables:
            if variable not in variables:
                raise InputError(f"{self.path}: {unknown('variable', variable, variables)}")
            variables = {variable: variables[variable]}
        found = [
            (name, layout) for name, array in variables.items() for layout in readings(array.shape, self.scenario, axes)
        ]
        if len(found) == 1:
            return found[0][1].draws_first(variables[found[0][0]])
        if found:
            listing = "; ".join(f"{name} {list(variables[name].shape)} as {layout}" for name, layout in found)
            raise InputError(
                f"{self.path} reads in {len(found)} ways: {listing}. Choose with --channels-variable or --channels-axes"
            )
        listing = ", ".join(f"{name} {list(array.shape)}" for name, array in variables.items()) or "no numbers"
        raise InputError(
            f"{self.path} holds {listing}, but K = {self.scenario.num_users} and N = {self.scenario.num_antennas} need "
            f"{axes or usual_shapes(self.scenario)}. Set --num-users, --antennas-x and --antennas-z, "
            "or name the axes with --channels-axes"
        )

    def _check(self) -> None:
        """Refuse numbers that are not finite, and gains that no passive channel has."""
        gain_sum = 0.0
        for start, chunk in self._chunks():
            finite = np.isfinite(chunk).all((1, 2, 3, 4))
            if not finite.all():
                raise InputError(f"{self.path}: draw {start + finite.argmin()} (counting from 0) holds NaN or infinity")
            with np.errstate(over="ignore", invalid="ignore"):
                gain_sum += float(squared(chunk).sum(dtype=np.float64))
        # One port's mean gain to all N × 2 ports at the other end cannot pass 1. Even on a single link, a
        # tenth puts the user within a wavelength of the antenna.
        collected = gain_sum / (2 * len(self) * self.scenario.num_users)
        if not collected <= 0.1:
            mean_db = 10 * np.log10(collected / (2 * self.scenario.num_antennas))
            raise InputError(
                f"{self.path}: a mean gain of {mean_db:.1f} dB is physically impossible; channels must include "
                "path loss. If they are normalised, scale them with --channels-gain-db, such as -70"
            )
