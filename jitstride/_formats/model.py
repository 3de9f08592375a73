"""The cost model by which formats are compared.

A cost is the number of bytes that one product moves. Cache misses on x, and mispredicted ends of
rows, are counted as the bytes that would take as long. So is the time to build the format, divided
by the number of products that are expected. The model reads only the matrix and never a clock, so
the choice is reproducible.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jitstride._dtypes import INT32
from jitstride._entries.entries import Entries
from jitstride._entries.locality import CACHED_BYTES, fetch_rates, irregularity
from jitstride._entries.pattern import Pattern
from jitstride._entries.symmetry import Symmetry
from jitstride._formats.format import Format
from jitstride._formats.use import OPEN_ENDED, Use
from jitstride._kernels import Array, Csr
from jitstride._runtime.lazy import on_demand
from jitstride._runtime.machine import LINE_BYTES

SAMPLES = 128  # slices or block rows inspected to rule a format out cheaply
_MISS_COST = 16  # a line of x from the shared cache, with several in flight
_REREAD_COST = 32  # a line of x that is prefetched once more, which also evicts others
_ROW_COST, _MISPREDICTION_COST = 24, 64  # starting and ending a row of CSR
_LONG_ROW, _UNEVEN = 64, 3  # the mean length, and the greatest over that


class Proposal(NamedTuple):
    """What a format would cost, and how to build it."""

    cost: float
    build: Callable[[], Format | None]


def _reread_cost(lines: float, x_bytes: int) -> float:
    """Return the cost of the cache lines of x that are streamed in more than once in a product.

    The numbering of a refined mesh, or of high-order elements, sweeps over x several times.
    """
    evicted_share = 1 - CACHED_BYTES / max(CACHED_BYTES, x_bytes)
    return max(0, lines - x_bytes / LINE_BYTES) * evicted_share * _REREAD_COST


class Profile:
    """A canonical CSR matrix, with the costs that formats which keep its rows have in common."""

    def __init__(self, pattern: Pattern, values: Array, use: Use = OPEN_ENDED) -> None:
        self.pattern, self.values, self.entries = pattern, values, Entries(pattern, values)
        self.products, self.columns, self.is_order_free = (
            use.products,
            use.columns,
            use.is_order_free,
        )
        self.symmetry = Symmetry(self.entries, use.may_round)
        self.arrays = Csr(*pattern.arrays, values)
        self.rows, self.cols = pattern.shape
        self.nnz, self.itemsize = pattern.nnz, values.itemsize
        self.nbytes = sum(array.nbytes for array in self.arrays)
        self.x_itemsize = values.itemsize if values.dtype.kind in "fc" else 8
        self.miss_rate, prefetch_rate = fetch_rates(self.arrays.cols, self.cols, self.x_itemsize)
        streamed = self.nnz * (prefetch_rate - self.miss_rate)  # a miss's cost covers a neighbour
        # Only a caller who keeps vectors in a new order can avoid this cost. For others it is left
        # out.
        self.reread_cost = use.is_order_free * _reread_cost(streamed, self.cols * self.x_itemsize)
        self.miss_cost = self.nnz * _MISS_COST * self.miss_rate + self.reread_cost
        row_cost = _ROW_COST + _MISPREDICTION_COST * irregularity(self.arrays.indptr)
        self.csr_cost = self.nbytes + self.miss_cost + self.rows * row_cost
        # An entry that a format cannot hold brings a row of its own, and misses in x and y.
        self.left_over_cost = self.itemsize + 12 + _MISS_COST

    def rows_beyond(self, length: int) -> Array:
        """Return the rows with more entries than `length`.

        Each such row holds an entry whose position is a multiple of `length`, so only those are
        searched.
        """
        indptr = self.arrays.indptr
        ends = np.searchsorted(indptr, np.arange(0, self.nnz, length).astype(indptr.dtype), "right")
        return np.unique(ends[indptr[ends] - indptr[ends - 1] > length]) - 1

    @on_demand
    def by_length(self) -> Array | None:
        """All rows sorted by length; or None, unless they are long and uneven and x fits the cache.

        For such rows, sorting only within windows would leave much padding.
        """
        if self.nnz < _LONG_ROW * self.rows or self.cols * self.x_itemsize > CACHED_BYTES:
            return None
        lengths = np.diff(self.arrays.indptr)
        if int(lengths.max()) * self.rows < _UNEVEN * self.nnz:
            return None
        return np.argsort(lengths, kind="stable").astype(INT32)
