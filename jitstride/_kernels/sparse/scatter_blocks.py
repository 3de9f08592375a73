"""`Y[target] += value * X[source]` for C-ordered blocks: the COO and transposed products.

The work is divided into groups and owners as in `scatter.py`, which serves vectors. A task passes
over each span once for each panel of columns. `simd/panels.py` explains how a panel's row is held
in one vector.
"""

import functools
from typing import Any

import numpy as np

from jitstride._kernels import Array, Pair
from jitstride._kernels.panels import panel_width
from jitstride._kernels.simd.memory import prefetch_stream
from jitstride._kernels.simd.panels import Panel, add_row, get_row, prefetch_row, put_row
from jitstride._kernels.simd.scalars import get, offset, put, stack_array, zero
from jitstride._kernels.simd.vectors import vmadd, vzero
from jitstride._kernels.sparse.owners import (
    NONE,
    WHOLE,
    Division,
    pick_owned,
    share_of,
    span_entries,
    span_kind,
)
from jitstride._kernels.sparse.scatter import SPANS_IN_A_TURN, Terms
from jitstride._kernels.sparse.validate import SPAN
from jitstride._kernels.split import row_of
from jitstride._runtime.jit import inline, kernel

_STREAMED = 8  # entries that each run prefetches
_PICKED_AHEAD = 24


@inline
def _add_term(y: Array, target: int, value: Any, x_row: Any, panel: Panel) -> None:
    put_row(vmadd(get_row(x_row, y, target, panel), value, x_row), y, target, panel)


@functools.cache
def block_scatter_kernel(items: int, is_compressed: bool) -> kernel:
    """Return the kernel for panels of up to `items` columns, and one kind of `Terms.sources`."""

    @inline
    def add_rows(entries: Terms, x: Array, y: Array, span: int, panel: Panel) -> None:
        """Add a span of compressed entries, with each one's row of x held in registers."""
        (targets, indptr, values), like = entries, vzero(y, items)
        k, stop = span_entries(span, targets)
        row, prefetch_until = row_of(indptr, k), targets.size - panel.ahead if panel.ahead else 0
        while k < stop:
            end, x_row = min(offset(indptr, row + 1), stop), get_row(like, x, row, panel)
            prefetch_stream(values, k, _STREAMED)
            prefetch_stream(targets, k, _STREAMED)
            while k < end:
                if k < prefetch_until:
                    prefetch_stream(values, k, 1)
                    prefetch_stream(targets, k, 1)
                    prefetch_row(like, y, offset(targets, k + panel.ahead), panel)
                _add_term(y, offset(targets, k), get(values, k), x_row, panel)
                k += 1
            row += 1

    @inline
    def add_triplets(entries: Terms, x: Array, y: Array, span: int, panel: Panel) -> None:
        """Add a span of COO, with the row of y held in registers while the target is the same."""
        (targets, sources, values), like = entries, vzero(y, items)
        k, stop = span_entries(span, targets)
        prefetch_until = targets.size - panel.ahead if panel.ahead else 0
        while k < stop:
            target = offset(targets, k)
            total = get_row(like, y, target, panel)
            prefetch_stream(values, k, _STREAMED)
            prefetch_stream(targets, k, _STREAMED)
            prefetch_stream(sources, k, _STREAMED)
            if k < prefetch_until:
                prefetch_row(like, y, offset(targets, k + panel.ahead), panel)
            while True:
                if k < prefetch_until:
                    prefetch_row(like, x, offset(sources, k + panel.ahead), panel)
                total = add_row(total, get(values, k), x, offset(sources, k), panel)
                k += 1
                if k == stop or offset(targets, k) != target:
                    break
            put_row(total, y, target, panel)

    add_span = add_rows if is_compressed else add_triplets

    @inline
    def add_picked(entries: Terms, x: Array, y: Array, picked: Array, panel: Panel) -> None:
        """Add the listed entries."""
        (targets, sources, values), like = entries, vzero(y, items)
        source = row_of(sources, get(picked, 0)) if is_compressed else 0
        for i in range(-_PICKED_AHEAD, picked.size):
            later = get(picked, min(i + _PICKED_AHEAD, picked.size - 1))
            prefetch_row(like, y, offset(targets, later), panel)
            if not is_compressed:
                prefetch_row(like, x, offset(sources, later), panel)
            if i >= 0:
                k = get(picked, i)
                while is_compressed and get(sources, source + 1) <= k:
                    source += 1
                x_row = get_row(like, x, source if is_compressed else offset(sources, k), panel)
                _add_term(y, offset(targets, k), get(values, k), x_row, panel)

    @kernel
    def scatter_block(
        task: int, tasks: int, entries: Terms, x: Array, ys: Pair, division: Division, block: Panel
    ) -> None:
        """x is flat. `ys` is the first group's flat y, and a row with each other group's."""
        (targets, sources, values), (first_y, other_ys), (stride, _, ahead) = entries, ys, block
        share = bounds, groups, group, low, high = share_of(task, division)
        y = other_ys[group - 1] if group else first_y
        for i in range(low * stride, high * stride):
            put(y, i, zero(y))
        picked, others = stack_array(SPAN, np.intp), (values, values if is_compressed else sources)
        for turn in range(group * SPANS_IN_A_TURN, bounds.shape[0], groups * SPANS_IN_A_TURN):
            for span in range(turn, min(turn + SPANS_IN_A_TURN, bounds.shape[0])):
                kind, count, at = span_kind(share, span), 0, 0
                if (kind != NONE) & (kind != WHOLE):
                    count = pick_owned(targets, span, share, others, picked)
                while ((kind == WHOLE) | (count > 0)) & (at < stride):
                    panel = Panel(stride, panel_width(stride - at, items), ahead)
                    if count:
                        add_picked(entries, x[at:], y[at:], picked[:count], panel)
                    else:
                        add_span(entries, x[at:], y[at:], span, panel)
                    at += panel.width

    return scatter_block
