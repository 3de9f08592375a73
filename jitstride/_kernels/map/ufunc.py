"""An inner loop that hands its items to one of NumPy's own ufunc loops.

That gives NumPy's bits at the speed of its SIMD code, with nothing to compile for a ufunc or a
dtype. A table, the *recipe*, says which loop: it is a `Recipe`, and then an `Argument` for each
input of the ufunc and one for its output.
"""

from typing import NamedTuple

import numpy as np

from jitstride._kernels.records import record_at, record_bytes
from jitstride._kernels.simd.memory import address_of, nth_word
from jitstride._kernels.simd.scalars import put, stack_array
from jitstride._runtime.calls import call, on_stack

BUFFER_BYTES = 4096
_MAX_ARGUMENTS = 4
_ALL_BUFFER_BYTES = _MAX_ARGUMENTS * BUFFER_BYTES


class Recipe(NamedTuple):
    """The start of the table."""

    function: int  # the address of NumPy's loop
    data: int  # its last argument
    inputs: int
    chunk: int  # the items that fit a buffer, if one is needed


class Argument(NamedTuple):
    """An array, which may need a cast."""

    operand: int  # its position among the addresses
    itemsize: int  # of the dtype that NumPy's loop works in
    cast: int  # the address of a loop that converts between that and the array's, or 0


_ARGUMENTS_AT = record_bytes(Recipe)


def ufunc_loop(count: int, addresses: int, table: int) -> None:
    """Apply the ufunc to `count` items. Those that need a cast pass through a buffer in chunks.

    `addresses` is as `loops.py` describes. An input with a step of 0 is one number.
    """
    buffers = address_of(stack_array(_ALL_BUFFER_BYTES, np.uint8))
    pointers, steps = stack_array(_MAX_ARGUMENTS, np.intp), stack_array(_MAX_ARGUMENTS, np.intp)
    recipe, start = record_at(Recipe, table, 0), 0
    while start < count:
        length, cast, items, buffer = min(recipe.chunk, count - start), 0, 0, 0
        for k in range(recipe.inputs + 1):
            argument = record_at(Argument, table + _ARGUMENTS_AT, k)
            cast, buffer = argument.cast, buffers + k * BUFFER_BYTES
            step = nth_word(addresses, recipe.inputs + 1 + argument.operand)
            items = nth_word(addresses, argument.operand) + start * step
            if cast and k < recipe.inputs:
                call(cast, (length if step else 1, on_stack((buffer, items))))
            put(pointers, k, buffer if cast else items)
            put(steps, k, argument.itemsize if step else 0)
        words = address_of(pointers), on_stack(length), address_of(steps), recipe.data
        call(recipe.function, words)
        if cast:  # of the output, which came last
            call(cast, (length, on_stack((items, buffer))))
        start += length
