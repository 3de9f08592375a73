"""Inner loops that replace slow ones of NumPy's, with the same bits and the same flags.

Each takes NumPy's arguments: the addresses of the pointers to the inputs and the output, of the
count, and of the steps; and, as its data, the address of NumPy's own loop. A step is the item size,
or 0 for an input that is one number.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from jitstride._kernels.simd.casts import load_items, store_item
from jitstride._kernels.simd.memory import address_of, nth_word, word_at
from jitstride._kernels.simd.scalars import floored, madd, stack_array, with_sign_of
from jitstride._runtime import loader
from jitstride._runtime.calls import call, on_stack
from jitstride._runtime.jit import inline
from jitstride._runtime.target import cpu_has

_CHUNK, _CHUNK_BYTES = 256, 256 * 8
DType = np.dtype[Any]


@inline
def _floor_division(a: Any, b: Any) -> tuple[Any, Any]:
    """Return `a // b` and `a % b`. The rounded quotient is at most 1 too large.

    The fused multiply-add rounds `a - q b` once, as NumPy does when it adds b to `fmod(a, b)`.
    """
    guess = floored(a / b)
    rest = madd(a, -guess, b)
    is_over = ((rest < 0) & (b > 0)) | ((rest > 0) & (b < 0))
    quotient = madd(guess, -1, 1) if is_over else guess
    return quotient, with_sign_of(madd(a, -quotient, b), b)


@inline
def _quotient(a: Any, b: Any) -> Any:
    return _floor_division(a, b)[0]


@inline
def _remainder(a: Any, b: Any) -> Any:
    return _floor_division(a, b)[1]


def _is_ordinary_division(dtype: DType) -> Callable[..., bool]:
    """Return the test, on bits, that a quotient is a small whole number and raises no flag."""
    fraction, top = np.finfo(dtype).nmant, 2 ** np.finfo(dtype).nexp - 1
    magnitude, most = 2 ** (8 * dtype.itemsize - 1) - 1, fraction - 3

    @inline
    def is_ordinary(a: int, b: int) -> bool:
        a_power, b_power = a >> fraction & top, b >> fraction & top
        are_finite = (a_power < top) & (b_power < top) & (b_power > 0)
        is_near = (a_power - b_power < most) & (b_power - a_power < 100)
        return are_finite & (is_near | (a & magnitude == 0))

    return is_ordinary


@inline
def _left_shift(a: int, b: int) -> int:
    return a << (b & 7)


@inline
def _right_shift(a: int, b: int) -> int:
    return a >> (b & 7)


@inline
def _is_within_a_byte(_a: int, b: int) -> bool:
    return b & ~7 == 0


def _binary_loop(function: Any, is_ordinary: Any, dtype: DType) -> Callable[..., None]:
    """Chunks whose items all pass a test get a vectorised loop. NumPy's takes the others."""
    size, item, pair = dtype.itemsize, dtype.str, f"{dtype.str},{dtype.str}"
    bits = f"i{size},i{size}"

    @inline
    def spread(number: int, step: int, count: int, buffer: int) -> int:
        """Return where an input's items lie: in a buffer of copies, if it is one number."""
        for i in range(0 if step else count):
            store_item((buffer, 0), i, load_items((0, number), 0, item)[0], item)
        return number if step else buffer

    def quicker_loop(pointers: int, counts: int, steps: int, numpys_loop: int) -> None:
        count, a_step, b_step = word_at(counts), nth_word(steps, 0), nth_word(steps, 1)
        a_room, b_room = stack_array(_CHUNK_BYTES, np.uint8), stack_array(_CHUNK_BYTES, np.uint8)
        a = spread(nth_word(pointers, 0), a_step, min(count, _CHUNK), address_of(a_room))
        b = spread(nth_word(pointers, 1), b_step, min(count, _CHUNK), address_of(b_room))
        for start in range(0, count, _CHUNK):
            out, length = nth_word(pointers, 2) + start * size, min(_CHUNK, count - start)
            places, are_ordinary = (out, a + start * a_step, b + start * b_step), True
            for i in range(length):
                are_ordinary &= is_ordinary(*load_items(places, i, bits))
            if not are_ordinary:
                arrays = on_stack((places[1], places[2], out))
                call(numpys_loop, (arrays, on_stack(length), steps, 0))
                continue
            for i in range(length):
                store_item(places, i, function(*load_items(places, i, pair)), item)

    return quicker_loop


def _negating_loop(dtype: DType) -> Callable[..., None]:
    item, size = np.finfo(dtype).dtype.str, dtype.itemsize

    def negating_loop(pointers: int, counts: int, steps: int, numpys_loop: int) -> None:
        places = nth_word(pointers, 1), nth_word(pointers, 0)
        if nth_word(steps, 0) != size:
            call(numpys_loop, (pointers, counts, steps, 0))
            return
        for i in range(2 * word_at(counts)):
            store_item(places, i, -load_items(places, i, item)[0], item)

    return negating_loop


def _loop_for(ufunc: np.ufunc, dtype: DType) -> Callable[..., None] | None:
    divisions = {np.floor_divide: _quotient, np.remainder: _remainder}
    shifts = {np.left_shift: _left_shift, np.right_shift: _right_shift}
    if ufunc in divisions and dtype.char in "fd" and (cpu_has("fma") or cpu_has("neon")):
        return _binary_loop(divisions[ufunc], _is_ordinary_division(dtype), dtype)
    if ufunc in shifts and dtype.char in "bB":
        return _binary_loop(shifts[ufunc], _is_within_a_byte, dtype)
    return _negating_loop(dtype) if ufunc is np.negative and dtype.kind == "c" else None


@functools.cache
def has_loop(ufunc: np.ufunc, dtype: DType) -> bool:
    """Return whether there is one for a ufunc whose inputs and output all have this dtype."""
    return _loop_for(ufunc, dtype) is not None


@functools.cache
def loop_address(ufunc: np.ufunc, dtype: DType) -> int:
    """Compile that loop."""
    return loader.address_of(_loop_for(ufunc, dtype))  # type: ignore[arg-type]
