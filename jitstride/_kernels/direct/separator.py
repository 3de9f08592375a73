"""A small vertex separator, which splits a graph into two sides of like weight.

The first guess is a level of a breadth-first search from a remote vertex: George, SIAM J. Numer.
Anal. 10 (1973) 345-363. Moves in the manner of Fiduccia and Mattheyses improve it, to one side at a
time: Hendrickson and Rothberg, SIAM J. Sci. Comput. 20 (1998) 468-489. The multilevel form does
that on a contracted graph first, and then on each finer one.
"""

from typing import NamedTuple

import numpy as np

from jitstride._kernels.direct.graphs import Graph, contract, edges_of, fill
from jitstride._kernels.direct.heap import Heap, lift, pop
from jitstride._kernels.simd.pointers import Pointer, at
from jitstride._kernels.simd.scalars import free, get, heap_array, offset, put, stack_array
from jitstride._runtime.jit import inline, subroutine

LEFT, RIGHT, CUT = range(3)
ROOM_EACH = 7  # numbers of workspace for each vertex
_FAIR_LEAN = 0.6  # the sides' difference over their sum, beyond which a cut is penalised
_PASSES, _LEAST_PATIENCE, _HOPELESS = 6, 12, 1.3
_COARSEST, _STARTS, _MOST_LEVELS = 120, 4, 32
_PLACES = 3 * _MOST_LEVELS
_QUICK_LEVELS, _QUICK_GROUP = 2, 4  # the finest levels are most of the work, and shrink faster


class Sizes(NamedTuple):
    """The weights of the side that a pass moves vertices to, of the other, and of the separator."""

    near: int
    far: int
    cut: int


@inline
def _cost(sizes: Sizes) -> float:
    """The separator's weight, over the share of all pairs of vertices that it parts."""
    lean = abs(sizes.near - sizes.far) / (sizes.near + sizes.far + 1e-9)
    return (sizes.cut + 0.01) / (1.0001 - lean * lean) * (1 + 8 * max(0.0, lean - _FAIR_LEAN))


@subroutine
def _search(graph: Graph, start: int, sides: Pointer, queue: Pointer) -> int:
    """Cut at the best frontier of a breadth-first search. Return the last vertex that it
    reached."""
    total = inside = frontier = tail = unseen = 0
    best, best_head, best_tail = np.inf, 0, 1
    for vertex in range(graph.size):
        put(sides, vertex, RIGHT)
        total += offset(graph.weights, vertex)
    for head in range(graph.size):
        if head == tail:  # on to the next component
            while get(sides, start) != RIGHT:
                start, unseen = unseen, unseen + 1
            put(queue, tail, start)
            put(sides, start, CUT)
            tail, frontier = tail + 1, offset(graph.weights, start)
        vertex = offset(queue, head)
        inside, frontier = (
            inside + get(graph.weights, vertex),
            frontier - get(graph.weights, vertex),
        )
        for k in edges_of(graph, vertex):
            other = offset(graph.links, k)
            is_new = get(sides, other) == RIGHT
            put(queue, tail, other)
            put(sides, other, CUT)
            tail, frontier = tail + is_new, frontier + is_new * offset(graph.weights, other)
        if total < 5 * inside < 4 * total:
            cost = _cost(Sizes(inside, total - inside - frontier, frontier))
            if cost < best:
                best, best_head, best_tail = cost, head + 1, tail
    for i in range(graph.size):
        put(sides, get(queue, i), LEFT if i < best_head else CUT if i < best_tail else RIGHT)
    return offset(queue, graph.size - 1)


@inline
def _gain(graph: Graph, sides: Pointer, vertex: int, far: int) -> int:
    """Return what the separator loses if a vertex leaves it, and its far neighbours take its
    place."""
    gain = offset(graph.weights, vertex)
    for k in edges_of(graph, vertex):
        other = offset(graph.links, k)
        gain -= offset(graph.weights, other) * (get(sides, other) == far)
    return gain


@inline
def _pass(
    graph: Graph, sides: Pointer, near: int, heap: Heap, count: int, sizes: Sizes, log: Pointer
) -> tuple[Sizes, int]:
    """Move the best vertex again and again, then undo all that followed the best cut.

    The separator's `count` vertices are in the heap. Return its sizes, and the moves that stay in
    the log, where `~v` says that v has joined the separator.
    """
    far, patience, best, now = 1 - near, max(_LEAST_PATIENCE, count // 3), _cost(sizes), sizes
    logged = kept = misses = 0
    while count and misses < patience:
        vertex, count = pop(heap, count), count - 1
        put(sides, vertex, near)
        put(log, logged, vertex)
        logged, weight, pulled = logged + 1, offset(graph.weights, vertex), 0
        for k in edges_of(graph, vertex):
            joining = offset(graph.links, k)
            if get(sides, joining) != far:
                continue
            for j in edges_of(graph, joining):
                other = offset(graph.links, j)
                if get(sides, other) == CUT:
                    put(heap.keys, other, get(heap.keys, other) + get(graph.weights, joining))
                    lift(heap, other, offset(heap.places, other))
            put(sides, joining, CUT)
            put(heap.keys, joining, _gain(graph, sides, joining, far))
            lift(heap, joining, count)
            put(log, logged, ~joining)
            count, logged, pulled = count + 1, logged + 1, pulled + offset(graph.weights, joining)
        now, misses = (
            Sizes(now.near + weight, now.far - pulled, now.cut + pulled - weight),
            misses + 1,
        )
        if _cost(now) < best:
            best, sizes, kept, misses = _cost(now), now, logged, 0
        elif misses > _LEAST_PATIENCE and _cost(now) > _HOPELESS * best:
            break
    for i in range(logged - 1, kept - 1, -1):
        move = offset(log, i)
        put(sides, max(move, ~move), CUT if move >= 0 else far)
    return sizes, kept


@subroutine
def _improve(graph: Graph, sides: Pointer, room: Pointer) -> float:
    """Run passes to each side in turn while they gain, and return the separator's cost."""
    n, left, right, cut, count = graph.size, 0, 0, 0, 0
    heap, members, log = (
        Heap(at(room, 0), at(room, n), at(room, 2 * n)),
        at(room, 3 * n),
        at(room, 4 * n + 1),
    )
    for vertex in range(n):
        side, weight = get(sides, vertex), offset(graph.weights, vertex)
        left, right = left + weight * (side == LEFT), right + weight * (side == RIGHT)
        put(members, count, vertex)
        cut, count = cut + weight * (side == CUT), count + (side == CUT)
    near, failures = RIGHT if left > right else LEFT, 0
    sizes = Sizes(min(left, right), max(left, right), cut)
    for _ in range(_PASSES):
        for i in range(count):
            put(heap.keys, get(members, i), _gain(graph, sides, offset(members, i), 1 - near))
            lift(heap, offset(members, i), i)
        sizes, moves = _pass(graph, sides, near, heap, count, sizes, log)
        old, count = count, 0
        for i in range(old + moves):
            vertex = offset(members, i) if i < old else ~offset(log, i - old)
            if vertex >= 0 and get(sides, vertex) == CUT:
                put(members, count, vertex)
                count += 1
        sizes, near = Sizes(sizes.far, sizes.near, sizes.cut), 1 - near
        failures = 0 if moves else failures + 1
        if failures == 2:
            break
    return _cost(sizes)


@subroutine
def flat_cut(graph: Graph, sides: Pointer, room: Pointer, attempt: int) -> float:
    """Set each vertex's side by one search, and return the separator's cost."""
    start = (attempt * 0x9E3779B1 + graph.size // 2) % graph.size
    if attempt < 2:
        start = _search(graph, start, sides, room)
    _search(graph, start, sides, room)
    return _improve(graph, sides, room)


@inline
def _strongest(
    graph: Graph,
    ties: Pointer,
    vertex: int,
    groups: Pointer,
    loads: Pointer,
    limits: tuple[int, bool, bool],
) -> int:
    """Return the most strongly tied neighbour that weighs little enough, or -1.

    `limits` has that weight, whether all ties are 1, and whether to look among those that have a
    group, whose load then counts.
    """
    (heaviest, is_plain, is_grouped), best, strongest = limits, -1, 0
    for k in edges_of(graph, vertex):
        other = offset(graph.links, k)
        if (get(groups, other) >= 0) == is_grouped:
            weight = get(loads, get(groups, other)) if is_grouped else get(graph.weights, other)
            if weight <= heaviest and (is_plain or offset(ties, k) > strongest):
                if is_plain:
                    return other
                best, strongest = other, offset(ties, k)
    return best


@inline
def _gather(
    graph: Graph, ties: Pointer, level: int, heaviest: int, groups: Pointer, loads: Pointer
) -> int:
    """Put each free vertex in a group with its closest free neighbours. Return the groups'
    number."""
    count = 0
    fill(groups, graph.size, -1)
    for vertex in range(graph.size):
        if get(groups, vertex) >= 0:
            continue
        load, members = offset(graph.weights, vertex), 1
        while members < (_QUICK_GROUP if level < _QUICK_LEVELS else 2):
            other = _strongest(
                graph, ties, vertex, groups, loads, (heaviest - load, not level, False)
            )
            if other < 0:
                break
            put(groups, other, count)
            load, members = load + offset(graph.weights, other), members + 1
        limits = heaviest - load, not level, True
        host = _strongest(graph, ties, vertex, groups, loads, limits) if members == 1 else -1
        group = count if host < 0 else offset(groups, host)
        put(loads, group, load if host < 0 else load + get(loads, group))
        put(groups, vertex, group)
        count += host < 0
    return count


@inline
def _level(
    finest: Graph, store: Pointer, places: Pointer, level: int
) -> tuple[Graph, Pointer, Pointer]:
    """Return a level's graph, its ties, and the group here of each vertex of the finer level.

    `places` has three numbers for each level: its start in `store`, its size, and its edges' room.
    """
    start, size, edges = (
        get(places, 3 * level),
        get(places, 3 * level + 1),
        get(places, 3 * level + 2),
    )
    if not level:
        return finest, finest.links, store
    starts = at(store, start + get(places, 3 * level - 2))
    links = at(starts, 2 * size + 1)
    return Graph(size, starts, links, at(starts, size + 1)), at(links, edges), at(store, start)


@subroutine
def multilevel_cut(finest: Graph, sides: Pointer, room: Pointer) -> float:
    """As `flat_cut`, by way of ever smaller graphs."""
    capacity, total = 8 * finest.size + 5 * offset(finest.starts, finest.size) + 64, 0
    memory, places = heap_array(capacity, np.int32), stack_array(_PLACES, np.intp)
    store, trial, level, end = at(memory, 0), at(room, (ROOM_EACH - 1) * finest.size + 2), 0, 0
    for vertex in range(finest.size):
        total += offset(finest.weights, vertex)
    put(places, 1, finest.size)
    while level + 1 < _MOST_LEVELS:
        graph, ties, _ = _level(finest, store, places, level)
        edges = offset(graph.starts, graph.size) + 1
        if graph.size <= _COARSEST or end + 3 * graph.size + 2 * edges + 1 > capacity:
            break
        count = _gather(graph, ties, level, 2 * total // _COARSEST + 2, at(store, end), room)
        if 10 * count > 9 * graph.size:
            break
        level += 1
        for i, number in enumerate((end, count, edges)):
            put(places, 3 * level + i, number)
        coarse, coarse_ties, groups = _level(finest, store, places, level)
        put(coarse_ties, 0, -1 if level == 1 else 0)
        contract(graph, ties, groups, coarse, coarse_ties, room)
        end += graph.size + 2 * count + 1 + edges + offset(coarse.starts, count)
    graph, best = _level(finest, store, places, level)[0], np.inf
    for attempt in range(_STARTS):
        cost = flat_cut(graph, trial, room, attempt)
        for vertex in range(graph.size if cost < best else 0):
            put(sides, vertex, get(trial, vertex))
        best = min(best, cost)
    while level:
        groups, level = _level(finest, store, places, level)[2], level - 1
        graph = _level(finest, store, places, level)[0]
        for vertex in range(graph.size):
            put(trial, vertex, get(sides, get(groups, vertex)))
        for vertex in range(graph.size):
            put(sides, vertex, get(trial, vertex))
        best = _improve(graph, sides, room)
    free(memory)
    return best
