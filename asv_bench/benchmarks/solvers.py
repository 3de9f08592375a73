"""Vector operations, sixty steps of each solver, and solves long enough to repay renumbering."""

import functools

import scipy.sparse.linalg

import jitstride as js

from .applications import application, quadratic_heat, regular_quadratic_heat, with_32_bit_indices
from .common import ENTRIES, MATRICES, THREADS, _Call, slowdown, unit, vector

_METHODS = ["cg", "bicgstab", "gmres", "minres"]
_MESHES = {"disc": quadratic_heat, "regular": regular_quadratic_heat}


class Vectors(_Call):
    params = (ENTRIES, ["dot", "norm", "axpby"], ["f4", "f8", "c16"], THREADS)
    param_names = ("items", "operation", "dtype", "threads")

    def prepare(self, items, operation, dtype):
        x, y = vector(items, dtype), vector(items, dtype)
        arguments = {"dot": (x, y), "norm": (x,), "axpby": (2.0, x, 0.5, y)}[operation]
        return functools.partial(getattr(js.linalg, operation), *arguments)


def _steps(module, method, matrix, count=60):
    limit, b = count // 20 if method == "gmres" else count, vector(matrix.shape[0])
    return functools.partial(getattr(module, method), matrix, b, rtol=0, maxiter=limit)


class Solve(_Call):
    params = (
        [10**4, 6 * 10**6],
        _METHODS,
        ["jitstride", "SciPy", "SciPy on a CSRTensor"],
    )
    param_names = ("entries", "method", "library")

    def prepare(self, entries, method, library):
        matrix = MATRICES["7-point"](entries)
        module = js.linalg if library == "jitstride" else scipy.sparse.linalg
        return _steps(module, method, matrix.to_scipy() if library == "SciPy" else matrix)


class SolveBesideScipy:
    params, param_names, timeout = ([2 * 10**4, 6 * 10**6], _METHODS), ("entries", "method"), 600

    @unit("times SciPy's speed")
    def track_speedup(self, entries, method):
        """On a matrix that suits the method. Target when large: 2.5 on average, 1.8 at least."""
        is_general = method in ("bicgstab", "gmres")
        matrix = application("triangles, transport" if is_general else "tetrahedra, heat", entries)
        theirs = _steps(scipy.sparse.linalg, method, matrix.to_scipy())
        return slowdown(theirs, _steps(js.linalg, method, matrix), rounds=3)


class LongSolveBesideScipy:
    params, param_names, timeout = (
        ([2 * 10**4, 6 * 10**6], ["cg", "minres"], list(_MESHES)),
        ("entries", "method", "mesh"),
        600,
    )

    @unit("times SciPy's speed")
    def track_speedup(self, entries, method, mesh):
        """300 steps on quadratic elements, whose unknowns come by kind and not by place."""
        matrix = with_32_bit_indices(_MESHES[mesh](entries))
        theirs = _steps(scipy.sparse.linalg, method, matrix.to_scipy(), 300)
        return slowdown(theirs, _steps(js.linalg, method, matrix, 300), rounds=3)
