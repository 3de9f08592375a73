"""What CSR and COO tensors share: a pattern, its values, and all that needs no more than those."""

import math
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from jitstride._arrays import as_ndarray, checked_output
from jitstride._copy import gathered
from jitstride._kernels import Array
from jitstride._sparse import convert, exchange, select
from jitstride._sparse.arithmetic import SparseArithmetic
from jitstride._sparse.arrays import require_memory, value_array, value_dtype
from jitstride._sparse.optimized import OptimizedOperator
from jitstride._sparse.pattern import CooPattern, CsrPattern, Pattern
from jitstride._sparse.products import multiply_entries
from jitstride._sparse.transposed import TransposedView
from jitstride._strided.copying import assign
from jitstride._strided.tensor import wrap

if TYPE_CHECKING:
    from jitstride._sparse.coo import COOTensor
    from jitstride._sparse.csr import CSRTensor

# The C library maps an allocation this large afresh, so its zeros cost nothing until touched.
_FRESH_PAGES_FROM_BYTES = 32 << 20


def is_nonzero(values: Array, sparse_dims: int) -> Array:
    """Return which items, or which blocks of trailing dimensions, hold anything but zeros."""
    mask: Any = values != 0
    return mask if mask.ndim == sparse_dims else mask.any(tuple(range(sparse_dims, mask.ndim)))


class SparseTensor(SparseArithmetic):
    """The common part of `CSRTensor` and `COOTensor`."""

    _pattern_class: ClassVar[type]
    _class_of_pattern: ClassVar[dict[type, Any]] = {}

    def __init_subclass__(cls) -> None:
        SparseTensor._class_of_pattern.setdefault(cls._pattern_class, cls)

    def _set(self, pattern: Pattern, values: Array) -> None:
        self._pattern, self._values = pattern, values
        self._shape, self._dtype = pattern.shape + values.shape[1:], values.dtype

    @classmethod
    def _trusted(cls, pattern: Pattern, values: Array) -> Any:
        """Return the tensor, of the class that suits the pattern, without checks or copies."""
        result = object.__new__(cls._class_of_pattern[type(pattern)])
        result._set(pattern, values)
        return result

    @classmethod
    def from_dense(cls, dense: Any) -> Self:
        """Return the non-zero elements of a dense array. In CSR, further dimensions stay dense."""
        array, is_csr = as_ndarray(dense, "dense"), cls._pattern_class is CsrPattern
        dtype = value_dtype(array.dtype, "dense")
        if array.ndim < 2 or (array.ndim > 2 and not is_csr):
            raise ValueError(f"dense has shape {array.shape}, expected a matrix")
        is_stored = is_nonzero(array, 2)
        pattern = select.nonzero_pattern(is_stored)
        values = np.ascontiguousarray(array[is_stored], dtype)
        return cls._trusted(pattern if is_csr else pattern.triplets(), values)

    @property
    def values(self) -> Array:
        """The stored values, writable. Assigning to this copies into the same buffer."""
        return self._values.view()

    @values.setter
    def values(self, new: Any) -> None:
        assign(self._values, as_ndarray(new, "values", self._dtype))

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
        return self._values.size

    @property
    def nnz(self) -> int:
        """The number of stored entries, duplicates and stored zeros included."""
        return self._pattern.nnz

    @property
    def nbytes(self) -> int:
        """The bytes of the values, the indices and what is cached about them."""
        return self._pattern.nbytes + self._values.nbytes

    def __repr__(self) -> str:
        return f"{type(self).__name__}(shape={self._shape}, nnz={self.nnz}, dtype={self._dtype})"

    def to_tuple(self) -> tuple[Any, ...]:
        """Return the constructor's arguments."""
        raise NotImplementedError

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.to_tuple()

    def _multiply(self, x: Array, y: Array, alpha: Any, beta: Any, transposed: bool) -> None:
        multiply_entries(self._pattern, self._values, x, y, alpha, beta, transposed)

    def _reads(self, array: Array) -> bool:
        if np.may_share_memory(array, self._values):
            return True
        # Only an integer array can be an index array that was shared with copy=False.
        pattern = self._pattern
        rows = pattern.rows if isinstance(pattern, CooPattern) else pattern.indptr
        return array.dtype.kind == "i" and (
            np.may_share_memory(array, rows) or np.may_share_memory(array, pattern.cols)
        )

    @property
    def T(self) -> TransposedView:
        """The transpose: a free view that sees later writes to `values`."""
        return TransposedView(self, transposed=True, conjugated=False)

    @property
    def H(self) -> TransposedView:
        """The conjugate transpose: a free view that sees later writes to `values`."""
        return TransposedView(self, transposed=True, conjugated=self._dtype.kind == "c")

    def optimize(self) -> OptimizedOperator:
        """Return a snapshot in the format that multiplies vectors fastest."""
        self._matrix_shape("optimize")
        return OptimizedOperator(*self._canonical_arrays())

    def _write_dense(self, dense: Array | None = None) -> Array:
        is_fresh = False
        if dense is None:
            nbytes = math.prod(self._shape) * self.itemsize
            require_memory(nbytes, f"a dense array of shape {self._shape}")
            is_fresh = nbytes >= _FRESH_PAGES_FROM_BYTES and self._pattern.is_canonical
            dense = (np.zeros if is_fresh else np.empty)(self._shape, self._dtype)
        if dense.size:
            self._pattern.densify(self._values, dense, is_fresh)
        return dense

    def toarray(self) -> Array:
        """Return the dense ndarray. Duplicates are summed in input order."""
        return self._write_dense()

    def to_dense(self, out: Any = None) -> Any:
        """Return the dense `Tensor`, or write it to `out` and return that."""
        if out is None:
            return wrap(self._write_dense())
        target = checked_output(out, self._shape, self._dtype)
        if target.dtype == self._dtype and target.flags.carray and not self._reads(target):
            self._write_dense(target)
        else:
            assign(target, self._write_dense())
        return out

    def to_csr(self) -> "CSRTensor":
        """Return a COO tensor as canonical CSR, and a CSR tensor as it is."""
        if isinstance(self._pattern, CsrPattern):
            return self._itself()
        return self._trusted(*convert.canonical_csr(self._pattern, self._values))

    def to_coo(self) -> "COOTensor":
        """Return a CSR tensor's entries, in their order, as COO; and a COO tensor as it is."""
        if isinstance(self._pattern, CooPattern):
            return self._itself()
        self._matrix_shape("to_coo")
        return self._trusted(self._pattern.triplets(), gathered(self._values))

    def _itself(self) -> Any:
        return self

    def coalesce(self) -> Self:
        """Return a copy that is sorted by row and column, with duplicates summed in input order."""
        return self._trusted(*convert.canonical(self._pattern, self._values))

    def to_scipy(self, copy: bool = True) -> Any:
        """Return a SciPy `csr_array` or `coo_array`; with `copy=False`, sharing what is safe."""
        self._matrix_shape("to_scipy")
        return exchange.to_scipy(self._pattern, self._values, copy)

    def to_torch(self, copy: bool = True) -> Any:
        """Return a PyTorch sparse CSR or COO tensor; with `copy=False`, sharing what it can."""
        return exchange.to_torch(self._pattern, self._values, copy)

    def with_values(self, values: Any) -> Self:
        """Return a tensor with a copy of new values, sharing this one's checked pattern."""
        return self._trusted(self._pattern, value_array(values, self._values.shape, copy=True))

    def map_values(self, function: Callable[[Array], Any]) -> Self:
        """Return the tensor of `function(values)`, after duplicates have been summed."""
        pattern, values = convert.without_duplicates(self._pattern, self._values)
        values = gathered(values) if values is self._values else values
        return self._trusted(pattern, value_array(function(values), values.shape, copy=True))

    def astype(self, dtype: Any) -> Self:
        """Return a copy cast to `dtype`, after duplicates have been summed."""
        dtype = value_dtype(dtype, "the result")
        pattern, values = convert.without_duplicates(self._pattern, self._values)
        return self._trusted(pattern, values.astype(dtype))

    def abs(self) -> Self:
        """Return the absolute values, after duplicates have been summed."""
        pattern, values = convert.without_duplicates(self._pattern, self._values)
        return self._trusted(pattern, np.abs(values))

    def __abs__(self) -> Self:
        return self.abs()

    def conj(self) -> Self:
        """Return a copy with the complex conjugates."""
        is_complex = self._dtype.kind == "c"
        return self._trusted(self._pattern, (np.conj if is_complex else gathered)(self._values))

    def eliminate_zeros(self) -> Self:
        """Return a copy without the entries that are zero once duplicates have been summed."""
        pattern, values = convert.without_duplicates(self._pattern, self._values)
        pattern, positions = select.select_entries(pattern, is_nonzero(values, 1))
        return self._trusted(pattern, values[positions])

    def sum(self, axis: int | None = None, keepdims: bool | None = None) -> Any:
        """Return the sums along an axis, which is kept unless `keepdims=False`; or the total."""
        shape = self._matrix_shape("sum")
        dtype = np.zeros(0, self._dtype).sum().dtype
        if axis is None:
            _, values = convert.ready_to_promote(self._pattern, self._values, dtype)
            return values.sum().reshape(1, 1) if keepdims else values.sum()
        if not -2 <= (axis := operator.index(axis)) < 2:
            raise np.exceptions.AxisError(axis, 2)
        if dtype.kind == "c":  # multiplying an infinity by 1 + 0j would give NaN
            parts = (self.with_values(part) for part in (self._values.real, self._values.imag))
            sums = np.stack([part.sum(axis, False) for part in parts], -1).view(dtype)[:, 0]
        else:
            sums = self._product(np.ones(shape[axis], dtype), transposed=axis % 2 == 0)
        return np.expand_dims(sums, axis) if keepdims or keepdims is None else sums

    def diagonal(self) -> Array:
        """Return the main diagonal."""
        result = np.zeros(min(self._matrix_shape("diagonal")), self._dtype)
        triplets = self._pattern.triplets()
        positions = np.flatnonzero(triplets.rows == triplets.cols)
        with np.errstate(all="ignore"):
            np.add.at(result, triplets.rows[positions], self._values[positions])
        return result
