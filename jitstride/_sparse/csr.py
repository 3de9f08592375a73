"""The CSRTensor class."""

from typing import Any

import numpy as np

from jitstride._arrays import alias
from jitstride._kernels import Array
from jitstride._sparse import select
from jitstride._sparse.arrays import check_given, checked_shape, index_array, value_array
from jitstride._sparse.base import SparseTensor
from jitstride._sparse.pattern import CsrPattern


class CSRTensor(SparseTensor):
    """A sparse tensor in compressed rows: row i has the entries `indptr[i]:indptr[i + 1]`.

    Columns may be unsorted and repeated. Dimensions after the second are dense:
    `values.shape[1:] == shape[2:]`. With `copy=False` the arrays are shared where their dtype and
    layout allow, and the caller promises never to change the two index arrays.
    """

    __module__ = "jitstride"
    _pattern_class = CsrPattern
    _pattern: CsrPattern

    def __init__(
        self,
        indptr: Any = None,
        indices: Any = None,
        values: Any = None,
        shape: Any = None,
        csr_tensor: "CSRTensor | None" = None,
        *,
        copy: bool = True,
    ) -> None:
        parts = {"indptr": indptr, "indices": indices, "values": values, "shape": shape}
        check_given(parts, "csr_tensor", csr_tensor, CSRTensor)
        if csr_tensor is not None:
            indptr, indices, values, shape = csr_tensor.to_tuple()
        rows, cols, *dense_dims = checked_shape(shape, may_have_dense_dims=True)
        arrays = index_array(indptr, "indptr", copy), index_array(indices, "indices", copy)
        pattern = CsrPattern.checked(*arrays, (rows, cols))
        self._set(pattern, value_array(values, (pattern.nnz, *dense_dims), copy))

    @property
    def indptr(self) -> Array:
        """Where each row starts among the entries, and where the last ends; read-only."""
        return alias(self._pattern.indptr, writable=False)

    @property
    def indices(self) -> Array:
        """The column of each entry; read-only."""
        return alias(self._pattern.cols, writable=False)

    def to_tuple(self) -> tuple[Array, Array, Array, tuple[int, ...]]:
        """Return `(indptr, indices, values, shape)`."""
        return self.indptr, self.indices, self.values, self._shape

    def _multiply(self, x: Array, y: Array, alpha: Any, beta: Any, transposed: bool) -> None:
        if y.dtype is self._dtype and not transposed and x.ndim == 1:  # the hot path, directly
            self._pattern.multiply(self._values, x, y, alpha, beta)
        else:
            super()._multiply(x, y, alpha, beta, transposed)

    def add(self, b: Any, alpha: Any = 1, beta: Any = 1) -> "CSRTensor":
        """Return the canonical sum `alpha * self + beta * b` with another sparse matrix."""
        return self._add_sparse(b, alpha, beta)

    def __getitem__(self, key: Any) -> Any:
        keys = list(key) if isinstance(key, tuple) else [key]
        if len(keys) > 2:
            raise IndexError(f"a CSR tensor takes at most 2 indices, got {len(keys)}")
        keys = [slice(None) if part is ... else part for part in (*keys, ..., ...)]
        rows, cols = (select.read_selector(keys[dim], dim, self._shape[dim]) for dim in (0, 1))
        if isinstance(rows, np.ndarray) and isinstance(cols, np.ndarray):
            raise TypeError("two index arrays at once are ambiguous: write A[rows][:, cols]")
        if isinstance(rows, int) and isinstance(cols, int):
            return self._element(rows, cols)
        rows, cols = (range(s, s + 1) if isinstance(s, int) else s for s in (rows, cols))
        pattern, positions = select.select_rows(self._pattern, rows)
        if not (isinstance(cols, range) and cols == range(self._shape[1])):
            pattern, kept = select.select_cols(pattern, cols)
            positions = positions[kept]
        return self._trusted(pattern, self._values[positions])

    def _element(self, row: int, col: int) -> Any:
        entries = slice(*self._pattern.indptr[row : row + 2])
        total = np.zeros(self._shape[2:], self._dtype)
        with np.errstate(all="ignore"):
            for value in self._values[entries][self._pattern.cols[entries] == col]:
                total += value
        return total[()]
