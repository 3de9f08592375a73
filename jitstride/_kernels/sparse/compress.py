"""Triplets to CSR, stably and without atomics.

Entries are first dealt into bins of `2 ** shift` rows, few enough to be written as streams. Each
bin is then small enough to be put in order of row and column within the cache.
"""

from jitstride._kernels import Array
from jitstride._kernels.simd.scalars import get, offset, put
from jitstride._kernels.sparse.sort import sort_row
from jitstride._kernels.split import even_share
from jitstride._runtime.jit import kernel


@kernel
def count_bins(task: int, tasks: int, rows: Array, shift: int, counts: Array) -> None:
    """Add to `counts[task, b]` the task's entries in bin b."""
    first, stop = even_share(task, tasks, rows.size)
    own = task * counts.shape[1]
    for k in range(first, stop):
        at = own + (offset(rows, k) >> shift)
        put(counts, at, get(counts, at) + 1)


@kernel
def fill_bins(
    task: int,
    tasks: int,
    triplets: tuple[Array, Array, Array],
    shift: int,
    places: Array,
    binned: tuple[Array, Array, Array],
) -> None:
    """Move the task's entries of bin b to `places[task, b]` onwards."""
    rows, cols, payload = triplets
    binned_rows, binned_cols, binned_payload = binned
    first, stop = even_share(task, tasks, rows.size)
    own = task * places.shape[1]
    for k in range(first, stop):
        row = offset(rows, k)
        place = get(places, own + (row >> shift))
        put(places, own + (row >> shift), place + 1)
        put(binned_rows, place, row)
        put(binned_cols, place, get(cols, k))
        put(binned_payload, place, get(payload, k))


@kernel
def sort_bins(
    task: int,
    tasks: int,
    binned: tuple[Array, Array, Array],
    shift: int,
    bin_starts: Array,
    shares: Array,
    scratch: tuple[Array, Array],
    indptr: Array,
) -> None:
    """Sort the columns and payload in place, and set `indptr[1:]`.

    `shares[task]` holds the task's first bin and the start of its part of the scratch arrays.
    """
    rows, cols, payload = binned
    scratch_cols, scratch_payload = scratch
    for b in range(get(shares, 2 * task), get(shares, 2 * task + 2)):
        start, stop = get(bin_starts, b), get(bin_starts, b + 1)
        first_row, stop_row = b << shift, min((b + 1) << shift, indptr.size - 1)
        to_scratch = get(shares, 2 * task + 1) - start
        # indptr[row + 1] is in turn the row's length, its start, a cursor and so its end.
        for row in range(first_row, stop_row):
            put(indptr, row + 1, 0)
        for k in range(start, stop):
            put(indptr, offset(rows, k) + 1, get(indptr, offset(rows, k) + 1) + 1)
        place = start
        for row in range(first_row, stop_row):
            length = offset(indptr, row + 1)
            put(indptr, row + 1, place)
            place += length
        for k in range(start, stop):
            place = offset(indptr, offset(rows, k) + 1)
            put(indptr, offset(rows, k) + 1, place + 1)
            put(scratch_cols, place + to_scratch, get(cols, k))
            put(scratch_payload, place + to_scratch, get(payload, k))
        for row in range(first_row, stop_row):
            length = offset(indptr, row + 1) - start
            sort_row(
                scratch_cols, scratch_payload, start + to_scratch, length, cols, payload, start
            )
            start += length


@kernel
def compress_sorted_rows(task: int, tasks: int, rows: Array, indptr: Array) -> None:
    """Set `indptr` from ascending rows. The last share includes one position past the end."""
    first, stop = even_share(task, tasks, rows.size + 1)
    previous = offset(rows, first - 1) if 0 < first < stop else -1
    for k in range(first, stop):
        row = offset(rows, k) if k < rows.size else indptr.size - 1
        while previous < row:
            previous += 1
            put(indptr, previous, k)
