"""Convert between `Entries` and the sparse types of SciPy and PyTorch.

Those libraries' own methods can crash on a damaged matrix, so none runs before we have checked it.
"""

import numpy as np

from jitstride._arrays import for_kernel
from jitstride._dtypes import index_dtype
from jitstride._entries.pattern import Pattern
from jitstride._kernels import Array
from jitstride._passes import converted


def common_indices(pattern: Pattern, copy: bool) -> list[Array]:
    """Return the two index arrays in one dtype of at least 32 bits, as other libraries want."""
    dtype = np.result_type(index_dtype(max(pattern.nnz, *pattern.shape)), *pattern.arrays)
    return [(converted if copy else for_kernel)(array, dtype) for array in pattern.arrays]
