"""What every tuned format shares. A format itself only multiplies vectors and lists its entries."""

import abc
from collections.abc import Iterable
from typing import Any

import numpy as np

from jitstride._entries.convert import canonical_csr
from jitstride._entries.entries import Entries
from jitstride._entries.pattern import CooPattern, Pattern
from jitstride._entries.product import SparseOperator
from jitstride._kernels import Array

Triplets = tuple[Array, Array, Array]


class Format(SparseOperator):
    """A snapshot of a matrix. Transposed and block products rebuild plain CSR, and keep it."""

    name: str
    own_bytes: int

    def __init__(self, pattern: Pattern, values: Array) -> None:
        self.shape, self.dtype, self.nnz = pattern.shape, values.dtype, pattern.nnz
        self._plain: Entries | None = None

    @abc.abstractmethod
    def multiply(self, x: Array, y: Array, alpha: Any, beta: Any) -> None:
        """Do what `apply` does, for vectors."""

    @abc.abstractmethod
    def triplets(self) -> Triplets:
        """Return the rows, columns and values, in any order."""

    @property
    def nbytes(self) -> int:
        plain = self._plain
        return self.own_bytes + (plain.pattern.nbytes + plain.values.nbytes if plain else 0)

    def entries(self) -> Entries:
        if self._plain:
            return self._plain
        rows, cols, values = self.triplets()
        return canonical_csr(Entries(CooPattern(rows, cols, self.shape), values))

    def kept_entries(self) -> Entries:
        """Return the entries, for a product that the format does not offer."""
        self._plain = self.entries()
        return self._plain

    def apply(self, x: Array, y: Array, alpha: Any, beta: Any) -> None:
        if x.ndim == 1:
            self.multiply(x, y, alpha, beta)
        else:
            pattern, values = self.kept_entries()
            pattern.multiply(values, x, y, alpha, beta)

    def transposed(self) -> SparseOperator:
        return _Transposed(self)


class _Transposed(SparseOperator):
    def __init__(self, base: Format) -> None:
        self._base = base
        self.shape, self.dtype, self.nnz = base.shape[::-1], base.dtype, base.nnz

    @property
    def nbytes(self) -> int:
        return self._base.nbytes

    def entries(self) -> Entries:
        return self._base.entries().transposed()

    def transposed(self) -> SparseOperator:
        return self._base

    def apply(self, x: Array, y: Array, alpha: Any, beta: Any) -> None:
        pattern, values = self._base.kept_entries().transposed()
        pattern.multiply(values, x, y, alpha, beta)


def joined(parts: Iterable[Triplets]) -> Triplets:
    """Return the entries of several parts together."""
    rows, cols, values = map(np.concatenate, zip(*parts, strict=True))
    return rows, cols, values
