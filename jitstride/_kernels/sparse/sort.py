"""The stable sort of one row: non-negative integer keys, each with a payload of any type.

Short rows use a rank sort in SIMD, and long ones a least-significant-digit radix sort. Distinct
keys without a payload can also be sorted through a bitmap.
"""

import numpy as np

from jitstride._kernels import Array
from jitstride._kernels.simd.scalars import get, lowest_bit, offset, put, stack_array
from jitstride._kernels.simd.vectors import vcount_smaller, vget, vput, vzero
from jitstride._runtime.jit import inline, subroutine

_LANES = 16
_SHORT_ROW = 12 * _LANES  # up to here, comparing all pairs with SIMD beats a radix sort
_MAX_DIGIT_BITS = 11  # the counters of a digit stay in L1
_MAX_DIGITS = 1 << _MAX_DIGIT_BITS
_WORDS_A_TOP = 65


@inline
def _sort_by_ranking(
    keys: Array, payload: Array, start: int, count: int, to_keys: Array, to_payload: Array, to: int
) -> None:
    """A key's place is the number of smaller keys, plus that of equal ones before it."""
    ranks = stack_array(_SHORT_ROW, keys.dtype)
    taken = stack_array(_SHORT_ROW, keys.dtype)
    for i in range(0, count, _LANES):
        some_keys, smaller = vget(keys, start + i, _LANES), vzero(keys, _LANES)
        vput(taken, i, smaller)
        for k in range(start, start + count):
            smaller = vcount_smaller(smaller, get(keys, k), some_keys)
        vput(ranks, i, smaller)
    for i in range(count):
        rank = offset(ranks, i)
        equal = offset(taken, rank)
        put(taken, rank, equal + 1)
        put(to_keys, to + rank + equal, get(keys, start + i))
        put(to_payload, to + rank + equal, get(payload, start + i))


@subroutine
def _sort_by_digits(
    keys: Array, payload: Array, start: int, count: int, to_keys: Array, to_payload: Array, to: int
) -> None:
    used_bits, bits = 0, 1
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


# Vectors are loaded past the end of a row, so the source keys need this many spare items.
KEY_PADDING = _LANES


@inline
def sort_row(
    keys: Array, payload: Array, start: int, count: int, to_keys: Array, to_payload: Array, to: int
) -> None:
    """Move `count` entries from `start` to `to`, in order of key. The source is overwritten."""
    if count <= _SHORT_ROW:
        _sort_by_ranking(keys, payload, start, count, to_keys, to_payload, to)
    else:
        _sort_by_digits(keys, payload, start, count, to_keys, to_payload, to)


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
