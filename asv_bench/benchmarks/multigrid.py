"""From a CSR matrix to a relative residual of 1e-8 by CG with multigrid, set-up included."""

import functools

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import reverse_cuthill_mckee

import jitstride as js

from . import applications
from .common import MATRICES, MissingLibrary, allocated_bytes, slowdown, unit, vector

_RTOL = 1e-8


def _anisotropic(entries):
    side = round((entries / 5) ** 0.5)
    line = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    return js.from_scipy(sp.kronsum(line, line / 100, "csr"))


_SCALAR = {
    "7-point": MATRICES["7-point"],
    "5-point, anisotropic": _anisotropic,
    "tetrahedra, heat": applications.heat,
    "quadratic triangles": applications.quadratic_heat,
}


class _Problem:
    params = ([2 * 10**4, 4 * 10**6], [*_SCALAR, "tetrahedra, elasticity"])
    param_names = ("entries", "problem")
    timeout = 900

    def setup(self, entries, name):
        make = _SCALAR.get(name)
        A, self.modes = (make(entries), None) if make else applications.solid_with_motions(entries)
        self.A = applications.with_32_bit_indices(A)
        self.b, self.block = vector(A.shape[0]), 1 if make else 3
        self.build = functools.partial(
            js.linalg.amg, self.A, near_nullspace=self.modes, block_size=self.block
        )
        self.solve(self.build())  # compiles

    def solve(self, M):
        _, info = js.linalg.cg(self.A, self.b, rtol=_RTOL, M=M, residuals=(history := []))
        if info:
            raise ArithmeticError(f"no convergence: info is {info}")
        return len(history)


class Multigrid(_Problem):
    def setup(self, entries, name):
        super().setup(entries, name)
        self.M = self.build()

    def time_set_up(self, *_):
        self.build()

    def time_solve(self, *_):
        self.solve(self.M)

    @unit("steps")
    def track_steps(self, *_):
        return self.solve(self.M)

    @unit("steps")
    def track_steps_with_jacobi(self, *_):
        return self.solve("jacobi")

    @unit("times Jacobi's speed")
    def track_speedup_over_jacobi(self, *_):
        return slowdown(lambda: self.solve("jacobi"), lambda: self.solve(self.build()), rounds=3)

    @unit("times the CSR")
    def track_memory_of_set_up(self, *_):
        return allocated_bytes(self.build) / self.A.nbytes


class MultigridBesidePyamg(_Problem):
    """PyAMG runs its smoothed aggregation with default settings, and gets the same modes."""

    def setup(self, entries, name):
        try:
            from pyamg import smoothed_aggregation_solver
        except ImportError:
            raise MissingLibrary from None
        super().setup(entries, name)
        self.their_build = smoothed_aggregation_solver

    def theirs(self):
        A, history = sp.csr_matrix(self.A.to_scipy()), []
        np.random.seed(0)  # noqa: NPY002 (its estimates of the spectrum start from this state)
        levels = self.their_build(A.tobsr((3, 3)) if self.block == 3 else A, self.modes)
        levels.solve(self.b, tol=_RTOL, accel="cg", maxiter=1000, residuals=history)
        return len(history) - 1

    @unit("times PyAMG's speed")
    def track_speedup(self, *_):
        """Target: 4 on average when large, and 2.5 at least."""
        return slowdown(self.theirs, lambda: self.solve(self.build()), rounds=3)

    @unit("steps")
    def track_steps_of_pyamg(self, *_):
        return self.theirs()


class SteppingBesideRenumbered:
    """Ten implicit steps on a refined mesh, beside the same after SciPy's reverse Cuthill-McKee."""

    params, param_names = ([10**5, 2 * 10**6], ["amg", "jacobi"]), ("entries", "M")
    timeout = 900

    def setup(self, entries, _):
        self.matrix = applications.refined_heat(entries).to_scipy()

    @staticmethod
    def steps(matrix, name):
        A, u = js.from_scipy(matrix), np.ones(matrix.shape[0])
        M, op = js.linalg.amg(A) if name == "amg" else name, A.optimize(symmetric=True)
        for _ in range(10):
            u, info = js.linalg.cg(op, u / u.max(), rtol=_RTOL, M=M)
            if info:
                raise ArithmeticError(f"no convergence: info is {info}")

    @unit("times the speed after renumbering")
    def track_speedup(self, _, name):
        """Target: 0.85. At 1, a user gains nothing by renumbering first."""

        def renumbered():
            order = reverse_cuthill_mckee(sp.csr_matrix(self.matrix), True)
            self.steps(self.matrix[order][:, order], name)

        return slowdown(renumbered, lambda: self.steps(self.matrix, name), rounds=3)
