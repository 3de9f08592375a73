"""`C = A B` for canonical CSR matrices, by Gustavson's row-by-row method, in two passes.

The symbolic pass counts the entries in each row of C, and the numeric pass fills them in. Row i of
C is the sum of the rows k of B times `A[i, k]`; each multiplication is a *term*. Each task takes a
range of rows with about equal numbers of terms, and is the only one to write those rows. Each
term is rounded before it is added, so that opposite ones cancel exactly, as in the curl of a
gradient.

A task's sparse accumulator is a row of `marks`, with one item for each column of B. Marks start as
zeros and are never cleared, so a task touches only the pages of the columns that it meets.

Consecutive rows often have the same structure, which is then worked out once for the *supernode*
that they form. The unknowns of one mesh node have equal columns. On a structured grid, each row's
columns are those of the row above plus one.
"""

import functools
from typing import Any, NamedTuple

from jitstride._kernels import Array, Csr, Pair
from jitstride._kernels.simd.memory import prefetch, prefetch_stream
from jitstride._kernels.simd.scalars import either, get, madd, offset, plus, put, stack_array, zero
from jitstride._kernels.simd.vectors import vadd, vget, vmadd, vput, vzero
from jitstride._kernels.sparse.build import row_range
from jitstride._kernels.sparse.sort import sort_distinct
from jitstride._kernels.split import ROW_COST, even_share, row_share
from jitstride._runtime.jit import inline, kernel

_AHEAD = 16  # entries of A, between a prefetch and its use
_ROWS_AHEAD, _STREAMED = 128, 16
_LINE = 8  # values of B in a cache line
# Items between the workspaces of two tasks. If they were closer, one core's prefetcher would pull
# in the other's lines.
GAP = 256
DENSE_FROM = 4  # a row that holds a quarter of all columns uses a dense accumulator, and no sort


class Work(NamedTuple):
    """What both passes share."""

    terms: Array  # (rows + 1,): the number of terms before each row
    marks: Array  # (tasks, columns of B + GAP)
    prefetched_entries: int  # of each row of B; 0 if the hardware foresees those rows
    prefetched_marks: int  # the same, for the marks of those entries


class Supernodes(NamedTuple):
    """Which consecutive rows are handled together."""

    most_rows: int
    shift: int  # of the columns from one row to the next: 0 or 1
    a_is_alike: Array  # from `find_alike`; empty if `most_rows` is 1
    b_is_alike: Array  # empty unless there is a shift


class Workspace(NamedTuple):
    """A row for each task."""

    found: Array  # the columns of a row of C, in the order of their first terms
    sums: Array  # their values so far
    bits: Array  # for `sort_distinct`, and then a GAP


@inline
def _own_marks(work: Work, task: int) -> Array:
    return work.marks[task][:-GAP]


@inline
def _prefetch_rows(
    a_cols: Array, k: int, b_indptr: Array, b_cols: Array, marks: Array, work: Work
) -> int:
    """Prefetch the rows of B that later entries of A name. Return where the newest one starts."""
    last = a_cols.size - 1
    prefetch(b_indptr, offset(a_cols, min(k + 2 * _AHEAD, last)))
    start = offset(b_indptr, offset(a_cols, min(k + _AHEAD, last)))
    for j in range(start, start + work.prefetched_entries, 2 * _LINE):
        prefetch(b_cols, j)
    prefetch(b_cols, start + work.prefetched_entries - 1)
    if work.prefetched_marks:
        nearer = offset(b_indptr, offset(a_cols, min(k + _AHEAD // 2, last)))
        for j in range(nearer, min(nearer + work.prefetched_marks, b_cols.size)):
            prefetch(marks, offset(b_cols, j))
    return start


@inline
def _are_alike(cols: Array, row: tuple[int, int], earlier: tuple[int, int], shift: int) -> bool:
    """Return whether one range of entries has the columns of another, plus `shift`."""
    (start, end), (earlier_start, earlier_end) = row, earlier
    distance = start - earlier_start
    if (end - earlier_end != distance) | (start == end):
        return False
    if offset(cols, end - 1) - offset(cols, end - 1 - distance) != shift:
        return False
    differs = False
    for k in range(start, end):
        differs |= offset(cols, k) - offset(cols, k - distance) != shift
    return not differs


@inline
def _prefetch_beyond(indptr: Array, items: Array, row: int, height: int) -> None:
    """Prefetch what follows some rows. A grid has too many streams for the hardware to follow."""
    for i in range(row, row + height, _STREAMED):
        prefetch(indptr, i + _ROWS_AHEAD)
    for k in range(offset(indptr, row), offset(indptr, row + height), _STREAMED):
        prefetch_stream(items, k, _STREAMED)


@kernel
def find_alike(task: int, tasks: int, pattern: Pair, shift: int, is_alike: Array) -> None:
    """Set `is_alike[i]` to whether row i + 1 has the columns of row i plus `shift`."""
    (indptr, cols), last = pattern, is_alike.size - 1
    first, stop = even_share(task, tasks, is_alike.size)
    for row in range(first, stop):
        own, below = row_range(indptr, row), row_range(indptr, min(row + 1, last))
        put(is_alike, row, row < last and _are_alike(cols, below, own, shift))


@inline
def _height(a_indptr: Array, a_cols: Array, row: int, stop: int, nodes: Supernodes) -> int:
    """Return the number of rows in the supernode that starts at `row`, and ends by `stop`."""
    height, (first, end) = 1, row_range(a_indptr, row)
    while height < min(nodes.most_rows, stop - row) and get(nodes.a_is_alike, row + height - 1):
        height += 1
    for k in range(first, end if nodes.shift else first):  # the rows of B must shift along
        reached = 1
        while reached < height and get(nodes.b_is_alike, offset(a_cols, k) + reached - 1):
            reached += 1
        height = reached
    return height


@kernel
def count_terms(task: int, tasks: int, a: Pair, b_indptr: Array, terms: Array) -> None:
    """Set `terms[row + 1]` to the number of terms in each row."""
    indptr, cols = a
    first, stop = row_share(task, tasks, indptr, ROW_COST)
    for row in range(first, stop):
        count = 0
        for k in range(offset(indptr, row), offset(indptr, row + 1)):
            count += offset(b_indptr, offset(cols, k) + 1) - offset(b_indptr, offset(cols, k))
        put(terms, row + 1, count)


@kernel
def count_product(
    task: int, tasks: int, a: Pair, b: Pair, work: Work, nodes: Supernodes, lengths: Array
) -> None:
    """The symbolic pass: set `lengths[row + 1]`. A mark is `~row` of the last row to use it."""
    (a_indptr, a_cols), (b_indptr, b_cols), marks = a, b, _own_marks(work, task)
    row, stop = row_share(task, tasks, work.terms, ROW_COST)
    while row < stop:
        (a_start, a_end), earlier, length = row_range(a_indptr, row), (0, 0), 0
        height = _height(a_indptr, a_cols, row, stop, nodes) if a_start < a_end else 1
        for k in range(a_start, a_end):
            if length == marks.size:
                break
            if work.prefetched_entries:
                _prefetch_rows(a_cols, k, b_indptr, b_cols, marks, work)
            elif nodes.shift:
                _prefetch_beyond(b_indptr, b_cols, offset(a_cols, k), height)
            j, end = b_row = row_range(b_indptr, offset(a_cols, k))
            if (nodes.most_rows > 1) & (nodes.shift == 0) and _are_alike(b_cols, b_row, earlier, 0):
                continue
            while j < end:
                col = offset(b_cols, j)
                length += offset(marks, col) != ~row
                put(marks, col, ~row)
                j += 1
            earlier = b_row
        for _ in range(height):
            row += 1
            put(lengths, row, length)


@functools.cache
def fill_kernel(lanes: int, has_vector_values: bool) -> kernel:
    """Return the numeric pass, which fills the columns and values of `c`.

    Each sum is a SIMD vector of `lanes` numbers. Those belong to the rows of a supernode without a
    shift; or, with `has_vector_values`, each entry of B and of C is such a vector itself.

    A mark is 1 + the position in `c` of a column's slot. Positions only rise, so any mark up to a
    row's start was left by an earlier row, and means that the column is new.
    """
    b_width, most_rows = (lanes, 1) if has_vector_values else (1, lanes)

    @inline
    def add_term(sums: Array, slot: int, factors: Any, b_values: Array, j: int) -> None:
        if has_vector_values:
            terms = vmadd(vzero(sums, lanes), factors, vget(b_values, j * lanes, lanes))
        else:
            terms = vmadd(vzero(sums, lanes), get(b_values, j), factors)
        vput(sums, slot * lanes, vadd(vget(sums, slot * lanes, lanes), terms))

    @inline
    def add_sparse(b: Csr, b_row: int, factors: Any, room: Any, start: int, length: int) -> int:
        """Return the row's new length. No branch asks if a column is new: it would mispredict."""
        (marks, found, sums), (j, end) = room, row_range(b.indptr, b_row)
        while j < end:
            col = offset(b.cols, j)
            slot = offset(marks, col) - 1 - start
            is_new = slot < 0
            slot = either(is_new, length, slot)
            put(marks, col, start + slot + 1)
            put(found, length, col)
            add_term(sums, slot, factors, b.values, j)
            j, length = j + 1, length + is_new
        return length

    @inline
    def add_dense(b: Csr, b_row: int, factors: Any, room: Any, start: int) -> None:
        (marks, _, sums), (first, end) = room, row_range(b.indptr, b_row)
        for j in range(first, end):
            col = offset(b.cols, j)
            put(marks, col, start + 1)
            add_term(sums, col, factors, b.values, j)

    @kernel
    def fill_product(
        task: int, tasks: int, a: Csr, b: Csr, work: Work, nodes: Supernodes, own: Workspace, c: Csr
    ) -> None:
        room = marks, found, sums = _own_marks(work, task), own.found[task], own.sums[task]
        a_lanes, width = stack_array(lanes, c.values), marks.size
        row, stop = row_share(task, tasks, work.terms, ROW_COST)
        while row < stop:
            (a_start, a_end), (start, end) = row_range(a.indptr, row), row_range(c.indptr, row)
            if start == end:
                row += 1
                continue
            height = _height(a.indptr, a.cols, row, stop, nodes) if most_rows > 1 else 1
            is_dense, length = DENSE_FROM * (end - start) >= width, 0
            for i in range((width if is_dense else end - start) * lanes):
                put(sums, i, zero(sums))
            for k in range(a_start, a_end):
                if work.prefetched_entries:
                    later = _prefetch_rows(a.cols, k, b.indptr, b.cols, marks, work) * b_width
                    for j in range(0, work.prefetched_entries * b_width + _LINE - 1, _LINE):
                        prefetch(b.values, later + j)
                for i in range(lanes):
                    put(a_lanes, i, get(a.values, k + min(i, height - 1) * (a_end - a_start)))
                factors, b_row = vget(a_lanes, 0, lanes), offset(a.cols, k)
                if is_dense:
                    add_dense(b, b_row, factors, room, start)
                else:
                    length = add_sparse(b, b_row, factors, room, start, length)
            col = 0
            while is_dense & (length < end - start):
                put(c.cols, start + length, col)
                col, length = col + 1, length + (offset(marks, col) > start)
            if not is_dense:
                sort_distinct(found, length, own.bits[task][:-GAP], c.cols, start)
            for k in range(start, end):
                col = offset(c.cols, k)
                slot = col if is_dense else offset(marks, col) - 1 - start
                if has_vector_values:
                    vput(c.values, k * lanes, vget(sums, slot * lanes, lanes))
                    continue
                prefetch_stream(c.values, start + (k - start) * height, 1)
                for i in range(lanes):
                    if i < height:
                        put(c.cols, k + i * length, col)
                        put(c.values, k + i * length, get(sums, slot * lanes + i))
            row += height

    return fill_product


@inline
def _list_columns(a: Csr, row: int, b: Csr, marks: Array, start: int, found: Array) -> None:
    """List the columns of a row of C, whose entries begin at `start`, in no order."""
    length, (a_start, a_end) = 0, row_range(a.indptr, row)
    for k in range(a_start, a_end):
        first, end = row_range(b.indptr, offset(a.cols, k))
        for j in range(first, end):
            col = offset(b.cols, j)
            put(found, length, col)
            length += offset(marks, col) <= start
            put(marks, col, start + 1)


@kernel
def fill_shifted(
    task: int, tasks: int, a: Csr, b: Csr, work: Work, nodes: Supernodes, own: Workspace, c: Csr
) -> None:
    """The numeric pass for supernodes with a shift, which is twice as fast on structured grids.

    A term goes to the same position in each of their rows, so only the first row looks it up.
    """
    marks, found = _own_marks(work, task), own.found[task]
    row, stop = row_share(task, tasks, work.terms, ROW_COST)
    while row < stop:
        (a_start, a_end), (start, end) = row_range(a.indptr, row), row_range(c.indptr, row)
        height, length = _height(a.indptr, a.cols, row, stop, nodes), end - start
        _prefetch_beyond(a.indptr, a.values, row, height)
        _list_columns(a, row, b, marks, start, found)
        sort_distinct(found, length, own.bits[task][:-GAP], c.cols, start)
        for k in range(start, end):
            put(marks, offset(c.cols, k), k + 1)
        for i in range(1, height):
            for k in range(length):
                put(c.cols, start + i * length + k, get(c.cols, start + k) + i)
        for k in range(start, start + height * length):
            put(c.values, k, zero(c.values))
        for k in range(a_start, a_end):
            b_start, b_end = row_range(b.indptr, offset(a.cols, k))
            _prefetch_beyond(b.indptr, b.cols, offset(a.cols, k), height)
            _prefetch_beyond(b.indptr, b.values, offset(a.cols, k), height)
            for j in range(b_start, b_end):
                to, in_a, in_b = offset(marks, offset(b.cols, j)) - 1, k, j
                for _ in range(height):
                    term = madd(zero(c.values), get(b.values, in_b), get(a.values, in_a))
                    put(c.values, to, plus(get(c.values, to), term))
                    to, in_a, in_b = to + length, in_a + a_end - a_start, in_b + b_end - b_start
        row += height
