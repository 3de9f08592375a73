"""The fill-reducing ordering: nested dissection while that pays, and then minimum fill.

George, SIAM J. Numer. Anal. 10 (1973) 345-363. The result is an assembly tree of *blocks*, so no
elimination tree is ever built. No choice here depends on the thread count.
"""

import math
from typing import NamedTuple

import numpy as np

from jitstride._direct.launches import in_slices
from jitstride._dtypes import INT32, INT64
from jitstride._kernels import Array, Pair
from jitstride._kernels.direct import dissection, graphs
from jitstride._kernels.direct.dissection import Order, Part, Split
from jitstride._kernels.direct.graphs import Graph
from jitstride._kernels.direct.minimum_fill import Blocks
from jitstride._runtime.threads import tasks_for

# A part is split if it has so many edges, since its halves then fit the cache and two threads; or
# if its separator may save so many flops for each edge.
_FIRST_SPLIT_EDGES, _SPLIT_EDGES, _FLOPS_AN_EDGE = 50_000, 300_000, 120
_LEAST_SPLIT = 200  # vertices
_EDGES_A_LAUNCH = 2_000_000
_FEW_TWINS = 0.1  # a lesser share of the vertices does not repay merging them
_HUB_DEGREE, _DENSE_DEGREE = 16, 10  # times the mean, and times the root of the vertices
_NO_SPLITS = np.empty((0, len(Split._fields)), INT64)


class Ordering(NamedTuple):
    """An assembly tree, and the block that eliminates each unknown."""

    blocks: Blocks
    block_of: Array


def _merged(pattern: Pair, hosts: Array | None) -> tuple[Graph, Array | None]:
    """Return the graph, with twins and pairs merged if there are any; and each unknown's vertex."""
    indptr, cols = pattern
    size, tasks = indptr.size - 1, tasks_for(cols.size)
    graph = Graph(size, indptr, cols, np.ones(size, INT32))
    hashes, labels, twins = np.empty(size, INT64), np.empty(size, INT32), np.zeros(1, INT64)
    graphs.hash_neighbourhoods(tasks, pattern, hashes)
    graphs.label_twins(tasks, pattern, hashes, labels, twins)
    if hosts is not None:
        guests = np.flatnonzero(hosts >= 0)
        labels[guests] = labels[hosts[guests]]
    elif twins[0] < _FEW_TWINS * size:
        return graph, None
    starts, links, weights = (np.empty(count, INT32) for count in (size + 1, cols.size + 1, size))
    count = graphs.merge_labelled(graph, labels, Graph(size, starts, links, weights))
    return Graph(count, starts[: count + 1], links[: starts[count]], weights[:count]), labels


def _with_hubs_last(graph: Graph) -> tuple[Array, Array, int]:
    """Return a first order, its inverse, and where the vertices start that are best left to the
    end.

    A dense row makes minimum fill quadratic, and even a few hubs hide all good separators.
    """
    order, degrees = np.arange(graph.size, dtype=INT32), graph.starts[1:] - graph.starts[:-1]
    root = math.sqrt(graph.size)
    dense = _DENSE_DEGREE * root
    hub = min(dense, _HUB_DEGREE * graph.links.size / max(1, graph.size))
    if not (count := np.count_nonzero(is_last := degrees > hub)):
        return order, order.copy(), graph.size
    if count > root:
        count = np.count_nonzero(is_last := degrees > dense)
    places = np.empty_like(order)
    places[ranked := np.concatenate([order[~is_last], order[is_last]])] = order
    return ranked, places, graph.size - int(count)


def _launch(graph: Graph, state: Order, parts: list[Part], splits: Array) -> None:
    """Split the parts, or finish them if `splits` is empty."""
    table, done = np.array(parts, INT64), 0
    for rows in in_slices(table, table[:, -1], _EDGES_A_LAUNCH):
        dissection.order_parts(len(rows), graph, state, rows, splits[done:])
        done += len(rows)


def _dissect(graph: Graph, state: Order, whole: Part, cost: int) -> list[Part]:
    """Split parts a level at a time, and return those that are left to minimum fill."""
    parts, leaves = [whole], []
    while parts:
        parts.sort(key=lambda part: -part.edges)
        _launch(graph, state, parts, splits := np.empty((len(parts), len(Split._fields)), INT64))
        earlier, parts = parts, []
        for part, split in zip(earlier, map(Split._make, splits.tolist()), strict=True):
            if not split.left:
                leaves.append(part)
                continue
            above, middle = part.stop - 1 if split.width else part.above, part.start + split.left
            flops = cost * split.width * (split.width + split.halo / 2) ** 2
            for side in (
                Part(part.start, middle, above, split.left_edges),
                Part(middle, middle + split.right, above, split.right_edges),
            ):
                pays = side.edges > _SPLIT_EDGES or flops > _FLOPS_AN_EDGE * part.edges
                is_split = pays and side.stop - side.start >= _LEAST_SPLIT
                (parts if is_split else leaves).append(side)
    return sorted(leaves, key=lambda part: -part.edges)


def order(pattern: Pair, cost: int, hosts: Array | None = None) -> Ordering:
    """Order a symmetric pattern, whose factorisation will `cost` so many times a real Cholesky's.

    An unknown whose `hosts` is not -1 shares that one's block.
    """
    graph, vertex_of = _merged(pattern, hosts)
    ranked, places, inner = _with_hubs_last(graph)
    pivots, border, parent, block_of = np.zeros((4, graph.size), INT32)
    state = Order(ranked, places, block_of, Blocks(pivots, border, parent), inner)
    if inner:
        whole = Part(0, inner, -1, graph.links.size)
        is_split = cost * whole.edges > _FIRST_SPLIT_EDGES and inner >= _LEAST_SPLIT
        _launch(
            graph, state, _dissect(graph, state, whole, cost) if is_split else [whole], _NO_SPLITS
        )
    if inner < graph.size:
        dissection.add_dense_block(graph, state, np.full(graph.size, -1, INT32))
    return Ordering(state.blocks, block_of if vertex_of is None else block_of.take(vertex_of))
