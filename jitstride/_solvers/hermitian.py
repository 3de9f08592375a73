"""What two products with random vectors show of a matrix: its size, any NaN, and asymmetry."""

import math

import numpy as np

from jitstride._entries.convert import canonical_csr
from jitstride._entries.symmetry import Symmetry
from jitstride._formats.operators import SparseOperator
from jitstride._operator import Operator
from jitstride._solvers.noise import Noise
from jitstride._space import Space

_ALWAYS_COMPARED = 200_000  # entries
_ROUNDING = 16  # times eps


def finite_size(size: float, name: str) -> float:
    """Return the norm of a product with a finite vector, if that is finite."""
    if not math.isfinite(size):
        raise ValueError(f"{name} holds NaN or infinity, or its products overflow")
    return size


def checked_hermitian(matrix: Operator, space: Space, name: str, is_strict: bool = False) -> float:
    """Return the root mean square of the eigenvalues, roughly, unless the matrix is not Hermitian.

    Entries are compared one by one, which costs ten products, where they are few, where the
    products raise a doubt, or if `is_strict`: huge entries could hide the rest from products.
    """
    noise, image = Noise(partition=space.partition), space.empty()
    u, v = noise.fill(space.empty()), noise.fill(space.empty())
    matrix.apply(u, image, 1.0, 0.0)
    length, forth = finite_size(space.norm(image), name), space.dot(v, image)
    matrix.apply(v, image, 1.0, 0.0)
    length = max(length, finite_size(space.norm(image), name))
    gap, eps = abs(space.dot(image, u) - forth), np.finfo(space.dtype).eps
    if isinstance(matrix, SparseOperator):
        if is_strict or matrix.nnz < _ALWAYS_COMPARED or not gap <= _ROUNDING * eps * length:
            try:
                Symmetry(canonical_csr(matrix.entries()), allows_rounding=True).require()
            except ValueError as error:
                raise ValueError(f"{name} must be symmetric or Hermitian, but {error}") from None
    elif not gap <= math.sqrt(max(eps, _precision(matrix))) * length:
        raise ValueError(
            f"{name} must be symmetric or Hermitian, but for two random vectors, "
            f"u @ ({name} @ v) and ({name} @ u) @ v differ by {gap:.3g}"
        )
    return length / space.norm(u)


def _precision(matrix: Operator) -> float:
    return float(np.finfo(matrix.dtype).eps) if matrix.dtype.kind in "fc" else 0.0
