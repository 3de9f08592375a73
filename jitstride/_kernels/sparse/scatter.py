"""`y[target] += value * x[source]` over entries in any order: the COO and transposed products.

x and y are vectors, or C-ordered blocks of one width. The work is divided into groups and owners,
as `owners.py` describes. Entries that are nearly in order of target need only one group. For
shuffled ones, more groups spare the owners from each reading every index. The caller adds up the
groups' copies of y.
"""

import functools
from typing import Any, NamedTuple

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
    Division,
    owned_bits,
    owned_run,
    pick_owned,
    share_of,
    span_entries,
    span_kind,
    span_reach,
)
from jitstride._kernels.sparse.validate import SPAN
from jitstride._kernels.split import row_of
from jitstride._runtime.jit import inline, kernel

SPANS_IN_A_TURN = 16  # dealt to one group together, to keep its reads sequential
_CACHED_ITEMS = 1 << 18  # of y; a span that reaches further waits for memory, and prefetches
_PREFETCH_DISTANCE, _LEAST_AHEAD, _PICKED_AHEAD = 96, 16, 24
_LINE_ITEMS = 8
_UNROLL = 4


class Terms(NamedTuple):
    """Entry k adds `values[k] * x[sources[k]]` to `y[targets[k]]`."""

    targets: Array
    sources: Array  # or, if they are compressed, the `indptr` of the entries of each source
    values: Array


@inline
def _add_to_vector(y: Array, target: int, value: Any, _x: Array, item: Any) -> None:
    """The product is rounded before it is added, as in `routing.py`, which must give the same
    bits."""
    put(y, target, plus(get(y, target), madd(zero(y), value, item)))


@inline
def _add_to_block(y: Array, target: int, value: Any, x: Array, start: int) -> None:
    """Add `value` times the row of x at `start` to a row of y.

    The SIMD pieces never overlap, since a load that spans two recent stores must wait for both.
    """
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
    """Return the kernel for one kind of `Terms.sources`, and for vectors or blocks."""
    add, fetch = (_add_to_block, _row_start) if is_block else (_add_to_vector, _item)

    @inline
    def prefetch_entry(entries: Terms, k: int) -> None:
        targets, sources, values = entries
        prefetch_stream(values, k, 1)
        prefetch_stream(targets, k, 1)
        if not is_compressed:
            prefetch_stream(sources, k, 1)

    @inline
    def prefetch_row(items: Array, start: int, width: int) -> None:
        """Prefetch all of a row, which need not start a cache line."""
        last = start + width - 1
        while is_block and start < last:
            prefetch(items, start)
            start += _LINE_ITEMS
        prefetch(items, last)

    @inline
    def add_run(entries: Terms, x: Array, y: Array, source: int, k: int, stop: int) -> None:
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
        entries: Terms, x: Array, y: Array, source: int, start: int, stop: int
    ) -> None:
        """Do the same for targets that lie too far apart to stay in cache, which are prefetched."""
        (targets, sources, values), width = entries, x.shape[-1] if is_block else 1
        ahead = min(max(4 * _PREFETCH_DISTANCE // width, _LEAST_AHEAD), _PREFETCH_DISTANCE)
        for k in range(start, stop):
            prefetch_stream(values, k, 1)
            prefetch_row(y, offset(targets, k + ahead) * width, width)
            if not is_compressed:
                prefetch_row(x, offset(sources, k + ahead) * width, width)
                source = offset(sources, k)
            add(y, offset(targets, k), get(values, k), x, fetch(x, source))

    @inline
    def add_span(entries: Terms, x: Array, y: Array, span: int, is_spread: bool) -> None:
        """Add all entries of a span."""
        targets, sources, _ = entries
        start, stop = span_entries(span, targets)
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
    def add_some(entries: Terms, x: Array, y: Array, span: int, low: int, high: int) -> None:
        """Add the runs of a span's entries whose targets are in `low:high`."""
        targets, sources, _ = entries
        start, stop = span_entries(span, targets)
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
    def add_picked(entries: Terms, x: Array, y: Array, picked: Array, count: int) -> None:
        """Add the first `count` entries that are listed in `picked`."""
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
        task: int, tasks: int, entries: Terms, x: Array, ys: Pair, division: Division
    ) -> None:
        """`ys` is the first group's y, and an array with the copy of each other group."""
        (targets, sources, values), (first_y, other_ys) = entries, ys
        share = bounds, groups, group, low, high = share_of(task, division)
        y = other_ys[group - 1] if group else first_y
        width = x.shape[-1] if is_block else 1
        for i in range(low * width, high * width):
            put(y, i, zero(y))
        picked = stack_array(SPAN, np.intp)
        for turn in range(group * SPANS_IN_A_TURN, bounds.shape[0], groups * SPANS_IN_A_TURN):
            for span in range(turn, min(turn + SPANS_IN_A_TURN, bounds.shape[0])):
                kind = span_kind(share, span)
                if kind == WHOLE:
                    add_span(entries, x, y, span, span_reach(bounds, span) * width > _CACHED_ITEMS)
                elif kind == RUNS:
                    add_some(entries, x, y, span, low, high)
                elif kind == SCATTERED:
                    others = values, values if is_compressed else sources
                    count = pick_owned(targets, span, share, others, picked)
                    if count:
                        add_picked(entries, x, y, picked, count)

    return scatter_product
