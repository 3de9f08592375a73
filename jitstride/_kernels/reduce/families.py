"""The arithmetic of each kind of reduction, on SIMD vectors.

Each output has a running *state*. Some of its items, a `Stretch`, are first reduced to a *partial*
result, which is then merged into the state. Both are tuples of vectors. A family is five functions,
and `option` is a vector that the caller chooses:

    start(item, option)                     the state before any item; `item` is one of them
    begin(state, option)                    the partial of no items
    step(partial, state, x, y, at, option)  the partial after items x and y, at positions `at`
    combine(partial, partial)               the partial of two lanes together
    end(state, partial, stretch, option)    the state after a partial
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from jitstride._kernels.simd.lanes import (
    add,
    filled,
    flipped,
    larger,
    leading,
    lowest,
    multiply,
    subtract,
    widened,
)
from jitstride._kernels.simd.vectors import vmadd
from jitstride._runtime.jit import inline

_NO_INDEX = 2**63 - 1


class Stretch(NamedTuple):
    """Items of one output that are summed up in one partial."""

    seen: int  # items that went into the state before them
    length: int
    first_index: int  # the index that is reported for position 0
    index_step: int


class Family(NamedTuple):
    """The five functions, and whether the reduction reports where an item lies."""

    start: Callable[..., Any]
    begin: Callable[..., Any]
    step: Callable[..., Any]
    combine: Callable[..., Any]
    end: Callable[..., Any]
    has_indices: bool = False


@inline
def _zero(_: Any, option: Any) -> Any:
    return (flipped(option, option),)


@inline
def _add_item(partial: Any, _state: Any, x: Any, _y: Any, _at: Any, _option: Any) -> Any:
    return (add(partial[0], x),)


@inline
def _add_product(partial: Any, _state: Any, x: Any, y: Any, _at: Any, _option: Any) -> Any:
    return (vmadd(partial[0], x, y),)


@inline
def _add_square(partial: Any, _state: Any, x: Any, _y: Any, _at: Any, scale: Any) -> Any:
    x = multiply(x, scale)
    return (vmadd(partial[0], x, x),)


@inline
def _add_sums(first: Any, second: Any) -> Any:
    return (add(first[0], second[0]),)


@inline
def _end_sum(state: Any, partial: Any, _stretch: Any, _option: Any) -> Any:
    return _add_sums(state, partial)


SUM, DOT, SQUARES = (
    Family(_zero, _zero, step, _add_sums, _end_sum)
    for step in (_add_item, _add_product, _add_square)
)


# Variances. The state is (M2, origin, mean): the sum of squared deviations from the mean, any one
# item, and the mean relative to that item. So a large common offset costs no digits. A partial is
# the sum and the sum of squares of the deviations from the mean so far, which `_end_moments` merges
# by the update of Chan, Golub and LeVeque, Amer. Statist. 37 (1983) 242-247.


@inline
def _start_moments(item: Any, _option: Any) -> Any:
    return filled(0, "f8"), item, filled(0, "f8")


@inline
def _begin_moments(_state: Any, _option: Any) -> Any:
    return filled(0, "f8"), filled(0, "f8")


@inline
def _add_deviation(partial: Any, state: Any, x: Any, _y: Any, _at: Any, _option: Any) -> Any:
    (_, origin, mean), (total, squares) = state, partial
    deviation = subtract(subtract(x, origin), mean)
    return add(total, deviation), vmadd(squares, deviation, deviation)


@inline
def _add_moments(first: Any, second: Any) -> Any:
    return add(first[0], second[0]), add(first[1], second[1])


@inline
def _end_moments(state: Any, partial: Any, stretch: Any, _option: Any) -> Any:
    (old_squares, origin, mean), (total, squares) = state, partial
    shift = multiply(total, filled(1 / (stretch.seen + stretch.length), "f8"))
    return add(old_squares, subtract(squares, multiply(shift, total))), origin, add(mean, shift)


MOMENTS = Family(_start_moments, _begin_moments, _add_deviation, _add_moments, _end_moments)


# Maxima and minima. XOR with the option reverses the order of items for a minimum, and does nothing
# for a maximum, so one compiled loop finds both. The located form keeps each value's index beside
# it.


@inline
def _start_extreme(_item: Any, flip: Any) -> Any:
    return (flipped(lowest(flip), flip),)


@inline
def _begin_extreme(_state: Any, flip: Any) -> Any:
    return (lowest(flip),)


@inline
def _take_larger(partial: Any, _state: Any, x: Any, _y: Any, _at: Any, flip: Any) -> Any:
    return (larger(partial[0], flipped(x, flip)),)


@inline
def _join_extremes(first: Any, second: Any) -> Any:
    return (larger(first[0], second[0]),)


@inline
def _end_extreme(state: Any, partial: Any, _stretch: Any, flip: Any) -> Any:
    return (flipped(larger(flipped(state[0], flip), partial[0]), flip),)


EXTREME = Family(_start_extreme, _begin_extreme, _take_larger, _join_extremes, _end_extreme)


@inline
def _start_located(_item: Any, flip: Any) -> Any:
    return flipped(lowest(flip), flip), filled(_NO_INDEX, "i8")


@inline
def _begin_located(_state: Any, flip: Any) -> Any:
    return lowest(flip), filled(0, "i4")


@inline
def _take_leading(partial: Any, _state: Any, x: Any, _y: Any, at: Any, flip: Any) -> Any:
    return leading(partial, (flipped(x, flip), at), 1)


@inline
def _join_located(first: Any, second: Any) -> Any:
    return leading(first, second, 0)


@inline
def _end_located(state: Any, partial: Any, stretch: Any, flip: Any) -> Any:
    index = vmadd(
        filled(stretch.first_index, "i8"), widened(partial[1]), filled(stretch.index_step, "i8")
    )
    value, index = leading((flipped(state[0], flip), state[1]), (partial[0], index), 0)
    return flipped(value, flip), index


LOCATED = Family(_start_located, _begin_located, _take_leading, _join_located, _end_located, True)
