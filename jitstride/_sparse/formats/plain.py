"""Plain CSR, for matrices that no other format would speed up."""

from typing import Any

from jitstride._copy import gathered
from jitstride._kernels import Array
from jitstride._sparse.formats.model import Triplets
from jitstride._sparse.pattern import CsrPattern


class Plain:
    """The pattern, shared, with a copy of the values."""

    name = "csr"

    def __init__(self, pattern: CsrPattern, values: Array) -> None:
        self.pattern, self.values = pattern, gathered(values)
        self.nbytes = pattern.indptr.nbytes + pattern.cols.nbytes + values.nbytes

    def multiply(self, x: Array, y: Array, alpha: Any, beta: Any) -> None:
        self.pattern.multiply(self.values, x, y, alpha, beta)

    def triplets(self) -> Triplets:
        return self.pattern.triplets().rows, self.pattern.cols, self.values
