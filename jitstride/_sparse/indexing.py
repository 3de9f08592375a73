"""What an index of a sparse matrix means."""

import operator
from typing import Any

import numpy as np

from jitstride._arrays import as_ndarray, for_kernel
from jitstride._entries import convert, select
from jitstride._entries.entries import Entries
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
        raise IndexError(f"index {key!r} is not an integer, a slice, or a 1-D index array or mask")
    if key.dtype.kind == "b":
        if key.size != extent:
            raise IndexError(f"a mask of {key.size} items cannot index an extent of {extent}")
        return np.flatnonzero(key)
    lowest, highest = (int(key.min()), int(key.max())) if key.size else (0, -1)
    for index in (lowest, highest) if key.size else ():
        position(index, dim, extent)
    indices = for_kernel(key, _INTP)
    return np.where(indices < 0, indices + extent, indices) if lowest < 0 else indices


def index(matrix: Entries, key: Any) -> Any:
    """Return an element, or the CSR entries of the rows and columns that a key selects."""
    keys = [_as_array(part) for part in _two_keys(key, 1 + matrix.values.ndim)]
    shapes = [getattr(part, "shape", ()) for part in keys]
    is_outer = shapes[0][1:] == (1,) and shapes[1] and shapes[1][:-1] in ((), (1,))  # np.ix_
    if is_outer:
        keys = [part.reshape(-1) for part in keys]
    rows, cols = map(_read_key, keys, (0, 1), matrix.shape)
    if isinstance(rows, np.ndarray) and isinstance(cols, np.ndarray) and not is_outer:
        raise TypeError(
            "two index arrays are ambiguous: write A[rows][:, cols] or A[np.ix_(rows, cols)]"
        )
    return _take(matrix, rows, cols)


def _take(matrix: Entries, rows: int | Picks, cols: int | Picks) -> Any:
    if matrix.pattern.is_transposed:
        taken = _take(matrix.transposed(), cols, rows)
        return convert.canonical_csr(taken.transposed()) if isinstance(taken, Entries) else taken
    if isinstance(rows, int) and isinstance(cols, int):
        return select.element(matrix, rows, cols)[()]
    rows, cols = (range(s, s + 1) if isinstance(s, int) else s for s in (rows, cols))
    return select.select(convert.as_csr(matrix), rows, cols)
