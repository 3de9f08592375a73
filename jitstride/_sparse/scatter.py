"""Plan and run products that add into their output: COO, and transposed CSR."""

import numpy as np

from jitstride._arrays import kernel_view
from jitstride._kernels import Array
from jitstride._kernels.scatter import SPANS_IN_A_TURN, add_groups, scatter_kernel
from jitstride._kernels.validate import SPAN
from jitstride._runtime.threads import tasks_for

_SCATTERED_REACH = 1 / 8  # of the output; owners can skip few spans that reach this far
_HUB_SHARE = 1 / 8  # of the spans; one target with this many would hold its owner back
_ENTRIES_PER_COPY = 2  # for each item of a group's output, which caps the workspace
_MAX_GROUPS = 64
_SAMPLED_TARGETS = 1024


class Scatter:
    """How the entries of one pattern are shared out when `targets` index the output."""

    def __init__(self, targets: Array, bounds: Array, extent: int) -> None:
        self._targets, self._extent = targets, extent
        self.bounds = np.ascontiguousarray(bounds)
        self._group_limit = 1
        if (turns := len(bounds) // SPANS_IN_A_TURN) >= 2:
            low, high = bounds.T
            is_scattered = (high - low).mean() > _SCATTERED_REACH * extent
            _, spans_of_one_target = np.unique(low[low == high], return_counts=True)
            if is_scattered or spans_of_one_target.max(initial=0) > _HUB_SHARE * len(bounds):
                self._group_limit = min(_MAX_GROUPS, turns)

    def groups(self, width: int, is_compressed: bool = False) -> int:
        """Return how many copies of an output of `width` columns are summed: a power of two."""
        if self._group_limit == 1:
            return 1
        # A compressed entry reads x in order and costs half as much, so it pays for half the copy.
        per_item = _ENTRIES_PER_COPY * (2 if is_compressed else 1)
        affordable = self._targets.size // (per_item * self._extent * width)
        return 1 << (max(1, min(self._group_limit, affordable)).bit_length() - 1)

    def _cuts(self, owners: int) -> Array:
        """Return ranges of targets with about equal numbers of entries."""
        if owners == 1 or not self._targets.size:
            return np.array([0] * owners + [self._extent], np.intp)
        # An odd step does not fall in with patterns that repeat at a power of two.
        sample = np.sort(self._targets[:: self._targets.size // _SAMPLED_TARGETS | 1])
        quantiles = sample[np.arange(1, owners) * sample.size // owners]
        return np.array([0, *quantiles.tolist(), self._extent], np.intp)

    def multiply(
        self, sources: Array, is_compressed: bool, values: Array, x: Array, y: Array
    ) -> None:
        """Set `y` to the sum over entries of `value * x[source]` at `target`."""
        width = 1 if x.ndim == 1 else x.shape[1]
        groups = self.groups(width, is_compressed)
        owners = max(1, tasks_for(self._targets.size * width + y.size // 4, per_thread=1) // groups)
        other_ys = np.empty((groups - 1, *y.shape), y.dtype)
        entries = self._targets, sources, kernel_view(values)
        run = scatter_kernel(is_compressed, x.ndim == 2)
        run(groups * owners, *entries, x, y, other_ys, self.bounds, self._cuts(owners))
        if groups > 1:
            add_groups(tasks_for(other_ys.size // 2), y, other_ys)


def span_count(entries: int) -> int:
    """Return how many spans cover the entries."""
    return -(-entries // SPAN)
