"""y[target] += value * x[source] over entries in any order, without atomics.

Work is divided two ways. Spans of entries are dealt out to *groups*, each with its own copy of y;
their number comes from the pattern alone, and so do the bits of the result. Within a group, each
*owner* takes a range of targets and skips the spans that cannot touch it. Ordered entries need one
group; for shuffled ones, groups spare the owners from all reading every index.
"""

import functools
from typing import Any

import numpy as np

from jitstride._kernels import Array, Pair
from jitstride._kernels.simd.memory import prefetch, prefetch_stream
from jitstride._kernels.simd.scalars import get, madd, offset, plus, put, stack_array, zero
from jitstride._kernels.simd.vectors import vget, vmadd, vput
from jitstride._kernels.sparse.owners import (
    RUNS,
    RUNS_WORD,
    SCATTERED,
    WHOLE,
    owned_bits,
    owned_run,
    pick_owned,
    span_kind,
    span_reach,
)
from jitstride._kernels.sparse.validate import SPAN
from jitstride._kernels.split import row_of
from jitstride._runtime.jit import inline, kernel

SPANS_IN_A_TURN = 16  # dealt to one group together, to keep its reads sequential
_CACHED_ITEMS = 1 << 18  # of y; a span that reaches further waits for memory, and prefetches
_PREFETCH_DISTANCE, _PICKED_AHEAD = 96, 24
_UNROLL = 4


@inline
def _add_to_vector(y: Array, target: int, value: Any, _x: Array, item: Any) -> None:
    """The product is rounded by itself, as `routing.py` must round it."""
    put(y, target, plus(get(y, target), madd(zero(y), value, item)))


@inline
def _add_to_block(y: Array, target: int, value: Any, x: Array, start: int) -> None:
    """Vectors never overlap, since a load that spans two recent stores must wait for both."""
    to, stop = target * x.shape[1], start + x.shape[1]
    while start + 8 <= stop:
        vput(y, to, vmadd(vget(y, to, 8), value, vget(x, start, 8)))
        to, start = to + 8, start + 8
    if start + 4 <= stop:
        vput(y, to, vmadd(vget(y, to, 4), value, vget(x, start, 4)))
        to, start = to + 4, start + 4
    if start + 2 <= stop:
        vput(y, to, vmadd(vget(y, to, 2), value, vget(x, start, 2)))
        to, start = to + 2, start + 2
    if start < stop:
        put(y, to, madd(get(y, to), value, get(x, start)))


@inline
def _item(x: Array, source: int) -> Any:
    return get(x, source)


@inline
def _row_start(x: Array, source: int) -> int:
    return source * x.shape[1]


@functools.cache
def scatter_kernel(is_compressed: bool, is_block: bool) -> kernel:
    """`sources` is an `indptr` if compressed; x and y have a second axis if they are blocks."""
    add, fetch = (_add_to_block, _row_start) if is_block else (_add_to_vector, _item)

    @inline
    def prefetch_entry(entries: Any, k: int) -> None:
        targets, sources, values = entries
        prefetch_stream(values, k, 1)
        prefetch_stream(targets, k, 1)
        if not is_compressed:
            prefetch_stream(sources, k, 1)

    @inline
    def add_run(entries: Any, x: Array, y: Array, source: int, k: int, stop: int) -> None:
        """Add consecutive entries. If they are compressed, `source` is their row."""
        targets, sources, values = entries
        item = fetch(x, source if is_compressed else 0)
        while not is_block and k + _UNROLL <= stop:
            prefetch_entry(entries, k)
            for j in range(_UNROLL):
                item = item if is_compressed else fetch(x, offset(sources, k + j))
                add(y, offset(targets, k + j), get(values, k + j), x, item)
            k += _UNROLL
        if is_compressed:
            prefetch_entry(entries, k)
        while k < stop:
            if not is_compressed:
                prefetch_stream(values, k, 1)
                item = fetch(x, offset(sources, k))
            add(y, offset(targets, k), get(values, k), x, item)
            k += 1

    @inline
    def add_spread_run(
        entries: Any, x: Array, y: Array, source: int, start: int, stop: int
    ) -> None:
        (targets, sources, values), width = entries, x.shape[-1] if is_block else 1
        for k in range(start, stop):
            prefetch_stream(values, k, 1)
            prefetch(y, get(targets, k + _PREFETCH_DISTANCE) * width)
            if not is_compressed:
                prefetch(x, get(sources, k + _PREFETCH_DISTANCE) * width)
                source = offset(sources, k)
            add(y, offset(targets, k), get(values, k), x, fetch(x, source))

    @inline
    def add_span(entries: Any, x: Array, y: Array, span: int, is_spread: bool) -> None:
        targets, sources, _ = entries
        start, stop = span * SPAN, min((span + 1) * SPAN, targets.size)
        is_spread &= stop + _PREFETCH_DISTANCE <= targets.size
        source = row_of(sources, start) if is_compressed else 0
        while is_spread & (start < stop):
            end = min(offset(sources, source + 1), stop) if is_compressed else stop
            add_spread_run(entries, x, y, source, start, end)
            start, source = end, source + 1
        while start < stop:
            end = min(offset(sources, source + 1), stop) if is_compressed else stop
            add_run(entries, x, y, source, start, end)
            start, source = end, source + 1

    @inline
    def add_some(entries: Any, x: Array, y: Array, span: int, low: int, high: int) -> None:
        targets, sources, _ = entries
        start, stop = span * SPAN, min((span + 1) * SPAN, targets.size)
        source = row_of(sources, start) if is_compressed else 0
        while start < stop:
            row_end = offset(sources, source + 1) if is_compressed else stop
            end = min(row_end, stop, start + RUNS_WORD)
            bits = owned_bits(targets, start, low, high) & ~(-1 << end - start)
            while bits:
                first, last, bits = owned_run(bits)
                add_run(entries, x, y, source, start + first, start + last)
            start, source = end, source + (end == row_end)

    @inline
    def add_picked(entries: Any, x: Array, y: Array, picked: Array, count: int) -> None:
        targets, sources, values = entries
        width = x.shape[-1] if is_block else 1
        source = row_of(sources, get(picked, 0)) if is_compressed else 0
        for i in range(-_PICKED_AHEAD, count):
            later = get(picked, min(i + _PICKED_AHEAD, count - 1))
            prefetch(y, get(targets, later) * width)
            if not is_compressed:
                prefetch(x, get(sources, later) * width)
            if i >= 0:
                k = get(picked, i)
                while is_compressed and get(sources, source + 1) <= k:
                    source += 1
                at = source if is_compressed else offset(sources, k)
                add(y, get(targets, k), get(values, k), x, fetch(x, at))

    @kernel
    def scatter_product(
        task: int, tasks: int, entries: Any, x: Array, ys: Pair, shares: Pair
    ) -> None:
        """Owner i has the targets `cuts[i]:cuts[i + 1]`."""
        (targets, sources, values), (first_y, other_ys), (bounds, cuts) = entries, ys, shares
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
                kind = span_kind(bounds, span, low, high, groups)
                if kind == WHOLE:
                    add_span(entries, x, y, span, span_reach(bounds, span) * width > _CACHED_ITEMS)
                elif kind == RUNS:
                    add_some(entries, x, y, span, low, high)
                elif kind == SCATTERED:
                    others = values, values if is_compressed else sources
                    count = pick_owned(targets, span, low, high, others, picked)
                    if count:
                        add_picked(entries, x, y, picked, count)

    return scatter_product
