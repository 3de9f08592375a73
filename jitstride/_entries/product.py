"""Choose and run the kernel for a product with a vector or a block of columns."""

from typing import Any

import numpy as np

from jitstride._dtypes import kernel_view
from jitstride._entries.panels import BlockProduct
from jitstride._entries.pattern import CsrPattern, Pattern
from jitstride._kernels import Array, Csr
from jitstride._kernels.sparse.spmm import csr_block_kernel
from jitstride._kernels.sparse.spmv import CHUNK, csr_product, sum_chunks
from jitstride._runtime.threads import tasks_for

_TASKS_AROUND_HUBS = 4  # times the usual number, since those that hold a hub have little left to do
_NO_CHUNKS = {np.dtype(code): np.empty(0, code) for code in "?bhiqBHIQfdFD"}


def _scatter(pattern: Pattern, values: Array, x: Array, y: Array, alpha: Any, beta: Any) -> None:
    base: Any = pattern.transposed() if pattern.is_transposed else pattern
    base = base.listed or base
    if pattern.is_transposed:
        base.by_col.multiply(base.arrays[0], base.is_compressed, values, x, y, alpha, beta)
    else:
        base.by_row.multiply(base.cols, False, values, x, y, alpha, beta)


def multiply(pattern: Pattern, values: Array, x: Array, y: Array, alpha: Any, beta: Any) -> None:
    """Set `y = alpha A x + beta y`."""
    if type(pattern) is not CsrPattern or pattern.listed:
        _scatter(pattern, values, x, y, alpha, beta)
    elif x.ndim == 2:
        matrix, size = Csr(*pattern.arrays, kernel_view(values)), (pattern.work, len(y))
        product = BlockProduct(csr_block_kernel, matrix, values.dtype, *size, pattern.is_scattered)
        product.run(x, y, alpha, beta)
    else:
        tasks, chunk_sums = tasks_for(pattern.work), _NO_CHUNKS[y.dtype]
        values = kernel_view(values)
        if tasks > 1 and pattern.has_hubs(tasks):
            chunk_sums = np.empty(pattern.nnz // CHUNK, y.dtype)
            sum_chunks(tasks, pattern.hub_chunks(), pattern.cols, values, x, chunk_sums)
            tasks *= _TASKS_AROUND_HUBS
        csr_product(tasks, pattern.indptr, pattern.cols, values, x, y, alpha, beta, chunk_sums)
