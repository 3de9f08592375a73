"""The public sparse classes. They make one another, so they share a module.

They are thin: a method checks its arguments, calls a function on `Entries`, and wraps the result.
"""

import math
import operator
from collections.abc import Callable
from types import EllipsisType
from typing import TYPE_CHECKING, Any, Protocol, Self, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from jitstride._arrays import as_ndarray, checked_output, integer, read_only
from jitstride._dtypes import Number, value_dtype
from jitstride._entries import convert, dense, diagonal, layouts, reduce, values
from jitstride._entries.checks import value_array
from jitstride._entries.entries import Entries
from jitstride._entries.filter import Comparison, nonzero_places, without_zeros
from jitstride._entries.pattern import CooPattern, CsrPattern, Pattern
from jitstride._exchange.scipy import is_scipy_sparse, to_csc, to_scipy
from jitstride._exchange.torch import to_torch
from jitstride._kernels import Array
from jitstride._operators.sparse import Plain, SparseOperator
from jitstride._passes import converted, gathered
from jitstride._runtime.lazy import on_demand
from jitstride._sparse import arithmetic, indexing, updates
from jitstride._sparse.linear import LinearMap, entries_of, is_sparse
from jitstride._sparse.optimized import OptimizedOperator, optimize
from jitstride._sparse.reductions import (
    Axis,
    one_axis,
    optional_dtype,
    reduced,
    sums_with_dense_dims,
)
from jitstride._strided.copying import Out, assign
from jitstride._strided.tensor import Tensor, tensor_over

if TYPE_CHECKING:
    import scipy.sparse
    import torch

Scalar = np.number[Any] | np.bool_
Indices = Array | list[int]
Key = slice | EllipsisType | ArrayLike
_new = object.__new__
_PLAIN_PARTS = frozenset((np.ndarray, list, tuple))


def matrix_sharing(entries: Entries) -> Any:
    """Return the object of the class that suits the pattern, without checks or copies."""
    if (pattern := entries.pattern).is_transposed:
        return TransposedView(matrix_sharing(entries.transposed()), True, False)
    result = _new(CSRTensor if pattern.is_compressed else COOTensor)
    result._store(entries)
    return result


def matrix_of(entries: Entries) -> Any:
    """Do the same for the result of an operation, which must outlast any borrowed indices."""
    pattern, values = entries
    return matrix_sharing(entries if (own := pattern.owned()) is pattern else Entries(own, values))


class SparseMatrix(LinearMap):
    """What `CSRTensor`, `COOTensor` and the views `A.T` and `A.H` all offer."""

    __hash__ = object.__hash__

    _entries: Entries = None  # type: ignore[assignment]  # a plain attribute, unlike the base's

    def _store(self, entries: Entries) -> None:
        self._entries = pattern, values = entries
        shape = pattern.shape if values.ndim == 1 else pattern.shape + values.shape[1:]
        self._describe(shape, values.dtype)

    @on_demand
    def _operator(self) -> SparseOperator:
        return Plain(self._entries)

    @property
    def _pattern(self) -> Pattern:
        return self._entries.pattern

    @property
    def _values(self) -> Array:
        return self._entries.values

    def __repr__(self) -> str:
        return f"{type(self).__name__}(shape={self._shape}, nnz={self.nnz}, dtype={self._dtype})"

    # What it holds

    @property
    def values(self) -> Array:
        """The stored values, writable; SciPy's `data`.

        Assigning copies into the same buffer, or gives the matrix the dtype that the values need.
        """
        return self._shown_values()

    @values.setter
    def values(self, new: ArrayLike) -> None:
        self._assign(new)

    data = values

    def _shown_values(self) -> Array:
        return self._values.view()

    def _assign(self, new: Any) -> None:
        self._update(updates.assign_values, new)

    def _update(self, change: Callable[..., Entries], *arguments: Any) -> Self:
        """Take the entries that a function makes of the present ones, which it may write to."""
        new = change(old := self._entries, *arguments)
        if new.pattern is not old.pattern:
            new = convert.owned(Entries(new.pattern.owned(), new.values), old)
        elif new.values is old.values:
            return self
        self._store(new)
        self._operator = Plain(new)
        return self

    def __bool__(self) -> bool:
        if math.prod(self._shape) != 1:
            raise ValueError(
                f"the truth of a sparse matrix of shape {self._shape} is ambiguous: "
                "use A.count_nonzero() > 0, or A.nnz"
            )
        return bool(self.toarray().item())

    @property
    def ndim(self) -> int:
        """The number of dimensions, dense ones included."""
        return len(self._shape)

    @property
    def itemsize(self) -> int:
        """The bytes of one value."""
        return self._dtype.itemsize

    @property
    def size(self) -> int:
        """The number of items in `values`."""
        return self.nnz * math.prod(self._shape[2:])

    @overload
    def __getitem__(self, key: tuple[int, int]) -> Array: ...  # type: ignore[overload-overlap]
    @overload
    def __getitem__(self, key: tuple[Indices, Indices]) -> Any: ...
    @overload
    def __getitem__(self, key: Key | tuple[Key, ...]) -> "CSRTensor": ...
    def __getitem__(self, key: Any) -> Any:
        found = indexing.index(self._entries, key)
        return matrix_of(found) if isinstance(found, Entries) else found

    def setdiag(self, values: ArrayLike, k: int = 0) -> None:
        """Write a scalar, or one value for each element, to diagonal `k`, in place.

        The matrix gains the entries that it lacks, and a wider dtype if the values need one.

        Raises:
            ValueError: `values` has another length than the diagonal.

        >>> A = js.CSRTensor.from_dense([[1, 0], [-2, 3]])
        >>> A.setdiag([7, 8])
        >>> A.values
        array([ 7, -2,  8])
        """
        shape, k = self._matrix_operator("setdiag").shape, integer(k, "k")
        length, new = diagonal.diagonal_length(shape, k), as_ndarray(values, "values")
        if new.shape not in ((), (length,)):
            raise ValueError(f"values has shape {new.shape}, expected a scalar or ({length},)")
        self._set_diagonal(new, k)

    def _set_diagonal(self, new: Array, shift: int) -> None:
        self._update(updates.with_diagonal, new, shift)

    def sum_duplicates(self) -> Self:
        """Sort the entries and sum their duplicates, in place, and return the matrix."""
        return self._update(convert.canonical)

    def sort_indices(self) -> Self:
        """Sort the entries by row and column, in place, and return the matrix. Duplicates stay."""
        return self._update(convert.in_order)

    def eliminate_zeros(self) -> Self:
        """Sum any duplicates and drop the zeros, in place, and return the matrix.

        >>> A = js.CSRTensor([0, 2], [0, 1], [0, 5], (1, 2))
        >>> A.eliminate_zeros() is A, A.nnz
        (True, 1)
        """
        return self._update(without_zeros)

    # Other forms

    def _flipped(self, conjugates: bool) -> "SparseMatrix":
        return TransposedView(self, True, conjugates)

    @property
    def T(self) -> "SparseMatrix":
        """The transpose: a free view that follows later changes."""
        return self._flipped(False)

    @property
    def H(self) -> "SparseMatrix":
        """The conjugate transpose: a free view that follows later changes."""
        return self._flipped(True)

    def t(self) -> "SparseMatrix":
        """Return `T`, as PyTorch spells it."""
        return self.T

    def transpose(self, axes: tuple[int, int] | None = None, copy: bool = False) -> "SparseMatrix":
        """Return `T`, or a copy of it, as SciPy spells it."""
        if axes is not None and tuple(axes) != (1, 0):
            raise ValueError(f"axes is {axes}, expected None or (1, 0)")
        return self.T.copy() if copy else self.T

    def copy(self) -> Self:
        """Return a matrix with its own values. The pattern, which never changes, is shared."""
        entries = self._entries
        return matrix_of(entries.with_values(gathered(entries.values)))

    __copy__ = copy

    def to_csr(self) -> "CSRTensor":
        """Return a `CSRTensor` as it is, and anything else as a new, canonical one.

        >>> js.COOTensor.from_triplets([1, 0, 1], [2, 1, 2], [1, 2, 3], (2, 3)).to_csr().values
        array([2, 4])
        """
        return (
            self if isinstance(self, CSRTensor) else matrix_of(convert.canonical_csr(self._entries))
        )

    def to_coo(self) -> "COOTensor":
        """Return a `COOTensor` as it is, and anything else as a new one with the same entries."""
        if isinstance(self, COOTensor):
            return self
        pattern, stored = self._matrix("to_coo").triplets()
        return matrix_of(Entries(pattern, gathered(stored)))

    def tocsr(self, copy: bool = False) -> "CSRTensor":
        """Return `to_csr()`, as SciPy spells it; with `copy`, never `self`."""
        result = self.to_csr()
        return result.copy() if copy and result is self else result

    def tocoo(self, copy: bool = False) -> "COOTensor":
        """Return `to_coo()`, as SciPy spells it; with `copy`, never `self`."""
        result = self.to_coo()
        return result.copy() if copy and result is self else result

    def tocsc(self, copy: bool = False) -> "scipy.sparse.csc_array":
        """Return SciPy's canonical `csc_array`, for its factorisations. It is always a copy.

        >>> js.CSRTensor.from_dense([[1, 0], [-2, 3]]).tocsc().data
        array([ 1, -2,  3])
        """
        return to_csc(self._matrix("tocsc"))

    def coalesce(self) -> Self:
        """Return a copy that is sorted by row and column, with duplicates summed in input order."""
        entries = self._entries
        return matrix_of(convert.owned(convert.canonical(entries), entries))

    def toarray(self) -> Array:
        """Return the dense ndarray. Duplicates are summed in input order.

        Raises:
            MemoryError: It would not fit. This is a `ValueError` too.

        >>> js.CSRTensor([0, 1, 1], [1], [5], (2, 2)).toarray()
        array([[0, 5],
               [0, 0]])
        """
        return dense.to_dense(self._entries)

    @overload
    def to_dense(self, out: None = None) -> Tensor: ...
    @overload
    def to_dense(self, out: Out) -> Out: ...
    def to_dense(self, out: Out | None = None) -> Tensor | Out:
        """Return the dense `Tensor`, or write it to `out` and return that."""
        if out is None:
            return tensor_over(self.toarray())
        target = checked_output(out, self._shape, self._dtype)
        if target.dtype == self._dtype and target.flags.carray and not self._operator.reads(target):
            dense.to_dense(self._entries, target)
        else:
            assign(target, self.toarray())
        return out

    def to_scipy(self, copy: bool = True) -> "scipy.sparse.sparray":
        """Return a SciPy sparse array of this format; with `copy=False`, sharing what is safe.

        Raises:
            TypeError: The values are float16, which SciPy lacks.

        >>> js.CSRTensor.from_dense([[1, 0], [-2, 3]]).to_scipy().format
        'csr'
        """
        return to_scipy(self._matrix("to_scipy"), copy)

    def to_torch(self, copy: bool = True) -> "torch.Tensor":
        """Return a PyTorch sparse CSR or COO tensor; with `copy=False`, sharing what it can."""
        return to_torch(self._entries, copy)

    def optimize(self, symmetric: bool = False) -> OptimizedOperator:
        """Return a snapshot in the format that multiplies vectors fastest.

        Later changes to `values` do not show in it. Making it takes as long as tens of products.

        Args:
            symmetric: Whether it may keep just one triangle of a matrix that is symmetric, or
                Hermitian, only to rounding. Otherwise nothing is lost.

        Raises:
            ValueError: `symmetric` is true, and the triangles differ by more than rounding.

        >>> op = js.CSRTensor.from_dense([[1.0, 0], [-2, 3]]).optimize()
        >>> op @ np.ones(2)
        array([1., 1.])
        """
        return optimize(self._matrix("optimize"), symmetric, matrix_of)

    # New values on the same pattern

    def with_values(self, values: ArrayLike) -> Self:
        """Return a matrix with a copy of new values, sharing this one's checked pattern.

        Raises:
            ValueError: `values` does not have the shape of `A.values`.

        >>> js.CSRTensor.from_dense([[1, 0], [-2, 3]]).with_values([7, 8, 9]).toarray()
        array([[7, 0],
               [8, 9]])
        """
        entries = self._entries
        return matrix_of(entries.with_values(value_array(values, entries.values.shape, copy=True)))

    def map_values(self, function: Callable[[Array], ArrayLike]) -> Self:
        """Return the matrix of `function(values)`, after duplicates have been summed.

        Absent entries stay absent, whatever the function makes of 0.

        >>> js.CSRTensor.from_dense([[1, 0], [-2, 3]]).map_values(lambda v: v + 10).values
        array([11,  8, 13])
        """
        entries = self._entries
        pattern, own = convert.owned(convert.without_duplicates(entries), entries)
        return matrix_of(Entries(pattern, value_array(function(own), own.shape, copy=True)))

    def astype(self, dtype: DTypeLike) -> Self:
        """Return a copy cast to `dtype`, after duplicates have been summed."""
        dtype, entries = value_dtype(dtype, "the result"), convert.without_duplicates(self._entries)
        return matrix_of(entries.with_values(converted(entries.values, dtype)))

    def abs(self) -> Self:
        """Return the absolute values, after duplicates have been summed."""
        return matrix_of(arithmetic.mapped(np.absolute, self._entries))

    __abs__ = abs

    def conj(self) -> Self:
        """Return a copy with the complex conjugates."""
        return matrix_of(values.conjugated(self._entries))

    @property
    def real(self) -> Self:
        """A copy with the real parts."""
        return self.with_values(self._values.real)

    @property
    def imag(self) -> Self:
        """A copy with the imaginary parts."""
        return self.with_values(self._values.imag)

    def power(self, p: Number) -> Self:
        """Return each element to the power `p`, as `A ** p` does.

        Raises:
            ValueError: `p` is not positive, so absent entries would not stay 0.
        """
        return matrix_of(arithmetic.power(self._entries, p))

    __pow__ = power

    def softmax(self) -> "CSRTensor":
        """Return the softmax over each row's stored entries, as MindSpore's `csr_softmax` does.

        >>> js.CSRTensor.from_dense([[1, 0, 1], [0, 5, 0]]).softmax().values
        array([0.5, 0.5, 1. ])
        """
        return matrix_of(reduce.softmax(self._matrix("softmax")))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method == "__call__" and not options:
            if arithmetic.keeps_zero(ufunc, self._dtype):
                return matrix_of(arithmetic.mapped(ufunc, self._entries))
            name = arithmetic.REFLECTED_UFUNCS.get(ufunc)
            if name and isinstance(inputs[0], np.ndarray | np.generic):
                return getattr(self, name)(inputs[0])
        raise TypeError(
            f"np.{ufunc.__name__} cannot take a sparse matrix in this way: only a ufunc of one "
            "argument that maps 0 to 0 can. Use an operator, map_values or toarray()"
        )

    # Arithmetic

    def _scaled_by(self, factor: Any) -> Self:
        return matrix_of(arithmetic.scaled(self._entries, factor))

    def _sum(self, left: Any, right: Any, subtracts: bool, factors: tuple[Any, ...] = ()) -> Any:
        a, b = entries_of(left, "a sum"), entries_of(right, "a sum")
        if factors:
            a, b = map(arithmetic.scaled, (a, b), factors)
        return matrix_of(arithmetic.add(a, b, subtracts, isinstance(self, COOTensor)))

    def add(self, b: "Sparse", alpha: ArrayLike = 1, beta: ArrayLike = 1) -> Self:
        """Return the canonical sum `alpha * self + beta * b`.

        Args:
            b: A sparse matrix of the same shape, ours or SciPy's.
            alpha: A scalar, or a dense array that broadcasts to the shape.
            beta: The same, for `b`.

        >>> A = js.CSRTensor.from_dense([[1, 0], [-2, 3]])
        >>> A.add(A.T, beta=10).toarray()
        array([[ 11, -20],
               [ -2,  33]])
        """
        if not is_sparse(b):
            raise TypeError(f"expected a sparse tensor to add, got {type(b).__name__}")
        return self._sum(self, b, False, (alpha, beta))

    @overload
    def __add__(self, other: "SparseMatrix") -> Self: ...
    @overload
    def __add__(self, other: Tensor) -> Tensor: ...
    @overload
    def __add__(self, other: ArrayLike) -> Array: ...
    def __add__(self, other: Any) -> Any:
        if is_sparse(other):
            return self._sum(self, other, False)
        return arithmetic.with_dense(np.add, self._entries, other)

    def __radd__(self, other: Any) -> Any:
        return self.copy() if arithmetic.starts_a_sum(other) else self + other

    @overload
    def __sub__(self, other: "SparseMatrix") -> Self: ...
    @overload
    def __sub__(self, other: Tensor) -> Tensor: ...
    @overload
    def __sub__(self, other: ArrayLike) -> Array: ...
    def __sub__(self, other: Any) -> Any:
        if is_sparse(other):
            return self._sum(self, other, True)
        return arithmetic.with_dense(np.subtract, self._entries, other)

    def __rsub__(self, other: Any) -> Any:
        if is_sparse(other):
            return self._sum(other, self, True)
        if arithmetic.starts_a_sum(other) and self._dtype.kind != "b":
            return -self
        return arithmetic.with_dense(np.subtract, self._entries, other, reflected=True)

    def __pos__(self) -> Self:
        return self.copy()

    def __neg__(self) -> Self:
        entries = self._entries
        return matrix_of(entries.with_values(values.apply(np.negative, entries.values)))

    @overload
    def multiply(self, other: "SparseMatrix") -> "CSRTensor": ...
    @overload
    def multiply(self, other: ArrayLike) -> Self: ...
    def multiply(self, other: Any) -> "SparseMatrix":
        """Return the element-wise product, as `A * other` does.

        Args:
            other: A scalar or a dense array that broadcasts to the shape, which keeps the pattern;
                or a sparse matrix, which gives canonical CSR with the entries that both store.

        >>> A = js.CSRTensor.from_dense([[1, 0], [-2, 3]])
        >>> A.multiply(A.T).toarray()
        array([[1, 0],
               [0, 9]])
        """
        if is_sparse(other):
            return matrix_of(
                arithmetic.intersect(self._matrix("multiply"), entries_of(other, "multiply"))
            )
        return matrix_of(arithmetic.scale(np.multiply, self._entries, other))

    @overload
    def __mul__(self, other: "SparseMatrix") -> "CSRTensor": ...
    @overload
    def __mul__(self, other: ArrayLike) -> Self: ...
    def __mul__(self, other: Any) -> Any:
        arithmetic.refuse_scipy_matrix(other)
        return self.multiply(other)

    def __rmul__(self, other: ArrayLike) -> Self:
        return self * other

    def __truediv__(self, other: ArrayLike) -> Self:
        return matrix_of(arithmetic.scale(np.true_divide, self._entries, other))

    def __imul__(self, other: ArrayLike) -> Self:  # type: ignore[misc]
        if is_sparse(other):
            return NotImplemented
        return self._scale_in_place(np.multiply, other)

    def __itruediv__(self, other: ArrayLike) -> Self:
        return self._scale_in_place(np.true_divide, other)

    def _scale_in_place(self, ufunc: np.ufunc, factor: Any) -> Self:
        return self._update(updates.scale, ufunc, factor)

    def _sparse_product(self, left: Any, right: Any) -> Any:
        return matrix_of(arithmetic.matrix_product(left, right))

    if TYPE_CHECKING:  # the inherited method, which hands sparse operands to the one above

        @overload  # type: ignore[override]
        def __matmul__(self, x: "SparseMatrix") -> "CSRTensor": ...
        @overload
        def __matmul__(self, x: Tensor) -> Tensor: ...
        @overload
        def __matmul__(self, x: ArrayLike) -> Array: ...
        def __matmul__(self, x: Any) -> Any: ...

    @overload
    def dot(self, other: "SparseMatrix") -> "CSRTensor": ...
    @overload
    def dot(self, other: Tensor) -> Tensor: ...
    @overload
    def dot(self, other: ArrayLike) -> Array: ...
    def dot(self, other: Any) -> "SparseMatrix | Tensor | Array":
        """Return `A @ other`, or `A * other` for a scalar, as SciPy spells them."""
        return self * other if np.isscalar(other) else self @ other

    def sampled_mm(self, P: ArrayLike, Q: ArrayLike) -> Self:
        """Return `P @ Q` at the stored positions only, as a matrix of this pattern.

        The matrix's own values play no part. Repeated positions become one.

        Args:
            P: A dense (m, k) matrix.
            Q: A dense (k, n) matrix. The transpose of a C-ordered one is read without a copy.

        Raises:
            ValueError: The shapes do not fit.

        >>> js.CSRTensor.from_dense([[1, 0], [0, 1]]).sampled_mm([[1], [2]], [[10, 20]]).toarray()
        array([[10,  0],
               [ 0, 40]])
        """
        return matrix_of(arithmetic.sampled(self._matrix("sampled_mm"), P, Q))

    # Comparisons

    def _extremes(self, ufunc: np.ufunc, other: Any) -> Any:
        result = arithmetic.maximum_or_minimum(ufunc, self._matrix(ufunc.__name__), other)
        return matrix_of(result) if isinstance(result, Entries) else result

    @overload
    def maximum(self, other: "Sparse") -> "CSRTensor": ...
    @overload
    def maximum(self, other: Number) -> "SparseMatrix": ...  # type: ignore[overload-overlap]
    @overload
    def maximum(self, other: ArrayLike) -> Array | Tensor: ...
    def maximum(self, other: Any) -> Any:
        """Return the element-wise maximum, with absent entries as zeros. NaN wins.

        Args:
            other: A sparse matrix of the same shape, which gives canonical CSR without zeros; a
                dense array, which gives a dense one; or a scalar. That keeps the pattern, unless
                it exceeds 0: then every element is stored.

        >>> A = js.CSRTensor.from_dense([[1, 5], [-2, 0]])
        >>> A.maximum(A.T).toarray()
        array([[1, 5],
               [5, 0]])
        """
        return self._extremes(np.maximum, other)

    @overload
    def minimum(self, other: "Sparse") -> "CSRTensor": ...
    @overload
    def minimum(self, other: Number) -> "SparseMatrix": ...  # type: ignore[overload-overlap]
    @overload
    def minimum(self, other: ArrayLike) -> Array | Tensor: ...
    def minimum(self, other: Any) -> Any:
        """Return the element-wise minimum; see `maximum`."""
        return self._extremes(np.minimum, other)

    def _compare(self, comparison: Comparison, other: Any) -> Any:
        if is_sparse(other):
            raise TypeError("two sparse matrices have no order: compare their difference with 0")
        if not isinstance(other, int | float | complex):
            is_array = hasattr(other, "__array__") or hasattr(other, "__dlpack__")
            if not is_array and not isinstance(other, list | tuple):
                return NotImplemented
            if as_ndarray(other, "the operand").ndim:
                return arithmetic.with_dense(comparison, self._entries, other)
        return matrix_of(
            arithmetic.compare_with_scalar(comparison, self._matrix("a comparison"), other)
        )

    def __eq__(self, other: object) -> Any:
        return self._equals(other) if is_sparse(other) else self._compare(operator.eq, other)

    def __ne__(self, other: object) -> Any:
        return not self._equals(other) if is_sparse(other) else self._compare(operator.ne, other)

    def __lt__(self, other: Number) -> "CSRTensor":
        return self._compare(operator.lt, other)

    def __le__(self, other: Number) -> "CSRTensor":
        return self._compare(operator.le, other)

    def __gt__(self, other: Number) -> "CSRTensor":
        return self._compare(operator.gt, other)

    def __ge__(self, other: Number) -> "CSRTensor":
        return self._compare(operator.ge, other)

    # Reductions. Each returns an ndarray or a NumPy scalar, which offers the same methods.

    def sum(
        self,
        axis: Axis = None,
        keepdims: bool | None = None,
        *,
        dim: Axis = None,
        dtype: DTypeLike | None = None,
        out: ArrayLike | None = None,
    ) -> Array:
        """Return the sums along an axis, or the total. They are added up in 64 bits.

        Args:
            axis: 0 for each column's sum, 1 for each row's, or None for a scalar.
            keepdims: By default a given axis is kept, with extent 1, as in MindSpore.
            dim: PyTorch's name for `axis`.
            dtype: The dtype of the result; by default NumPy's.
            out: Where to write the result.

        Raises:
            ValueError: The axis is out of range, or names only dense dimensions.

        >>> A = js.CSRTensor.from_dense([[1, 0], [-2, 3]])
        >>> A.sum(0), A.sum(1, keepdims=False), int(A.sum())
        (array([[-1,  3]]), array([1, 1]), 2)
        """
        arguments = one_axis(axis, dim), keepdims, out, optional_dtype(dtype)
        if len(self._shape) > 2:
            return sums_with_dense_dims(self._entries, *arguments)
        return reduced(reduce.sums, self._matrix("sum"), *arguments)

    def mean(
        self,
        axis: Axis = None,
        keepdims: bool | None = None,
        *,
        dim: Axis = None,
        dtype: DTypeLike | None = None,
        out: ArrayLike | None = None,
    ) -> Array:
        """Return the means, with absent entries as zeros. The arguments are those of `sum`.

        >>> js.CSRTensor.from_dense([[1, 0], [-2, 3]]).mean(0)
        array([[-0.5,  1.5]])
        """
        options = keepdims, out, optional_dtype(dtype)
        return reduced(reduce.means, self._matrix("mean"), one_axis(axis, dim), *options)

    def var(
        self,
        axis: Axis = None,
        keepdims: bool | None = None,
        *,
        dim: Axis = None,
        ddof: float = 0,
        dtype: DTypeLike | None = None,
        out: ArrayLike | None = None,
    ) -> Array:
        """Return the variances over `n - ddof`, with absent entries as zeros; see `sum`.

        >>> js.CSRTensor.from_dense([[1, 0], [-2, 3]]).var(0)
        array([[2.25, 2.25]])
        """
        options = keepdims, out, float(ddof), optional_dtype(dtype)
        return reduced(reduce.variances, self._matrix("var"), one_axis(axis, dim), *options)

    def max(
        self,
        axis: Axis = None,
        keepdims: bool | None = None,
        *,
        dim: Axis = None,
        out: ArrayLike | None = None,
    ) -> Array:
        """Return the maxima as dense numbers, with absent entries as zeros; see `sum`."""
        return reduced(
            reduce.extremes, self._matrix("max"), one_axis(axis, dim), keepdims, out, True
        )

    def min(
        self,
        axis: Axis = None,
        keepdims: bool | None = None,
        *,
        dim: Axis = None,
        out: ArrayLike | None = None,
    ) -> Array:
        """Return the minima as dense numbers, with absent entries as zeros; see `sum`.

        >>> js.CSRTensor.from_dense([[1, 0], [-2, 3]]).min(1, keepdims=False)
        array([ 0, -2])
        """
        return reduced(
            reduce.extremes, self._matrix("min"), one_axis(axis, dim), keepdims, out, False
        )

    def argmax(
        self,
        axis: Axis = None,
        keepdims: bool | None = None,
        *,
        dim: Axis = None,
        out: ArrayLike | None = None,
    ) -> Array:
        """Return where the first maxima lie, with absent entries as zeros; see `sum`.

        >>> js.CSRTensor.from_dense([[-1, 0], [2, 2]]).argmax(1, keepdims=False)
        array([1, 0])
        """
        matrix = self._matrix("argmax")
        return reduced(reduce.extreme_places, matrix, one_axis(axis, dim), keepdims, out, True)

    def argmin(
        self,
        axis: Axis = None,
        keepdims: bool | None = None,
        *,
        dim: Axis = None,
        out: ArrayLike | None = None,
    ) -> Array:
        """Return where the first minima lie; see `argmax`."""
        matrix = self._matrix("argmin")
        return reduced(reduce.extreme_places, matrix, one_axis(axis, dim), keepdims, out, False)

    def nonzero(self) -> tuple[Array, Array]:
        """Return the rows and the columns of the elements other than 0, in NumPy's order.

        >>> js.CSRTensor.from_dense([[0, 5], [0, 0]]).nonzero()
        (array([0], dtype=int32), array([1], dtype=int32))
        """
        return nonzero_places(self._matrix("nonzero"))

    def count_nonzero(
        self, axis: Axis = None, keepdims: bool | None = None, *, dim: Axis = None
    ) -> Array:
        """Return the numbers of elements other than 0; see `sum`."""
        if axis is dim is keepdims is None:
            return reduce.nonzero_count(self._matrix("count_nonzero"))  # type: ignore[return-value]
        return reduced(
            reduce.nonzero_counts,
            self._matrix("count_nonzero"),
            one_axis(axis, dim),
            keepdims,
            None,
        )

    def trace(self, offset: int = 0) -> Scalar:
        """Return the sum of a diagonal; a positive `offset` is above the main one."""
        return diagonal.trace(self._matrix("trace"), integer(offset, "offset"))


class SciPySparse(Protocol):
    """Any of SciPy's sparse arrays and matrices."""

    def tocsc(self) -> Any: ...


Sparse = LinearMap | SciPySparse
Operand = Sparse | ArrayLike


def _check_given(parts: dict[str, Any], whole_name: str, whole: Any, expected: type) -> None:
    """Require either all of a constructor's parts, or a whole tensor alone."""
    if whole is None and _PLAIN_PARTS.issuperset(map(type, parts.values())):
        return
    missing = [name for name, part in parts.items() if part is None]
    given = [part for part in (*parts.values(), whole) if part is not None]
    if any(map(is_scipy_sparse, given)):
        raise TypeError(f"{expected.__name__} takes arrays: for SciPy's matrices use from_scipy")
    if whole is None:
        if missing:
            advice = " (from_dense takes a dense matrix)" if len(given) == 1 else ""
            raise TypeError(f"{expected.__name__} is missing {', '.join(missing)}{advice}")
    elif not isinstance(whole, expected):
        raise TypeError(f"{whole_name} must be a {expected.__name__}, got {type(whole).__name__}")
    elif len(missing) < len(parts):
        raise TypeError(f"give either {whole_name} or {', '.join(parts)}, not both")


def _from_dense(data: Any, may_have_dense_dims: bool) -> Entries:
    array = as_ndarray(data, "dense")
    if array.ndim < 2 or (array.ndim > 2 and not may_have_dense_dims):
        raise ValueError(f"dense has shape {array.shape}, expected a matrix")
    return dense.from_dense(array, "dense")


class CSRTensor(SparseMatrix):
    """A sparse tensor in compressed rows: row i has the entries `indptr[i]:indptr[i + 1]`.

    Args:
        indptr: Where each row starts among the entries, and where the last ends.
        indices: The column of each entry. Columns may be unsorted and repeated.
        values: The value of each entry; `values.shape[1:] == shape[2:]`.
        shape: The extents. Those after the second are dense.
        csr_tensor: Another `CSRTensor` to copy, in place of all those.
        copy: If False, the arrays are shared where their dtype and layout allow, and the caller
            promises never to change the two index arrays.

    Raises:
        ValueError: The structure is wrong; the message names the position.
        TypeError: An array has the wrong kind of dtype.

    >>> A = js.CSRTensor(indptr=[0, 1, 3], indices=[0, 0, 1], values=[1, -2, 3], shape=(2, 2))
    >>> A @ np.array([1, 2])
    array([1, 4])
    """

    __module__ = "jitstride"

    def __init__(
        self,
        indptr: ArrayLike | None = None,
        indices: ArrayLike | None = None,
        values: ArrayLike | None = None,
        shape: ArrayLike | None = None,
        csr_tensor: "CSRTensor | None" = None,
        *,
        copy: bool = True,
    ) -> None:
        parts = {"indptr": indptr, "indices": indices, "values": values, "shape": shape}
        _check_given(parts, "csr_tensor", csr_tensor, CSRTensor)
        if csr_tensor is not None:
            indptr, indices, values, shape = csr_tensor.to_tuple()
        self._store(layouts.compressed_rows(indptr, indices, values, shape, copy))

    @classmethod
    def from_dense(cls, dense: ArrayLike) -> Self:
        """Return the non-zero elements of a dense array. Dimensions after the second stay dense.

        >>> js.CSRTensor.from_dense([[1, 0], [-2, 3]])
        CSRTensor(shape=(2, 2), nnz=3, dtype=int64)
        """
        return matrix_of(_from_dense(dense, may_have_dense_dims=True))

    @property
    def indptr(self) -> Array:
        """Where each row starts among the entries, and where the last ends; read-only."""
        return read_only(self._pattern.arrays[0])

    @property
    def indices(self) -> Array:
        """The column of each entry; read-only."""
        return read_only(self._pattern.arrays[1])

    def to_tuple(self) -> tuple[Array, Array, Array, tuple[int, ...]]:
        """Return `(indptr, indices, values, shape)`."""
        return self.indptr, self.indices, self.values, self._shape

    def __getstate__(self) -> tuple[Any, ...]:
        return self.to_tuple()

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._store(layouts.unpickled(CsrPattern, *state))


class COOTensor(SparseMatrix):
    """A sparse matrix as a list of entries, which may come in any order and be repeated.

    Args:
        indices: The row and the column of each entry, shaped (nnz, 2).
        values: The value of each entry.
        shape: The two extents.
        coo_tensor: Another `COOTensor` to copy, in place of all those.
        copy: If False, the arrays are shared where their dtype and layout allow, and the caller
            promises never to change the indices.

    Raises:
        ValueError: An index is out of range, or the lengths differ.
        TypeError: An array has the wrong kind of dtype.

    >>> js.COOTensor([[0, 1], [0, 1]], [2, 3], (1, 2)).toarray()
    array([[0, 5]])
    """

    __module__ = "jitstride"

    def __init__(
        self,
        indices: ArrayLike | None = None,
        values: ArrayLike | None = None,
        shape: ArrayLike | None = None,
        coo_tensor: "COOTensor | None" = None,
        *,
        copy: bool = True,
    ) -> None:
        parts = {"indices": indices, "values": values, "shape": shape}
        _check_given(parts, "coo_tensor", coo_tensor, COOTensor)
        if coo_tensor is not None:
            indices, values, shape = coo_tensor.to_tuple()
        self._store(layouts.pairs(indices, values, shape, copy))

    @classmethod
    def from_triplets(
        cls,
        rows: ArrayLike,
        cols: ArrayLike,
        values: ArrayLike,
        shape: ArrayLike,
        *,
        copy: bool = True,
    ) -> "COOTensor":
        """Return the matrix with `values[k]` at row `rows[k]` and column `cols[k]`.

        The other arguments, and the errors, are the constructor's.

        >>> js.COOTensor.from_triplets([0, 0], [1, 0], [2, 3], (1, 2)).toarray()
        array([[3, 2]])
        """
        return matrix_sharing(layouts.triplets(rows, cols, values, shape, copy))

    @classmethod
    def from_dense(cls, dense: ArrayLike) -> Self:
        """Return the non-zero elements of a dense matrix."""
        return matrix_of(_from_dense(dense, may_have_dense_dims=False).triplets())

    @property
    def indices(self) -> Array:
        """The row and column of each entry, shaped (nnz, 2); read-only."""
        return read_only(self._pattern.triplets().pairs)

    @property
    def row(self) -> Array:
        """The row of each entry; read-only."""
        return read_only(self._pattern.arrays[0])

    @property
    def col(self) -> Array:
        """The column of each entry; read-only."""
        return read_only(self._pattern.arrays[1])

    def to_tuple(self) -> tuple[Array, Array, tuple[int, ...]]:
        """Return `(indices, values, shape)`."""
        return self.indices, self.values, self._shape

    def add(self, other: Sparse, thresh: Number = 0) -> "COOTensor":  # type: ignore[override]
        """Return the canonical sum with a sparse matrix, less entries of magnitude < `thresh`."""
        return matrix_of(arithmetic.at_least(super().add(other)._entries, thresh))

    def __getstate__(self) -> tuple[Any, ...]:
        return self.row, self.col, self.values, self._shape

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._store(layouts.unpickled(CooPattern, *state))


class TransposedView(SparseMatrix):
    """The transpose or the conjugate of a sparse tensor. Changes to either show in both."""

    def __init__(self, base: SparseMatrix, transposed: bool, conjugated: bool) -> None:
        if len(shape := base._shape) != 2:
            base._refuse_dense_dims("a transpose")
        self._base, self._transposed, self._conjugated = base, transposed, conjugated
        self._shape = shape[::-1] if transposed else shape

    _seen: tuple[Any, Any] = None, None
    _entries: Any = vars(LinearMap)["_entries"]

    @property
    def _operator(self) -> SparseOperator:  # type: ignore[override]
        """Follows the base, which may have taken a new pattern or dtype."""
        source, viewed = self._seen
        if source is not self._base._operator:
            source = self._base._matrix_operator("a transpose")
            viewed = source.transposed() if self._transposed else source
            viewed = viewed.conjugated() if self._conjugated else viewed
            self._seen = source, viewed
        return viewed

    _dtype: Any = property(operator.attrgetter("_base._dtype"))
    _plain_dtype: Any = property(operator.attrgetter("_base._plain_dtype"))

    def _flipped(self, conjugates: bool) -> SparseMatrix:
        conjugated = self._conjugated != conjugates
        if self._transposed and not conjugated:
            return self._base
        return TransposedView(self._base, not self._transposed, conjugated)

    def _in_base(self, operand: Any) -> Any:
        """Return new values, or a factor, as the base would take them."""
        if not self._conjugated or type(operand) in (int, float, complex):
            return operand.conjugate() if self._conjugated else operand
        array = as_ndarray(operand, "the operand")
        return array.conj() if array.dtype.kind == "c" else operand

    def _assign(self, new: Any) -> None:
        self._base._assign(self._in_base(new))

    def _set_diagonal(self, new: Array, shift: int) -> None:
        self._base._set_diagonal(self._in_base(new), -shift if self._transposed else shift)

    def _scale_in_place(self, ufunc: np.ufunc, factor: Any) -> Self:
        factor = self._in_base(arithmetic.dense_factor(factor))
        if self._transposed and np.ndim(factor):
            factor = values.with_all_axes(factor, self._shape).T
        self._base._scale_in_place(ufunc, factor)
        return self

    def _update(self, change: Callable[..., Entries], *arguments: Any) -> Self:
        self._base._update(change, *arguments)
        return self

    def _shown_values(self) -> Array:
        is_a_copy = self._conjugated and self._dtype.kind == "c"
        return read_only(self._values) if is_a_copy else self._values.view()

    def __copy__(self) -> Self:
        return type(self)(self._base, self._transposed, self._conjugated)

    def _path(self) -> list[str]:
        if self._transposed:
            return ["H" if self._conjugated else "T"]
        return ["H", "T"]

    def __repr__(self) -> str:
        return ".".join([repr(self._base), *self._path()])

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.attrgetter(".".join(self._path())), (self._base,)
