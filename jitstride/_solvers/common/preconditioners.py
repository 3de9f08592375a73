"""The preconditioners that a solver's `M` can name."""

from collections.abc import Callable

from jitstride._direct.inputs import entries_of, factorise
from jitstride._dtypes import DType
from jitstride._multigrid.hierarchy import Hierarchy
from jitstride._operators.operator import Operator
from jitstride._solvers.common.jacobi import jacobi

# Each takes the matrix, the solver's dtype, and whether the result must be positive definite.
NAMED_PRECONDITIONERS: dict[str, Callable[[Operator, DType, bool], Operator]] = {
    "jacobi": jacobi,
    "amg": lambda matrix, _dtype, _is_definite: Hierarchy(matrix),
    "direct": lambda matrix, _dtype, _is_definite: factorise(
        entries_of(matrix, "A", "give another M")
    ),
}
