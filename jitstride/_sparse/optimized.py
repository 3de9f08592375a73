"""`OptimizedOperator`, the immutable matrix in a tuned format that `optimize()` returns."""

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from jitstride._arrays import checked_scalar
from jitstride._dtypes import Number
from jitstride._entries import convert
from jitstride._entries.entries import Entries
from jitstride._formats.choice import choose_format
from jitstride._formats.levels import may_need_levels
from jitstride._formats.snapshot import Snapshot
from jitstride._formats.use import Use
from jitstride._operators.sparse import Plain, Scaled, SparseOperator
from jitstride._sparse.linear import LinearMap

if TYPE_CHECKING:
    from jitstride._sparse.matrices import CSRTensor

AsCsr = Callable[[Entries], "CSRTensor"]


class OptimizedOperator(LinearMap):
    """A matrix prepared for many products. Later changes to the matrix do not show."""

    def __init__(self, viewed: SparseOperator, format: str, as_csr: AsCsr) -> None:
        self._format, self._as_csr = format, as_csr
        self._operator = viewed
        self._describe(viewed.shape, viewed.dtype)

    @property
    def format(self) -> str:
        """The name of the format that was chosen, and its bytes for each entry."""
        return self._format

    @property
    def T(self) -> "OptimizedOperator":
        """The transpose. Its first product may build a format of its own, which `nbytes` counts."""
        return OptimizedOperator(self._operator.transposed(), self._format, self._as_csr)

    @property
    def H(self) -> "OptimizedOperator":
        """The conjugate transpose, in the same memory as `T`."""
        return OptimizedOperator(self._operator.adjoint(), self._format, self._as_csr)

    def t(self) -> "OptimizedOperator":
        """Return `T`, as PyTorch spells it."""
        return self.T

    def _scaled(self, ufunc: np.ufunc, number: Any) -> "OptimizedOperator":
        scaled = Scaled(self._operator, (ufunc, checked_scalar(number, "an operator's factor")))
        if scaled.is_faithful:
            return OptimizedOperator(scaled, self._format, self._as_csr)
        return optimize(scaled.entries(), False, self._as_csr)

    def __mul__(self, factor: Number) -> "OptimizedOperator":
        return self._scaled(np.multiply, factor)

    __rmul__ = __mul__

    def __truediv__(self, divisor: Number) -> "OptimizedOperator":
        return self._scaled(np.true_divide, divisor)

    def __pos__(self) -> "OptimizedOperator":
        return self

    def __neg__(self) -> "OptimizedOperator":
        return self * -1 if self._dtype.kind in "ifc" else (-self.to_csr()).optimize()

    def to_csr(self) -> "CSRTensor":
        """Return the entries as a canonical `CSRTensor` of their own."""
        entries = self._operator.entries()
        return self._as_csr(convert.owned(convert.canonical_csr(entries), entries))

    def __repr__(self) -> str:
        return (
            f"OptimizedOperator(shape={self._shape}, dtype={self._dtype}, format={self.format!r})"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.methodcaller("optimize"), (self.to_csr(),)


def optimize(matrix: Entries, is_hermitian: bool, as_csr: AsCsr) -> OptimizedOperator:
    """Return a snapshot in the best format.

    `as_csr` makes a `CSRTensor`. It is passed in because that class imports this module.
    """
    matrix = convert.canonical_csr(matrix)
    chosen = choose_format(matrix, Use(may_round=is_hermitian), is_hermitian)
    if chosen and not is_hermitian:
        chosen.keep_signs(matrix.values)
    form = chosen or Plain(matrix).copy()
    nbytes = chosen.nbytes if chosen else sum(array.nbytes for array in matrix.arrays())
    format = f"{form.name}, {nbytes / max(1, form.nnz):.1f} bytes per entry"
    snapshot = Snapshot.of(form)
    snapshot.may_need_levels = may_need_levels(matrix)
    return OptimizedOperator(snapshot, format, as_csr)
