"""Python's operators, with NumPy's values and dtypes."""

import dis
import functools
import operator
import sys
from collections.abc import Callable
from typing import Any, Protocol, Self, TypeVar

import numpy as np

from jitstride._arrays import PYTHON_NUMBERS, as_ndarray
from jitstride._passes.forms import Call, Form, form_of, planner
from jitstride._strided.compute import contraction, pointwise
from jitstride._strided.protocols import ArrayProtocols, refuse_repeated_items, unwrap

AnyTensor = TypeVar("AnyTensor", bound=ArrayProtocols)


class Method(Protocol):
    """A binary operator, whose result has the class of the tensor that it is called on."""

    def __call__(self, tensor: Any, other: Any, /) -> Any: ...

    def __get__(self, tensor: AnyTensor, owner: Any, /) -> Callable[[Any], AnyTensor]: ...


_OPERATOR_CODES = dis.opmap["BINARY_OP"], dis.opmap["COMPARE_OP"]


class TakesTensors:
    """Marks a class whose reflected operators want the tensor itself, not its ndarray."""

    __slots__ = ()


def _plain(other: Any) -> Any:
    """Return an operand as a number or an ndarray; None if it may have rules of its own."""
    if (kind := type(other)) in PYTHON_NUMBERS:
        return other
    if isinstance(other, ArrayProtocols):
        return other._ndarray()
    if kind in (np.ndarray, np.memmap, list, tuple) or isinstance(other, np.generic):
        array = np.asarray(other)
        return None if array.dtype.hasobject else array
    if hasattr(other, "__array__") and not hasattr(other, "__array_ufunc__"):
        return as_ndarray(other, "the operand")  # as PyTorch's, to which NumPy defers in vain
    return None


def _computed(ufunc: np.ufunc, operation: Callable[..., Any], first: Any, second: Any) -> Any:
    if ufunc is np.matmul:
        return contraction.matmul(np.asarray(first), np.asarray(second))
    return pointwise.apply(ufunc, operation, first, second)


def _binary(name: str, ufunc: np.ufunc, is_reflected: bool = False) -> Method:
    operation = getattr(operator, f"__{name}__")

    def general_method(self: ArrayProtocols, other: Any) -> Any:
        if (operand := _plain(other)) is not None:
            if is_reflected:
                return self._adopt(_computed(ufunc, operation, operand, self._ndarray()))
            return self._adopt(_computed(ufunc, operation, self._ndarray(), operand))
        if isinstance(other, TakesTensors):
            return NotImplemented
        operands = (other, self.numpy()) if is_reflected else (self.numpy(), other)
        return self._wrapped(operation(*operands))  # which may defer: to SciPy, for one

    @planner
    def plan(own: Form, other: Any) -> Call:
        forms = (other, own) if is_reflected else (own, other)
        if ufunc is np.matmul:
            return contraction.plan_matmul(*forms)
        return pointwise.plan(ufunc, operation, False, *forms)

    takes_numbers = ufunc is not np.matmul

    def method(self: ArrayProtocols, other: Any) -> Any:
        if (kind := type(other)) is type(self):
            call = plan(self._form or self._find_form(), other._form or other._find_form())
            other = other._array
        elif kind in PYTHON_NUMBERS and takes_numbers:
            call = plan(self._form or self._find_form(), kind)
        else:
            return general_method(self, other)
        if is_reflected:
            return self._result_of(call, call.run(other, self._array))
        return self._result_of(call, call.run(self._array, other))

    return method


def unary(ufunc: np.ufunc) -> Callable[[AnyTensor], AnyTensor]:
    """Return the method that applies a ufunc to each element."""
    plan = planner(functools.partial(pointwise.plan, ufunc, ufunc, False))

    def method(self: AnyTensor) -> AnyTensor:
        call = plan(self._form or self._find_form())
        return self._result_of(call, call.run(self._array))

    return method


def _in_place(name: str, ufunc: np.ufunc) -> Method:
    operation = getattr(operator, f"__i{name}__")
    is_elementwise = ufunc is not np.matmul

    @planner
    def plan(own: Form, other: Any) -> Call:
        refuse_repeated_items(own)
        return pointwise.plan_update(ufunc, operation, own, other)

    def method(self: ArrayProtocols, other: Any) -> Any:
        own = self._form or self._find_form()
        if (kind := type(other)) is type(self) and is_elementwise:
            plan(own, other._form or other._find_form()).run(self._array, other._array)
            return self
        if (
            operand := other if kind in PYTHON_NUMBERS else _plain(other)
        ) is None or not is_elementwise:
            refuse_repeated_items(own)
            result = operation(array := self.numpy(), other if operand is None else operand)
            return self if result is array else self._wrapped(result)
        if ufunc is np.power:
            refuse_repeated_items(own)
            pointwise.update(ufunc, self._ndarray(), operand)
        else:
            plan(own, kind if kind in PYTHON_NUMBERS else form_of(operand)).run(
                self._array, operand
            )
        return self

    return method


def _arithmetic(name: str, ufunc: np.ufunc) -> tuple[Method, Method, Method]:
    return _binary(name, ufunc), _binary(name, ufunc, is_reflected=True), _in_place(name, ufunc)


class Operators(ArrayProtocols):
    """Every operator gives a tensor, unless the other operand decides otherwise."""

    __slots__ = ()
    __hash__ = object.__hash__

    __eq__ = _binary("eq", np.equal)  # type: ignore[assignment]
    __ne__ = _binary("ne", np.not_equal)  # type: ignore[assignment]
    __lt__, __le__ = _binary("lt", np.less), _binary("le", np.less_equal)
    __gt__, __ge__ = _binary("gt", np.greater), _binary("ge", np.greater_equal)
    __add__, __radd__, __iadd__ = _arithmetic("add", np.add)
    __sub__, __rsub__, __isub__ = _arithmetic("sub", np.subtract)
    __mul__, __rmul__, __imul__ = _arithmetic("mul", np.multiply)
    __matmul__, __rmatmul__, __imatmul__ = _arithmetic("matmul", np.matmul)
    __truediv__, __rtruediv__, __itruediv__ = _arithmetic("truediv", np.true_divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _arithmetic("floordiv", np.floor_divide)
    __mod__, __rmod__, __imod__ = _arithmetic("mod", np.remainder)
    _power, __rpow__, __ipow__ = _arithmetic("pow", np.power)
    __lshift__, __rlshift__, __ilshift__ = _arithmetic("lshift", np.left_shift)
    __rshift__, __rrshift__, __irshift__ = _arithmetic("rshift", np.right_shift)
    __xor__, __rxor__, __ixor__ = _arithmetic("xor", np.bitwise_xor)
    __and__, __rand__, __iand__ = _arithmetic("and", np.bitwise_and)
    __or__, __ror__, __ior__ = _arithmetic("or", np.bitwise_or)

    def __pow__(self, exponent: Any) -> Self:
        cheaper = pointwise.simplified_power(self._dtype, exponent)
        return self._mapped(cheaper) if cheaper else self._power(exponent)

    def __divmod__(self, other: Any) -> tuple[Self, Self]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Self, Self]:
        return self.__rfloordiv__(other), self.__rmod__(other)

    def _mapped(self, ufunc: np.ufunc) -> Self:
        call = pointwise.plan(ufunc, ufunc, False, self._form or self._find_form())
        return self._result_of(call, call.run(self._array))

    __neg__, __pos__ = unary(np.negative), unary(np.positive)
    __abs__, __invert__ = unary(np.absolute), unary(np.invert)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        # `ndarray + tensor` arrives exactly as `np.add(ndarray, tensor)` does. Only the caller's
        # instruction tells that it was an operator, and so must give a tensor.
        caller = sys._getframe().f_back
        is_operator = caller and caller.f_code.co_code[caller.f_lasti] in _OPERATOR_CODES
        if options or len(inputs) != 2 or not is_operator:
            return super().__array_ufunc__(ufunc, method, *inputs, **options)
        first, second = map(_plain, inputs)
        if first is None or second is None:
            return self._wrapped(ufunc(*unwrap(inputs)))
        return self._adopt(_computed(ufunc, ufunc, first, second))
