"""Reductions of each row or column: `total = combine(total, mapper(value, extra, line))`.

`extra` is an array of double precision, real or complex as the values are.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jitstride._kernels import Array, Pair
from jitstride._kernels.simd.memory import prefetch
from jitstride._kernels.simd.scalars import as_item, get, offset, plus, put, stack_array
from jitstride._kernels.sparse.build import row_range
from jitstride._kernels.sparse.owners import (
    RUNS,
    RUNS_WORD,
    SCATTERED,
    WHOLE,
    owned_bits,
    owned_run,
    pick_owned,
    span_kind,
)
from jitstride._kernels.sparse.validate import SPAN
from jitstride._kernels.split import ROW_COST, even_share, row_share
from jitstride._runtime.jit import inline, kernel

Inputs = tuple[Array, Array, Array]  # the values, `extra`, and the total of no values
_LEAST_SQUARE = 1e-300


@inline
def itself(value: Any, _extra: Array, _line: int) -> Any:
    """The map of sums, maxima and minima."""
    return value


@inline
def one(_value: Any, _extra: Array, _line: int) -> int:
    """The map that counts entries."""
    return 1


@inline
def is_nonzero(value: Any, _extra: Array, _line: int) -> bool:
    """The map that counts values other than 0."""
    return value != 0


@inline
def magnitude(value: Any, extra: Array, _line: int) -> float:
    """The absolute value."""
    return abs(as_item(extra, value))


@inline
def square(value: Any, extra: Array, _line: int) -> float:
    """The squared absolute value, which is 0 only for a zero: an underflow must show."""
    wide = as_item(extra, value)
    return max(wide.real * wide.real + wide.imag * wide.imag, _LEAST_SQUARE * (wide != 0))


@inline
def scaled_power(value: Any, scales: Array, line: int) -> float:
    """The absolute value over the line's scale, or the only one, to the power `scales[-1]`."""
    scale, exponent = get(scales, min(line, scales.size - 2)), get(scales, scales.size - 1)
    return (abs(as_item(scales, value)) / scale.real) ** exponent.real


@inline
def distance(value: Any, centres: Array, line: int) -> Any:
    """The difference from the line's centre, or from the only centre."""
    return as_item(centres, value) - get(centres, min(line, centres.size - 1))


@inline
def squared_distance(value: Any, centres: Array, line: int) -> float:
    """The squared absolute value of `distance`."""
    gap = distance(value, centres, line)
    return gap.real * gap.real + gap.imag * gap.imag


@inline
def add(total: Any, item: Any) -> Any:
    """How sums combine."""
    return plus(total, item)


class Reduction(NamedTuple):
    """The kernels of one reduction."""

    segments: kernel
    scattered: kernel
    combine_groups: kernel


@functools.cache
def reducing_kernels(mapper: Callable[..., Any], combine: Callable[..., Any]) -> Reduction:
    """Return the kernels for a map from this module, and `add`, `larger` or `smaller`."""

    @kernel
    def reduce_segments(
        task: int, tasks: int, indptr: Array, inputs: Inputs, totals: Array
    ) -> None:
        values, extra, start = inputs
        first, stop = row_share(task, tasks, indptr, ROW_COST)
        for line in range(first, stop):
            k, end = row_range(indptr, line)
            even = odd = get(start, 0)  # two chains hide the latency of one
            while k + 1 < end:
                even = combine(even, as_item(totals, mapper(get(values, k), extra, line)))
                odd = combine(odd, as_item(totals, mapper(get(values, k + 1), extra, line)))
                k += 2
            if k < end:
                even = combine(even, as_item(totals, mapper(get(values, k), extra, line)))
            put(totals, line, combine(even, odd))

    @inline
    def take_in(totals: Array, line: int, value: Any, extra: Array) -> None:
        put(totals, line, combine(get(totals, line), as_item(totals, mapper(value, extra, line))))

    @kernel
    def reduce_scattered(
        task: int, tasks: int, lines: Array, inputs: Inputs, out: Pair, shares: Pair
    ) -> None:
        """Groups and owners are a scattered product's, but a group's spans are adjacent."""
        (values, extra, start), (first_totals, other_totals), (bounds, cuts) = inputs, out, shares
        groups = other_totals.shape[0] + 1
        group, owner = task % groups, task // groups
        low, high = get(cuts, owner), get(cuts, owner + 1)
        totals = other_totals[group - 1] if group else first_totals
        for line in range(low, high):
            put(totals, line, get(start, 0))
        picked, (first, stop) = stack_array(SPAN, np.intp), even_share(group, groups, len(bounds))
        for span in range(first, stop):
            kind = span_kind(bounds, span, low, high, groups)
            top, bottom = span * SPAN, min((span + 1) * SPAN, lines.size)
            if kind == WHOLE:
                for k in range(top, bottom):
                    take_in(totals, offset(lines, k), get(values, k), extra)
            elif kind == RUNS:
                for at in range(top, bottom, RUNS_WORD):
                    bits = owned_bits(lines, at, low, high) & ~(-1 << min(RUNS_WORD, bottom - at))
                    while bits:
                        begin, end, bits = owned_run(bits)
                        for k in range(at + begin, at + end):
                            take_in(totals, offset(lines, k), get(values, k), extra)
            elif kind == SCATTERED:
                owned = picked[: pick_owned(lines, span, low, high, (values, values), picked)]
                for k in owned:
                    prefetch(totals, offset(lines, k))
                for k in owned:
                    take_in(totals, offset(lines, k), get(values, k), extra)

    return Reduction(reduce_segments, reduce_scattered, combining_kernel(combine))


@functools.cache
def combining_kernel(combine: Callable[..., Any]) -> kernel:
    """Return the kernel that combines the other groups' totals into the first's, in order."""

    @kernel
    def combine_groups(task: int, tasks: int, totals: Array, others: Array) -> None:
        first, stop = even_share(task, tasks, totals.size)
        for start in range(first, stop, SPAN):
            for group in range(others.shape[0]):
                for i in range(start, min(start + SPAN, stop)):
                    put(totals, i, combine(get(totals, i), get(others, group * totals.size + i)))

    return combine_groups
