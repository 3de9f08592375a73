import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.linalg import aslinearoperator, splu

import jitstride as js
from jitstride._runtime.threads import forced_tasks
from jitstride.linalg import ConvergenceError, eigsh
from spectra import assert_eigenpairs, box, path, path_values, ring, with_phases
from support import assert_same_bits, noise, shuffled

RING = 2 - 2 * np.cos(2 * np.pi * np.array([0, 1, 1, 2, 2]) / 100)
REPORTED = {
    "a zero value": (sp.diags_array(np.arange(100.0)), {"which": "SA"}, [0, 1, 2]),
    "six components": (sp.block_diag([path(30)] * 6), {"which": "SA"}, [0] * 6 + [0.010956209263]),
    "pairs": (ring(100), {"which": "SA", "tol": 1e-8}, RING),
    "a start that is a vector": (path(50), {"which": "SA", "v0": np.ones(50)}, path_values(50)[:2]),
    "the same, larger": (path(400), {"which": "LA", "v0": np.ones(400)}, path_values(400)[-1:]),
    "the zero matrix": (sp.csr_array((90, 90)), {}, [0, 0, 0]),
    "the identity": (sp.eye_array(3000), {"which": "SA"}, [1] * 30),
    "inside": (sp.diags_array(np.arange(100) - 49.7), {"which": "SM"}, [-0.7, 0.3, 1.3]),
    "singular": (sp.block_diag([path(300)] * 3), {"which": "SM"}, path_values(300)[[0, 0, 0, 1]]),
    "singular and indefinite": (
        sp.csr_array((tall := noise((90, 40))) * np.sign(noise(40)) @ tall.T),
        {"which": "SM"},
        [0] * 5,
    ),
    "a shift on a value": (sp.diags_array(np.arange(200.0)), {"sigma": 50}, [49, 50, 51]),
}


@pytest.mark.parametrize("name", REPORTED)
def test_cases_that_others_get_wrong(name):
    matrix, options, expected = REPORTED[name]
    found = eigsh(js.from_scipy(matrix), len(expected), **options)
    assert_eigenpairs(matrix, found, expected)


def wanted(values, k, which):
    rising = np.sort(values)
    if which == "BE":
        return np.r_[rising[: k // 2], rising[len(values) - (k + 1) // 2 :]]
    keys = {"LA": -rising, "SA": rising, "LM": -abs(rising), "SM": abs(rising)}[which]
    return np.sort(rising[np.argsort(keys)[:k]])


@given(
    n=st.sampled_from([1, 2, 7, 70, 150]),
    share=st.sampled_from([0.01, 0.1, 0.4, 1]),
    which=st.sampled_from(["LA", "SA", "LM", "SM", "BE"]),
    distinct=st.sampled_from([2, 20, 10**6]),
    seed=st.integers(0, 999),
)
def test_any_spectrum(n, share, which, distinct, seed):
    rng, k = np.random.default_rng(seed), max(1, int(share * n))
    values = rng.choice(rng.uniform(-1, 1.5, min(distinct, 1000)), n)
    basis = np.linalg.qr(rng.standard_normal((n, n)))[0]
    dense = (basis * values) @ basis.T
    found = eigsh(js.CSRTensor.from_dense(dense), k, which=which, rng=seed)
    assert_eigenpairs(dense, found, wanted(values, k, which))


@pytest.mark.parametrize(
    ("which", "k", "tol"),
    [("SA", 11, 0), ("LA", 1, 1e-10), ("LM", 8, 1e-10), ("BE", 5, 0), ("SM", 5, 0)],
)
def test_a_cube_too_large_to_solve_densely(which, k, tol):
    A, values = box(*[26 if which != "SM" else 14] * 3)
    assert_eigenpairs(A, eigsh(A, k, which=which, tol=tol), wanted(values, k, which), 2e-9)


def test_more_copies_than_a_filter_can_count():
    A = js.from_scipy(sp.block_diag([path(12)] * 300))
    assert_eigenpairs(A, eigsh(A, 9, which="SA"), np.zeros(9))


def test_a_renumbered_mesh_and_the_same_bits_for_any_split():
    A, values = box(45, 41, 40)
    A, results = shuffled(A), []
    for count in (1, 5):
        with forced_tasks(count):
            results.append(eigsh(A, 2, which="LA", tol=1e-8, v0=np.ones(A.shape[0])))
    assert_eigenpairs(A, results[0], values[-2:], 1e-7)
    for first, second in zip(*results, strict=True):
        assert_same_bits(first, second)


@pytest.mark.parametrize(
    "kind", ["complex", "float32", "integer", "operator", "dense", "optimized"]
)
@pytest.mark.sweep
def test_other_kinds_of_matrix(kind):
    A, values = box(48, 47) if kind != "dense" else box(12, 11)
    given = {
        "complex": with_phases,
        "float32": lambda A: A.astype("f4"),
        "integer": lambda A: A.astype(int).to_coo(),
        "operator": lambda A: aslinearoperator(A.to_scipy()),
        "dense": js.CSRTensor.toarray,
        "optimized": js.CSRTensor.optimize,
    }[kind](A)
    found = eigsh(given, 3)
    assert found[1].dtype == {"complex": "c16", "float32": "f4"}.get(kind, "f8")
    assert found[0].dtype == found[1].real.dtype
    assert_eigenpairs(given, found, values[-3:], 2e-5 if kind == "float32" else 1e-9)


@pytest.mark.parametrize("scale", [1e-250, 1e250])
@pytest.mark.parametrize("options", [{"which": "LA"}, {"sigma": 0}])
def test_any_scale(scale, options):
    A = js.sparse.diags_array(np.arange(1.0, 201))
    values, vectors = eigsh(A * scale, 2, **options)
    assert_eigenpairs(A, (values / scale, vectors), [1, 2] if "sigma" in options else [199, 200])


@pytest.mark.parametrize("way", ["M", "Minv", "sigma", "OPinv", "above", "complex"])
def test_pencils(way):
    K, M = (
        sp.block_diag([path(70)] * 2, "csc"),
        sp.eye_array(140) * 5 - sp.block_diag([path(70)] * 2),
    )
    if way == "complex":
        K, M = (with_phases(js.from_scipy(matrix)).tocsc() for matrix in (K, M))
    values = scipy.linalg.eigh(K.toarray(), M.toarray(), eigvals_only=True)
    options, expected = {
        "M": ({}, values[-4:]),
        "Minv": ({"which": "SA", "Minv": splu(M.tocsc())}, values[:4]),
        "sigma": ({"sigma": 0}, values[:4]),
        "OPinv": ({"sigma": -0.1, "OPinv": splu((K + 0.1 * M).tocsc()).solve}, values[:4]),
        "above": ({"sigma": 1e-12, "which": "LA"}, values[2:6]),
        "complex": ({"sigma": -0.1}, values[:4]),
    }[way]
    assert_eigenpairs(K, eigsh(K, 4, M, **options), expected, M=M)


def test_a_mass_matrix_with_massless_points():
    K, M = path(120) + 0.01 * sp.eye_array(120), sp.diags_array(1.0 * (np.arange(120) % 2))
    inverses = scipy.linalg.eigh(M.toarray(), K.toarray(), eigvals_only=True)
    assert_eigenpairs(K, eigsh(K, 5, M, sigma=0), 1 / inverses[:-6:-1], M=M)


@pytest.mark.parametrize("ncv", [4, 12, 1000])
def test_any_number_of_lanczos_vectors(ncv):
    A = js.from_scipy(path(300))
    found = eigsh(A, 3, which="SA", ncv=ncv, maxiter=100_000)  # few vectors need many restarts
    assert_eigenpairs(A, found, path_values(300)[:3])


def test_an_unconverged_answer_is_raised():
    A = js.from_scipy(path(5000))
    with pytest.raises(ConvergenceError, match="maxiter") as caught:
        eigsh(A, 3, which="SA", maxiter=2)
    error = pickle.loads(pickle.dumps(caught.value))
    residuals = np.linalg.norm(A @ error.vectors - error.vectors * error.values, axis=0)
    np.testing.assert_allclose(error.residuals, residuals, rtol=1e-6)
    assert error.vectors.shape == (5000, 3) and residuals.max() > 1e-8


def test_bad_input():
    A = js.from_scipy(path(30))
    large, skewed = box(40, 40, 40)[0], np.triu(np.ones((30, 30)))
    large.values[6] += 1e-6
    for error, words, arguments, options in (
        (ValueError, "k must be", (A, 0), {}),
        (ValueError, "only 30 rows", (A, 31), {}),
        (ValueError, "square", (A[:5], 2), {}),
        (ValueError, "which must be", (A,), {"which": "LR"}),
        (ValueError, "NaN", (A * np.nan,), {}),
        (ValueError, "v0 holds NaN", (A,), {"v0": np.full(30, np.nan)}),
        (ValueError, r"A\[0, 1\] is", (js.sparse.triu(A),), {}),
        (ValueError, "symmetric", (large,), {}),
        (ValueError, "symmetric", (aslinearoperator(skewed),), {}),
        (ValueError, "M must be symmetric", (A, 2, skewed), {}),
        (ValueError, "positive definite", (A, 2, -np.eye(30)), {}),
        (ValueError, "M has shape", (A, 2, np.eye(3)), {}),
        (ValueError, "sigma must be", (A,), {"sigma": 1j}),
        (ValueError, "mode", (A,), {"sigma": 1, "mode": "cayley"}),
        (TypeError, "give OPinv", (aslinearoperator(path(30)),), {"sigma": 1}),
    ):
        with pytest.raises(error, match=words):
            eigsh(*arguments, **options)


def global_state():
    return pickle.dumps(np.random.get_state())  # noqa: NPY002


def test_memory_and_the_global_generator():
    A, state = js.sparse.diags_array(noise(200_000) ** 31), global_state()
    eigsh(A[:3000, :3000], 4, tol=1e-6)
    tracemalloc.start()
    values = eigsh(A, 4, tol=1e-3, return_eigenvectors=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert values.shape == (4,) and peak < (4 * 4 + 32) * 8 * 200_000
    assert global_state() == state
