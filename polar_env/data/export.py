"""Writing channel files."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from polar_env.arrays import Array
from polar_env.data.files import FORMAT_VERSION, READERS, VERSION_KEY
from polar_env.errors import InputError
from polar_env.storage import claim_folder, replacing

MAX_HELD_BYTES = 2**29


def write_channels(path: Path, shape: tuple[int, ...], chunks: Iterable[Array], record: str, overwrite: bool) -> None:
    """Write complex64 `channels` [draws, K, N, 2, 2]. A `.npy` streams; the others also hold `record`."""
    kind = path.suffix.lower()
    if kind not in READERS:
        raise InputError(f"{path}: a channel file ends in {', '.join(READERS)}")
    if kind != ".npy" and 8 * np.prod(shape, dtype=float) > MAX_HELD_BYTES:
        raise InputError(
            f"a {kind} file is limited to {MAX_HELD_BYTES >> 20} MiB of draws; write a .npy, which streams"
        )
    claim_folder(path.parent, [path.name], overwrite)
    with replacing(path) as partial, partial.open("wb") as file:
        if kind == ".npy":
            np.lib.format.write_array_header_1_0(file, {"descr": "<c8", "fortran_order": False, "shape": shape})
            file.writelines(np.ascontiguousarray(chunk, "<c8").data for chunk in chunks)
            return
        variables: dict[str, Any] = {
            "channels": np.concatenate(list(chunks)),
            "record": record,
            VERSION_KEY: FORMAT_VERSION,
        }
        if kind == ".npz":
            np.savez(file, **variables)
        else:
            from scipy.io import savemat

            savemat(file, variables)
