"""Writing channel files."""

import math
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from polar_env import budgets
from polar_env.arrays import Array
from polar_env.data.files import OUR_AXES, VERSION_KEY
from polar_env.data.variables import file_kind, write_variables
from polar_env.errors import InputError
from polar_env.storage import writing_file


def write_channels(path: Path, shape: tuple[int, ...], chunks: Iterable[Array], record: str, overwrite: bool) -> None:
    """Write complex64 `channels` [draws, K, N, 2, 2] or [draws, slots, K, N, 2, 2], from its pieces in order.

    A `.npy` streams. The other kinds also hold `record`, and the format version that tells their axes.
    """
    kind = file_kind(path)
    if kind != ".npy" and 8 * math.prod(shape) > budgets.HELD_FILE:
        raise InputError(
            f"a {kind} file is limited to {budgets.HELD_FILE // budgets.MIB} MiB of draws; write a .npy, which streams"
        )
    with writing_file(path, overwrite) as partial:
        if kind == ".npy":
            with partial.open("wb") as file:
                np.lib.format.write_array_header_1_0(file, {"descr": "<c8", "fortran_order": False, "shape": shape})
                file.writelines(np.ascontiguousarray(chunk, "<c8").data for chunk in chunks)
        else:
            channels = np.concatenate([chunk.ravel() for chunk in chunks]).reshape(shape)
            version = next(version for version, axes in OUR_AXES.items() if len(axes.split(",")) == len(shape))
            write_variables(partial, {"channels": channels, "record": record, VERSION_KEY: version})
