"""What `spsolve`, `splu` and `cholesky` take, return and refuse."""

import gc
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as sla
from direct_systems import KINDS, assert_solved, laplacian, system

import jitstride as js
from jitstride._runtime import machine
from support import assert_same_bits, noise

GRID = laplacian(15, 15)
B = noise((225, 70))


def test_every_form_of_matrix():
    A, b = system("convection", (15, 15))
    ours, coo = js.from_scipy(A), A.tocoo()
    halves = sp.coo_array((np.tile(coo.data / 2, 2), np.tile(coo.coords, 2)), A.shape)
    wide = js.CSRTensor(A.indptr.astype("i8"), A.indices.astype("i8"), A.data, A.shape)
    forms = [ours, ours.to_coo(), js.from_scipy(A.T).T, ours.optimize(), wide, halves, A.tocsc()]
    for form in *forms, sp.csr_matrix(A), A.todia(), A.toarray(), js.tensor(A.toarray()):
        assert_solved(A, js.linalg.spsolve(form, b), b)
        assert_solved(A, js.linalg.factorized(form)(b), b)


@pytest.mark.parametrize("size", [9, 225])
@pytest.mark.parametrize("b_dtype", ["i8", "f4", "f8", "c8"])
@pytest.mark.parametrize("dtype", ["i4", "f4", "f8", "c8", "c16"])
def test_dtypes(dtype, b_dtype, size):
    A, b = GRID[:size, :size].astype(dtype), (9 * noise(size, "c16" if "c" in b_dtype else "f8"))
    F, b = js.linalg.splu(A), b.astype(b_dtype)
    assert F.dtype == F.L.dtype == ("f8" if dtype == "i4" else dtype)
    for x in js.linalg.spsolve(A, b), F.solve(b):
        assert x.dtype == np.promote_types(F.dtype, b_dtype)
        exact = np.linalg.solve(A.toarray().astype(complex), b)
        np.testing.assert_allclose(x, exact, atol=200 * np.finfo(x.dtype).eps * abs(exact).max())


@pytest.mark.parametrize("shape", [(225,), (225, 1), (225, 2), (225, 16), (225, 70)], ids=str)
def test_scipys_shapes(shape):
    b, theirs = B[:, 0] if len(shape) == 1 else B[:, : shape[1]], sla.splu(GRID.tocsc())
    np.testing.assert_allclose(
        js.linalg.spsolve(GRID, b), sla.spsolve(GRID, b), atol=1e-12, strict=True
    )
    np.testing.assert_allclose(
        js.linalg.splu(GRID).solve(b), theirs.solve(b), atol=1e-12, strict=True
    )


def test_sparse_and_tensor_right_sides():
    b = sp.csc_array(B * (B > 0.9))
    exact = np.linalg.solve(GRID.toarray(), b.toarray())
    for given, kind in (b, sp.csc_array), (js.from_scipy(b), js.CSRTensor):
        x = js.linalg.spsolve(GRID, given)
        assert type(x) is kind
        np.testing.assert_allclose(x.toarray(), exact, atol=1e-12)
        np.testing.assert_allclose(js.linalg.spsolve(GRID, given[:, :1]), exact[:, 0], atol=1e-12)
    assert type(js.linalg.spsolve(GRID, js.ones(225))) is js.Tensor
    assert type(js.linalg.cholesky(GRID).solve_L(js.ones(225, 2))) is js.Tensor


def test_nothing_to_solve():
    for solve in js.linalg.spsolve, lambda A, b: js.linalg.splu(A).solve(b):
        assert solve(sp.csr_array((0, 0)), np.ones(0)).shape == (0,)
        assert solve(GRID, B[:, :0]).shape == (225, 0)
        assert not solve(GRID, np.zeros(225)).any()
    assert js.linalg.splu(sp.csr_array((0, 0))).slogdet() == (1, 0)
    assert js.linalg.cholesky(sp.csr_array((0, 0))).L.shape == (0, 0)


def test_out_may_be_the_right_side_or_strided():
    F, b, wide = js.linalg.splu(GRID), B[:, 0].copy(), np.zeros((225, 6))
    assert F.solve(b, out=b) is b
    F.solve(B[:, :3], out=wide[:, ::2])
    assert_solved(GRID, b, B[:, 0])
    assert_solved(GRID, wide[:, ::2], B[:, :3])
    assert not wide[:, 1::2].any()


def test_nan_in_one_column_spares_the_others():
    b = B[:, :3].copy()
    b[7, 1] = np.nan
    x = js.linalg.spsolve(GRID, b)
    assert np.isnan(x[:, 1]).all() and np.isnan(js.linalg.spsolve(GRID, b[:, 1])).all()
    assert_solved(GRID, x[:, ::2], b[:, ::2])


@pytest.mark.parametrize("kind", KINDS)
def test_the_factors_multiply_to_the_matrix(kind):
    A, _ = system(kind, (14, 14))
    F = js.linalg.splu(A)
    L, U, picks = F.L.toarray(), F.U.toarray(), np.ix_(F.perm_r, F.perm_c)
    assert (np.tril(L) == L).all() and (np.triu(U) == U).all() and (L.diagonal() == 1).all()
    assert (abs((L @ U)[picks] - A.toarray()) <= 1e-13 * (abs(L) @ abs(U))[picks]).all()
    sign, logarithm = F.slogdet()
    rows = abs(A).max(1).toarray()
    expected = np.linalg.slogdet(A.toarray() / rows[:, None])
    np.testing.assert_allclose([sign, logarithm - np.log(rows).sum()], expected, atol=1e-5)


@pytest.mark.parametrize("kind", ["definite", "Hermitian", "penalised"])
def test_cholesky_and_its_halves(kind):
    A, _ = system(kind, (15, 15))
    F, b = js.linalg.cholesky(A), noise((225, 3), "c16")
    L, perm = F.L.toarray(), F.perm
    np.testing.assert_allclose(L, np.linalg.cholesky(A.toarray()[np.ix_(perm, perm)]), 1e-12, 1e-13)
    for right in b, b[:, 0], b.real:
        np.testing.assert_allclose(L @ F.solve_L(right)[perm], right[perm], atol=1e-12)
        np.testing.assert_allclose(F.solve_LH(F.solve_L(right)), F.solve(right), atol=1e-12)
    root = F.solve_LH(np.eye(225))
    np.testing.assert_allclose(root @ root.conj().T, np.linalg.inv(A.toarray()), atol=1e-12)
    assert F.L.nnz <= F.nnz < F.nbytes and "Cholesky" in repr(F) and "flops" in repr(F)


def test_refactor_through_every_method():
    rng, F = np.random.default_rng(0), js.linalg.splu(GRID)
    storage = F._ladder.lowest().storage
    assert F.refactor(js.from_scipy(2 * GRID).to_coo()) is F
    assert F._ladder.lowest().storage is storage
    for kind in "indefinite", "random", "scaled", "wild entries", "wave", "negative", "definite":
        A = sp.csr_array(KINDS[kind](GRID, rng))
        for scale in 1, 1e-40:
            assert_solved(A * scale, F.refactor((A * scale).tocsc()).solve(B[:, 0]), B[:, 0])


@pytest.mark.parametrize("factorise", [js.linalg.splu, js.linalg.cholesky])
def test_a_failed_refactor_loses_nothing(factorise):
    F, singular = factorise(GRID), GRID.copy()
    singular.data[singular.indices == 3] = singular.data[GRID.indptr[3] : GRID.indptr[4]] = 0
    for A, message in (
        (GRID @ GRID, "another pattern"),
        (GRID[:9, :9], "another pattern"),
        (GRID * np.nan, "NaN"),
        (singular, "column 3|row 3"),
    ):
        with pytest.raises(ValueError, match=message):
            F.refactor(A)
        assert_solved(GRID, F.solve(B), B)


def test_it_keeps_nothing_of_the_callers_and_frees_its_own():
    for A in GRID.copy(), js.from_scipy(GRID.copy(), copy=False):
        F, scipys = js.linalg.splu(A), A if sp.issparse(A) else None
        A.data[:] = np.nan
        if scipys is not None:
            scipys.indices[:] = 2**30
        assert_solved(GRID, F.solve(B), B)
        assert_solved(GRID, pickle.loads(pickle.dumps(F)).solve(B), B)
    gc.disable()
    try:
        storage, F = weakref.ref(F._ladder.lowest().storage), None
        assert storage() is None
    finally:
        gc.enable()


def test_threads_solve_at_once():
    A, _ = system("no diagonal", (60, 60))
    F, rights = js.linalg.splu(A), noise((24, 3600))
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(F.solve, rights))
    assert_same_bits(np.array(found), np.array([F.solve(b) for b in rights]))


def test_as_a_preconditioner_and_an_inverse():
    F, b = js.linalg.splu(GRID), B[:, 0]
    for solve in js.linalg.cg, js.linalg.minres, js.linalg.gmres, js.linalg.bicgstab:
        for M in F, "direct":
            x, info = solve(GRID, b, rtol=1e-12, M=M, residuals=(steps := []))
            assert info == 0 and len(steps) <= 2 and np.allclose(GRID @ x, b)
    assert sla.cg(GRID, b, M=F, maxiter=2)[1] == 0
    lowest = np.linalg.eigvalsh(GRID.toarray())[:3]
    np.testing.assert_allclose(js.linalg.eigsh(GRID, 3, sigma=0, OPinv=F)[0], lowest)
    found = js.linalg.eigsh(sp.eye_array(225), 3, M=GRID, Minv=F)[0]
    np.testing.assert_allclose(found, 1 / lowest[::-1])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: js.linalg.spsolve(GRID[1:], B), ValueError, "square"),
        (lambda: js.linalg.spsolve(GRID, B[1:]), ValueError, r"b has shape \(224, 70\)"),
        (lambda: js.linalg.spsolve(GRID, GRID[1:]), ValueError, "b has shape"),
        (lambda: js.linalg.spsolve([[1, np.inf], [0, 1]], [1, 1]), ValueError, "row 0, column 1"),
        (lambda: js.linalg.spsolve([[1, 0], [0, np.nan]], [1, 1]), ValueError, "NaN"),
        (lambda: js.linalg.splu(sla.aslinearoperator(GRID)), TypeError, "only products"),
        (lambda: js.linalg.splu([[1, 1], [1, 1]]), RuntimeError, "singular"),
        (lambda: js.linalg.splu(GRID).solve(B, "C"), ValueError, "trans must be"),
        (lambda: js.linalg.splu(GRID).solve(B, out=B[:, :2]), ValueError, "out has shape"),
        (lambda: js.linalg.cholesky([[1, 2], [2, 1]]), np.linalg.LinAlgError, "row 1"),
        (lambda: js.linalg.cholesky(-GRID), np.linalg.LinAlgError, "not positive definite"),
        (lambda: js.linalg.cholesky(sp.tril(GRID)), ValueError, "Hermitian"),
        (lambda: js.linalg.cholesky(GRID * (1 + 0.1j)), ValueError, "Hermitian"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_factors_that_cannot_fit_are_refused_after_the_analysis(monkeypatch):
    monkeypatch.setattr(machine, "memory_bytes", lambda: 10**6)
    with pytest.raises(MemoryError, match=r"needs \d+ bytes.*cg with M='amg'"):
        js.linalg.spsolve(laplacian(20, 20, 20), np.ones(8000))
