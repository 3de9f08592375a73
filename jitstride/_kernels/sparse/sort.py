"""The stable sort of one row: non-negative integer keys, each with a payload of any type.

Short rows use a rank sort in SIMD, and long ones a least-significant-digit radix sort. Distinct
keys without a payload can also be sorted through a bitmap.
"""

import numpy as np

from jitstride._kernels import Array, Csr
from jitstride._kernels.simd.scalars import (
    free,
    get,
    heap_array,
    lowest_bit,
    offset,
    put,
    stack_array,
)
from jitstride._kernels.simd.vectors import vcount_smaller, vget, vput, vzero
from jitstride._kernels.split import ROW_COST, row_share, tally
from jitstride._runtime.jit import inline, kernel, subroutine

_LANES = 16
_SHORT_ROW = 12 * _LANES  # up to here, comparing all pairs with SIMD beats a radix sort
_MAX_DIGIT_BITS = 11  # the counters of a digit stay in L1
_MAX_DIGITS = 1 << _MAX_DIGIT_BITS
_WORDS_A_TOP = 65


@inline
def _sort_by_ranking(
    keys: Array, payload: Array, start: int, count: int, to_keys: Array, to_payload: Array, to: int
) -> int:
    """A key's place is the number of smaller keys, plus that of equal ones before it."""
    ranks = stack_array(_SHORT_ROW, keys.dtype)
    taken = stack_array(_SHORT_ROW, keys.dtype)
    for i in range(0, count, _LANES):
        some_keys, smaller = vget(keys, start + i, _LANES), vzero(keys, _LANES)
        vput(taken, i, smaller)
        for k in range(start, start + count):
            smaller = vcount_smaller(smaller, get(keys, k), some_keys)
        vput(ranks, i, smaller)
    repeats = 0
    for i in range(count):
        rank = offset(ranks, i)
        equal = offset(taken, rank)
        put(taken, rank, equal + 1)
        put(to_keys, to + rank + equal, get(keys, start + i))
        put(to_payload, to + rank + equal, get(payload, start + i))
        repeats += equal > 0
    return repeats


@subroutine
def _sort_by_digits(
    keys: Array, payload: Array, start: int, count: int, to_keys: Array, to_payload: Array, to: int
) -> int:
    used_bits, bits, repeats = 0, 1, 0
    for k in range(start, start + count):
        used_bits |= offset(keys, k)
    while used_bits >> bits:
        bits += 1
    passes = (bits + _MAX_DIGIT_BITS - 1) // _MAX_DIGIT_BITS | 1  # odd, to end in the target
    digit_bits = (bits + passes - 1) // passes
    mask = (1 << digit_bits) - 1
    places = stack_array(_MAX_DIGITS, np.intp)
    for step in range(passes):
        shift = step * digit_bits
        for digit in range(mask + 1):
            put(places, digit, 0)
        for k in range(start, start + count):
            digit = offset(keys, k) >> shift & mask
            put(places, digit, get(places, digit) + 1)
        place = to
        for digit in range(mask + 1):
            size = get(places, digit)
            put(places, digit, place)
            place += size
        for k in range(start, start + count):
            digit = offset(keys, k) >> shift & mask
            place = get(places, digit)
            put(places, digit, place + 1)
            put(to_keys, place, get(keys, k))
            put(to_payload, place, get(payload, k))
        keys, to_keys = to_keys, keys
        payload, to_payload = to_payload, payload
        start, to = to, start
    for k in range(start + 1, start + count):
        repeats += get(keys, k) == get(keys, k - 1)
    return repeats


# Vectors are loaded past the end of a row, so the source keys need this many spare items.
KEY_PADDING = _LANES


@inline
def sort_row(
    keys: Array, payload: Array, start: int, count: int, to_keys: Array, to_payload: Array, to: int
) -> int:
    """Move `count` entries from `start` to `to`, in order of key. The source is overwritten.

    Return how many keys equal an earlier one.
    """
    if count <= _SHORT_ROW:
        return _sort_by_ranking(keys, payload, start, count, to_keys, to_payload, to)
    return _sort_by_digits(keys, payload, start, count, to_keys, to_payload, to)


@subroutine
def _sort_a_copy(matrix: Csr, start: int, count: int, out: Csr) -> int:
    keys, payload = heap_array(count + KEY_PADDING, out.cols), heap_array(count, out.values)
    for i in range(count):
        put(keys, i, get(matrix.cols, start + i))
        put(payload, i, get(matrix.values, start + i))
    repeats = sort_row(keys, payload, 0, count, out.cols, out.values, start)
    free(keys)
    free(payload)
    return repeats


@kernel
def sort_rows(task: int, tasks: int, matrix: Csr, out: Csr, findings: Array) -> None:
    """Copy each row of CSR to the same place in `out`, sorted. Count the duplicates in
    `findings`."""
    (indptr, cols, values), repeats = matrix, 0
    first, stop = row_share(task, tasks, indptr, ROW_COST)
    for row in range(first, stop):
        start, end = offset(indptr, row), offset(indptr, row + 1)
        if (end - start <= _SHORT_ROW) & (end + KEY_PADDING <= cols.size):
            repeats += _sort_by_ranking(
                cols, values, start, end - start, out.cols, out.values, start
            )
        elif start < end:
            repeats += _sort_a_copy(matrix, start, end - start, out)
    tally(findings, 0, repeats)


@subroutine
def _sort_by_bits(keys: Array, count: int, bits: Array, out: Array) -> None:
    """Sort distinct keys by setting their bits, and reading those in order.

    `bits` is a two-level bitmap of zeros. Its first 65th has a bit for each word of the rest, and
    the rest a bit for each key.
    """
    tops = bits.size // _WORDS_A_TOP
    for i in range(count):
        key = offset(keys, i)
        put(bits, tops + (key >> 6), get(bits, tops + (key >> 6)) | 1 << (key & 63))
        put(bits, key >> 12, get(bits, key >> 12) | 1 << (key >> 6 & 63))
    at = 0
    for top in range(tops):
        words = get(bits, top)
        put(bits, top, 0)
        while words:
            number = top * 64 + lowest_bit(words)
            word, words = get(bits, tops + number), words & words - 1
            put(bits, tops + number, 0)
            while word:
                put(out, at, number * 64 + lowest_bit(word))
                at, word = at + 1, word & word - 1


@inline
def sort_distinct(keys: Array, count: int, bits: Array, out: Array, to: int) -> None:
    """Write `count` distinct keys in order to `out[to:]`.

    `bits` is a workspace of `bit_words` zeros, and is left so.
    """
    if count > max(_SHORT_ROW // 2, bits.size // _WORDS_A_TOP):
        _sort_by_bits(keys, count, bits, out[to:])
    else:
        sort_row(keys, keys, 0, count, out, out, to)


def bit_words(extent: int) -> int:
    """Return the words that `sort_distinct` needs for keys below an extent."""
    return _WORDS_A_TOP * -(-extent // 4096)
