"""Vector operations, and fifty iterations of a solver."""

import functools

import scipy.sparse.linalg

import jitstride as js

from .common import ENTRIES, MATRICES, THREADS, _Call, vector


class Vectors(_Call):
    params = (ENTRIES, ["dot", "norm", "axpby"], ["f4", "f8", "c16"], THREADS)
    param_names = ("items", "operation", "dtype", "threads")

    def prepare(self, items, operation, dtype):
        x, y = vector(items, dtype), vector(items, dtype)
        arguments = {"dot": (x, y), "norm": (x,), "axpby": (2.0, x, 0.5, y)}[operation]
        return functools.partial(getattr(js.linalg, operation), *arguments)


class Solve(_Call):
    params = (
        [10**4, 6 * 10**6],
        ["cg", "bicgstab"],
        ["jitstride", "SciPy", "SciPy on a CSRTensor"],
    )
    param_names = ("entries", "method", "library")

    def prepare(self, entries, method, library):
        matrix = MATRICES["7-point"](entries)
        solve = getattr(js.linalg if library == "jitstride" else scipy.sparse.linalg, method)
        operator, b = matrix.to_scipy() if library == "SciPy" else matrix, vector(matrix.shape[0])
        return functools.partial(solve, operator, b, rtol=0, maxiter=50)
