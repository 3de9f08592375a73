"""No penalty row or stiff part excuses an error: an answer is right at its own scale, or raises."""

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp
import scipy.sparse.linalg as sla

import jitstride as js
from jitstride.linalg import ConvergenceError, eigsh, lobpcg, lsqr, svds
from spectra import (
    assert_eigenpairs,
    graded_eigenvalues,
    graded_singular_values,
    grid,
    line,
    path,
    penalised,
    rim,
    star,
)
from support import generators, noise

assert_close = np.testing.assert_allclose
PENALTIES = [(1e10, "f8"), (1e15, "f8"), (1e30, "f8"), (1e8, "f4")]
RTOL = {"f8": 1e-6, "f4": 1e-3}
INNER_MODES = np.linalg.eigvalsh(grid(18, 18).toarray())[:4]  # 0.0546, 0.136, 0.136, 0.217


def nearest(values, sigma, k):
    return np.sort(values[np.argsort(abs(values - sigma))[:k]])


def test_a_shift_on_an_eigenvalue_of_a_beam():
    n = 2000
    exact = (n + 1) ** 4 * (2 * np.sin(np.pi * np.arange(1, n + 1) / (2 * n + 2))) ** 4
    for sigma, k in (7890, 1), (7890, 2), (exact[9], 3):
        found = eigsh((n + 1) ** 4 * line(n) @ line(n), k, sigma=sigma)[0]
        assert_close(found, nearest(exact, sigma, k), rtol=1e-5)


@pytest.mark.parametrize("stiffness", [1e12, 1e25])
def test_a_shift_in_a_soft_block(stiffness):
    A, soft = (
        sp.block_diag([line(100), stiffness * line(300)]),
        np.linalg.eigvalsh(line(100).toarray()),
    )
    for sigma in 1.0, soft[40]:
        assert_close(eigsh(A, 3, sigma=sigma)[0], nearest(soft, sigma, 3), rtol=1e-10)


@pytest.mark.parametrize(
    ("which", "expected"),
    [("LA", [50, 51]), ("SA", [48, 49]), ("BE", [49, 50]), ("LM", [50, 50.5])],
)
def test_the_sides_of_a_shift_that_must_move(which, expected):
    diagonal = np.r_[np.arange(200.0), [50.5] * (which == "LM")]
    assert_close(eigsh(sp.diags_array(diagonal), 2, sigma=50, which=which)[0], expected)


@pytest.mark.parametrize(("penalty", "dtype"), PENALTIES)
def test_the_modes_inside_a_penalised_rim(penalty, dtype):
    A, X = penalised(20, penalty, dtype), noise((400, 4), dtype)
    for M in "amg", "jacobi":
        assert_close(lobpcg(A, X, M=M, largest=False)[0], INNER_MODES, rtol=RTOL[dtype])
    for which in "SA", "SM":
        assert_close(eigsh(A, 4, which=which)[0], INNER_MODES, rtol=RTOL[dtype])
    assert_close(eigsh(-A, 4, which="LA")[0], -INNER_MODES[::-1], rtol=RTOL[dtype])
    with pytest.raises(ConvergenceError):
        lobpcg(A, X, largest=False, maxiter=200)


def test_a_penalised_pencil_and_operator():
    A, M = penalised(20, 1e15), 2 * sp.eye_array(400)
    assert_close(eigsh(A, 4, M, which="SA")[0], INNER_MODES / 2)
    assert_close(lobpcg(A, noise((400, 4)), M, "amg", largest=False)[0], INNER_MODES / 2)
    assert_close(eigsh(sla.aslinearoperator(A), 4, which="SA")[0], INNER_MODES)
    with pytest.raises(ConvergenceError, match="too small beside the norm"):
        eigsh(penalised(20, 1e30), 4, which="BE")


@pytest.mark.parametrize("side", [20, 210])
@pytest.mark.parametrize("place", ["in the rim", "at the rim", "inside"])
def test_an_asymmetry_beside_penalty_rows(side, place):
    at = {"in the rim": (0, 1), "at the rim": (1, side + 1), "inside": (side + 1, side + 2)}[place]
    A = penalised(side, 1e15) + sp.coo_array(([0.5], ([at[0]], [at[1]])), (side**2, side**2))
    calls = [
        lambda: eigsh(A, 2),
        lambda: lobpcg(A, noise((side**2, 2))),
        lambda: js.linalg.minres(A, np.ones(side**2), check=True),
        lambda: js.from_scipy(A).optimize(symmetric=True),
    ]
    for call in calls + [lambda: eigsh(sla.aslinearoperator(A), 2)] * (place == "inside"):
        with pytest.raises(ValueError, match="not symmetric"):
            call()


@pytest.mark.parametrize("outlier", [1e6, 1e12, 1e15])
def test_values_beside_an_outlier(outlier):
    diagonal = np.r_[np.linspace(1, 2, 300), outlier]
    for solve in (lambda A: eigsh(A, 4)[0]), (lambda A: svds(A, 4)[1]):
        assert_close(solve(sp.diags_array(diagonal)), diagonal[-4:], rtol=1e-9)


def test_the_least_singular_values():
    dense = noise((200, 150))
    dense[:, -7:] = dense[:, :7]
    for matrix in dense, noise((600, 150)), noise((150, 600)):
        expected = np.linalg.svd(matrix, compute_uv=False)[::-1][:10]
        assert_close(svds(sp.csr_array(matrix), 10, which="SM")[1], expected, atol=1e-12)
    left, right = (np.linalg.qr(noise((n, 300), seed=n))[0] for n in (400, 300))
    for values in np.r_[1e-11, 1e-10, 1e-9, np.linspace(0.1, 1, 297)], np.logspace(-12, 0, 300):
        assert_close(svds(left * values @ right.T, 3, which="SM")[1], values[:3], rtol=1e-3)


def test_tiny_singular_values_of_a_matrix_too_large_to_span():
    values = np.r_[1e-11, 1e-10, 1e-9, np.linspace(0.3, 1, 897)]
    turns = [
        sp.block_diag([np.linalg.qr(noise((30, 30), seed=i + j))[0] for j in range(30)])
        for i in (0, 50)
    ]
    A = turns[0] @ sp.diags_array(np.random.default_rng(0).permutation(values)) @ turns[1]
    assert_close(svds(A, 2, which="SM")[1], values[:2], rtol=1e-3)


@pytest.mark.parametrize(
    ("constant", "dtype"), [(20240101, "f4"), (1.7e9, "f4"), (1.7e18, "f8"), (17 * 10**17, "i8")]
)
@pytest.mark.parametrize("form", [sp.csr_array, np.asarray])
def test_a_constant_column_has_no_component(constant, dtype, form):
    counts = np.random.default_rng(0).poisson(0.3, (500, 60)).astype(dtype)
    counts[:, 5] = 0
    expected = np.linalg.svd(counts - counts.mean(0, float), compute_uv=False)[4::-1]
    counts[:, 5] = constant
    assert_close(svds(form(counts), 5, center=True)[1], expected, rtol=1e-5)


def test_no_near_neighbour_is_skipped_in_single_precision():
    for seed in range(110, 130):
        diagonal = np.random.default_rng(seed).exponential(size=200).astype("f4")
        assert_close(svds(sp.diags_array(diagonal), 6)[1], np.sort(diagonal)[-6:], rtol=3e-4)


def test_an_indefinite_mass_matrix():
    A, X = grid(20, 20), noise((400, 4))
    negative = sp.diags_array(np.r_[np.ones(399), -1e-3])
    hidden = sp.block_diag([sp.eye_array(398), [[1, 2], [2, 1]]])
    for B, words in (negative, r"\[399, 399\] is -0.001"), (hidden, "positive definite"):
        with pytest.raises(ValueError, match=words):
            lobpcg(A, X, B, "amg", largest=False)
        with pytest.raises(ValueError, match=words):
            eigsh(A, 4, B, sigma=0)
    with pytest.raises(ValueError, match="positive definite"):
        lobpcg(A, X, sla.aslinearoperator(negative))


@pytest.mark.parametrize("k", [6, 25, 60, 110])
def test_a_mass_matrix_of_low_rank(k):
    C = sp.kron(sp.eye_array(110), [[0.1, 0.2, 0.3, 0.4]])
    K, M = grid(20, 22), C.T @ C
    expected = 1 / scipy.linalg.eigh(M.toarray(), K.toarray(), eigvals_only=True)[::-1][:k]
    assert_close(expected[:2], [0.1664746, 0.3899468], atol=1e-7)
    assert_eigenpairs(K, eigsh(K, k, M, sigma=0), expected, M=M)
    if k == 110:
        with pytest.raises(ValueError, match="rank of M is 110"):
            eigsh(K, 111, M, sigma=0)


@pytest.mark.parametrize("seed", range(4))
def test_lobpcg_on_a_star(seed):
    X = noise((500, 6), seed=seed)
    assert_eigenpairs(star(500), lobpcg(star(500), X, largest=False), [0, 1, 1, 1, 1, 1], 1e-6)
    assert_eigenpairs(star(500), lobpcg(star(500), X), [500, 1, 1, 1, 1, 1], 1e-5)


@pytest.mark.parametrize("k", [6, 10, 26, 28])
def test_both_ends_with_many_copies_take_few_cycles(k):
    A = sp.block_diag([line(100)] * 12)
    values = np.repeat(np.linalg.eigvalsh(line(100).toarray()), 12)
    found = eigsh(A, k, which="BE", maxiter=250)
    assert_eigenpairs(A, found, np.r_[values[: k // 2], values[-k // 2 :]])


def test_errors_that_help():
    with pytest.raises(
        ValueError, match=r"A\[0, 0\] is \(1\+0.1j\), and the diagonal must be real"
    ):
        eigsh(path(30) + 0.1j * sp.eye_array(30))
    A = grid(20, 20)
    for inverse in js.linalg.amg(A), sla.splu((A - 3 * sp.eye_array(400) / 7).tocsc()):
        with pytest.raises(ConvergenceError, match="OPinv must be the exact inverse"):
            eigsh(A, 2, sigma=0, OPinv=inverse)
    for M in "jacobi", "amg":
        with pytest.raises(ValueError, match=r"in row 0\. Use minres or gmres without M"):
            js.linalg.gmres(sp.csr_array([[0.0, 1], [1, 0]]), [1, 2], M=M)
    assert_close(svds(A, 1, options=None)[1], svds(A, 1)[1])


def random_hermitian(rng, dtype):
    """Return a matrix, its eigenvalues, the size of its zeros' terms, and whether it is stiff."""
    kind = rng.choice(["penalised", "graded", "blocks", "graph", "low rank"])
    A, contrast = grid(*rng.integers(6, 13, 2)), 10 ** rng.uniform(0, 30 if dtype == "f8" else 14)
    n = A.shape[0]
    if kind == "penalised":
        A = A + sp.diags_array(contrast * (rng.random(n) < rng.choice([0.02, 0.3])))
    elif kind == "graded":
        scales = sp.diags_array(contrast ** rng.uniform(-0.25, 0.25, n))
        A = scales @ A @ scales
    elif kind == "blocks":
        A = sp.block_diag([A, contrast * line(rng.choice([3, 40]))])
    elif kind == "graph":  # with isolated vertices
        links = sp.random_array((n, n), density=2 / n, rng=rng)
        A = sp.diags_array((links + links.T).sum(1)) - links - links.T
    else:
        A = (factor := sp.random_array((n, n // 2), density=0.2, rng=rng)) @ factor.T
    dense = (A := sp.csr_array((A + A.T) / 2, dtype=dtype)).toarray().astype(float)
    if kind in ("graph", "low rank"):
        return A, np.linalg.eigvalsh(dense), abs(dense).max(), False
    return A, graded_eigenvalues(dense), 0.0, True


def count_refusals(trials):
    """Run `(solve, expected, terms, is_stiff)`. Only a stiff matrix may be refused."""
    refusals = 0
    for solve, expected, terms, is_stiff in trials:
        try:
            found = solve()
        except ConvergenceError:
            assert is_stiff
            refusals += 1
        else:
            rounding = 30 * np.finfo(found.dtype).eps * terms
            assert_close(found, expected, rtol=RTOL[found.dtype.str[1:]], atol=rounding)
    return refusals


def test_eigsh_on_random_hard_matrices():
    def trials():
        for rng in generators(70):
            A, values, *facts = random_hermitian(rng, rng.choice(["f8", "f4"]))
            k, sigma = int(rng.choice([1, 4, 9])), float(rng.choice(values))
            options, expected = [
                ({"which": "SA"}, values[:k]),
                ({"which": "SM"}, values[:k]),
                ({"which": "LM"}, values[-k:]),
                ({"sigma": sigma}, nearest(values, sigma, k)),
            ][rng.integers(4)]
            yield (lambda A=A, k=k, o=options: eigsh(A, k, **o)[0]), expected, *facts

    assert count_refusals(trials()) <= 0.1 * len([*generators(70)])


def test_lobpcg_on_random_hard_matrices():
    def trials():
        for rng in generators(40):
            A, values, *facts = random_hermitian(rng, "f8")
            X, options = rng.random((values.size, 3)), {"M": "jacobi", "largest": False}
            yield (lambda A=A, X=X, o=options: lobpcg(A, X, **o)[0]), values[:3], *facts

    assert count_refusals(trials()) <= 0.1 * len([*generators(40)])


def test_svds_on_random_hard_matrices():
    def trials():
        for rng in generators(60):
            shape, dtype = rng.choice([(100, 70), (80, 80), (66, 90)]), rng.choice(["f8", "f4"])
            dense = rng.standard_normal(shape) * (rng.random(shape) < 0.3)
            contrast, kind = 10 ** rng.uniform(0, 18 if dtype == "f8" else 9), rng.integers(5)
            if kind < 2:
                (dense.T if kind else dense)[:2] *= contrast
            elif kind == 2:
                dense *= contrast ** rng.uniform(-1, 0, shape[1])
            elif kind == 3:
                dense[:, -5:], dense[-3:] = dense[:, :5], 0
            else:
                dense[:, 4:] = 0
            values = graded_singular_values(dense := dense.astype(dtype))
            which, expected = [("SM", values[:6]), ("LM", values[-6:])][rng.integers(2)]
            A, is_stiff = sp.csr_array(dense), kind < 3
            terms = 0.0 if is_stiff else values[-1]
            yield (lambda A=A, w=which: svds(A, 6, which=w)[1]), expected, terms, is_stiff

    assert count_refusals(trials()) <= 0.25 * len([*generators(60)])


@pytest.mark.parametrize(
    "solve", [js.linalg.cg, js.linalg.minres, js.linalg.gmres, js.linalg.bicgstab]
)
@pytest.mark.parametrize(("penalty", "dtype"), [(1e6, "f8"), *PENALTIES])
def test_boundary_values_set_by_a_penalty(solve, penalty, dtype):
    A = penalised(30, penalty, dtype)
    b = (penalty * rim(30) * np.linspace(1, 2, 900) + 0.01).astype(dtype)
    expected = sla.spsolve(A.astype(float).tocsc(), b.astype(float))
    for M in None, "jacobi", "amg":
        x, info = solve(A, b, M=M, maxiter=300)
        assert (info == 0) == np.allclose(x, expected, rtol=3e-3)
        assert info == 0 or (M is None and dtype == "f4")
    assert solve(A, b, M="jacobi", maxiter=1)[1] > 0


@pytest.mark.parametrize("weight", [1e3, 1e6, 1e12])
@pytest.mark.parametrize("is_consistent", [True, False])
def test_lsqr_with_heavy_rows_or_columns(weight, is_consistent):
    B = sp.random_array((600, 100), density=0.1, rng=0).toarray()
    b = B @ noise(100) + (not is_consistent) * noise(600)
    rows, cols = (np.where(np.arange(n) < 3, weight, 1) for n in B.shape)
    by_rows = scipy.linalg.lstsq(rows[:, None] * B, rows * b, 0, lapack_driver="gelsy")[0]
    for A, target, units, expected in (
        (rows[:, None] * B, rows * b, 1, by_rows),
        (B * cols, b, cols, np.linalg.lstsq(B, b)[0]),
    ):
        x, istop, *_ = lsqr(sp.csr_array(A), target)
        assert istop == (3 if weight > 1e8 else 1 if is_consistent else 2)
        assert istop == 3 or np.allclose(x * units, expected, atol=2e-3)
