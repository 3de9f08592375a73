"""Multigrid is judged by the steps that it leaves, and by SciPy's product with the solution."""

import pickle
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as spla
import skfem
from skfem.models import elasticity, poisson

import jitstride as js
from jitstride import _gallery as cases
from jitstride._runtime.threads import forced_tasks
from support import assert_same_bits, noise, shuffled

slow = pytest.mark.slow  # each further dtype, or blocks, compiles the whole set-up again


def diffusion(n, across=1.0, contrast=1.0, is_fixed=True, dimensions=2):
    """Finite differences on n^d points, with one conductivity for each edge."""
    rng = np.random.default_rng(0)
    step = sp.eye_array(n + 1, n) - sp.eye_array(n + 1, n, k=-1)
    step, total = step if is_fixed else step.tocsr()[1:-1], 0
    for axis in range(dimensions):
        before, after = sp.eye_array(n**axis), sp.eye_array(n ** (dimensions - 1 - axis))
        edges = sp.kron(sp.kron(before, step), after, "csr")
        weights = (across if axis else 1) * contrast ** rng.random(edges.shape[0])
        total = total + edges.T @ sp.diags_array(weights) @ edges
    return sp.csr_array(total)


def elements(element, refinements):
    basis = skfem.Basis(skfem.MeshTri.init_circle(refinements), element)
    return sp.csr_array(
        skfem.condense(poisson.laplace.assemble(basis), D=basis.get_dofs(), expand=False)
    )


def with_boundary_rows(n, kind):
    matrix, is_edge = diffusion(n, is_fixed=False), np.arange(n * n) < n
    inner, edge = sp.diags_array(1.0 - is_edge), sp.diags_array(1.0 * is_edge)
    if kind == "penalty":
        return matrix + 1e30 * edge
    return inner @ matrix @ inner + edge if kind == "both" else inner @ matrix + edge


def convection(n, speed):
    upwind = sp.eye_array(n) - sp.eye_array(n, k=-1)
    return (diffusion(n) + speed * sp.kronsum(upwind, 0.5 * upwind)).tocsr()


def steps(matrix, M="amg", solve=js.linalg.cg, rtol=1e-8):
    b, history = noise(matrix.shape[0], matrix.dtype), []
    b -= b.mean()
    x, info = solve(matrix, b, rtol=rtol, M=M, residuals=history, maxiter=200)
    assert info == 0 and np.linalg.norm(b - matrix @ x) <= 1.1 * rtol * np.linalg.norm(b)
    return len(history)


PROBLEMS = {
    "line": lambda k: diffusion(1000 * 8**k, dimensions=1) + 1e-7 * sp.eye_array(1000 * 8**k),
    "square": lambda k: diffusion(50 << 2 * k),
    "cube": lambda k: diffusion(14 + 22 * k, dimensions=3),
    "anisotropic": lambda k: diffusion(50 << 2 * k, across=1e-3),
    "rough": lambda k: diffusion(50 << 2 * k, contrast=1e3),
    "singular": lambda k: diffusion(50 << 2 * k, is_fixed=False),
    "negative": lambda k: -diffusion(50 << 2 * k),
    "linear elements": lambda k: elements(skfem.ElementTriP1(), 5 + 2 * k),
    "quadratic elements": lambda k: elements(skfem.ElementTriP2(), 4 + 2 * k),
    "identity rows and columns": lambda k: with_boundary_rows(50 << 2 * k, "both"),
    "penalty rows": lambda k: with_boundary_rows(50 << 2 * k, "penalty"),
}


@pytest.mark.parametrize("name", PROBLEMS)
def test_steps_are_few_and_hardly_grow_with_the_mesh(name):
    coarse, fine = (steps(PROBLEMS[name](k)) for k in (0, 1))
    assert fine <= min(25, coarse + 5)


@pytest.mark.parametrize("solve", [js.linalg.gmres, js.linalg.bicgstab])
def test_matrices_that_are_not_symmetric(solve):
    assert steps(with_boundary_rows(100, "rows"), solve=solve) <= 15
    assert all(steps(convection(100, speed), solve=solve) <= 25 for speed in (0.1, 10))


def test_a_scaled_matrix_with_its_near_nullspace():
    scales = 10 ** noise(3600)
    matrix = sp.diags_array(scales) @ diffusion(60) @ sp.diags_array(scales)
    assert steps(matrix, js.linalg.amg(matrix, near_nullspace=1 / scales)) <= 15
    assert steps(1e200 * diffusion(60)) == steps(1e-200 * diffusion(60)) == steps(diffusion(60))


@pytest.mark.parametrize("coupling", [[[1, 0], [0, 1]], [[1, 0.3], [0.3, 2]]])
def test_convection_of_several_fields(coupling):
    @skfem.BilinearForm
    def form(u, v, w):
        (x, y), (du_dx, du_dy) = np.pi * w.x, u.grad
        wind = np.sin(x) * np.cos(y) * du_dx - np.cos(x) * np.sin(y) * du_dy
        return (u.grad * v.grad).sum(0) / 200 + wind * v

    mesh = skfem.MeshTri.init_tensor(*[np.linspace(0, 1, 65)] * 2)
    basis = skfem.Basis(mesh, skfem.ElementTriP2())
    scalar = skfem.condense(form.assemble(basis), D=basis.get_dofs(), expand=False)
    matrix = sp.kron(sp.csr_array(scalar), sp.csr_array(coupling), "csr")
    for modes in None, np.tile(np.eye(2), (scalar.shape[0], 1)):
        M = js.linalg.amg(matrix, near_nullspace=modes, block_size=2)
        assert steps(matrix, M, js.linalg.gmres) <= 45


def sizes(M):
    rows = re.findall(r"^ +\d+ +([\d,]+) +([\d,]+)", repr(M), re.MULTILINE)
    return np.array([[int(cell.replace(",", "")) for cell in row] for row in rows])


def test_the_repr_lists_the_levels():
    M = js.linalg.amg(matrix := diffusion(100))
    rows, entries = sizes(M).T
    assert (M.shape, M.dtype, rows[0], entries[0]) == (matrix.shape, "f8", 10_000, matrix.nnz)
    assert rows[-1] <= 100 and all(rows[1:] < rows[:-1] / 2) and entries.sum() < 1.7 * matrix.nnz
    assert f"{len(rows)} levels, operator complexity {entries.sum() / matrix.nnz:.2f}" in repr(M)


def test_it_is_symmetric_and_definite_where_the_matrix_is():
    matrix = diffusion(30, contrast=100)
    dense = js.linalg.amg(matrix) @ np.eye(900)
    np.testing.assert_allclose(dense, dense.T, atol=1e-13)
    spectrum = np.linalg.eigvals(dense @ matrix).real
    assert spectrum.min() > 0.3 and spectrum.max() < 1.5


def check_the_adjoint(matrix):
    M, u, v = js.linalg.amg(matrix), *noise((2, matrix.shape[0]), "c16")
    assert np.vdot(u, M.matvec(v)) == pytest.approx(np.vdot(M.rmatvec(u), v), rel=1e-10)


@slow
def test_the_adjoint():
    check_the_adjoint(convection(60, 3))
    check_the_adjoint(diffusion(60) + 0.1j * sp.eye_array(3600))
    check_the_adjoint(shuffled(js.from_scipy(convection(300, 3))))


def test_scipys_solvers_take_it():
    M, b = js.linalg.amg(matrix := diffusion(60)), noise(3600)
    for solve in (spla.cg, spla.minres, spla.gmres, spla.bicgstab):
        x, info = solve(matrix, b, M=M, rtol=1e-10, maxiter=20)
        assert info == 0 and np.allclose(matrix @ x, b, atol=1e-6)
    lowest, _ = spla.lobpcg(matrix, noise((3600, 1)), M=M, largest=False, tol=1e-8, maxiter=30)
    assert lowest[0] == pytest.approx(4 - 4 * np.cos(np.pi / 61))
    assert isinstance(M @ js.tensor(b), js.Tensor)


def test_the_same_bits_for_any_split_and_from_any_thread():
    matrix, b, results = diffusion(120, contrast=100), noise(14_400), []
    for count in (1, 2, 7, 64):
        with forced_tasks(count):
            results.append((M := js.linalg.amg(matrix)) @ b)
        assert_same_bits(results[-1], results[0])
    with ThreadPoolExecutor(4) as pool:
        for power, result in enumerate(pool.map(lambda k: M @ (b * 2**k), range(40))):
            assert_same_bits(result, results[0] * 2**power)


@pytest.mark.parametrize("n", [8, 12, 60])
def test_later_changes_do_not_show(n):
    matrix, b, modes = diffusion(n, contrast=10), noise(n * n), np.ones(n * n)
    M = js.linalg.amg(js.from_scipy(matrix, copy=False), near_nullspace=modes)
    expected = M @ b
    matrix.data[:], matrix.indices[:], modes[:] = 0, 0, 0
    assert_same_bits(M @ b, expected)


def test_every_kind_of_matrix():
    matrix, b = diffusion(20), noise(400)
    A, expected = js.from_scipy(matrix), js.linalg.amg(matrix) @ b
    for other in (A.to_coo(), A.T, A.optimize(), matrix.tocsc(), matrix.astype("i4")):
        np.testing.assert_allclose(js.linalg.amg(other) @ b, expected, atol=1e-12)
    assert steps(matrix.toarray()) <= 15


def test_small_matrices_are_inverted():
    matrix, b = convection(9, 2), noise(81)
    np.testing.assert_allclose(js.linalg.amg(matrix) @ b, spla.spsolve(matrix, b))
    assert (js.linalg.amg(sp.csr_array((0, 0))) @ np.ones(0)).shape == (0,)


def test_what_does_not_coarsen_is_only_smoothed():
    M = js.linalg.amg(matrix := sp.diags_array(np.linspace(1, 1e6, 200_000)))
    assert "only smoothed" in repr(M) and len(sizes(M)) == 1 and steps(matrix, M) == 1


def test_hubs_do_not_make_dense_levels():
    links = abs(cases.random_edges(20_000, 3, hubs=True).to_csr().to_scipy())
    matrix = sp.diags_array(1e-3 + (links + links.T).sum(1)) - links - links.T
    assert sizes(M := js.linalg.amg(matrix))[:, 1].sum() < 4 * matrix.nnz
    assert steps(matrix, M) <= 40


def changed(row, col, value):
    matrix = diffusion(20)
    matrix[row, col] = value
    return matrix


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"A": sp.eye_array(3, 4)}, ValueError, "square"),
        ({"A": changed(7, 7, 0)}, ValueError, "0 or negligible in row 7"),
        ({"A": changed(9, 8, np.nan)}, ValueError, "NaN or infinity in row 9"),
        ({"A": spla.aslinearoperator(np.eye(3))}, TypeError, "needs the entries"),
        ({"near_nullspace": np.ones((2, 400))}, ValueError, "near_nullspace has shape"),
        ({"near_nullspace": np.full(400, np.inf)}, ValueError, "near_nullspace holds NaN"),
        ({"block_size": 3}, ValueError, "divide A's 400 rows"),
        ({"block_size": 2.0}, TypeError, "block_size"),
    ],
)
def test_bad_arguments(options, error, message):
    with pytest.raises(error, match=message):
        js.linalg.amg(**{"A": diffusion(20), **options})


def test_misuse_of_the_result():
    M = js.linalg.amg(diffusion(20))
    with pytest.raises(ValueError, match="shape"):
        M @ np.ones(399)
    with pytest.raises(TypeError, match="pickle the matrix"):
        pickle.dumps(M)


def beam(n, is_penalised):
    mesh = skfem.MeshTet.init_tensor(np.linspace(0, 4, 4 * n + 1), *[np.linspace(0, 1, n + 1)] * 2)
    basis = skfem.Basis(mesh, skfem.ElementVector(skfem.ElementTetP1()), intorder=1)
    matrix = sp.csr_array(elasticity.linear_elasticity().assemble(basis))
    is_free = mesh.p[0].repeat(3) > 0
    motions = [np.tile(axis, len(mesh.p.T)) for axis in np.eye(3)]
    motions = np.transpose(motions + [np.cross(axis, mesh.p.T).ravel() for axis in np.eye(3)])
    if is_penalised:
        return matrix + sp.diags_array(1e20 * ~is_free), motions
    return matrix[is_free][:, is_free], motions[is_free]


@slow
@pytest.mark.parametrize("is_penalised", [False, True])
def test_elasticity_with_its_rigid_body_motions(is_penalised):
    for n in (5, 10):
        matrix, motions = beam(n, is_penalised)
        M = js.linalg.amg(matrix, near_nullspace=motions, block_size=3)
        assert steps(matrix, M) <= 25
    assert steps(matrix, js.linalg.amg(matrix, near_nullspace=motions)) <= 45
    assert steps(matrix, js.linalg.amg(matrix, block_size=3)) <= 40
    with forced_tasks(7):
        split = js.linalg.amg(matrix, near_nullspace=motions, block_size=3)
    assert_same_bits(split @ motions[:, 3], M @ motions[:, 3])


@slow
def test_other_dtypes():
    matrix, phases = diffusion(80), np.exp(5j * noise(6400))
    hermitian = sp.diags_array(phases) @ matrix @ sp.diags_array(phases.conj())
    assert steps(hermitian, js.linalg.amg(hermitian, near_nullspace=phases)) <= 12
    assert steps(matrix + 0.01j * sp.eye_array(6400), solve=js.linalg.gmres) <= 12
    assert js.linalg.amg(single := matrix.astype("f4")).dtype == "f4"
    assert steps(single, rtol=1e-4) <= 8 and steps(matrix, js.linalg.amg(single)) <= 12


@slow
def test_a_mesh_in_no_order():
    matrix = shuffled(js.from_scipy(diffusion(300))).to_scipy()
    assert steps(matrix) <= 15
    matrix[54_321, 54_321] = 0
    with pytest.raises(ValueError, match="in row 54321"):
        js.linalg.amg(matrix)
