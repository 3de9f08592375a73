"""Join ndarrays of any layouts along an axis."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from jitstride._arrays import as_ndarray, checked_output
from jitstride._kernels import Array
from jitstride._memory.fresh import new_array
from jitstride._passes import cast_into
from jitstride._passes.moving import detached, overlaps
from jitstride._runtime.machine import require_memory
from jitstride._strided.layout import MismatchError, wrap_dim


def _pieces(tensors: Iterable[Any]) -> list[Array]:
    pieces = [as_ndarray(tensor, f"tensor {i}") for i, tensor in enumerate(tensors)]
    if not pieces:
        raise MismatchError("there are no tensors to join")
    return pieces


def _joined(pieces: list[Array], dim: int, dtype: np.dtype[Any], out: Any) -> Array:
    first = pieces[0].shape
    shape = (*first[:dim], sum(piece.shape[dim] for piece in pieces), *first[dim + 1 :])
    if out is None:
        require_memory(math.prod(shape) * dtype.itemsize, f"a result of shape {shape}")
        target = new_array(shape, dtype)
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
    for i, piece in enumerate(pieces):
        if piece.shape != pieces[0].shape:
            raise MismatchError(f"tensor {i} has shape {piece.shape}, expected {pieces[0].shape}")
    dim = wrap_dim(dim, pieces[0].ndim + 1)
    new_axis = (*(slice(None),) * dim, None, ...)
    return _joined([piece[new_axis] for piece in pieces], dim, _common_dtype(pieces), out)
