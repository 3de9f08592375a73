"""Patterns and values as SciPy's and PyTorch's sparse types. Each is imported on first use."""

from typing import Any

import numpy as np

from jitstride._arrays import alias
from jitstride._copy import gathered
from jitstride._kernels import Array
from jitstride._optional import require
from jitstride._sparse.arrays import index_dtype
from jitstride._sparse.convert import canonical_csr
from jitstride._sparse.pattern import CooPattern, Pattern


def _common_indices(pattern: Pattern, copy: bool) -> list[Array]:
    """Return the two index arrays in one dtype of at least 32 bits, as both libraries want."""
    arrays = pattern.rows if isinstance(pattern, CooPattern) else pattern.indptr, pattern.cols
    dtype = np.result_type(index_dtype(max(pattern.nnz, *pattern.shape)), *arrays)
    return [array.astype(dtype, order="C", copy=copy) for array in arrays]


def to_scipy(pattern: Pattern, values: Array, copy: bool) -> Any:
    """Return a `csr_array` or a `coo_array`."""
    sparse = require("scipy.sparse", "scipy")
    if values.dtype == np.float16:
        raise TypeError("SciPy has no float16 sparse arrays: call astype(np.float32) first")
    is_coo = isinstance(pattern, CooPattern)
    # SciPy sorts CSR rows in place, which would part shared values from their indices.
    copy = copy or not (is_coo or pattern.is_canonical)
    first, cols = (a if copy else alias(a, False) for a in _common_indices(pattern, copy))
    values = gathered(values) if copy else values.view()
    if is_coo:
        return sparse.coo_array((values, (first, cols)), pattern.shape)
    return sparse.csr_array((values, cols, first), pattern.shape)


def to_torch(pattern: Pattern, values: Array, copy: bool) -> Any:
    """Return a sparse CSR or COO tensor."""
    torch = require("torch", "torch")
    shape = pattern.shape + values.shape[1:]
    if isinstance(pattern, CooPattern):
        indices = torch.from_numpy(np.stack([pattern.rows, pattern.cols], dtype=np.int64))
        data = torch.from_numpy(gathered(values) if copy else values)
        return torch.sparse_coo_tensor(indices, data, shape, check_invariants=False)
    if copy or not pattern.is_canonical:  # PyTorch's CSR must be sorted and free of duplicates
        pattern, values = canonical_csr(pattern, values)
    arrays = map(torch.from_numpy, (*_common_indices(pattern, copy), values))
    return torch.sparse_csr_tensor(*arrays, shape, check_invariants=False)
