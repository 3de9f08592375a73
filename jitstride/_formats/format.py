"""What every tuned format shares. A format itself only multiplies vectors and walks its entries."""

import abc
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from jitstride._copy import copy_into, gathered
from jitstride._entries.convert import canonical_csr
from jitstride._entries.diagonal import diagonal_length
from jitstride._entries.entries import Entries
from jitstride._entries.pattern import CooPattern, Pattern
from jitstride._entries.product import SparseOperator
from jitstride._entries.scatter import scale_into, unscaled_room
from jitstride._formats.piece import Piece
from jitstride._kernels import Array


def by_columns(multiply: Callable[..., None], x: Array, y: Array, alpha: Any, beta: Any) -> None:
    """Apply a product of vectors to a vector, or to each column of a block."""
    if x.ndim == 1:
        multiply(x, y, alpha, beta)
        return
    results = np.empty(y.shape[::-1], y.dtype) if beta == 0 else gathered(y.T)
    for column, result in zip(gathered(x.T), results, strict=True):
        multiply(column, result, alpha, beta)
    copy_into(y, results.T)


class Format(SparseOperator):
    """A snapshot of a matrix. All products run in the format: nothing keeps a second copy."""

    name: str
    own_bytes: int
    pieces: list[Piece]

    def __init__(self, pattern: Pattern, values: Array) -> None:
        self.shape, self.dtype, self.nnz = pattern.shape, values.dtype, pattern.nnz

    @abc.abstractmethod
    def multiply(self, x: Array, y: Array, alpha: Any, beta: Any) -> None:
        """Do what `apply` does, for vectors."""

    def multiply_by_walking(
        self, is_transposed: bool, x: Array, y: Array, alpha: Any, beta: Any
    ) -> None:
        """Multiply a vector by the matrix or its transpose, one entry at a time."""
        product = unscaled_room(y, beta)
        for number, piece in enumerate(self.pieces):
            piece.add_product(is_transposed, x, product, clears=number == 0)
        scale_into(y, product, alpha, beta)

    @property
    def nbytes(self) -> int:
        return self.own_bytes

    def entries(self) -> Entries:
        rows, cols = np.empty((2, self.nnz), np.int32)
        values, start = np.empty(self.nnz, self.dtype), 0
        for piece in self.pieces:
            start = piece.list_entries(start, (rows, cols, values))
        return canonical_csr(Entries(CooPattern(rows, cols, self.shape), values))

    def diagonal(self, shift: int = 0) -> Array:
        result = np.zeros(diagonal_length(self.shape, shift), self.dtype)
        for piece in self.pieces if result.size else ():
            piece.copy_diagonal(shift, result)
        return result

    def apply(self, x: Array, y: Array, alpha: Any, beta: Any) -> None:
        by_columns(self.multiply, x, y, alpha, beta)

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

    def diagonal(self, shift: int = 0) -> Array:
        return self._base.diagonal(-shift)

    def transposed(self) -> SparseOperator:
        return self._base

    def apply(self, x: Array, y: Array, alpha: Any, beta: Any) -> None:
        by_columns(functools.partial(self._base.multiply_by_walking, True), x, y, alpha, beta)
