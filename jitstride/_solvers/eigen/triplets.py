"""From right singular vectors to checked triplets `A v = s u`, `A^H u = s v`.

Lanczos on `A^H A` resolves `s ** 2` only to `eps * norm(A) ** 2`. So the values are taken from
`A v`, and the smallest triplets can be refined by Newton's method, which restores their residuals
to `eps * norm(A)`. Each triplet is judged at its own scale as in `own_scale.py`, with the sizes of
the columns for `A^H u - s v`, and those of the rows for `A v - s u`.
"""

from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from jitstride._dtypes import DType
from jitstride._entries import values as ufuncs
from jitstride._kernels import Array, vector
from jitstride._memory.fresh import new_array
from jitstride._operators import tall
from jitstride._operators.operator import Operator
from jitstride._operators.space import Space
from jitstride._passes import copy_into, gathered
from jitstride._runtime.lazy import on_demand
from jitstride._solvers.common.convergence import rounding_floor
from jitstride._solvers.common.noise import Noise
from jitstride._solvers.common.row_sizes import FilledSizes, inverted, weighted_norm
from jitstride._solvers.eigen.own_scale import Accuracy
from jitstride._solvers.krylov.basis import Basis
from jitstride._solvers.linear.cg import cg

_ZERO = 16  # times eps and the terms of `A v`
_NEWTON_STEPS, _NEWTON_GAIN = 2, 1e-8
_LEAST_STEPS = 100  # of conjugate gradients, in each of those


class Triplets(NamedTuple):
    """Descending values, their vectors as columns, and what the check has found of each."""

    u: Array
    values: Array
    v: Array
    residuals: Array
    is_accurate: Array


class _Side:
    """The left or the right vectors' space, with the operator that maps the other side into it."""

    def __init__(self, operator: Operator, dtype: DType) -> None:
        self.operator, self.space = operator, Space(operator.shape[0], dtype)

    @on_demand
    def lines(self) -> FilledSizes:
        """The sizes of the rows of A for the left side, and of its columns for the right."""
        return FilledSizes.of(self.operator, self.space)

    def images(self, block: Array) -> Array:
        """Return the product with a block of the other side's vectors."""
        result = new_array((self.space.size, block.shape[1]), block.dtype)
        self.operator.apply_block(block, result, 1.0, 0.0)
        return result

    def column(self, block: Array, index: int) -> Array:
        """Return a contiguous copy of one vector."""
        copy_into(result := self.space.empty(), block[:, index])
        return result

    def terms(self, x: Array) -> float:
        """Return the size of the terms in the product of the other side's operator with x."""
        return weighted_norm(self.space, self.lines.sizes, x)

    def error(self, value: float, x: Array, r: Array) -> float:
        """Return the error in a value that a residual on this side implies, to first order."""
        sizes = ufuncs.apply(np.add, self.lines.sizes, float(value))
        length = weighted_norm(self.space, sizes, x)
        return weighted_norm(self.space, inverted(self.space, sizes), r) * length


class Decomposition:
    """Of a `forward` operator A that is not wide, whose adjoint is `backward`."""

    def __init__(
        self, forward: Operator, backward: Operator, dtype: DType, accuracy: Accuracy, noise: Noise
    ) -> None:
        self.left, self.right = _Side(forward, dtype), _Side(backward, dtype)
        self._accuracy, self._noise, self._eps = accuracy, noise, float(np.finfo(dtype).eps)

    def _orthonormalised(self, side: _Side, block: Array) -> tuple[Array, Array]:
        """Return Gram-Schmidt's Q and the diagonal of R. Noise replaces a dependent column."""
        basis, lengths = Basis(side.space, k := block.shape[1], k), np.zeros(k)
        copy_into(basis.rows(0, k), block.T)
        for i in range(k):
            lengths[i] = basis.normalise(basis[i], i)
            if not lengths[i]:
                basis.normalise(self._noise.fill(basis[i]), i)
        return gathered(basis.rows(0, k).T), lengths

    def from_right_vectors(self, v: Array, norm: float, products: int, are_least: bool) -> Triplets:
        """Return the triplets of vectors that descend in value, given about the norm of A."""
        u, values = self._orthonormalised(self.left, images := self.left.images(v))
        return self._judged(u, values, v, images, norm, products, are_least)

    def _judged(
        self,
        u: Array,
        values: Array,
        v: Array,
        images: Array,
        norm: float,
        products: int,
        are_least: bool,
    ) -> Triplets:
        """Check triplets, given `images = A v`, which are overwritten.

        For the largest values `A v - s u` is not judged at its own scale. It lies along the left
        vectors of larger values, where it does no harm.
        """
        blocks = {self.left: (u, images), self.right: (v, self.right.images(u))}
        norms = {side: tall.residuals(r, values, x, r) ** 0.5 for side, (x, r) in blocks.items()}
        residuals, accuracy = np.maximum(*norms.values()), self._accuracy
        is_accurate = residuals <= (accuracy.tol + rounding_floor(accuracy.eps, products)) * norm
        for side in blocks if are_least else [self.right]:
            for i in np.flatnonzero(
                is_accurate & (norms[side] > accuracy.relative * values)
            ).tolist():
                vectors = {each: each.column(x, i) for each, (x, _) in blocks.items()}
                terms = min(each.terms(x) for each, x in vectors.items())
                error = side.error(values[i], vectors[side], side.column(blocks[side][1], i))
                is_accurate[i] = error <= accuracy.allowed(values[i], terms, products)
        return Triplets(u, values, v, residuals, is_accurate)

    def _newton_step(self, found: Array, value: float, u: Array, v: Array, most_steps: int) -> bool:
        """Correct a pair with `A v = value * u`, outside the span of all right vectors `found`.

        With P the projector off that span, solve `P (A^H A - value**2) P z = P A^H u`. Then
        `u - A z` and `v - value * z` satisfy both equations. The system is positive definite,
        as the least values have been projected out. Return False if `most_steps` did not solve it.
        """
        left, right, image = self.left, self.right, self.left.space.empty()

        def projected(x: Array) -> Array:
            tall.combine(found, -tall.gram(found, x[:, None]), x[:, None], adds=True)
            return x

        def product(x: Array) -> Array:
            left.operator.apply(projected(x), image, 1.0, 0.0)
            right.operator.apply(image, x, 1.0, -(value**2))
            return projected(x)

        right.operator.apply(u, residual := right.space.empty(), 1.0, 0.0)
        system = SimpleNamespace(shape=(v.size, v.size), dtype=v.dtype, matvec=product)
        goal: dict[str, Any] = {
            "rtol": _NEWTON_GAIN,
            "atol": self._eps * right.terms(v),
            "maxiter": most_steps,
        }
        z, info = cg(system, projected(projected(residual)), **goal)
        projected(z)
        left.operator.apply(z, u, -1.0, 1.0)
        right.space.run(vector.scale_and_add, -value, z, 1.0, v)
        return info < most_steps

    def refined(self, v: Array, norm: float, products: int) -> Triplets | None:
        """Return better triplets from right vectors of the least values, unless Newton fails."""
        u, _ = self._orthonormalised(self.left, images := self.left.images(v))
        of_u, values, of_v = np.linalg.svd(tall.gram(u, images))  # Rayleigh-Ritz, on A itself
        tall.combine(u, of_u, u)
        tall.combine(v, of_v.conj().T, v := new_array(v.shape, v.dtype))
        corrected, most_steps = new_array(v.shape, v.dtype), _LEAST_STEPS + 4 * products
        for i, value in enumerate(values.tolist()):
            left, right = self.left.column(u, i), self.right.column(v, i)
            if value <= _ZERO * self._eps * self.right.terms(right):
                # `A v` is then only rounding errors. Noise has a share of the left null space.
                self._noise.fill(left)
                self.left.space.run(
                    vector.scale_and_add, 1 / self.left.space.norm(left), left, 0.0, left
                )
            for _ in range(_NEWTON_STEPS):
                if not self._newton_step(v, value, left, right, most_steps):
                    return None
            copy_into(u[:, i], left)
            copy_into(corrected[:, i], right)
        u, v = (
            self._orthonormalised(self.left, u)[0],
            self._orthonormalised(self.right, corrected)[0],
        )
        values = tall.squares(images := self.left.images(v)) ** 0.5
        return self._judged(u, values, v, images, norm, products, are_least=True)
