"""Vectors that are combined and projected on together, in one pass with one reduction."""

from collections.abc import Iterator

import numpy as np

from jitstride._copy import copy_into
from jitstride._copy.fresh import new_array
from jitstride._kernels import Array
from jitstride._kernels.basis import add_and_project
from jitstride._kernels.vector import BLOCK
from jitstride._runtime.machine import require_memory
from jitstride._runtime.threads import tasks_for
from jitstride._space import Space

_GAP = 64  # items; vectors that lie a power of two apart would compete for the same cache sets
_ITEMS_PER_WORK = 4
_FIRST_CAPACITY = 32


class Basis:
    """Up to `limit` vectors of a space, in one array that doubles as they come into use."""

    def __init__(self, space: Space, limit: int) -> None:
        self._space, self._limit, self._blocks = space, limit, -(-space.size // BLOCK)
        self._stride = (-(-space.size // _GAP) | 1) * _GAP
        self._memory = np.empty(0, space.dtype)
        self._vectors: list[Array] = []
        self._grow(min(limit, _FIRST_CAPACITY))

    def _grow(self, capacity: int) -> None:
        space, old, count = self._space, self._memory, len(self._vectors)
        with space.partition.together():
            nbytes = (count + capacity) * self._stride * space.dtype.itemsize
            require_memory(nbytes, f"a basis of {capacity} vectors (see `restart`)")
            self._memory = new_array((capacity * self._stride,), space.dtype)
        copy_into(self._memory[: old.size], old)
        self._sums = np.empty(capacity * self._blocks, space.scalar)
        self._vectors = [self._view(index) for index in range(count)]

    def _view(self, index: int) -> Array:
        return self._memory[index * self._stride :][: self._space.size]

    def __getitem__(self, index: int) -> Array:
        """Return a vector that is in use, or the next one. That may move all the others."""
        if index == len(self._vectors):
            if index * self._stride == self._memory.size:
                self._grow(min(self._limit, 2 * index))
            self._vectors.append(self._view(index))
        return self._vectors[index]

    def __iter__(self) -> Iterator[Array]:
        return iter(self._vectors)

    def add_and_project(
        self, factors: Array, first: int, w: Array, onto: range = range(0)
    ) -> Array:
        """Add multiples of the vectors from `first` on to w, and return its dots with others."""
        sums = self._sums[: self._blocks * len(onto)].reshape(self._blocks, len(onto))
        tasks = tasks_for((1 + factors.size + len(onto)) * w.size // _ITEMS_PER_WORK)
        vectors = self._memory[first * self._stride :], self._memory[onto.start * self._stride :]
        add_and_project(tasks, vectors, self._stride, factors, w, sums)
        return self._space.partition.sum(np.einsum("ij->j", sums)) if onto else factors[:0]
