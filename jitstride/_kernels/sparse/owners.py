"""How the owner of a range of targets finds its entries in a span that it shares with others."""

from typing import Any

from jitstride._kernels import Array
from jitstride._kernels.simd.memory import prefetch
from jitstride._kernels.simd.scalars import get, lowest_bit, offset, put
from jitstride._kernels.simd.vectors import bits_within
from jitstride._kernels.sparse.validate import SPAN
from jitstride._runtime.jit import inline, rare

WORD, RUNS_WORD = 64, 63
NONE, WHOLE, RUNS, SCATTERED = range(4)
_BAND_OWNERS = 4  # so few owners of an ordered span each have runs of entries in it


@inline
def is_owned(target: int, low: int, high: int) -> bool:
    """Return `low <= target < high`."""
    return (low <= target) & (target < high)


@inline
def span_kind(bounds: Array, span: int, low: int, high: int, groups: int) -> int:
    """Return how much of a span is owned. `bounds[span]` is its least and greatest target."""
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
    """Return a bit for each of the WORD entries from `start` on that exists and is owned."""
    if start + WORD <= targets.size:
        return bits_within(targets, start, low, high)
    return _last_owned_bits(targets, start, low, high)


@inline
def owned_run(bits: int) -> tuple[int, int, int]:
    """Return where the first run of set bits starts and ends, and the other bits. Bit 63 is 0."""
    carried = bits + (bits & -bits)
    return lowest_bit(bits), lowest_bit(carried), bits & carried


@inline
def pick_owned(targets: Array, span: int, low: int, high: int, others: Any, picked: Array) -> int:
    """List and count a span's owned entries, and prefetch them in two other arrays."""
    count = 0
    for start in range(span * SPAN, min((span + 1) * SPAN, targets.size), WORD):
        bits = owned_bits(targets, start, low, high)
        while bits:
            k = start + lowest_bit(bits)
            prefetch(others[0], k)
            prefetch(others[1], k)
            put(picked, count, k)
            count, bits = count + 1, bits & (bits - 1)
    return count
