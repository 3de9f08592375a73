"""SciPy's arrays as checked `Entries`, and results as SciPy would have made them."""

from typing import Any

import numpy as np

from jitstride._arrays import for_kernel, is_borrowed
from jitstride._dtypes import DType, index_dtype
from jitstride._entries import layouts
from jitstride._entries.entries import Entries
from jitstride._kernels import Array
from jitstride._passes import gathered
from jitstride._runtime.threads import get_num_threads

SMALL = "too small to gain"


class DeclinedError(Exception):
    """SciPy should make this call. The message is the reason, for the report."""


class Policy:
    """With `min_entries` given, the size alone decides whether a route is worth taking."""

    is_forced = False


def unless_forced(loses: bool, reason: str) -> None:
    """Decline a call that SciPy would make sooner."""
    if loses and not Policy.is_forced:
        raise DeclinedError(reason)


def unless_threaded(loses_alone: bool = True) -> None:
    """Decline a call that gains only from threads, if there is just one, as in many pools'
    workers."""
    unless_forced(loses_alone and get_num_threads() == 1, "only one thread")


def check_dtype(dtype: DType) -> None:
    """Decline all but real and complex floats."""
    if dtype.char not in "fdFD" or not dtype.isnative:
        raise DeclinedError(f"values of {dtype}")


def stored(matrix: Any) -> Entries:
    """Return COO as it is, and the CSR that the arrays of CSR or CSC spell.

    The indices are checked at every call, since they may have changed since the last.
    """
    if matrix.format not in ("csr", "csc", "coo") or matrix.ndim != 2:
        raise DeclinedError(f"a {matrix.ndim}-D {matrix.format.upper()} matrix")
    check_dtype(matrix.dtype)
    if matrix.format == "coo":
        return layouts.triplets(matrix.row, matrix.col, matrix.data, matrix.shape, copy=False)
    count, shape = matrix.indptr[-1], matrix.shape[:: 1 if matrix.format == "csr" else -1]
    arrays = matrix.indptr, matrix.indices[:count], matrix.data[:count]
    return layouts.compressed_rows(*arrays, shape, copy=False)


def as_seen(matrix: Any) -> Entries:
    """Return the matrix itself."""
    return stored(matrix).transposed() if matrix.format == "csc" else stored(matrix)


def own_arrays(
    result: Entries, sources: tuple[Any, ...], least: int = 0
) -> tuple[Array, Array, Array]:
    """Return the values, the columns and `indptr` or the rows, in memory that no source has.

    As in SciPy, the indices are as wide as any source's, and wide enough for the number `least`.
    """
    given = [m.coords if m.format == "coo" else (m.indptr, m.indices) for m in sources]
    dtype = np.result_type(index_dtype(max(least, result.nnz)), *sum(given, ()))
    major, cols = (for_kernel(indices, dtype) for indices in result.pattern.arrays)
    major, cols = (gathered(own) if is_borrowed(own) else own for own in (major, cols))
    is_shared = any(np.may_share_memory(result.values, source.data) for source in sources)
    return gathered(result.values) if is_shared else result.values, cols, major


def like(sources: tuple[Any, ...], result: Entries) -> Any:
    """Undo `stored`, into the class of the first source, which is CSR or CSC."""
    first = sources[0]
    shape = result.shape[:: 1 if first.format == "csr" else -1]
    return type(first)(own_arrays(result, sources), shape=shape)
