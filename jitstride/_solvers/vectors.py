"""Dot products, norms and scaled sums, with the same bits for every thread count."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from jitstride._arrays import as_ndarray, checked_output, for_kernel, writable_output
from jitstride._copy import gathered
from jitstride._kernels import Array, vector
from jitstride._runtime.jit import kernel
from jitstride._runtime.threads import tasks_for
from jitstride._sparse.arrays import DType, value_dtype
from jitstride._sparse.products import accumulator_dtype, checked_scalar, kernel_scalars, scaled
from jitstride._strided.copying import assign

_ITEMS_PER_WORK = 2
_SAFE_SQUARES = 1e-250, 1e300  # a sum of squares in this range lost nothing to under- or overflow
_RESCALE = 2.0**600


class Space:
    """Operations on contiguous vectors of one length and float or complex dtype.

    `combine` adds up a number over the processes that each hold a part of every vector.
    """

    def __init__(
        self, size: int, dtype: DType, combine: Callable[[Any], Any] | None = None
    ) -> None:
        self.size, self.dtype, self._combine = size, dtype, combine
        self.scalar = complex if dtype.kind == "c" else float
        self._sums = np.empty(-(-size // vector.BLOCK), self.scalar)
        self._tasks = tasks_for(size // _ITEMS_PER_WORK)

    def empty(self) -> Array:
        """Return a new, uninitialised vector."""
        return np.empty(self.size, self.dtype)

    def run(self, operation: kernel, *arguments: Any) -> None:
        """Run a kernel over whole vectors."""
        operation(self._tasks, *arguments)

    def reduce(self, operation: kernel, *arguments: Any) -> Any:
        """Run a kernel that sums something, and return the total."""
        operation(self._tasks, *arguments, self._sums)
        total = self.scalar(vector.add_up(self._sums))
        return self._combine(total) if self._combine else total

    def dot(self, x: Array, y: Array) -> Any:
        """Return the sum of `conj(x) * y`."""
        return self.reduce(vector.block_dots, x, y)

    def norm(self, x: Array) -> float:
        """Return the 2-norm, also where the squares overflow or underflow."""
        squares = self.dot(x, x).real
        if _SAFE_SQUARES[0] < squares < _SAFE_SQUARES[1] or self.dtype.char in "fF":
            return math.sqrt(squares)
        scale = _RESCALE if squares < 1 else 1 / _RESCALE
        rescaled = self.empty()
        self.run(vector.scale_and_add, scale, x, 0.0, rescaled)
        return math.sqrt(self.dot(rescaled, rescaled).real) / scale


def _numeric(data: Any, name: str) -> tuple[Array, DType]:
    array = as_ndarray(data, name)
    return array, value_dtype(array.dtype, name)


def dot(x: Any, y: Any) -> Any:
    """Return the sum of `conj(x) * y` over arrays of one shape, summed in double precision."""
    (first, first_dtype), (second, second_dtype) = _numeric(x, "x"), _numeric(y, "y")
    if first.shape != second.shape:
        raise ValueError(f"x has shape {first.shape} and y has shape {second.shape}: expected one")
    dtype = np.promote_types(first_dtype, second_dtype)
    if dtype.kind not in "fc":
        return np.vdot(first, second)
    space = Space(first.size, accumulator_dtype(dtype))
    return dtype.type(space.dot(*(for_kernel(a, space.dtype).ravel() for a in (first, second))))


def norm(x: Any) -> Any:
    """Return the 2-norm of all of `x`, without needless overflow or underflow."""
    array, dtype = _numeric(x, "x")
    dtype = dtype if dtype.kind in "fc" else np.dtype(float)
    space = Space(array.size, accumulator_dtype(dtype))
    return np.finfo(dtype).dtype.type(space.norm(for_kernel(array, space.dtype).ravel()))


def axpby(a: Any, x: Any, b: Any, y: Any) -> Any:
    """Set `y = a * x + b * y` and return `y`, which is not read if `b` is 0."""
    a, b, (source, dtype) = checked_scalar(a, "a"), checked_scalar(b, "b"), _numeric(x, "x")
    target = writable_output(y, "y")
    dtype = np.result_type(scaled(a, np.empty(0, dtype)), value_dtype(target.dtype, "y"))
    if b != 0:
        dtype = scaled(b, np.empty(0, dtype)).dtype
    checked_output(target, source.shape, dtype, "y")
    if target.dtype == dtype and dtype.char in "fdFD" and target.flags.carray:
        source = for_kernel(source, dtype)
        source = gathered(source) if np.may_share_memory(source, target) else source
        a, b = kernel_scalars(dtype, a, b)
        tasks = tasks_for(target.size // _ITEMS_PER_WORK)
        vector.scale_and_add(tasks, a, source.ravel(), b, target.ravel())
    else:
        result = scaled(a, source.astype(dtype))
        assign(target, np.asarray(result if b == 0 else result + scaled(b, target)))
    return y
