"""The factorisations that `eigsh` makes, for `sigma` and `M`."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from jitstride._arrays import for_kernel
from jitstride._direct.inputs import entries_of, factorise
from jitstride._direct.survey import SingularError
from jitstride._dtypes import DType
from jitstride._entries import construct
from jitstride._entries.convert import canonical_csr
from jitstride._operators.operator import Operator
from jitstride._solvers.common.noise import Noise
from jitstride._sparse.matrices import matrix_sharing

# An inverse is mostly rounding errors if its shift is an eigenvalue to rounding. The shift is then
# moved by the least of these shares, of the terms that make that eigenvalue, that gives good pairs.
_NUDGE_SHARES = 1e-13, 1e-10, 1e-7
_FACTORISATIONS = 6  # at most, to find the size of those terms
_ROUNDING = 32 * 2.0**-52


class ShiftedInverse(NamedTuple):
    """The inverse of `A - shift * M`, and the rounding error of the eigenvalues near the shift."""

    operator: Operator
    shift: float
    rounding: float = 0.0


def _as_csr(matrix: Operator, name: str, option: str, dtype: DType) -> Any:
    entries = canonical_csr(entries_of(matrix, name, f"give {option}"))
    return matrix_sharing(entries.with_values(for_kernel(entries.values, dtype)))


def _factorised(matrix: Any) -> Operator | None:
    try:
        return factorise(matrix._entries)
    except SingularError:
        return None


def mass_inverse(mass: Operator, dtype: DType) -> Operator:
    """Return the inverse of M."""
    if inverse := _factorised(_as_csr(mass, "M", "Minv", dtype)):
        return inverse
    raise ValueError("M is singular: without sigma, it must be positive definite")


def _nearest_eigenvalue(inverse: Operator, a: Any, m: Any, sigma: float) -> tuple[float, float]:
    """Return about its distance from the shift, and the size of its terms, by inverse iteration."""
    y = Noise().fill(np.empty(a.shape[0], a.dtype))
    with np.errstate(all="ignore"):
        for _ in range(2):
            inverse.apply(x := m @ (y / abs(y).max()), y, 1.0, 0.0)
        x, y = x / abs(y).max(), y / abs(y).max()
        terms = abs(a) @ abs(y) + abs(sigma) * (abs(m) @ abs(y))
        weight = abs(m @ y).max()
        return abs(x).max() / weight, terms.max() / weight


def shifted_inverses(
    matrix: Operator, mass: Operator | None, sigma: float, dtype: DType, direction: int
) -> Iterator[ShiftedInverse]:
    """Yield inverses of `A - shift * M`, whose shifts lie ever further from sigma in a direction.

    The first shift is sigma itself, unless that is singular to rounding. Others follow only while
    the last shift was nearly singular.
    """
    a = _as_csr(matrix, "A", "OPinv", dtype)
    if mass:
        m = _as_csr(mass, "M", "OPinv", dtype)
    else:
        m = matrix_sharing(construct.from_diagonals({0: np.ones(1)}, a.shape, dtype))
    in_a, in_m = (abs(v[v != 0]) if v.any() else np.ones(1) for v in (a.values, m.values))
    softest, terms = in_a.min() / in_m.max(), abs(sigma) + np.median(in_a) / np.median(in_m)
    nudge, distance = 0.0, 0.0
    for share in _NUDGE_SHARES:
        if distance > share * terms:
            return
        nudge = share * terms if distance else 0.0
        for _ in range(_FACTORISATIONS):
            shift = sigma + direction * nudge
            inverse = _factorised(a - shift * m if shift else a)
            distance, own_terms = _nearest_eigenvalue(inverse, a, m, sigma) if inverse else (0, 0)
            if not inverse or not 0 < distance < np.inf:
                nudge, distance = max(1e3 * nudge, share * terms), 0.0
                continue
            terms = max(own_terms, softest)
            if distance > share * terms / 10 and nudge < 1e3 * share * terms:
                break
            nudge = share * terms
        if inverse and distance:
            yield ShiftedInverse(inverse, float(shift), _ROUNDING * terms)
