"""What makes a tensor look like an array to Python, NumPy and DLPack consumers."""

import ctypes
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from jitstride._arrays import HoldsArray, as_ndarray, has_repeated_items, writable_output
from jitstride._copy import gathered
from jitstride._copy.arithmetic import UFUNCS, try_update
from jitstride._kernels import Array
from jitstride._runtime.lazy import numba_type
from jitstride._strided.layout import MismatchError

_USER_DEFINED = 2  # as bfloat16 is
_DLPACK_CPU = (1, 0)
_DLPACK_FLAGS_OFFSET, _DLPACK_IS_COPIED = 24, 2  # in a DLManagedTensorVersioned


class TakesTensors:
    """Marks a class whose reflected operators want the tensor itself, not its ndarray."""

    __slots__ = ()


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


def _holds_tensor(value: Any) -> bool:
    """Return whether `unwrap` would replace anything."""
    if type(value) in (list, tuple):
        return any(map(_holds_tensor, value))
    return isinstance(value, ArrayProtocols)


def _checked_destination(out: Any) -> None:
    if isinstance(out, ArrayProtocols):
        refuse_repeated_items(out.numpy())


def _mark_as_copied(capsule: Any) -> None:
    get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = get_pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(
        capsule, b"dltensor_versioned"
    )
    ctypes.c_uint64.from_address(address + _DLPACK_FLAGS_OFFSET).value |= _DLPACK_IS_COPIED


Operator = Callable[[Any, Any], Array]


def _needs_ufunc(other: Any) -> bool:
    """Spot an array such as PyTorch's, to which an ndarray's operators defer in vain."""
    return hasattr(other, "__array__") and not hasattr(other, "__array_ufunc__")


def _forward(operation: Callable[[Any, Any], Any], ufunc: np.ufunc) -> Operator:
    """Return an operator that acts as the ndarray's, which may defer: to SciPy's, for one."""

    def method(self: "ArrayProtocols", other: Any) -> Any:
        if isinstance(other, TakesTensors):
            return NotImplemented
        return (ufunc if _needs_ufunc(other) else operation)(self.numpy(), unwrap(other))

    return method


def _is_updated(ufunc: np.ufunc, array: Array, other: Any) -> bool:
    """Update an array on all threads, if the operation and the operand allow it."""
    is_plain = type(other) in (np.ndarray, np.memmap, int, float, complex, bool)
    if ufunc not in UFUNCS or not (is_plain or isinstance(other, np.generic)):
        return False
    return array.flags.writeable and try_update(ufunc, array, other)


def _arithmetic(name: str, ufunc: np.ufunc) -> tuple[Operator, Operator, Callable[..., Any]]:
    """Return the forward, reflected and in-place forms of an operator."""
    operation, updating = (getattr(operator, f"__{form}__") for form in (name, f"i{name}"))

    def reflected(self: "ArrayProtocols", other: Any) -> Any:
        return (ufunc if _needs_ufunc(other) else operation)(other, self.numpy())

    def in_place(self: "ArrayProtocols", other: Any) -> Any:
        refuse_repeated_items(array := self.numpy())
        if _needs_ufunc(other):
            other = as_ndarray(other, "the operand")
        if _is_updated(ufunc, array, other := unwrap(other)):
            return self
        result = updating(array, other)
        return self if result is array else result

    return _forward(operation, ufunc), reflected, in_place


class ArrayProtocols(HoldsArray):
    """Arithmetic and NumPy's functions run on the ndarray view, and return what NumPy does."""

    __slots__ = ()
    __hash__ = object.__hash__
    _numba_type_ = property(numba_type)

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

    @property
    def __array_interface__(self) -> dict[str, Any]:
        # NumPy prefers this to `__array__`, so it must refuse what it would garble.
        dtype = (array := self.numpy()).dtype
        if dtype.kind == "V" or dtype.isbuiltin == _USER_DEFINED or dtype.metadata:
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

    __eq__: Any = _forward(operator.eq, np.equal)
    __ne__: Any = _forward(operator.ne, np.not_equal)
    __lt__, __le__ = _forward(operator.lt, np.less), _forward(operator.le, np.less_equal)
    __gt__, __ge__ = _forward(operator.gt, np.greater), _forward(operator.ge, np.greater_equal)
    __add__, __radd__, __iadd__ = _arithmetic("add", np.add)
    __sub__, __rsub__, __isub__ = _arithmetic("sub", np.subtract)
    __mul__, __rmul__, __imul__ = _arithmetic("mul", np.multiply)
    __matmul__, __rmatmul__, __imatmul__ = _arithmetic("matmul", np.matmul)
    __truediv__, __rtruediv__, __itruediv__ = _arithmetic("truediv", np.true_divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _arithmetic("floordiv", np.floor_divide)
    __mod__, __rmod__, __imod__ = _arithmetic("mod", np.remainder)
    __pow__, __rpow__, __ipow__ = _arithmetic("pow", np.power)
    __lshift__, __rlshift__, __ilshift__ = _arithmetic("lshift", np.left_shift)
    __rshift__, __rrshift__, __irshift__ = _arithmetic("rshift", np.right_shift)
    __xor__, __rxor__, __ixor__ = _arithmetic("xor", np.bitwise_xor)
    __and__, __rand__, __iand__ = _arithmetic("and", np.bitwise_and)
    __or__, __ror__, __ior__ = _arithmetic("or", np.bitwise_or)
    __divmod__ = _forward(divmod, np.divmod)

    def __rdivmod__(self, other: Any) -> Any:
        return np.divmod(other, self.numpy())

    def __neg__(self) -> Array:
        return -self.numpy()

    def __pos__(self) -> Array:
        return +self.numpy()

    def __abs__(self) -> Array:
        return abs(self.numpy())

    def __invert__(self) -> Array:
        return ~self.numpy()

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
        capsule = array.__dlpack__(**options)
        if copy and (options.get("max_version") or (0,))[0] >= 1:
            _mark_as_copied(capsule)  # NumPy's own copy=True would copy again
        return capsule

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
