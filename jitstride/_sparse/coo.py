"""The COOTensor class."""

from typing import Any

import numpy as np

from jitstride._arrays import alias, as_ndarray
from jitstride._kernels import Array
from jitstride._sparse.arrays import check_given, checked_shape, index_array, value_array
from jitstride._sparse.base import SparseTensor
from jitstride._sparse.pattern import CooPattern
from jitstride._sparse.products import checked_scalar
from jitstride._sparse.select import select_entries


def checked_triplets(rows: Any, cols: Any, shape: Any, copy: bool) -> CooPattern:
    """Return the pattern of separate row and column arrays."""
    height, width = checked_shape(shape)
    arrays = index_array(rows, "rows", copy), index_array(cols, "cols", copy)
    return CooPattern.checked(*arrays, (height, width))


def _index_pairs(indices: Any, copy: bool) -> Array:
    """Return (nnz, 2) indices. Unless they are shared, each column is contiguous."""
    array = as_ndarray(indices, "indices")
    if not array.size and not hasattr(indices, "dtype"):
        array = array.astype(np.int64)
    if array.shape == (0,):
        array = array.reshape(0, 2)
    if array.ndim != 2 or array.shape[1] != 2:
        is_flipped = array.ndim == 2 and len(array) == 2
        advice = ": transpose them, or use COOTensor.from_triplets" if is_flipped else ""
        raise ValueError(f"indices has shape {array.shape}, expected (nnz, 2){advice}")
    if not copy and array.flags.c_contiguous:
        return index_array(array, "indices", copy, ndim=2)
    return index_array(array.T, "indices", copy, ndim=2).T


class COOTensor(SparseTensor):
    """A sparse matrix as a list of entries: `indices[k]` is the row and column of `values[k]`.

    Entries may come in any order and be repeated. With `copy=False` the arrays are shared where
    their dtype and layout allow, and the caller promises never to change the indices.
    """

    __module__ = "jitstride"
    _pattern_class = CooPattern
    _pattern: CooPattern

    def __init__(
        self,
        indices: Any = None,
        values: Any = None,
        shape: Any = None,
        coo_tensor: "COOTensor | None" = None,
        *,
        copy: bool = True,
    ) -> None:
        parts = {"indices": indices, "values": values, "shape": shape}
        check_given(parts, "coo_tensor", coo_tensor, COOTensor)
        if coo_tensor is not None:
            indices, values, shape = coo_tensor.to_tuple()
        height, width = checked_shape(shape)
        pairs = _index_pairs(indices, copy)
        pattern = CooPattern.checked(pairs[:, 0], pairs[:, 1], (height, width), pairs)
        self._set(pattern, value_array(values, (pattern.nnz,), copy))

    @classmethod
    def from_triplets(
        cls, rows: Any, cols: Any, values: Any, shape: Any, *, copy: bool = True
    ) -> "COOTensor":
        """Return the matrix with `values[k]` at row `rows[k]` and column `cols[k]`."""
        pattern = checked_triplets(rows, cols, shape, copy)
        return cls._trusted(pattern, value_array(values, (pattern.nnz,), copy))

    @property
    def indices(self) -> Array:
        """The row and column of each entry, shaped (nnz, 2); read-only."""
        return alias(self._pattern.pairs, writable=False)

    def to_tuple(self) -> tuple[Array, Array, tuple[int, ...]]:
        """Return `(indices, values, shape)`."""
        return self.indices, self.values, self._shape

    def add(self, other: Any, thresh: Any = 0) -> "COOTensor":
        """Return the canonical sum with a sparse matrix, less entries of magnitude < `thresh`."""
        thresh = checked_scalar(thresh, "thresh")
        total = self._add_sparse(other)
        if not thresh:
            return total
        values = total._values
        # As floats, because the most negative integer has no absolute value of its own type.
        magnitudes = np.abs(values if values.dtype.kind in "fc" else values.astype(float))
        pattern, positions = select_entries(total._pattern, ~(magnitudes < thresh))
        return self._trusted(pattern, values[positions])
