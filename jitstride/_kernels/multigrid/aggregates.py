"""Cover the graph of strong connections with aggregates: Vanek, Mandel and Brezina (1996).

An aggregate starts as a *root* node with all its neighbours, none of which may be taken already.
The nodes that remain then join a neighbouring aggregate. `owners[node]` is the node's root, or
FREE. In the graph, each node that takes part is its own neighbour.

Roots are found in two phases, whose results do not depend on the threads. `sweep_ranges` runs the
usual greedy sweep within fixed ranges of nodes. For the seams between those, `place_bids` and
`settle_bids` are rounds of Luby's randomised method for an independent set, at distance 2.
"""

from typing import NamedTuple

from jitstride._kernels import Array
from jitstride._kernels.simd.memory import address_of
from jitstride._kernels.simd.scalars import get, offset, put
from jitstride._kernels.split import ROW_COST, even_share, row_share
from jitstride._runtime import atomics
from jitstride._runtime.jit import inline, kernel

FREE = -1
# A neighbour whose strength is so many times greater rules a root out. Otherwise a soft node would
# tie together stiff regions that are hardly coupled.
_STIFFER = 2.0
RANK_BITS = 48
_MIXER = 0x9E3779B97F4B  # odd, so that no two nodes get the same rank


class StrongGraph(NamedTuple):
    """The strong connections as CSR, and each node's strength: see `strength.py`."""

    indptr: Array
    cols: Array
    values: Array
    strengths: Array


class Auction(NamedTuple):
    """The state of the search for roots, with an item for each node."""

    owners: Array
    is_out: Array  # it can no longer become a root
    bids: Array  # the highest so far: the round's number, then the bidder's rank


@inline
def _can_be_root(graph: StrongGraph, owners: Array, node: int, low: int, high: int) -> bool:
    """Return whether a node and all its neighbours are free, and lie in `low:high`."""
    indptr, cols, _, strengths = graph
    if get(owners, node) != FREE:
        return False
    start, stop = offset(indptr, node), offset(indptr, node + 1)
    if start == stop or offset(cols, start) < low or offset(cols, stop - 1) >= high:
        return False
    stiffest = _STIFFER * get(strengths, node)
    while start < stop:
        other = offset(cols, start)
        if get(owners, other) != FREE or get(strengths, other) > stiffest:
            break
        start += 1
    return start == stop


@inline
def _make_root(graph: StrongGraph, owners: Array, node: int) -> None:
    for k in range(offset(graph.indptr, node), offset(graph.indptr, node + 1)):
        put(owners, offset(graph.cols, k), node)


@kernel
def sweep_ranges(task: int, tasks: int, graph: StrongGraph, ranges: int, owners: Array) -> None:
    """In each of `ranges` equal ranges of nodes, make a root of every node that can be, in
    order."""
    first, stop = even_share(task, tasks, ranges)
    for number in range(first, stop):
        low, high = even_share(number, ranges, owners.size)
        for node in range(low, high):
            put(owners, node, FREE)
        for node in range(low, high):
            if _can_be_root(graph, owners, node, low, high):
                _make_root(graph, owners, node)


@inline
def _rank(node: int) -> int:
    """Return a node's priority: a fixed pseudo-random permutation of its number."""
    mixed = node * _MIXER & (1 << RANK_BITS) - 1
    return (mixed ^ mixed >> RANK_BITS // 2) * _MIXER & (1 << RANK_BITS) - 1


@kernel
def place_bids(
    task: int,
    tasks: int,
    graph: StrongGraph,
    number: int,
    least: int,
    state: Auction,
    counts: Array,
) -> None:
    """In round `number`, each possible root whose rank is at least `least` bids for its neighbours.

    Each node keeps the highest bid by an atomic maximum. `counts[task]` gets the number of bidders.
    """
    indptr, cols, (owners, is_out, bids), count = graph.indptr, graph.cols, state, 0
    first, stop = even_share(task, tasks, owners.size)
    for node in range(first, stop):
        if (_rank(node) >= least) & (not get(is_out, node)):
            if not _can_be_root(graph, owners, node, 0, owners.size):
                put(is_out, node, True)
                continue
            bid, count = number << RANK_BITS | _rank(node), count + 1
            for k in range(offset(indptr, node), offset(indptr, node + 1)):
                at = address_of(bids) + offset(cols, k) * bids.itemsize
                highest = atomics.load(at)
                while highest < bid and not atomics.replace(at, highest, bid):
                    highest = atomics.load(at)
    put(counts, task, count)


@kernel
def settle_bids(task: int, tasks: int, graph: StrongGraph, number: int, state: Auction) -> None:
    """Make a root of each node that holds the highest bid for all its neighbours."""
    indptr, cols, owners, bids = graph.indptr, graph.cols, state.owners, state.bids
    first, stop = even_share(task, tasks, owners.size)
    for node in range(first, stop):
        bid = number << RANK_BITS | _rank(node)
        if get(bids, node) == bid:
            k, end = offset(indptr, node), offset(indptr, node + 1)
            while k < end and get(bids, offset(cols, k)) == bid:
                k += 1
            if k == end:
                _make_root(graph, owners, node)


@kernel
def mark_roots(task: int, tasks: int, owners: Array, marks: Array) -> None:
    """Set `marks[node + 1]` to 1 for a root, and else to 0."""
    first, stop = even_share(task, tasks, owners.size)
    for node in range(first, stop):
        put(marks, node + 1, get(owners, node) == node)


@kernel
def join_roots(
    task: int, tasks: int, graph: StrongGraph, owners: Array, numbers: Array, out: Array
) -> None:
    """Set `out[node]` to the number of its aggregate, which is `numbers[root]`; or to FREE.

    A node that is still free joins the aggregate of the neighbour that it is most strongly coupled
    to. If all its neighbours are free, it looks on from the stiffest of them, and so forth.
    """
    indptr, cols, values, strengths = graph
    first, stop = row_share(task, tasks, indptr, ROW_COST)
    for node in range(first, stop):
        root, guide, last = offset(owners, node), node, -1
        while (root == FREE) & (guide != last):
            last, strongest = guide, -1.0
            for k in range(offset(indptr, last), offset(indptr, last + 1)):
                other = offset(cols, k)
                if (get(owners, other) != FREE) & (abs(get(values, k)) > strongest):
                    root, strongest = offset(owners, other), abs(get(values, k))
                guide = other if get(strengths, other) > get(strengths, guide) else guide
        put(out, node, FREE if root == FREE else get(numbers, root))
