"""COO to CSR by a two-level bucket sort, which is stable and needs no atomic operations.

The entries are first distributed into bins of `2 ** shift` rows each: `count_bins`, `place_bins`
and `fill_bins` are one counting sort. The bins are few enough to be written as streams, and small
enough for `sort_bins` to order each by row and column within the cache. For a bin that holds more
than one thread's share, the caller repeats the counting sort as a radix sort on all threads.

A *payload* is what travels with an entry's indices: its value, or its original position.
"""

from jitstride._kernels import Array, Csr, Pair
from jitstride._kernels.simd.memory import prefetch
from jitstride._kernels.simd.scalars import get, offset, put
from jitstride._kernels.sparse.sort import sort_row
from jitstride._kernels.split import even_share, tally
from jitstride._runtime.jit import kernel, serial

_AHEAD = 8  # entries: a line of values


@kernel
def count_bins(task: int, tasks: int, keys: Array, digit: tuple[int, int], counts: Array) -> None:
    """Set `counts[task, b]` to the number of the task's keys in bin b.

    A key's bin is `key >> shift & mask`, where `digit` is `(shift, mask)`.
    """
    (shift, mask), own = digit, counts[task]
    for b in range(own.size):
        put(own, b, 0)
    first, stop = even_share(task, tasks, keys.size)
    for k in range(first, stop):
        b = offset(keys, k) >> shift & mask
        put(own, b, get(own, b) + 1)


@serial
def place_bins(counts: Array, starts: Array) -> None:
    """Replace `counts[task, b]` by the position of those entries, and set where each bin starts.

    Within a bin, the tasks come in order, which makes the sort stable.
    """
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
    """Move the task's entries of bin b to `binned`, from position `places[task, b]` on.

    Both triples of arrays are the sort keys, the other indices, and the payload.
    """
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
    out: Csr,
    findings: Array,
) -> None:
    """Sort each bin's columns and payload into `out`, which may hold them, and set its `indptr`.

    Args:
        sizes: The shift; and the size above which a bin has been sorted already.
        shares: (tasks + 1, 2): each task's first bin, and where its part of `scratch` starts.
        scratch: Room for columns and payload; each task's part holds its largest bin.
        findings: Counts the duplicates.
    """
    (rows, cols, payload), (shift, limit) = binned, sizes
    (scratch_cols, scratch_payload), indptr, repeats = scratch, out.indptr, 0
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
            at = start + to_scratch
            repeats += sort_row(
                scratch_cols, scratch_payload, at, length, out.cols, out.values, start
            )
            start += length
    tally(findings, 0, repeats)


@kernel
def compress_sorted_rows(
    task: int, tasks: int, rows: Array, top: int, start: int, indptr: Array
) -> None:
    """Set `indptr` from ascending row indices, for the rows from `top` on.

    `indptr[i]` is `start` plus the number of entries before row `top + i`.
    """
    first, stop = even_share(task, tasks, rows.size + 1)  # with one position past the end
    previous = offset(rows, first - 1) - top if 0 < first < stop else -1
    for k in range(first, stop):
        row = offset(rows, k) - top if k < rows.size else indptr.size - 1
        while previous < row:
            previous += 1
            put(indptr, previous, start + k)
