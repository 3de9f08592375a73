"""A picture of a sparsity pattern."""

from typing import TYPE_CHECKING

import numpy as np

from jitstride._arrays import as_ndarray
from jitstride._kernels import Array
from jitstride._optional import require
from jitstride._sparse.linear import entries_of, is_sparse
from jitstride._sparse.matrices import COOTensor, Operand

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_BINS = 256  # a side; more than the pixels of a small figure would drop isolated entries
_CHUNK = 1 << 20


def _binned(rows: Array, cols: Array, shape: tuple[int, ...]) -> Array:
    bins = [max(1, min(extent, _MAX_BINS)) for extent in shape[:2]]
    counts = np.zeros(bins[0] * bins[1], np.int64)
    for start in range(0, rows.size, _CHUNK):
        down, across = (
            np.minimum((indices[start : start + _CHUNK] * (count / extent)).astype(int), count - 1)
            for indices, count, extent in zip((rows, cols), bins, shape, strict=False)
        )
        counts += np.bincount(down * bins[1] + across, minlength=counts.size)
    return counts.reshape(bins)


def spy(A: Operand, ax: "Axes | None" = None) -> "Axes":
    """Draw where the stored entries are, and return the Matplotlib axes.

    A large matrix is drawn in bins, darker where they hold more entries.
    """
    sparse = A if is_sparse(A) else COOTensor.from_dense(as_ndarray(A, "A"))
    matrix = entries_of(sparse, "A", may_have_dense_dims=True)
    height, width = matrix.shape
    counts = _binned(*matrix.pattern.triplets().arrays, matrix.shape)
    if ax is None:
        ax = require("matplotlib.pyplot", "plot").gca()
    darkness = np.log1p(np.ma.masked_equal(counts, 0))
    darkest = np.log1p(max(1, counts.max()))
    ax.imshow(
        darkness,
        cmap="Blues",
        vmin=-darkest,  # so that a bin with one entry still shows
        vmax=darkest,
        extent=(-0.5, max(1, width) - 0.5, max(1, height) - 0.5, -0.5),
        interpolation="nearest",
        aspect="equal" if max(height, width) <= 10 * min(height, width) else "auto",
    )
    ax.locator_params(integer=True, nbins=5)
    ax.set(xlabel="column", ylabel="row", title=f"{height:,} x {width:,}, {matrix.nnz:,} entries")
    return ax
