"""From whatever the caller has to the matrix that the solver takes, and to its inverse."""

import numpy as np

from jitstride._arrays import as_ndarray, for_kernel
from jitstride._direct.ladder import Ladder
from jitstride._direct.recipes import Recipes
from jitstride._direct.survey import too_many_entries
from jitstride._dtypes import INT32, DType, accumulator_dtype, inexact_dtype, value_dtype
from jitstride._entries.combine import share_a_pattern
from jitstride._entries.convert import canonical_csr, with_index_dtypes
from jitstride._entries.entries import Entries
from jitstride._entries.pattern import Pattern
from jitstride._interop.operators import as_square_operator, in_one_process
from jitstride._kernels import Array
from jitstride._operators.operator import Operator
from jitstride._operators.sparse import SparseOperator
from jitstride._passes import gathered

_REAL, _COMPLEX = np.dtype(float), np.dtype(complex)


def entries_of(operator: Operator, name: str, remedy: str) -> Entries:
    """Return the entries of a matrix, or of this process's diagonal block."""
    if not isinstance(own := operator.own_block(), SparseOperator):
        raise TypeError(f"{name} cannot be factorised, as it offers only products: {remedy}")
    return own.entries()


def square_entries(A: object) -> Entries:
    """Return the entries of a square matrix of any kind."""
    operator = in_one_process(as_square_operator(A), "a factorisation")
    return entries_of(operator, "A", "use an iterative solver, such as gmres")


def check_right_shape(shape: tuple[int, ...], size: int) -> None:
    """Raise unless it is that of a vector or a block for a matrix of some size."""
    if not 1 <= len(shape) <= 2 or shape[0] != size:
        raise ValueError(f"b has shape {tuple(shape)}, expected ({size},) or ({size}, k)")


def right_side(b: object, size: int, precision: DType) -> tuple[Array, DType]:
    """Return a dense vector or block, and the dtype of its solution."""
    check_right_shape((given := as_ndarray(b, "b")).shape, size)
    return given, np.promote_types(precision, value_dtype(given.dtype, "b"))


def prepared(given: Entries, is_kept: bool, known: Pattern | None = None) -> tuple[Entries, DType]:
    """Return the matrix for the solver, and its precision.

    One that `is_kept` shares no memory that the caller could change. It gets a `known`
    pattern, if that is equal.
    """
    if (count := max(given.shape[0], given.nnz)) >= 2**31 - 1:
        raise too_many_entries(count)
    matrix = with_index_dtypes(canonical_csr(given), (INT32, INT32))
    dtype = _COMPLEX if given.dtype.kind == "c" else _REAL
    matrix = matrix.with_values(for_kernel(matrix.values, dtype))
    if is_kept:
        is_known = known and known.shape == given.shape and share_a_pattern(known, matrix.pattern)
        pattern = known if known and is_known else matrix.pattern.owned()
        is_shared = np.may_share_memory(matrix.values, given.values)
        matrix = Entries(
            pattern, gathered(matrix.values, recycles=True) if is_shared else matrix.values
        )
    return matrix, accumulator_dtype(inexact_dtype(given.dtype))


def factorise(given: Entries) -> Ladder:
    """Factorise a square matrix that will not change, or raise if it is exactly singular."""
    (ladder := Ladder(Recipes(*prepared(given, is_kept=False)))).settle(probes=True)
    return ladder
