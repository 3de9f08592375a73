"""y[target] += value * x[source] over entries in any order, without atomics.

Work is divided two ways. Spans of entries are dealt out to *groups*, each with its own copy of y;
their number comes from the pattern alone, and so do the bits of the result. Within a group, each
*owner* takes a range of targets and skips the spans that cannot touch it. Ordered entries need one
group; for shuffled ones, groups spare the owners from all reading every index.
"""

import functools
from typing import Any

import numpy as np

from jitstride._kernels import Array
from jitstride._kernels.simd.memory import prefetch
from jitstride._kernels.simd.scalars import get, madd, offset, put, stack_array, zero
from jitstride._kernels.sparse.validate import SPAN
from jitstride._kernels.split import first_row_reaching
from jitstride._runtime.jit import inline, kernel

SPANS_IN_A_TURN = 16  # dealt to one group together, to keep its reads sequential
_CACHED_ITEMS = 1 << 16  # of y; a span that reaches further misses L2, and prefetches
_PREFETCH_DISTANCE = 96


@inline
def pick_owned(targets: Array, start: int, stop: int, low: int, high: int, picked: Array) -> int:
    """List the entries whose target is in `range(low, high)`, without a branch; count them."""
    count = 0
    for k in range(start, stop):
        put(picked, count, k)
        count += (get(targets, k) >= low) & (get(targets, k) < high)
    return count


@inline
def _add_to_vector(y: Array, target: int, value: Any, x: Array, source: int) -> None:
    put(y, target, madd(get(y, target), value, get(x, source)))


@inline
def _add_to_block(y: Array, target: int, value: Any, x: Array, source: int) -> None:
    width = x.shape[1]
    for column in range(width):
        _add_to_vector(y, target * width + column, value, x, source * width + column)


@functools.cache
def scatter_kernel(is_compressed: bool, is_block: bool) -> kernel:
    """`sources` is an `indptr` if compressed; x and y have a second axis if they are blocks."""
    add = _add_to_block if is_block else _add_to_vector

    @inline
    def add_span(
        entries: tuple[Array, Array, Array], x: Array, y: Array, span: int, is_spread: bool
    ) -> None:
        targets, sources, values = entries
        start, stop = span * SPAN, min((span + 1) * SPAN, targets.size)
        width = x.shape[-1] if is_block else 1
        prefetches = is_spread & (stop + _PREFETCH_DISTANCE <= targets.size)
        if is_compressed:
            source = first_row_reaching(sources, 0, start + 1) - 1
            while start < stop:
                end = min(offset(sources, source + 1), stop)
                for k in range(start, end):
                    if prefetches:
                        prefetch(y, get(targets, k + _PREFETCH_DISTANCE) * width)
                    add(y, get(targets, k), get(values, k), x, source)
                start = end
                source += 1
        else:
            for k in range(start, stop):
                if prefetches:
                    prefetch(y, get(targets, k + _PREFETCH_DISTANCE) * width)
                    prefetch(x, get(sources, k + _PREFETCH_DISTANCE) * width)
                add(y, get(targets, k), get(values, k), x, get(sources, k))

    @kernel
    def scatter_product(
        task: int,
        tasks: int,
        targets: Array,
        sources: Array,
        values: Array,
        x: Array,
        first_y: Array,
        other_ys: Array,
        bounds: Array,
        cuts: Array,
    ) -> None:
        """`bounds[span]` is its least and greatest target; owner i has `cuts[i]:cuts[i + 1]`."""
        groups = other_ys.shape[0] + 1
        group, owner = task % groups, task // groups
        low, high = get(cuts, owner), get(cuts, owner + 1)
        y = other_ys[group - 1] if group else first_y
        width = x.shape[-1] if is_block else 1
        for i in range(low * width, high * width):
            put(y, i, zero(y))
        picked = stack_array(SPAN, np.intp)
        for turn in range(group * SPANS_IN_A_TURN, bounds.shape[0], groups * SPANS_IN_A_TURN):
            for span in range(turn, min(turn + SPANS_IN_A_TURN, bounds.shape[0])):
                least, greatest = get(bounds, 2 * span), get(bounds, 2 * span + 1)
                if (least >= low) & (greatest < high):
                    is_spread = (greatest - least) * width > _CACHED_ITEMS
                    add_span((targets, sources, values), x, y, span, is_spread)
                elif (greatest >= low) & (least < high):
                    start, stop = span * SPAN, min((span + 1) * SPAN, targets.size)
                    source = first_row_reaching(sources, 0, start + 1) - 1 if is_compressed else 0
                    for i in range(pick_owned(targets, start, stop, low, high, picked)):
                        k = get(picked, i)
                        if is_compressed:
                            while get(sources, source + 1) <= k:
                                source += 1
                        else:
                            source = offset(sources, k)
                        add(y, get(targets, k), get(values, k), x, source)

    return scatter_product
