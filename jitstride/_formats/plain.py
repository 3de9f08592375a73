"""Plain CSR, for matrices that no other format would speed up."""

from typing import Any

from jitstride._copy import gathered
from jitstride._entries.entries import Entries
from jitstride._formats.format import Format, Triplets
from jitstride._kernels import Array


class Plain(Format):
    """The pattern, shared, with a copy of the values."""

    name = "csr"

    def __init__(self, matrix: Entries) -> None:
        super().__init__(*matrix)
        self._plain = self._own = matrix.with_values(gathered(matrix.values))
        self.own_bytes = sum(array.nbytes for array in matrix.arrays())

    @property
    def nbytes(self) -> int:
        return self._own.pattern.nbytes + self._own.values.nbytes

    def multiply(self, x: Array, y: Array, alpha: Any, beta: Any) -> None:
        self._own.pattern.multiply(self._own.values, x, y, alpha, beta)

    def triplets(self) -> Triplets:
        return *self._own.pattern.triplets().arrays, self._own.values
