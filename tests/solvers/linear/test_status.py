"""`info` tells the truth about the x that is returned, for any kind of operator."""

import itertools

import numpy as np
import pytest
import scipy.sparse as sp

import jitstride as js
from support import noise

pytestmark = pytest.mark.parametrize(
    "solve", [js.linalg.cg, js.linalg.bicgstab, js.linalg.gmres, js.linalg.minres]
)


@pytest.mark.parametrize(("dtype", "extreme"), [("f4", 1e30), ("f8", 1e300)])
@pytest.mark.parametrize("M", [None, "jacobi"])
def test_success_holds_for_the_returned_x(solve, dtype, extreme, M):
    scales = [extreme**power for power in (-1, -2 / 3, 0, 2 / 3, 1)]
    for a, size in itertools.product(scales, scales):
        diagonal, b = (a * np.arange(1, 4)).astype(dtype), np.full(3, size, dtype)
        x, info = solve(js.sparse.diags_array(diagonal), b, rtol=1e-4, M=M)
        with np.errstate(all="ignore"):  # the solution may underflow or overflow
            fits = np.allclose(diagonal.astype(float) * (b / diagonal), b, rtol=1e-4, atol=0)
        assert (info == 0) == fits, (a, size)
        if fits:
            np.testing.assert_allclose(diagonal.astype(float) * x, b, rtol=2e-4)


@pytest.mark.parametrize(("dtype", "b", "x0"), [("f4", 1e-39, 10), ("f8", 1e-310, 1e10)])
def test_a_start_far_larger_than_b(solve, dtype, b, x0):
    eye = js.sparse.eye_array(4, dtype=dtype)
    x, info = solve(eye, np.full(4, b, dtype), np.full(4, x0, dtype), atol=1e-4)
    assert info == 0 and abs(x).max() < 1e-4


class Hermitian:
    """Has no dtype, and an `optimize` of its own."""

    shape = (200, 200)
    weights = np.linspace(1, 1e4, 200)

    def matvec(self, x):
        return self.weights * x + 1j * (np.roll(x, 1) - np.roll(x, -1))

    def optimize(self, required):
        raise AssertionError("unrelated to ours")


def test_operators_without_a_dtype_and_limits_as_arrays(solve):
    A, b = Hermitian(), noise(200)
    x, info = solve(A, b, rtol=np.array(1e-9), atol=np.float32(0), maxiter=np.array(2000))
    assert info == 0 and np.linalg.norm(b - A.matvec(x)) <= 1e-9 * np.linalg.norm(b)
    with pytest.raises(TypeError, match="needs the diagonal"):
        solve(A, b, M="jacobi")


def test_functions_as_preconditioners(solve):
    weights, b, steps = np.arange(1.0, 51), noise(50), []
    A = js.sparse.diags_array(weights)
    x, info = solve(A, b, M=lambda r: r, rtol=1e-10)
    assert info == 0 and np.allclose(x, b / weights)
    x, info = solve(A, b, M=lambda r: np.divide(r, weights, out=r), callback=steps.append)
    assert (info, len(steps)) == (0, 1) and np.allclose(x, b / weights)
    with pytest.raises(ValueError, match="product of M has shape"):
        solve(A, b, M=lambda r: r[1:])
    with pytest.raises(TypeError, match="A has no shape"):
        solve(lambda x: x, b)


def test_a_singular_system_ends_soon(solve):
    n, steps = 10_000, []
    A = js.sparse.diags_array(np.r_[0.0, np.ones(n - 1)])
    assert solve(A, np.ones(n), callback=steps.append)[1] != 0 and len(steps) < 200


@pytest.mark.parametrize("n", [10, 60])
@pytest.mark.parametrize("end", [1.0, 0.3])
def test_boundary_rows_that_break_the_first_cycle(solve, n, end):
    matrix = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(n, n)).toarray()
    matrix[[0, -1]] = end * np.eye(n)[[0, -1]]
    x, info = solve(js.CSRTensor.from_dense(matrix), end * np.eye(n)[0], rtol=1e-10)
    assert info == 0 or solve in (js.linalg.cg, js.linalg.minres)  # which are not for this matrix
    assert (info == 0) == np.allclose(x, np.linspace(1, 0, n), atol=1e-7)


def test_a_narrow_miss_does_not_end_the_solve(solve):
    """Rounding allows 2e-14 here, and SuperLU reaches 4e-14."""
    line = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(40, 40))
    matrix, b = sp.csr_array(sp.kronsum(line, line)), 1 + np.random.default_rng(0).random(1600)
    for rtol in np.geomspace(8e-14, 1.1e-13, 8):
        x, info = solve(matrix, b, rtol=rtol)
        assert info == 0 and np.linalg.norm(b - matrix @ x) <= 1.1 * rtol * np.linalg.norm(b)
