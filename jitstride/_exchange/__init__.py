"""Convert between `Entries` and the sparse types of SciPy and PyTorch.

Those libraries' own methods can crash on a damaged matrix, so none runs before we have checked it.
"""

from jitstride._arrays import for_kernel
from jitstride._dtypes import INT64, index_dtype
from jitstride._entries.pattern import Pattern
from jitstride._kernels import Array
from jitstride._passes import converted


def common_indices(pattern: Pattern, copy: bool) -> list[Array]:
    """Return the two index arrays in one dtype of at least 32 bits, as other libraries want."""
    (major, cols), make = pattern.arrays, converted if copy else for_kernel
    is_wide = major.itemsize == 8 or cols.itemsize == 8
    dtype = INT64 if is_wide else index_dtype(max(pattern.nnz, *pattern.shape))
    return [make(major, dtype), make(cols, dtype)]
