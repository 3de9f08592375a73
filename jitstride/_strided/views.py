"""Views that always exist: pure functions from a layout to a layout."""

import itertools
import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from jitstride._arrays import integers
from jitstride._strided.layout import Ints, Layout, check_shape, wrap_dim
from jitstride._strided.reshaping import check_layout


def _pick(layout: Layout, dims: Sequence[int]) -> Layout:
    shape, strides, offset = layout
    return tuple([shape[dim] for dim in dims]), tuple([strides[dim] for dim in dims]), offset


def _distinct_dims(dims: Any, rank: int, name: str) -> list[int]:
    wrapped: list[int] = []
    for dim in integers(dims, name):
        if wrap_dim(dim, rank) in wrapped:
            raise RuntimeError(f"{name} {dims} repeats a dimension")
        wrapped.append(wrap_dim(dim, rank))
    return wrapped


def _real_dim(layout: Layout, dim: int, operation: str, error: type[Exception]) -> int:
    if not layout[0]:
        raise error(f"{operation} needs a tensor of at least one dimension")
    return wrap_dim(dim, len(layout[0]))


def _is_scalar(value: Any) -> bool:
    return type(value) is int or np.ndim(value) == 0


def _replace(values: Ints, dim: int, *new: int) -> Ints:
    return values[:dim] + new + values[dim + 1 :]


def permute(layout: Layout, *dims: int) -> Layout:
    """Reorder the dimensions."""
    shape, strides, offset = layout
    rank = len(shape)
    if rank > 1 and sorted(dims) == [*range(rank)]:
        pick = operator.itemgetter(*dims)
        return pick(shape), pick(strides), offset
    if len(dims) != rank:
        raise RuntimeError(f"permute needs {rank} dimensions for shape {shape}, got {dims}")
    return _pick(layout, _distinct_dims(dims, rank, "the order"))


def transpose(layout: Layout, first: int, second: int) -> Layout:
    """Swap two dimensions."""
    shape, strides, offset = layout
    extents, steps = [*shape], [*strides]
    try:
        extents[first], extents[second] = shape[second], shape[first]
    except IndexError:
        wrap_dim(first, len(shape))
        wrap_dim(second, len(shape))
        return layout
    steps[first], steps[second] = strides[second], strides[first]
    return tuple(extents), tuple(steps), offset


def movedim(layout: Layout, source: Any, destination: Any) -> Layout:
    """Move dimensions to new positions; the others keep their order."""
    rank = len(layout[0])
    source, destination = integers(source, "source"), integers(destination, "destination")
    if len(source) != len(destination):
        raise RuntimeError(f"source {source} and destination {destination} differ in length")
    for dim in source + destination:
        wrap_dim(dim, rank)
    moved = _distinct_dims(source, rank, "source")
    placed = dict(zip(_distinct_dims(destination, rank, "destination"), moved, strict=True))
    others = (dim for dim in range(rank) if dim not in moved)
    return _pick(layout, [placed[dim] if dim in placed else next(others) for dim in range(rank)])


def squeeze(layout: Layout, dims: Any) -> Layout:
    """Drop those of `dims`, or of all dimensions, that have extent 1."""
    shape = layout[0]
    chosen = range(len(shape)) if dims is None else _distinct_dims(dims, len(shape), "dim")
    return _pick(layout, [dim for dim, size in enumerate(shape) if size != 1 or dim not in chosen])


def unsqueeze(layout: Layout, dim: int) -> Layout:
    """Insert a dimension of extent 1."""
    shape, strides, offset = layout
    dim = wrap_dim(dim, len(shape) + 1)
    stride = shape[dim] * strides[dim] if dim < len(shape) else 1
    shape = (*shape[:dim], 1, *shape[dim:])
    check_shape(shape)
    return shape, (*strides[:dim], stride, *strides[dim:]), offset


def expand(layout: Layout, *given: Any) -> Layout:
    """Repeat dimensions of extent 1, and new leading ones, by giving them stride 0."""
    shape, strides, offset = layout
    added = len(sizes := integers(given, "size")) - len(shape)
    if added < 0:
        raise RuntimeError(f"cannot expand shape {shape} to the fewer dimensions of {sizes}")
    new_shape, new_strides = list(sizes), [0] * len(sizes)
    for dim in reversed(range(len(sizes))):
        if dim >= added:
            extent, stride = shape[dim - added], strides[dim - added]
            new_shape[dim] = extent if sizes[dim] == -1 else sizes[dim]
        else:
            extent, stride = 1, new_shape[dim + 1] * new_strides[dim + 1] if shape else 0
        if new_shape[dim] == extent:
            new_strides[dim] = stride
        elif extent != 1:
            raise RuntimeError(
                f"cannot expand {shape} to {sizes}: dimension {dim} has extent {extent}, not 1"
            )
    check_shape(tuple(new_shape))
    return tuple(new_shape), tuple(new_strides), offset


def narrow(layout: Layout, dim: int, start: int, length: int) -> Layout:
    """Keep `length` positions of a dimension."""
    shape, strides, offset = layout
    start, length = operator.index(start), operator.index(length)
    if length < 0:
        raise RuntimeError(f"length must not be negative, got {length}")
    dim = _real_dim(layout, dim, "narrow", RuntimeError)
    extent = shape[dim]
    if not -extent <= start <= extent:
        raise IndexError(f"start {start} is out of range for dimension {dim} of extent {extent}")
    start += extent if start < 0 else 0
    if start + length > extent:
        raise RuntimeError(f"start {start} + length {length} exceeds the extent {extent}")
    return _replace(shape, dim, length), strides, offset + start * strides[dim]


def position(index: int, dim: int, extent: int) -> int:
    """Return an index counted from the front."""
    if not -extent <= index < extent:
        raise IndexError(f"index {index} is out of range for dimension {dim} of extent {extent}")
    return index % extent


def select(layout: Layout, dim: int, index: int) -> Layout:
    """Fix the index of a dimension, which is dropped."""
    shape, strides, offset = layout
    dim = _real_dim(layout, dim, "select", IndexError)
    offset += position(operator.index(index), dim, shape[dim]) * strides[dim]
    return _replace(shape, dim), _replace(strides, dim), offset


def diagonal(layout: Layout, shift: int, first: int, second: int) -> Layout:
    """Replace two dimensions by a last one that walks their diagonal."""
    shape, strides, offset = layout
    shift = operator.index(shift)
    first, second = _distinct_dims((first, second), len(shape), "(dim1, dim2)")
    row, column = max(-shift, 0), max(shift, 0)
    length = max(0, min(shape[first] - row, shape[second] - column))
    if length:
        offset += row * strides[first] + column * strides[second]
    kept, steps, _ = _pick(layout, [dim for dim in range(len(shape)) if dim not in (first, second)])
    return (*kept, length), (*steps, strides[first] + strides[second]), offset


def unfold(layout: Layout, dim: int, size: int, step: int) -> Layout:
    """Replace a dimension by its windows, adding a last dimension that walks each."""
    shape, strides, offset = layout
    dim, size, step = wrap_dim(dim, len(shape)), operator.index(size), operator.index(step)
    extent = shape[dim] if shape else 1
    if not 0 <= size <= extent or step < 1:
        raise RuntimeError(
            f"unfold needs 0 <= size <= {extent} and step > 0, got {size} and {step}"
        )
    if not shape:
        return (size,), (1,), offset
    shape = (*_replace(shape, dim, (extent - size) // step + 1), size)
    strides = (*_replace(strides, dim, step * strides[dim]), strides[dim])
    check_layout(shape, strides)
    return shape, strides, offset


def _cut(layout: Layout, dim: int, ranges: Iterable[tuple[int, int]]) -> list[Layout]:
    """Return the layouts of some valid ranges of a dimension."""
    shape, strides, offset = layout
    before, after, step = shape[:dim], shape[dim:][1:], strides[dim]
    return [((*before, stop - at, *after), strides, offset + at * step) for at, stop in ranges]


def split(layout: Layout, sizes: int | Sequence[int], dim: int) -> list[Layout]:
    """Cut a dimension into pieces of one size, the last maybe shorter, or of the listed sizes."""
    lengths, is_one_size = integers(sizes, "the split sizes"), _is_scalar(sizes)
    if is_one_size and lengths[0] < 0:
        raise RuntimeError(f"the split size must not be negative, got {sizes}")
    extent = layout[0][_real_dim(layout, dim, "split", RuntimeError)]
    if is_one_size:
        (size,) = lengths
        if size == 0 and extent:
            raise RuntimeError(f"cannot split an extent of {extent} into pieces of 0")
        lengths = tuple(min(size, extent - start) for start in range(0, extent or 1, size or 1))
    if sum(lengths) != extent or min(lengths, default=0) < 0:
        raise RuntimeError(f"the split sizes {lengths} must be >= 0 and sum to the extent {extent}")
    return _cut(layout, dim, itertools.pairwise(itertools.accumulate(lengths, initial=0)))


def chunk(layout: Layout, chunks: int, dim: int) -> list[Layout]:
    """Cut a dimension into at most `chunks` pieces of one size, the last maybe shorter."""
    if operator.index(chunks) < 1:
        raise RuntimeError(f"chunks must be positive, got {chunks}")
    extent = layout[0][_real_dim(layout, dim, "chunk", RuntimeError)]
    return split(layout, -(-extent // chunks) if extent else [0] * chunks, dim)


def tensor_split(layout: Layout, cuts: Any, dim: int) -> list[Layout]:
    """Cut a dimension into a number of near-equal pieces, or at the listed positions."""
    dim = _real_dim(layout, dim, "tensor_split", RuntimeError)
    extent, positions = layout[0][dim], integers(cuts, "indices_or_sections")
    if _is_scalar(cuts):
        if (count := positions[0]) < 1:
            raise RuntimeError(f"the number of sections must be positive, got {count}")
        size, longer = divmod(extent, count)
        positions = tuple(i * size + min(i, longer) for i in range(1, count))
    spans = (range(extent)[start:stop] for start, stop in itertools.pairwise((0, *positions, None)))
    return _cut(layout, dim, [(span.start, span.start + len(span)) for span in spans])


def flip(layout: Layout, *dims: Any) -> Layout:
    """Reverse some dimensions."""
    shape, strides, offset = layout
    for dim in _distinct_dims(dims, len(shape), "dims"):
        if shape and shape[dim] > 1:
            offset += (shape[dim] - 1) * strides[dim]
            strides = _replace(strides, dim, -strides[dim])
    return shape, strides, offset


def unbind(layout: Layout, dim: int) -> list[Layout]:
    """Return the layout at each index of a dimension."""
    (shape, strides, offset), dim = layout, _real_dim(layout, dim, "unbind", IndexError)
    kept, steps = _replace(shape, dim), _replace(strides, dim)
    return [(kept, steps, offset + index * strides[dim]) for index in range(shape[dim])]
