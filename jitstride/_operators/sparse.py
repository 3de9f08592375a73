"""Sparse matrices as operators."""

import abc
import cmath
from typing import Any

import numpy as np

from jitstride._arrays import owner_of
from jitstride._dtypes import DType, kernel_scalars, real_dtype
from jitstride._entries import convert, values
from jitstride._entries.convert import canonical_csr
from jitstride._entries.diagonal import diagonal_of
from jitstride._entries.entries import Entries
from jitstride._entries.product import multiply
from jitstride._kernels import Array
from jitstride._operators.operator import Chooser, Operator
from jitstride._passes import converted, gathered
from jitstride._runtime.lazy import on_demand
from jitstride._runtime.scratch import scratch


class SparseOperator(Operator):
    """An operator whose entries can be listed."""

    nnz: int

    @property
    @abc.abstractmethod
    def nbytes(self) -> int:
        """The bytes that it holds."""

    @abc.abstractmethod
    def entries(self) -> Entries:
        """Return the entries, which may be its own memory."""

    @abc.abstractmethod
    def transposed(self) -> "SparseOperator":
        """Return the transpose, without copying anything yet."""

    def conjugated(self) -> "SparseOperator":
        """Return the complex conjugate, which shares this operator's memory."""
        return _Conjugate(self) if self.dtype.kind == "c" else self

    def adjoint(self) -> "SparseOperator":
        return self.transposed().conjugated()

    def diagonal(self, shift: int = 0) -> Array:
        return diagonal_of(self.entries(), shift)


class Plain(SparseOperator):
    """Multiplies by the entries as they are stored, so it sees later writes to their values."""

    name, is_hermitian, block_bytes = "csr", False, np.inf

    def __init__(self, entries: Entries) -> None:
        self._entries = self._pattern, self._values = pattern, items = entries
        self.shape, self.dtype, self.nnz = pattern.shape, items.dtype, pattern.nnz

    @on_demand
    def _owner(self) -> Array | None:
        return owner_of(self._values)

    @property
    def nbytes(self) -> int:
        return self._pattern.nbytes + self._values.nbytes

    def entries(self) -> Entries:
        return self._entries

    def transposed(self) -> SparseOperator:
        return Plain(self._entries.transposed())

    def apply(self, x: Array, y: Array, alpha: Any, beta: Any) -> None:
        if y.dtype is self.dtype:
            multiply(self._pattern, self._values, x, y, alpha, beta)
        else:
            multiply(*convert.ready_to_promote(self._entries, y.dtype), x, y, alpha, beta)

    apply_block = apply

    def prepared(self, dtype: DType) -> "Plain":
        if (summed := canonical_csr(given := self._entries)) is given:
            return self
        # A product takes each duplicate as a term, in the precision of the vector.
        wide = np.promote_types(given.dtype, real_dtype(dtype))
        if summed.nnz < given.nnz and given.dtype.kind in "fc" and wide != given.dtype:
            summed = canonical_csr(given.with_values(converted(given.values, wide)))
        return Plain(summed)

    def with_formats(self, choose: Chooser) -> Operator:
        return choose(self)

    def copy(self) -> "Plain":
        """Return the same matrix, which no later write reaches."""
        return Plain(Entries(self._pattern.owned(), gathered(self._values)))

    def reads(self, array: Array) -> bool:
        if self._owner is not None and array.flags.owndata:  # quicker than comparing addresses
            if array is self._owner:
                return True
        elif np.may_share_memory(array, self._values):
            return True
        # Only an integer array can be an index array that was shared with copy=False.
        return array.dtype.kind == "i" and any(
            np.may_share_memory(array, indices) for indices in self._pattern.arrays
        )


class _Conjugate(SparseOperator):
    def __init__(self, base: SparseOperator) -> None:
        self._base = base
        self.shape, self.dtype, self.nnz = base.shape, base.dtype, base.nnz

    @property
    def nbytes(self) -> int:
        return self._base.nbytes

    def entries(self) -> Entries:
        return values.conjugated(self._base.entries())

    def transposed(self) -> SparseOperator:
        return _Conjugate(self._base.transposed())

    def conjugated(self) -> SparseOperator:
        return self._base

    def apply(self, x: Array, y: Array, alpha: Any, beta: Any) -> None:
        if beta != 0:
            values.apply(np.conjugate, y, out=y)
        x = values.apply(np.conjugate, x, out=scratch(self, x.shape, x.dtype))
        self._base.apply_to(x, y, alpha.conjugate(), beta.conjugate())
        values.apply(np.conjugate, y, out=y)

    apply_block = apply

    def prepared(self, dtype: DType) -> Operator:
        return Plain(self.entries()).prepared(dtype) if isinstance(self._base, Plain) else self

    def reads(self, array: Array) -> bool:
        return self._base.reads(array)


class Scaled(SparseOperator):
    """A matrix times or over some numbers, which are applied to its products and not to its
    entries.

    `is_faithful` says that this gives what scaling the entries would.
    """

    _base: SparseOperator
    _steps: tuple[tuple[np.ufunc, Any], ...]

    def __init__(self, base: SparseOperator, *steps: tuple[np.ufunc, Any]) -> None:
        if isinstance(base, Scaled):
            steps, base = base._steps + steps, base._base
        self._base, self._steps = base, steps
        self.shape, self.nnz = base.shape, base.nnz
        with np.errstate(all="ignore"):
            one = self._scaled(np.ones(1, base.dtype))
            self.dtype, self._factor = one.dtype, self._scaled(np.ones(1, complex)).item()
        # It would not if the scaled entries wrapped around, underflowed or overflowed.
        self.is_faithful = (
            bool(
                self.dtype.char in "fdFD" and cmath.isclose(one.item(), self._factor, rel_tol=1e-5)
            )
            and 0 < abs(self._factor) < np.inf
        )

    @property
    def nbytes(self) -> int:
        return self._base.nbytes

    def _scaled(self, items: Array) -> Array:
        for ufunc, number in self._steps:
            items = values.apply(ufunc, items, number)
        return items

    def entries(self) -> Entries:
        entries = self._base.entries()
        return entries.with_values(self._scaled(entries.values))

    def diagonal(self, shift: int = 0) -> Array:
        return self._scaled(self._base.diagonal(shift))

    def transposed(self) -> SparseOperator:
        return Scaled(self._base.transposed(), *self._steps)

    def apply(self, x: Array, y: Array, alpha: Any, beta: Any) -> None:
        self._base.apply_to(x, y, *kernel_scalars(y.dtype, alpha * self._factor, beta))

    apply_block = apply
