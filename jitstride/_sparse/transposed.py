"""`A.T` and `A.H`: views that multiply without moving any entry."""

import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from jitstride._arrays import checked_output
from jitstride._kernels import Array
from jitstride._sparse.arithmetic import SparseArithmetic, SparseOperand
from jitstride._sparse.convert import canonical_csr
from jitstride._sparse.optimized import OptimizedOperator
from jitstride._strided.copying import assign
from jitstride._strided.tensor import wrap

if TYPE_CHECKING:
    from jitstride._sparse.csr import CSRTensor


class TransposedView(SparseOperand):
    """The transpose or conjugate of a sparse tensor. It sees later writes to the values."""

    def __init__(self, base: SparseArithmetic, transposed: bool, conjugated: bool) -> None:
        self._base, self._transposed, self._conjugated = base, transposed, conjugated
        self._shape = base._matrix_shape("a transpose")[:: -1 if transposed else 1]
        self._dtype = base.dtype

    def _flipped(self, conjugated: bool) -> Any:
        if self._transposed and not conjugated:
            return self._base
        return TransposedView(self._base, not self._transposed, conjugated)

    @property
    def T(self) -> Any:
        """The transpose of this view."""
        return self._flipped(self._conjugated)

    @property
    def H(self) -> Any:
        """The conjugate transpose of this view."""
        return self._flipped(self._dtype.kind == "c" and not self._conjugated)

    def _multiply(self, x: Array, y: Array, alpha: Any, beta: Any, transposed: bool) -> None:
        transposed ^= self._transposed
        if not self._conjugated:
            self._base._multiply(x, y, alpha, beta, transposed)
            return
        conjugate = y.conj() if beta != 0 else y
        self._base._multiply(x.conj(), conjugate, alpha.conjugate(), beta.conjugate(), transposed)
        np.conjugate(conjugate, out=y)

    def _reads(self, array: Array) -> bool:
        return self._base._reads(array)

    def _entries(self) -> tuple[Any, Array]:
        pattern, values = self._base._pattern, self._base._values
        return (
            pattern.triplets().transposed() if self._transposed else pattern,
            values.conj() if self._conjugated else values,
        )

    def _tensor(self) -> SparseArithmetic:
        return self.to_csr()

    def to_csr(self) -> "CSRTensor":
        """Return the entries as a canonical `CSRTensor` of their own."""
        return self._base._trusted(*canonical_csr(*self._entries()))

    def toarray(self) -> Array:
        """Return the dense ndarray."""
        return self._base._trusted(*self._entries()).toarray()

    def to_dense(self, out: Any = None) -> Any:
        """Return the dense `Tensor`, or write it to `out` and return that."""
        if out is None:
            return wrap(self.toarray())
        assign(checked_output(out, self._shape, self._dtype), self.toarray())
        return out

    def optimize(self) -> OptimizedOperator:
        """Return a snapshot in the format that multiplies vectors fastest."""
        return self.to_csr().optimize()

    def _path(self) -> list[str]:
        if self._transposed:
            return ["H" if self._conjugated else "T"]
        return ["H", "T"]

    def __repr__(self) -> str:
        return ".".join([repr(self._base), *self._path()])

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.attrgetter(".".join(self._path())), (self._base,)
