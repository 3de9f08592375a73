import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp

import jitstride as js
from jitstride._runtime.threads import forced_tasks
from jitstride.linalg import ConvergenceError, lobpcg
from spectra import assert_eigenpairs, box, path, with_phases
from support import assert_same_bits, noise, shuffled


def diagonal(n, dtype="f8"):
    return js.sparse.diags_array(np.arange(1, n + 1, dtype=dtype))


@pytest.mark.parametrize(("n", "k"), [(1, 1), (5, 3), (5, 5), (13, 3), (40, 3), (300, 2), (60, 25)])
@pytest.mark.parametrize("start", ["noise", "ones", "zeros", "wrong vectors"])
def test_any_start(n, k, start):
    X = {"noise": noise((n, k)), "ones": np.ones((n, k)), "zeros": np.zeros((n, k))}.get(start)
    X = np.eye(n, k, -min(1, n - k)) if X is None else X
    given = X.copy()
    assert_eigenpairs(diagonal(n), lobpcg(diagonal(n), X, largest=False), 1 + np.arange(k), 1e-6)
    assert_eigenpairs(diagonal(n), lobpcg(diagonal(n), X, tol=1e-9), n - np.arange(k))
    assert_same_bits(X, given)


def test_the_default_goal_allows_for_huge_values():
    A = js.sparse.diags_array(1e12 * 0.5 ** np.arange(3000))
    np.testing.assert_allclose(lobpcg(A, noise((3000, 2)))[0], [1e12, 5e11])


@pytest.mark.parametrize("scale", [1e-200, 1e200])
@pytest.mark.parametrize("M", [None, "jacobi"])
def test_any_scale(scale, M):
    values, vectors = lobpcg(diagonal(100) * scale, noise((100, 2)), M=M, largest=False)
    assert_eigenpairs(diagonal(100), (values / scale, vectors), [1, 2], 1e-6)


@pytest.mark.parametrize("restart", [1, 1000])
def test_the_history_of_values_and_a_line_for_each_step(restart, capsys):
    options = {"verbosityLevel": 1, "retLambdaHistory": True, "restartControl": restart}
    *found, history = lobpcg(diagonal(300), noise((300, 2)), tol=1e-9, **options)
    assert_eigenpairs(diagonal(300), found, [300, 299])
    np.testing.assert_allclose(history[-1], [300, 299])
    assert len(capsys.readouterr().out.splitlines()) == len(history) > 1


def test_a_goal_beyond_float32():
    with pytest.raises(ConvergenceError, match="stalled") as caught:
        lobpcg(diagonal(40, "f4"), noise((40, 3), "f4"), tol=1e-10, largest=False)
    error = caught.value
    assert error.vectors.dtype == "f4" and error.residuals.max() < 1e-3
    assert_eigenpairs(diagonal(40), (error.values, error.vectors), [1, 2, 3], 1e-4)


@pytest.mark.parametrize("M", ["amg", "jacobi"])
def test_a_singular_grid_where_k_splits_a_cluster(M):
    A, values = box(24, 24, 24)
    found = lobpcg(A, noise((24**3, 3)), M=M, tol=1e-8, largest=False, retResidualNormsHistory=True)
    assert_eigenpairs(A, found[:2], values[:3], 1e-8)
    assert len(found[2]) < (40 if M == "amg" else 400) and found[2][-1].max() <= 1e-8


def test_multigrid_takes_a_block_as_it_takes_its_columns():
    A = shuffled(box(45, 41, 40)[0] + js.sparse.eye_array(73_800))
    M, X = js.linalg.amg(A), noise((73_800, 8))
    np.testing.assert_allclose(M @ X, np.transpose([M @ x for x in X.T]), atol=1e-12)


@pytest.mark.parametrize("is_complex", [False, True])
def test_a_pencil_with_constraints(is_complex):
    K, B = js.from_scipy(path(90)), js.from_scipy(5 * sp.eye_array(90) - path(90))
    K, B = (with_phases(K), with_phases(B)) if is_complex else (K, B)
    values, vectors = scipy.linalg.eigh(K.toarray(), B.toarray())
    options = {"M": js.linalg.amg(K + 0.01 * B), "tol": 1e-9, "largest": False}
    found = lobpcg(K, noise((90, 3)), B, Y=vectors[:, [0, 1, 1]], **options)
    assert_eigenpairs(K, found, values[2:5], M=B)
    Y = noise((90, 2), seed=5)  # not eigenvectors
    free = scipy.linalg.null_space((B @ Y).conj().T)
    within = [free.conj().T @ (matrix @ free) for matrix in (K, B)]
    found = lobpcg(K, noise((90, 3)), B, Y=Y, **options)
    np.testing.assert_allclose(found[0], scipy.linalg.eigh(*within)[0][:3], atol=1e-10)
    assert abs(Y.T @ (B @ found[1])).max() < 1e-10


def test_functions_get_blocks_and_the_bits_do_not_depend_on_the_split():
    d, results = np.arange(1.0, 3001)[:, None], []
    for count in (1, 7):
        with forced_tasks(count):
            results.append(
                lobpcg(lambda X: d * X, noise((3000, 2)), M=lambda X: X / d, largest=False)
            )
    assert_eigenpairs(diagonal(3000), results[0], [1, 2], 1e-6)
    assert_same_bits(results[0][1], results[1][1])


def test_bad_input():
    A, X = diagonal(30), noise((30, 2))
    with pytest.raises(ConvergenceError, match="maxiter"):
        lobpcg(diagonal(3000), noise((3000, 2)), maxiter=3)
    for words, arguments, options in (
        ("X has shape", (A, X[:5]), {}),
        ("X has shape", (A, X[:, 0]), {}),
        ("X has 31 columns", (A, np.ones((30, 31))), {}),
        ("X holds NaN", (A, X * np.nan), {}),
        ("A holds NaN", (A * np.nan, X), {}),
        ("NaN", (A, X), {"M": lambda R: R * np.nan}),
        ("symmetric", (js.from_scipy(sp.triu(path(30))), X), {}),
        ("positive definite", (A, X, -A), {}),
        ("leaves only 1", (A, X), {"Y": np.eye(30, 29)}),
    ):
        with pytest.raises(ValueError, match=words):
            lobpcg(*arguments, **options)
