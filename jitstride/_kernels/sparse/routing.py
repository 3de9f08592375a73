"""The scattered product of `scatter.py` for many owners, who would all read every index there.

The terms of each *parcel* of entries are worked out, and written to a workspace in order of owner.
Each owner then adds its terms in their order, which gives the same bits.
"""

import functools
from typing import Any

from jitstride._kernels import Array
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
from jitstride._kernels.sparse.owners import WORD, owned_bits
from jitstride._kernels.sparse.scatter import SPANS_IN_A_TURN
from jitstride._kernels.sparse.validate import SPAN
from jitstride._kernels.split import even_share, row_of
from jitstride._runtime.jit import inline, kernel

_PARCELS_IN_A_TURN = 4
PARCEL = SPANS_IN_A_TURN * SPAN // _PARCELS_IN_A_TURN
_AHEAD = 64


@inline
def _terms_by_rows(entries: Any, x: Array, top: int, bottom: int, terms: Array) -> None:
    _, indptr, values = entries
    start, row = top, row_of(indptr, top)
    while start < bottom:
        end, item = min(offset(indptr, row + 1), bottom), get(x, row)
        for k in range(start, end):
            put(terms, k - top, madd(zero(terms), get(values, k), item))
        start, row = end, row + 1


@inline
def _terms_of_triplets(entries: Any, x: Array, top: int, bottom: int, terms: Array) -> None:
    _, sources, values = entries
    for k in range(top, bottom):
        prefetch(x, get(sources, min(k + _AHEAD, sources.size - 1)))
        put(terms, k - top, madd(zero(terms), get(values, k), get(x, offset(sources, k))))


@functools.cache
def routing_kernel(is_compressed: bool) -> kernel:
    """The sources are an `indptr` if compressed."""
    work_out = _terms_by_rows if is_compressed else _terms_of_triplets

    @kernel
    def route_terms(
        task: int, tasks: int, entries: Any, x: Array, cuts: Array, first_parcel: int, routed: Any
    ) -> None:
        """Parcel `first_parcel + i` gives owner j the terms from `starts[i, j]` to the next."""
        targets, (starts, places, terms) = entries[0], routed
        in_order = heap_array(PARCEL, terms)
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
def add_routed(
    task: int, tasks: int, cuts: Array, first_parcel: int, routed: Any, ys: tuple[Array, Array]
) -> None:
    """Groups, owners and `cuts` are those of `scatter_product`. The first parcel clears `ys`."""
    (starts, places, terms), groups = routed, ys[1].shape[0] + 1
    group, owner = task % groups, task // groups
    y = ys[1][group - 1] if group else ys[0]
    for i in range(get(cuts, owner), 0 if first_parcel else get(cuts, owner + 1)):
        put(y, i, zero(y))
    for i in range(starts.shape[0]):
        if (first_parcel + i) // _PARCELS_IN_A_TURN % groups == group:
            later = offset(starts[min(i + 1, starts.shape[0] - 1)], owner)
            for k in range(offset(starts[i], owner), offset(starts[i], owner + 1)):
                prefetch(places, later)
                prefetch(terms, later)
                put(y, offset(places, k), plus(get(y, offset(places, k)), get(terms, k)))
                later += 1
