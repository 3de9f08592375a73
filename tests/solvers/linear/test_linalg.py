import math
import signal
import time
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as spla

import jitstride as js
from jitstride import _gallery as cases
from jitstride._runtime.threads import forced_tasks
from support import assert_same, noise, small_numbers, start_python, wait_for

SOLVERS = pytest.mark.parametrize("name", ["cg", "bicgstab", "gmres", "minres"])


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "c8", "c16", "i4"])
@pytest.mark.parametrize("size", [0, 15, 2500])
def test_vector_operations(dtype, size):
    x, y = small_numbers(size, dtype, 1), small_numbers(size, dtype, 2)
    assert_same(js.linalg.dot(x, y), np.vdot(x, y))
    assert js.linalg.norm(x) == pytest.approx(np.linalg.norm(x.astype("c16")), rel=1e-3)
    expected = 2 * x - 3 * y
    assert js.linalg.axpby(2, x, -3, y) is y
    assert_same(y, expected)


def test_large_reductions_are_accurate_and_the_same_for_any_split():
    x, y = noise(100_003, seed=1), noise(100_003, seed=2)
    results = set()
    for count in (1, 2, 3, 7, 64):
        with forced_tasks(count):
            results.add((js.linalg.dot(x, y), js.linalg.norm(x)))
    ((dot, norm),) = results
    assert dot == pytest.approx(math.fsum(x * y), rel=1e-13)
    assert norm == pytest.approx(math.hypot(*x), rel=1e-15)


@pytest.mark.parametrize("scale", [1e-300, 1e-170, 1e200, np.inf, 0.0, np.float32(1e30)])
def test_norm_does_not_overflow_or_underflow(scale):
    assert js.linalg.norm(np.array([3 * scale, 4 * scale])) == pytest.approx(5 * scale, 1e-6, 0)


def test_axpby_edge_cases():
    assert js.linalg.axpby(2, [1, 2], 0, np.full(2, np.nan)).tolist() == [2, 4]
    y = np.arange(5.0)
    js.linalg.axpby(1, y[:-1], 1, y[1:])
    js.linalg.axpby(1, [1, 1, 1], 2, js.from_numpy(y)[::2])
    assert y.tolist() == [1, 1, 7, 5, 15]
    with pytest.raises(TypeError, match="y has dtype"):
        js.linalg.axpby(1j, y, 1, y)
    with pytest.raises(ValueError, match="y has shape"):
        js.linalg.axpby(1, [1], 1, y)
    with pytest.raises(ValueError, match="x has shape"):
        js.linalg.dot([1], y)


def system(name, dtype="f8", side=9):
    matrix = cases.grid_operator(side).to_scipy()
    matrix = matrix + sp.diags_array(np.linspace(0.5, 4, matrix.shape[0]))
    upper = 0.2 * sp.triu(matrix, 1)
    if np.dtype(dtype).kind == "c":
        matrix = matrix + 1j * (upper - upper.T)
    matrix = (matrix + upper if name in ("bicgstab", "gmres") else matrix).astype(dtype).tocsr()
    return matrix, noise(matrix.shape[0], dtype)


def relative_residual(matrix, x, b):
    return np.linalg.norm(b - matrix @ x) / np.linalg.norm(b)


@pytest.mark.parametrize("name", ["cg", "bicgstab"])
@pytest.mark.parametrize("dtype", ["f4", "f8", "c16"])
@pytest.mark.parametrize("M", [None, "jacobi", "scipy", "ours", "operator"])
def test_solvers_follow_scipy(name, dtype, M):
    (matrix, b), ours, theirs = system(name, dtype), [], []
    inverse = M and sp.diags_array(1 / matrix.diagonal())
    ways = {
        "scipy": lambda: inverse,
        "ours": lambda: js.from_scipy(inverse),
        "operator": lambda: spla.aslinearoperator(inverse),
    }
    rtol = 1e-4 if dtype == "f4" else 1e-10
    x, info = getattr(js.linalg, name)(
        js.from_scipy(matrix),
        b,
        rtol=rtol,
        M=ways.get(M, lambda: M)(),
        callback=lambda x: ours.append(x.copy()),
    )
    getattr(spla, name)(matrix, b, rtol=rtol, M=inverse, callback=lambda x: theirs.append(x.copy()))
    assert info == 0 and x.dtype == dtype and relative_residual(matrix, x, b) <= rtol * 1.01
    assert abs(len(ours) - len(theirs)) <= 2
    np.testing.assert_allclose(ours[:3], theirs[:3], atol=rtol)


@SOLVERS
@pytest.mark.parametrize("dtype", ["f4", "f8", "c16"])
@pytest.mark.parametrize("M", [None, "jacobi"])
def test_residuals_are_those_of_the_steps(name, dtype, M):
    solve, (matrix, b), history = getattr(js.linalg, name), system(name, dtype), [-1.0]
    rtol = 1e-4 if dtype == "f4" else 1e-10
    x, info = solve(matrix, b, rtol=rtol, M=M, residuals=history)
    assert info == 0 and x.dtype == dtype and relative_residual(matrix, x, b) <= rtol * 1.01
    assert history[0] == -1 and history[-1] <= rtol * np.linalg.norm(b) < history[-2]
    x, _ = solve(matrix, b, M=M, maxiter=3, callback=id)
    assert history[3] == pytest.approx(np.linalg.norm(b - matrix @ x), rel=1e-4)


@SOLVERS
def test_factorizations_as_preconditioners(name):
    (matrix, b), history = system(name), []
    solve, exact = getattr(js.linalg, name), spla.splu(matrix.tocsc())
    x, info = solve(matrix, b, rtol=1e-10, M=exact, residuals=history)
    assert (info, len(history)) == (0, 1) and np.allclose(x, exact.solve(b))
    x, info = solve(matrix, b, rtol=1e-10, M=SimpleNamespace(solve=exact.solve), residuals=history)
    assert (info, len(history)) == (0, 2) and np.allclose(x, exact.solve(b))
    x, info = solve(matrix, b * (1 + 2j), rtol=1e-10, M=spla.spilu(matrix.tocsc(), 1e-6, 50))
    assert info == 0 and np.allclose(x, exact.solve(b) * (1 + 2j))
    x, info = solve(matrix, b, rtol=1e-10, M=spla.splu(matrix.tocsc().astype("f4")))
    assert info == 0 and np.allclose(x, exact.solve(b))


@SOLVERS
def test_every_kind_of_matrix_and_start(name):
    solve, (matrix, b) = getattr(js.linalg, name), system(name)
    csr = js.from_scipy(matrix)
    for A in (
        matrix,
        matrix.tocsc(),
        csr.to_coo(),
        csr.T.to_csr().T,
        csr.optimize(),
        matrix.toarray(),
    ):
        for x0 in (None, np.ones(b.size), "Mb"):
            x, info = solve(A, js.tensor(b)[:, None], x0, rtol=1e-9, M="jacobi")
            assert info == 0 and type(x) is np.ndarray and relative_residual(matrix, x, b) <= 1e-9
    start = x.copy()
    assert_same(solve(csr, b, start, callback=pytest.fail)[0], x)
    assert_same(solve(csr, 0 * b, start)[0], 0 * b)
    assert_same(start, x)
    assert solve(js.CSRTensor.from_dense([[2]]), [4])[0].tolist() == [2.0]


@SOLVERS
@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_extreme_right_hand_sides(name, scale):
    matrix, b = system(name)
    x, info = getattr(js.linalg, name)(matrix, b * scale, rtol=1e-8)
    assert info == 0 and relative_residual(matrix, x / scale, b) <= 1.01e-8


@SOLVERS
def test_failure_is_never_reported_as_success(name):
    solve, (matrix, b) = getattr(js.linalg, name), system(name)
    short_cycles = {"restart": 2} if name == "gmres" else {}
    assert solve(matrix, b, maxiter=2, **short_cycles)[1] == 2
    assert solve(matrix, b, maxiter=0)[1] > 0
    assert solve(matrix, b, rtol=1e-20)[1] != 0
    x, info = solve(js.CSRTensor.from_dense([[0.0, 1], [1, 0]]), [1.0, 0])
    assert (info, x.tolist()) == ((0, [0, 1]) if name.endswith("res") else (-11, [0, 0]))
    assert solve(js.CSRTensor.from_dense([[1.0, 0], [0, 0]]), [1.0, 1])[1] != 0
    for special in (np.nan, np.inf):
        assert solve(matrix, np.r_[special, b[1:]])[1] == -12
        assert solve(matrix * special, b)[1] == -12


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"A": js.CSRTensor.from_dense(np.ones((2, 3)))}, "square"),
        ({"b": np.ones(3)}, "b has shape"),
        ({"x0": np.ones(3)}, "x0 has shape"),
        ({"M": np.eye(3)}, "M has shape"),
        ({"M": "ilu"}, "'ilu'"),
        ({"M": "jacobi"}, "0 in row 1"),
        ({"rtol": -1}, "rtol"),
        ({"atol": np.nan}, "atol"),
        ({"maxiter": 1.5}, "maxiter"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        js.linalg.cg(
            **{"A": js.CSRTensor.from_dense([[1.0, 1], [1, 0]]), "b": np.ones(2), **options}
        )


@SOLVERS
@pytest.mark.parametrize("M", [None, "amg"])
def test_iterations_allocate_no_vectors(name, M):
    matrix, peaks = cases.grid_operator(30).optimize(), []
    b = noise(matrix.shape[0])

    def record(_):
        current, peak = tracemalloc.get_traced_memory()
        peaks.append(peak - current)
        tracemalloc.reset_peak()

    options = {"M": M, "rtol": 0} | ({"restart": 3} if name == "gmres" else {})
    getattr(js.linalg, name)(matrix, b, maxiter=3, **options)
    tracemalloc.start()
    try:
        getattr(js.linalg, name)(matrix, b, maxiter=8, callback=record, **options)
    finally:
        tracemalloc.stop()
    assert max(peaks[1:]) < b.nbytes / 20


def test_jacobi_cg_solves_bcsstk13(matrix_folder):
    matrix = js.load(matrix_folder / "bcsstk13.mtx")
    b = matrix.to_scipy() @ np.ones(matrix.shape[0])
    x, info = js.linalg.cg(matrix, b, rtol=1e-12, M="jacobi")
    assert info == 0 and relative_residual(matrix.to_scipy(), x, b) <= 1.01e-12


def test_ctrl_c_interrupts_a_solve(tmp_path):
    script = """
        import signal, numpy as np, scipy.sparse as sp, jitstride as js
        signal.signal(signal.SIGINT, signal.default_int_handler)
        n = 10**6
        A = js.from_scipy(sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(n, n)))
        js.linalg.cg(A, np.ones(n), maxiter=60)
        print("solving", flush=True)
        js.linalg.cg(A, np.ones(n))
    """
    process = start_python(script, tmp_path)
    assert process.stdout.readline() == "solving\n"
    time.sleep(0.3)
    process.send_signal(signal.SIGINT)
    assert "KeyboardInterrupt" in wait_for(process, 30)[2]
