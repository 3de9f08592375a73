"""Give the sparse matrices inside any operator the formats that are fastest for a use."""

from typing import Any

from jitstride._entries.convert import canonical_csr
from jitstride._entries.negligible import without_negligible
from jitstride._formats.choice import choose_format
from jitstride._formats.levels import level_order, may_need_levels, permuted
from jitstride._formats.snapshot import Snapshot
from jitstride._formats.use import OPEN_ENDED, Use
from jitstride._kernels import Array
from jitstride._operators.operator import Operator
from jitstride._operators.sparse import Plain, SparseOperator

_TUNED_FROM_ENTRIES = 100_000  # in a solver; a smaller matrix stays in cache
_LEVELS_FROM_PRODUCTS = 80  # renumbering takes as long as about 45


def fastest_form(matrix: Plain, use: Use) -> SparseOperator:
    """Return a snapshot in a tuned format, or a plain matrix if no format would repay its cost."""
    if matrix.nnz < _TUNED_FROM_ENTRIES and use.products < OPEN_ENDED.products:
        return matrix
    entries = canonical_csr(matrix.entries())
    kept = without_negligible(entries, use.products) if use.may_round else entries
    if chosen := choose_format(kept, use):
        return Snapshot.of(chosen)
    return matrix if kept is entries else Plain(kept)


def optimized(operator: Operator, use: Use) -> Any:
    """Return the same linear map, with each plain matrix inside it in its fastest form."""
    if operator.partition.name is not None:  # the halo exchange knows the caller's numbering only
        use = use._replace(is_order_free=False)
    return operator.with_formats(lambda matrix: fastest_form(matrix, use))


def in_level_order(operator: Operator, use: Use) -> tuple[Array, Operator] | None:
    """Return the order p of `levels.py`, and `A[p][:, p]` in its fastest form, if that will pay."""
    if not use.is_order_free or use.products < _LEVELS_FROM_PRODUCTS:
        return None
    if isinstance(operator, Snapshot):
        return operator.by_levels
    if type(operator) is not Plain or operator.nnz < _TUNED_FROM_ENTRIES:
        return None
    entries = canonical_csr(operator.entries())
    if not may_need_levels(entries) or (picks := level_order(entries)) is None:
        return None
    return picks, fastest_form(Plain(permuted(entries, picks)), use._replace(is_order_free=False))
