"""The check that a Hermitian matrix is positive semidefinite."""

import math

import numpy as np

from jitstride._entries import values
from jitstride._operators.operator import Operator
from jitstride._operators.space import Space
from jitstride._passes import gathered
from jitstride._solvers.common.hermitian import equilibrated
from jitstride._solvers.common.noise import Noise
from jitstride._solvers.common.row_sizes import diagonal_sizes, row_sizes
from jitstride._solvers.krylov.basis import Basis, IndefiniteError
from jitstride._solvers.krylov.copies import Threshold, passed_thresholds

_DEFINITENESS_STEPS = 30


def check_semidefinite(matrix: Operator, space: Space, name: str) -> None:
    """Raise a ValueError if a Hermitian matrix shows a negative eigenvalue.

    After the diagonal, a few Lanczos steps on the equilibrated matrix look for one. A solver might
    never meet that direction, and would then return the values of some other problem.
    """
    with space.partition.together():
        diagonal = matrix.diagonal()
        if (
            diagonal is not None
            and (is_negative := values.apply(np.less, gathered(diagonal), 0)).any()
        ):
            at = int(is_negative.argmax())
            row, entry = at + space.partition.first_row, diagonal[at].real
            raise IndefiniteError(
                f"{name} must be positive definite, but {name}[{row}, {row}] is {entry}"
            )
    sizes = diagonal_sizes(matrix, space, row_sizes(matrix, space))
    own = matrix.dtype if matrix.dtype.kind in "fc" else space.dtype
    margin = math.sqrt(max(np.finfo(own).eps, np.finfo(space.dtype).eps))
    scaled, noise = equilibrated(matrix, space, sizes), Noise(partition=space.partition)
    below_zero = [Threshold(-1, margin)]
    if passed_thresholds(scaled, Basis(space, 3), 0, below_zero, noise, _DEFINITENESS_STEPS):
        raise IndefiniteError(
            f"{name} must be positive definite, but v @ {name} @ v < 0 for a vector v"
        )
