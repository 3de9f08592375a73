"""Reductions of each row or column: `total = merge(total, term(value, extra, line))`.

`extra` is an array of double precision, real or complex as the values are.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jitstride._kernels import Array
from jitstride._kernels.simd.memory import prefetch
from jitstride._kernels.simd.scalars import as_item, get, offset, plus, put, stack_array
from jitstride._kernels.sparse.build import Matrix, row_range
from jitstride._kernels.sparse.owners import RUNS_WORD, is_banded, owned_bits, owned_run, pick_owned
from jitstride._kernels.sparse.validate import SPAN
from jitstride._kernels.split import ROW_COST, even_share, row_share
from jitstride._runtime.jit import inline, kernel

_LEAST_SQUARE = 1e-300


@inline
def itself(value: Any, _extra: Array, _line: int) -> Any:
    """The term of sums, maxima and minima."""
    return value


@inline
def one(_value: Any, _extra: Array, _line: int) -> int:
    """The term that counts entries."""
    return 1


@inline
def is_nonzero(value: Any, _extra: Array, _line: int) -> bool:
    """The term that counts values other than 0."""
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
def add(total: Any, term: Any) -> Any:
    """The merge of sums."""
    return plus(total, term)


class Fold(NamedTuple):
    """The kernels of one reduction. `start` holds the total of no terms."""

    segments: kernel
    scattered: kernel
    merge_groups: kernel


@functools.cache
def fold_kernels(term: Callable[..., Any], merge: Callable[..., Any]) -> Fold:
    """Return the kernels for a term from this module, and `add`, `larger` or `smaller`."""

    @kernel
    def fold_segments(
        task: int, tasks: int, indptr: Array, inputs: tuple[Array, Array, Array], totals: Array
    ) -> None:
        values, extra, start = inputs
        first, stop = row_share(task, tasks, indptr, ROW_COST)
        for line in range(first, stop):
            k, end = row_range(indptr, line)
            even = odd = get(start, 0)  # two chains hide the latency of a merge
            while k + 1 < end:
                even = merge(even, as_item(totals, term(get(values, k), extra, line)))
                odd = merge(odd, as_item(totals, term(get(values, k + 1), extra, line)))
                k += 2
            if k < end:
                even = merge(even, as_item(totals, term(get(values, k), extra, line)))
            put(totals, line, merge(even, odd))

    @inline
    def take_in(totals: Array, line: int, value: Any, extra: Array) -> None:
        put(totals, line, merge(get(totals, line), as_item(totals, term(value, extra, line))))

    @kernel
    def fold_scattered(
        task: int,
        tasks: int,
        lines: Array,
        inputs: tuple[Array, Array, Array],
        bounds: Array,
        cuts: Array,
        first_totals: Array,
        other_totals: Array,
    ) -> None:
        """Groups and owners are those of a scattered product, but a group's spans are adjacent."""
        values, extra, start = inputs
        groups = other_totals.shape[0] + 1
        group, owner = task % groups, task // groups
        low, high = get(cuts, owner), get(cuts, owner + 1)
        totals = other_totals[group - 1] if group else first_totals
        for line in range(low, high):
            put(totals, line, get(start, 0))
        picked, (first, stop) = stack_array(SPAN, np.intp), even_share(group, groups, len(bounds))
        for span in range(first, stop):
            least, greatest = get(bounds, 2 * span), get(bounds, 2 * span + 1)
            if (greatest < low) | (least >= high):
                continue
            top, bottom = span * SPAN, min((span + 1) * SPAN, lines.size)
            if (least >= low) & (greatest < high):
                for k in range(top, bottom):
                    take_in(totals, offset(lines, k), get(values, k), extra)
            elif is_banded(least, greatest, low, high, groups):
                for at in range(top, bottom, RUNS_WORD):
                    bits = owned_bits(lines, at, low, high) & ~(-1 << min(RUNS_WORD, bottom - at))
                    while bits:
                        begin, end, bits = owned_run(bits)
                        for k in range(at + begin, at + end):
                            take_in(totals, offset(lines, k), get(values, k), extra)
            else:
                owned = picked[: pick_owned(lines, span, low, high, (values, values), picked)]
                for k in owned:
                    prefetch(totals, offset(lines, k))
                for k in owned:
                    take_in(totals, offset(lines, k), get(values, k), extra)

    return Fold(fold_segments, fold_scattered, merging_kernel(merge))


@functools.cache
def merging_kernel(merge: Callable[..., Any]) -> kernel:
    """Return the kernel that merges the other groups' totals into the first's, in order."""

    @kernel
    def merge_groups(task: int, tasks: int, totals: Array, others: Array) -> None:
        first, stop = even_share(task, tasks, totals.size)
        for start in range(first, stop, SPAN):
            for group in range(others.shape[0]):
                for i in range(start, min(start + SPAN, stop)):
                    put(totals, i, merge(get(totals, i), get(others, group * totals.size + i)))

    return merge_groups


@kernel
def sum_diagonal(
    task: int, tasks: int, matrix: Matrix, corner: tuple[int, int], out: Array
) -> None:
    """Set `out` to the diagonal that starts at `corner`, adding duplicates in their order."""
    indptr, cols, values = matrix
    first, stop = even_share(task, tasks, out.size)
    for i in range(first, stop):
        put(out, i, 0)
        start, end = row_range(indptr, corner[0] + i)
        for k in range(start, end):
            if offset(cols, k) == corner[1] + i:
                put(out, i, plus(get(out, i), get(values, k)))


@kernel
def softmax_rows(task: int, tasks: int, indptr: Array, values: Array, out: Array) -> None:
    """Set `out` to the softmax of each row's real values, worked out in double precision."""
    first, stop = row_share(task, tasks, indptr, ROW_COST)
    for row in range(first, stop):
        start, end = row_range(indptr, row)
        largest, total = -math.inf, 0.0
        for k in range(start, end):
            largest = max(largest, 1.0 * get(values, k))
        for k in range(start, end):
            weight = math.exp(get(values, k) - largest)
            total += weight
            put(out, k, weight)
        for k in range(start, end):
            put(out, k, get(out, k) / total)
