"""What makes a tensor look like an array to Python, NumPy and DLPack consumers."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from jitstride._arrays import has_repeated_items, writable_output
from jitstride._dtypes import USER_DEFINED
from jitstride._kernels import Array
from jitstride._passes import gathered
from jitstride._passes.forms import Form
from jitstride._strided.base import TensorBase
from jitstride._strided.layout import MismatchError

_DLPACK_CPU = (1, 0)


def unwrap(value: Any) -> Any:
    """Replace tensors by ndarrays, inside lists and tuples too."""
    if isinstance(value, ArrayProtocols):
        return value.numpy()
    if type(value) in (list, tuple):
        return type(value)(map(unwrap, value))
    return value


def refuse_repeated_items(target: Array | Form) -> None:
    """Refuse to write distinct values to elements that are one."""
    if has_repeated_items(target):
        raise MismatchError(
            f"cannot write to a tensor of shape {target.shape} whose elements overlap: more than "
            "one element refers to a single memory location. Call clone() first"
        )


def _holds_tensor(value: Any) -> bool:
    """Return whether `unwrap` would replace anything."""
    if type(value) in (list, tuple):
        return any(map(_holds_tensor, value))
    return isinstance(value, ArrayProtocols)


def _checked_destination(out: Any) -> None:
    if isinstance(out, ArrayProtocols):
        refuse_repeated_items(out.numpy())


class ArrayProtocols(TensorBase):
    """NumPy's functions run on the ndarray view, and return what NumPy does."""

    __slots__ = ()

    def _wrapped(self, result: Any) -> Any:
        """Return what NumPy gave as a tensor, if one can hold it."""
        if type(result) is tuple:
            return tuple(map(self._wrapped, result))
        is_plain = type(result) is np.ndarray or isinstance(result, np.generic)
        if not is_plain or result.dtype.hasobject or not result.dtype.itemsize:
            return result
        array = np.asarray(result)
        return self._adopt(array if array.flags.c_contiguous else gathered(array))

    def asnumpy(self) -> Array:
        """Return an ndarray that shares this tensor's memory; MindSpore's name for `numpy`."""
        return self.numpy()

    def tolist(self) -> Any:
        """Return the values as nested Python lists."""
        return self._ndarray().tolist()

    def item(self) -> Any:
        """Return the only element as a Python scalar."""
        array = self._ndarray()
        if array.size != 1:
            raise MismatchError(f"a tensor with {array.size} elements is not a scalar")
        return array.item()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.numpy(), dtype, copy=copy)

    @property
    def __array_interface__(self) -> dict[str, Any]:
        # NumPy prefers this to `__array__`, so it must refuse what it would garble.
        dtype = (array := self.numpy()).dtype
        if dtype.kind == "V" or dtype.isbuiltin == USER_DEFINED or dtype.metadata:
            raise AttributeError(f"a tensor of dtype {dtype} is only exported by `__array__`")
        return array.__array_interface__

    # There is no `__buffer__`: `torch.asarray` would read any buffer as raw float32.

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        outputs = options.get("out", ())
        for output in outputs:
            _checked_destination(output)
        if method == "at":  # which NumPy lets write to a read-only array
            writable_output(inputs[0], "the tensor")
        options = {name: unwrap(value) for name, value in options.items()}
        result = getattr(ufunc, method)(*unwrap(inputs), **options)
        if len(outputs) < 2:
            return outputs[0] if outputs else result
        return tuple(new if out is None else out for out, new in zip(outputs, result, strict=True))

    def __array_function__(
        self, function: Callable[..., Any], kinds: Any, arguments: Any, options: dict[str, Any]
    ) -> Any:
        usual = ArrayProtocols.__array_function__, np.ndarray.__array_function__
        if all(kind.__array_function__ in usual for kind in kinds):
            # NumPy's own implementation, because a tensor in some other container would recurse.
            function = getattr(function, "_implementation", function)
        elif not _holds_tensor((*arguments, *options.values())):
            return NotImplemented
        _checked_destination(out := options.get("out"))
        options = {name: unwrap(value) for name, value in options.items()}
        result = function(*unwrap(arguments), **options)
        return out if out is not None and result is options["out"] else result

    def __dlpack__(self, *, copy: bool | None = None, **options: Any) -> Any:
        array = self.numpy()
        if copy:  # only a copy of NumPy's own is marked as one
            return array.__dlpack__(copy=True, **options)
        # Reversing an axis of one element, or of an empty array, changes only its stride.
        unused: Any = (
            slice(None, None, -1 if stride < 0 and (extent == 1 or not array.size) else 1)
            for extent, stride in zip(array.shape, array.strides, strict=True)
        )
        array = array[(*unused, ...)]
        if array.size and (min(array.strides, default=0) < 0 or not array.flags.aligned):
            raise BufferError(
                "negative strides and unaligned data crash some DLPack consumers: "
                "export clone() instead, or pass copy=True"
            )
        return array.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CPU

    def __bytes__(self) -> bytes:
        return bytes(self.numpy())

    def __bool__(self) -> bool:
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __round__(self, ndigits: int | None = None) -> Any:
        return round(self.item(), ndigits)

    def __index__(self) -> int:
        return operator.index(self.numpy())

    def __contains__(self, value: Any) -> bool:
        return unwrap(value) in self.numpy()

    def __format__(self, specification: str) -> str:
        array = self._ndarray()
        return format(array, specification) if specification or not array.ndim else str(self)

    def __repr__(self) -> str:
        array = self.numpy()
        text = np.array2string(array, separator=", ", prefix="tensor(")
        shape = "" if array.size else f", shape={array.shape}"
        return f"tensor({text}{shape}, dtype={array.dtype})"
