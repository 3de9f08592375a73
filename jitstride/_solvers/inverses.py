"""The factorisations that `eigsh` takes from SciPy, for `sigma` and `M`."""

from typing import Any

import numpy as np

from jitstride._dtypes import DType
from jitstride._entries.dense import from_dense
from jitstride._exchange.scipy import to_csc
from jitstride._formats.operators import SparseOperator
from jitstride._interop.operators import Dense, as_operator
from jitstride._operator import Operator
from jitstride._optional import require
from jitstride._solvers.noise import Noise
from jitstride._space import Space

_NUDGES = 0, 1e-10, 1e-8, 1e-6  # of a typical entry, by which a shift avoids an eigenvalue
_MOST_GAIN = 1e11  # of an inverse, times a typical entry; beyond this it is mostly rounding errors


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


def shifted_inverse(
    matrix: Operator, mass: Operator | None, sigma: float, dtype: DType
) -> tuple[Operator, float]:
    """Return the inverse of `A - shift * M`, and that shift: sigma, or else a hair below it."""
    a = _as_csc(matrix, "A", "OPinv", dtype)
    eye = require("scipy.sparse", "scipy").eye_array
    m = _as_csc(mass, "M", "OPinv", dtype) if mass else eye(a.shape[0], format="csc")
    a_size, m_size = (np.median(abs(c.data[c.data != 0])) if c.data.any() else 1.0 for c in (a, m))
    space, size = Space(a.shape[0], dtype), max(a_size, abs(sigma) * m_size)
    most = _MOST_GAIN * space.norm(probe := Noise().fill(space.empty()))
    for nudge in _NUDGES:
        shift = sigma - nudge * size / m_size
        inverse = _factorised(a - shift * m if shift else a)
        if inverse and space.image_norm(inverse, probe) * size < (np.inf if nudge else most):
            return inverse, float(shift)
    raise ValueError(f"A - sigma * M is singular for sigma={sigma} and for all values near it")
