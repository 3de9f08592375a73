"""Every nonsingular system is solved row by row, beside SuperLU; a singular one is refused."""

import numpy as np
import pytest
import scipy.sparse as sp
from direct_systems import KINDS, assert_solved, laplacian, row_error, system
from hypothesis import given
from hypothesis import strategies as st

import jitstride as js
from jitstride._direct import inputs
from jitstride._direct.ladder import Ladder
from jitstride._direct.recipes import Recipes
from support import noise, read_with_scipy

SOLVERS = js.linalg.spsolve, lambda A, b: js.linalg.splu(A).solve(b)


@pytest.mark.parametrize("solve", SOLVERS)
@pytest.mark.parametrize(("corner", "last", "x"), [(0, 0, [2, 1]), (1e-20, 1, [1, 1])])
def test_pivots_that_must_move(solve, corner, last, x):
    np.testing.assert_allclose(solve(np.array([[corner, 1], [1, last]]), [1, 2]), x, rtol=1e-15)


@pytest.mark.parametrize("sides", [(6, 6), (30, 30), (9, 10, 12), (110, 110)], ids=str)
@pytest.mark.parametrize("kind", KINDS)
def test_hard_systems(kind, sides):
    A, b = system(kind, sides)
    point = np.eye(1, len(b), len(b) // 3)[0]
    for right in b, point, A @ np.ones(len(b)):
        assert_solved(A, js.linalg.spsolve(A, right), right)


@pytest.mark.parametrize("seed", [0, 1, 2])
@pytest.mark.parametrize("kind", ["tiny diagonal", "no diagonal", "no diagonal, symmetric"])
@pytest.mark.parametrize("side", [90, 110])
def test_unstable_factors_are_not_excused_in_the_far_rows_of_a_point_source(kind, side, seed):
    A, b = system(kind, (side, side), seed=seed)
    point = np.eye(1, len(b), len(b) // 3)[0]
    assert_solved(A, js.linalg.spsolve(A, point), point)


@pytest.mark.parametrize("kind", KINDS)
def test_blocks_and_transposes_of_hard_systems(kind):
    A, _ = system(kind, (20, 20), seed=1)
    F, B = js.linalg.splu(A), noise((A.shape[0], 3), A.dtype)
    for trans, matrix in ("N", A), ("T", A.T), ("H", A.conj().T):
        assert_solved(matrix, F.solve(B, trans), B)
        assert_solved(matrix, F.solve(B[:, 0], trans), B[:, 0])


@pytest.mark.parametrize("kind", ["random", "complex", "saddle point", "dense lines", "scaled"])
def test_the_last_resort_alone(kind):
    A, b = system(kind, (25, 25))
    recipes = Recipes(*inputs.prepared(inputs.square_entries(A), False))
    ladder = Ladder(recipes, recipes.in_order()[-1:])
    assert ladder.lowest().method == "LU with partial pivoting"
    for trans, matrix in ("N", A), ("T", A.T):
        for right in b, np.c_[b, b[::-1]]:
            assert_solved(matrix, ladder.solve(right, trans, b.dtype), right)
    factors = ladder.lowest()
    lower, upper, (rows, cols) = (
        factors.unscaled_lower(),
        factors.unscaled_upper(),
        factors.orders(),
    )
    L, U = (js.CSRTensor(*part.arrays(), A.shape).to_scipy() for part in (lower, upper))
    assert (abs(L @ U - A[rows][:, cols]) > 1e-12 * (abs(L) @ abs(U))).nnz == 0
    np.testing.assert_allclose(ladder.lowest().slogdet(), np.linalg.slogdet(A.toarray()), 1e-6)


@given(st.integers(1, 400), st.floats(0, 4), st.sampled_from([0, 4, 30]), st.integers(0, 2**32))
def test_random_patterns_around_a_hidden_diagonal(n, each, decades, seed):
    rng = np.random.default_rng(seed)
    rows, cols = rng.integers(0, n, (2, int(each * n)))
    rows, cols = np.r_[rows, :n], np.r_[cols, rng.permutation(n)]
    sizes = 10 ** rng.uniform(-decades / 2, decades / 2, (2, n))
    values = rng.uniform(1, 2, rows.size) * rng.choice([-1, 1], rows.size)
    A = sp.csr_array((values * sizes[0, rows] * sizes[1, cols], (rows, cols)), (n, n))
    b = rng.standard_normal(n) * sizes[0]
    for solve in SOLVERS:
        assert_solved(A, solve(A, b), b)


@pytest.mark.parametrize("name", ["hangGlider_2", "adder_dcop_05", "reorientation_1", "watt_2"])
def test_real_matrices_that_defeat_static_pivots(name, matrix_folder):
    if not (path := matrix_folder / f"{name}.mtx").exists():
        pytest.skip(f"{name} is not in the folder")
    A = sp.csr_array(read_with_scipy(path))
    for solve in SOLVERS:
        assert row_error(A, solve(A, b := np.ones(A.shape[0])), b) < 1e-14


def floating(sides, decades):
    """Return the Laplacian of a grid with random weights, and no fixed node."""
    links = sp.triu(laplacian(*sides), 1, format="csr")
    links.data *= 10 ** np.random.default_rng(0).uniform(0, decades, links.nnz)
    return sp.csr_array(links + links.T - sp.diags_array((links + links.T).sum(1)))


@pytest.mark.parametrize("decades", [0, 4, 9])
@pytest.mark.parametrize("sides", [(2,), (5,), (900,), (5, 5), (40, 40), (9, 9, 9)], ids=str)
def test_a_laplacian_with_no_fixed_node(sides, decades):
    A = floating(sides, decades)
    b = A @ noise(A.shape[0])
    assert abs(A @ js.linalg.spsolve(A, b) - b).max() < 1e-9 * abs(b).max()
    for right in np.ones(len(b)), np.c_[b, np.ones(len(b))]:
        with pytest.raises(np.linalg.LinAlgError, match=r"singular.*column \d+") as caught:
            js.linalg.spsolve(A, right)
        assert isinstance(caught.value, RuntimeError)


@pytest.mark.parametrize("solve", SOLVERS)
@pytest.mark.parametrize("size", [4, 300])
def test_singular_patterns_are_named(solve, size):
    A, b = sp.lil_array(laplacian(size)), np.ones(size)
    A[:, 2] = 0
    for matrix, cause in (A, "column 2 has only zeros"), (A.T, "row 2 has only zeros"):
        with pytest.raises(RuntimeError, match=f"singular: {cause}"):
            solve(matrix, b)
    arrow = sp.lil_array((size, size))
    arrow[0], arrow[:, 0] = 1, 2
    with pytest.raises(RuntimeError, match="singular"):
        solve(arrow, np.arange(size))


@pytest.mark.parametrize("solve", SOLVERS)
def test_nearly_singular_and_growing_systems_are_not_refused(solve):
    nearly = laplacian(30, 30, is_fixed=False) + 1e-12 * sp.eye_array(900)
    growing = sp.diags_array([1.0, -10], offsets=[0, -1], shape=(200, 200))
    for A in nearly, growing:
        assert row_error(A, solve(A, b := np.ones(A.shape[0])), b) < 1e-14


@pytest.mark.parametrize("scale", [1e-300, 1e-150, 1e150, 1e300])
@pytest.mark.parametrize("kind", ["definite", "random", "wave", "shuffled rows", "no diagonal"])
def test_any_magnitude(kind, scale):
    A, b = system(kind, (40, 40))
    assert row_error(A, js.linalg.spsolve(A * scale, b * scale), b) < 1e-13


def test_a_solution_that_overflows_is_an_error():
    with pytest.raises(np.linalg.LinAlgError, match="overflows"):
        js.linalg.spsolve(1e-300 * laplacian(200), np.full(200, 1e300))
