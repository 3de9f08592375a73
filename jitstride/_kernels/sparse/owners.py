"""How tasks share entries that update scattered outputs, without atomic operations.

Each entry has a *target*: the index of the output that it updates. The entries are cut into *spans*
of SPAN consecutive ones, whose least and greatest targets are known. Two methods are combined:

- Privatisation: the spans are divided among *groups*, each with a private copy of the output.
- Owner-computes: within a group, each task is the *owner* of a range of targets. It visits all the
  group's spans, skips those that cannot touch its range, and picks its entries from the others.

The number of groups comes from the pattern alone, and each target's entries are taken in stored
order, so the results do not depend on the number of owners.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jitstride._kernels import Array, Pair
from jitstride._kernels.simd.memory import prefetch
from jitstride._kernels.simd.scalars import get, lowest_bit, offset, put, stack_array
from jitstride._kernels.simd.vectors import bits_within
from jitstride._kernels.sparse.validate import SPAN
from jitstride._kernels.split import even_share
from jitstride._runtime.jit import inline, rare

WORD, RUNS_WORD = 64, 63
NONE, WHOLE, RUNS, SCATTERED = range(4)
_BAND_OWNERS = 4  # a span with fewer owners is likely to give each long runs of entries


class Division(NamedTuple):
    """How a pattern's entries are divided. Task t is owner `t // groups` of group `t % groups`."""

    bounds: Array  # (spans, 2): the least and the greatest target in each span
    cuts: Array  # owner i has the targets `cuts[i]:cuts[i + 1]`
    groups: int


class Share(NamedTuple):
    """One task's part of a division: the targets `low:high` within one group."""

    bounds: Array
    groups: int
    group: int
    low: int
    high: int


@inline
def share_of(task: int, division: Division) -> Share:
    """Return a task's group, and the targets that it owns."""
    bounds, cuts, groups = division
    return Share(
        bounds, groups, task % groups, get(cuts, task // groups), get(cuts, task // groups + 1)
    )


@inline
def adjacent_spans(share: Share) -> tuple[int, int]:
    """Return the range of a group's spans, where each group takes consecutive ones."""
    return even_share(share.group, share.groups, len(share.bounds))


@inline
def span_entries(span: int, targets: Array) -> tuple[int, int]:
    """Return the range of a span's entries."""
    return span * SPAN, min((span + 1) * SPAN, targets.size)


@inline
def is_owned(target: int, low: int, high: int) -> bool:
    """Return `low <= target < high`."""
    return (low <= target) & (target < high)


@inline
def span_kind(share: Share, span: int) -> int:
    """Return how much of a span a task owns: NONE, the WHOLE, RUNS of entries, or SCATTERED
    ones."""
    bounds, groups, _, low, high = share
    least, greatest = get(bounds, 2 * span), get(bounds, 2 * span + 1)
    if (greatest < low) | (least >= high):
        return NONE
    if (least >= low) & (greatest < high):
        return WHOLE
    return RUNS if (groups == 1) & (greatest - least < _BAND_OWNERS * (high - low)) else SCATTERED


@inline
def span_reach(bounds: Array, span: int) -> int:
    """Return how far apart a span's targets lie."""
    return get(bounds, 2 * span + 1) - get(bounds, 2 * span)


@rare
def _last_owned_bits(targets: Array, start: int, low: int, high: int) -> int:
    bits = 0
    for i in range(targets.size - start):
        bits |= is_owned(offset(targets, start + i), low, high) << i
    return bits


@inline
def owned_bits(targets: Array, start: int, low: int, high: int) -> int:
    """Return a mask whose bit i says that entry `start + i` exists and has an owned target."""
    if start + WORD <= targets.size:
        return bits_within(targets, start, low, high)
    return _last_owned_bits(targets, start, low, high)


@inline
def owned_run(bits: int) -> tuple[int, int, int]:
    """Return the start and the end of the lowest run of set bits, and the mask without that run.

    Bit 63 must be clear.
    """
    carried = bits + (bits & -bits)
    return lowest_bit(bits), lowest_bit(carried), bits & carried


@inline
def pick_owned(targets: Array, span: int, share: Share, others: Pair, picked: Array) -> int:
    """List a span's owned entries in `picked`, and return their number.

    Their items in two `others` arrays are prefetched meanwhile.
    """
    count, (top, bottom), (first, second) = 0, span_entries(span, targets), others
    for start in range(top, bottom, WORD):
        bits = owned_bits(targets, start, share.low, share.high)
        while bits:
            k = start + lowest_bit(bits)
            prefetch(first, k)
            prefetch(second, k)
            put(picked, count, k)
            count, bits = count + 1, bits & (bits - 1)
    return count


def span_visitor(visit: Callable[..., None]) -> Callable[..., None]:
    """Return the inline loop that calls `visit(out, target, k, state)` for a span's owned entries.

    They come in their stored order. `out` has an item for each target, and `others` are the arrays
    with an item for each entry that `visit` reads; both are prefetched where entries are scattered.
    """

    @inline
    def visit_span(
        targets: Array, span: int, share: Share, out: Array, others: Pair, state: Any
    ) -> None:
        kind, (top, bottom) = span_kind(share, span), span_entries(span, targets)
        if kind == WHOLE:
            for k in range(top, bottom):
                visit(out, offset(targets, k), k, state)
        elif kind == RUNS:
            for at in range(top, bottom, RUNS_WORD):
                bits = owned_bits(targets, at, share.low, share.high)
                bits &= ~(-1 << min(RUNS_WORD, bottom - at))
                while bits:
                    begin, end, bits = owned_run(bits)
                    for k in range(at + begin, at + end):
                        visit(out, offset(targets, k), k, state)
        elif kind == SCATTERED:
            picked = stack_array(SPAN, np.intp)
            owned = picked[: pick_owned(targets, span, share, others, picked)]
            for k in owned:
                prefetch(out, offset(targets, k))
            for k in owned:
                visit(out, offset(targets, k), k, state)

    return visit_span
