"""Dot products, norms and scaled sums, with the same bits for every thread count."""

import math
import weakref
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jitstride._arrays import (
    as_ndarray,
    checked_output,
    checked_scalar,
    for_kernel,
    writable_output,
)
from jitstride._copy import arithmetic, copy_into, gathered
from jitstride._copy.fresh import empty
from jitstride._copy.moving import overlaps
from jitstride._copy.plan import may_overlap_itself
from jitstride._dtypes import (
    SAFE_SQUARES,
    DType,
    Number,
    accumulator_dtype,
    inexact_dtype,
    kernel_scalars,
    real_dtype,
    scaled,
    value_dtype,
)
from jitstride._kernels import Array, vector
from jitstride._operator import Operator, Partition
from jitstride._runtime.jit import kernel
from jitstride._runtime.scratch import scratch
from jitstride._runtime.threads import tasks_for
from jitstride._strided.compute import reductions
from jitstride._strided.compute.reductions import ENGINE_FROM_ITEMS
from jitstride._strided.copying import Out

_ITEMS_PER_WORK = 2
_RESCALE = 2.0**600


def vector_tasks(size: int) -> int:
    """Return the number of tasks for a pass over vectors."""
    return tasks_for(size // _ITEMS_PER_WORK)


class Space:
    """Operations on this process's parts of contiguous vectors of one float or complex dtype."""

    def __init__(self, size: int, dtype: DType, partition: Partition = Operator.partition) -> None:
        self.size, self.dtype, self.partition = size, dtype, partition
        self.scalar = complex if dtype.kind == "c" else float
        self._sums = np.empty(-(-size // vector.BLOCK), self.scalar)
        self._total, self._tasks = np.empty(1, self.scalar), vector_tasks(size)
        self._made: list[weakref.ref[Array]] = []

    def empty(self) -> Array:
        """Return a new, uninitialised vector."""
        return self.tracked(empty(self.size, self.dtype))

    def zeros(self) -> Array:
        """Return a new vector of zeros."""
        return self.tracked(np.zeros(self.size, self.dtype))

    def tracked(self, x: Array) -> Array:
        """Count a vector among those that this space has made, and return it."""
        self._made = [*(made for made in self._made if made() is not None), weakref.ref(x)]
        return x

    def vectors(self) -> list[Array]:
        """Return the vectors that this space has made, and that are still in use."""
        return [x for made in self._made if (x := made()) is not None]

    def copy(self, x: Array) -> Array:
        """Return a new vector with the same items."""
        self.run(vector.scale_and_add, 1.0, x, 0.0, result := self.empty())
        return result

    def run(self, operation: kernel, *arguments: Any) -> None:
        """Run a kernel over whole vectors."""
        operation(self._tasks, *arguments)

    def _add_up(self) -> Any:
        vector.add_up(self._sums, self._total)
        return self.partition.sum(self._total).item()

    def reduce(self, operation: kernel, *arguments: Any) -> Any:
        """Run a kernel that sums something, and return the total."""
        operation(self._tasks, *arguments, self._sums)
        return self._add_up()

    def apply_dot(self, operator: Operator, x: Array, y: Array) -> Any:
        """Set `y = A x`, and return the sum of `conj(x) * y`."""
        operator.apply_dot(x, y, self._tasks, self._sums)
        return self._add_up()

    def dot(self, x: Array, y: Array) -> Any:
        """Return the sum of `conj(x) * y`."""
        return self.reduce(vector.block_dots, x, y)

    def norm(self, x: Array) -> float:
        """Return the 2-norm, also where the squares overflow or underflow."""
        squares = self.dot(x, x).real
        if SAFE_SQUARES[0] < squares < SAFE_SQUARES[1] or self.dtype.char in "fF":
            return math.sqrt(squares)
        scale = _RESCALE if squares < 1 else 1 / _RESCALE
        rescaled = scratch("rescaled", self.size, self.dtype)
        self.run(vector.scale_and_add, scale, x, 0.0, rescaled)
        return math.sqrt(self.dot(rescaled, rescaled).real) / scale


def _numeric(data: Any, name: str) -> tuple[Array, DType]:
    array = as_ndarray(data, name)
    return array, value_dtype(array.dtype, name)


def _as_vectors(dtype: DType, *arrays: Array) -> list[Array]:
    """Return arrays as vectors for a `Space`, or nothing if that would take a large copy."""
    dtype = accumulator_dtype(dtype)
    are_ready = all(a.dtype == dtype and a.flags.c_contiguous and a.flags.aligned for a in arrays)
    if are_ready or arrays[0].size < ENGINE_FROM_ITEMS:
        return [for_kernel(array, dtype).ravel() for array in arrays]
    return []


def dot(x: ArrayLike, y: ArrayLike) -> np.number[Any] | np.bool_:
    """Return the sum of `conj(x) * y` over arrays of one shape, summed in double precision.

    Raises:
        ValueError: The shapes differ.

    >>> float(js.linalg.dot([1.0, 2.0], [3.0, 4.0]))
    11.0
    """
    (first, first_dtype), (second, second_dtype) = _numeric(x, "x"), _numeric(y, "y")
    if first.shape != second.shape:
        raise ValueError(f"x has shape {first.shape} and y has shape {second.shape}: expected one")
    dtype = np.promote_types(first_dtype, second_dtype)
    if dtype.kind in "fc" and (vectors := _as_vectors(dtype, first, second)):
        return dtype.type(Space(first.size, vectors[0].dtype).dot(*vectors))
    return (
        reductions.dot(first, second, dtype)
        if first.size >= ENGINE_FROM_ITEMS
        else np.vdot(first, second)
    )


def norm(x: ArrayLike) -> np.floating[Any]:
    """Return the 2-norm of all of `x`, without needless overflow or underflow.

    >>> round(float(js.linalg.norm([3e200, 4e200])) / 1e200, 9)
    5.0
    """
    array, dtype = _numeric(x, "x")
    dtype = inexact_dtype(dtype)
    if vectors := _as_vectors(dtype, array):
        return real_dtype(dtype).type(Space(array.size, vectors[0].dtype).norm(*vectors))
    return real_dtype(dtype).type(reductions.norm(array))


def axpby(a: Number, x: ArrayLike, b: Number, y: Out) -> Out:
    """Set `y = a * x + b * y` and return `y`, which is not read if `b` is 0. Any layouts are fast.

    Raises:
        ValueError: The shapes differ, or `y` is read-only.
        TypeError: `y` cannot hold the result's dtype.

    >>> js.linalg.axpby(2, [1, 2], -1, np.ones(2))
    array([1., 3.])
    """
    a, b, (source, dtype) = checked_scalar(a, "a"), checked_scalar(b, "b"), _numeric(x, "x")
    target = writable_output(y, "y")
    dtype = np.result_type(scaled(a, np.empty(0, dtype)), value_dtype(target.dtype, "y"))
    if b != 0:
        dtype = scaled(b, np.empty(0, dtype)).dtype
    checked_output(target, source.shape, dtype, "y")
    if dtype.kind in "fc":
        a, b = kernel_scalars(dtype, a, b)
    else:
        a, b = dtype.type(a), dtype.type(b)
    is_plain = source.dtype == target.dtype == dtype and dtype.char in "fdFD"
    if is_plain and target.flags.carray and source.flags.carray and not overlaps(target, source):
        vector.scale_and_add(vector_tasks(target.size), a, source.ravel(), b, target.ravel())
    elif may_overlap_itself(target.shape, target.strides, target.itemsize):
        copy_into(target, axpby(a, source, b, gathered(target)))
    else:
        arithmetic.scale_and_add(a, source, b, target, dtype)
    return y
