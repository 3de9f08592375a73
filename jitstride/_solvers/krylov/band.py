"""The Arnoldi factorisation as eigensolvers need it.

Converged eigenvectors can be *locked* at the head of the basis. Several start vectors can advance
together, so that the products are with a block, which makes H banded. Where the Krylov space
becomes invariant, a random vector continues it.
"""

import math

import numpy as np

from jitstride._kernels import Array
from jitstride._memory.fresh import new_array
from jitstride._operators.operator import Operator
from jitstride._passes import copy_into
from jitstride._runtime.scratch import scratch
from jitstride._solvers.common.noise import Noise
from jitstride._solvers.krylov.arnoldi import Arnoldi
from jitstride._solvers.krylov.basis import Basis

_LOCKED_OVERLAP = 8  # times eps
_NOT_FINITE = "a product with the matrix holds NaN or infinity"


class BandArnoldi(Arnoldi):
    """Takes `width` steps at once, in a space of `dimension`. Only a width of 1 can fill that
    space."""

    def __init__(self, basis: Basis, width: int, dimension: int) -> None:
        super().__init__(basis)
        self.width, self.dimension = width, dimension

    def lock(self, kept: Array, values: Array) -> None:
        """Keep just `Q @ kept`, as exact eigenvectors of some values. `seed` must follow."""
        self._rotate(kept)
        self._columns = [[0.0] * j + [value] for j, value in enumerate(values.tolist())]
        # A product magnifies any overlap with a locked vector by its value, which may be huge.
        tight, loose = _LOCKED_OVERLAP * self._eps, math.sqrt(self._eps)
        self._slacks = (0.0, tight, tight, loose) if values.size else (loose,) * 3

    def forget(self, count: int) -> None:
        """Keep only the first of the vectors that were just locked."""
        del self._columns[count:]

    def _takes_in(self, index: int) -> bool:
        """Orthogonalise a new start vector, and return whether more than rounding errors is left of
        it."""
        column = self._orthogonalised(self.basis[index], index)
        return bool(column[-1] > self._eps**0.75 * math.hypot(*map(abs, column)))

    def seed(self, noise: Noise, start: Array | None = None, again: bool = False) -> bool:
        """Begin a Krylov space beside the locked vectors, if there is room for one."""
        for i, vector in enumerate(self.basis.rows(self.steps, self.width)):
            if i or start is None:
                noise.fill(vector, again and not i)
            else:
                self.space.copy(start, vector)
        return all(self._takes_in(self.steps + i) for i in range(self.width))

    def span_whole(self, operator: Operator) -> None:
        """Take the unit vectors for Q, so that H is the matrix itself. No step can follow."""
        size = self.dimension
        units, images = self.basis.rows(0, size + 1), np.zeros((size, size), self.space.dtype)
        units[...] = np.eye(size + 1, size)
        for index, image in enumerate(images):
            operator.apply(self.basis[index], image, 1.0, 0.0)
        if not np.isfinite(images).all():
            raise ValueError(_NOT_FINITE)
        self._reset(size + 1)
        self._columns = list(images / 2 + images.conj().T / 2)

    def advance(self, operator: Operator, noise: Noise) -> bool:
        """Take the next steps, and return whether any can follow."""
        first, width, is_open = self.steps, self.width, True
        if width == 1:
            product = self.basis[first + 1]  # before the other, which it may move
            operator.apply(self.basis[first], product, 1.0, 0.0)
        else:
            sources, products = self.basis.rows(first, 2 * width).reshape(2, width, self.space.size)
            x, y = scratch(self, (2, self.space.size, width), self.space.dtype, new_array)
            copy_into(x, sources.T)
            operator.apply_block(x, y, 1.0, 0.0)
            copy_into(products, y.T)
        for index in range(first + width, first + 2 * width):
            self._columns.append(column := self._orthogonalised(self.basis[index], index))
            if not math.isfinite(column[-1]):
                raise ValueError(_NOT_FINITE)
            if index == self.dimension:
                column[-1], is_open = 0.0, False
            elif not column[-1]:
                noise.fill(self.basis[index])
                is_open = self._takes_in(index)
        return is_open
