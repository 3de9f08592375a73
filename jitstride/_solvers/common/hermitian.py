"""The checks that a matrix is finite and Hermitian."""

import math
from typing import NamedTuple

import numpy as np

from jitstride._entries import values
from jitstride._entries.convert import canonical_csr
from jitstride._entries.symmetry import Symmetry
from jitstride._kernels import Array, vector
from jitstride._operators.composed import Composed
from jitstride._operators.diagonal import Diagonal
from jitstride._operators.operator import Operator
from jitstride._operators.space import Space
from jitstride._operators.sparse import SparseOperator
from jitstride._solvers.common.noise import Noise
from jitstride._solvers.common.row_sizes import inverted, row_sizes

_ALWAYS_COMPARED = 200_000  # entries
_ROUNDING = 16  # times eps
_UNEVEN_FROM = 100  # the rows' arithmetic mean size, over their harmonic mean
_ONE_SAMPLE = 10  # how far one pair of random vectors may underestimate an asymmetry


class Hermitian(NamedTuple):
    """What the check of a matrix has measured."""

    size: float  # about the root mean square of the eigenvalues
    asymmetry: float  # the greatest `abs(A[i, j] - conj(A[j, i]))`, over the size of those rows


def finite_size(size: float, name: str) -> float:
    """Return the norm of a product with a finite vector, if that is finite."""
    if not math.isfinite(size):
        raise ValueError(f"{name} holds NaN or infinity, or its products overflow")
    return size


def _mismatch(matrix: Operator, space: Space, name: str, sizes: Array) -> tuple[float, float]:
    """Return `abs(u^H A v - (A u)^H v) / norm(A u)` for random u and v, and `norm(A u) / norm(u)`.

    Each item of `sizes` is raised to the magnitudes of both products there.
    """
    noise, image = Noise(partition=space.partition), space.empty()
    u, v = noise.fill(space.empty()), noise.fill(space.empty())
    length, forms = 0.0, []
    for right, left in (u, v), (v, u):
        matrix.apply(right, image, 1.0, 0.0)
        length = max(length, finite_size(space.norm(image), name))
        forms.append(space.dot(left, image))
        space.run(vector.keep_largest, image, sizes)
    return length and abs(forms[0] - forms[1].conjugate()) / length, length / space.norm(u)


def _are_uneven(space: Space, sizes: Array) -> bool:
    """Return whether some rows are so large that their rounding errors could hide the others."""
    roots, rows = values.apply(np.sqrt, sizes), sum(space.partition.gather(space.size))
    return space.norm(roots) * space.norm(inverted(space, roots)) > _UNEVEN_FROM**0.5 * rows


def equilibrated(matrix: Operator, space: Space, sizes: Array) -> Operator:
    """Return `D^-1/2 A D^-1/2` for `D = diag(sizes)`."""
    scaling = Diagonal(inverted(space, values.apply(np.sqrt, sizes)), space.partition)
    return Composed(scaling, matrix, scaling)


def checked_hermitian(
    matrix: Operator, space: Space, name: str, is_strict: bool = False
) -> Hermitian:
    """Raise a ValueError if a matrix holds NaN or is not Hermitian to rounding.

    Two products with random vectors are enough for a large matrix whose rows are of like size.
    Otherwise, or if `is_strict`, the entries are compared one by one, which costs ten products.
    An operator without entries is equilibrated and tested by products again.
    """
    eps, sizes = float(np.finfo(space.dtype).eps), space.zeros()
    mismatch, size = _mismatch(matrix, space, name, sizes)
    are_uneven = _are_uneven(space, sizes)
    if isinstance(matrix, SparseOperator):
        if is_strict or are_uneven or matrix.nnz < _ALWAYS_COMPARED or mismatch > _ROUNDING * eps:
            symmetry = Symmetry(canonical_csr(matrix.entries()), allows_rounding=True)
            if not symmetry.holds():
                raise ValueError(f"{name} must be symmetric or Hermitian. {symmetry.fault(name)}")
            return Hermitian(size, _ONE_SAMPLE * symmetry.worst())
        return Hermitian(size, _ONE_SAMPLE * mismatch)
    if are_uneven:
        scaled = equilibrated(matrix, space, row_sizes(matrix, space))
        mismatch = max(mismatch, _mismatch(scaled, space, name, sizes)[0])
    own_eps = float(np.finfo(matrix.dtype).eps) if matrix.dtype.kind in "fc" else 0.0
    if mismatch > math.sqrt(max(eps, own_eps)):
        raise ValueError(
            f"{name} must be symmetric or Hermitian. {name} is not symmetric: for random u and v, "
            f"u @ ({name} @ v) and ({name} @ u) @ v differ by {mismatch:.3g} of their size"
        )
    return Hermitian(size, min(_ONE_SAMPLE * mismatch, _ROUNDING * max(eps, own_eps) ** 0.75))
