"""Plan and run work that is accumulated by row or by column: products and reductions.

`reduce_segments` serves where each line's entries are adjacent, and `Scatter` where they are not.
`_kernels/sparse/owners.py` explains the spans, groups and owners by which `Scatter` divides work.
"""

from typing import Any

import numpy as np

from jitstride._dtypes import kernel_view
from jitstride._entries.panels import plan_block_scatter
from jitstride._kernels import Array, Pair
from jitstride._kernels.sparse import routing
from jitstride._kernels.sparse.owners import Division
from jitstride._kernels.sparse.reduce import Inputs, ReducingKernels, add, combining_kernel
from jitstride._kernels.sparse.scatter import SPANS_IN_A_TURN, Terms, scatter_kernel
from jitstride._kernels.sparse.validate import SPAN
from jitstride._memory.fresh import empty, new_array
from jitstride._passes.vectors import scale_into, unscaled_room
from jitstride._runtime.lazy import on_demand
from jitstride._runtime.scratch import scratch
from jitstride._runtime.threads import TASK_GRAIN, tasks_for

# A span's *reach* is its greatest target less its least. Here it is a fraction of the output's
# length. Owners can skip few spans beyond the first of these, but up to the second, two groups do.
_SCATTERED_REACH = 1 / 8
_SHUFFLED_REACH = 1 / 3
# A target that fills this fraction of the spans would overload its owner.
_HUB_SHARE = 1 / 8
_ENTRIES_PER_COPY = 2  # a private copy needs so many entries for each of its items
_CHEAP_GROUPS, _MAX_GROUPS = 8, 64  # beyond the first, copies leave the cache, and cost more
_ROUTED_FROM_OWNERS = 6
_ROUNDS = 4  # of routing; more would need less workspace, but might each reach only a few owners
_THRIFTY_GROUPS, _THRIFTY_SHARE = 4, 1 / 64  # so many copies, or items for each entry
_SAMPLES = 256  # for each owner
_NO_CUTS = np.empty(0, np.intp)


def reduce_segments(indptr: Array, kernels: ReducingKernels, inputs: Inputs) -> Array:
    """Return the total of each line, whose entries are adjacent."""
    totals = empty(indptr.size - 1, inputs.start.dtype)
    kernels.segments(tasks_for(inputs.values.size // 2 + totals.size), indptr, inputs, totals)
    return totals


class Scatter:
    """The division of one pattern's entries, where `targets` index an output of length `extent`.

    `bounds` is (spans, 2): the least and the greatest target of each span.
    """

    def __init__(self, targets: Array, bounds: Array, extent: int) -> None:
        self._targets, self.bounds, self._extent = targets, bounds, extent
        self._cuts, self._undivided = _NO_CUTS, Division(bounds, np.array((0, extent), np.intp), 1)
        self._is_short = len(bounds) < 2 * SPANS_IN_A_TURN  # and so is never cut into groups

    @on_demand
    def reach(self) -> float:
        """How far apart the targets of a span lie, on average."""
        low, high = self.bounds.T
        return float((high - low).sum(dtype=float)) / max(1, low.size)

    @property
    def _is_scattered(self) -> bool:
        return not self._is_short and self.reach > _SCATTERED_REACH * self._extent

    @property
    def _is_shuffled(self) -> bool:
        return self._is_scattered and self.reach > _SHUFFLED_REACH * self._extent

    @on_demand
    def _group_limit(self) -> int:
        """The most groups that can help: 1 for ordered entries, and many for shuffled ones or a
        hub."""
        turns, (low, high) = len(self.bounds) // SPANS_IN_A_TURN, self.bounds.T
        if turns >= 2 and self.reach <= _SHUFFLED_REACH * self._extent:
            alone, enough = low[low == high], _HUB_SHARE * len(self.bounds)
            if alone.size <= enough or np.unique(alone, return_counts=True)[1].max() <= enough:
                return 1 + self._is_scattered
        return max(1, min(_MAX_GROUPS, turns))

    def groups(self, width: int, is_compressed: bool = False) -> int:
        """Return the number of private copies of a product's output of `width` columns: a power of
        two."""
        if self._is_short or self._group_limit == 1:
            return 1
        # A compressed entry reads x in order and costs half as much, so it pays for half the copy.
        per_item = _ENTRIES_PER_COPY * (2 if is_compressed else 1)
        affordable = self._targets.size // (per_item * self._extent * width)
        affordable = min(affordable, max(_CHEAP_GROUPS, affordable // 4))
        if self._targets.size >= self._extent * width:  # the first copy saves the most
            affordable = max(2, affordable)
        return 1 << (max(1, min(self._group_limit, affordable)).bit_length() - 1)

    def thrifty_groups(self) -> int:
        """Return the number of private copies of a reduction's output.

        That is at most 4; or more, while together they hold under `nnz / 64` items.
        """
        if self._is_short:
            return 1
        affordable = int(self._targets.size * _THRIFTY_SHARE) // max(1, self._extent)
        return min(self.groups(1), max(_THRIFTY_GROUPS, 1 << affordable.bit_length() >> 1))

    def free_groups(self, tasks: int) -> int:
        """Return the number of groups for work whose result does not depend on it, such as a
        transpose.

        It may then grow with the number of tasks, while the copies together hold under `2 nnz`
        items.
        """
        if tasks == 1 or self._is_short:
            return 1
        affordable = 2 * self._targets.size // self._extent if self._group_limit > 1 else 1
        most = min(tasks, max(self.thrifty_groups(), min(affordable, tasks // _THRIFTY_GROUPS * 2)))
        return max(groups for groups in range(1, most + 1) if tasks % groups * 8 <= tasks)

    def cuts(self, owners: int) -> Array:
        """Return the bounds of `owners` ranges of targets, with about equal numbers of entries."""
        if owners == 1 or not self._targets.size:
            return np.array([0] * owners + [self._extent], np.intp)
        if (cuts := self._cuts).size != owners + 1:
            # An odd step does not fall in with patterns that repeat at a power of two.
            sample = np.sort(self._targets[:: self._targets.size // (_SAMPLES * owners) | 1])
            quantiles = sample[np.arange(1, owners) * sample.size // owners]
            cuts = self._cuts = np.array([0, *quantiles.tolist(), self._extent], np.intp)
        return cuts

    def division(self, groups: int, owners: int) -> Division:
        """Return what a kernel needs to divide the entries among `groups * owners` tasks."""
        if groups * owners == 1:
            return self._undivided
        return Division(self.bounds, self.cuts(owners), groups)

    def _multiply_by_routing(
        self, entries: Terms, is_compressed: bool, x: Array, ys: Pair, division: Division
    ) -> None:
        owners, parcels = division.cuts.size - 1, -(-self._targets.size // routing.PARCEL)
        step = -(-parcels // _ROUNDS)
        places = scratch("places", step * routing.PARCEL, self._targets.dtype, empty)
        terms = scratch("terms", places.size, x.dtype, empty)
        for first in range(0, parcels, step):
            starts = np.empty((min(step, parcels - first), owners + 1), np.intp)
            routed, tasks = routing.Routed(first, starts, places, terms), tasks_for(4 * places.size)
            routing.routing_kernel(is_compressed)(tasks, entries, x, division.cuts, routed)
            routing.add_routed(owners * division.groups, division, routed, ys)

    def multiply(
        self,
        sources: Array,
        is_compressed: bool,
        values: Array,
        x: Array,
        y: Array,
        alpha: Any,
        beta: Any,
    ) -> None:
        """Set `y` to `beta y`, plus alpha times the sum of `value * x[source]` at `target`."""
        width = 1 if x.ndim == 1 else x.shape[1]
        x, y = (x.ravel(), y.ravel()) if width == 1 else (x, y)
        groups = self.groups(width, is_compressed)
        owners = tasks_for(self._targets.size * width + y.size // 4, 1) // groups or 1
        product = unscaled_room(y, beta)
        others = (
            scratch("groups", (groups - 1, *y.shape), y.dtype, new_array) if groups > 1 else y[None]
        )
        entries = Terms(self._targets, sources, kernel_view(values))
        division = self.division(groups, owners)
        if x.ndim == 2:
            run, block = plan_block_scatter(x, y, is_compressed, self.reach)
            ys = product.ravel(), others.reshape(len(others), -1)
            run(groups * owners, entries, x.ravel(), ys, division, block)
        elif owners >= _ROUTED_FROM_OWNERS and self._is_shuffled:
            self._multiply_by_routing(entries, is_compressed, x, (product, others), division)
        else:
            scatter_kernel(is_compressed)(groups * owners, entries, x, (product, others), division)
        if groups > 1:
            flat = product.reshape(-1), others.reshape(groups - 1, -1)
            combining_kernel(add)(tasks_for(others.size // 2), *flat)
        scale_into(y, product, alpha, beta)

    def reduce(self, kernels: ReducingKernels, inputs: Inputs) -> Array:
        """Return each target's total."""
        groups, dtype = self.thrifty_groups(), inputs.start.dtype
        owners = tasks_for(self._targets.size + self._extent // 4, 1) // groups or 1
        totals = empty(self._extent, dtype)
        others = new_array((groups - 1, self._extent), dtype) if groups > 1 else totals[None]
        division = self.division(groups, owners)
        kernels.scattered(groups * owners, self._targets, inputs, (totals, others), division)
        if groups > 1:
            kernels.combine_groups(tasks_for(others.size // 2), totals, others)
        return totals


def span_count(entries: int) -> int:
    """Return how many spans cover the entries."""
    return -(-entries // SPAN)


def span_starts(entries: int) -> Array:
    """Return the `indptr` that makes a row of each span; or just one, if one task would take
    all."""
    if entries < 2 * TASK_GRAIN:
        return np.array((0, entries))
    return np.minimum(np.arange(span_count(entries) + 1) * SPAN, entries)
