"""Direct solves, beside SciPy's SuperLU and MKL's PARDISO."""

import scipy.sparse as sp
import scipy.sparse.linalg as sla

import jitstride as js

from . import applications, mkl
from .common import MATRICES, MissingLibrary, allocated_bytes, slowdown, unit, vector
from .scaling import speedup_on_32_threads


def _plane(entries):
    side = round((entries / 5) ** 0.5)
    line = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    return js.from_scipy(sp.kronsum(line, line, "csr"))


_DEFINITE = {
    "5-point": _plane,
    "7-point": lambda entries: MATRICES["7-point"](entries // 4),
    "quadratic triangles": applications.quadratic_heat,
    "tetrahedra, elasticity": applications.solid,
}
_GENERAL = {"triangles, transport": applications.transport}


class _System:
    params = ([5000, 10**6], [*_DEFINITE, *_GENERAL])
    param_names = ("entries", "problem")
    timeout = 900

    def setup(self, entries, name):
        self.A = applications.with_32_bit_indices((_DEFINITE | _GENERAL)[name](entries))
        self.b, self.block = vector(self.A.shape[0]), vector((self.A.shape[0], 16))
        self.F = js.linalg.splu(self.A)

    def spsolve(self):
        js.linalg.spsolve(self.A, self.b)

    def refactor(self):
        self.F.refactor(self.A).solve(self.b)


class Direct(_System):
    def time_spsolve(self, *_):
        self.spsolve()

    def time_refactor_and_solve(self, *_):
        self.refactor()

    def time_solve(self, *_):
        self.F.solve(self.b)

    def time_solve_16_columns(self, *_):
        self.F.solve(self.block)

    @unit("entries")
    def track_fill(self, *_):
        return self.F.nnz

    @unit("times the result")
    def track_peak_memory(self, *_):
        """Target: under 2 in three dimensions."""
        return allocated_bytes(lambda: js.linalg.splu(self.A)) / self.F.nbytes

    @unit("times SuperLU's speed")
    def track_speedup_over_superlu(self, *_):
        """Target: 18 on average when large, and 2 when small."""
        by_column = self.A.tocsc()
        return slowdown(lambda: sla.spsolve(by_column, self.b), self.spsolve, rounds=3)

    @unit("times one thread's speed")
    def track_spsolve_on_32_threads(self, *_):
        """Modelled, as in `scaling.py`."""
        return speedup_on_32_threads(self.spsolve)

    @unit("times one thread's speed")
    def track_refactor_on_32_threads(self, *_):
        return speedup_on_32_threads(self.refactor)


class DirectBesidePardiso(_System):
    """PARDISO is told whether the matrix is definite, and we are not."""

    def setup(self, entries, name):
        super().setup(entries, name)
        try:
            self.theirs = mkl.Pardiso(self.A, name in _DEFINITE)
        except ImportError:
            raise MissingLibrary from None
        x = self.theirs.solve_afresh(self.b)
        if js.linalg.norm(x - self.F.solve(self.b)) > 1e-3 * js.linalg.norm(x):
            raise ArithmeticError("the two solutions differ")

    @unit("times PARDISO's speed")
    def track_spsolve(self, *_):
        """Target: 2 on average when large."""
        return slowdown(lambda: self.theirs.solve_afresh(self.b), self.spsolve)

    @unit("times PARDISO's speed")
    def track_refactor(self, *_):
        """Target: likewise."""
        return slowdown(lambda: self.theirs.refactor_and_solve(self.b), self.refactor)

    @unit("times PARDISO's speed")
    def track_solve(self, *_):
        return slowdown(lambda: self.theirs.solve(self.b), lambda: self.F.solve(self.b))

    @unit("times PARDISO's speed")
    def track_solve_16_columns(self, *_):
        return slowdown(lambda: self.theirs.solve(self.block), lambda: self.F.solve(self.block))


class DirectBesideMultigrid:
    """Where factorising stops being quicker than `cg` with `amg`, to a relative residual of
    1e-8."""

    params = ([10**3, 10**4, 10**5, 350_000], [2, 3])
    param_names = ("unknowns", "dimensions")

    def setup(self, unknowns, dimensions):
        side = round(unknowns ** (1 / dimensions))
        line = js.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
        plane = js.sparse.kronsum(line, line)
        self.A = plane if dimensions == 2 else js.sparse.kronsum(plane, line)
        self.b = vector(self.A.shape[0])

    def cg(self, M):
        return lambda: js.linalg.cg(self.A, self.b, rtol=1e-8, M=M)

    @unit("times multigrid's speed")
    def track_first_solve(self, *_):
        return slowdown(self.cg("amg"), lambda: js.linalg.spsolve(self.A, self.b), rounds=3)

    @unit("times multigrid's speed")
    def track_later_solve(self, *_):
        F = js.linalg.splu(self.A)
        return slowdown(self.cg(js.linalg.amg(self.A)), lambda: F.solve(self.b))
