"""Reduce each row or each column, here called a *line*, of a sparse matrix.

For each stored value, `totals[line] = combine(totals[line], mapper(value, extra, line))`. Where a
line's entries are adjacent, as in the rows of CSR, each task takes a range of lines. Otherwise the
work is divided as `owners.py` describes, and the groups' totals are combined afterwards.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from jitstride._kernels import Array, Pair
from jitstride._kernels.simd.scalars import as_item, get, plus, put, stack_array
from jitstride._kernels.sparse.build import row_range
from jitstride._kernels.sparse.owners import (
    Division,
    adjacent_spans,
    share_of,
    span_visitor,
)
from jitstride._kernels.sparse.validate import SPAN
from jitstride._kernels.split import ROW_COST, even_share, row_share
from jitstride._runtime.jit import inline, kernel, subroutine

_LEAST_SQUARE = 1e-300
_LANES = 32


class Inputs(NamedTuple):
    """What a reduction reads, apart from the pattern."""

    values: Array
    extra: Array  # the map's parameters, in double precision: real or complex as the values are
    start: Array  # one item: the total of no values, in the dtype of the totals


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
    """The squared absolute value, raised to 1e-300 unless it is 0, so that an underflow shows."""
    wide = as_item(extra, value)
    return max(wide.real * wide.real + wide.imag * wide.imag, _LEAST_SQUARE * (wide != 0))


@inline
def scaled_power(value: Any, scales: Array, line: int) -> float:
    """`(abs(value) / scale) ** p`. `scales` holds each line's scale, or one for all, and then p."""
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


class ReducingKernels(NamedTuple):
    """The kernels of one reduction."""

    segments: kernel
    scattered: kernel
    combine_groups: kernel


@functools.cache
def reducing_kernels(
    mapper: Callable[..., Any], combine: Callable[..., Any], is_exact: bool
) -> ReducingKernels:
    """Return the kernels for a map from this module, and `add`, `larger` or `smaller`.

    `is_exact` says that the totals are integers, whose order LLVM may change by itself.
    """

    @subroutine
    def reduce_in_lanes(inputs: Inputs, k: int, stop: int, line: int) -> Any:
        """Reduce a multiple of `_LANES` values, in a loop that LLVM vectorises."""
        (values, extra, start), lanes = inputs, stack_array(_LANES, inputs.start)
        if is_exact:
            total = get(start, 0)
            for i in range(k, stop):
                total = combine(total, as_item(lanes, mapper(get(values, i), extra, line)))
            return total
        for i in range(_LANES):
            put(lanes, i, get(start, 0))
        while k < stop:
            for i in range(_LANES):
                mapped = as_item(lanes, mapper(get(values, k + i), extra, line))
                put(lanes, i, combine(get(lanes, i), mapped))
            k += _LANES
        total = get(lanes, 0)
        for i in range(1, _LANES):
            total = combine(total, get(lanes, i))
        return total

    @kernel
    def reduce_segments(
        task: int, tasks: int, indptr: Array, inputs: Inputs, totals: Array
    ) -> None:
        values, extra, start = inputs
        first, stop = row_share(task, tasks, indptr, ROW_COST)
        for line in range(first, stop):
            k, end = row_range(indptr, line)
            even = odd = get(start, 0)  # two chains hide the latency of one
            if end - k >= 2 * _LANES:
                whole = k + (end - k) // _LANES * _LANES
                even, k = reduce_in_lanes(inputs, k, whole, line), whole
            while k + 1 < end:
                even = combine(even, as_item(totals, mapper(get(values, k), extra, line)))
                odd = combine(odd, as_item(totals, mapper(get(values, k + 1), extra, line)))
                k += 2
            if k < end:
                even = combine(even, as_item(totals, mapper(get(values, k), extra, line)))
            put(totals, line, combine(even, odd))

    @inline
    def take_in(totals: Array, line: int, k: int, inputs: Inputs) -> None:
        mapped = as_item(totals, mapper(get(inputs.values, k), inputs.extra, line))
        put(totals, line, combine(get(totals, line), mapped))

    take_in_span = span_visitor(take_in)

    @kernel
    def reduce_scattered(
        task: int, tasks: int, lines: Array, inputs: Inputs, out: Pair, division: Division
    ) -> None:
        """Entry k is in `lines[k]`. `out` is the first group's totals, and a row for each other."""
        (first_totals, other_totals), share = out, share_of(task, division)
        totals = other_totals[share.group - 1] if share.group else first_totals
        for line in range(share.low, share.high):
            put(totals, line, get(inputs.start, 0))
        first, stop = adjacent_spans(share)
        for span in range(first, stop):
            take_in_span(lines, span, share, totals, (inputs.values, inputs.values), inputs)

    return ReducingKernels(reduce_segments, reduce_scattered, combining_kernel(combine))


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
