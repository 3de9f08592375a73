"""Indexing: a layout for integers, slices, None and an ellipsis, and a copy for arrays."""

import operator
from typing import Any

import numpy as np

from jitstride._arrays import as_ndarray
from jitstride._kernels import Array
from jitstride._passes import cast_into, converted, gathered
from jitstride._passes.choice import PASS_FROM_ITEMS, SHARED_BYTES, SLOW_FROM_ITEMS, is_number
from jitstride._passes.forms import Call, Form, form_of, planner
from jitstride._strided.base import TensorBase
from jitstride._strided.compute import picking
from jitstride._strided.compute.picking import BadIndexError
from jitstride._strided.layout import MAX_RANK, Ints, Layout, check_shape
from jitstride._strided.views import position

_MAX_STRIDE = 2**56  # beyond any real memory, and small enough to scale by an item size
_SHARED_TARGET_BYTES = 4 << 20  # every task reads all indices, which pays only beyond the cache
_ALL = slice(None)
_KEEPING = slice, type(None), type(...)
_BASIC = frozenset((int, slice, type(...)))


def _is_byte_tensor(item: Any) -> bool:
    """Return whether an index is a uint8 tensor, ours or PyTorch's, rather than NumPy's."""
    return hasattr(item, "data_ptr") and str(item.dtype).endswith("uint8")


def refuse_byte_masks(shape: Ints, key: Any) -> None:
    """Refuse a uint8 tensor whose shape fits as a mask: NumPy reads positions, PyTorch a mask."""
    parts = key if isinstance(key, tuple) else (key,)
    if not any(map(_is_byte_tensor, parts)):
        return

    def dimensions_of(part: Any) -> int:
        if part is None or part is ...:
            return 0
        is_mask = _is_byte_tensor(part) or np.asarray(numpy_key(part)).dtype == bool
        return np.ndim(part) if is_mask else 1

    counts, dim = [*map(dimensions_of, parts)], 0
    for part, count in zip(parts, counts, strict=True):
        if _is_byte_tensor(part) and tuple(part.shape) == shape[dim : dim + count]:
            raise BadIndexError(
                f"a uint8 tensor of shape {tuple(part.shape)} is ambiguous as an index here: write "
                "t[index != 0] for a mask, as PyTorch reads it, or t[index.long()] for positions"
            )
        dim += max(0, len(shape) - sum(counts)) if part is ... else count


def _as_integer(item: Any) -> int | None:
    """Return an index that is one integer; None for those that make indexing advanced."""
    if isinstance(item, bool | np.bool_) or getattr(item, "ndim", 0) > 0:
        return None
    if "bool" in str(getattr(item, "dtype", "")) or _is_byte_tensor(item):
        return None
    try:
        return operator.index(item)
    except TypeError:
        return None


def is_field_key(key: Any) -> bool:
    """Return whether an index names one field of a record, or several."""
    names = key if isinstance(key, list) or getattr(key, "ndim", 0) == 1 else [key]
    return len(names) > 0 and isinstance(names[0], str)


def numpy_key(key: Any) -> Any:
    """Return an index with its tensors as ndarrays. NumPy takes PyTorch's `[1]` for a plain 1."""
    if isinstance(key, tuple):
        return tuple(map(numpy_key, key))
    is_foreign = not isinstance(key, np.ndarray | np.generic)
    is_array = hasattr(key, "__array__") or hasattr(key, "__dlpack__")
    return as_ndarray(key, "an index") if is_foreign and is_array else key


def basic_view(array: Array, key: Any) -> Array | None:
    """Return NumPy's view for a key of integers and slices, if it also has PyTorch's strides.

    For any other key or result, and for an error, return None: `index_layout` then decides.
    """
    kind = type(key)
    if not (kind in _BASIC or (kind is tuple and _BASIC.issuperset(map(type, key)))):
        return None
    try:
        if type(view := array[key]) is not np.ndarray:
            view = array[(*key, ...) if kind is tuple else (key, ...)]
    except (IndexError, TypeError, ValueError):
        return None
    return view if view.size and 1 not in view.shape else None


def simple_arrays(key: Any) -> Any:
    """Return a key of whole slices and of index arrays or masks as NumPy takes it; or else None."""
    parts, has_arrays = [], False
    for part in key if type(key) is tuple else (key,):
        if type(part) is not slice:
            part = part._ndarray() if isinstance(part, TensorBase) else part
            if type(part) is not np.ndarray or not part.ndim or part.dtype.char not in "?hilq":
                return None
            has_arrays = True
        parts.append(part)
    return tuple(parts) if has_arrays else None


def _flat_key(x: Array, key: Any) -> tuple[Array, Array] | None:
    """Return x with its first axes merged, and positions there, for a key of long index arrays.

    Return None for any other key, and for an error, which NumPy then reports.
    """
    parts = key if type(key) is tuple else (key,)
    if not 0 < len(parts) <= x.ndim or not x.size or not x.flags.c_contiguous:
        return None
    for part in parts:
        if type(part) is not np.ndarray or part.dtype.kind != "i" or part.shape != parts[0].shape:
            return None
    merged = x.reshape(-1, *x.shape[len(parts) :])
    if parts[0].size * (merged.size // len(merged)) < PASS_FROM_ITEMS:
        return None
    positions = picking.flat_positions(parts, x.shape[: len(parts)])
    return None if positions is None else (merged, positions)


def _put_on_all_threads(target: Array, key: Any, source: Array) -> bool:
    """Return whether it could be done. The source has the target's dtype, and is apart from it."""
    if target.nbytes < _SHARED_TARGET_BYTES or not is_number(target.dtype):
        return False
    if not source.flags.c_contiguous or not (flat := _flat_key(target, key)):
        return False
    merged, positions = flat
    is_fit = source.shape in (merged.shape[1:], positions.shape + merged.shape[1:])
    if is_fit:
        picking.put_rows(merged, positions, source)
    return is_fit


def put(target: Array, key: Any, source: Array) -> None:
    """Do `target[key] = source` for an advanced index, as if the source were read first."""
    mask = key[0] if type(key) is tuple and len(key) == 1 else key
    is_mask = type(mask) is np.ndarray and mask.dtype == bool and mask.shape == target.shape
    if is_mask and not source.ndim and target.size >= SLOW_FROM_ITEMS:
        cast_into(target, converted(source, target.dtype), mask)
        return
    if source.dtype != target.dtype or np.may_share_memory(target, source):
        source = converted(source, target.dtype)
    if not _put_on_all_threads(target, key, source):
        target[key] = source


def index_layout(layout: Layout, key: Any) -> Layout | None:
    """Return the layout that `key` selects, or None if it takes advanced indexing."""
    shape, strides, offset = layout
    if type(key) is not tuple:
        key = tuple(key) if isinstance(key, tuple) else (key,)
    new_shape: list[int] = []
    new_strides: list[int] = []
    dim, rank, saw_ellipsis = 0, len(shape), False
    for item in key:
        if type(item) is slice and dim < rank:
            start, stop, step = item.indices(shape[dim])
            stride = strides[dim]
            if step == 1:
                new_shape.append(stop - start if stop > start else 0)
                new_strides.append(stride)
            else:
                new_shape.append(len(range(start, stop, step)))
                # So long a step selects one element at most, and its stride is never used.
                new_strides.append(stride * step if abs(stride * step) < _MAX_STRIDE else stride)
            if start > 0:
                offset += start * stride
            dim += 1
        elif item is None:
            new_shape.append(1)
            new_strides.append(shape[dim] * strides[dim] if dim < rank else 1)
        elif item is ...:
            if saw_ellipsis:
                raise IndexError("an index can hold only one ellipsis")
            saw_ellipsis = True
            stop = dim + max(0, rank - sum(part is not None and part is not ... for part in key))
            new_shape += shape[dim:stop]
            new_strides += strides[dim:stop]
            dim = stop
        else:
            index = item if type(item) is int else _as_integer(item)
            if index is None or dim == rank:
                return None  # NumPy also reports too many indices
            offset += position(index, dim, shape[dim]) * strides[dim]
            dim += 1
    result = (*new_shape, *shape[dim:])
    if len(result) > MAX_RANK:
        check_shape(result)
    return result, (*new_strides, *strides[dim:]), offset


def _is_whole(part: Any) -> bool:
    return type(part) is slice and part == _ALL


def _take_rows(x: Array, indices: Array) -> Array:
    try:
        return x.take(indices, 0)
    except IndexError:  # the kernel names the position
        result: Array = picking.plan_take(form_of(x), 0, form_of(indices), True).run(x, indices)
        return result


@planner
def plan_index(x: Form, key: Form) -> Call | None:
    """Plan `x[key]` for a vector of rows or a mask of them. For other keys, return None."""
    if not x.shape or not x.size or len(key.shape) != 1 or key.dtype.kind not in "bi":
        return None
    is_small = (
        x.is_row_major
        and is_number(x.dtype)
        and key.size * (x.nbytes // x.shape[0]) < SHARED_BYTES // 2
    )
    if key.dtype.kind == "b":
        is_fit = is_small and key.shape == x.shape[:1] and key.size < PASS_FROM_ITEMS
        return Call(lambda items, mask: items.take(mask.nonzero()[0], 0)) if is_fit else None
    if is_small and key.size < SLOW_FROM_ITEMS:
        return Call(_take_rows)
    return picking.plan_take(x, 0, key, True)


def picked(x: Array, key: Any) -> Any:
    """Return `x[key]` for an advanced index. One array among slices runs on all threads."""
    parts = key if type(key) is tuple else (key,)
    last: Any = parts[-1] if parts else None
    dim = len(parts) - 1
    is_one_axis = type(last) is np.ndarray and last.dtype.kind == "i" and dim < x.ndim
    if is_one_axis and (not dim or all(map(_is_whole, parts[:dim]))):
        return picking.plan_take(form_of(x), dim, form_of(last), True).run(x, last)
    if x.size < SLOW_FROM_ITEMS and getattr(parts[0], "size", 0) < SLOW_FROM_ITEMS:
        return x[key]
    if len(parts) > 1 and (flat := _flat_key(x, key)):
        return picked(*flat)
    others = [k for k, part in enumerate(parts) if type(part) not in _KEEPING]
    if len(others) != 1 or type(parts[at := others[0]]) not in (np.ndarray, list):
        return x[key]
    indices = np.asarray(parts[at])
    is_mask = indices.dtype.kind == "b"
    if (
        max(x.size, indices.size) < SLOW_FROM_ITEMS
        or indices.dtype.kind not in "biu"
        or not indices.ndim
    ):
        return x[key]
    rank, before, after = indices.ndim if is_mask else 1, parts[:at], parts[at + 1 :]
    if len(parts) > 1 or x.ndim < rank:
        x = x[(*before, *[slice(None)] * rank, *after)]
    dim = x.ndim - rank - len(after) if ... in before else at
    if is_mask:
        if x.shape[dim : dim + rank] != indices.shape:
            raise IndexError(
                f"a mask of shape {indices.shape} does not match the extents "
                f"{x.shape[dim : dim + rank]} that it indexes"
            )
        shape = *x.shape[:dim], indices.size, *x.shape[dim + rank :]
        x = (x if rank == 1 or x.flags.c_contiguous else gathered(x)).reshape(shape)
        indices = picking.true_positions(indices)
    return picking.plan_take(form_of(x), dim, form_of(indices), True).run(x, indices)
