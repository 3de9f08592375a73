"""Join ndarrays of any layouts along an axis."""

import math
import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from jitstride._arrays import as_ndarray, checked_output
from jitstride._kernels import Array
from jitstride._memory.fresh import new_result_array
from jitstride._passes import cast_into, gathered
from jitstride._passes.choice import SHARED_BYTES, SHORT_ROW, SLOW_FROM_ITEMS
from jitstride._passes.moving import detached, overlaps
from jitstride._runtime.machine import memory_bytes
from jitstride._strided.base import TensorBase
from jitstride._strided.layout import MismatchError, wrap_dim

# NumPy is faster for pieces with fewer bytes on average, or fewer items if their rows are short.
_THREADED_FROM_BYTES = SHARED_BYTES // 2
_NBYTES, _DTYPE = operator.attrgetter("nbytes"), operator.attrgetter("dtype")


def _pieces(tensors: Iterable[Any]) -> list[Array]:
    pieces = [
        tensor._ndarray() if isinstance(tensor, TensorBase) else as_ndarray(tensor, f"tensor {i}")
        for i, tensor in enumerate(tensors)
    ]
    if not pieces:
        raise MismatchError("there are no tensors to join")
    return pieces


def _by_numpy(pieces: list[Array], dim: int, is_stacked: bool) -> Array | None:
    """Return small numeric pieces joined by NumPy; or None, also if they have a fault to report."""
    first = pieces[0]
    if type(dim) is not int or first.dtype.kind not in "biufc" or not first.dtype.isnative:
        return None
    nbytes, run = sum(map(_NBYTES, pieces)), math.prod(first.shape[dim:]) if dim else first.size
    limit = _THREADED_FROM_BYTES if run >= SHORT_ROW else SLOW_FROM_ITEMS * first.itemsize
    if nbytes >= limit * len(pieces) or (nbytes > limit and nbytes > memory_bytes() // 16):
        return None
    try:
        if not is_stacked:
            result = np.concatenate(pieces, dim)
        elif dim == 0 and len(set(map(_DTYPE, pieces))) == 1:
            result = np.array(pieces)
        elif 0 <= dim <= first.ndim:
            new_axis = (*(slice(None),) * dim, None, ...)
            result = np.concatenate([piece[new_axis] for piece in pieces], dim)
        else:
            return None
    except (ValueError, IndexError):
        return None
    return result if result.flags.c_contiguous else gathered(result)


def _joined(pieces: list[Array], dim: int, dtype: np.dtype[Any], out: Any) -> Array:
    first = pieces[0].shape
    shape = (*first[:dim], sum(piece.shape[dim] for piece in pieces), *first[dim + 1 :])
    if out is None:
        target = new_result_array(shape, dtype, recycles=True)
    else:
        target = checked_output(out, shape, dtype)
        pieces = [detached(piece) if overlaps(target, piece) else piece for piece in pieces]
    start, before = 0, (slice(None),) * dim
    for piece in pieces:
        cast_into(target[(*before, slice(start, start := start + piece.shape[dim]))], piece)
    return target


def _common_dtype(pieces: list[Array]) -> np.dtype[Any]:
    dtypes = [*dict.fromkeys(piece.dtype for piece in pieces)]
    return dtypes[0] if len(dtypes) == 1 else np.result_type(*dtypes)


def concatenated(tensors: Iterable[Any], dim: int, out: Any = None) -> Array:
    """Return the array that holds the pieces one after another along an axis."""
    pieces = _pieces(tensors)
    if out is None and (result := _by_numpy(pieces, dim, False)) is not None:
        return result
    # As in PyTorch, an empty vector joins anything: loops start from one.
    kept = {i: piece for i, piece in enumerate(pieces) if piece.shape != (0,)} or {0: pieces[0]}
    first = next(iter(kept.values())).shape
    for i, piece in kept.items():
        if not (shape := piece.shape):
            raise MismatchError(f"tensor {i} has no dimensions, so it can only be stacked")
        dim = wrap_dim(dim, len(first))
        others = (each[:dim] + each[dim + 1 :] for each in (shape, first))
        if len(shape) != len(first) or next(others) != next(others):
            raise MismatchError(
                f"tensor {i} has shape {shape}, expected {first} but for dimension {dim}"
            )
    return _joined([*kept.values()], dim, _common_dtype(pieces), out)


def stacked(tensors: Iterable[Any], dim: int, out: Any = None) -> Array:
    """Return the array that holds the pieces along a new axis."""
    pieces = _pieces(tensors)
    if out is None and (result := _by_numpy(pieces, dim, True)) is not None:
        return result
    for i, piece in enumerate(pieces):
        if piece.shape != pieces[0].shape:
            raise MismatchError(f"tensor {i} has shape {piece.shape}, expected {pieces[0].shape}")
    dim = wrap_dim(dim, pieces[0].ndim + 1)
    new_axis = (*(slice(None),) * dim, None, ...)
    return _joined([piece[new_axis] for piece in pieces], dim, _common_dtype(pieces), out)
