"""`load` and `save`: the format follows from the file's name."""

import bz2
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
from jitstride._sparse.matrices import CSRTensor, Sparse, wrap
from jitstride._strided import tensor
from jitstride._strided.tensor import Tensor

SUFFIXES = (".mtx", ".mtx.gz", ".mtx.bz2", ".npz")
_GZIP_LEVEL = 4  # higher levels take several times as long, for a few percent
_ZIP_MAGIC = b"PK"
_MAX_EMPTY_ROWS = 2**27  # a matrix with more rows, nearly all empty, is saved as COO


def suffix_of(path: Path, suffixes: tuple[str, ...] = SUFFIXES) -> str:
    """Return the ending that tells a file's format, or raise a ValueError."""
    for suffix in suffixes:
        if path.name.lower().endswith(suffix):
            return suffix
    raise ValueError(
        f"{path}: cannot tell the format: expected a name ending in {', '.join(suffixes)}"
    )


def _read(source: Any) -> Entries | Array:
    if hasattr(source, "read"):
        content = source.read()
        content = content.encode() if isinstance(content, str) else content
        return (read_npz if content[:2] == _ZIP_MAGIC else read_market)(io.BytesIO(content))
    with open(source, "rb") as file:
        read = read_npz if suffix_of(source) == ".npz" else read_market
        return read(file if file.seekable() else io.BytesIO(file.read()))


def load(path: str | os.PathLike[str] | IO[Any]) -> CSRTensor | Tensor:
    r"""Read a Matrix Market file or SciPy's `.npz`.

    Args:
        path: A name that ends in `.mtx`, `.mtx.gz`, `.mtx.bz2` or `.npz`; or an open file, which
            is read from where it stands, and whose content tells the format.

    Returns:
        Canonical CSR, or a dense tensor for a Matrix Market array.

    Raises:
        ValueError: The file is malformed or too large; the message names the cause and the line.

    >>> import io
    >>> js.load(io.BytesIO(b"%%MatrixMarket matrix coordinate real general\n2 2 1\n1 2 0.5"))
    CSRTensor(shape=(2, 2), nnz=1, dtype=float64)
    """
    source: Any = path
    if hasattr(source, "read"):
        name = getattr(source, "name", None) or "the open file"
    else:
        suffix_of(name := (source := Path(source)))
    try:
        result = _read(source)
    except MemoryError as error:
        raise TooLargeError(f"{name}: {str(error) or 'it does not fit in memory'}") from None
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None
    return wrap(result) if isinstance(result, Entries) else tensor.wrap(result)


def _checked_matrix(A: Any, must_be_sparse: bool) -> Entries | Array:
    if is_sparse(A) or must_be_sparse:
        matrix = entries_of(A, "A")
        is_tall = matrix.shape[0] > _MAX_EMPTY_ROWS and not matrix.pattern.is_compressed
        if is_tall and convert.is_hypersparse(matrix.shape[0], matrix.nnz):
            return convert.canonical(matrix.triplets())
        return convert.canonical_csr(matrix)
    dense = as_ndarray(A, "A")
    value_dtype(dense.dtype, "A")
    if dense.ndim != 2:
        raise ValueError(f"A has shape {dense.shape}, expected a matrix")
    return dense


def save(path: str | os.PathLike[str], A: Sparse | ArrayLike) -> None:
    """Write a matrix, replacing the file atomically. Values read back exactly.

    Args:
        path: A name with one of the endings that `load` takes.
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
