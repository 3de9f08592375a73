"""Turn users' array-likes into ndarrays, and those into the plain arrays that kernels take."""

import contextlib
import importlib
import operator
import sys
from types import SimpleNamespace
from typing import Any

import numpy as np

from jitstride._kernels import Array
from jitstride._memory.recycling import holder_of
from jitstride._passes import converted, gathered
from jitstride._passes.forms import Form

# These have no dtype of their own, and take that of the arrays beside them.
PYTHON_NUMBERS = frozenset((int, float, complex, bool))
_DEVICES = "cpu", "cuda", "mps", "xpu", "meta"


class HoldsArray:
    """The base of our dense class, whose ndarray is found sooner than NumPy would find it."""

    __slots__ = ()

    def numpy(self) -> Array:
        raise NotImplementedError


_OWN_MEMORY = np.ndarray, HoldsArray


def as_ndarray(data: Any, name: str, dtype: Any = None) -> Array:
    """Return any dense array-like as a plain ndarray, sharing its memory where possible.

    `dtype` only guides how Python lists and scalars are read; arrays keep their own.
    """
    if type(data) is not np.ndarray:
        if isinstance(data, HoldsArray):
            return data.numpy()
        if type(data) in PYTHON_NUMBERS and dtype is not None:
            return np.asarray(data, fixed_size_dtype(dtype))
        if isinstance(data, np.ndarray) and isinstance(data, np.ma.MaskedArray):
            raise TypeError(f"{name} is a masked array, whose mask would be ignored: use .filled()")
        if hasattr(data, "resolve_conj"):
            data = _torch_array(data, name)
        elif hasattr(data, "tocsr") and not hasattr(data, "to_scipy"):
            raise TypeError(f"{name} is a SciPy sparse matrix: use from_scipy(...) or .toarray()")
        elif hasattr(data, "__array__"):
            data = np.asarray(data)
        elif hasattr(data, "__dlpack__"):
            data = np.from_dlpack(data)
        else:
            data = np.asarray(data, dtype if dtype is None else fixed_size_dtype(dtype))
    if data.dtype.hasobject:
        raise TypeError(
            f"{name} has dtype {data.dtype}: expected a dense array of fixed-size items"
        )
    return data


def _torch_array(tensor: Any, name: str) -> Array:
    check_torch_storage(tensor, name)
    if tensor.is_conj() or tensor.is_neg():  # it would export the raw numbers
        tensor = tensor.resolve_conj().resolve_neg()
    array: Array = tensor.numpy()
    return array


def owner_of(array: Array) -> Array | None:
    """Return the ndarray that allocated an array's memory, if one did."""
    base = array if array.base is None else array.base
    return base if type(base) is np.ndarray and base.flags.owndata else None


def check_torch_storage(tensor: Any, name: str) -> None:
    """Refuse a PyTorch tensor that is not dense, or whose storage was shrunk beneath it."""
    if tensor.layout is not sys.modules["torch"].strided:
        raise TypeError(f"{name} has layout {tensor.layout}: use from_torch(...) or .to_dense()")
    last = tensor.storage_offset()
    for extent, stride in zip(tensor.shape, tensor.stride(), strict=True):
        last += (extent - 1) * stride
    needed, held = (last + 1) * tensor.element_size(), tensor.untyped_storage().nbytes()
    if needed > held and tensor.numel():
        raise ValueError(f"{name} spans {needed} bytes, but its storage holds only {held}")


def is_dtype(value: Any) -> bool:
    """Return whether an argument that might be something else names a dtype."""
    kind = type(value)
    return isinstance(value, (np.dtype, type, str)) or (kind.__module__, kind.__name__) == (
        "torch",
        "dtype",
    )


def is_device(value: Any) -> bool:
    """Return whether an argument that might be a dtype names a device instead."""
    is_named = isinstance(value, str) and value.partition(":")[0] in _DEVICES
    return is_named or (type(value).__module__, type(value).__name__) == ("torch", "device")


def _torch_dtype_name(dtype: Any) -> str:
    name = str(dtype).removeprefix("torch.")
    if name not in np.sctypeDict:
        with contextlib.suppress(ImportError):
            importlib.import_module("ml_dtypes")  # teaches NumPy bfloat16 and the float8 types
    if name not in np.sctypeDict:
        raise TypeError(
            f"{dtype} has no NumPy dtype; installing ml_dtypes adds bfloat16 and float8"
        )
    return name


def fixed_size_dtype(dtype: Any) -> np.dtype[Any]:
    """Return `dtype` as NumPy's, refusing those that cannot be moved as raw bytes."""
    if isinstance(dtype, np.dtype):
        result: np.dtype[Any] = dtype
    else:
        result = np.dtype(_torch_dtype_name(dtype) if type(dtype).__module__ == "torch" else dtype)
    if result.hasobject or result.shape:
        raise TypeError(f"dtype {result} is not supported: expected one of fixed-size scalars")
    return result


def _own_memory(out: Any, name: str) -> Array:
    """Return the ndarray that another library's array gives, unless that is only a copy."""
    if not hasattr(out, "__array__") and not hasattr(out, "__dlpack__"):
        raise TypeError(f"{name} must be an array or a tensor, got {type(out).__name__}")
    if hasattr(out, "is_conj") and (out.is_conj() or out.is_neg()):
        raise ValueError(f"{name} is a lazy conjugate or negative, which cannot be written")
    try:
        with contextlib.suppress(AttributeError, TypeError):
            out.__array__(copy=False)  # one that knows it must copy says so before reading a file
    except ValueError:
        pass
    else:
        array = as_ndarray(out, name)
        if not array.size or np.may_share_memory(array, as_ndarray(out, name)):
            return array
    raise TypeError(
        f"{name} is a {type(out).__name__}, which hands NumPy a copy of its data, so a write "
        f"would be lost: write to an ndarray, then assign that with {name}[...] = array"
    )


def writable_output(out: Any, name: str = "out") -> Array:
    """Return the ndarray through which a destination is written."""
    array = as_ndarray(out, name) if isinstance(out, _OWN_MEMORY) else _own_memory(out, name)
    if not array.flags.writeable:
        raise ValueError(f"{name} is read-only")
    return array


def checked_output(
    out: Any, shape: tuple[int, ...], dtype: np.dtype[Any], name: str = "out"
) -> Array:
    """Return the ndarray behind `out`, after checking that it can take a result."""
    array = out if type(out) is np.ndarray and out.dtype is dtype else None
    if array is None or not array.flags.writeable:
        array = writable_output(out, name)
        if not np.can_cast(dtype, array.dtype, "same_kind"):
            raise TypeError(f"{name} has dtype {array.dtype}, which cannot hold a {dtype} result")
    if array.shape != shape:
        raise ValueError(f"{name} has shape {array.shape}, expected {shape}")
    if 0 in array.strides and array.size and has_repeated_items(array):
        raise ValueError(f"{name} has strides {array.strides}, so its elements overlap")
    return array


def has_repeated_items(array: Array | Form) -> bool:
    """Return whether a broadcast axis makes several elements one."""
    if 0 not in array.strides:
        return False
    dims = zip(array.shape, array.strides, strict=True)
    return array.size > 0 and any(extent > 1 and not stride for extent, stride in dims)


def alias(array: Array, writable: bool, **overrides: Any) -> Array:
    """Return a view whose write flag is as given; a read-only one cannot be made writable again."""
    interface = array.__array_interface__
    address = interface["data"][0] + overrides.pop("skip_bytes", 0)
    interface.update(overrides, data=(address, not writable))
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=array))


def read_only(array: Array) -> Array:
    """Return `alias(array, False)` for native numbers, four times sooner."""
    return np.asarray(array.data.toreadonly())


class _Loan:
    """The base of every view of an array that someone else may change."""

    def __init__(self, array: Array) -> None:
        self.__array_interface__, self._array = array.__array_interface__, array


def borrowed(array: Array) -> Array:
    """Return a view that `is_borrowed` knows, as it does all views of that."""
    return np.asarray(_Loan(array))


def is_borrowed(array: Array) -> bool:
    """Return whether an array is a view of what `borrowed` returned."""
    return array.base is not None and type(holder_of(array)) is _Loan


def for_kernel(array: Array, dtype: np.dtype[Any]) -> Array:
    """Return an input as kernels need it: contiguous, aligned, and of a native `dtype`.

    A read-only array gets a writable alias, which kernels only read: it saves a compilation.
    """
    if array.dtype != dtype:
        return converted(array, dtype)
    flags = array.flags
    if flags.carray:
        return array
    return alias(array, True) if flags.c_contiguous and flags.aligned else gathered(array)


def checked_scalar(value: Any, name: str) -> Any:
    """Return a number as a Python or NumPy scalar, which promote differently."""
    if type(value) in (int, float, complex, bool):
        return value
    array = as_ndarray(value, name)
    if array.ndim or array.dtype.kind not in "biufc":
        raise TypeError(f"{name} must be a number, got {value!r}")
    return array[()]


def integer(value: Any, name: str) -> int:
    """Return an integer of any kind as a Python int."""
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, got {value!r}") from None


def integers(values: Any, name: str) -> tuple[int, ...]:
    """Return an integer, or a sequence of them, as a tuple of Python ints."""
    try:
        if isinstance(values, (tuple, list)) or (type(values) is not int and np.ndim(values)):
            return tuple(map(operator.index, values))
        return (operator.index(values),)
    except TypeError:
        raise TypeError(f"{name} must be integers, got {values!r}") from None
