"""Number the unknowns by breadth-first levels, in reverse Cuthill-McKee order.

Cuthill and McKee, Proc. 24th ACM National Conference (1969) 157-172.

Uniform refinement numbers a mesh's new nodes after all the old ones, and high-order elements number
edges after vertices. Most entries then lie far from the diagonal, though in runs that the cache
follows, so that no miss rate shows the fault. In level order the matrix is banded, and wherever the
mesh is regular its entries fill diagonals.
"""

import numpy as np

from jitstride._dtypes import INT32, INT64
from jitstride._entries.convert import canonical_csr
from jitstride._entries.entries import Entries
from jitstride._entries.locality import miss_rate
from jitstride._entries.select import select
from jitstride._formats import diagonals
from jitstride._formats.graph import Graph, unknowns_of
from jitstride._formats.model import Profile
from jitstride._kernels import Array
from jitstride._operators.reordered import inverse_of
from jitstride._passes import converted

_LEAST_ENTRIES = 100_000  # a smaller matrix gets no tuned format
_SAMPLED_ENTRIES = 1024
_FAR, _FAR_SHARE = 1 / 8, 1 / 4  # of the rows, from the diagonal; and of the entries that are
_SCATTERED_MISS_RATE = 0.1


def is_scattered(matrix: Entries) -> bool:
    """Return whether products miss the cache so often that compact parts serve them best."""
    rate = miss_rate(matrix.pattern.arrays[1], matrix.shape[1], matrix.dtype.itemsize)
    return rate >= _SCATTERED_MISS_RATE


def _is_banded(matrix: Entries, places: Array | None = None) -> bool:
    """Return whether most entries in a sample lie near the diagonal, with row i at `places[i]`."""
    indptr, cols = matrix.pattern.arrays
    sample = np.arange(0, matrix.nnz, matrix.nnz // _SAMPLED_ENTRIES | 1).astype(indptr.dtype)
    ends = np.array([np.searchsorted(indptr, sample, "right") - 1, cols[sample]])
    rows, cols = ends if places is None else places[ends]
    return bool(np.mean(abs(rows - cols) > _FAR * matrix.shape[0]) < _FAR_SHARE)


def may_need_levels(matrix: Entries) -> bool:
    """Return whether canonical CSR is far from banded, but neither scattered nor on diagonals."""
    rows, cols = matrix.shape
    if matrix.nnz < _LEAST_ENTRIES or not cols == rows <= np.iinfo(INT32).max:
        return False
    if matrix.dtype.char not in "fdFD" or _is_banded(matrix) or is_scattered(matrix):
        return False
    offer = diagonals.propose(profile := Profile(*matrix), profile.nbytes)
    return not offer or offer.cost >= profile.nbytes


def level_order(matrix: Entries, block: int = 1) -> Array | None:
    """Return the unknowns in their new order, which keeps nodes of `block` unknowns whole.

    Return None if that would not make the matrix banded, as for a random graph.
    """
    picks = unknowns_of(Graph(matrix, block, with_values=False).by_levels(), block)
    return picks if _is_banded(matrix, inverse_of(picks)) else None


def permuted(matrix: Entries, picks: Array) -> Entries:
    """Return `A[picks][:, picks]` as canonical CSR."""
    wide_picks = converted(picks, INT64)
    return canonical_csr(select(matrix, wide_picks, wide_picks))
