"""Undirected graphs with weighted vertices, and the merging of their vertices into groups."""

from typing import NamedTuple

import numpy as np

from jitstride._kernels import Array, Pair
from jitstride._kernels.simd.pointers import Pointer, at, pointers
from jitstride._kernels.simd.scalars import either, free, get, heap_array, offset, put
from jitstride._kernels.split import ROW_COST, row_share, tally
from jitstride._runtime.jit import inline, kernel, serial, subroutine

_GOLDEN = 0x61C8864680B583EB  # an odd multiplier that mixes bits well


class Graph(NamedTuple):
    """Vertex v has the neighbours `links[starts[v]:starts[v + 1]]`. Each edge is listed twice."""

    size: int
    starts: Pointer
    links: Pointer
    weights: Pointer  # the unknowns that each vertex stands for


@inline
def edges_of(graph: Graph, vertex: int) -> range:
    """Return the positions of a vertex's neighbours."""
    return range(offset(graph.starts, vertex), offset(graph.starts, vertex + 1))


@inline
def fill(items: Pointer, count: int, value: int) -> None:
    """Set the first items."""
    for i in range(count):
        put(items, i, value)


@inline
def _hashed(vertex: int) -> int:
    mixed = (vertex + 1) * _GOLDEN
    return mixed * (mixed >> 31)


@kernel
def hash_neighbourhoods(task: int, tasks: int, pattern: Pair, hashes: Array) -> None:
    """Hash the set that consists of each vertex and its neighbours."""
    indptr, cols = pattern
    first, stop = row_share(task, tasks, indptr, ROW_COST)
    for vertex in range(first, stop):
        total, k = _hashed(vertex), offset(indptr, vertex)
        while k < offset(indptr, vertex + 1):
            total, k = total + _hashed(offset(cols, k)) * (offset(cols, k) != vertex), k + 1
        put(hashes, vertex, total)


@kernel
def label_twins(
    task: int, tasks: int, pattern: Pair, hashes: Array, labels: Array, twins: Array
) -> None:
    """Label each vertex with the least neighbour that has its hash, or else itself, and count
    those.

    These are the indistinguishable vertices of Ashcraft, SIAM J. Sci. Comput. 16 (1995) 1404-1411,
    such as the unknowns of one mesh node. A collision of hashes could only cost a little fill.
    """
    (indptr, cols), count = pattern, 0
    first, stop = row_share(task, tasks, indptr, ROW_COST)
    for vertex in range(first, stop):
        label = vertex
        for k in range(offset(indptr, vertex), offset(indptr, vertex + 1)):
            if offset(cols, k) >= vertex or get(hashes, get(cols, k)) == get(hashes, vertex):
                label = min(vertex, offset(cols, k))
                break
        put(labels, vertex, label)
        count += label != vertex
    tally(twins, 0, count)


@subroutine
def contract(
    fine: Graph, fine_ties: Pointer, groups: Pointer, coarse: Graph, ties: Pointer, room: Pointer
) -> None:
    """Fill the graph whose vertices are the groups of another's.

    The *tie* of an edge counts the original edges that it stands for; `fine_ties` may be
    `fine.links`, where a first item of -1 in `ties` says that all are 1. `links` and `ties` need
    one spare item. `room` takes a number for each fine vertex, and two for each coarse one.
    """
    last_member, slots, next_member = at(room, 0), at(room, coarse.size), at(room, 2 * coarse.size)
    is_plain, end, spare = get(ties, 0) < 0, 0, offset(fine.starts, fine.size)
    fill(room, 2 * coarse.size, -1)
    for vertex in range(fine.size - 1, -1, -1):
        put(next_member, vertex, get(last_member, get(groups, vertex)))
        put(last_member, get(groups, vertex), vertex)
    for group in range(coarse.size):
        vertex, start, weight = offset(last_member, group), end, 0
        put(coarse.starts, group, start)
        put(slots, group, spare)  # which swallows the edges within the group
        while vertex >= 0:
            for k in edges_of(fine, vertex):
                other = offset(groups, get(fine.links, k))
                is_new = offset(slots, other) < start
                slot = either(is_new, end, offset(slots, other))
                put(coarse.links, end, other)
                put(ties, end, 0)
                put(slots, other, slot)
                put(ties, slot, get(ties, slot) + (1 if is_plain else offset(fine_ties, k)))
                end += is_new
            vertex, weight = offset(next_member, vertex), weight + offset(fine.weights, vertex)
        put(slots, group, -1)
        put(coarse.weights, group, weight)
    put(coarse.starts, coarse.size, end)


@serial
def merge_labelled(graph: Graph, labels: Array, merged: Graph) -> int:
    """Replace each label by the number of its group, fill the graph of those, and count them."""
    fine, size, count = pointers(graph), graph.size, 0
    room, ties = heap_array(3 * size, labels), heap_array(graph.links.size + 1, np.int32)
    fill(room, size, -1)
    for vertex in range(size):
        label = offset(labels, vertex)
        if get(room, label) < 0:
            put(room, label, count)
            count += 1
        put(labels, vertex, get(room, label))
    put(ties, 0, -1)
    coarse = pointers(Graph(count, merged.starts, merged.links, merged.weights))
    contract(fine, fine.links, at(labels, 0), coarse, at(ties, 0), at(room, 0))
    free(room)
    free(ties)
    return count
