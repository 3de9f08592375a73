"""Check a matrix, put it in a good order, and build all its levels."""

from typing import Any

import numpy as np

from jitstride._arrays import as_ndarray, for_kernel, integer
from jitstride._dtypes import INT32, accumulator_dtype, index_dtype, inexact_dtype, value_dtype
from jitstride._entries import combine, construct, reduce, values
from jitstride._entries.convert import canonical_csr, with_index_dtypes
from jitstride._entries.entries import Entries
from jitstride._entries.symmetry import Symmetry
from jitstride._formats.tuning import fastest_form
from jitstride._formats.use import Use
from jitstride._kernels import Array
from jitstride._multigrid import coarsest, cycle
from jitstride._multigrid.coarsening import Policy, coarsen
from jitstride._multigrid.level import Level, filled
from jitstride._multigrid.ordering import compact_order, renumbered
from jitstride._multigrid.probe import Probe
from jitstride._multigrid.skew import SKEWED, skew
from jitstride._operators.operator import Operator
from jitstride._operators.reordered import Permutation, Reordered
from jitstride._operators.sparse import Plain, SparseOperator
from jitstride._passes import gathered

_EXPECTED_CYCLES = 20
_MAX_TERMS = 16  # in a product, for each entry of the finest matrix; meshes take 3 to 8
_MAX_MODES = 64
ZERO_DIAGONAL_REMEDY = (
    "Use minres or gmres without M, or with a function as M that treats such rows apart: for a "
    "saddle point, precondition each block on its own"
)


def _checked_modes(near_nullspace: Any, rows: int) -> Array:
    modes = as_ndarray(near_nullspace, "near_nullspace")
    dtype = value_dtype(modes.dtype, "near_nullspace")
    table = modes[:, None] if modes.ndim == 1 else modes
    if table.ndim != 2 or len(table) != rows or not 0 < table.shape[1] <= _MAX_MODES:
        raise ValueError(
            f"near_nullspace has shape {modes.shape}, expected ({rows},) or ({rows}, k) "
            f"with 1 to {_MAX_MODES} vectors as its columns"
        )
    if not values.apply(np.isfinite, table := for_kernel(table, dtype)).all():
        raise ValueError("near_nullspace holds NaN or infinity")
    return table


def _checked_input(operator: Operator, near_nullspace: Any, block: int) -> tuple[Entries, Array]:
    """Return canonical CSR and the modes, in the dtype to compute in."""
    if not isinstance(own := operator.own_block(), SparseOperator):
        raise TypeError("multigrid needs the entries of A: give a matrix, not just its products")
    matrix, rows = canonical_csr(own.entries()), own.shape[0]
    if not 0 < block <= _MAX_MODES or rows % block:
        raise ValueError(
            f"block_size must be 1 to {_MAX_MODES} and divide A's {rows} rows, got {block}"
        )
    dtype = accumulator_dtype(inexact_dtype(matrix.dtype))
    if near_nullspace is None:
        modes = filled(rows, np.ones(1, dtype))
    elif (modes := _checked_modes(near_nullspace, rows)).dtype.kind == "c":
        dtype = np.promote_types(dtype, np.complex64)
    # Narrow indices are quicker, and every level then uses the same kernels.
    narrow = index_dtype(max(rows, matrix.nnz))
    matrix = with_index_dtypes(matrix, (narrow, narrow))
    return matrix.with_values(for_kernel(matrix.values, dtype)), for_kernel(modes, dtype)


def _merged(modes: Array, block: int) -> Array:
    """Return one mode, which takes each row from the mode of that row's field."""
    return gathered(modes.reshape(-1, block, block).diagonal(0, 1, 2)).reshape(-1, 1)


def _are_by_field(modes: Array, block: int) -> bool:
    """Return whether there is one mode for each field, which is zero in all the others."""
    if modes.shape[1] != block:
        return False
    counts = (
        np.count_nonzero(values.apply(np.not_equal, m, 0)) for m in (modes, _merged(modes, block))
    )
    return next(counts) == next(counts)


def _finest_level(
    matrix: Entries, modes: Array, block: int, by_field: bool
) -> tuple[Level, Array | None]:
    """Return the level in a good order, and that order unless it is the given one.

    `by_field` coarsens each of a node's unknowns on its own: the unknown-based approach of Ruge and
    Stueben. Unlike the norms of whole blocks, it sees the signs of convection's entries.
    """
    picks = compact_order(matrix, modes, block)
    ordered = (matrix, modes) if picks is None else renumbered(matrix, modes, picks)
    if by_field:
        fields = filled(matrix.shape[0] // block, np.arange(block, dtype=INT32)).ravel()
        return Level(*ordered, 1, fields, is_finest=True), picks
    return Level(*ordered, block, is_finest=True), picks


def _with_identity_for_empty_rows(matrix: Entries) -> Entries:
    """An empty row, such as an isolated vertex has, then takes no part in the coarser levels."""
    ones = construct.from_diagonals({0: reduce.empty_rows(matrix)}, matrix.shape, matrix.dtype)
    return combine.add(matrix, ones, subtracts=False)


def _refusal(level: Level, first_row: int) -> ValueError:
    (indptr, _, entries), row = level.matrix.arrays(), level.first_fault
    if not np.isfinite(entries[indptr[row] : indptr[row + 1]]).all():
        return ValueError(f"A holds NaN or infinity in row {first_row + row}")
    return ValueError(
        f"multigrid divides by the diagonal of A, which is 0 or negligible in row {first_row + row}"
        f". {ZERO_DIAGONAL_REMEDY}"
    )


def _policy(finest: Level) -> Policy:
    is_hermitian = Symmetry(finest.matrix, allows_rounding=True).is_likely()
    is_real = finest.matrix.dtype.kind != "c"
    conjugates = is_hermitian or is_real or skew(finest, True) <= skew(finest, False)
    return Policy(_MAX_TERMS * finest.matrix.nnz, conjugates, is_hermitian)


def _tuned(matrix: Entries, use: Use, is_borrowed: bool = False) -> SparseOperator:
    tuned = fastest_form(plain := Plain(matrix), use)
    return plain.copy() if is_borrowed and tuned is plain else tuned


class Hierarchy(Operator):
    """One multigrid cycle for a snapshot of this process's own block of a square operator."""

    _adjoint: Operator | None = None
    _own: tuple[Permutation, cycle.Cycle, Probe] | None = None

    def __init__(self, operator: Operator, near_nullspace: Any = None, block_size: Any = 1) -> None:
        block = integer(block_size, "block_size")
        matrix, modes = _checked_input(operator, near_nullspace, block)
        self.shape, self.dtype = matrix.shape, matrix.dtype
        self.sizes: list[tuple[int, int]] = []  # the rows and entries of each level
        if by_field := block > 1 and (near_nullspace is None or _are_by_field(modes, block)):
            modes = modes if near_nullspace is None else _merged(modes, block)
        level, picks = _finest_level(matrix, modes, block, by_field)
        if level.first_fault < level.rows:
            matrix = _with_identity_for_empty_rows(matrix)
            level, picks = _finest_level(matrix, modes, block, by_field)
        if level.first_fault < level.rows:
            as_given = Level(matrix, modes, block, is_finest=True)
            raise _refusal(as_given, operator.partition.first_row)
        finest = self._build(level, _policy(level), is_borrowed=picks is None)
        self._cycle: Operator = finest
        if picks is not None:
            self._cycle = Reordered(finest, (order := Permutation(picks)).inverse())
            if isinstance(finest, cycle.Cycle):
                weights = order.outward(level.weights, np.empty_like(level.weights))
                self._own = order, finest, Probe(Plain(matrix), weights)

    def in_own_order(self, matrix: Operator) -> tuple[Permutation, Operator, Operator] | None:
        """Return the hierarchy's order of the unknowns, with the matrix and the cycle in it.

        That is None unless it has an order of its own, and was built from this very matrix. A
        solver that adopts all three permutes nothing while it iterates, and needs no tuning.
        """
        if not self._own:
            return None
        order, finest, probe = self._own
        return (order, finest.matrix, finest) if probe.matches(matrix) else None

    def _build(
        self, level: Level, policy: Policy, is_borrowed: bool = False
    ) -> cycle.Cycle | SparseOperator:
        self.sizes.append((level.rows, level.matrix.nnz))
        if level.rows <= coarsest.MAX_ROWS:
            return Plain(coarsest.inverse_of(level))
        use = Use(_EXPECTED_CYCLES * cycle.PRODUCTS, may_round=True)
        is_skewed = not policy.is_hermitian and skew(level, policy.conjugates) > SKEWED
        result = cycle.Cycle(_tuned(level.matrix, use, is_borrowed), level.weights, is_skewed)
        if transfer := coarsen(level, policy, is_skewed):
            pair = transfer.restriction, transfer.prolongator
            down, up = (_tuned(matrix, Use(_EXPECTED_CYCLES)) for matrix in pair)
            result.correct_from(down, self._build(transfer.coarse, policy), up)
        return result

    def apply(self, x: Array, y: Array, alpha: Any, beta: Any) -> None:
        self._cycle.apply_to(x, y, alpha, beta)

    apply_block = apply

    def adjoint(self) -> Operator:
        self._adjoint = self._adjoint or self._cycle.adjoint()
        return self._adjoint
