"""Measure how far a level is from symmetric. Convection gains on diffusion at each coarser
level."""

import numpy as np

from jitstride._entries import combine, values
from jitstride._entries.entries import Entries
from jitstride._entries.product import multiply
from jitstride._entries.transposition import transposed_rows
from jitstride._kernels import Array
from jitstride._multigrid.level import Level
from jitstride._operators.space import Space

SKEWED = 0.2  # on a grid, that is a cell Peclet number of about 1


def _scaled_sum(matrix: Entries, scales: Array) -> float:
    space = Space(scales.size, scales.dtype)
    sizes = values.apply(np.absolute, matrix.values)
    multiply(matrix.pattern, sizes, scales, rows := space.empty(), 1.0, 0.0)
    return float(space.dot(scales, rows))


def skew(level: Level, conjugates: bool) -> float:
    """Return `sum(abs(A - A^H)) / sum(abs(A))`, for A scaled to a unit diagonal.

    Unless it `conjugates`, it compares with the plain transpose.
    """
    mirror = transposed_rows(level.matrix)
    if conjugates and mirror.dtype.kind == "c":
        mirror = values.conjugated(mirror)
    gap = _scaled_sum(combine.add(level.matrix, mirror, subtracts=True), level.scales)
    return gap and gap / _scaled_sum(level.matrix, level.scales)
