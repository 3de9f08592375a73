"""SciPy's `.npz` files of sparse matrices. Nothing in them is unpickled or trusted."""

import zipfile
import zlib
from pathlib import Path
from typing import IO, Any

import numpy as np

from jitstride._interop.importing import from_scipy
from jitstride._optional import require
from jitstride._sparse.coo import COOTensor
from jitstride._sparse.csr import CSRTensor

_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError)


def _read_arrays(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        if not zipfile.is_zipfile(file):
            raise ValueError("it is not a zip archive, as an .npz file is: is it truncated?")
        file.seek(0)
        try:
            return dict(np.lib.npyio.NpzFile(file, allow_pickle=False))
        except (*_DAMAGE, OSError) as error:
            raise ValueError(f"the archive is damaged: {error}") from None


def _build(arrays: dict[str, Any]) -> CSRTensor:
    layout = np.asarray(arrays["format"]).astype(str).item()
    data, shape = arrays["data"], tuple(arrays["shape"])
    if len(shape) != 2:
        raise ValueError(f"it holds an array of {len(shape)} dimensions, expected a matrix")
    if layout == "coo":
        rows, cols = arrays["coords"] if "coords" in arrays else (arrays["row"], arrays["col"])
        return COOTensor.from_triplets(rows, cols, data, shape, copy=False).to_csr()
    if layout == "csr":
        matrix = CSRTensor(arrays["indptr"], arrays["indices"], data, shape, copy=False)
        return CSRTensor._trusted(*matrix._canonical_arrays())
    if layout == "csc":
        return CSRTensor(arrays["indptr"], arrays["indices"], data, shape[::-1]).T.to_csr()
    sparse = require("scipy.sparse", "io")
    if layout == "dia":
        other = sparse.dia_array((data, arrays["offsets"]), shape)
    elif layout == "bsr" and data.ndim == 3 and all(data.shape[1:]):
        grid = shape[0] // data.shape[1], shape[1] // data.shape[2]
        blocks = CSRTensor(arrays["indptr"], arrays["indices"], data, grid + data.shape[1:])
        other = sparse.bsr_array((blocks.values, blocks.indices, blocks.indptr), shape)
    else:
        raise ValueError(f"its format is {layout!r}, expected valid csr, csc, coo, bsr or dia")
    return from_scipy(other).to_csr().coalesce()


def read_npz(path: Path) -> CSRTensor:
    """Return the matrix as canonical CSR."""
    try:
        return _build(_read_arrays(path))
    except KeyError as missing:
        raise ValueError(f"it has no array {missing}, so it is not a SciPy sparse matrix") from None
    except TypeError as error:
        raise ValueError(str(error)) from None


def write_npz(file: IO[bytes], matrix: CSRTensor) -> None:
    """Write the arrays that `scipy.sparse.load_npz` reads."""
    indptr, indices, data, shape = matrix.to_tuple()
    arrays: dict[str, Any] = {"indptr": indptr, "indices": indices, "data": data, "shape": shape}
    np.savez(file, format=b"csr", _is_array=True, **arrays)
