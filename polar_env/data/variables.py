"""A file's named arrays of numbers, read and written."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from polar_env.arrays import Array
from polar_env.data.containers import READERS
from polar_env.errors import InputError, describe

MOST_NAMED_CELLS = 8


def file_kind(path: Path) -> str:
    """The suffix that says how a file of arrays is read and written."""
    if path.suffix.lower() not in READERS:
        raise InputError(f"{path}: the file's name must end in {', '.join(READERS)}")
    return path.suffix.lower()


def read_variables(path: Path) -> dict[str, Array]:
    """The arrays of numbers in a `.npy`, `.npz`, `.mat` or `.h5` file. Everything else in it is passed over.

    A struct's field or a group's dataset is named `outer.inner`. A cell array or struct array whose elements have
    one shape is one array, with the elements' axes last. The elements of a short one are also named `cell{1}`.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_variables(Path(folder, "a.mat"), {"run": {"H": np.eye(2)}, "note": "lab"})
    ...     list(read_variables(Path(folder, "a.mat")))
    ['run.H']
    """
    reader = READERS[file_kind(path)]
    if not path.is_file():
        raise InputError(f"there is no file at {path}")
    size = path.stat().st_size
    if not size:
        raise InputError(f"{path} is empty: it was cut off before anything was written; save or copy it again")
    try:
        return {name[1:]: array for name, array in _flattened(reader(path)).items()}
    except EOFError:
        raise InputError(
            f"{path} cannot be read: it is cut off (truncated) after {size} bytes; save or copy it again"
        ) from None
    except Exception as error:  # Each library has its own ways to fail on a damaged file.
        raise InputError(f"{path} cannot be read as arrays of numbers ({describe(error)})") from None


def _flattened(node: Any) -> dict[str, Array]:
    """A tree's arrays, each under what must be added to the tree's own name."""
    if isinstance(node, np.ndarray) and node.dtype.names:
        node = {field: node[field] for field in node.dtype.names}
    if isinstance(node, dict):
        return {f".{key}{name}": array for key, child in node.items() for name, array in _flattened(child).items()}
    if not isinstance(node, np.ndarray) or not node.size:
        return {}
    if node.dtype.kind != "O":
        return {"": node} if node.dtype.kind in "fciu" else {}
    cells = [_flattened(cell) for cell in node.ravel()]
    if len(cells) == 1:
        return cells[0]
    found = {}
    for name in dict.fromkeys(name for cell in cells for name in cell):
        arrays = [cell[name] for cell in cells if name in cell]
        if len(arrays) == len(cells) and all(array.shape == arrays[0].shape for array in arrays):
            found[name] = np.stack(arrays).reshape(*node.squeeze().shape, *arrays[0].shape)
        if name not in found or len(cells) <= MOST_NAMED_CELLS:
            numbers = np.arange(node.size).reshape(node.shape, order="F").ravel() + 1  # As MATLAB counts them.
            found |= {f"{name}{{{n}}}": cell[name] for n, cell in zip(numbers, cells, strict=True) if name in cell}
    return found


def write_variables(path: Path, variables: Mapping[str, Any]) -> None:
    """Write arrays, numbers and text as a `.npz`, `.mat` or `.h5` file at exactly `path`."""
    kind = file_kind(path)
    if kind == ".npy":
        raise InputError(f"{path}: a .npy file holds only one array; write a .npz, .mat or .h5")
    with path.open("w+b") as file:
        if kind == ".npz":
            np.savez(file, **variables)
        elif kind == ".mat":
            from scipy.io import savemat

            savemat(file, dict(variables), long_field_names=True)
        else:
            import h5py

            with h5py.File(file, "w") as archive:
                archive.update(variables)
