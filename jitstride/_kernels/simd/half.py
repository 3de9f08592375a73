"""float16 for kernels. Numba lacks it, so this works on the bits, unless the CPU converts it.

As in NumPy, a NaN keeps its payload, and stays signalling if it was.
"""

from typing import Any

import numpy as np
from llvmlite import ir

from jitstride._kernels.simd.ir_tools import like
from jitstride._runtime.target import cpu_has

# How a float16 array is viewed before a kernel gets it.
HALF = np.dtype([("float16", np.uint16)], align=True)

_I16, _F32 = ir.IntType(16), ir.FloatType()
_INFINITY, _LEAST_NORMAL, _SIGN = 0x7C00, 0x400, 0x8000
_FRACTION_BITS, _BIAS = 10, 15


def _format(wide: Any) -> tuple[Any, int, int]:
    """Return a float type's integer twin, the length of its fraction, and its exponent's bias."""
    return (ir.IntType(32), 23, 127) if wide == _F32 else (ir.IntType(64), 52, 1023)


def cpu_converts() -> bool:
    """Return whether there are instructions between float16 and float32. They quieten NaNs."""
    return cpu_has("f16c") or cpu_has("neon")


def widen(builder: Any, half: Any, wide: Any = _F32) -> Any:
    """Return the float32 or float64 that 16 bits stand for, or a vector of them."""
    lane, fraction, bias = _format(wide)
    word, wide = like(half, lane), like(half, wide)
    bits = builder.zext(half, word)
    size = builder.and_(bits, word(_SIGN - 1))
    moved = builder.shl(size, word(fraction - _FRACTION_BITS))
    if cpu_converts():
        narrow = builder.bitcast(half, like(half, ir.HalfType()))
        result = builder.bitcast(builder.fpext(narrow, wide), word)
    else:
        steps = builder.sitofp(builder.trunc(size, like(half, ir.IntType(32))), wide)
        subnormal = builder.bitcast(builder.fmul(steps, wide(2.0**-24)), word)
        normal = builder.add(moved, word(bias - _BIAS << fraction))
        is_subnormal = builder.icmp_signed("<", size, word(_LEAST_NORMAL))
        result = builder.select(is_subnormal, subnormal, normal)
    special = builder.or_(moved, word(2 * bias + 1 << fraction))
    result = builder.select(builder.icmp_signed(">=", size, word(_INFINITY)), special, result)
    sign = builder.shl(builder.and_(bits, word(_SIGN)), word(lane.width - 16))
    return builder.bitcast(builder.or_(result, sign), wide)


def _rounded(builder: Any, value: Any, in_hardware: bool) -> Any:
    """Return the bits of the nearest float16, for anything but NaN."""
    wide = value.type
    if wide == _F32 and in_hardware:
        return builder.bitcast(builder.fptrunc(value, ir.HalfType()), _I16)
    word, fraction, bias = _format(wide)
    dropped = fraction - _FRACTION_BITS
    bits = builder.bitcast(value, word)
    size = builder.and_(bits, word((1 << word.width - 1) - 1))
    is_odd = builder.and_(builder.lshr(size, word(dropped)), word(1))
    rounded = builder.add(size, builder.add(is_odd, word((1 << dropped - 1) - 1)))
    rounded = builder.bitcast(builder.and_(rounded, word(-1 << dropped)), wide)
    # This product overflows, and raises the CPU's flag, exactly where float16 does.
    scaled = builder.bitcast(builder.fmul(rounded, wide(2.0 ** (bias - _BIAS))), word)
    normal = builder.sub(builder.lshr(scaled, word(dropped)), word(bias - _BIAS << 11))
    # This sum makes the hardware round to a multiple of 2^-24.
    aligned = builder.fadd(builder.bitcast(size, wide), wide(2.0 ** (fraction - 24)))
    subnormal = builder.sub(builder.bitcast(aligned, word), word(bias + fraction - 24 << fraction))
    is_subnormal = builder.icmp_signed("<", size, word(bias + 1 - _BIAS << fraction))
    sign = builder.and_(builder.lshr(bits, word(word.width - 16)), word(_SIGN))
    return builder.trunc(builder.or_(builder.select(is_subnormal, subnormal, normal), sign), _I16)


def narrow_whole_number(builder: Any, value: Any) -> Any:
    """Return the bits of the float16 nearest to a float32 that was just converted from an integer.

    x86 leaves stale numbers in the other lanes of that register. Its instruction would convert
    those too, and raise their overflow flags.
    """
    return _rounded(builder, value, in_hardware=cpu_has("neon"))


def narrow(builder: Any, value: Any) -> Any:
    """Return the bits of the float16 nearest to a float32 or a float64, ties to even."""
    word, fraction, _ = _format(value.type)
    result = _rounded(builder, value, cpu_converts())
    kept = builder.lshr(builder.bitcast(value, word), word(fraction - _FRACTION_BITS))
    nan, least_nan = builder.and_(builder.trunc(kept, _I16), _I16(_SIGN - 1)), _I16(_INFINITY + 1)
    nan = builder.select(builder.icmp_signed("<", nan, least_nan), least_nan, nan)
    nan = builder.or_(nan, builder.and_(result, _I16(_SIGN)))
    return builder.select(builder.fcmp_unordered("uno", value, value), nan, result)
