"""Vectors that are combined and projected on together, in one pass with one reduction."""

import numpy as np

from jitstride._copy.fresh import new_array
from jitstride._kernels import Array
from jitstride._kernels.basis import add_and_project
from jitstride._kernels.vector import BLOCK, scale_and_add
from jitstride._runtime.machine import require_memory
from jitstride._runtime.threads import tasks_for
from jitstride._solvers.vectors import Space

_GAP = 64  # items; vectors that lie a power of two apart would compete for the same cache sets
_ITEMS_PER_WORK = 4


class Basis:
    """Room for `capacity` vectors of a space. One takes up memory once it is first used."""

    def __init__(self, space: Space, capacity: int) -> None:
        self._space, self._blocks = space, -(-space.size // BLOCK)
        self._stride = (-(-space.size // _GAP) | 1) * _GAP
        self._vectors: list[Array] = []
        with space.partition.together():
            nbytes = capacity * self._stride * space.dtype.itemsize
            require_memory(nbytes, f"a basis of {capacity} vectors (see `restart`)")
            self._memory = new_array((capacity * self._stride,), space.dtype)
        self._sums = np.empty(capacity * self._blocks, space.scalar)

    def __getitem__(self, index: int) -> Array:
        """Return a vector that is in use, or the next one."""
        if index == len(self._vectors):
            vector = self._memory[index * self._stride :][: self._space.size]
            self._vectors.append(self._space.tracked(vector))
        return self._vectors[index]

    def scale(self, index: int, factor: float) -> None:
        """Multiply one vector by a number."""
        self._space.run(scale_and_add, factor, self[index], 0.0, self[index])

    def add_and_project(
        self, factors: Array, first: int, w: Array, onto: range = range(0)
    ) -> Array:
        """Add multiples of the vectors from `first` on to w, and return its dots with others."""
        sums = self._sums[: self._blocks * len(onto)].reshape(self._blocks, len(onto))
        tasks = tasks_for((1 + factors.size + len(onto)) * w.size // _ITEMS_PER_WORK)
        vectors = self._memory[first * self._stride :], self._memory[onto.start * self._stride :]
        add_and_project(tasks, vectors, self._stride, factors, w, sums)
        return self._space.partition.sum(np.einsum("ij->j", sums)) if onto else factors[:0]
