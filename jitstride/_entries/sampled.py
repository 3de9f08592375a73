"""A product of dense matrices, at the places of a pattern only."""

import numpy as np

from jitstride._arrays import for_kernel
from jitstride._dtypes import accumulator_dtype
from jitstride._entries.entries import Entries
from jitstride._entries.locality import CACHED_BYTES
from jitstride._entries.panels import rows_ahead
from jitstride._entries.pattern import CsrPattern, Pattern
from jitstride._kernels import Array
from jitstride._kernels.sparse.sampled import sampled_kernel
from jitstride._memory.fresh import empty
from jitstride._passes import converted
from jitstride._runtime.threads import tasks_for


def sampled_product(pattern: Pattern, left: Array, right: Array) -> Entries:
    """Return `left @ right.T` on a pattern without duplicates."""
    if pattern.is_transposed:
        return sampled_product(pattern.transposed(), right, left).transposed()
    dtype = np.promote_types(left.dtype, right.dtype)
    out = empty(pattern.nnz, accumulator_dtype(dtype))
    left, right = for_kernel(left, out.dtype), for_kernel(right, out.dtype)
    is_scattered = not isinstance(pattern, CsrPattern) or pattern.is_scattered
    ahead = 0
    if is_scattered and left.nbytes + right.nbytes > CACHED_BYTES:
        ahead = rows_ahead(right.shape[1] * right.itemsize)
    run = sampled_kernel(pattern.is_compressed, dtype.kind in "fc")
    run(tasks_for(out.size * (1 + left.shape[1] // 8)), pattern.arrays, (left, right), ahead, out)
    return Entries(pattern, out if out.dtype == dtype else converted(out, dtype))
