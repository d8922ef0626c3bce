"""Opening each kind of file that holds arrays. Nothing in a file is unpickled or run.

Every reader gives a tree: a dict for a struct or a group, an object array for a cell or struct array, an array of
numbers, or None for anything else.
"""

import math
import struct
import warnings
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

MAT_HEADER_BYTES = 128
SMALLEST_HDF5_BYTES = 1400
_HDF5_STARTS = (b"\x89HDF", b"MATLAB 7")
"""A v7.3 file says 7.3 or, from early releases, 7.0. Those of v5 to v7 all say 5.0."""
_MATLAB_NUMBERS = {"double", "single", *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))}


def _start_of(path: Path, count: int) -> bytes:
    with path.open("rb") as file:
        return file.read(count)


def _read_npy(path: Path) -> dict[str, Any]:
    """Like the other readers, it raises EOFError for a file that is cut off."""
    with path.open("rb") as file:
        try:
            old = np.lib.format.read_magic(file) == (1, 0)
            shape, _, dtype = (np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0)(
                file
            )
        except ValueError as error:
            raise EOFError if str(error).startswith("EOF") else error from None
        if not dtype.hasobject and file.tell() + math.prod(shape) * dtype.itemsize > path.stat().st_size:
            raise EOFError
    return {"array": np.load(path, mmap_mode="r", allow_pickle=False)}


def _read_npz(path: Path) -> dict[str, Any]:
    if _start_of(path, 2) == b"PK" and not zipfile.is_zipfile(path):  # An archive's directory is at its end.
        raise EOFError
    variables = {}
    with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        for name in archive.files:
            try:
                variables[name] = archive[name]
            except ValueError as error:
                if "allow_pickle" not in str(error):  # Pickled metadata is passed over, and never opened.
                    raise
    return variables


def _read_mat(path: Path) -> dict[str, Any]:
    header = _start_of(path, MAT_HEADER_BYTES)
    if header.startswith(b"MATLAB"[: len(header)]) and path.stat().st_size < MAT_HEADER_BYTES:
        raise EOFError
    if header.startswith(_HDF5_STARTS):
        return _read_hdf5(path)
    if header[-2:] not in (b"IM", b"MI"):
        raise ValueError("it is not a MAT-file of version 5 or later; save it with -v7 or -v7.3")
    from scipy.io import loadmat
    from scipy.io.matlab import varmats_from_mat

    _require_whole_mat(path, "<" if header.endswith(b"IM") else ">")
    variables = {}
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        for name, content in varmats_from_mat(file):
            try:
                variables[name] = loadmat(content).get(name)
            except (TypeError, UnicodeError):  # SciPy cannot read some of MATLAB's objects and strings.
                continue
    variables.pop("", None)  # MATLAB keeps its objects' bytes in a variable with no name.
    return variables


def _require_whole_mat(path: Path, byte_order: str) -> None:
    """After the header, each variable is its type, its length in bytes, and those bytes."""
    end, size = MAT_HEADER_BYTES, path.stat().st_size
    with path.open("rb") as file:
        while end + 8 <= size:
            file.seek(end)
            end += 8 + struct.unpack(f"{byte_order}II", file.read(8))[1]
    if end != size:
        raise EOFError


def _read_hdf5(path: Path) -> dict[str, Any]:
    import h5py

    def tree(node: Any, parents: tuple[Any, ...]) -> Any:
        if node.id in parents:
            return None
        parents += (node.id,)
        matlab_class = node.attrs.get("MATLAB_class", b"")
        matlab_class = matlab_class.decode() if isinstance(matlab_class, bytes) else str(matlab_class)
        is_plain = not matlab_class or matlab_class in _MATLAB_NUMBERS | {"struct", "cell"}
        if not is_plain or node.attrs.get("MATLAB_empty", 0) or "MATLAB_sparse" in node.attrs:
            return None
        if isinstance(node, h5py.Group):  # Links to other files are not followed.
            inside = (name for name in node if not isinstance(node.get(name, getlink=True), h5py.ExternalLink))
            children = {name: node.get(name) for name in inside if not name.startswith("#")}
            return {name: tree(child, parents) for name, child in children.items() if child is not None}
        if not isinstance(node, h5py.Dataset) or not node.size or node.external or node.is_virtual:
            return None
        if h5py.check_ref_dtype(node.dtype) is h5py.Reference:
            references = np.atleast_1d(node[()]).T
            cells = np.empty(references.shape, object)
            for index, reference in np.ndenumerate(references):
                cells[index] = tree(file[reference], parents) if reference else None
            return cells
        if node.dtype.hasobject:
            return None
        array = np.asarray(node[()])
        if array.dtype.names == ("real", "imag"):
            array = array["real"] + np.complex64(1j) * array["imag"]
        return array.T if matlab_class else array  # MATLAB writes its axes in reverse.

    try:
        file = h5py.File(path, "r", locking=False)
    except OSError as error:
        began_well = _start_of(path, 8).startswith(_HDF5_STARTS)
        if "truncated" in str(error) or (began_well and path.stat().st_size < SMALLEST_HDF5_BYTES):
            raise EOFError from None
        raise
    with file:
        return tree(file, ())


READERS: dict[str, Callable[[Path], dict[str, Any]]] = {
    ".npy": _read_npy,
    ".npz": _read_npz,
    ".mat": _read_mat,
    ".h5": _read_hdf5,
    ".hdf5": _read_hdf5,
}
