"""Contract two arrays by a batch of matrix products, with as little copying as pays.

Some labels are fused into the rows, the inner dimension and the columns of the matrices. Every
other label is an axis of the batch, which is summed afterwards if the result lacks it. Small
products, and strips of narrow ones, run on our threads; matrix-vector and tiny ones are reductions.
"""

import cmath
import functools
import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jitstride._dtypes import DType
from jitstride._kernels import Array, small_gemm
from jitstride._kernels.batch import Batch, run_products
from jitstride._memory.addresses import DATA_FIELD, address
from jitstride._memory.fresh import new_array
from jitstride._passes import converted, float_errors, gathered
from jitstride._passes.axes import Axis, broadcast_strides, fused
from jitstride._passes.forms import Form, form_of, planner
from jitstride._passes.ufuncs import find_loop
from jitstride._passes.vectors import vector_dot
from jitstride._runtime.machine import require_memory
from jitstride._runtime.team import MAX_THREADS
from jitstride._runtime.threads import get_num_threads, tasks_for
from jitstride._strided.compute.subscripts import Label, Labels
from jitstride._strided.compute.sums import total
from jitstride._strided.layout import Ints, contiguous_strides
from jitstride._strided.storage import has_whole_strides, in_items

Steps = dict[Label, int]  # the stride of each label's axis, in items
Multiply = Callable[[Array, Array, Array], Any]

# Costs are in items that a product reads or writes.
_COPY_COST, _CALL_COST, _THREADED_CALL_COST = 3, 200, 8000
_SERIAL_SQUARES = 24**3
_NARROW = 8  # up to this extent, starting BLAS takes longer than the product
_STRIPS_FROM = 64  # serial products' worth of terms
_TERMS_PER_WORK = 16
_MIN_HEIGHT = 16  # of a strip, which pays for packing the other matrix again
# OpenBLAS has workspaces for only so many callers, and takes a lock to hand each one out.
_MAX_CALLERS, _TERMS_PER_CALLER = 32, 2048
_quiet_matmul = np.errstate(over="ignore", invalid="ignore")(np.matmul)


def serial_terms(dtype: DType, has_vector: bool = False) -> int:
    """Return the size of the largest product that OpenBLAS keeps to one thread."""
    if has_vector:
        return 4095 if dtype.kind == "c" else 9215
    return 32**3 if dtype.kind == "c" else 64**3


@functools.lru_cache(maxsize=1024)
def _alignment(own: Labels, labels: Labels) -> tuple[Ints, Any]:
    order = tuple(own.index(label) for label in labels if label in own)
    return order, (*[slice(None) if label in own else None for label in labels], ...)


class Term(NamedTuple):
    """An array with a distinct label for each axis, none of whose extents is below 2."""

    array: Array
    labels: Labels

    def aligned(self, labels: Labels) -> Array:
        """Return the view with these axes, of extent 1 where the array has none."""
        order, key = _alignment(self.labels, labels)
        return self.array.transpose(order)[key]

    def in_memory_order(self) -> Labels:
        """Return the labels, slowest first."""
        return _slowest_first(dict(zip(self.labels, self.array.strides, strict=True)))


class GemmPlan(NamedTuple):
    """Which labels play which part."""

    cost: int
    batch: Labels
    rows: Labels
    inner: Labels
    columns: Labels
    copies: tuple[bool, bool, bool]  # of the two operands, and of the result
    terms: int  # in each product


def _slowest_first(steps: Steps) -> Labels:
    return tuple(sorted(steps, key=lambda label: -abs(steps[label])))


def _runs(labels: Labels, steps: Steps, extents: Steps) -> list[Labels]:
    """Cut labels wherever their axes cannot be fused."""
    runs: list[Labels] = []
    for label in labels:
        if runs and steps[runs[-1][-1]] == steps[label] * extents[label]:
            runs[-1] += (label,)
        else:
            runs.append((label,))
    return runs


def _choices(first: Steps, second: Steps, third: Steps, extents: Steps) -> list[Labels]:
    """Return ways to fuse the labels that two arrays share and the third lacks."""
    found: list[Labels] = []
    for steps, other in (first, second), (second, first):
        labels = tuple(c for c in _slowest_first(steps) if c in other and c not in third)
        runs = _runs(labels, steps, extents)
        found += labels, *runs[-1:], max(runs, key=lambda run: _size(run, extents), default=())
    return [*dict.fromkeys(found)]


def _size(labels: Labels, extents: Steps) -> int:
    return math.prod([extents[label] for label in labels])


def _suits_blas(rows: Labels, columns: Labels, steps: Steps, extents: Steps) -> bool:
    sides = [side for side in (rows, columns) if side]
    if any(len(_runs(side, steps, extents)) > 1 or steps[side[-1]] < 1 for side in sides):
        return False
    if len(sides) < 2:
        return True
    fast, slow = sorted(sides, key=lambda side: steps[side[-1]])
    return steps[fast[-1]] == 1 and steps[slow[-1]] >= _size(fast, extents)


@functools.lru_cache(maxsize=256)
def _plan(output: Labels, dtype: DType, *operands: tuple[Labels, Ints, Ints]) -> GemmPlan:
    extents = {c: n for labels, shape, _ in operands for c, n in zip(labels, shape, strict=True)}
    a, b = (dict(zip(labels, steps, strict=True)) for labels, _, steps in operands)
    c = dict(zip(output, contiguous_strides(tuple(map(extents.get, output))), strict=True))
    larger = max(a, b, key=lambda steps: _size(tuple(steps), extents))
    plans = []
    for rows, inner, columns in itertools.product(
        _choices(a, c, b, extents), _choices(a, b, c, extents), _choices(b, c, a, extents)
    ):
        labels = dict.fromkeys((*_slowest_first(larger), *a, *b))
        batch = tuple(label for label in labels if label not in (*rows, *inner, *columns))
        m, k, n, calls = (_size(side, extents) for side in (rows, inner, columns, batch))
        copies = (
            not _suits_blas(rows, inner, a, extents),
            not _suits_blas(inner, columns, b, extents),
            not (_suits_blas(rows, columns, c, extents) and c.keys() >= {*batch}),
        )
        sizes = _size(tuple(a), extents), _size(tuple(b), extents), calls * m * n
        overhead = _CALL_COST if m * k * n <= serial_terms(dtype) else _THREADED_CALL_COST
        cost = calls * (m * k + k * n + m * n + overhead)
        cost += _COPY_COST * sum(itertools.compress(sizes, copies))
        plans.append(GemmPlan(cost, batch, rows, inner, columns, copies, m * k * n))
    return min(plans, key=lambda each: each.cost)


def plan(a: Term, b: Term, output: Labels, dtype: DType) -> GemmPlan:
    """Return the cheapest plan. The result has every label that only one operand has."""

    def described(array: Array, labels: Labels) -> tuple[Labels, Ints, Ints]:
        is_ready = array.dtype == dtype and array.flags.aligned and has_whole_strides(array)
        steps = in_items(array.strides, array.itemsize)
        return labels, array.shape, steps if is_ready else tuple([-abs(s) for s in steps])

    return _plan(output, dtype, described(*a), described(*b))


def _matrices(term: Term, batch: Labels, rows: Labels, columns: Labels) -> Array:
    view, split = term.aligned(batch + rows + columns), len(batch) + len(rows)
    sides = view.shape[len(batch) : split], view.shape[split:]
    return view.reshape(*view.shape[: len(batch)], *map(math.prod, sides))


def _copied(term: Term, batch: Labels, rows: Labels, columns: Labels, dtype: DType) -> Term:
    """Return a copy that BLAS can read, which keeps the fastest axis last if it can."""
    sides = columns + rows if term.in_memory_order()[-1] in rows else rows + columns
    labels = (*(label for label in batch if label in term.labels), *sides)
    require_memory(term.array.size * dtype.itemsize, f"a copy of shape {term.array.shape}")
    return Term(converted(term.aligned(labels), dtype, recycles=True), labels)


def _in_strips(a: Array, b: Array, out: Array, height: int) -> None:
    """Multiply by strips of rows that BLAS keeps to one thread: ours share those better."""
    strips, rest = divmod(a.shape[-2], height)
    first, last = (
        x[..., rest:, :].reshape(*x.shape[:-2], strips, height, x.shape[-1]) for x in (a, out)
    )
    _multiply(first, b[..., None, :, :], last)
    if rest:
        _multiply(a[..., :rest, :], b, out[..., :rest, :])


def by_threaded_blas(a: Array, b: Array, out: Array) -> None:
    """Call `np.matmul`. It misses the flags of BLAS's threads, so they are inferred from the
    values."""
    _quiet_matmul(a, b, out)
    if cmath.isfinite(vector_dot(items := out.ravel("K"), items)):
        return
    overflows = not np.isfinite(out).all() and np.isfinite(a).all() and np.isfinite(b).all()
    is_invalid = np.isnan(out).any() and not (np.isnan(a).any() or np.isnan(b).any())
    flags = float_errors.OVERFLOW * bool(overflows) | float_errors.INVALID * bool(is_invalid)
    float_errors.report("matmul", flags)


def suits_small_gemm(dtype: DType, m: int, k: int, n: int) -> bool:
    """Return whether our own loop beats NumPy's on products of these extents."""
    if min(m, n) < 2 or not dtype.isnative:
        return False
    is_narrow = k <= _NARROW and (max(m, n) <= _NARROW or n <= _NARROW // 2)
    return dtype.kind in "iu" or (dtype.char in "fdFD" and is_narrow)


def _plan_batch(a: Form, b: Form, out: Form, function: int, data: int, callers: int) -> Multiply:
    *batch, m, n = out.shape
    k, products = a.shape[-1], math.prod(batch)
    # As NumPy passes them, so that its loop makes the same calls.
    steps = [broadcast_strides(x.shape, x.strides, len(out.shape)) for x in (a, b, out)]
    axes = fused(map(Axis, batch, zip(*steps, strict=True)), lead=2) or [Axis(1, (0, 0, 0))]
    extents, strides = map(np.array, zip(*axes, strict=True))
    loop_steps = np.array([*axes[0].strides, *(step for own in steps for step in own[-2:])])
    job = Batch(function, data, products, m, k, n, extents, strides, loop_steps)
    work = out.size * k // _TERMS_PER_WORK + out.size // 2

    def run_batch(*arrays: Array) -> None:
        tasks = min(
            tasks_for(work), products if get_num_threads() <= callers else callers, products
        )
        flags = np.array([*float_errors.WATCHED, *[id(x) + DATA_FIELD for x in arrays]], np.intp)
        run_products(tasks, job, flags)
        float_errors.report("matmul", float_errors.raised(flags))

    return run_batch


@planner
def plan_multiply(a: Form, b: Form, out: Form) -> Multiply:
    """Plan `np.matmul(a, b, out)` for aligned batches of matrices of one dtype."""
    *batch, m, n = out.shape
    k, products, dtype = a.shape[-1], math.prod(batch), a.dtype
    most, is_own = serial_terms(dtype, min(m, n) == 1), suits_small_gemm(dtype, m, k, n)
    is_blas, is_large = dtype.kind in "fc" and not is_own, m * k * n > most
    height = most // (k * min(m, n)) // 8 * 8
    least_height = _MIN_HEIGHT // 2 if dtype.kind == "c" and products > 1 else _MIN_HEIGHT
    suits_strips = height >= least_height and out.size * k >= _STRIPS_FROM * most
    height = height if is_blas else max(height // 4, _MIN_HEIGHT) // 8 * 8
    if is_large and min(m, n) > 1 and (suits_strips if is_blas else m > height):
        if m >= n or not is_blas:
            return lambda x, y, z: _in_strips(x, y, z, height)
        return lambda x, y, z: _in_strips(y.mT, x.mT, z.mT, height)
    if is_own:
        return _plan_batch(a, b, out, small_gemm.loop_address(dtype, n), 0, MAX_THREADS)
    if is_blas and is_large:
        return by_threaded_blas
    if products == 1 or not (loop := find_loop(np.matmul, dtype, dtype)).function:
        return np.matmul
    callers = min(_MAX_CALLERS, 2 + m * k * n // _TERMS_PER_CALLER) if is_blas else MAX_THREADS
    by_numpys_loop = _plan_batch(a, b, out, loop.function, loop.data, callers)
    if m != n or a.strides[-2:] != b.strides[:-3:-1] or m * k * n <= _SERIAL_SQUARES or not is_blas:
        return by_numpys_loop

    def maybe_square(x: Array, y: Array, z: Array) -> None:
        """NumPy hands `x @ x.mT` to SYRK, which OpenBLAS shares among its threads sooner."""
        if address(x) != address(y):
            by_numpys_loop(x, y, z)
        else:
            _plan_batch(a, b, out, small_gemm.loop_address(dtype, n), 0, MAX_THREADS)(x, y, z)

    return maybe_square


def _multiply(a: Array, b: Array, out: Array) -> None:
    plan_multiply(form_of(a), form_of(b), form_of(out))(a, b, out)


def run(chosen: GemmPlan, a: Term, b: Term, output: Labels, dtype: DType) -> Array:
    """Return the contiguous result."""
    _, batch, rows, inner, columns, copies, _ = chosen
    extents = {c: n for array, labels in (a, b) for c, n in zip(labels, array.shape, strict=True)}
    a = _copied(a, batch, rows, inner, dtype) if copies[0] else a
    b = _copied(b, batch, inner, columns, dtype) if copies[1] else b
    summed = tuple(label for label in batch if label not in output)
    sides = columns + rows if output and output[-1] in rows else rows + columns
    labels = (*summed, *(c for c in batch if c in output), *sides) if copies[2] else output
    shape = tuple([extents[label] for label in labels])
    require_memory(math.prod(shape) * dtype.itemsize, f"a result of shape {shape}")
    result = Term(new_array(shape, dtype, recycles=True), labels)
    _multiply(
        _matrices(a, batch, rows, inner),
        _matrices(b, batch, inner, columns),
        _matrices(result, batch, rows, columns),
    )
    del a, b  # so that the result can take the place of their copies
    if summed:
        return total(result.aligned(summed + output), tuple(range(len(summed))), dtype)
    return gathered(result.aligned(output), recycles=True) if copies[2] else result.array
