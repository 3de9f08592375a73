"""The loop of a tiled pass that calls one of NumPy's own inner loops: NumPy's bits, at the speed of
its SIMD code, with nothing to compile for a ufunc or a dtype.

A *recipe* is a header and then the fields of each of the ufunc's arguments, its output last.
"""

import numpy as np

from jitstride._kernels.simd.memory import address_of, nth_word
from jitstride._kernels.simd.scalars import put, stack_array
from jitstride._runtime.calls import call, on_stack

BUFFER_BYTES = 4096
_MAX_ARGUMENTS = 4
_ALL_BUFFER_BYTES = _MAX_ARGUMENTS * BUFFER_BYTES

FUNCTION, DATA, INPUTS, CHUNK, HEADER = range(5)
# An argument is an operand of the pass, maybe behind a cast; or else a number, held in two words.
OPERAND, ITEMSIZE, STEP, CAST, NUMBER = range(5)
FIELDS = NUMBER + 2


def ufunc_loop(count: int, addresses: int, recipe: int) -> None:
    """Items that need a cast pass through a buffer, a chunk at a time."""
    buffers = address_of(stack_array(_ALL_BUFFER_BYTES, np.uint8))
    arguments, steps = stack_array(_MAX_ARGUMENTS, np.intp), stack_array(_MAX_ARGUMENTS, np.intp)
    inputs, start = nth_word(recipe, INPUTS), 0
    while start < count:
        length, cast, items, buffer = min(nth_word(recipe, CHUNK), count - start), 0, 0, 0
        for k in range(inputs + 1):
            fields, buffer = recipe + 8 * (HEADER + k * FIELDS), buffers + k * BUFFER_BYTES
            cast, step = nth_word(fields, CAST), nth_word(fields, STEP)
            items = nth_word(addresses, nth_word(fields, OPERAND)) + start * nth_word(
                fields, ITEMSIZE
            )
            if cast and k < inputs:
                call(cast, (length, on_stack((buffer, items))))
            put(arguments, k, buffer if cast else items if step else fields + 8 * NUMBER)
            put(steps, k, step)
        words = address_of(arguments), on_stack(length), address_of(steps), nth_word(recipe, DATA)
        call(nth_word(recipe, FUNCTION), words)
        if cast:
            call(cast, (length, on_stack((items, buffer))))
        start += length
