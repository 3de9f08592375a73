"""Cover a graph with aggregates, each a *root* with its neighbours and those who join later.

The graph has every node that takes part as its own neighbour. `owners` holds each node's root.
"""

from typing import Any

from jitstride._kernels import Array
from jitstride._kernels.simd.memory import address_of
from jitstride._kernels.simd.scalars import get, offset, put
from jitstride._kernels.split import ROW_COST, even_share, row_share
from jitstride._runtime import atomics
from jitstride._runtime.jit import inline, kernel

Graph = tuple[Array, Array, Array, Array]  # CSR, and the strengths of `strength.py`

FREE = -1
_STIFFER = 2.0  # in strength; a soft root must not tie stiff neighbours to each other
RANK_BITS = 48
_MIXER = 0x9E3779B97F4B  # odd, so that no two nodes get the same rank


@inline
def _can_be_root(graph: Graph, owners: Array, node: int, low: int, high: int) -> bool:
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
def _make_root(graph: Graph, owners: Array, node: int) -> None:
    for k in range(offset(graph[0], node), offset(graph[0], node + 1)):
        put(owners, offset(graph[1], k), node)


@kernel
def sweep_ranges(task: int, tasks: int, graph: Graph, ranges: int, owners: Array) -> None:
    """Take roots in order, of those whose neighbours lie in their own range of nodes."""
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
    mixed = node * _MIXER & (1 << RANK_BITS) - 1
    return (mixed ^ mixed >> RANK_BITS // 2) * _MIXER & (1 << RANK_BITS) - 1


@kernel
def place_bids(task: int, tasks: int, graph: Graph, turn: Any, state: Any, counts: Array) -> None:
    """Each node that can still be a root, and has the least rank of this turn, bids for its
    neighbours. `bids` keeps the highest, which does not depend on who came first."""
    (indptr, cols, _, _), (number, least), (owners, is_out, bids), count = graph, turn, state, 0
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
def settle_bids(task: int, tasks: int, graph: Graph, number: int, state: Any) -> None:
    """Whoever won all its neighbours becomes a root."""
    (indptr, cols, _, _), (owners, _, bids) = graph, state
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
    task: int, tasks: int, graph: Graph, owners: Array, numbers: Array, out: Array
) -> None:
    """Number each node's aggregate. One that is still free joins its strongest neighbour's.

    If all those are free too, it follows them to ever stiffer nodes, which ends at an aggregate.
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
