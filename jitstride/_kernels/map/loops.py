"""The inner loops of elementwise passes, and the simple functions that they apply.

A loop is `loop(count, addresses)`. It handles `count` contiguous items of each operand. `addresses`
points to the operands' addresses, the target's first, and then their steps, which only a
masked loop and a ufunc's heed. A *chain* is a string of dtypes that an item is cast through, such
as "<f2 <f4". `loads` holds one for each operand, separated by commas, and `store` one for the
result.
"""

import functools
from collections.abc import Callable
from typing import Any

from jitstride._kernels.simd.casts import load_items, load_places, store_item
from jitstride._kernels.simd.scalars import either, madd, zero_like
from jitstride._runtime.calls import on_stack
from jitstride._runtime.jit import inline
from jitstride._runtime.loader import address_of
from jitstride._runtime.target import cpu_has


def plain_loop(function: Any, loads: str, store: str) -> Callable[[int, int], None]:
    """Return the loop, not yet compiled, that passes items through chains of casts."""

    def loop(count: int, addresses: int) -> None:
        places = load_places(addresses, loads)
        for i in range(count):
            store_item(places, i, function(*load_items(places, i, loads)), store)

    return loop


def _masked_loop(loads: str, store: str, source_size: int) -> Callable[[int, int], None]:
    """Return the loop that copies its first operand where its second is true.

    An item that is not chosen is replaced by a zero, which is stored to a dummy place. So the loop
    has no branch, leaves the target's item alone, and raises no floating-point flag for it.
    """
    is_plain = set(loads.split()) == {store} and cpu_has("avx512bw")

    def masked_loop(count: int, addresses: int) -> None:
        target, source, mask, step = load_places(addresses, ",,")
        if is_plain and step == source_size:  # LLVM makes masked stores of this
            for i in range(count):
                if load_items((0, mask), i, "?")[0]:
                    store_item((target, 0), i, load_items((0, source), i, loads)[0], store)
            return
        zero, nowhere = on_stack((0, 0)), on_stack((0, 0))
        for i in range(count):
            (is_chosen,) = load_items((0, mask), i, "?")
            places = (
                either(is_chosen, target + i * step, nowhere),
                either(is_chosen, source + i * source_size, zero),
            )
            store_item(places, 0, load_items(places, 0, loads)[0], store)

    return masked_loop


@functools.cache
def loop_address(function: Any, loads: str, store: str) -> int:
    """Compile the loop of a ufunc, or of one of this module's functions."""
    return address_of(plain_loop(function, loads, store))


@functools.cache
def masked_loop_address(loads: str, store: str, source_size: int) -> int:
    """Compile the loop that copies its first operand where its second is true."""
    return address_of(_masked_loop(loads, store, source_size))


@inline
def same(a: Any) -> Any:
    return a


@inline
def times(a: Any, x: Any) -> Any:
    """Return `a * x` in the type of `x`."""
    return madd(zero_like(x), a, x)


@inline
def plus_multiple(x: Any, b: Any, y: Any) -> Any:
    return madd(x, b, y)


@inline
def sum_of_multiples(a: Any, x: Any, b: Any, y: Any) -> Any:
    return madd(times(a, x), b, y)


@inline
def choice(condition: Any, a: Any, b: Any) -> Any:
    return a if condition else b
