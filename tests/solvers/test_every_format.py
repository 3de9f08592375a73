"""Every solver with every format, some of which keep an order of their own."""

import numpy as np
import pytest
import scipy.linalg

import jitstride as js
from format_builders import BUILDERS
from jitstride._formats.model import Profile
from jitstride._formats.snapshot import Snapshot
from jitstride._sparse.matrices import matrix_of
from jitstride._sparse.optimized import OptimizedOperator
from jitstride.linalg import bicgstab, cg, eigsh, expm_multiply, gmres, lobpcg, lsqr, minres, svds
from spectra import assert_eigenpairs, grid
from support import noise, shuffled

MESH = js.from_scipy(grid(12, 11)) + js.sparse.diags_array(1.0 + np.arange(132) % 5)


@pytest.mark.parametrize("name", BUILDERS)
def test_all_solvers(name):
    matrix = shuffled(MESH, 3) if "triangle" in name else MESH
    A = OptimizedOperator(Snapshot.of(BUILDERS[name](Profile(*matrix._entries))), name, matrix_of)
    assert bool(A._for_solver().renumbered()) == ("triangle" in name)
    dense, b, X = matrix.toarray(), noise(132), noise((132, 3))
    values = np.linalg.eigvalsh(dense)
    for solve in cg, minres, gmres, bicgstab:
        for M in None, "jacobi", "amg":
            x, info = solve(A, b, rtol=1e-13, M=M)
            assert info == 0 and np.allclose(dense @ x, b, atol=1e-10)
    np.testing.assert_allclose(dense @ lsqr(A, b, atol=1e-13, btol=1e-13)[0], b, atol=1e-9)
    for M in None, "jacobi", "amg":
        assert_eigenpairs(dense, lobpcg(A, X, M=M, tol=1e-9, largest=False), values[:3])
    assert_eigenpairs(dense @ dense, lobpcg(dense @ dense, X, A, tol=1e-9), values[:-4:-1], M=dense)
    assert_eigenpairs(dense, eigsh(A, 3, v0=b), values[-3:])
    assert_eigenpairs(dense, eigsh(A, 3, sigma=0), values[:3])
    assert_eigenpairs(dense @ dense, eigsh(dense @ dense, 3, A), values[-3:], M=dense)
    np.testing.assert_allclose(svds(A, 3)[1], values[-3:])
    for B in b, X:
        np.testing.assert_allclose(
            expm_multiply(A, B, t=-1), scipy.linalg.expm(-dense) @ B, atol=1e-13
        )
