"""`A - ones * means^T`, the matrix of a principal component analysis, which is never formed."""

from typing import Any

import numpy as np

from jitstride._dtypes import INT64, DType, index_dtype
from jitstride._entries import combine, reduce, values
from jitstride._entries.convert import canonical_csr
from jitstride._entries.entries import Entries
from jitstride._entries.pattern import CsrPattern
from jitstride._kernels import Array, vector
from jitstride._operators import tall
from jitstride._operators.foreign import Dense
from jitstride._operators.operator import Chooser, Operator
from jitstride._operators.space import Space
from jitstride._operators.sparse import Plain, SparseOperator
from jitstride._passes import converted
from jitstride._passes.vectors import scale_into, unscaled_room

_SAMPLED_ROWS = 9
_NARROW_SPREAD = 0.01  # of the mean


class LessRankOne(Operator):
    """`base - outer(left, conj(right))`."""

    def __init__(self, base: Operator, left: Array, right: Array) -> None:
        self.base, self.left, self.right = base, left, right
        self.shape, self.dtype = base.shape, left.dtype
        self._spaces = Space(left.size, left.dtype), Space(right.size, right.dtype)

    def apply(self, x: Array, y: Array, alpha: Any, beta: Any) -> None:
        product, (space, domain) = unscaled_room(y, beta), self._spaces
        if x.ndim == 1:
            self.base.apply(x, product, 1.0, 0.0)
            space.run(vector.scale_and_add, -domain.dot(self.right, x), self.left, 1.0, product)
        else:
            self.base.apply_block(x, product, 1.0, 0.0)
            tall.combine(self.left[:, None], -tall.gram(self.right[:, None], x), product, adds=True)
        scale_into(y, product, alpha, beta)

    apply_block = apply

    def adjoint(self) -> Operator:
        return LessRankOne(self.base.adjoint(), self.right, self.left)

    def prepared(self, dtype: DType) -> Operator:
        return LessRankOne(self.base.prepared(dtype), self.left, self.right)

    def with_formats(self, choose: Chooser) -> Operator:
        return LessRankOne(self.base.with_formats(choose), self.left, self.right)


def _offsets(cols: Array, items: Array, means: Array) -> tuple[Array, Array]:
    """Return the columns that are nearly constant in a sample of rows, and an item of each."""
    is_near = (abs(items - means[cols]) < _NARROW_SPREAD * abs(means[cols])) & np.isfinite(items)
    columns, firsts, counts = np.unique(cols[is_near], return_index=True, return_counts=True)
    is_offset = 2 * counts > _SAMPLED_ROWS
    return columns[is_offset], items[is_near][firsts[is_offset]]


def _signed(items: Array) -> Array:
    return converted(items, INT64) if items.dtype.kind in "biu" else items


def _without_offsets(matrix: Operator, means: Array) -> Operator:
    """Subtract a typical entry from each column whose mean dwarfs its spread, as a date's does.

    Such a mean would cancel only after each product, and leave its rounding errors there. The
    column is nearly full, so this adds few entries, and the differences are exact.
    """
    height, width = matrix.shape
    rows = np.linspace(0, height - 1, _SAMPLED_ROWS).astype(int)
    if isinstance(matrix, Dense):
        sample = matrix.array[rows].ravel()
        columns, offsets = _offsets(np.tile(np.arange(width), rows.size), sample, means)
        if not columns.size:
            return matrix
        (shifts := np.zeros(width, offsets.dtype))[columns] = offsets
        return Dense(_signed(matrix.array) - _signed(shifts), "A")
    if not isinstance(matrix, SparseOperator):
        return matrix
    entries = canonical_csr(matrix.entries())
    indptr, cols = entries.pattern.arrays
    sample = np.concatenate([np.arange(*indptr[row : row + 2]) for row in rows])
    columns, offsets = _offsets(cols[sample], entries.values[sample], means)
    if not columns.size:
        return matrix
    indices = np.arange(height + 1) * columns.size, np.tile(columns, height)
    index = index_dtype(max(width, indices[1].size))
    pattern = CsrPattern(indices[0].astype(index), indices[1].astype(index), matrix.shape, True)
    filled = Entries(pattern, np.tile(_signed(offsets), height))
    return Plain(combine.add(entries.with_values(_signed(entries.values)), filled, subtracts=True))


def _column_means(matrix: Operator, ones: Array) -> Array:
    if isinstance(matrix, SparseOperator):
        return reduce.means(matrix.entries(), 0, ones.dtype)
    matrix.adjoint().apply(ones, means := np.empty(matrix.shape[1], ones.dtype), 1 / ones.size, 0.0)
    return values.apply(np.conjugate, means)


def centred(matrix: Operator, dtype: DType) -> LessRankOne:
    """Return a matrix whose columns have lost their means."""
    means = _column_means(matrix, ones := np.ones(matrix.shape[0], dtype))
    with np.errstate(all="ignore"):  # the first product reports NaN and infinity
        shifted = _without_offsets(matrix, means)
    if shifted is not matrix:
        means = _column_means(shifted, ones)
    return LessRankOne(shifted, ones, values.apply(np.conjugate, means))
