"""A set of long vectors that are combined, or projected on, in one pass with one global
reduction."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from jitstride._kernels import Array, vector
from jitstride._kernels.basis import add_and_project
from jitstride._kernels.tall import Tall
from jitstride._kernels.vector import BLOCK
from jitstride._memory.fresh import new_array
from jitstride._operators.operator import Operator
from jitstride._operators.space import Space
from jitstride._operators.tall import block_columns, combine_columns
from jitstride._passes import copy_into
from jitstride._runtime.machine import require_memory
from jitstride._runtime.threads import tasks_for

_GAP = 64  # items; vectors that lie a power of two apart would compete for the same cache sets
_ITEMS_PER_WORK = 4
_FIRST_CAPACITY = 32
_FEW_BLOCKS = 16  # `einsum` starts later than `add.reduce`, but is faster on many short rows
_MAX_PASSES = 4
_ROUNDING = 1e-3  # in the cosine of a vector and its image
_CANCELLED = 100  # a vector's length by the sizes of a metric's rows, over that in the metric


class IndefiniteError(ValueError):
    """A matrix that must be positive definite has turned out not to be."""


class DegenerateMetric(Exception):
    """A vector lies almost wholly in the null space of a metric."""


class Metric(NamedTuple):
    """The matrix M of an inner product `x^H M y`.

    Given the `roots` of the sizes of its rows, a basis watches for `DegenerateMetric`.
    """

    operator: Operator
    roots: Array | None = None


class Basis:
    """Up to `limit` vectors of a space, in one array that doubles as they come into use."""

    def __init__(self, space: Space, limit: int, capacity: int = _FIRST_CAPACITY) -> None:
        self.space, self._limit, self._blocks = space, limit, -(-space.size // BLOCK)
        self._stride = (-(-space.size // _GAP) | 1) * _GAP
        self._memory = np.empty(0, space.dtype)
        self._vectors: list[Array] = []
        self._grow(min(limit, capacity))

    def _grow(self, capacity: int) -> None:
        space, old, count = self.space, self._memory, len(self._vectors)
        with space.partition.together():
            nbytes = (count + capacity) * self._stride * space.dtype.itemsize
            require_memory(nbytes, f"a basis of {capacity} vectors (see `restart` or `ncv`)")
            self._memory = new_array((capacity * self._stride,), space.dtype)
        if old.size:
            copy_into(self._memory[: old.size], old)
        self._vectors = [self._view(index) for index in range(count)]

    def _view(self, index: int) -> Array:
        return self._memory[index * self._stride :][: self.space.size]

    def __getitem__(self, index: int) -> Array:
        """Return a vector that is in use, or the next one. That may move all the others."""
        if index == len(self._vectors):
            if index * self._stride == self._memory.size:
                self._grow(min(self._limit, 2 * index))
            self._vectors.append(self._view(index))
        return self._vectors[index]

    def rows(self, first: int, count: int) -> Array:
        """Return vectors, which need not be in use yet, as the rows of a view."""
        for index in range(len(self._vectors), first + count):
            self[index]
        return self._memory.reshape(-1, self._stride)[first : first + count, : self.space.size]

    def _columns(self, count: int) -> Tall:
        return Tall(self._memory, 1, count, 0, 1, self._stride)

    def rotate(self, factors: Array) -> None:
        """Replace the first vectors by combinations, one for each column of `factors`."""
        source, target = map(self._columns, factors.shape)
        combine_columns(self.space.size, source, factors, target)

    def combine_into(self, factors: Array, block: Array) -> None:
        """Write such combinations to the columns of a block."""
        combine_columns(self.space.size, self._columns(len(factors)), factors, block_columns(block))

    def dot(self, x: Array, y: Array) -> Any:
        """Return the inner product in which the vectors are orthogonal."""
        return self.space.dot(x, y)

    def normalise(self, w: Array, count: int) -> float:
        """Make w orthonormal to the first `count` vectors, which are so themselves.

        Return the length that it had left, or 0 if that was only rounding errors.
        """
        eps = float(np.finfo(w.dtype).eps)
        length = first = math.sqrt(self.dot(w, w).real)
        for _ in range(_MAX_PASSES if count else 0):
            overlaps = self.add_and_project(np.empty(0, self.space.scalar), 0, w, range(count))
            self.add_and_project(-overlaps, 0, w)
            before, length = length, math.sqrt(self.dot(w, w).real)
            if 2 * length > before or length <= eps * first:
                break
        if not length > eps * first:
            return 0.0
        self.space.run(vector.scale_and_add, 1 / length, w, 0.0, w)
        return length

    def __iter__(self) -> Iterator[Array]:
        return iter(self._vectors)

    def add_and_project(
        self, factors: Array, first: int, w: Array, onto: range = range(0)
    ) -> Array:
        """Add multiples of the vectors from `first` on to w, and return its dots with others."""
        count, blocks, memory, stride = len(onto), self._blocks, self._memory, self._stride
        sums = np.empty((blocks, count), self.space.scalar)
        tasks = tasks_for((1 + factors.size + count) * w.size // _ITEMS_PER_WORK)
        vectors = memory[first * stride :], memory[onto.start * stride :]
        add_and_project(tasks, vectors, stride, factors, w, sums)
        if not count:
            return factors[:0]
        if blocks > _FEW_BLOCKS:
            return self.space.partition.sum(np.einsum("ij->j", sums))
        return self.space.partition.sum(sums[0] if blocks == 1 else np.add.reduce(sums))


class WeightedBasis(Basis):
    """The same, in the inner product of a metric."""

    def __init__(self, space: Space, limit: int, capacity: int, metric: Metric) -> None:
        super().__init__(space, limit, capacity)
        self._metric, self._image = metric, space.empty()

    def _checked_square(self, w: Array, square: float) -> float:
        """Return `w^H M w`, given its computed value, once `_image` holds `M w`."""
        space, roots = self.space, self._metric.roots
        if square < 0 and square < -_ROUNDING * space.norm(w) * space.norm(self._image):
            raise IndefiniteError("M must be positive definite, but v @ M @ v < 0 for a vector v")
        if roots is not None:
            space.run(vector.scale_rows, 1.0, roots, w, self._image)
            if _CANCELLED**2 * square < space.dot(self._image, self._image).real:
                raise DegenerateMetric
        return max(0.0, square)

    def dot(self, x: Array, y: Array) -> Any:
        self._metric.operator.apply(y, self._image, 1.0, 0.0)
        total = self.space.dot(x, self._image)
        return self._checked_square(x, total.real) if x is y else total

    def add_and_project(
        self, factors: Array, first: int, w: Array, onto: range = range(0)
    ) -> Array:
        if factors.size:
            super().add_and_project(factors, first, w)
        if not onto:
            return factors[:0]
        self._metric.operator.apply(w, self._image, 1.0, 0.0)
        dots = super().add_and_project(factors[:0], 0, self._image, onto)
        if self[onto[-1]] is w:
            dots[-1] = self._checked_square(w, dots[-1].real)
        return dots
