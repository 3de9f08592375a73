"""Arithmetic on one pivot or scale, real or complex, that neither raises nor overflows
needlessly."""

import math
from typing import Any

from jitstride._runtime.calls import WORD
from jitstride._runtime.decorators import primitive
from jitstride._runtime.jit import inline, specialised
from jitstride._runtime.lazy import types

_EXPONENT = 0x7FF << 52


@inline
def size_of(number: Any) -> float:
    """Return `abs(real) + abs(imag)`, which is within a factor of 1.5 of the absolute value."""
    return abs(number.real) + abs(number.imag)


@primitive
def _power_below(number: Any) -> Any:
    return number, lambda _, b, x: b.bitcast(b.and_(b.bitcast(x, WORD), WORD(_EXPONENT)), x.type)


@inline
def scale_for(size: float) -> float:
    """Return the power of two that takes a positive size to between 1 and 2, or as near as is
    safe."""
    return 1 / _power_below(min(max(size, 2.0**-1020), 2.0**1020))


def _real_reciprocal(number: float) -> float:
    return 1 / number


def _complex_reciprocal(number: complex) -> complex:
    scale = scale_for(size_of(number))
    real, imag = number.real * scale, number.imag * scale
    factor = scale / (real * real + imag * imag)
    return complex(real * factor, -imag * factor)


@specialised
def reciprocal(number: Any) -> Any:
    """Return `1 / number`."""
    return _complex_reciprocal if isinstance(number, types.Complex) else _real_reciprocal


def _real_root(number: float) -> float:
    return math.sqrt(number)


def _complex_root(number: complex) -> complex:
    scale = scale_for(size_of(number))
    real, imag = number.real * scale, number.imag * scale
    larger = math.sqrt((math.sqrt(real * real + imag * imag) + abs(real)) / 2 / scale)
    smaller = number.imag / (2 * larger)
    return complex(larger, smaller) if real >= 0 else complex(smaller, larger)


@specialised
def root(number: Any) -> Any:
    """Return one of the square roots."""
    return _complex_root if isinstance(number, types.Complex) else _real_root
