"""How far a level is from symmetric. Convection grows against diffusion from level to level."""

import numpy as np

from jitstride._entries import combine, values
from jitstride._entries.entries import Entries
from jitstride._entries.transposition import transposed_rows
from jitstride._kernels import Array, vector
from jitstride._multigrid.problem import Problem
from jitstride._runtime.threads import tasks_for

SKEWED = 0.2  # on a grid, that is a cell Peclet number of about 1


def _scaled_sum(matrix: Entries, scales: Array) -> float:
    sums, rows = np.empty(-(-scales.size // vector.BLOCK)), np.empty_like(scales)
    matrix.pattern.multiply(values.apply(np.absolute, matrix.values), scales, rows, 1.0, 0.0)
    vector.block_dots(tasks_for(scales.size // 2), scales, rows, sums)
    vector.add_up(sums, total := np.empty(1))
    return float(total[0])


def skew(problem: Problem, conjugates: bool) -> float:
    """Return the size of `A - A^H`, or of `A - A^T`, against that of A, with a unit diagonal."""
    mirror = transposed_rows(problem.matrix)
    if conjugates and mirror.dtype.kind == "c":
        mirror = values.conjugated(mirror)
    gap = _scaled_sum(combine.add(problem.matrix, mirror, subtracts=True), problem.scales)
    return gap and gap / _scaled_sum(problem.matrix, problem.scales)
