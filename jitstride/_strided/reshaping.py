"""Reading a layout in a new shape or item size, and saying why that fails when it does."""

import functools
import math
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from jitstride._arrays import integers
from jitstride._dtypes import INDEX_LIMIT
from jitstride._kernels import Array
from jitstride._kernels.strides import BAD_SHAPE, VIEWABLE, infer_strides
from jitstride._strided.layout import (
    MAX_RANK,
    Ints,
    Layout,
    MismatchError,
    check_shape,
    contiguous_strides,
    reach,
    wrap_dim,
)

NO_VIEW = "view size is not compatible with input tensor's size and stride"
_WORDS = [struct.Struct(f"{count}q") for count in range(3 * MAX_RANK + 1)]
# Making the kernel's array takes longer than running it, so calls borrow one each.
_spare_buffers: list[tuple[bytearray, Array]] = []


def try_view(layout: Layout, new_shape: Sequence[Any]) -> tuple[Layout, int]:
    """Return the layout in a new shape and VIEWABLE; or the dimension that blocks a view, with
    a layout of which only the shape counts."""
    shape, strides, offset = layout
    rank, new_rank = len(shape), len(new_shape)
    try:
        buffer, words = spare = _spare_buffers.pop()
    except IndexError:
        buffer = bytearray(8 * 4 * MAX_RANK)
        buffer, words = spare = buffer, np.frombuffer(buffer, np.int64)
    try:
        _WORDS[2 * rank + new_rank].pack_into(buffer, 0, *shape, *strides, *new_shape)
    except (struct.error, IndexError):
        raise _shape_error(shape, new_shape) from None
    if new_rank > MAX_RANK or (verdict := infer_strides(words, rank, new_rank)) == BAD_SHAPE:
        raise _shape_error(shape, new_shape)
    result = _WORDS[2 * new_rank].unpack_from(buffer, 16 * rank)
    _spare_buffers.append(spare)
    return (result[:new_rank], result[new_rank:], offset), verdict


def viewed(layout: Layout, *new_shape: Any) -> Layout:
    """Return the layout in a new shape, or raise the error that says why there is none."""
    result, verdict = try_view(layout, new_shape)
    if verdict != VIEWABLE:
        raise no_view_error(layout, verdict)
    return result


def reshaped(layout: Layout, *new_shape: Any) -> Layout:
    """Return the layout in a new shape. If there is none, its strides are `()` for any rank."""
    result, verdict = try_view(layout, new_shape)
    return result if verdict == VIEWABLE else (result[0], (), 0)


def flattened(layout: Layout, start_dim: int, end_dim: int) -> Layout:
    """Return `reshaped` for the shape in which a range of dimensions is merged."""
    shape = layout[0]
    first, last = (wrap_dim(dim, len(shape)) for dim in (start_dim, end_dim))
    if first > last:
        raise RuntimeError(f"start_dim {start_dim} comes after end_dim {end_dim}")
    return reshaped(layout, *shape[:first], math.prod(shape[first : last + 1]), *shape[last + 1 :])


def unflattened(layout: Layout, dim: int, *given: Any) -> Layout:
    """Return the layout in which one dimension is split into several; one extent may be -1."""
    shape, sizes = layout[0], integers(given, "sizes")
    if sizes:
        dim = wrap_dim(dim, len(shape))
    if not shape or not sizes:
        raise RuntimeError(f"cannot unflatten a dimension of shape {shape} into {sizes}")
    (parts, _, _), _ = try_view(((shape[dim],), (1,), 0), sizes)
    return viewed(layout, *shape[:dim], *parts, *shape[dim + 1 :])


def _shape_error(shape: Ints, requested: Sequence[Any]) -> Exception:
    new_shape, count = integers(tuple(requested), "the extents of a shape"), math.prod(shape)
    if len(new_shape) > MAX_RANK:
        cause = f"the limit is {MAX_RANK} dimensions"
    elif new_shape.count(-1) > 1:
        cause = "only one extent can be -1"
    elif min(new_shape, default=0) < -1:
        cause = f"the extent {min(new_shape)} is negative"
    elif -1 in new_shape and 0 in new_shape and not count:
        cause = "beside an extent of 0, -1 could be anything"
    else:
        cause = "the element count must stay the same, and the number of elements fit in 64 bits"
    return MismatchError(f"shape {new_shape} is invalid for input of size {count}: {cause}")


def _blockage(layout: Layout, dim: int) -> str:
    shape, strides, _ = layout
    after = next(later for later in range(dim + 1, len(shape)) if shape[later] != 1)
    return (
        f"dimensions {dim} and {after} of shape {shape} with strides {strides} cannot merge, as "
        f"stride[{dim}] is {strides[dim]}, not stride[{after}] * size[{after}] = "
        f"{strides[after] * shape[after]}"
    )


def no_view_error(layout: Layout, blocking_dim: int) -> Exception:
    """Return the error for a view that `try_view` found blocked."""
    return MismatchError(f"{NO_VIEW}: {_blockage(layout, blocking_dim)}. Use .reshape(...) to copy")


def explain(layout: Layout, new_shape: Sequence[Any]) -> str:
    """Say whether a reshape shares or copies, with what strides, and why."""
    (shape, strides, _), verdict = try_view(layout, new_shape)
    if verdict == VIEWABLE:
        return f"view: shape {shape} with strides {strides}, in the same memory"
    strides = contiguous_strides(shape)
    return f"copy: shape {shape} with strides {strides}, because {_blockage(layout, verdict)}"


def infer_view_strides(
    shape: Sequence[int], strides: Sequence[int], new_shape: Sequence[int]
) -> Ints | None:
    """Return the strides that read a layout in `new_shape`, or None if that takes a copy.

    Raises:
        ValueError: The element counts differ, or the strides do not match the shape.

    >>> js.infer_view_strides((4, 3), (1, 4), (2, 2, 3))
    (2, 1, 4)
    """
    shape, strides = integers(shape, "shape"), integers(strides, "strides")
    check_layout(shape, strides)
    (_, new_strides, _), verdict = try_view((shape, strides, 0), integers(new_shape, "new_shape"))
    return new_strides if verdict == VIEWABLE else None


def check_layout(shape: Ints, strides: Ints) -> None:
    """Refuse a shape and strides that do not match, or whose positions would overflow."""
    check_shape(shape)
    if len(shape) != len(strides):
        raise MismatchError(f"shape {shape} and strides {strides} differ in length")
    lowest, highest = reach(tuple(max(extent, 1) + 1 for extent in shape), strides)
    if highest - lowest > INDEX_LIMIT:
        raise MismatchError(f"shape {shape} with strides {strides} overflows 64 bits")


@functools.lru_cache(maxsize=256)
def with_itemsize(layout: Layout, old: int, new: int) -> Layout:
    """Return the layout of the same bytes as items of another size."""
    shape, strides, offset = layout
    if old == new:
        return layout
    problem = f"cannot view {old}-byte items as {new}-byte items"
    if not shape or strides[-1] != 1 or not new:
        raise MismatchError(f"{problem}: the last stride must be 1, got strides {strides}")
    for name, count in (
        ("the last extent", shape[-1]),
        ("the storage offset", offset),
        *((f"stride {dim}", stride) for dim, stride in enumerate(strides[:-1])),
    ):
        if count * old % new:
            raise MismatchError(f"{problem}: {name}, {count}, is not a whole number of them")
    outer = (stride * old // new for stride in strides[:-1])
    return (*shape[:-1], shape[-1] * old // new), (*outer, 1), offset * old // new


@functools.lru_cache(maxsize=256)
def check_within(layout: Layout, capacity: int) -> None:
    """Refuse a layout that reaches outside a storage of `capacity` elements."""
    shape, strides, offset = layout
    check_layout(shape, strides)
    lowest, highest = reach(shape, strides)
    if offset < 0 or (0 not in shape and not -lowest <= offset < capacity - highest):
        raise MismatchError(
            f"shape {shape} with strides {strides} at offset {offset} is out of bounds: it spans "
            f"elements {offset + lowest} to {offset + highest} of a storage of {capacity}"
        )


@functools.lru_cache(maxsize=256)
def as_pairs(layout: Layout) -> Layout:
    """Return the layout of the parts of complex items, along a new last dimension."""
    shape, strides, offset = layout
    check_shape((*shape, 2))
    return (*shape, 2), (*(2 * stride for stride in strides), 1), 2 * offset


@functools.lru_cache(maxsize=256)
def from_pairs(layout: Layout) -> Layout:
    """Return the layout of the complex items whose parts lie along the last dimension."""
    shape, strides, _ = layout
    if shape[-1:] != (2,):
        raise MismatchError(f"the last extent must be 2, got shape {shape}")
    shape, strides, offset = with_itemsize(layout, 1, 2)
    return shape[:-1], strides[:-1], offset
