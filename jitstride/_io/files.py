"""`load`, which recognises a file's format by its content, and `save`, which goes by its name."""

import bz2
import contextlib
import gzip
import io
import os
from pathlib import Path
from typing import IO, Any

from numpy.typing import ArrayLike

from jitstride._arrays import as_ndarray
from jitstride._dtypes import value_dtype
from jitstride._entries import convert
from jitstride._entries.entries import Entries
from jitstride._io.market import read_market, write_market
from jitstride._io.npz import read_npz, write_npz
from jitstride._io.replacing import replacing
from jitstride._kernels import Array
from jitstride._runtime.machine import TooLargeError
from jitstride._sparse.linear import entries_of, is_sparse
from jitstride._sparse.matrices import COOTensor, CSRTensor, Sparse, matrix_of
from jitstride._strided import tensor
from jitstride._strided.tensor import Tensor

SUFFIXES = (".mtx", ".mtx.gz", ".mtx.bz2", ".npz")
_GZIP_LEVEL = 4  # higher levels take several times as long, for a few percent
ZIP_MAGIC = b"PK"


def suffix_of(path: Path, suffixes: tuple[str, ...] = SUFFIXES) -> str:
    """Return the ending that tells a file's format, or raise a ValueError."""
    for suffix in suffixes:
        if path.name.lower().endswith(suffix):
            return suffix
    raise ValueError(
        f"{path}: cannot tell the format: expected a name ending in {', '.join(suffixes)}"
    )


def _read(file: IO[Any], name: object, is_at_start: bool) -> Entries | Array:
    if not is_at_start or not file.seekable():
        content = file.read()
        file = io.BytesIO(content.encode() if isinstance(content, str) else content)
    is_npz = file.read(len(ZIP_MAGIC)) == ZIP_MAGIC or str(name).lower().endswith(".npz")
    return read_npz(file) if is_npz else read_market(file)


def load(path: str | os.PathLike[str] | IO[Any]) -> CSRTensor | COOTensor | Tensor:
    r"""Read Matrix Market, which may be compressed by gzip or bzip2, or SciPy's `.npz`.

    Args:
        path: A file's name, or an open file, which is read from where it stands.

    Returns:
        Canonical CSR, or a dense tensor for a Matrix Market array. COO for listed entries in over
        2**27 rows that are nearly all empty. A Matrix Market vector is one column.

    Raises:
        ValueError: The file is malformed or too large; the message names the cause and the line.

    >>> import io
    >>> js.load(io.BytesIO(b"%%MatrixMarket matrix coordinate real general\n2 2 1\n1 2 0.5"))
    CSRTensor(shape=(2, 2), nnz=1, dtype=float64)
    """
    source: Any = path
    is_open = hasattr(source, "read")
    name = (getattr(source, "name", None) or "the open file") if is_open else Path(source)
    try:
        with contextlib.nullcontext(source) if is_open else open(source, "rb") as file:
            result = _read(file, name, is_at_start=not is_open)
    except MemoryError as error:
        raise TooLargeError(f"{name}: {str(error) or 'it does not fit in memory'}") from None
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None
    return matrix_of(result) if isinstance(result, Entries) else tensor.tensor_over(result)


def _checked_matrix(A: Any, must_be_sparse: bool) -> Entries | Array:
    if is_sparse(A) or must_be_sparse:
        return convert.compact(entries_of(A, "A"))
    dense = as_ndarray(A, "A")
    value_dtype(dense.dtype, "A")
    if dense.ndim != 2:
        raise ValueError(f"A has shape {dense.shape}, expected a matrix")
    return dense


def save(path: str | os.PathLike[str], A: Sparse | ArrayLike) -> None:
    """Write a matrix, replacing the file atomically. Values read back exactly.

    Args:
        path: A name that ends in `.mtx`, `.mtx.gz`, `.mtx.bz2` or `.npz`.
        A: A sparse matrix; for Matrix Market, which widens dtypes to 64 bits, also a dense one.

    Raises:
        PermissionError: The file exists, and this process may not write to it.

    >>> js.save("eye.mtx", js.sparse.eye_array(3))
    >>> js.load("eye.mtx").nnz
    3
    """
    if hasattr(path, "write"):
        raise TypeError("path must be a file's name, whose ending tells the format")
    suffix = suffix_of(Path(path))
    matrix: Any = _checked_matrix(A, must_be_sparse=suffix == ".npz")
    with replacing(Path(path)) as file:
        if suffix == ".npz":
            write_npz(file, matrix)
        elif suffix == ".mtx":
            write_market(file, matrix)
        else:
            compressor = (
                bz2.BZ2File(file, "wb")
                if suffix == ".mtx.bz2"
                else gzip.GzipFile("", "wb", _GZIP_LEVEL, file, mtime=0)
            )
            with compressor:
                write_market(compressor, matrix)
