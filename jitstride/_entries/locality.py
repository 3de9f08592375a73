"""Estimate a pattern's mispredicted branches and cache misses, from a sample of its entries."""

import numpy as np

from jitstride._kernels import Array
from jitstride._runtime.machine import LINE_BYTES

_SAMPLED_ROWS = 256
CACHED_BYTES = 512 * 1024  # of a vector, in a typical L2
_SAMPLE_ENTRIES = 8192  # about as many as the lines that L2 remembers
_SAMPLES = 4
_FORESEEN_MISS_RATE = 0.01


def irregularity(indptr: Array) -> float:
    """Return the share of rows, in a sample, whose length differs from the next one's."""
    if indptr.size < 3:
        return 0.0
    step = (indptr.size - 1) // _SAMPLED_ROWS | 1
    starts, middles, ends = indptr[:-2:step], indptr[1:-1:step], indptr[2::step]
    return int(np.count_nonzero(middles - starts != ends - middles)) / starts.size


def fetch_rates(cols: Array, extent: int, itemsize: int) -> tuple[float, float]:
    """Return two fractions of the entries, in a sample, whose `x[col]` needs a new cache line.

    For the first, that line is a miss. For the second, it follows a line in use, so the hardware
    prefetches it. Both are 0 if x, of `extent` items, fits the cache.
    """
    if extent * itemsize <= CACHED_BYTES or not cols.size:
        return 0.0, 0.0
    starts = (2 * np.arange(_SAMPLES) + 1) * max(0, cols.size - _SAMPLE_ENTRIES) // (2 * _SAMPLES)
    per_line = LINE_BYTES // itemsize
    lines = [np.sort(cols[start : start + _SAMPLE_ENTRIES] // per_line) for start in starts]
    gaps, size = np.diff(lines), sum(map(len, lines))
    return np.count_nonzero(gaps > 1) / size, np.count_nonzero(gaps == 1) / size


def scatters_rows(cols: Array, extent: int) -> bool:
    """Return whether the rows of a block are read in an order that the hardware cannot foresee."""
    return miss_rate(cols, extent, LINE_BYTES) > _FORESEEN_MISS_RATE


def miss_rate(cols: Array, extent: int, itemsize: int) -> float:
    """Return the share of entries, in a sample, that miss the cache when they index a vector."""
    return fetch_rates(cols, extent, itemsize)[0]
