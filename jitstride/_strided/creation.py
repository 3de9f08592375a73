"""Functions that make tensors."""

from collections.abc import Iterable, Sequence
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from jitstride._arrays import as_ndarray, check_torch_storage, fixed_size_dtype, integers, is_dtype
from jitstride._dtypes import INT64
from jitstride._kernels.sparse.segments import count_up
from jitstride._memory.fresh import new_result_array
from jitstride._passes.choice import PASS_FROM_ITEMS
from jitstride._passes.forms import planner
from jitstride._strided import reshaping
from jitstride._strided.copying import Out
from jitstride._strided.joining import concatenated, stacked
from jitstride._strided.layout import MemoryFormat, check_shape, copy_order
from jitstride._strided.storage import has_whole_strides, part_dtype
from jitstride._strided.tensor import Extents, Tensor, copied, tensor_over

_OVERLAP_SEARCH_STEPS: Any = 10**6  # the exact question is NP-complete


def tensor(data: ArrayLike, dtype: DTypeLike | None = None) -> Tensor:
    """Return a tensor that holds a copy of any array-like.

    Args:
        data: An ndarray, a tensor, a CPU DLPack exporter, a list or a number.
        dtype: By default, that of `data`.

    Raises:
        TypeError: `data` is a masked array, or holds objects.

    >>> js.tensor([[1, 2]], "f4")
    tensor([[1., 2.]], dtype=float32)
    """
    return copied(data, dtype)


def from_numpy(array: np.ndarray[Any, Any]) -> Tensor:
    """Return a tensor that shares an ndarray's memory.

    Raises:
        ValueError: Its strides are not whole numbers of elements.

    >>> js.from_numpy(np.zeros((2, 3)).T).stride()
    (1, 3)
    """
    if not isinstance(array, np.ndarray):
        raise TypeError(f"array must be an ndarray, got {type(array).__name__}: use as_tensor")
    return tensor_over(as_ndarray(array, "array"))


def as_tensor(data: ArrayLike, dtype: DTypeLike | None = None) -> Tensor:
    """Return a tensor that shares the memory of `data` if it can, and else holds a copy."""
    if not isinstance(data, Tensor):
        array = as_ndarray(data, "data", dtype)
        data = tensor_over(array) if has_whole_strides(array) else Tensor(array)
    return data if dtype is None else data.astype(dtype, copy=False)


def from_dlpack(exporter: Any) -> Tensor:
    """Return a tensor that shares the memory of a CPU DLPack exporter."""
    if isinstance(exporter, Tensor):
        return exporter[...]
    if not hasattr(exporter, "__dlpack__"):
        raise TypeError(f"expected an object with __dlpack__, got {type(exporter).__name__}")
    if hasattr(exporter, "is_neg"):
        check_torch_storage(exporter, "exporter")
        if exporter.is_neg():
            raise BufferError("DLPack would drop this tensor's lazy negation: call resolve_neg()")
    return tensor_over(np.from_dlpack(exporter))


def arange(
    start: Any, stop: Any = None, step: Any = None, dtype: DTypeLike | None = None
) -> Tensor:
    """Return evenly spaced values, given `stop`, `start, stop` or `start, stop, step`."""
    if step == 0:
        raise ValueError("the step of arange must not be 0")
    dtype = None if dtype is None else fixed_size_dtype(dtype)
    if (dtype is None or dtype == INT64) and (step is None or (type(step) is int and step == 1)):
        first, end = (0, start) if stop is None else (start, stop)
        if type(first) is type(end) is int and -(2**62) < first < end - PASS_FROM_ITEMS < 2**62:
            return Tensor._adopt(count_up(new_result_array((end - first,), INT64, True), first))
    values = as_ndarray(np.arange(start, stop, step, dtype=dtype), "the range")
    return Tensor._adopt(values)


def _shape_and_dtype(dtype: Any, *extents: Any) -> tuple[tuple[int, ...], np.dtype[Any]]:
    if dtype is None and len(extents) == 2 and is_dtype(extents[1]):
        dtype, extents = extents[1], extents[:1]  # NumPy's way: `zeros((2, 3), np.float32)`
    shape = integers(extents[0] if len(extents) == 1 else extents, "the extents of a shape")
    check_shape(shape)
    return shape, fixed_size_dtype(dtype)


_remembered_shape_and_dtype = planner(_shape_and_dtype)


def _allocate(allocate: Any, extents: Sequence[Any], dtype: Any) -> Tensor:
    is_key = dtype is None and extents and type(extents[0]) is int and len(extents) == 1
    read = _remembered_shape_and_dtype if is_key else _shape_and_dtype
    return Tensor._adopt(allocate(*read(dtype, *extents)))


def empty(*shape: Extents | DTypeLike, dtype: DTypeLike | None = None) -> Tensor:
    """Return an uninitialised tensor; float64 by default."""
    return _allocate(np.empty, shape, dtype)


def zeros(*shape: Extents | DTypeLike, dtype: DTypeLike | None = None) -> Tensor:
    """Return a tensor of zeros; float64 by default.

    >>> js.zeros(1, 2, dtype=int)
    tensor([[0, 0]], dtype=int64)
    """
    return _allocate(np.zeros, shape, dtype)


def ones(*shape: Extents | DTypeLike, dtype: DTypeLike | None = None) -> Tensor:
    """Return a tensor of ones; float64 by default."""
    return _allocate(np.empty, shape, dtype).fill_(1)


def full(
    shape: int | Sequence[int], fill_value: ArrayLike, dtype: DTypeLike | None = None
) -> Tensor:
    """Return a tensor filled with one value, whose dtype is the default."""
    if dtype is not None and not np.ndim(fill_value):
        return empty(shape, dtype=dtype).fill_(fill_value)
    value = as_ndarray(fill_value, "fill_value", dtype)
    return empty(shape, dtype=value.dtype if dtype is None else dtype).copy_(value)


def _allocate_like(allocator: Any, data: Any, dtype: Any, memory_format: Any) -> Tensor:
    model = as_tensor(data)
    shape, strides, _ = model._layout
    strides, order = copy_order(shape, strides, memory_format)
    storage = allocator(shape, model._dtype if dtype is None else fixed_size_dtype(dtype))
    array = storage if order is None else None
    return Tensor._from_parts(storage, storage.dtype, (shape, strides, 0), array)


def empty_like(
    input: ArrayLike, dtype: DTypeLike | None = None, *, memory_format: MemoryFormat | None = None
) -> Tensor:
    """Return an uninitialised tensor with the shape, dtype and order in memory of another."""
    return _allocate_like(np.empty, input, dtype, memory_format)


def zeros_like(
    input: ArrayLike, dtype: DTypeLike | None = None, *, memory_format: MemoryFormat | None = None
) -> Tensor:
    """Return a tensor of zeros with the shape, dtype and order in memory of another.

    >>> js.zeros_like(js.ones(2, 3).T).stride()
    (1, 3)
    """
    return _allocate_like(np.zeros, input, dtype, memory_format)


def ones_like(
    input: ArrayLike, dtype: DTypeLike | None = None, *, memory_format: MemoryFormat | None = None
) -> Tensor:
    """Return a tensor of ones with the shape, dtype and order in memory of another."""
    return empty_like(input, dtype, memory_format=memory_format).fill_(1)


def view_as_real(input: ArrayLike) -> Tensor:
    """Return the view of a complex tensor whose new last dimension holds the two parts.

    Raises:
        RuntimeError: The dtype is not complex.

    >>> js.view_as_real(js.tensor([1 + 2j])).tolist()
    [[1.0, 2.0]]
    """
    if (source := as_tensor(input)).dtype.kind != "c":
        raise RuntimeError(f"view_as_real needs a complex dtype, got {source.dtype}")
    return Tensor._from_parts(
        source._storage, part_dtype(source.dtype), reshaping.as_pairs(source._layout)
    )


def view_as_complex(input: ArrayLike) -> Tensor:
    """Return the complex view of a float tensor whose last dimension holds the two parts.

    Raises:
        RuntimeError: The dtype has no complex twin, or the parts are not adjacent, aligned pairs.
    """
    if (source := as_tensor(input)).dtype.char not in "fdg":
        raise RuntimeError(f"view_as_complex needs float32 or float64, got {source.dtype}")
    dtype = np.dtype(source.dtype.byteorder + source.dtype.char.upper())
    return Tensor._from_parts(source._storage, dtype, reshaping.from_pairs(source._layout))


@overload
def cat(tensors: Iterable[ArrayLike], dim: int = 0, *, out: None = None) -> Tensor: ...
@overload
def cat(tensors: Iterable[ArrayLike], dim: int = 0, *, out: Out) -> Out: ...
def cat(tensors: Any, dim: int = 0, *, out: Out | None = None) -> Out | Tensor:
    """Join arrays of any layouts along a dimension, into a contiguous tensor or into `out`.

    Raises:
        RuntimeError: There are none, or their other extents differ.

    >>> js.cat([[1, 2], [3.5]]).tolist()
    [1.0, 2.0, 3.5]
    """
    result = concatenated(tensors, dim, out)
    return Tensor._adopt(result) if out is None else out


@overload
def stack(tensors: Iterable[ArrayLike], dim: int = 0, *, out: None = None) -> Tensor: ...
@overload
def stack(tensors: Iterable[ArrayLike], dim: int = 0, *, out: Out) -> Out: ...
def stack(tensors: Any, dim: int = 0, *, out: Out | None = None) -> Out | Tensor:
    """Join arrays of one shape along a new dimension, into a contiguous tensor or into `out`.

    Raises:
        RuntimeError: There are none, or their shapes differ.

    >>> js.stack([[1, 2], [3, 4]], dim=1).tolist()
    [[1, 3], [2, 4]]
    """
    result = stacked(tensors, dim, out)
    return Tensor._adopt(result) if out is None else out


def shares_memory(a: ArrayLike, b: ArrayLike) -> bool:
    """Return whether two tensors or arrays have a byte in common; True if too hard to decide.

    >>> t = js.arange(4)
    >>> js.shares_memory(t, t[1:]), js.shares_memory(t[::2], t[1::2])
    (True, False)
    """
    first, second = as_ndarray(a, "a"), as_ndarray(b, "b")
    try:
        return np.shares_memory(first, second, max_work=_OVERLAP_SEARCH_STEPS)
    except np.exceptions.TooHardError:
        return True
