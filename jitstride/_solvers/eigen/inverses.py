"""The factorisations that `eigsh` takes from SciPy, for `sigma` and `M`."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from jitstride._dtypes import DType
from jitstride._entries.dense import from_dense
from jitstride._exchange.scipy import to_csc
from jitstride._interop.operators import as_operator
from jitstride._operators.foreign import Dense
from jitstride._operators.operator import Operator
from jitstride._operators.sparse import SparseOperator
from jitstride._optional import require
from jitstride._solvers.common.noise import Noise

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


def _as_csc(matrix: Operator, name: str, inverse: str, dtype: DType) -> Any:
    if not isinstance(matrix, SparseOperator | Dense):
        raise TypeError(f"{name} cannot be factorised, as it offers only products: give {inverse}")
    entries = from_dense(matrix.array, name) if isinstance(matrix, Dense) else matrix.entries()
    wide = entries.with_values(entries.values.astype("f4")) if entries.dtype == "f2" else entries
    return to_csc(wide).astype(dtype, copy=False)


def _factorised(matrix: Any) -> Operator | None:
    splu = require("scipy.sparse.linalg", "scipy").splu
    # Ordering `A + A.T` halves the fill, but only while the pivots stay on the diagonal.
    diagonal = matrix.diagonal().real
    is_dominant = (diagonal > 0).all() and (
        abs(matrix) @ np.ones(len(diagonal)) <= 4 * diagonal
    ).all()
    options = {
        "permc_spec": "MMD_AT_PLUS_A",
        "diag_pivot_thresh": 0.1,
        "options": {"SymmetricMode": True},
    }
    try:
        factors = splu(matrix, **options) if is_dominant else splu(matrix)
    except RuntimeError:
        return None
    return as_operator(factors, "the inverse", matrix.shape[0])


def mass_inverse(mass: Operator, dtype: DType) -> Operator:
    """Return the inverse of M."""
    if inverse := _factorised(_as_csc(mass, "M", "Minv", dtype)):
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
    a = _as_csc(matrix, "A", "OPinv", dtype)
    eye = require("scipy.sparse", "scipy").eye_array
    m = _as_csc(mass, "M", "OPinv", dtype) if mass else eye(a.shape[0], format="csc")
    in_a, in_m = (abs(c.data[c.data != 0]) if c.data.any() else np.ones(1) for c in (a, m))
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
