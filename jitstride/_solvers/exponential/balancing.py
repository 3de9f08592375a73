"""A diagonal similarity `inv(D) A D` that brings a matrix's norm down towards its spectral radius.

A wave equation in the unknowns (u, du/dt) has entries 1 and c**2, but eigenvalues of size c. The
scaling is about the Perron vector of `abs(A)`, which makes all rows equally large. It is found by
products alone, as in Chen and Demmel, Linear Algebra Appl. 309 (2000) 261-287.
"""

import numpy as np

from jitstride._entries import values
from jitstride._kernels import Array, vector
from jitstride._operators.composed import Composed
from jitstride._operators.diagonal import Diagonal
from jitstride._operators.operator import Operator
from jitstride._operators.space import Space
from jitstride._solvers.common.row_sizes import FilledSizes, inverted

_UNBALANCED_FROM = 4  # `norm(A x) ** 2 / norm(A A x)` for a unit x, at most 1 for a normal matrix
_LEAST_GAIN = 1.5  # in the norm, for which a sweep is kept
_MOST_SWEEPS = 30


def is_unbalanced(hessenberg: Array) -> bool:
    """Judge by Arnoldi's first two steps from a random vector."""
    if hessenberg.shape[1] < 2 or not (unit := abs(hessenberg[:2, 0]).max()):
        return False
    once = hessenberg[:2, 0] / unit
    twice = hessenberg[:3, :2] / unit @ once
    return bool(np.linalg.norm(once) ** 2 > _UNBALANCED_FROM * np.linalg.norm(twice))


def similar(matrix: Operator, space: Space, scales: Array) -> Operator:
    """Return `inv(D) A D` for `D = diag(scales)`."""
    left, right = (Diagonal(d, space.partition) for d in (inverted(space, scales), scales))
    return Composed(left, matrix, right)


def balancing_scales(matrix: Operator, space: Space) -> Array | None:
    """Return the diagonal of D, unless no sweep makes the norm much smaller."""
    scales, sizes = None, FilledSizes.of(matrix, space).sizes
    for _ in range(_MOST_SWEEPS):
        # The root damps the power method, which would swap the two halves of a wave for ever.
        factors = values.apply(np.sqrt, sizes)
        if scales is not None:
            space.run(vector.scale_rows, 1.0, scales, factors, factors)
        centre = (space.norm(factors) / space.norm(inverted(space, factors))) ** 0.5
        space.run(vector.scale_and_add, 1 / centre, factors, 0.0, factors)
        new_sizes = FilledSizes.of(similar(matrix, space, factors), space).sizes
        if not _LEAST_GAIN * space.norm(new_sizes) < space.norm(sizes):
            break
        scales, sizes = factors, new_sizes
    return scales
