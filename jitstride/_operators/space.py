"""A vector space: dots, norms and fused updates, with the same bits for every thread count."""

import math
from typing import Any

import numpy as np

from jitstride._dtypes import RESCALE, SAFE_SQUARES, DType
from jitstride._kernels import Array, vector
from jitstride._memory.fresh import empty
from jitstride._operators.operator import Operator, Partition
from jitstride._passes.vectors import total_of, vector_tasks
from jitstride._runtime.jit import kernel
from jitstride._runtime.scratch import scratch


class Space:
    """Operations on this process's parts of contiguous vectors of one float or complex dtype."""

    def __init__(self, size: int, dtype: DType, partition: Partition = Operator.partition) -> None:
        self.size, self.dtype, self.partition = size, dtype, partition
        self.scalar = complex if dtype.kind == "c" else float
        self._sums = np.empty(-(-size // vector.BLOCK), self.scalar)
        self._tasks = vector_tasks(size)

    def _add_up(self) -> Any:
        return (
            total_of(self._sums) if self.partition.processes == 1 else self._add_up_across_ranks()
        )

    def empty(self) -> Array:
        """Return a new, uninitialised vector."""
        return empty(self.size, self.dtype)

    def zeros(self) -> Array:
        """Return a new vector of zeros."""
        return np.zeros(self.size, self.dtype)

    def copy(self, x: Array, out: Array | None = None) -> Array:
        """Return another vector, by default a new one, with the same items."""
        self.run(vector.scale_and_add, 1.0, x, 0.0, out := self.empty() if out is None else out)
        return out

    def run(self, operation: kernel, *arguments: Any) -> None:
        """Run a kernel over whole vectors."""
        operation(self._tasks, *arguments)

    def _add_up_across_ranks(self) -> Any:
        return self.partition.sum(np.array([total_of(self._sums)], self.scalar)).item()

    def reduce(self, operation: kernel, *arguments: Any) -> Any:
        """Run a kernel of `_kernels/vector.py` that reduces something, and return the global
        total."""
        operation(self._tasks, *arguments, self._sums)
        return self._add_up()

    def apply_dot(self, operator: Operator, x: Array, y: Array) -> Any:
        """Set `y = A x`, and return the sum of `conj(x) * y`."""
        operator.apply_dot(x, y, self._tasks, self._sums)
        return self._add_up()

    def dot(self, x: Array, y: Array) -> Any:
        """Return the sum of `conj(x) * y`."""
        vector.block_dots(self._tasks, x, y, self._sums)
        return self._add_up()

    def norm(self, x: Array, squares: float | None = None) -> float:
        """Return the 2-norm, also where the `squares`, which may be known, leave the range."""
        squares = self.dot(x, x).real if squares is None else squares
        if SAFE_SQUARES[0] < squares < SAFE_SQUARES[1] or self.dtype.char in "fF":
            return math.sqrt(squares)
        scale = RESCALE if squares < 1 else 1 / RESCALE
        rescaled = scratch("rescaled", self.size, self.dtype)
        self.run(vector.scale_and_add, scale, x, 0.0, rescaled)
        return math.sqrt(self.dot(rescaled, rescaled).real) / scale

    def image_norm(self, operator: Operator, x: Array) -> float:
        """Return the norm of `A x`."""
        operator.apply(x, image := self.empty(), 1.0, 0.0)
        return self.norm(image)
