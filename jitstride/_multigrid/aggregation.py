"""Group a graph's nodes into aggregates, in the same way for any number of threads."""

import itertools

import numpy as np

from jitstride._entries.entries import Entries
from jitstride._kernels import Array
from jitstride._kernels.multigrid import aggregates as kernels
from jitstride._kernels.sparse.segments import accumulate
from jitstride._memory.fresh import empty
from jitstride._runtime.threads import tasks_for

# A greedy sweep packs aggregates best, so only the seams between ranges are left to the auction.
_RANGE_NODES, _MAX_RANGES = 32768, 64
# Rounds in which only the highest ranks bid. Most other nodes are then ruled out before they have
# to.
_EARLY_TURNS = 4


def _bid_for_the_rest(tasks: int, graph: kernels.StrongGraph, owners: Array) -> None:
    state = kernels.Auction(owners, np.zeros(owners.size, bool), np.zeros(owners.size, np.intp))
    bidders, ranks = np.empty(tasks, np.intp), 1 << kernels.RANK_BITS
    for turn in itertools.count(1):
        least_rank = ranks - (ranks >> max(0, _EARLY_TURNS + 1 - turn))
        kernels.place_bids(tasks, graph, turn, least_rank, state, bidders)
        if not (least_rank or bidders.any()):
            return
        kernels.settle_bids(tasks, graph, turn, state)


def aggregate(strong: Entries, strengths: Array) -> tuple[Array, int]:
    """Return each node's aggregate, or -1 if it has none; and how many there are."""
    graph, nodes = kernels.StrongGraph(*strong.arrays(), strengths), strengths.size
    dtype = strong.pattern.arrays[1].dtype
    owners, tasks = empty(nodes, dtype), tasks_for(nodes + strong.nnz // 4)
    ranges = min(_MAX_RANGES, -(-nodes // _RANGE_NODES))
    kernels.sweep_ranges(min(tasks, ranges), graph, ranges, owners)
    if ranges > 1:
        _bid_for_the_rest(tasks, graph, owners)
    numbers, result = empty(nodes + 1, dtype), empty(nodes, dtype)
    kernels.mark_roots(tasks, owners, numbers)
    count = accumulate(numbers)
    kernels.join_roots(tasks, graph, owners, numbers, result)
    return result, count
