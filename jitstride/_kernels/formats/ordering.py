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


@serial
def grow_parts(
    graph: Pair, height: int, seed: int, order: Array, places: Array, rim: Array
) -> None:
    """Fill `order` with parts of `height` nodes each, starting from the node `seed`.

    `places` must be negative, and gets each node's position in `order`. `rim` is a queue of the
    nodes at which parts stopped growing. Each later part starts beside the oldest of those.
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
                count, _ = _take_neighbours(cols, start, end, (order, places), count, limit)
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
