"""LU with partial pivoting, for the systems on which static pivots fail.

Gilbert and Peierls, SIAM J. Sci. Stat. Comput. 9 (1988) 862-874. With the columns in a good order
for `A.T @ A`, no choice of rows can fill more than the Cholesky factor of that: George and Ng, SIAM
J. Sci. Stat. Comput. 8 (1987) 877-898.
"""

import math

import numpy as np

from jitstride._direct.factors import Factors
from jitstride._direct.numeric import cost_factor
from jitstride._direct.ordering import order
from jitstride._direct.survey import NO_SCALES, gather, numbered
from jitstride._direct.symbolic import Analysis, require_room
from jitstride._dtypes import INT32, INT64
from jitstride._entries import combine, construct, select, spgemm
from jitstride._entries.convert import canonical_csr, with_index_dtypes
from jitstride._entries.entries import Entries
from jitstride._entries.pattern import CsrPattern
from jitstride._kernels import Array, Csr, Pair
from jitstride._kernels.direct import columns
from jitstride._kernels.direct.pivots import DOUBTFUL, STAND_IN_FOR_ZERO, ZEROS
from jitstride._operators.reordered import inverse_of

_PRODUCTS_A_CALL = 100_000_000
_DENSE_ROW = 2  # times the root of the rows; a longer one would make `A.T @ A` nearly full


def _order_for_any_rows(matrix: Entries) -> Array:
    """Return the order of columns that bounds the fill, whichever rows become pivots."""
    size, lengths = matrix.shape[0], np.diff(matrix.pattern.arrays[0])
    rows = np.flatnonzero(lengths <= max(16, _DENSE_ROW * math.sqrt(size)))
    ones = select.select(matrix.with_values(np.ones(matrix.nnz)), rows, range(size))
    normal = canonical_csr(spgemm.multiply(ones.transposed(), ones))
    require_room(64 * normal.nnz)
    pattern = with_index_dtypes(normal, (INT32, INT32)).pattern.arrays
    return Analysis(pattern, order(pattern, 1)).sources.perm


def _with_room(triangle: Csr, step: int) -> Csr:
    """Return a factor that can take another column."""
    used, size = triangle.indptr.item(step), triangle.indptr.size - 1
    if used + size <= triangle.cols.size:
        return triangle
    require_room(3 * (used + size) * (4 + triangle.values.itemsize))
    cols, values = (np.empty(2 * (used + size), old.dtype) for old in triangle[1:])
    cols[:used], values[:used] = triangle.cols[:used], triangle.values[:used]
    return Csr(triangle.indptr, cols, values)


class Pivoted(Factors):
    """The factors, by columns, of a matrix that the given scales equilibrate."""

    method, replaced = "LU with partial pivoting", 0
    is_stable = True

    def __init__(self, matrix: Entries, scales: Pair) -> None:
        self._cols, size, dtype = _order_for_any_rows(matrix), matrix.shape[0], matrix.dtype
        places = canonical_csr(numbered(matrix).transposed())
        by_column = gather(matrix.values, places.arrays(), scales[::-1])
        self.scales, self.pivots = scales, np.empty(size, dtype)
        steps, visits, reached, path = np.full((4, size), -1, INT32)
        searched, cursors = np.full((2, size), -1, INT64)
        x, findings, step = np.zeros(size, dtype), np.zeros(4, INT64), 0
        state = columns.Elimination(
            self._cols, steps, self.pivots, searched, visits, x, reached, path, cursors
        )
        room = 4 * matrix.nnz + size
        lower, upper = (
            Csr(np.zeros(size + 1, INT64), np.empty(room, INT32), np.empty(room, dtype))
            for _ in range(2)
        )
        while step < size:
            lower, upper = _with_room(lower, step), _with_room(upper, step)
            step = columns.eliminate(
                by_column, state, (lower, upper), step, _PRODUCTS_A_CALL, findings
            )
        self.zeros, self.doubtful = findings.item(ZEROS), findings.item(DOUBTFUL)
        self._rows = inverse_of(steps)
        self._keep(lower, upper, steps)

    def _keep(self, lower: Csr, upper: Csr, steps: Array) -> None:
        in_l, in_u, size = lower.indptr.item(-1), upper.indptr.item(-1), steps.size
        self._lower = Csr(lower.indptr, steps[lower.cols[:in_l]], lower.values[:in_l])
        self._upper = Csr(upper.indptr, upper.cols[:in_u], upper.values[:in_u])
        self._inverses = 1 / np.where(self.pivots == 0, STAND_IN_FOR_ZERO, self.pivots)
        products = np.diff(lower.indptr) @ np.bincount(self._upper.cols, minlength=size)
        self.nnz, self.flops = in_l + in_u + 2 * size, int(products) * cost_factor(2, self.pivots)
        self.nbytes = sum(
            array.nbytes for array in (*self._lower, *self._upper, self.pivots, *self.scales)
        )

    def solve(self, b: Array, is_transposed: bool) -> Array:
        sides = [
            (self._lower, NO_SCALES.view(b.dtype), self._rows, self.scales[0]),
            (self._upper, self._inverses, self._cols, self.scales[1]),
        ]
        first, second = sides[::-1] if is_transposed else sides
        with np.errstate(all="ignore"):
            block = (b.reshape(len(b), -1) * first[3][:, None])[first[2]]
            columns.substitute(*first[:2], True, not is_transposed, block)
            columns.substitute(*second[:2], False, not is_transposed, block)
            (x := np.empty_like(block))[second[2]] = block
            return (x * second[3][:, None]).reshape(b.shape)

    def orders(self) -> Pair:
        return self._rows, self._cols

    def _triangle(self, columns: Csr, diagonal: Array) -> Entries:
        (indptr, rows, values), shape = columns, (self._cols.size, self._cols.size)
        strict = Entries(CsrPattern(indptr, rows, shape, False), values).transposed()
        own = construct.from_diagonals({0: diagonal}, shape, values.dtype)
        return combine.add(strict, own, subtracts=False)

    def lower(self) -> Entries:
        return self._triangle(self._lower, np.ones(1))

    def upper(self) -> Entries:
        return self._triangle(self._upper, self.pivots)
