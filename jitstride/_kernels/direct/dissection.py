"""Nested dissection, a level at a time. Each task takes one *part* of the graph.

A part is a range of `order`, which lists the vertices. Splitting it rearranges that range into its
left side, its right side and its separator. A part's other neighbours all lie in earlier
separators, whose places are final, so tasks do not disturb one another. The blocks of a part are
numbered within its range, its separator's last.
"""

from typing import NamedTuple

import numpy as np

from jitstride._kernels import Array
from jitstride._kernels.direct.graphs import Graph, edges_of
from jitstride._kernels.direct.minimum_fill import Blocks, order_by_fill
from jitstride._kernels.direct.separator import (
    CUT,
    LEFT,
    RIGHT,
    ROOM_EACH,
    flat_cut,
    multilevel_cut,
)
from jitstride._kernels.records import record_at
from jitstride._kernels.simd.memory import address_of
from jitstride._kernels.simd.pointers import at, pointers
from jitstride._kernels.simd.scalars import free, get, heap_array, offset, put
from jitstride._runtime.jit import inline, kernel, serial, subroutine

_MULTILEVEL_FROM = 1500  # flops of the separator's front, for each edge of the part
# A network with fewer edges than a mesh has far smaller separators than any search front.
_LEAST_MESH_DEGREE, _MULTILEVEL_FROM_SPARSE = 3.5, 20
_MOST_CUT = 6  # a separator of over a sixth of the part loses to minimum fill


class Order(NamedTuple):
    """The state of the ordering, with an item for each vertex or place."""

    order: Array  # the vertex at each place
    places: Array  # the place of each vertex
    block_of: Array  # each vertex's block, once it has one
    blocks: Blocks
    dense_from: int  # the vertices from this place on are ignored


class Part(NamedTuple):
    """A row of the table of parts."""

    start: int
    stop: int
    above: int  # the block of the nearest separator, or -1
    edges: int  # a bound on the ends of edges at its vertices


class Split(NamedTuple):
    """What has become of a part. If no separator was found, the sides are empty."""

    left: int  # vertices
    right: int
    left_edges: int
    right_edges: int
    width: int  # the separator's weight
    halo: int  # the weight of the part's halo


_SPLIT_WORDS = len(Split._fields)


@subroutine
def _extract(
    whole: Graph, state: Order, part: Part, own: Graph, keeps_halo: bool
) -> tuple[int, int]:
    """Copy a part as a graph of its own. Return the number of vertices with its halo, and that's
    weight.

    The halo's numbers follow the part's, and links to it are left out unless it `keeps_halo`.
    """
    numbers, halo = (
        heap_array(whole.size, np.int32),
        heap_array(min(part.edges, whole.size), np.int32),
    )
    size, end, count, weight = own.size, 0, 0, 0
    for i in range(size):
        vertex = offset(state.order, part.start + i)
        put(own.starts, i, end)
        put(own.weights, i, get(whole.weights, vertex))
        for k in edges_of(whole, vertex):
            place = offset(state.places, get(whole.links, k))
            put(own.links, end, place - part.start)
            if place < part.stop:
                end += place - part.start != i
            elif place < state.dense_from:
                number = offset(numbers, place)  # which is believed only if the list confirms it
                if not (0 <= number < count and get(halo, number) == place):
                    number, count = count, count + 1
                    put(numbers, place, number)
                    put(halo, number, place)
                    put(own.weights, size + number, get(whole.weights, get(whole.links, k)))
                    weight += offset(own.weights, size + number)
                put(own.links, end, size + number)
                end += keeps_halo
    put(own.starts, size, end)
    free(numbers)
    free(halo)
    return size + count, weight


@inline
def _split(whole: Graph, state: Order, part: Part, own: Graph, halo: int) -> Split:
    n = own.size
    memory = heap_array((ROOM_EACH + 2) * n + 8, np.int32)
    sides, other, room, attempt = at(memory, 0), at(memory, n), at(memory, 2 * n), n - n
    cost = flat_cut(own, sides, room, attempt)
    edges = offset(own.starts, n)
    least = _MULTILEVEL_FROM_SPARSE if edges < _LEAST_MESH_DEGREE * n else _MULTILEVEL_FROM
    is_worth_more = cost * (cost + halo / 2) ** 2 > least * (edges + n)
    if is_worth_more and multilevel_cut(own, other, room) < cost:
        sides = other
    left = right = left_edges = right_edges = width = total = 0
    for i in range(n):
        vertex, side = offset(state.order, part.start + i), get(sides, i)
        edges = offset(whole.starts, vertex + 1) - offset(whole.starts, vertex)
        left, left_edges = left + (side == LEFT), left_edges + edges * (side == LEFT)
        right, right_edges = right + (side == RIGHT), right_edges + edges * (side == RIGHT)
        width, total = (
            width + offset(own.weights, i) * (side == CUT),
            total + offset(own.weights, i),
        )
        put(room, i, vertex)
    if not (left and right) or _MOST_CUT * width > total:
        left = right = 0
    to_left, to_right, to_cut = part.start, part.start + left, part.start + left + right
    for i in range(n if left else 0):
        vertex, side = offset(room, i), get(sides, i)
        place = to_left if side == LEFT else to_right if side == RIGHT else to_cut
        to_left, to_right, to_cut = (
            to_left + (side == LEFT),
            to_right + (side == RIGHT),
            to_cut + (side == CUT),
        )
        put(state.order, place, vertex)
        put(state.places, vertex, place)
        put(state.block_of, vertex, part.stop - 1)
    if left and width:
        put(state.blocks.pivots, part.stop - 1, width)
        put(state.blocks.border, part.stop - 1, halo)
        put(state.blocks.parent, part.stop - 1, part.above if halo else -1)
    free(memory)
    return Split(left, right, left_edges, right_edges, width, halo)


@kernel
def order_parts(
    task: int, tasks: int, graph: Graph, order: Order, parts: Array, splits: Array
) -> None:
    """Split part number `task`, and report that in `splits`; or, if that is empty, finish the
    part."""
    whole, state, part = pointers(graph), pointers(order), record_at(Part, address_of(parts), task)
    size, is_leaf = part.stop - part.start, splits.size == 0
    memory = heap_array(3 * size + 2 * part.edges + 2, np.int32)
    own = Graph(
        size, at(memory, 0), at(memory, 2 * size + 1), at(memory, 2 * size + part.edges + 2)
    )
    everyone, halo = _extract(whole, state, part, own, is_leaf)
    if is_leaf:
        steps, start, blocks = at(memory, size + 1), part.start, state.blocks
        blocks = Blocks(
            at(blocks.pivots, start), at(blocks.border, start), at(blocks.parent, start)
        )
        order_by_fill(own, everyone, blocks, start, part.above, steps)
        for i in range(size):
            put(state.block_of, get(state.order, start + i), start + get(steps, i))
    else:
        for i, number in enumerate(_split(whole, state, part, own, halo)):
            put(splits, task * _SPLIT_WORDS + i, number)
    free(memory)


@serial
def add_dense_block(graph: Graph, state: Order, marks: Array) -> None:
    """Make the last block of the vertices that were ignored, and count them in the borders.

    Each is in the border of its neighbours' blocks, and of all their ancestors. `marks` starts as
    -1.
    """
    (pivots, border, parent), last = state.blocks, graph.size - 1
    for place in range(state.dense_from, graph.size):
        put(state.block_of, get(state.order, place), last)
    put(border, last, 0)
    put(parent, last, -1)
    for place in range(state.dense_from, graph.size):
        vertex = offset(state.order, place)
        put(pivots, last, get(pivots, last) + get(graph.weights, vertex))
        for k in edges_of(graph, vertex):
            block = offset(state.block_of, get(graph.links, k))
            while block != last and get(marks, block) != place:
                put(marks, block, place)
                put(border, block, get(border, block) + get(graph.weights, vertex))
                if get(parent, block) < 0:
                    put(parent, block, last)
                block = offset(parent, block)
