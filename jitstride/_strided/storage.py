"""Convert between ndarrays and (storage, layout) pairs.

A storage is any contiguous ndarray. Only its bytes matter, and not its shape or its dtype.
"""

import functools
from typing import Any

import numpy as np

from jitstride._arrays import alias
from jitstride._kernels import Array
from jitstride._strided.layout import Ints, Layout, reach


def has_whole_strides(array: Array) -> bool:
    """Return whether every stride that is used is a whole number of elements."""
    if array.flags.c_contiguous:
        return True
    dims = zip(array.shape, array.strides, strict=True)
    return not array.size or not any(n > 1 and stride % array.itemsize for n, stride in dims)


@functools.lru_cache(maxsize=1024)
def in_items(strides: Ints, itemsize: int) -> Ints:
    """Return an ndarray's strides as a tensor's."""
    return tuple([stride // itemsize for stride in strides])


@functools.lru_cache(maxsize=1024)
def in_bytes(strides: Ints, itemsize: int) -> Ints:
    """Return a tensor's strides as an ndarray's."""
    return tuple([stride * itemsize for stride in strides])


def storage_and_layout(array: Array) -> tuple[Array, Layout]:
    """Return the span of memory that an ndarray covers, and its layout within that."""
    size = array.itemsize
    if not size:
        raise TypeError(f"dtype {array.dtype} has items of 0 bytes")
    if not has_whole_strides(array):
        raise ValueError(
            f"strides {array.strides} are not multiples of the item size {size}, so a tensor "
            "cannot share this array: copy it with jitstride.tensor"
        )
    strides = in_items(array.strides, size)
    if array.flags.c_contiguous:
        return array.view(), (array.shape, strides, 0)
    lowest, highest = reach(array.shape, strides)
    span = {"shape": ((highest - lowest + 1) * size,), "strides": None, "typestr": "|u1"}
    is_writable = not array.__array_interface__["data"][1]
    storage = alias(array, is_writable, skip_bytes=lowest * size, descr=[("", "|u1")], **span)
    return storage, (array.shape, strides, -lowest)


def ndarray_of(storage: Array, dtype: np.dtype[Any], layout: Layout) -> Array:
    """Return the ndarray that a layout describes. NumPy checks it against the storage."""
    shape, strides, offset = layout
    if 0 in shape:
        return np.ndarray(shape, dtype, storage)
    size = dtype.itemsize
    try:
        return np.ndarray(shape, dtype, storage, offset * size, in_bytes(strides, size))
    except (OverflowError, ValueError):  # the stride of an extent of 1 may be any size
        steps = [s * size * (extent > 1) for extent, s in zip(shape, strides, strict=True)]
        return np.ndarray(shape, dtype, storage, offset * size, steps)


@functools.lru_cache(maxsize=16)
def part_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Return the dtype of a complex number's two parts, in the same byte order."""
    return np.empty(0, dtype).real.dtype
