"""Graph partitioning by greedy breadth-first growth, and the application of a permutation.

Nodes are numbered so that each range of consecutive ones, a *part*, is compact in the graph. A
product then finds most of a part's items of x in cache.
"""

from jitstride._kernels import Array, Pair
from jitstride._kernels.simd.memory import prefetch
from jitstride._kernels.simd.scalars import get, offset, put
from jitstride._kernels.sparse.build import row_range
from jitstride._kernels.split import even_share
from jitstride._runtime.jit import inline, kernel, serial

_AHEAD, _ROWS_AHEAD = 6, 32
_MOST_SORTED = 32  # neighbours of one node


@inline
def _take_neighbours(
    cols: Array, k: int, end: int, out: Pair, count: int, limit: int
) -> tuple[int, int]:
    """Number the new nodes in `cols[k:end]`, up to a limit. Return the count, and the next k."""
    order, places = out
    while (k < end) & (count < limit):
        other = offset(cols, k)
        if get(places, other) < 0:
            put(places, other, count)
            put(order, count, other)
            count += 1
        k += 1
    return count, k


@inline
def _sort_by_degree(indptr: Array, out: Pair, first: int, stop: int) -> None:
    """Sort `order[first:stop]` by insertion, as Cuthill and McKee do with a node's new neighbours.

    A mesh's boundary nodes then stay at the ends of each level, and its levels run straight.
    """
    order, places = out
    for i in range(first + 1, stop):
        node, at = offset(order, i), i
        degree = offset(indptr, node + 1) - offset(indptr, node)
        while at > first:
            other = offset(order, at - 1)
            if offset(indptr, other + 1) - offset(indptr, other) <= degree:
                break
            put(order, at, other)
            put(places, other, at)
            at -= 1
        put(order, at, node)
        put(places, node, at)


@serial
def grow_parts(
    graph: Pair, height: int, seed: int, order: Array, places: Array, rim: Array
) -> None:
    """Fill `order` with parts of `height` nodes each, starting from the node `seed`.

    `places` must be negative, and gets each node's position in `order`. `rim` is a queue of the
    nodes at which parts stopped growing. Each later part starts beside the oldest of those. A
    single part of all the nodes is in Cuthill-McKee order.
    """
    indptr, cols = graph
    count = expanded = rim_start = rim_end = 0
    # How many neighbours of the oldest rim node have been tried. Starting over each time would take
    # quadratic time at a node of high degree.
    scanned = 0
    while count < order.size:
        limit = min(order.size, (count // height + 1) * height)
        while count < limit:
            if expanded < count:
                prefetch(indptr, offset(order, min(expanded + 2 * _AHEAD, count - 1)))
                later = offset(indptr, offset(order, min(expanded + _AHEAD, count - 1)))
                prefetch(cols, later)
                prefetch(cols, later + 15)
                start, end = row_range(indptr, offset(order, expanded))
                before = count
                count, _ = _take_neighbours(cols, start, end, (order, places), count, limit)
                if (height == places.size) & (count - before <= _MOST_SORTED):
                    _sort_by_degree(indptr, (order, places), before, count)
                expanded += count < limit
            elif rim_start < rim_end:
                start, end = row_range(indptr, offset(rim, rim_start))
                count, k = _take_neighbours(
                    cols, start + scanned, end, (order, places), count, count + 1
                )
                rim_start += k == end
                scanned = 0 if k == end else k - start
            else:
                while get(places, seed) >= 0:
                    seed = (seed + 1) % places.size
                put(places, seed, count)
                put(order, count, seed)
                count += 1
        while expanded < count:
            put(rim, rim_end, get(order, expanded))
            rim_end += 1
            expanded += 1


@kernel
def invert(task: int, tasks: int, order: Array, places: Array) -> None:
    """Set `places[order[i]] = i`."""
    first, stop = even_share(task, tasks, order.size)
    for i in range(first, stop):
        put(places, offset(order, i), i)


@kernel
def take(task: int, tasks: int, source: Array, picks: Array, out: Array) -> None:
    """Set `out[i] = source[picks[i]]`."""
    first, stop = even_share(task, tasks, picks.size)
    for i in range(first, stop):
        put(out, i, get(source, offset(picks, i)))


@kernel
def take_rows(task: int, tasks: int, source: Array, picks: Array, out: Array) -> None:
    """Set `out[i, :] = source[picks[i], :]`."""
    (first, stop), width = even_share(task, tasks, picks.size), out.shape[1]
    for i in range(first, stop):
        later = offset(picks, min(i + _ROWS_AHEAD, stop - 1)) * width
        prefetch(source, later)
        prefetch(source, later + width // 2)
        prefetch(source, later + width - 1)
        for j in range(width):
            put(out, i * width + j, get(source, offset(picks, i) * width + j))
