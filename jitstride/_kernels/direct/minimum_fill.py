"""The ordering by approximate minimum fill, of a part of a graph.

Elimination is simulated on the quotient graph of Amestoy, Davis and Duff, SIAM J. Matrix Anal.
Appl. 17 (1996) 886-905. An eliminated vertex becomes an *element*, which stands for the clique of
its neighbours, and the others are *variables*. Variables with equal lists are merged. The next
pivot has the least mean fill, as in Rothberg and Eisenstat, SIAM J. Matrix Anal. Appl. 19 (1998)
682-695.

The *halo* is the part's neighbours in the separators around it. They count in the degrees, but are
never pivots: Pellegrini, Roman and Amestoy, Concurrency Pract. Exper. 12 (2000) 69-84.

Each step makes a block of the assembly tree, whose parent is the step that absorbs its element.
"""

import math
from typing import NamedTuple

import numpy as np

from jitstride._kernels.direct.graphs import Graph, edges_of, fill
from jitstride._kernels.simd.pointers import Pointer, at
from jitstride._kernels.simd.scalars import either, free, get, heap_array, offset, put
from jitstride._runtime.jit import inline, subroutine

_HASHES = 1024


class Blocks(NamedTuple):
    """An assembly tree. A block's number is less than its parent's; unused numbers have no
    pivots."""

    pivots: Pointer  # how many unknowns a block eliminates
    border: Pointer  # how many later ones they are coupled to, by then
    parent: Pointer  # or -1


class _Quotient(NamedTuple):
    """Each array but the last has an item for each vertex. Those from `inner` on are the halo."""

    inner: int
    start: Pointer  # of its list: an element's variables; or a variable's elements, then variables
    length: Pointer
    elements: Pointer  # how many a variable's list starts with
    weight: Pointer  # of a variable; 0 once it has been merged or eliminated
    degree: (
        Pointer  # a bound for a variable; the weight of an element's variables, or 0 if absorbed
    )
    outside: Pointer  # the weight of an element's variables that the newest element lacks
    step: Pointer  # the last whose element has this variable, or has met this element
    fate: Pointer  # the variable that this one has merged with, or `~step` of its elimination
    lists: Pointer


class _Queue(NamedTuple):
    """Doubly linked lists of the variables with each score. A variable of the newest element is in
    none, and its fields link it to those with a like hash instead."""

    buckets: int
    heads: Pointer
    score: Pointer  # or its hash
    following: Pointer
    preceding: Pointer
    by_hash: Pointer  # the heads of those lists
    marks: Pointer


@inline
def _enqueue(queue: _Queue, variable: int, degree: int, clique: int, weight: int) -> int:
    """File a variable, whose neighbours form one clique of some weight already. Return its
    score."""
    fill_each = np.float32(degree * degree - clique * clique) / np.float32(weight)
    score = min(int(2 * math.sqrt(fill_each)), queue.buckets - 1)
    first = offset(queue.heads, score)
    put(queue.score, variable, score)
    put(queue.following, variable, first)
    put(queue.preceding, variable, -1)
    put(queue.preceding, either(first >= 0, first, variable), either(first >= 0, variable, -1))
    put(queue.heads, score, variable)
    return score


@inline
def _dequeue(queue: _Queue, variable: int) -> None:
    before, after = offset(queue.preceding, variable), offset(queue.following, variable)
    if before >= 0:
        put(queue.following, before, after)
    else:
        put(queue.heads, get(queue.score, variable), after)
    put(queue.preceding, either(after >= 0, after, variable), before)


@inline
def _begin(graph: Graph, everyone: int, q: _Quotient, queue: _Queue) -> tuple[int, int]:
    """List each vertex's neighbours. Return where the lists end, and the total weight."""
    end, total = offset(graph.starts, q.inner), 0
    fill(q.length, everyone, 0)
    for k in range(end):
        put(q.lists, k, get(graph.links, k))
        if get(graph.links, k) >= q.inner:
            put(q.length, get(graph.links, k), get(q.length, get(graph.links, k)) + 1)
    for vertex in range(everyone):
        put(q.start, vertex, end)
        end, total = end + offset(q.length, vertex), total + offset(graph.weights, vertex)
        put(q.weight, vertex, get(graph.weights, vertex))
        put(q.fate, vertex, vertex)
    fill(q.length, everyone, 0)
    for vertex in range(q.inner):
        degree = 0
        for k in edges_of(graph, vertex):
            other = offset(graph.links, k)
            degree += offset(graph.weights, other)
            if other >= q.inner:
                put(q.lists, get(q.start, other) + get(q.length, other), vertex)
                put(q.length, other, get(q.length, other) + 1)
        put(q.start, vertex, get(graph.starts, vertex))
        put(q.length, vertex, get(graph.starts, vertex + 1) - get(graph.starts, vertex))
        put(q.degree, vertex, degree)
        _enqueue(queue, vertex, degree, 0, offset(q.weight, vertex))
    return end, total


@inline
def _absorb(q: _Quotient, blocks: Blocks, element: int, parent: int) -> None:
    put(q.degree, element, 0)
    put(blocks.parent, ~offset(q.fate, element), parent)


@inline
def _form_element(
    q: _Quotient, blocks: Blocks, pivot: int, step: int, number: int, end: int
) -> tuple[int, int]:
    """Append the union of a pivot's variables and its elements' to the lists, and absorb those.

    `number` is that of the step's block. Return the lists' new end, and the union's weight.
    """
    own, count, weight = offset(q.start, pivot), offset(q.elements, pivot), 0
    for i in range(count + 1):
        first, stop = own + count, own + offset(q.length, pivot)
        if i < count:
            element = offset(q.lists, own + i)
            if not get(q.degree, element):
                continue
            first = offset(q.start, element)
            stop = first + offset(q.length, element)
            _absorb(q, blocks, element, number)
        for k in range(first, stop):
            variable = offset(q.lists, k)
            is_new = (get(q.weight, variable) > 0) & (get(q.step, variable) != step)
            put(q.lists, end, variable)
            put(q.step, variable, either(is_new, step, offset(q.step, variable)))
            end, weight = end + is_new, weight + is_new * offset(q.weight, variable)
    return end, weight


@inline
def _measure_overlaps(q: _Quotient, variable: int, step: int) -> None:
    """Take a variable of the newest element off `outside`, for each of its older elements."""
    first, weight = offset(q.start, variable), offset(q.weight, variable)
    for k in range(first, first + offset(q.elements, variable)):
        element = offset(q.lists, k)
        is_met = get(q.step, element) == step
        rest = either(is_met, offset(q.outside, element), offset(q.degree, element))
        put(q.outside, element, rest - weight)
        put(q.step, element, step)


@inline
def _prune(
    q: _Quotient, blocks: Blocks, variable: int, step: int, number: int
) -> tuple[int, int, int, int]:
    """Drop from a variable's list all that the newest element covers.

    Return where its elements and its variables now end, its degree beyond that element, and a hash.
    """
    first, count, degree, total = offset(q.start, variable), offset(q.elements, variable), 0, 0
    end = first
    for k in range(first, first + count):
        element = offset(q.lists, k)
        rest = offset(q.outside, element)
        put(q.lists, end, element)
        end, degree, total = end + (rest > 0), degree + max(0, rest), total + element * (rest > 0)
        if rest == 0:
            _absorb(q, blocks, element, number)
    middle = end
    for k in range(first + count, first + offset(q.length, variable)):
        other = offset(q.lists, k)
        stays = (get(q.weight, other) > 0) & (get(q.step, other) != step)
        put(q.lists, end, other)
        end, degree, total = (
            end + stays,
            degree + stays * offset(q.weight, other),
            total + stays * other,
        )
    return middle, end, degree, total & 0x7FFFFFFF


@inline
def _find_twin(q: _Quotient, queue: _Queue, variable: int) -> int:
    """Return an earlier variable of the newest element that has the same list, or -1."""
    own, length, hashed = (
        offset(q.start, variable),
        offset(q.length, variable),
        get(queue.score, variable),
    )
    other = offset(queue.by_hash, hashed % _HASHES)
    while other >= 0:
        is_alike = (get(queue.score, other) == hashed) & (get(q.length, other) == length)
        if is_alike & ((other < q.inner) == (variable < q.inner)):
            theirs, shared = offset(q.start, other), 0
            for i in range(length):
                put(queue.marks, get(q.lists, own + i), 1)
            for i in range(length):
                shared += offset(queue.marks, get(q.lists, theirs + i))
            for i in range(length):
                put(queue.marks, get(q.lists, own + i), 0)
            if shared == length:
                break
        other = offset(queue.following, other)
    return other


@inline
def _update(
    q: _Quotient, queue: _Queue, blocks: Blocks, variable: int, pivot: int, step: int, number: int
) -> int:
    """Give a variable the newest element. Return the vertex that it merges with, or -1.

    That is the pivot if it has no other neighbours, so that it is eliminated along with that.
    """
    middle, end, degree, hashed = _prune(q, blocks, variable, step, number)
    first = offset(q.start, variable)
    if (end == first) & (variable < q.inner):
        return pivot
    put(q.lists, end, get(q.lists, middle))  # there is room: the pivot or an element has gone
    put(q.lists, middle, pivot)
    put(q.elements, variable, middle - first + 1)
    put(q.length, variable, end - first + 1)
    put(q.degree, variable, min(degree, offset(q.degree, variable)))
    put(queue.score, variable, hashed)
    twin = _find_twin(q, queue, variable)
    if twin < 0:
        put(queue.following, variable, get(queue.by_hash, hashed % _HASHES))
        put(queue.by_hash, hashed % _HASHES, variable)
    return twin


@inline
def _compact(q: _Quotient, pivots: Pointer, steps: int, end: int) -> int:
    """Move the lists of the elements that are left down to `end`, and return their new end."""
    for step in range(steps):
        element = offset(pivots, step)
        first = offset(q.start, element)
        put(q.start, element, end)
        for k in range(first, first + (offset(q.length, element) if get(q.degree, element) else 0)):
            put(q.lists, end, get(q.lists, k))
            end += 1
    return end


@inline
def _eliminate(
    q: _Quotient,
    queue: _Queue,
    blocks: Blocks,
    pivot: int,
    step: int,
    number: int,
    end: int,
    remaining: int,
) -> tuple[int, int, int]:
    """Take one step. Return the lists' new end, the weight eliminated, and the least new score."""
    gone, first, lowest = offset(q.weight, pivot), end, queue.buckets
    put(q.weight, pivot, 0)
    put(q.fate, pivot, ~step)
    stop, weight = _form_element(q, blocks, pivot, step, number, end)
    for k in range(first, stop):
        if get(q.lists, k) < q.inner:
            _dequeue(queue, offset(q.lists, k))
        _measure_overlaps(q, offset(q.lists, k), step)
    for k in range(first, stop):
        variable = offset(q.lists, k)
        host = _update(q, queue, blocks, variable, pivot, step, number)
        if host >= 0:
            own = offset(q.weight, variable)
            if host == pivot:
                gone, weight = gone + own, weight - own
            else:
                put(q.weight, host, get(q.weight, host) + own)
            put(q.weight, variable, 0)
            put(q.fate, variable, host)
    for k in range(first, stop):
        variable = offset(q.lists, k)
        own = offset(q.weight, variable)
        if own:
            put(q.lists, end, variable)
            put(queue.by_hash, get(queue.score, variable) % _HASHES, -1)
            end += 1
            if variable < q.inner:
                degree = min(offset(q.degree, variable) + weight, remaining - gone) - own
                put(q.degree, variable, degree)
                lowest = min(lowest, _enqueue(queue, variable, degree, weight - own, own))
    put(q.start, pivot, first)
    put(q.length, pivot, end - first)
    put(q.degree, pivot, weight)
    put(blocks.border, step, weight)
    return end, gone, lowest


@inline
def _step_of(fate: Pointer, vertex: int) -> int:
    """Return the step that eliminated a vertex, and note it along the chain of merges."""
    last = vertex
    while get(fate, last) >= 0:
        last = offset(fate, last)
    while vertex != last:
        following = offset(fate, vertex)
        put(fate, vertex, get(fate, last))
        vertex = following
    return ~offset(fate, last)


@subroutine
def order_by_fill(
    graph: Graph, everyone: int, blocks: Blocks, base: int, above: int, steps: Pointer
) -> None:
    """Order a graph, whose links and weights also cover the halo: the vertices up to `everyone`.

    Step s makes the block `base + s`, and `blocks` points to block `base`. An element that holds
    only halo gets the parent `above`. `steps` gets the step of each vertex.
    """
    n, edges, buckets = everyone, offset(graph.starts, graph.size), everyone + _HASHES
    capacity = min(5 * edges + 3 * n, 2**31 - 1)
    memory = heap_array(13 * n + buckets + _HASHES + capacity, np.int32)
    fill(memory, 4 * n, 0)
    fill(at(memory, 4 * n), n + buckets + _HASHES, -1)
    rest = at(memory, 5 * n + buckets + _HASHES)
    q = _Quotient(
        graph.size, at(rest, 0), at(rest, n), at(memory, 0), at(rest, 2 * n), at(memory, n),
        at(memory, 2 * n), at(memory, 4 * n), at(rest, 3 * n), at(rest, 8 * n),
    )  # fmt: skip
    queue = _Queue(
        buckets, at(memory, 5 * n), at(rest, 4 * n), at(rest, 5 * n), at(rest, 6 * n),
        at(memory, 5 * n + buckets), at(memory, 3 * n),
    )  # fmt: skip
    floor, remaining = _begin(graph, everyone, q, queue)
    pivots, end, lowest, step, of_halo = at(rest, 7 * n), floor, 0, 0, 0
    for vertex in range(graph.size, everyone):
        of_halo += offset(graph.weights, vertex)
    while remaining > of_halo:
        while get(queue.heads, lowest) < 0:
            lowest += 1
        pivot = offset(queue.heads, lowest)
        _dequeue(queue, pivot)
        if end + n >= min(capacity, 2 * floor + 3 * n):
            end = _compact(q, pivots, step, floor)
        put(pivots, step, pivot)
        end, gone, score = _eliminate(q, queue, blocks, pivot, step, base + step, end, remaining)
        put(blocks.pivots, step, gone)
        put(blocks.parent, step, above if get(blocks.border, step) else -1)
        remaining, lowest, step = remaining - gone, min(lowest, score), step + 1
    for vertex in range(graph.size):
        put(steps, vertex, _step_of(q.fate, vertex))
    free(memory)
