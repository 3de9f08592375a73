import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.linalg import LinearOperator, aslinearoperator

import jitstride as js
from jitstride._runtime.threads import forced_tasks
from jitstride.linalg import ConvergenceError, svds
from spectra import path
from support import assert_same_bits, noise, random_entries


def assert_triplets(dense, found, expected, rtol=1e-7):
    (u, s, vh), size = (
        found,
        np.linalg.norm(dense) if not max(expected) else np.linalg.norm(dense, 2),
    )
    np.testing.assert_allclose(s, expected, rtol=0, atol=rtol * size)
    for vectors in u, vh.T:
        np.testing.assert_allclose(vectors.conj().T @ vectors, np.eye(s.size), atol=rtol)
    for residual in dense @ vh.conj().T - u * s, dense.conj().T @ u - vh.conj().T * s:
        assert np.linalg.norm(residual, axis=0).max() <= rtol * size


def singular_values(dense):
    return np.linalg.svd(dense, compute_uv=False)[::-1]


def test_a_rank_below_k():
    dense = np.kron(np.diag([2.0, 1]), np.ones((15, 10)))
    expected = [0, 0, 150**0.5, 2 * 150**0.5]
    assert_triplets(dense, svds(js.CSRTensor.from_dense(dense), 4), expected, 1e-13)
    assert_triplets(np.zeros((80, 90)), svds(js.from_scipy(sp.csr_array((80, 90))), 2), [0, 0])


@given(
    shape=st.sampled_from([(1, 1), (9, 3), (4, 30), (120, 80), (90, 90), (75, 140)]),
    share=st.sampled_from([0.02, 0.2, 1]),
    spectrum=st.sampled_from(["spread", "repeated", "graded", "deficient"]),
    which=st.sampled_from(["LM", "LM", "SM"]),
    seed=st.integers(0, 999),
)
def test_any_spectrum(shape, share, spectrum, which, seed):
    rng, side = np.random.default_rng(seed), min(shape)
    k, values = max(1, int(share * side)), rng.uniform(0.1, 1, side)
    values = {
        "spread": values,
        "repeated": rng.choice(values[:9], side),
        "graded": 10.0 ** -np.arange(side) if which == "LM" else values**3,
        "deficient": values * (np.arange(side) % 3 < 2),
    }[spectrum]
    left, right = (np.linalg.qr(rng.standard_normal((n, side)))[0] for n in shape)
    dense, values = (left * values) @ right.T, np.sort(values)
    found = svds(js.CSRTensor.from_dense(dense), k, which=which, rng=seed)
    assert_triplets(dense, found, values[:k] if which == "SM" else values[-k:])
    if which == "LM":
        np.testing.assert_allclose(found[1], values[-k:], rtol=1e-9, atol=1e-13)


@pytest.mark.parametrize("dtype", ["f8", "f4", "c16"])
@pytest.mark.parametrize("is_wide", [False, True])
def test_principal_components_by_blocks(dtype, is_wide):
    A = abs(random_entries((2500, 260), 60_000).coo().to_csr()).astype(dtype)
    A = A * np.exp(1j * np.arange(260)) if dtype == "c16" else A
    A = A.T.to_csr() if is_wide else A
    dense = A.toarray().astype(np.promote_types(dtype, "f8"))
    dense -= dense.mean(0)
    found = svds(A, 10, center=True)
    assert found[0].dtype == found[2].dtype == dtype and found[1].dtype == A.real.dtype
    assert_triplets(dense, found, singular_values(dense)[-10:], 4e-4 if dtype == "f4" else 2e-8)


@pytest.mark.parametrize("shape", [(300, 450), (450, 300), (150, 2000)])
@pytest.mark.parametrize("center", [False, True])
@pytest.mark.parametrize("k", [1, 3])
def test_long_rows_in_any_layout(shape, center, k):
    A = abs(random_entries(shape, 90_000).coo().to_csr())
    dense = A.toarray() - center * A.toarray().mean(0)
    for form in A, A.T.to_csr().T, A.to_coo(), A.optimize():
        assert_triplets(dense, svds(form, k, center=center), singular_values(dense)[-k:])
    found = svds(A, k, center=center, v0=noise(min(shape)))
    assert_triplets(dense, found, singular_values(dense)[-k:])


def test_long_rows_of_low_rank_searched_from_the_longer_side():
    dense = noise((200, 3)) @ noise((3, 300), seed=1)
    assert_triplets(dense, svds(js.CSRTensor.from_dense(dense), 6), singular_values(dense)[-6:])


def test_constant_columns_have_no_components():
    assert svds(js.CSRTensor.from_dense(np.full((80, 70), 0.1)), 2, center=True)[1].max() < 1e-13


def test_more_copies_than_a_block_has_columns():
    block = noise((400, 40))
    A, values = js.from_scipy(sp.block_diag([block] * 7)), singular_values(block)
    np.testing.assert_allclose(svds(A, 9)[1], values[[-2] * 2 + [-1] * 7], rtol=1e-12)


def test_a_large_matrix_and_the_same_bits_for_any_split():
    d = 1 / (1 + np.random.default_rng(0).permutation(40_000) // 2)
    A, results = js.sparse.vstack([js.sparse.diags_array(d)] * 4), []
    for count in (1, 5):
        with forced_tasks(count):
            results.append(svds(A, 4))
    np.testing.assert_allclose(results[0][1], [1, 1, 2, 2], rtol=1e-12)
    for first, second in zip(*results, strict=True):
        assert_same_bits(first, second)


@pytest.mark.parametrize("scale", [1e-250, 1, 1e250])
def test_operators_options_and_scales(scale):
    dense = noise((100, 70))
    centred = dense - dense.mean(0)
    u, s, vh = svds(aslinearoperator(dense * scale), 3, tol=1e-6, v0=np.ones(70), center=True)
    assert_triplets(centred, (u, s / scale, vh), singular_values(centred)[-3:], 1e-11)
    assert svds(dense, 3, return_singular_vectors=False).shape == (3,)
    assert svds(dense, 3, return_singular_vectors="u")[2] is None
    assert svds(dense, 3, return_singular_vectors="vh")[0] is None


@pytest.mark.parametrize(("ncv", "solver"), [(4, "arpack"), (12, "lobpcg"), (1000, "propack")])
def test_scipys_other_options(ncv, solver):
    dense = noise((200, 120))
    found = svds(dense, 3, ncv=ncv, solver=solver, random_state=7)
    assert_triplets(dense, found, singular_values(dense)[-3:])
    assert_same_bits(found[0], svds(dense, 3, ncv=ncv, rng=7)[0])


def test_failures():
    A = js.from_scipy(path(5000))
    with pytest.raises(ConvergenceError, match="maxiter") as caught:
        svds(A, 2, maxiter=1)
    assert caught.value.vectors[0].shape == (5000, 2) and caught.value.residuals.min() > 1e-6
    with pytest.raises(TypeError, match="rmatvec"):
        svds(type("Forward", (), {"shape": (9, 9), "dtype": float, "matvec": np.negative})(), 2)
    wrong = LinearOperator((9, 9), np.cumsum, np.cumsum, dtype=float)
    with pytest.raises(ConvergenceError):
        svds(wrong, 2)
    for words, matrix, k in ("k is 4", A[:3], 4), ("k must be", A, 0), ("NaN", A * np.inf, 2):
        with pytest.raises(ValueError, match=words):
            svds(matrix, k)
