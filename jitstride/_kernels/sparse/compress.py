"""Triplets to CSR, stably and without atomics.

Entries are first dealt into bins of `2 ** shift` rows, few enough to be written as streams. Each
bin is then small enough to be put in order of row and column within the cache: short rows by SIMD
ranking, long ones by radix. A bin beyond one thread's share gets a radix sort on all threads.
"""

from jitstride._kernels import Array, Pair
from jitstride._kernels.simd.memory import prefetch
from jitstride._kernels.simd.scalars import get, offset, put
from jitstride._kernels.sparse.sort import sort_row
from jitstride._kernels.split import even_share
from jitstride._runtime.jit import kernel, serial

_AHEAD = 8  # entries: a line of values


@kernel
def count_bins(task: int, tasks: int, keys: Array, digit: tuple[int, int], counts: Array) -> None:
    """Set `counts[task, b]` to the task's keys in bin b. `digit` is a shift and a mask."""
    (shift, mask), own = digit, counts[task]
    for b in range(own.size):
        put(own, b, 0)
    first, stop = even_share(task, tasks, keys.size)
    for k in range(first, stop):
        b = offset(keys, k) >> shift & mask
        put(own, b, get(own, b) + 1)


@serial
def place_bins(counts: Array, starts: Array) -> None:
    """Turn counts into places: bin by bin, and in a bin task by task, which keeps the order."""
    place = 0
    for b in range(counts.shape[1]):
        put(starts, b, place)
        for at in range(b, counts.size, counts.shape[1]):
            count = get(counts, at)
            put(counts, at, place)
            place += count
    put(starts, counts.shape[1], place)


@kernel
def fill_bins(
    task: int,
    tasks: int,
    triplets: tuple[Array, Array, Array],
    digit: tuple[int, int],
    places: Array,
    binned: tuple[Array, Array, Array],
) -> None:
    """Move the task's entries of bin b to `places[task, b]` onwards. The keys come first."""
    (keys, others, payload), (shift, mask), own = triplets, digit, places[task]
    binned_keys, binned_others, binned_payload = binned
    first, stop = even_share(task, tasks, keys.size)
    for k in range(first, stop):
        key = offset(keys, k)
        place = get(own, key >> shift & mask)
        put(own, key >> shift & mask, place + 1)
        prefetch(binned_keys, place + 2 * _AHEAD)  # too many streams for the hardware
        prefetch(binned_others, place + 2 * _AHEAD)
        prefetch(binned_payload, place + _AHEAD)
        put(binned_keys, place, key)
        put(binned_others, place, get(others, k))
        put(binned_payload, place, get(payload, k))


@kernel
def sort_bins(
    task: int,
    tasks: int,
    binned: tuple[Array, Array, Array],
    sizes: tuple[int, int],
    bin_starts: Array,
    shares: Array,
    scratch: Pair,
    indptr: Array,
) -> None:
    """Sort the columns and payload in place, and set `indptr[1:]`.

    `sizes` is the shift, and the most entries of a bin that is not sorted already.
    `shares[task]` holds the task's first bin and the start of its part of the scratch arrays.
    """
    (rows, cols, payload), (shift, limit) = binned, sizes
    scratch_cols, scratch_payload = scratch
    for b in range(get(shares, 2 * task), get(shares, 2 * task + 2)):
        start, stop = get(bin_starts, b), get(bin_starts, b + 1)
        if stop - start > limit:
            continue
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
def compress_sorted_rows(
    task: int, tasks: int, rows: Array, top: int, start: int, indptr: Array
) -> None:
    """Set the `indptr` of ascending rows from `top` on, whose entries begin at `start`."""
    first, stop = even_share(task, tasks, rows.size + 1)  # with one position past the end
    previous = offset(rows, first - 1) - top if 0 < first < stop else -1
    for k in range(first, stop):
        row = offset(rows, k) - top if k < rows.size else indptr.size - 1
        while previous < row:
            previous += 1
            put(indptr, previous, start + k)
