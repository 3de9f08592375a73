"""What an index of a sparse matrix means."""

import operator
from typing import Any

import numpy as np

from jitstride._arrays import as_ndarray, for_kernel
from jitstride._entries import convert, select, values
from jitstride._entries.entries import Entries
from jitstride._entries.select import Picks
from jitstride._passes import gathered
from jitstride._strided.compute.extremes import extreme, greatest
from jitstride._strided.compute.picking import true_positions
from jitstride._strided.views import position

_ALL = slice(None)
_BASIC = slice, int
_INTP, _UINTP = np.dtype(np.intp), np.dtype(np.uintp)


def _two_keys(key: Any, ndim: int) -> list[Any]:
    """Return the keys of the rows and of the columns, with any ellipsis written out."""
    if key is not ... and not isinstance(key, tuple):
        return [key, _ALL]
    if type(key) is tuple and len(key) == 2 and key[0] is not ... and key[1] is not ...:
        return [*key]
    keys = list(key) if isinstance(key, tuple) else [key]
    given = sum(part is not ... for part in keys)
    if given > ndim:
        raise IndexError(f"a sparse tensor of {ndim} dimensions got {given} indices")
    at = next((i for i, part in enumerate(keys) if part is ...), len(keys))
    keys = [*keys[:at], *[_ALL] * (ndim - given), *(p for p in keys[at:] if p is not ...)]
    if any(not isinstance(part, slice) or part != _ALL for part in keys[2:]):
        raise IndexError(
            "this index reaches a dense dimension, and only the first two can be indexed: "
            "index A.values, and build a CSRTensor from that"
        )
    return keys[:2]


def _as_array(key: Any) -> Any:
    is_plain = isinstance(key, slice) or (isinstance(key, int) and not isinstance(key, bool))
    return key if is_plain else np.asarray(key) if key is None else as_ndarray(key, "an index")


def _read_key(key: Any, dim: int, extent: int) -> int | Picks:
    """Return an index, the range of a slice, or the positions in an index array or a mask."""
    if isinstance(key, slice):
        return range(*key.indices(extent))
    if isinstance(key, int) or (key.ndim == 0 and key.dtype.kind in "iu"):
        return position(operator.index(key), dim, extent)
    if key.ndim != 1 or (key.size and key.dtype.kind not in "biu"):
        raise IndexError(
            f"index {key!r} is not an integer, a slice, or one line of indices or booleans"
        )
    if key.dtype.kind == "b":
        if key.size != extent:
            raise IndexError(f"a mask of {key.size} items cannot index an extent of {extent}")
        return true_positions(key)
    indices = for_kernel(key, _INTP)
    if not key.size or greatest(indices.view(_UINTP)) < extent:  # and so none is negative
        return indices
    for is_least in (True, False):
        position(int(extreme(key, (0,), is_least)), dim, extent)
    return values.apply(np.remainder, indices, extent)


def _flat(key: Any) -> Any:
    """Return one row or column of indices, as a reduction gives them, as a vector."""
    is_line = type(key) is np.ndarray and key.ndim == 2 and 1 in key.shape
    return key.reshape(-1) if is_line else key


def index(matrix: Entries, key: Any) -> Any:
    """Return one or more elements, or the entries of the rows and columns that a key selects."""
    (first, second), (height, width) = _two_keys(key, 1 + matrix.values.ndim), matrix.pattern.shape
    if type(first) in _BASIC and type(second) in _BASIC:
        return _take(matrix, _read_key(first, 0, height), _read_key(second, 1, width))
    first, second = _as_array(first), _as_array(second)
    shapes: Any = getattr(first, "shape", ()), getattr(second, "shape", ())
    rows, cols = _read_key(_flat(first), 0, height), _read_key(_flat(second), 1, width)
    is_outer = shapes[0][1:] == (1,) and shapes[1][:-1] in ((), (1,))  # as `np.ix_` makes them
    if is_outer or not (isinstance(rows, np.ndarray) and isinstance(cols, np.ndarray)):
        return _take(matrix, rows, cols)
    is_crossed = len(shapes[0]) == len(shapes[1]) == 2 and shapes[0][1] > 1 and shapes[1][0] > 1
    if is_crossed or "b" in (first.dtype.kind, second.dtype.kind):
        raise TypeError(
            "these two arrays are ambiguous: write A[np.ix_(rows, cols)] for a matrix, or give "
            "two 1-D arrays of integers for single elements"
        )
    if rows.size != cols.size and 1 not in (rows.size, cols.size):
        raise IndexError(
            f"{rows.size} rows and {cols.size} columns do not make pairs: "
            "write A[np.ix_(rows, cols)] for a matrix"
        )
    if rows.size != cols.size:
        rows, cols = map(gathered, np.broadcast_arrays(rows, cols))
    if matrix.pattern.is_transposed:
        return select.elements(matrix.transposed(), cols, rows)
    return select.elements(matrix, rows, cols)


def _take(matrix: Entries, rows: int | Picks, cols: int | Picks) -> Any:
    if matrix.pattern.is_transposed:
        taken = _take(matrix.transposed(), cols, rows)
        return convert.compact(taken.transposed()) if isinstance(taken, Entries) else taken
    if isinstance(rows, int) and isinstance(cols, int):
        return select.element(matrix, rows, cols)[()]
    rows = range(rows, rows + 1) if isinstance(rows, int) else rows
    cols = range(cols, cols + 1) if isinstance(cols, int) else cols
    if not matrix.pattern.is_compressed:
        matrix, rows, cols = select.narrowed(matrix, rows, cols)
        if convert.is_hypersparse(matrix.shape[0], matrix.nnz):
            return convert.compact(select.select_triplets(matrix, rows, cols))
        matrix = convert.canonical_csr(matrix)
        if type(rows) is type(cols) is range and (rows, cols) == tuple(map(range, matrix.shape)):
            return matrix
    return select.select(matrix, rows, cols)
