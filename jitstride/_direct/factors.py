"""`Factors`, the interface of every numeric factorisation, and what follows from it."""

import abc

import numpy as np

from jitstride._entries import values
from jitstride._entries.convert import canonical_csr
from jitstride._entries.diagonal import diagonal_of, try_set_diagonal
from jitstride._entries.entries import Entries
from jitstride._entries.filter import without_zeros
from jitstride._kernels import Array, Pair
from jitstride._kernels.direct.export import count_cycles
from jitstride._operators.reordered import inverse_of


class Factors(abc.ABC):
    """`S[rows][:, cols] = L U`, up to rounding and replaced pivots, where S is A with its lines
    scaled.

    Attributes:
        is_stable: Whether the method is backward stable, so that no other would do better.
        scales: Multiply A's rows and its columns. Either may be empty, for all ones.
        pivots: The products of the diagonals of L and U.
        replaced: How many pivots were changed because they were too small to divide by.
        zeros: How many were exactly 0, with no other candidate. The solves take a tiny one instead.
        doubtful: How many are so small that they may be mere rounding errors.
    """

    method: str
    is_stable = False
    scales: Pair
    pivots: Array
    replaced: int
    zeros: int
    doubtful: int
    nnz: int  # of L and U together
    flops: int
    nbytes: int

    @abc.abstractmethod
    def solve(self, b: Array, is_transposed: bool) -> Array:
        """Solve with A or its transpose, for a vector or a C-ordered block whose width is a
        multiple of 8."""

    @abc.abstractmethod
    def orders(self) -> Pair:
        """Return `rows` and `cols`."""

    @abc.abstractmethod
    def lower(self) -> Entries:
        """Return L with its diagonal, in any format."""

    @abc.abstractmethod
    def upper(self) -> Entries:
        """Return U, likewise."""

    def _sizes(self) -> list[Array]:
        """Return the factors that undo the scaling of the rows and the columns, in their order."""
        pairs = zip(self.scales, self.orders(), strict=True)
        return [
            1 / scales[order] if scales.size else np.ones(order.size) for scales, order in pairs
        ]

    def unscaled_lower(self) -> Entries:
        """Return L of A itself as canonical CSR, with ones on its diagonal."""
        by_row, _ = self._sizes()
        lower = values.with_dense(np.multiply, canonical_csr(self.lower()), by_row[:, None])
        lower = values.with_dense(np.divide, lower, diagonal := diagonal_of(lower, 0))
        try_set_diagonal(lower, np.ones_like(diagonal), 0)
        return without_zeros(lower)

    def unscaled_upper(self) -> Entries:
        """Return the U that goes with it."""
        by_row, by_col = self._sizes()
        diagonal = diagonal_of(self.lower(), 0) * by_row
        upper = values.with_dense(np.multiply, canonical_csr(self.upper()), diagonal[:, None])
        return without_zeros(values.with_dense(np.multiply, upper, by_col))

    def slogdet(self) -> tuple[complex, float]:
        """Return the sign and the logarithm of the absolute value of A's determinant."""
        if self.zeros:
            return 0.0, -np.inf
        rows, cols = self.orders()
        is_odd = (rows.size - count_cycles(inverse_of(cols)[rows])) % 2
        sizes = values.apply(np.absolute, self.pivots)
        sign = np.prod(values.apply(np.divide, self.pivots, sizes)) * (-1 if is_odd else 1)
        logarithm = np.log(sizes).sum()
        for scales in self.scales:
            sign, logarithm = sign * np.prod(np.sign(scales)), logarithm - np.log(abs(scales)).sum()
        return sign / abs(sign), logarithm
