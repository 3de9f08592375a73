"""`y[target] += value * x[source]` over entries in any order: the COO and transposed products.

x and y are vectors; `scatter_blocks.py` serves blocks. The work is divided into groups and owners,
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
from jitstride._kernels.simd.vectors import vput, vsplat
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
from jitstride._kernels.split import has_ragged_rows, row_of
from jitstride._runtime.jit import inline, kernel

SPANS_IN_A_TURN = 16  # dealt to one group together, to keep its reads sequential
_CACHED_ITEMS = 1 << 18  # of y; a span that reaches further waits for memory, and prefetches
_PREFETCH_DISTANCE, _PICKED_AHEAD = 96, 24
_PIECE, SPARE_ITEMS = 512, 16
_PIECE_ROOM = _PIECE + SPARE_ITEMS
_UNROLL = 4


class Terms(NamedTuple):
    """Entry k adds `values[k] * x[sources[k]]` to `y[targets[k]]`."""

    targets: Array
    sources: Array  # or, if they are compressed, the `indptr` of the entries of each source
    values: Array


@inline
def _add_term(y: Array, target: int, value: Any, item: Any) -> None:
    """The product is rounded before it is added, so that `routing.py` can give the same bits."""
    put(y, target, plus(get(y, target), madd(zero(y), value, item)))


@inline
def repeat_by_rows(indptr: Array, x: Array, row: int, top: int, bottom: int, items: Array) -> int:
    """Set `items[k - top]` to x at the row of entry k, for k in `top:bottom`.

    `row` is that of entry `top`, or one before it; the result is the same for `bottom`. `items`
    needs room for SPARE_ITEMS more. A short row takes no branch that depends on its length.
    """
    k = top
    while True:
        end, copies = offset(indptr, row + 1), vsplat(get(x, row), SPARE_ITEMS)
        vput(items, k - top, copies)
        while k + SPARE_ITEMS < min(end, bottom):
            k += SPARE_ITEMS
            vput(items, k - top, copies)
        if end >= bottom:
            return row
        k, row = end, row + 1


@functools.cache
def scatter_kernel(is_compressed: bool) -> kernel:
    """Return the kernel for one kind of `Terms.sources`."""

    @inline
    def prefetch_entry(entries: Terms, k: int) -> None:
        targets, sources, values = entries
        prefetch_stream(values, k, 1)
        prefetch_stream(targets, k, 1)
        if not is_compressed:
            prefetch_stream(sources, k, 1)

    @inline
    def add_run(entries: Terms, x: Array, y: Array, source: int, k: int, stop: int) -> None:
        """Add consecutive entries. If they are compressed, `source` is their row."""
        targets, sources, values = entries
        item = get(x, source if is_compressed else 0)
        while k + _UNROLL <= stop:
            prefetch_entry(entries, k)
            for j in range(_UNROLL):
                item = item if is_compressed else get(x, offset(sources, k + j))
                _add_term(y, offset(targets, k + j), get(values, k + j), item)
            k += _UNROLL
        if is_compressed:
            prefetch_entry(entries, k)
        while k < stop:
            if not is_compressed:
                prefetch_stream(values, k, 1)
                item = get(x, offset(sources, k))
            _add_term(y, offset(targets, k), get(values, k), item)
            k += 1

    @inline
    def add_whole_span(
        entries: Terms, x: Array, y: Array, row: int, start: int, is_spread: bool
    ) -> None:
        """Add SPAN entries in one loop, whatever their rows. Spread targets are prefetched."""
        (targets, sources, values), items = entries, stack_array(_PIECE_ROOM, x)
        for top in range(start, start + SPAN, _PIECE):
            if is_compressed:
                row = repeat_by_rows(sources, x, row, top, top + _PIECE, items)
            for first in range(top, top + _PIECE, _UNROLL):
                prefetch_entry(entries, first)
                if is_spread:
                    for j in range(_PREFETCH_DISTANCE, _PREFETCH_DISTANCE + _UNROLL):
                        prefetch(y, offset(targets, first + j))
                        if not is_compressed:
                            prefetch(x, offset(sources, first + j))
                for j in range(_UNROLL):
                    k = first + j
                    item = get(items, k - top) if is_compressed else get(x, offset(sources, k))
                    _add_term(y, offset(targets, k), get(values, k), item)

    @inline
    def add_span(entries: Terms, x: Array, y: Array, span: int, is_spread: bool) -> None:
        """Add all entries of a span."""
        targets, sources, _ = entries
        start, stop = span_entries(span, targets)
        source = row_of(sources, start) if is_compressed else 0
        is_ragged = is_compressed and has_ragged_rows(sources, source)
        if (is_spread | is_ragged) & (stop + _PREFETCH_DISTANCE <= targets.size):
            add_whole_span(entries, x, y, source, start, is_spread)
            return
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
        source = row_of(sources, get(picked, 0)) if is_compressed else 0
        for i in range(-_PICKED_AHEAD, count):
            later = get(picked, min(i + _PICKED_AHEAD, count - 1))
            prefetch(y, get(targets, later))
            if not is_compressed:
                prefetch(x, get(sources, later))
            if i >= 0:
                k = get(picked, i)
                while is_compressed and get(sources, source + 1) <= k:
                    source += 1
                at = source if is_compressed else offset(sources, k)
                _add_term(y, get(targets, k), get(values, k), get(x, at))

    @kernel
    def scatter_product(
        task: int, tasks: int, entries: Terms, x: Array, ys: Pair, division: Division
    ) -> None:
        """`ys` is the first group's y, and an array with the copy of each other group."""
        (targets, sources, values), (first_y, other_ys) = entries, ys
        share = bounds, groups, group, low, high = share_of(task, division)
        y = other_ys[group - 1] if group else first_y
        for i in range(low, high):
            put(y, i, zero(y))
        picked = stack_array(SPAN, np.intp)
        for turn in range(group * SPANS_IN_A_TURN, bounds.shape[0], groups * SPANS_IN_A_TURN):
            for span in range(turn, min(turn + SPANS_IN_A_TURN, bounds.shape[0])):
                kind = span_kind(share, span)
                if kind == WHOLE:
                    add_span(entries, x, y, span, span_reach(bounds, span) > _CACHED_ITEMS)
                elif kind == RUNS:
                    add_some(entries, x, y, span, low, high)
                elif kind == SCATTERED:
                    others = values, values if is_compressed else sources
                    count = pick_owned(targets, span, share, others, picked)
                    if count:
                        add_picked(entries, x, y, picked, count)

    return scatter_product
