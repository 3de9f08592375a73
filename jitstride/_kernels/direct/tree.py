"""From the ordering's blocks to fronts, and to a schedule of tasks.

Small blocks are merged into their parents: the relaxed supernodes of Ashcraft and Grimes, ACM
Trans. Math. Softw. 15 (1989) 291-309. The tree is then cut into connected *clusters* of bounded
work. A cluster's *level* counts the clusters above it, so those of one level are independent.
Consecutive small clusters of a level form one bundle. No result depends on these cuts.
"""

import numpy as np

from jitstride._kernels import Array
from jitstride._kernels.direct.graphs import fill
from jitstride._kernels.direct.layout import (
    SLIVER,
    Bundles,
    Tree,
    pivots_of,
    sliver_at,
    slivers,
    update_size,
)
from jitstride._kernels.direct.minimum_fill import Blocks
from jitstride._kernels.simd.pointers import at
from jitstride._kernels.simd.scalars import free, get, heap_array, offset, put
from jitstride._runtime.jit import inline, serial

# In the time of a flop: a front, a pivot, a stored item of the factor, and one of the update.
_FRONT_COST, _PIVOT_COST, _STORED_COST, _UPDATE_COST = 12000, 1500, 90, 20
_CLUSTERS, _BUNDLES_A_CLUSTER = 256, 4  # about so many, in a large tree
_LEAST_CLUSTER, _MOST_CLUSTER = 1e7, 1e10


@inline
def _work(k: int, u: int) -> float:
    """Return about the time that a front takes."""
    rows = float(SLIVER * slivers(u))
    flops = k * (rows * rows + k * (rows + k / 3))
    memory = _STORED_COST * sliver_at(slivers(k) + slivers(u), k) + _UPDATE_COST * update_size(u)
    return flops + memory + _PIVOT_COST * k + _FRONT_COST


@serial
def merge_blocks(blocks: Blocks, front_of: Array) -> int:
    """Number the fronts in postorder, and count them.

    A block that joins its parent's front gets `~front`, and adds its pivots to the parent's.
    """
    (pivots, border, parent), count = blocks, 0
    sizes = heap_array(front_of.size, front_of)  # the fronts in each block's subtree
    fill(sizes, sizes.size, 0)
    for block in range(front_of.size):
        k, above = offset(pivots, block), offset(parent, block)
        if not k:
            continue
        joins = False
        if above >= 0:
            theirs, u = offset(pivots, above), offset(border, above)
            joins = _work(k + theirs, u) < _work(k, offset(border, block)) + _work(theirs, u)
            put(pivots, above, theirs + k * joins)
            put(sizes, above, get(sizes, above) + get(sizes, block) + (not joins))
        put(front_of, block, -joins)
        count += not joins
    # From here on, `sizes` has the end of the numbers that a block can still give to its children.
    unused = count
    for block in range(front_of.size - 1, -1, -1):
        if get(pivots, block):
            above, is_own = offset(parent, block), not get(front_of, block)
            end = offset(sizes, above) if above >= 0 else unused
            if above >= 0:
                put(sizes, above, end - get(sizes, block) - is_own)
            else:
                unused = end - offset(sizes, block) - 1
            host = offset(front_of, max(0, above))
            put(front_of, block, end - 1 if is_own else min(host, ~host))
            put(sizes, block, end - is_own)
    free(sizes)
    return count


@serial
def link_fronts(
    blocks: Blocks, front_of: Array, block_of: Array, tree: Tree, numbering: tuple[Array, Array]
) -> None:
    """Fill the tree up to `rows_at`, with bounds for the borders, and number the unknowns.

    `block_of` has each unknown's block. `numbering` gets the unknown at each position, and the
    position of each unknown.
    """
    (pivots, border, parent), (perm, positions), count = blocks, numbering, tree.parent.size
    cursors = heap_array(front_of.size, front_of)
    fill(cursors, cursors.size, 0)
    fill(tree.child, count, -1)
    for unknown in range(block_of.size):
        put(cursors, get(block_of, unknown), get(cursors, get(block_of, unknown)) + 1)
    for block in range(front_of.size):
        front, above = offset(front_of, block), offset(parent, block)
        if get(pivots, block) and front >= 0:
            host = offset(front_of, max(0, above))
            put(tree.parent, front, max(host, ~host) if above >= 0 else -1)
            put(tree.first, front + 1, get(pivots, block))
            put(tree.border, front, get(border, block))
    put(tree.first, 0, 0)
    put(tree.rows_at, 0, 0)
    for front in range(count):
        put(tree.first, front + 1, get(tree.first, front) + get(tree.first, front + 1))
        put(tree.rows_at, front + 1, get(tree.rows_at, front) + get(tree.border, front))
        put(tree.joining, front, get(tree.first, front))  # a cursor, for now
        above = offset(tree.parent, front)
        put(tree.sibling, front, get(tree.child, above) if above >= 0 else -1)
        if above >= 0:
            put(tree.child, above, front)
    for block in range(front_of.size):
        if get(pivots, block):
            front = max(offset(front_of, block), ~offset(front_of, block))
            start = offset(tree.joining, front)
            put(tree.joining, front, start + get(cursors, block))
            put(cursors, block, start)
    for unknown in range(block_of.size):
        position = offset(cursors, get(block_of, unknown))
        put(cursors, get(block_of, unknown), position + 1)
        put(perm, position, unknown)
        put(positions, unknown, position)
    free(cursors)


@inline
def _assign_levels(tree: Tree, levels: Array, works: Array) -> tuple[float, int]:
    """Set each front's level and work. Return the limit of a cluster's work, and the levels'
    number."""
    count, total, deepest = levels.size, 0.0, 0
    for front in range(count):
        put(works, front, _work(pivots_of(tree, front), offset(tree.border, front)))
        total += get(works, front)
    limit = (
        min(max(total / _CLUSTERS, _LEAST_CLUSTER), _MOST_CLUSTER)
        if total > 4 * _LEAST_CLUSTER
        else 2 * total
    )
    below = heap_array(count, works)  # the work in the clusters that end at a front's children
    fill(below, count, 0)
    for front in range(count):
        own, above = get(works, front), offset(tree.parent, front)
        starts_anew = 2 * own > limit or own + get(below, front) > limit
        put(levels, front, starts_anew)
        if above >= 0:
            carried = limit if 2 * own > limit else own if starts_anew else own + get(below, front)
            put(below, above, get(below, above) + carried)
    # Now `below` gets the level of a front's children.
    for front in range(count - 1, -1, -1):
        level = int(get(below, get(tree.parent, front))) if get(tree.parent, front) >= 0 else 0
        put(below, front, level + get(levels, front))
        put(levels, front, level)
        deepest = max(deepest, level)
    free(below)
    return limit, deepest + 1


@serial
def make_bundles(tree: Tree, levels: Array, bundles: Bundles, bundle_works: Array) -> int:
    """Set each front's level, list the fronts from the deepest level up, and count the bundles."""
    works = heap_array(levels.size, bundle_works)
    limit, depth = _assign_levels(tree, levels, works)
    cursors, end = heap_array(depth, np.intp), 0
    fill(cursors, depth, 0)
    for front in range(levels.size):
        put(cursors, get(levels, front), get(cursors, get(levels, front)) + 1)
    for level in range(depth - 1, -1, -1):
        size = get(cursors, level)
        put(cursors, level, end)
        end += size
    for front in range(levels.size):
        put(bundles.fronts, get(cursors, get(levels, front)), front)
        put(cursors, get(levels, front), get(cursors, get(levels, front)) + 1)
    count, work, may_end, level = 0, 0.0, True, -1
    for i in range(levels.size):
        front = offset(bundles.fronts, i)
        is_full = _BUNDLES_A_CLUSTER * work > limit or 2 * get(works, front) > limit
        if may_end and (is_full or get(levels, front) != level):
            put(bundles.starts, count, i)
            count, work, level = count + 1, 0.0, offset(levels, front)
        work, above = work + get(works, front), offset(tree.parent, front)
        put(bundle_works, count - 1, work)
        may_end = above < 0 or get(levels, above) != level
    put(bundles.starts, count, levels.size)
    free(works)
    free(cursors)
    return count


@serial
def place_factors(tree: Tree, totals: Array) -> None:
    """Set `factor_at`. `totals` gets a plane's entries and flops, and the most rows in a front."""
    end, entries, flops, most = 0, 0.0, 0.0, 0
    for front in range(tree.parent.size):
        k, u = pivots_of(tree, front), offset(tree.border, front)
        put(tree.factor_at, front, end)
        end, most = end + sliver_at(slivers(k) + slivers(u), k), max(most, slivers(k) + slivers(u))
        entries, flops = (
            entries + k * (u + (k + 1) / 2),
            flops + k * (float(u) * (u + k) + k * (k / 3)),
        )
    put(tree.factor_at, tree.parent.size, end)
    for i, number in enumerate((entries, flops, float(SLIVER * most))):
        put(totals, i, number)


@serial
def place_results(
    tree: Tree, levels: Array, fronts: Array, are_updates: bool, places: Array, sizes: Array
) -> None:
    """Find room for what each front hands its parent: an update, or else an item for each border
    row.

    A result that leaves its cluster lies in shared memory, which even levels fill from one end and
    odd ones from the other. Any other lies at `~place` on its task's stack, whose two ends serve
    even and odd depths. So a result never moves. `sizes` gets the lengths of those two.
    """
    memory = heap_array(levels.size + 4, np.intp)
    tops, ends = at(memory, 0), at(memory, 4)  # the stack's two, then the shared two; each front's
    shared = stack = 0
    fill(tops, 4, 0)
    for front in range(levels.size - 1, -1, -1):
        above, level = offset(tree.parent, front), offset(levels, front)
        is_inner = above >= 0 and get(levels, above) == level
        put(ends, front, (get(ends, above) + 1) & 1 if is_inner else 2 + (level & 1))
    for i in range(fronts.size):
        front = offset(fronts, i)
        end, level, u = get(ends, front), offset(levels, front), offset(tree.border, front)
        if i and get(levels, get(fronts, i - 1)) != level:
            put(tops, 2 + (level & 1), 0)
        size = update_size(u) if are_updates else u
        put(places, front, get(tops, end) + size * (end & 1))
        put(tops, end, get(tops, end) + size)
        stack, shared = (
            max(stack, get(tops, 0) + get(tops, 1)),
            max(shared, get(tops, 2) + get(tops, 3)),
        )
        child = offset(tree.child, front)
        while child >= 0:
            if get(ends, child) < 2:
                u = offset(tree.border, child)
                put(
                    tops,
                    get(ends, child),
                    get(tops, get(ends, child)) - (update_size(u) if are_updates else u),
                )
            child = offset(tree.sibling, child)
    for front in range(levels.size):
        end, place = get(ends, front), get(places, front)
        place = (shared if end >= 2 else stack) - place if end & 1 else place
        put(places, front, place if end >= 2 else ~place)
    put(sizes, 0, shared)
    put(sizes, 1, stack)
    free(memory)
