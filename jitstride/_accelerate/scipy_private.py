"""Every private name of SciPy's that we depend on, and the route that serves each.

They have been the same from SciPy 1.15 on. `Hook.original` checks one before it is replaced.
"""

import inspect
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jitstride._accelerate import matrices, solvers
from jitstride._accelerate.operands import DeclinedError
from jitstride._kernels import Csr

_BOTH = "scipy.sparse._compressed", "_cs_matrix"  # the base of CSR and CSC
_CSR, _CSC = ("scipy.sparse._csr", "_csr_base"), ("scipy.sparse._csc", "_csc_base")
_COO = "scipy.sparse._coo", "_coo_base"
_SUPERLU = "scipy.sparse.linalg._dsolve.linsolve", "_superlu"
_SIGNS = {"_plus_": "+", "_minus_": "-", "_elmul_": "*"}
_DEFAULT_ORDER = "COLAMD", 3
_SPEED_ONLY = "PanelSize", "Relax"


class Hook(NamedTuple):
    """One function of SciPy's."""

    name: str  # in the report
    owner: tuple[str, str]  # a module, and the class or the extension in it
    attribute: str
    parameters: str  # as we know them; for a method, without `self`
    route: Callable[..., Any]
    least_entries: int  # from which the route gains

    @property
    def is_method(self) -> bool:
        """Whether its first argument is a matrix. Otherwise its second is the number of entries."""
        return self.owner != _SUPERLU

    def holder(self) -> Any:
        """Return what has the attribute, or None."""
        return getattr(sys.modules.get(self.owner[0]), self.owner[1], None)

    def original(self) -> Callable[..., Any] | None:
        """Return SciPy's function, unless it is missing or has other parameters."""
        found = getattr(self.holder(), "__dict__", {}).get(self.attribute)
        if (
            not self.is_method
        ):  # a built-in function has no signature, but the route checks each call
            return found if callable(found) else None
        is_known = (
            inspect.isfunction(found)
            and list(inspect.signature(found).parameters)[1:] == self.parameters.split()
        )
        return found if is_known else None


def _binopt(matrix: Any, other: Any, op: str) -> Any:
    return matrices.combined(matrix, other, _SIGNS.get(op))


def _compress(matrix: Any, swap: Any, copy: bool = False) -> Any:
    # SciPy's keeps duplicates, but all its callers sum them next.
    values, indices, indptr = matrices.compressed(matrix, swap((False, True))[0])
    return indptr, indices, values, matrix.shape


def _tocsc(matrix: Any, copy: bool = False) -> Any:
    return matrices.other_format(matrix, matrix._csc_container)


def _tocsr(matrix: Any, copy: bool = False) -> Any:
    return matrices.other_format(matrix, matrix._csr_container)


def _wants_own_pivots(options: dict[str, Any]) -> bool:
    """Return whether the options bear on the factors that a program sees. Decline all stronger
    ones."""
    given = {name: value for name, value in options.items() if value is not None}
    threshold = given.pop("DiagPivotThresh", 1)
    for name, value in given.items():
        is_hint = name in _SPEED_ONLY and type(value) is int
        if not is_hint and not (name == "ColPerm" and value in _DEFAULT_ORDER):
            raise DeclinedError(f"the option {name}")
    if not (np.ndim(threshold) == 0 and np.isrealobj(threshold) and threshold >= 0):
        raise DeclinedError("the option DiagPivotThresh")
    return bool(threshold != 1)


def _gssv(
    size: int, nnz: int, data: Any, indices: Any, indptr: Any, b: Any, is_csc: int, options: Any
) -> Any:
    _wants_own_pivots(options)
    return solvers.solve(Csr(indptr, indices, data), bool(is_csc), b), 0


def _gstrf(size: int, nnz: int, data: Any, indices: Any, indptr: Any, **given: Any) -> Any:
    if given["ilu"]:
        raise DeclinedError("an incomplete factorisation")
    wants_own_pivots = _wants_own_pivots(given["options"])
    superlu = getattr(sys.modules[_SUPERLU[0]], _SUPERLU[1])
    original = inspect.unwrap(superlu.gstrf)

    def theirs(arrays: Csr) -> Any:
        return original(size, arrays.cols.size, *arrays[::-1], **given)

    scipys = solvers.Scipys(superlu.SuperLU, given["csc_construct_func"], theirs, wants_own_pivots)
    return solvers.SuperLU(Csr(indptr, indices, data), scipys)


HOOKS = (
    Hook("matrix @ vector", _BOTH, "_matmul_vector", "other", matrices.times_dense, 400_000),
    Hook("matrix @ block", _BOTH, "_matmul_multivector", "other", matrices.times_dense, 200_000),
    Hook("COO @ vector", _COO, "_matmul_vector", "other", matrices.times_dense, 500_000),
    Hook("COO @ block", _COO, "_matmul_multivector", "other", matrices.times_dense, 100_000),
    Hook("matrix @ matrix", _BOTH, "_matmul_sparse", "other", matrices.times_sparse, 80_000),
    Hook("+, - and multiply", _BOTH, "_binopt", "other op", _binopt, 200_000),
    Hook("COO to CSR or CSC", _COO, "_coo_to_compressed", "swap copy", _compress, 100_000),
    Hook("CSR to CSC", _CSR, "tocsc", "copy", _tocsc, 200_000),
    Hook("CSC to CSR", _CSC, "tocsr", "copy", _tocsr, 200_000),
    Hook("sort_indices", _BOTH, "sort_indices", "", matrices.sort_in_place, 30_000),
    Hook("sum_duplicates of COO", _COO, "sum_duplicates", "", matrices.sum_triplets, 3_000),
    Hook("picking stored lines", _BOTH, "_major_index_fancy", "idx", matrices.pick_lines, 600_000),
    Hook("picking across lines", _BOTH, "_minor_index_fancy", "idx", matrices.pick_across, 60_000),
    Hook("sum", _BOTH, "_minor_reduce", "ufunc data", matrices.line_sums, 250_000),
    Hook("toarray", _BOTH, "toarray", "order out", matrices.to_array, 100_000),
    Hook("toarray of COO", _COO, "toarray", "order out", matrices.to_array, 100_000),
    Hook("spsolve", _SUPERLU, "gssv", "", _gssv, 4_000),
    Hook("splu", _SUPERLU, "gstrf", "", _gstrf, 4_000),
)
# The hooks of each are set once it has been imported.
PACKAGES = {
    "scipy.sparse": [hook for hook in HOOKS if hook.is_method],
    "scipy.sparse.linalg": [hook for hook in HOOKS if not hook.is_method],
}
