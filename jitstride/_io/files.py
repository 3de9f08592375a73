"""`load` and `save`: the format follows from the file's name."""

import contextlib
import gzip
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from jitstride._arrays import as_ndarray
from jitstride._interop.importing import as_csr, is_sparse
from jitstride._io.market import read_market, write_market
from jitstride._io.npz import read_npz, write_npz
from jitstride._sparse.arrays import TooLargeError, value_dtype
from jitstride._sparse.csr import CSRTensor
from jitstride._strided.tensor import Tensor

_SUFFIXES = (".mtx", ".mtx.gz", ".npz")
_GZIP_LEVEL = 4  # higher levels take several times as long, for a few percent


def _suffix(path: Path) -> str:
    for suffix in _SUFFIXES:
        if path.name.lower().endswith(suffix):
            return suffix
    raise ValueError(
        f"{path}: cannot tell the format: expected a name ending in {', '.join(_SUFFIXES)}"
    )


def load(path: str | os.PathLike[str]) -> CSRTensor | Tensor:
    """Read a Matrix Market (`.mtx`, `.mtx.gz`) or SciPy `.npz` file.

    Return canonical CSR, or a dense tensor for a Matrix Market array. A malformed file is a
    ValueError that names the cause and, in text, the line.
    """
    file = Path(path)
    read = read_npz if _suffix(file) == ".npz" else read_market
    try:
        return read(file)
    except MemoryError as error:
        raise TooLargeError(f"{file}: {error or 'it does not fit in memory'}") from None
    except ValueError as error:
        raise ValueError(f"{file}: {error}") from None


@contextlib.contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    """Write beside the target, and take its place only when all is on disk."""
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        if error.filename is not None:  # the caller has never heard of the draft
            raise type(error)(error.errno, error.strerror, str(path)) from None
        raise
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def save(path: str | os.PathLike[str], A: Any) -> None:
    """Write a sparse matrix, or to Matrix Market a dense one, replacing the file atomically.

    Values read back exactly; Matrix Market widens their dtype to 64 bits.
    """
    suffix = _suffix(Path(path))
    matrix: Any
    if is_sparse(A) or suffix == ".npz":
        matrix = CSRTensor._trusted(*as_csr(A, "A")._canonical_arrays())
    else:
        matrix = as_ndarray(A, "A")
        value_dtype(matrix.dtype, "A")
        if matrix.ndim != 2:
            raise ValueError(f"A has shape {matrix.shape}, expected a matrix")
    with _replacing(Path(path)) as file:
        if suffix == ".npz":
            write_npz(file, matrix)
        elif suffix == ".mtx":
            write_market(file, matrix)
        else:
            with gzip.GzipFile("", "wb", _GZIP_LEVEL, file, mtime=0) as compressed:
                write_market(compressed, matrix)  # type: ignore[arg-type]
