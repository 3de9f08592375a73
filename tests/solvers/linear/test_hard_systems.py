"""Systems on which a solver could claim too much, blow up, or take out of all proportion."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as sla
from scipy.sparse.csgraph import laplacian

import jitstride as js
from jitstride._kernels.formats.ordering import grow_parts
from support import noise

METHODS = [js.linalg.cg, js.linalg.minres, js.linalg.gmres, js.linalg.bicgstab]
each_method = pytest.mark.parametrize("solve", METHODS)


def line(n, diagonal=2.0, dtype=float):
    return sp.diags_array([-1, diagonal, -1], offsets=[-1, 0, 1], shape=(n, n), dtype=dtype).tocsr()


def neumann(n):
    return sp.csr_array(laplacian(-line(n, 0.0)))


def residual(A, x, b):
    return np.linalg.norm(b - A @ x.astype(np.result_type(x, float)))


def test_a_hubs_neighbours_are_scanned_once():
    """Quadratic work would take hours on a star of this size."""
    n = 4_000_000
    indptr, cols = np.r_[0, np.arange(n - 1, 2 * n - 1)], np.r_[1:n, np.zeros(n - 1)]
    order, rim, places = np.empty(n, "i4"), np.empty(n, "i4"), np.full(n, -1, "i4")
    grow_parts((indptr.astype("i4"), cols.astype("i4")), 8192, 0, order, places, rim)
    assert (order == np.arange(n)).all()


@pytest.mark.parametrize("M", ["amg", "jacobi"])
@pytest.mark.parametrize("n", [20, 600])
def test_an_isolated_vertex_is_left_alone(M, n):
    A = sp.block_diag([neumann(n), sp.csr_array((1, 1)), neumann(n)], "csr")
    b, x0 = A @ noise(2 * n + 1), np.full(2 * n + 1, 3.0)
    for solve in js.linalg.cg, js.linalg.minres:
        x, info = solve(A, b, x0, rtol=1e-8, M=M)
        assert info == 0 and x[n] == 3 and residual(A, x, b) <= 1e-8 * np.linalg.norm(b)


def test_minres_whose_krylov_space_ends_exactly():
    x, info = js.linalg.minres([[0, -1j], [1j, 0]], [1, 0])
    assert info == 0 and np.allclose(x, [0, 1j])


@each_method
def test_duplicates_count_as_they_do_in_a_product(solve):
    rows, cols = [0, 0, 0, 1, 1, 1], [0, 0, 1, 0, 1, 1]
    A = js.COOTensor.from_triplets(rows, cols, np.float32([1, 1e-5, -1, -1, 1, 1e-5]), (2, 2))
    x, info = solve(A, b := np.array([1.0, 2.0]), rtol=1e-8)
    assert info == 0 and residual(A, x, b) <= 1e-8 * np.linalg.norm(b)


@each_method
@pytest.mark.parametrize("form", [np.asarray, js.CSRTensor.from_dense, sp.coo_array])
@pytest.mark.parametrize("b", [[1, 1], [1, 0], [1, 2]])
def test_success_in_single_precision_is_judged_in_double(solve, form, b):
    dense, b = np.float32([[1 + 1e-6, -1], [-1, 1 + 1e-6]]), np.float32(b)
    x, info = solve(form(dense), b)
    assert x.dtype == "f4" and (info == 0) == (residual(dense, x, b) <= 1e-5 * np.linalg.norm(b))


@each_method
@pytest.mark.parametrize("M", [None, "amg"])
@pytest.mark.parametrize("x0", [None, np.linspace(0, 1, 50)])
def test_a_failed_solve_is_no_worse_than_its_start(solve, M, x0):
    A, b, residuals = neumann(50), np.eye(50)[0], []
    x, info = solve(A, b, x0, M=M, residuals=residuals)
    start = residual(A, np.zeros(50) if x0 is None else x0, b)
    assert info != 0 and residual(A, x, b) <= start * (1 + 1e-12)
    assert abs(x).max() < 1e9 or solve is js.linalg.bicgstab
    assert residuals[-1] == pytest.approx(residual(A, x, b), abs=1e-6 + 1e-15 * abs(x).max())


@pytest.mark.parametrize("x0", [None, np.ones(200)])
def test_a_few_steps_of_cg_are_kept_although_the_residual_grows(x0):
    A, b = line(200), np.ones(200)
    x, info = js.linalg.cg(A, b, x0, maxiter=5)
    assert info == 5 and residual(A, x, b) > np.linalg.norm(b)
    np.testing.assert_allclose(x, sla.cg(A, b, x0, maxiter=5)[0])


def test_gmres_takes_memory_for_the_steps_that_it_takes():
    n = 10_000
    A, b = js.sparse.diags_array(1.0 + np.arange(n) % 6), np.ones(n)
    js.linalg.gmres(A, b)
    tracemalloc.start()
    try:
        assert js.linalg.gmres(A, b, restart=n, M=lambda r: r)[1] == 0
        assert tracemalloc.get_traced_memory()[1] < 100 * b.nbytes
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("M", [None, "jacobi"])
def test_a_basis_that_grows_loses_nothing(M):
    A, b, residuals = line(150), noise(150), []
    assert js.linalg.gmres(A, b, rtol=1e-9, restart=10**9, M=M, residuals=residuals)[1] == 0
    assert 140 < len(residuals) <= 151


@each_method
@pytest.mark.parametrize(
    ("dtype", "scale"), [("f4", 1e20), ("f4", 1e-20), ("f4", 1e33), ("f4", 1e-33), ("f8", 1e-250)]
)
def test_entries_of_any_size(solve, dtype, scale):
    A = (line(60, 2.5) * scale).astype(dtype)
    for size in (1, scale):
        b = (noise(60) * size).astype(dtype)
        x, info = solve(A, b, maxiter=1e3)
        assert info == 0 and residual(A / scale, x * (scale / size), b / size) < 1e-4


def test_a_gmres_callback_gets_a_numpy_scalar():
    seen = []
    js.linalg.gmres(line(5), np.ones(5), callback=lambda r: seen.append((r.ndim, r.dtype)))
    assert set(seen) == {(0, np.dtype(float))}
