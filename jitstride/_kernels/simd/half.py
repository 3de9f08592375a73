"""float16 for kernels. Numba lacks it and not every CPU converts it, so this works on the bits."""

from typing import Any

import numpy as np
from llvmlite import ir

from jitstride._kernels.simd.ir_tools import I32

# How a float16 array is viewed before a kernel gets it.
HALF = np.dtype([("float16", np.uint16)], align=True)

_I16 = ir.IntType(16)
_F32 = ir.FloatType()
_EXPONENT_SHIFT = (127 - 15) << 23  # the difference between the two exponent biases
_INFINITY_32, _INFINITY_16 = 0x7F800000, 0x7C00


def widen(builder: Any, half: Any) -> Any:
    """Return the float32 that 16 bits stand for."""
    bits = builder.zext(half, I32)
    size = builder.and_(bits, I32(0x7FFF))
    moved = builder.shl(size, I32(13))
    subnormal = builder.bitcast(builder.fmul(builder.sitofp(size, _F32), _F32(2.0**-24)), I32)
    normal = builder.add(moved, I32(_EXPONENT_SHIFT))
    finite = builder.select(builder.icmp_unsigned("<", size, I32(0x400)), subnormal, normal)
    is_finite = builder.icmp_unsigned("<", size, I32(_INFINITY_16))
    result = builder.select(is_finite, finite, builder.or_(moved, I32(_INFINITY_32)))
    sign = builder.shl(builder.and_(bits, I32(0x8000)), I32(16))
    return builder.bitcast(builder.or_(result, sign), _F32)


def narrow(builder: Any, single: Any) -> Any:
    """Return the bits of the float16 nearest to a float32, ties to even."""
    bits = builder.bitcast(single, I32)
    size = builder.and_(bits, I32(0x7FFFFFFF))
    # Adding 0.5 makes the hardware round to a multiple of 2^-24.
    aligned = builder.bitcast(builder.fadd(builder.bitcast(size, _F32), _F32(0.5)), I32)
    subnormal = builder.sub(aligned, I32(0x3F000000))
    odd = builder.and_(builder.lshr(size, I32(13)), I32(1))
    rounded = builder.add(builder.sub(size, I32(_EXPONENT_SHIFT - 0xFFF)), odd)
    result = builder.lshr(rounded, I32(13))
    for comparison, bound, replacement in (
        ("<", 113 << 23, subnormal),
        (">=", 143 << 23, I32(_INFINITY_16)),
        (">", _INFINITY_32, I32(0x7E00)),
    ):
        applies = builder.icmp_unsigned(comparison, size, I32(bound))
        result = builder.select(applies, replacement, result)
    sign = builder.and_(builder.lshr(bits, I32(16)), I32(0x8000))
    return builder.trunc(builder.or_(result, sign), _I16)
