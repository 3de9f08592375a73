"""Keep a solver's numbers within the range of their dtype, by exact divisions.

A *unit* is a power of two by which a matrix or a vector is divided, so that squares and products of
its items neither overflow nor underflow. It is 1 for anything of ordinary size, which saves a pass.
"""

import math

import numpy as np

from jitstride._dtypes import DType
from jitstride._kernels import Array, vector
from jitstride._operators.space import Space

_SAFE_POWERS = 8


def _unit(size: float, dtype: DType, ordinary_bits: int) -> float:
    exponent, limit = math.frexp(size)[1], np.finfo(dtype).maxexp - 2
    return 2.0 ** max(-limit, min(limit, exponent)) if abs(exponent) > ordinary_bits else 1.0


def unit_for(size: float, dtype: DType, powers: int = _SAFE_POWERS) -> float:
    """Return the unit for a matrix of about this norm, which is 1 if `size ** powers` fits."""
    return _unit(size, dtype, np.finfo(dtype).maxexp // powers)


def rescale(space: Space, x: Array, norm: float, ordinary_bits: int) -> float:
    """Divide a vector by its unit, and return that. It is 1 for `abs(log2(norm))` up to a limit."""
    if (unit := _unit(norm, x.dtype, ordinary_bits)) != 1:
        space.run(vector.scale_and_add, 1 / unit, x, 0.0, x)
    return unit
