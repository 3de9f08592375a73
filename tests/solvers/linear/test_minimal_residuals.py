"""What is particular to GMRES and MINRES."""

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as spla

import jitstride as js
from jitstride import _gallery as cases
from jitstride._runtime import machine
from support import noise

BOTH = pytest.mark.parametrize("solve", [js.linalg.gmres, js.linalg.minres])
GRID = cases.grid_operator(11).to_scipy()
ROWS = GRID.shape[0]
WIND = (GRID + 0.6 * sp.triu(GRID, 1) - 0.6 * sp.tril(GRID, -1)).tocsr()


def saddle_point():
    constraints = sp.eye_array(100, ROWS) - sp.eye_array(100, ROWS, k=200)
    return sp.block_array([[GRID, constraints.T], [constraints, None]], format="csr")


def least_residuals(matrix, b, steps):
    """Minimise over each Krylov space with dense linear algebra."""
    basis = b[:, None] / np.linalg.norm(b)
    for _ in range(steps):
        images = matrix @ basis
        yield np.linalg.norm(b - images @ np.linalg.lstsq(images, b)[0])
        basis = np.linalg.qr(np.c_[basis, images[:, -1]])[0]


@BOTH
@pytest.mark.parametrize("dtype", ["f8", "c16"])
def test_each_step_leaves_the_least_residual(solve, dtype):
    matrix = WIND if solve is js.linalg.gmres else saddle_point()
    if dtype == "c16":
        matrix = matrix + 0.2j * (sp.triu(matrix, 1) - sp.triu(matrix, 1).T)
    b, history = noise(matrix.shape[0], dtype), []
    x, info = solve(matrix, b, rtol=0, maxiter=20, callback=id, residuals=history)
    assert info == 20
    np.testing.assert_allclose(history, list(least_residuals(matrix, b, 20)), rtol=1e-9)
    assert np.linalg.norm(b - matrix @ x) == pytest.approx(history[-1])


@BOTH
@pytest.mark.parametrize("is_preconditioned", [False, True])
def test_a_saddle_point(solve, is_preconditioned):
    matrix, history = saddle_point(), []
    M = sp.diags_array(np.r_[1 / GRID.diagonal(), np.full(100, 3.0)]) if is_preconditioned else None
    b = np.r_[np.zeros(ROWS), noise(100)]  # the first step then gains nothing
    x, info = solve(js.from_scipy(matrix), b, rtol=1e-10, M=M, residuals=history)
    assert info == 0 and history[0] == pytest.approx(np.linalg.norm(b))
    np.testing.assert_allclose(x, spla.spsolve(matrix, b), atol=1e-7)


@BOTH
def test_systems_without_a_solution_end_near_their_least_residual(solve):
    rng = np.random.default_rng(0)
    for n in rng.integers(3, 20, 100):
        matrix = rng.integers(-2, 3, (n, n)) * (rng.random((n, n)) < 0.2)
        matrix = matrix + matrix.T
        matrix[0] = matrix[:, 0] = 0
        x, info = solve(js.CSRTensor.from_dense(matrix * 1.0), b := np.ones(n), rtol=1e-8)
        least = np.linalg.norm(b - matrix @ np.linalg.lstsq(matrix, b)[0])
        assert info != 0 and np.linalg.norm(b - matrix @ x) < 1.05 * least


def test_a_long_cycle_stays_orthogonal():
    n, history = 150, []
    matrix = np.diag(np.geomspace(1, 1e8, n)) + np.triu(noise((n, n)), 1)
    x, info = js.linalg.gmres(matrix, b := noise(n), rtol=1e-7, restart=10**9, residuals=history)
    assert info == 0 and len(history) <= n and np.allclose(matrix @ x, b, atol=1e-6)


@pytest.mark.parametrize("kind", ["x", "pr_norm", "legacy"])
def test_restarts_and_callbacks_are_scipys(kind):
    b, seen = noise(ROWS), []
    for solve in (js.linalg.gmres, spla.gmres):
        seen.append(calls := [])
        options = {"restart": 5, "maxiter": 7, "callback_type": kind, "rtol": 1e-14}
        x, info = solve(WIND, b, callback=lambda v, to=calls: to.append(np.copy(v)), **options)
        assert info == 7
        seen.append(x)
    for ours, theirs in zip(seen[:2], seen[2:], strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-10)


def test_an_inner_solver_as_preconditioner():
    b, history = noise(ROWS), []

    def inner(r):
        return js.linalg.gmres(WIND, r, rtol=0.1)[0]

    x, info = js.linalg.gmres(WIND, b, rtol=1e-10, M=inner, residuals=history)
    assert info == 0 and len(history) <= 10 and np.allclose(WIND @ x, b, atol=1e-8)


def test_a_stagnating_cycle_is_not_repeated():
    shift, b = js.CSRTensor.from_dense(np.roll(np.eye(50), 1, 0)), np.eye(50)[0]
    assert js.linalg.gmres(shift, b)[1] == 1
    x, info = js.linalg.gmres(shift, b, restart=50)
    assert info == 0 and np.allclose(x, np.eye(50)[-1])


def test_shift_check_and_show(capsys):
    b, shifted = noise(ROWS), GRID - 0.7 * sp.eye_array(ROWS)
    x, info = js.linalg.minres(GRID, b, shift=0.7, rtol=1e-9, M="jacobi", check=True, show=True)
    assert info == 0 and np.linalg.norm(b - shifted @ x) <= 1.01e-9 * np.linalg.norm(b)
    assert "minres reached" in capsys.readouterr().out
    assert js.linalg.minres(-GRID, b, M="jacobi")[1] == 0


@pytest.mark.parametrize(
    ("name", "options", "error", "message"),
    [
        ("gmres", {"restart": 0}, ValueError, "restart must be an integer >= 1"),
        ("gmres", {"callback_type": "r"}, ValueError, "callback_type"),
        ("gmres", {"residuals": ()}, TypeError, "residuals must be a list"),
        ("minres", {"shift": 1j}, ValueError, "shift must be a real number"),
        ("minres", {"A": WIND, "check": True}, ValueError, "A is not symmetric"),
        ("minres", {"M": WIND, "check": True}, ValueError, "M is not symmetric"),
        ("minres", {"M": -GRID}, ValueError, "positive definite M"),
    ],
)
def test_bad_arguments(name, options, error, message):
    with pytest.raises(error, match=message):
        getattr(js.linalg, name)(**{"A": GRID, "b": noise(ROWS), **options})


def test_a_basis_that_outgrows_the_memory_is_refused(monkeypatch):
    A, b = js.sparse.diags_array(np.geomspace(1, 1e6, 1000)), np.ones(1000)
    monkeypatch.setattr(machine, "memory_bytes", lambda: 50 * b.nbytes)
    with pytest.raises(MemoryError, match=r"64 vectors.*restart"):
        js.linalg.gmres(A, b, restart=1000)
