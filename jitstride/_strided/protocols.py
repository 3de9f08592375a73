"""What makes a tensor look like an array to Python, NumPy and DLPack consumers."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from jitstride._arrays import has_repeated_items
from jitstride._copy import gathered
from jitstride._kernels import Array
from jitstride._strided.layout import MismatchError

_DLPACK_CPU = (1, 0)


def unwrap(value: Any) -> Any:
    """Replace tensors by ndarrays, inside lists and tuples too."""
    if isinstance(value, ArrayProtocols):
        return value.numpy()
    if type(value) in (list, tuple):
        return type(value)(map(unwrap, value))
    return value


def refuse_repeated_items(target: Array) -> None:
    """Refuse to write distinct values to elements that are one."""
    if has_repeated_items(target):
        raise MismatchError(
            f"cannot write to a tensor of shape {target.shape} whose elements overlap: more than "
            "one element refers to a single memory location. Call clone() first"
        )


class ArrayProtocols(NDArrayOperatorsMixin):
    """Arithmetic and NumPy's functions run on the ndarray view, and return what NumPy does."""

    __slots__ = ()
    __hash__ = object.__hash__

    def numpy(self) -> Array:
        raise NotImplementedError

    def asnumpy(self) -> Array:
        """Return an ndarray that shares this tensor's memory; MindSpore's name for `numpy`."""
        return self.numpy()

    def tolist(self) -> Any:
        """Return the values as nested Python lists."""
        return self.numpy().tolist()

    def item(self) -> Any:
        """Return the only element as a Python scalar."""
        array = self.numpy()
        if array.size != 1:
            raise MismatchError(f"a tensor with {array.size} elements is not a scalar")
        return array.item()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.numpy(), dtype, copy=copy)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        outputs = options.get("out", ())
        for output in outputs:
            if isinstance(output, ArrayProtocols):
                refuse_repeated_items(output.numpy())
        options = {name: unwrap(value) for name, value in options.items()}
        result = getattr(ufunc, method)(*unwrap(inputs), **options)
        return outputs[0] if len(outputs) == 1 else result

    def __array_function__(
        self, function: Callable[..., Any], _: Any, arguments: Any, options: dict[str, Any]
    ) -> Any:
        # NumPy's own implementation, because a tensor in some other container would recurse.
        function = getattr(function, "_implementation", function)
        return function(*unwrap(arguments), **{k: unwrap(v) for k, v in options.items()})

    def __dlpack__(self, *, copy: bool | None = None, **options: Any) -> Any:
        array = self.numpy()
        # Reversing an axis of one element, or of an empty array, changes only its stride.
        unused: Any = (
            slice(None, None, -1 if stride < 0 and (extent == 1 or not array.size) else 1)
            for extent, stride in zip(array.shape, array.strides, strict=True)
        )
        array = gathered(array) if copy else array[(*unused, ...)]
        if array.size and (min(array.strides, default=0) < 0 or not array.flags.aligned):
            raise BufferError(
                "negative strides and unaligned data crash some DLPack consumers: "
                "export clone() instead, or pass copy=True"
            )
        return array.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CPU

    def __bool__(self) -> bool:
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __index__(self) -> int:
        return operator.index(self.numpy())

    def __contains__(self, value: Any) -> bool:
        return unwrap(value) in self.numpy()

    def __format__(self, specification: str) -> str:
        return format(self.numpy(), specification) if specification else str(self)

    def __repr__(self) -> str:
        array = self.numpy()
        text = np.array2string(array, separator=", ", prefix="tensor(")
        shape = "" if array.size else f", shape={array.shape}"
        return f"tensor({text}{shape}, dtype={array.dtype})"
