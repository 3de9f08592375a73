"""float16 for kernels. Numba lacks it and not every CPU converts it, so this works on the bits.

As in NumPy, a NaN keeps its payload, and stays signalling if it was.
"""

from typing import Any

import numpy as np
from llvmlite import ir

# How a float16 array is viewed before a kernel gets it.
HALF = np.dtype([("float16", np.uint16)], align=True)

_I16, _F32 = ir.IntType(16), ir.FloatType()
_INFINITY, _LEAST_NORMAL, _SIGN = 0x7C00, 0x400, 0x8000
_FRACTION_BITS, _BIAS = 10, 15


def _format(wide: Any) -> tuple[Any, int, int]:
    """Return a float type's integer twin, the length of its fraction, and its exponent's bias."""
    return (ir.IntType(32), 23, 127) if wide == _F32 else (ir.IntType(64), 52, 1023)


def widen(builder: Any, half: Any, wide: Any = _F32) -> Any:
    """Return the float32 or float64 that 16 bits stand for."""
    word, fraction, bias = _format(wide)
    bits = builder.zext(half, word)
    size = builder.and_(bits, word(_SIGN - 1))
    moved = builder.shl(size, word(fraction - _FRACTION_BITS))
    steps = builder.sitofp(builder.trunc(size, ir.IntType(32)), wide)
    subnormal = builder.bitcast(builder.fmul(steps, wide(2.0**-24)), word)
    result = builder.add(moved, word(bias - _BIAS << fraction))
    for comparison, bound, replacement in (
        ("<", _LEAST_NORMAL, subnormal),
        (">=", _INFINITY, builder.or_(moved, word(2 * bias + 1 << fraction))),
    ):
        applies = builder.icmp_signed(comparison, size, word(bound))
        result = builder.select(applies, replacement, result)
    sign = builder.shl(builder.and_(bits, word(_SIGN)), word(word.width - 16))
    return builder.bitcast(builder.or_(result, sign), wide)


def narrow(builder: Any, value: Any) -> Any:
    """Return the bits of the float16 nearest to a float32 or a float64, ties to even."""
    wide = value.type
    word, fraction, bias = _format(wide)
    dropped = fraction - _FRACTION_BITS
    bits = builder.bitcast(value, word)
    size = builder.and_(bits, word((1 << word.width - 1) - 1))
    kept = builder.lshr(size, word(dropped))
    rounded = builder.add(builder.and_(kept, word(1)), word((1 << dropped - 1) - 1))
    rounded = builder.and_(builder.add(size, rounded), word(-1 << dropped))
    # This product overflows, and raises the CPU's flag, exactly where float16 does.
    scaled = builder.fmul(builder.bitcast(rounded, wide), wide(2.0 ** (bias - _BIAS)))
    result = builder.lshr(builder.bitcast(scaled, word), word(dropped))
    result = builder.sub(result, word(2 * (bias - _BIAS) << _FRACTION_BITS))
    # This sum makes the hardware round to a multiple of 2^-24.
    aligned = builder.fadd(builder.bitcast(size, wide), wide(2.0 ** (fraction - 24)))
    subnormal = builder.sub(builder.bitcast(aligned, word), word(bias + fraction - 24 << fraction))
    nan, least_nan = builder.and_(kept, word(_SIGN - 1)), word(_INFINITY + 1)
    nan = builder.select(builder.icmp_signed("<", nan, least_nan), least_nan, nan)
    for comparison, exponent, replacement in (
        ("<", bias + 1 - _BIAS, subnormal),
        (">", 2 * bias + 1, nan),
    ):
        applies = builder.icmp_signed(comparison, size, word(exponent << fraction))
        result = builder.select(applies, replacement, result)
    sign = builder.and_(builder.lshr(bits, word(word.width - 16)), word(_SIGN))
    return builder.trunc(builder.or_(result, sign), _I16)
