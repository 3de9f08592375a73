"""NumPy's arithmetic inside a user's function of scalars, where Numba's would go wrong.

Numba does unsigned arithmetic in uint64, so `10 - 30` is 1.8e19; mixes uint64 with signed integers
as int64 or float64; and raises for a complex division by zero. A pass replaces each operator by
a function that mends those cases, and leaves the others as they are.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from jitstride._runtime.compiler import numba_private

_OPTIONS = {"forceinline": True, "error_model": "numpy"}
_COMPARISONS = {
    operator.eq: np.equal,
    operator.ne: np.not_equal,
    operator.lt: np.less,
    operator.le: np.less_equal,
    operator.gt: np.greater,
    operator.ge: np.greater_equal,
}
_ARITHMETIC = "add", "sub", "mul", "truediv", "floordiv", "mod", "and", "or", "xor"


def _is_narrow_unsigned(kind: Any) -> bool:
    return isinstance(kind, types.Integer) and not kind.signed and kind.bitwidth < 64


def _integer_casts(left: Any, right: Any) -> list[Any]:
    """Return the types in which two integers meet: a constant that fits follows a uint64."""
    kinds = left, right
    fits = [not kind.signed or getattr(kind, "literal_value", -1) >= 0 for kind in kinds]
    if types.uint64 in kinds and all(fits):
        return [types.uint64] * 2
    return [types.int64 if _is_narrow_unsigned(kind) else types.unliteral(kind) for kind in kinds]


def _between_integers(operation: Any, left: Any, right: Any) -> Callable[..., Any]:
    first, second = _integer_casts(left, right)
    if first.signed != second.signed and operation in _COMPARISONS:
        exact = _COMPARISONS[operation]
        first, second = (types.int64 if k.signed else types.uint64 for k in (first, second))
        return lambda a, b: exact(first(a), second(b))
    if first.signed != second.signed and operation is operator.truediv:
        return lambda a, b: float(a) / float(b)
    if first.signed != second.signed and operation in (operator.floordiv, operator.mod):
        return lambda a, b: (
            np.int64(operation(np.uint64(a), np.uint64(b)))
            if (a >= 0) & (b >= 0)
            else operation(a, b)
        )
    return lambda a, b: operation(first(a), second(b))


def _mended(operation: Any, on_numbers: Any) -> Callable[..., Any]:
    """Return what stands for an operator. An augmented one is `on_numbers` for scalars."""

    def mended(a: Any, b: Any) -> Any:
        raise NotImplementedError

    @overload(mended, jit_options=_OPTIONS, strict=False, prefer_literal=True)
    def choose(a: Any, b: Any) -> Callable[..., Any]:
        if all(isinstance(k, types.Integer) for k in (a, b)) and not (a.signed and b.signed):
            return _between_integers(on_numbers, a, b)
        is_complex = any(isinstance(kind, types.Complex) for kind in (a, b))
        if is_complex and on_numbers is operator.truediv:
            return lambda a, b: np.divide(a, b)
        return lambda a, b: operation(a, b)

    return mended


def _negative(a: Any) -> Any:
    raise NotImplementedError


@overload(_negative, jit_options=_OPTIONS, strict=False)
def _choose_negative(a: Any) -> Callable[..., Any]:
    return (lambda a: -np.int64(a)) if _is_narrow_unsigned(a) else (lambda a: -a)


_REPLACEMENTS: dict[Any, Any] = {
    operation: _mended(operation, operation) for operation in _COMPARISONS
}
_REPLACEMENTS[operator.neg] = _negative
for _name in _ARITHMETIC:
    _plain, _augmented = (getattr(operator, f"__{form}__") for form in (_name, f"i{_name}"))
    _REPLACEMENTS |= {_plain: _mended(_plain, _plain), _augmented: _mended(_augmented, _plain)}


FOR_USERS_FUNCTIONS = numba_private.replacing_operators(_REPLACEMENTS)
