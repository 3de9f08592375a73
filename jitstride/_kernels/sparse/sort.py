"""Stable sort of one row: non-negative integer keys, each with a payload of any type."""

import numpy as np

from jitstride._kernels import Array
from jitstride._kernels.simd.scalars import get, offset, put, stack_array
from jitstride._kernels.simd.vectors import vcount_smaller, vget, vput, vzero
from jitstride._runtime.jit import inline, subroutine

_LANES = 16
_SHORT_ROW = 12 * _LANES  # up to here, comparing all pairs with SIMD beats a radix sort
_MAX_DIGIT_BITS = 11  # the counters of a digit stay in L1
_MAX_DIGITS = 1 << _MAX_DIGIT_BITS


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
