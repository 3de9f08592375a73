"""Sparse matrices as operators."""

import abc
from typing import Any

import numpy as np

from jitstride._arrays import owner_of
from jitstride._entries import convert, values
from jitstride._entries.diagonal import diagonal_of
from jitstride._entries.entries import Entries
from jitstride._kernels import Array
from jitstride._operator import Operator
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
        """Return the transpose, which shares this operator's memory."""

    def conjugated(self) -> "SparseOperator":
        """Return the complex conjugate, which shares this operator's memory."""
        return _Conjugate(self) if self.dtype.kind == "c" else self

    def adjoint(self) -> "SparseOperator":
        return self.transposed().conjugated()

    def diagonal(self, shift: int = 0) -> Array:
        return diagonal_of(self.entries(), shift)


class EntriesOperator(SparseOperator):
    """Multiplies by the entries as they are stored, so it sees later writes to their values."""

    def __init__(self, entries: Entries) -> None:
        self._entries, (self._pattern, self._values) = entries, entries
        self.shape, self.dtype, self.nnz = entries.shape, entries.dtype, entries.nnz
        self._owner = owner_of(self._values)

    @property
    def nbytes(self) -> int:
        return self._pattern.nbytes + self._values.nbytes

    def entries(self) -> Entries:
        return self._entries

    def transposed(self) -> SparseOperator:
        return EntriesOperator(self._entries.transposed())

    def apply(self, x: Array, y: Array, alpha: Any, beta: Any) -> None:
        if y.dtype is self.dtype:
            self._pattern.multiply(self._values, x, y, alpha, beta)
        else:
            pattern, values = convert.ready_to_promote(self._entries, y.dtype)
            pattern.multiply(values, x, y, alpha, beta)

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
        self._base.apply(x, y, alpha.conjugate(), beta.conjugate())
        values.apply(np.conjugate, y, out=y)

    def reads(self, array: Array) -> bool:
        return self._base.reads(array)
