"""What an index of a sparse matrix means."""

import operator
from typing import Any

import numpy as np

from jitstride._arrays import as_ndarray, for_kernel
from jitstride._entries import convert, select, values
from jitstride._entries.entries import Entries
from jitstride._entries.pattern import index_range
from jitstride._entries.select import Picks
from jitstride._strided.views import position

_ALL = slice(None)
_INTP = np.dtype(np.intp)


def _two_keys(key: Any, ndim: int) -> list[Any]:
    """Return the keys of the rows and of the columns, with any ellipsis written out."""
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
        return np.flatnonzero(key)
    lowest, highest = index_range(key) if key.size else (0, -1)
    for index in (lowest, highest) if key.size else ():
        position(index, dim, extent)
    indices = for_kernel(key, _INTP)
    return values.apply(np.remainder, indices, extent) if lowest < 0 else indices


def _is_line(key: Any) -> bool:
    """Return whether a key is one row or column of indices, as a reduction gives them."""
    return isinstance(key, np.ndarray) and key.ndim == 2 and 1 in key.shape


def index(matrix: Entries, key: Any) -> Any:
    """Return one or more elements, or the entries of the rows and columns that a key selects."""
    keys = [_as_array(part) for part in _two_keys(key, 1 + matrix.values.ndim)]
    shapes: list[Any] = [getattr(part, "shape", ()) for part in keys]
    flat = [part.reshape(-1) if _is_line(part) else part for part in keys]
    rows, cols = map(_read_key, flat, (0, 1), matrix.shape)
    is_outer = shapes[0][1:] == (1,) and shapes[1][:-1] in ((), (1,))  # as `np.ix_` makes them
    if is_outer or not (isinstance(rows, np.ndarray) and isinstance(cols, np.ndarray)):
        return _take(matrix, rows, cols)
    is_crossed = len(shapes[0]) == len(shapes[1]) == 2 and shapes[0][1] > 1 and shapes[1][0] > 1
    if is_crossed or any(part.dtype.kind == "b" for part in keys):
        raise TypeError(
            "these two arrays are ambiguous: write A[np.ix_(rows, cols)] for a matrix, or give "
            "two 1-D arrays of integers for single elements"
        )
    if rows.size != cols.size and 1 not in (rows.size, cols.size):
        raise IndexError(
            f"{rows.size} rows and {cols.size} columns do not make pairs: "
            "write A[np.ix_(rows, cols)] for a matrix"
        )
    count = cols.size if rows.size == 1 else rows.size
    rows, cols = (for_kernel(np.broadcast_to(picks, count), _INTP) for picks in (rows, cols))
    if matrix.pattern.is_transposed:
        return select.elements(matrix.transposed(), cols, rows)
    return select.elements(matrix, rows, cols)


def _take(matrix: Entries, rows: int | Picks, cols: int | Picks) -> Any:
    if matrix.pattern.is_transposed:
        taken = _take(matrix.transposed(), cols, rows)
        return convert.compact(taken.transposed()) if isinstance(taken, Entries) else taken
    if isinstance(rows, int) and isinstance(cols, int):
        return select.element(matrix, rows, cols)[()]
    rows, cols = (range(s, s + 1) if isinstance(s, int) else s for s in (rows, cols))
    if not matrix.pattern.is_compressed and convert.is_hypersparse(matrix.shape[0], matrix.nnz):
        return convert.compact(select.select_triplets(matrix, rows, cols))
    return select.select(convert.as_csr(matrix), rows, cols)
