"""The arithmetic operators of sparse tensors."""

from typing import Any, Self

import numpy as np

from jitstride._arrays import as_ndarray
from jitstride._kernels import Array
from jitstride._sparse import combine, convert
from jitstride._sparse.arrays import DType, value_array, value_dtype
from jitstride._sparse.pattern import CooPattern, CsrPattern, Pattern
from jitstride._sparse.products import Multipliable, checked_scalar, like, scaled


class SparseOperand(Multipliable):
    """Anything that can stand on either side of a sparse `+`, `-` or `@`."""

    def _tensor(self) -> "SparseArithmetic":
        """Return a tensor that holds these entries."""
        raise NotImplementedError

    def _times_matrix(self, other: Multipliable) -> Any:
        if not isinstance(other, SparseOperand):
            return NotImplemented
        if self._matrix_shape("a product")[1] != other._matrix_shape("a product")[0]:
            raise ValueError(f"cannot multiply matrices of shapes {self._shape} and {other._shape}")
        left, right = self._tensor(), other._tensor()
        arrays = (*left._canonical_arrays(), *right._canonical_arrays())
        return left._trusted(*combine.multiply_compressed(*arrays))


class SparseArithmetic(SparseOperand):
    """Sums, scalings and sparse products of a pattern with values."""

    _pattern: Pattern
    _values: Array

    @classmethod
    def _trusted(cls, pattern: Pattern, values: Array) -> Any:
        raise NotImplementedError

    def toarray(self) -> Array:
        raise NotImplementedError

    def _tensor(self) -> "SparseArithmetic":
        return self

    def _canonical_arrays(self) -> tuple[CsrPattern, Array]:
        """Return canonical CSR, which may be this tensor's own arrays."""
        if isinstance(self._pattern, CsrPattern) and self._pattern.is_canonical:
            return self._pattern, self._values
        return convert.canonical_csr(self._pattern, self._values)

    def _add_sparse(self, other: Any, alpha: Any = 1, beta: Any = 1, negate: bool = False) -> Self:
        """Return `alpha * self + beta * other`, or their difference, in this tensor's format."""
        if not isinstance(other, SparseOperand):
            raise TypeError(f"expected a sparse tensor to add, got {type(other).__name__}")
        if self._matrix_shape("a sum") != other._shape:
            raise ValueError(f"cannot add matrices of shapes {self._shape} and {other._shape}")
        is_coo = isinstance(self._pattern, CooPattern)
        patterns: list[Any] = []
        terms = []
        for tensor, factor, name in ((self, alpha, "alpha"), (other._tensor(), beta, "beta")):
            if is_coo:
                pattern, values = convert.without_duplicates(tensor._pattern, tensor._values)
            else:
                pattern, values = tensor._canonical_arrays()
            patterns.append(pattern.triplets() if is_coo else pattern)
            terms.append(scaled(checked_scalar(factor, name), values))
        dtype = value_dtype(np.result_type(*terms), "the sum")
        first, second = (term.astype(dtype, copy=False) for term in terms)
        add = combine.add_triplets if is_coo else combine.add_compressed
        return self._trusted(*add(patterns[0], first, patterns[1], -second if negate else second))

    def _with_dense(self, operation: np.ufunc, other: Any, reflected: bool = False) -> Any:
        operands = self.toarray(), as_ndarray(other, "the dense operand")
        return like(other, operation(*operands[:: -1 if reflected else 1]))

    def __add__(self, other: Any) -> Any:
        if isinstance(other, SparseOperand):
            return self._add_sparse(other)
        return self._with_dense(np.add, other)

    def __radd__(self, other: Any) -> Any:
        return self + other

    def __sub__(self, other: Any) -> Any:
        if isinstance(other, SparseOperand):
            return self._add_sparse(other, negate=True)
        return self._with_dense(np.subtract, other)

    def __rsub__(self, other: Any) -> Any:
        if isinstance(other, SparseOperand):
            return other._tensor() - self
        return self._with_dense(np.subtract, other, reflected=True)

    def __neg__(self) -> Self:
        return self._trusted(self._pattern, -self._values)

    def _scale(self, operation: np.ufunc, other: Any) -> Self:
        """Apply `operation` between each stored value and a scalar or a broadcast array."""
        if isinstance(other, Multipliable):
            raise TypeError("* and / take a scalar or a dense operand; @ is the matrix product")
        factor = other if type(other) in (int, float, complex) else as_ndarray(other, "the operand")
        no_factors = factor if np.ndim(factor) == 0 else np.empty(0, factor.dtype)
        dtype: DType = operation(np.empty(0, self._dtype), no_factors).dtype
        pattern, values = convert.ready_to_promote(self._pattern, self._values, dtype)
        if np.ndim(factor):
            factor = _at_entries(factor, pattern, self._shape)
        return self._trusted(pattern, value_array(operation(values, factor), values.shape, False))

    def __mul__(self, other: Any) -> Self:
        return self._scale(np.multiply, other)

    def __rmul__(self, other: Any) -> Self:
        return self._scale(np.multiply, other)

    def __truediv__(self, other: Any) -> Self:
        return self._scale(np.true_divide, other)


def _at_entries(dense: Array, pattern: Pattern, shape: tuple[int, ...]) -> Array:
    """Return what an array, broadcast to `shape`, holds at each entry."""
    padded = (1,) * (len(shape) - dense.ndim) + dense.shape
    if len(padded) != len(shape) or any(
        n not in (1, m) for n, m in zip(padded, shape, strict=True)
    ):
        raise ValueError(f"an operand of shape {dense.shape} does not broadcast to shape {shape}")
    rows = 0 if padded[0] == 1 else pattern.triplets().rows
    return dense.reshape(padded)[rows, 0 if padded[1] == 1 else pattern.cols]
