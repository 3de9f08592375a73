"""The rules of sparse arithmetic: which operands go together, and what comes out."""

import operator
from typing import Any

import numpy as np

from jitstride._arrays import as_ndarray, checked_scalar
from jitstride._dtypes import DType, is_neutral, value_dtype
from jitstride._entries import combine, convert, spgemm, values
from jitstride._entries.dense import from_dense, to_dense
from jitstride._entries.entries import Entries
from jitstride._entries.filter import Comparison, keep_nonzero, where_true
from jitstride._entries.sampled import sampled_product
from jitstride._exchange.scipy import is_scipy_matrix
from jitstride._passes import converted
from jitstride._passes.choice import SLOW_FROM_ITEMS
from jitstride._passes.forms import planner
from jitstride._sparse.linear import entries_of, is_sparse
from jitstride._sparse.products import like
from jitstride._strided.compute import pointwise

_WEAK_NUMBERS = int, float, complex
_SYMBOLS: dict[Comparison, str] = {
    operator.lt: "<",
    operator.le: "<=",
    operator.gt: ">",
    operator.ge: ">=",
    operator.eq: "==",
    operator.ne: "!=",
}
_UFUNCS: dict[Any, np.ufunc] = {
    operator.lt: np.less,
    operator.le: np.less_equal,
    operator.gt: np.greater,
    operator.ge: np.greater_equal,
    operator.eq: np.equal,
    operator.ne: np.not_equal,
}
# What `ndarray <op> A` calls, and the method of A that stands for it.
REFLECTED_UFUNCS: dict[np.ufunc, str] = {
    np.add: "__radd__",
    np.subtract: "__rsub__",
    np.multiply: "__rmul__",
    np.matmul: "__rmatmul__",
    np.less: "__gt__",
    np.less_equal: "__ge__",
    np.greater: "__lt__",
    np.greater_equal: "__le__",
    np.equal: "__eq__",
    np.not_equal: "__ne__",
}


def starts_a_sum(operand: Any) -> bool:
    """Return whether this is the integer 0, from which `sum` and `total += A` start."""
    is_integer = type(operand) is int or isinstance(operand, np.integer)
    return is_integer and bool(operand == 0)


def with_dense(operation: Any, matrix: Entries, other: Any, reflected: bool = False) -> Any:
    """Return the dense result of an operation with a dense operand."""
    dense = as_ndarray(other, "the dense operand")
    own = to_dense(matrix)
    ufunc = _UFUNCS.get(operation, operation)
    if own.size < SLOW_FROM_ITEMS:
        return like(other, operation(dense, own) if reflected else operation(own, dense))
    is_in_place = operation in (np.add, np.subtract) and not reflected
    if is_in_place and (dense.shape, dense.dtype) == (own.shape, own.dtype):
        pointwise.update(ufunc, own, dense)
        return like(other, own)
    operands = (dense, own) if reflected else (own, dense)
    return like(other, pointwise.apply(ufunc, operation, *operands))


def dense_factor(other: Any) -> Any:
    """Return a Python number as it is, and any other factor as an ndarray."""
    if type(other) in _WEAK_NUMBERS:
        return other
    if is_sparse(other):
        raise TypeError("a sparse matrix can be scaled only by a scalar or a dense operand")
    return as_ndarray(other, "the operand")


def scale(ufunc: np.ufunc, matrix: Entries, other: Any) -> Entries:
    """Apply a ufunc, linear in the values, to each of them and a scalar or a broadcast array."""
    factor = dense_factor(other)
    if (dtype := matrix.values.dtype).kind in "biu" or type(factor) is np.ndarray:
        matrix = convert.ready_to_promote(matrix, values.result_dtype(ufunc, dtype, factor))
    if type(factor) is np.ndarray and factor.ndim:
        return values.with_dense(ufunc, matrix, factor)
    return matrix.with_values(values.apply(ufunc, matrix.values, factor))


def scaled(matrix: Entries, factor: Any) -> Entries:
    """Return `factor * matrix` with duplicates summed first, or the matrix for a factor of 1."""
    if is_neutral(factor):
        return matrix
    return scale(np.multiply, convert.without_duplicates(matrix), factor)


def add(a: Entries, b: Entries, subtracts: bool, as_coo: bool) -> Entries:
    """Return the canonical sum or difference."""
    if a.shape != b.shape:
        raise ValueError(f"cannot add matrices of shapes {a.shape} and {b.shape}")
    return (combine.add_triplets if as_coo else combine.add)(a, b, subtracts)


def at_least(matrix: Entries, threshold: Any) -> Entries:
    """Return the entries whose magnitude is not below a threshold."""
    if not (threshold := checked_scalar(threshold, "thresh")):
        return matrix
    # As floats, because the most negative integer has no absolute value of its own type.
    inexact = (
        matrix.values if matrix.dtype.kind in "fc" else converted(matrix.values, np.dtype(float))
    )
    is_small = values.apply(np.less, values.apply(np.absolute, inexact), threshold)
    return keep_nonzero(matrix, values.apply(np.logical_not, is_small, out=is_small))


def intersect(a: Entries, b: Entries) -> Entries:
    """Return the element-wise product. One side may be a single row or column."""
    if a.shape == b.shape:
        return combine.intersect(a, b)
    for whole, part in ((a, b), (b, a)):
        if all(n in (1, m) for n, m in zip(part.shape, whole.shape, strict=True)):
            whole = convert.canonical_csr(whole)
            is_stored = to_dense(part.with_values(np.ones(part.nnz, bool)))
            marks = whole.with_values(np.ones(whole.nnz, bool))
            kept = keep_nonzero(whole, values.with_dense(np.logical_and, marks, is_stored).values)
            return values.with_dense(np.multiply, kept, to_dense(part))
    raise ValueError(f"cannot multiply shapes {a.shape} and {b.shape} element by element")


def refuse_scipy_matrix(other: Any) -> None:
    """Refuse `*` with a class that means something else by it."""
    if is_scipy_matrix(other):
        raise TypeError(
            f"* is element-wise here, but the matrix product for a {type(other).__name__}: "
            "write A @ B or A.multiply(B)"
        )


def matrix_product(left: Any, right: Any) -> Entries:
    """Return the product of two sparse operands."""
    a, b = entries_of(left, "a product"), entries_of(right, "a product")
    if a.shape[1] != b.shape[0]:
        raise ValueError(f"cannot multiply matrices of shapes {a.shape} and {b.shape}")
    return spgemm.multiply(a, b)


def sampled(matrix: Entries, P: Any, Q: Any) -> Entries:
    """Return `P @ Q` at a matrix's places."""
    left, right = as_ndarray(P, "P"), as_ndarray(Q, "Q")
    value_dtype(left.dtype, "P"), value_dtype(right.dtype, "Q")
    rows, cols = matrix.shape
    if left.ndim != 2 or len(left) != rows or right.shape != (left.shape[1], cols):
        raise ValueError(
            f"P has shape {left.shape} and Q {right.shape}, expected ({rows}, k) and (k, {cols})"
        )
    return sampled_product(convert.without_duplicates(matrix).pattern, left, right.T)


def maximum_or_minimum(ufunc: np.ufunc, matrix: Entries, other: Any) -> Any:
    """Return `np.maximum` or `np.minimum`: entries, unless the operand is a dense array."""
    if is_sparse(other):
        if (second := entries_of(other, ufunc.__name__)).shape != matrix.shape:
            raise ValueError(f"cannot compare matrices of shapes {matrix.shape} and {second.shape}")
        return combine.larger_or_smaller(ufunc, matrix, second)
    if getattr(operand := dense_factor(other), "ndim", 0):
        return with_dense(ufunc, matrix, other)
    if ufunc(np.zeros((), matrix.dtype), operand) != 0:
        return from_dense(ufunc(to_dense(matrix), operand), "the result")
    return mapped(ufunc, matrix, operand)


def mapped(ufunc: np.ufunc, matrix: Entries, *scalar: Any) -> Entries:
    """Apply a ufunc to the values, after duplicates have been summed."""
    matrix = convert.without_duplicates(matrix)
    return matrix.with_values(values.apply(ufunc, matrix.values, *scalar))


def power(matrix: Entries, exponent: Any) -> Entries:
    """Return each element to a positive power."""
    exponent = checked_scalar(exponent, "the exponent")
    if isinstance(exponent, complex | np.complexfloating) or not exponent > 0:
        raise ValueError(
            f"the exponent is {exponent}, expected a positive real number, which keeps absent "
            "entries 0: use map_values to raise the stored ones alone"
        )
    return mapped(np.power, matrix, exponent)


@planner
def keeps_zero(ufunc: np.ufunc, dtype: DType) -> bool:
    """Return whether a ufunc takes one argument, and maps 0 to 0."""
    with np.errstate(all="ignore"):
        return (ufunc.nin, ufunc.nout) == (1, 1) and not ufunc(np.zeros(1, dtype)).any()


@planner
@np.errstate(all="ignore")
def _holds_for_zero(comparison: Comparison, dtype: DType, number: Any) -> bool:
    return bool(comparison(np.zeros((), np.uint8 if dtype.kind == "b" else dtype), number))


def compare_with_scalar(comparison: Comparison, matrix: Entries, number: Any) -> Entries:
    """Return the boolean matrix of the entries for which a comparison is true."""
    number = checked_scalar(number, "the operand")
    if _holds_for_zero(comparison, matrix.dtype, number):
        raise ValueError(
            f"A {_SYMBOLS[comparison]} {number} is true for absent entries, so it would be "
            "dense: make the opposite comparison, or compare A.toarray()"
        )
    return where_true(matrix, comparison, number)
