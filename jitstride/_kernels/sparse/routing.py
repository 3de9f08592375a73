"""The product of `scatter.py` by propagation blocking, for shuffled entries and many threads.

There, every owner would read every index. Here, `route_terms` computes the terms
`value * x[source]` of each *parcel* of consecutive entries once, and writes them to a workspace
sorted by owner. Then `add_routed` lets each owner add its own terms to y, in their stored order.
The result has the same bits as that of `scatter.py`.
"""

import functools
from typing import NamedTuple

from jitstride._kernels import Array, Pair
from jitstride._kernels.simd.memory import prefetch
from jitstride._kernels.simd.scalars import (
    free,
    get,
    heap_array,
    lowest_bit,
    madd,
    offset,
    plus,
    put,
    zero,
)
from jitstride._kernels.sparse.owners import (
    WORD,
    Division,
    owned_bits,
    share_of,
)
from jitstride._kernels.sparse.scatter import SPANS_IN_A_TURN, SPARE_ITEMS, Terms, repeat_by_rows
from jitstride._kernels.sparse.validate import SPAN
from jitstride._kernels.split import even_share, row_of
from jitstride._runtime.jit import inline, kernel

_PARCELS_IN_A_TURN = 4
PARCEL = SPANS_IN_A_TURN * SPAN // _PARCELS_IN_A_TURN
_AHEAD = 64


class Routed(NamedTuple):
    """The terms of some consecutive parcels, sorted by owner within each."""

    first_parcel: int
    starts: Array  # (parcels, owners + 1): where each owner's terms start in the next two
    places: Array  # each term's target
    terms: Array


@inline
def _terms_by_rows(entries: Terms, x: Array, top: int, bottom: int, terms: Array) -> None:
    _, indptr, values = entries
    repeat_by_rows(indptr, x, row_of(indptr, top), top, bottom, terms)
    for k in range(top, bottom):
        put(terms, k - top, madd(zero(terms), get(values, k), get(terms, k - top)))


@inline
def _terms_of_triplets(entries: Terms, x: Array, top: int, bottom: int, terms: Array) -> None:
    _, sources, values = entries
    for k in range(top, bottom):
        prefetch(x, get(sources, min(k + _AHEAD, sources.size - 1)))
        put(terms, k - top, madd(zero(terms), get(values, k), get(x, offset(sources, k))))


@functools.cache
def routing_kernel(is_compressed: bool) -> kernel:
    """Return the kernel that fills `routed`. Each task takes a range of parcels."""
    work_out = _terms_by_rows if is_compressed else _terms_of_triplets

    @kernel
    def route_terms(
        task: int, tasks: int, entries: Terms, x: Array, cuts: Array, routed: Routed
    ) -> None:
        """Parcel `first_parcel + i` gives owner j the terms from `starts[i, j]` to the next."""
        targets, (first_parcel, starts, places, terms) = entries.targets, routed
        in_order = heap_array(PARCEL + SPARE_ITEMS, terms)
        first, stop = even_share(task, tasks, starts.shape[0])
        for i in range(first, stop):
            top, at = (first_parcel + i) * PARCEL, i * PARCEL
            bottom = min(top + PARCEL, targets.size)
            work_out(entries, x, top, bottom, in_order)
            for owner in range(cuts.size - 1):
                put(starts[i], owner, at)
                for start in range(top, bottom, WORD):
                    bits = owned_bits(targets, start, get(cuts, owner), get(cuts, owner + 1))
                    while bits:
                        k = start + lowest_bit(bits)
                        put(places, at, get(targets, k))
                        put(terms, at, get(in_order, k - top))
                        at, bits = at + 1, bits & (bits - 1)
            put(starts[i], cuts.size - 1, at)
        free(in_order)

    return route_terms


@kernel
def add_routed(task: int, tasks: int, division: Division, routed: Routed, ys: Pair) -> None:
    """Add the routed terms to each group's y, as in `scatter_product`. Parcel 0 clears them
    first."""
    (first_parcel, starts, places, terms), (first_y, other_ys) = routed, ys
    (_, groups, group, low, high), owner = share_of(task, division), task // division.groups
    y = other_ys[group - 1] if group else first_y
    for i in range(low, low if first_parcel else high):
        put(y, i, zero(y))
    for i in range(starts.shape[0]):
        if (first_parcel + i) // _PARCELS_IN_A_TURN % groups == group:
            later = offset(starts[min(i + 1, starts.shape[0] - 1)], owner)
            for k in range(offset(starts[i], owner), offset(starts[i], owner + 1)):
                prefetch(places, later)
                prefetch(terms, later)
                put(y, offset(places, k), plus(get(y, offset(places, k)), get(terms, k)))
                later += 1
