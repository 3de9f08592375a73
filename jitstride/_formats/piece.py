"""Some of a format's arrays, with the walk that visits their entries."""

from typing import Any

import numpy as np

from jitstride._dtypes import DType
from jitstride._kernels import Array
from jitstride._kernels.formats import walks
from jitstride._kernels.formats.walks import COUNT, LOW, Walk
from jitstride._runtime.scratch import scratch
from jitstride._runtime.threads import tasks_for

_MAX_CHUNKS = 128
_ENTRIES_PER_SUM = 2  # for each item of all windows together, which caps the workspace
_WALK_WORK = 2
_NO_INDICES = np.empty(0, np.int32)


class Piece:
    """`units` is what the walk counts, and `size` about how many entries those hold."""

    def __init__(self, walk: Walk, arrays: Any, units: int, size: int, dtype: DType) -> None:
        self._walk, self._arrays, self._units = walk, arrays, units
        self._work, self._dtype = _WALK_WORK * size, dtype
        self._chunks = 1 << min(_MAX_CHUNKS, units).bit_length() >> 1 or 1
        self._known_extents: Array | None = None

    def _list(self, extents: Array, shift: int, out: tuple[Array, Array, Array]) -> None:
        run = walks.listing_kernel(self._walk)
        run(tasks_for(self._work), self._arrays, self._units, extents, shift, out)

    def _extents(self) -> Array:
        """Return a copy of each chunk's number of entries and range of columns."""
        if self._known_extents is None:
            extents = np.zeros((self._chunks, 16), np.intp)  # each has its own cache lines
            extents[:, LOW] = np.iinfo(np.int32).max
            self._list(extents, 0, (_NO_INDICES, _NO_INDICES, np.empty(0, self._dtype)))
            self._known_extents = extents[:, : walks.FIELDS].copy()
        return self._known_extents.copy()

    def list_entries(self, start: int, out: tuple[Array, Array, Array]) -> int:
        """Write rows, columns and values from `start` on, and return where they end."""
        extents = self._extents()
        extents[:, COUNT] = start + np.cumsum(extents[:, COUNT]) - extents[:, COUNT]
        self._list(extents, 0, out)
        return int(extents[-1, COUNT])

    def copy_diagonal(self, shift: int, out: Array) -> None:
        """Write the entries of one diagonal to their places in `out`."""
        self._list(np.zeros((self._chunks, 1), np.intp), shift, (_NO_INDICES, _NO_INDICES, out))

    def _windows(self, is_transposed: bool, outputs: int) -> Array:
        """Join chunks in pairs until their windows of the output fit the workspace."""
        counts, low, high = self._extents().T
        if not is_transposed:
            low, high = np.zeros_like(low), np.full_like(high, outputs)
        budget = max(2 * outputs, counts.sum() // _ENTRIES_PER_SUM)
        while (widths := np.maximum(high - low, 0)).sum() > budget:
            low, high = np.minimum(low[::2], low[1::2]), np.maximum(high[::2], high[1::2])
        chunks = np.arange(low.size + 1) * (self._chunks // low.size)
        size, extra = divmod(self._units, self._chunks)
        firsts = chunks * size + np.minimum(chunks, extra)
        return np.column_stack([firsts, np.append(low, 0), np.append(0, widths.cumsum())])

    def add_product(self, is_transposed: bool, x: Array, y: Array, clears: bool) -> None:
        """Add the product of these entries, or of their transpose, to y or to zeros."""
        windows = self._windows(is_transposed, y.size)
        sums = scratch("windows", windows[-1, 2], y.dtype)
        tasks = min(tasks_for(self._work), len(windows) - 1)
        walks.summing_kernel(self._walk, is_transposed)(tasks, self._arrays, windows, x, sums)
        walks.add_windows(tasks_for((sums.size + y.size) // 2), windows, sums, y, clears)
