"""SciPy's `.npz` files of sparse matrices. Nothing in them is unpickled or trusted."""

import zipfile
from typing import IO, Any

import numpy as np

from jitstride._entries import layouts
from jitstride._entries.convert import compact
from jitstride._entries.entries import Entries
from jitstride._kernels import Array
from jitstride._runtime.machine import require_memory


def _read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Array:
    require_memory(member.file_size, member.filename)
    with archive.open(member) as file:
        array = np.lib.format.read_array(file, allow_pickle=False)
        if file.read(1):  # the checksum is only tested at the very end
            raise ValueError(f"{member.filename} is longer than its header says")
    return array


def _read_arrays(file: IO[bytes]) -> dict[str, Array]:
    try:
        if zipfile.is_zipfile(file):
            with zipfile.ZipFile(file) as archive:
                members = [m for m in archive.infolist() if m.filename.endswith(".npy")]
                return {m.filename.removesuffix(".npy"): _read_member(archive, m) for m in members}
    except MemoryError:
        raise
    except Exception as error:  # NumPy parses a header as Python, which fails in many ways
        raise ValueError(f"the archive is damaged: {error}") from None
    raise ValueError("it is not a zip archive, as an .npz file is: is it truncated?")


def _build(arrays: dict[str, Any]) -> Entries:
    if np.any(fill := arrays.get("fill_value", 0)):  # as pydata/sparse writes it
        raise ValueError(f"its fill value is {fill}, but here every absent entry is 0")
    layout = np.asarray(arrays["format"]).astype(str).item()
    data, shape = arrays["data"], tuple(arrays["shape"])
    if len(shape) != 2:
        raise ValueError(f"it holds an array of {len(shape)} dimensions, expected a matrix")
    match layout:
        case "coo":
            rows, cols = arrays["coords"] if "coords" in arrays else (arrays["row"], arrays["col"])
            return layouts.triplets(rows, cols, data, shape, copy=False)
        case "csr":
            return layouts.compressed_rows(arrays["indptr"], arrays["indices"], data, shape, False)
        case "csc":
            return layouts.compressed_cols(arrays["indptr"], arrays["indices"], data, shape)
        case "bsr":
            return layouts.compressed_blocks(arrays["indptr"], arrays["indices"], data, shape)
        case "dia":
            return layouts.padded_diagonals(arrays["offsets"], data, shape)
    raise ValueError(f"its format is {layout!r}, expected csr, csc, coo, bsr or dia")


def read_npz(file: IO[bytes]) -> Entries:
    """Return the matrix in the form that `compact` gives."""
    try:
        return compact(_build(_read_arrays(file)))
    except KeyError as missing:
        raise ValueError(f"it has no array {missing}, so it is not a SciPy sparse matrix") from None
    except TypeError as error:
        raise ValueError(str(error)) from None


def write_npz(file: IO[bytes], matrix: Entries) -> None:
    """Write CSR or COO as the arrays that `scipy.sparse.load_npz` reads."""
    is_csr = matrix.pattern.is_compressed
    names = ("indptr", "indices") if is_csr else ("row", "col")
    arrays: dict[str, Any] = dict(zip(names, matrix.pattern.arrays, strict=True))
    arrays.update(data=matrix.values, shape=matrix.shape, format=b"csr" if is_csr else b"coo")
    np.savez(file, _is_array=True, **arrays)
