"""Layouts, and which of them are dense. Every rule here is PyTorch's, extents 0 and 1 included.

A layout is the tuple `(shape, strides, offset)`, in elements. It is a plain tuple because building
a named one would cost a fifth of a whole view operation.
"""

import enum
import functools
import itertools
import math
import operator
from collections.abc import Iterable
from typing import Any

from jitstride._dtypes import INDEX_LIMIT

Ints = tuple[int, ...]
Layout = tuple[Ints, Ints, int]

MAX_RANK = 64  # NumPy's limit


class MismatchError(RuntimeError, ValueError):
    """Raised where PyTorch's users expect a RuntimeError and NumPy's a ValueError."""


class MemoryFormat(enum.Enum):
    """An order of dimensions in memory."""

    contiguous_format = None
    channels_last = (1, 3, 2, 0)  # dimensions, fastest first
    channels_last_3d = (1, 4, 3, 2, 0)

    __hash__ = object.__hash__  # Enum's own is Python code, and formats are keys of caches

    def __repr__(self) -> str:
        return f"jitstride.{self.name}"

    def __reduce_ex__(self, protocol: object) -> Any:
        return self.name


MemoryFormat.__module__ = "jitstride"  # pickles name the public constants
contiguous_format = MemoryFormat.contiguous_format
channels_last = MemoryFormat.channels_last
channels_last_3d = MemoryFormat.channels_last_3d


def wrap_dim(dim: int, rank: int) -> int:
    """Return a dimension counted from the front. A 0-d tensor takes 0 and -1."""
    if type(dim) is int and 0 <= dim < rank:
        return dim
    dim, bound = operator.index(dim), rank or 1
    if not -bound <= dim < bound:
        raise IndexError(f"dimension {dim} is out of range: expected {-bound} to {bound - 1}")
    return dim % bound


@functools.lru_cache(maxsize=1024)
def check_shape(shape: Ints) -> None:
    """Refuse negative extents, and shapes whose arithmetic would overflow."""
    for dim, extent in enumerate(shape):
        if extent < 0:
            raise MismatchError(
                f"shape {shape} has the negative extent {extent} at dimension {dim}"
            )
    if math.prod(filter(None, shape)) > INDEX_LIMIT:
        raise MismatchError(f"shape {shape} is invalid: its element count overflows 64 bits")
    if len(shape) > MAX_RANK:
        raise MismatchError(f"{len(shape)} dimensions are too many: the limit is {MAX_RANK}")


def reach(shape: Ints, strides: Ints) -> tuple[int, int]:
    """Return the least and greatest position of a non-empty layout, relative to its offset."""
    spans = [(extent - 1) * stride for extent, stride in zip(shape, strides, strict=True)]
    return sum(span for span in spans if span < 0), sum(span for span in spans if span > 0)


@functools.lru_cache(maxsize=1024)
def contiguous_strides(shape: Ints) -> Ints:
    """Return row-major strides."""
    strides, step = [], 1
    for extent in reversed(shape):
        strides.append(step)
        step *= extent or 1
    strides.reverse()
    return tuple(strides)


def _order(memory_format: MemoryFormat) -> Ints | None:
    if isinstance(memory_format, MemoryFormat):
        return memory_format.value
    if (name := _torch_name(memory_format)) not in MemoryFormat.__members__:
        raise TypeError(
            "memory_format must be contiguous_format, channels_last or channels_last_3d, of "
            f"jitstride or of PyTorch, got {memory_format!r}"
        )
    return MemoryFormat[name].value


def _torch_name(value: object) -> str:
    return str(value).removeprefix("torch.") if type(value).__module__ == "torch" else ""


def is_preserving(memory_format: MemoryFormat | None) -> bool:
    """Return whether an argument asks to keep the order of dimensions in memory."""
    return memory_format is None or _torch_name(memory_format) == "preserve_format"


def copy_strides(layout: Layout, memory_format: MemoryFormat | None) -> Ints:
    """Return the strides of a copy: those of a memory format, or by default in the same order."""
    shape, strides, _ = layout
    if is_preserving(memory_format):
        return preserved_strides(shape, strides)
    return format_strides(shape, memory_format)


def format_strides(shape: Ints, memory_format: Any) -> Ints:
    """Return the strides of a new tensor in a memory format."""
    order = _order(memory_format)
    if order is None:
        return contiguous_strides(shape)
    if len(order) != len(shape):
        raise RuntimeError(f"{memory_format!r} needs {len(order)} dimensions, got shape {shape}")
    return dense_strides(shape, order)


@functools.lru_cache(maxsize=1024)
def is_row_major(shape: Ints, strides: Ints) -> bool:
    """Return whether the elements lie without gaps, the last dimension being the fastest."""
    return _is_packed(shape, strides, range(len(shape) - 1, -1, -1)) or 0 in shape


@functools.lru_cache(maxsize=1024)
def copy_order(shape: Ints, strides: Ints, memory_format: Any) -> tuple[Ints, Ints | None]:
    """Return a copy's strides, and its dimensions from the slowest on unless those ascend."""
    strides = copy_strides((shape, strides, 0), memory_format)
    order = tuple(sorted(range(len(shape)), key=lambda dim: -strides[dim]))
    return strides, None if is_row_major(shape, strides) else order


def _is_packed(shape: Ints, strides: Ints, order: Iterable[int]) -> bool:
    step = 1
    for dim in order:
        if shape[dim] != 1:
            if strides[dim] != step:
                return False
            step *= shape[dim]
    return True


def is_contiguous(layout: Layout, memory_format: MemoryFormat = contiguous_format) -> bool:
    """Return whether the elements lie without gaps in the order of a memory format."""
    shape, strides, _ = layout
    if memory_format is contiguous_format or (order := _order(memory_format)) is None:
        return is_row_major(shape, strides)
    return len(order) == len(shape) and _is_packed(shape, strides, order)


def preserved_strides(shape: Ints, strides: Ints) -> Ints:
    """Return dense strides that keep the order in which a layout's dimensions lie in memory."""
    strides = tuple(map(abs, strides))
    if 0 in shape or _is_packed(shape, strides, sorted(range(len(shape)), key=strides.__getitem__)):
        return strides
    return dense_strides(shape, fastest_first(shape, strides))


def _is_slower(shape: Ints, layouts: tuple[Ints, ...], first: int, second: int) -> bool | None:
    """Compare two dimensions in the first layout that tells them apart. A broadcast one cannot."""
    for strides in layouts:
        a, b = abs(strides[first]), abs(strides[second])
        if a and b and (a != b or shape[first] > shape[second]):
            return a >= b
    return None


def fastest_first(shape: Ints, *layouts: Ints) -> list[int]:
    """Return the order in which dimensions lie in memory, given the strides of some operands."""
    order = list(range(len(shape) - 1, -1, -1))
    for start in range(1, len(order)):  # an insertion sort, since some pairs have no order
        moving = start
        for other in range(start - 1, -1, -1):
            if is_slower := _is_slower(shape, layouts, order[other], order[moving]):
                order[other], order[moving] = order[moving], order[other]
                moving = other
            elif is_slower is not None:
                break
    return order


def dense_strides(shape: Ints, order: Iterable[int]) -> Ints:
    """Return the strides that leave no gaps, with the dimensions fastest first in this order."""
    strides, step = [0] * len(shape), 1
    for dim in order:
        strides[dim] = step
        step *= shape[dim]
    return tuple(strides)


def broadcast_shape(shapes: list[Ints]) -> Ints:
    """Return the shape to which several broadcast."""
    if len(set(shapes)) == 1:
        return shapes[0]
    extents = []
    for column in itertools.zip_longest(*map(reversed, shapes), fillvalue=1):
        if len(others := set(column) - {1}) > 1:
            raise MismatchError(f"operands of shapes {shapes} do not broadcast")
        extents.append(others.pop() if others else 1)
    check_shape(shape := tuple(reversed(extents)))
    return shape
