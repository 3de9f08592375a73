"""Solvers renumber a refined mesh by levels, and the caller never sees that."""

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as spla
import skfem
from scipy.sparse.csgraph import reverse_cuthill_mckee
from skfem.models import poisson

import jitstride as js
from jitstride import _gallery as cases
from jitstride._formats import levels, tuning
from jitstride._multigrid.hierarchy import Hierarchy
from jitstride._runtime.threads import forced_tasks
from support import assert_same_bits, noise, random_entries

each_method = pytest.mark.parametrize("name", ["cg", "bicgstab", "gmres", "minres"])


@pytest.fixture(scope="module")
def mesh():
    basis = skfem.Basis(skfem.MeshTri().refined(7), skfem.ElementTriP1())
    whole = poisson.mass.assemble(basis) + 1e-3 * poisson.laplace.assemble(basis)
    return sp.csr_array(skfem.condense(whole, D=basis.get_dofs(), expand=False))


def record(monkeypatch, owner, name):
    """Return a list that says, for each later call of a function, whether it found anything."""
    found, function = [], getattr(owner, name)

    def spy(*arguments):
        found.append((result := function(*arguments)) is not None)
        return result

    monkeypatch.setattr(owner, name, spy)
    return found


def bandwidth(matrix, order):
    rows, cols = matrix[order][:, order].nonzero()
    return abs(rows - cols).max()


def assert_solved(matrix, found, b, rtol=1e-9):
    assert found[1] == 0 and np.linalg.norm(b - matrix @ found[0]) <= 1.01 * rtol * np.linalg.norm(
        b
    )


def test_the_order_is_as_narrow_as_scipys_even_with_isolated_rows(mesh):
    matrix = sp.block_diag([sp.eye_array(3), mesh], "csr")
    order = levels.level_order(js.from_scipy(matrix)._entries)
    assert sorted(order) == list(range(matrix.shape[0]))
    theirs = reverse_cuthill_mckee(sp.csr_matrix(matrix), True)
    assert bandwidth(matrix, order) <= bandwidth(matrix, theirs) + 1 < 200


def test_other_matrices_keep_their_order(mesh):
    grid = cases.grid_operator(26)
    fields = js.sparse.block_array([[grid, grid], [grid, grid]]).to_csr()
    assert levels.may_need_levels(js.from_scipy(mesh)._entries)
    assert not levels.may_need_levels(grid._entries) and not levels.may_need_levels(fields._entries)
    assert levels.level_order(random_entries((9000, 9000), 120_000).coo().to_csr()._entries) is None


@each_method
@pytest.mark.parametrize("M", [None, "jacobi"])
def test_long_solves(name, M, mesh, monkeypatch):
    renumbered, b = record(monkeypatch, js._solvers.common.tuned, "in_level_order"), noise(16129)
    limit = 20 if name == "gmres" else 400  # 400 steps
    for A in (plain := js.from_scipy(mesh)), plain.optimize():
        x, _ = getattr(js.linalg, name)(A, b, M=M, rtol=0, maxiter=limit)
        assert_solved(mesh, (x, 0), b)
    assert renumbered == [True, True]


def test_eigenvalues_and_evolution(mesh, monkeypatch):
    renumbered, v = record(monkeypatch, tuning, "level_order"), noise(16129)
    A = js.from_scipy(matrix := mesh + sp.diags_array(1e-2 * np.exp(v)))
    values, vectors = js.linalg.eigsh(A, 2, tol=1e-10)
    np.testing.assert_allclose(values, np.sort(spla.eigsh(matrix, 2)[0]), rtol=1e-9)
    np.testing.assert_allclose(matrix @ vectors, vectors * values, atol=1e-9 * values.max())
    expected = spla.expm_multiply(-1e4j * matrix, v)
    np.testing.assert_allclose(js.linalg.expm_multiply(A, v, t=-1e4j), expected, atol=1e-9)
    assert renumbered == [True, True]


def test_an_optimized_matrix_keeps_and_counts_its_renumbered_form(mesh):
    op, b = js.from_scipy(mesh).optimize(), noise(16129)
    sizes = [op.nbytes]
    for _ in range(2):
        js.linalg.cg(op, b, rtol=0, maxiter=100)
        sizes.append(op.nbytes)
    assert sizes[0] < sizes[1] == sizes[2]


@each_method
def test_a_solve_adopts_the_order_of_its_own_hierarchy(name, mesh, monkeypatch):
    adopted, solve = record(monkeypatch, Hierarchy, "in_own_order"), getattr(js.linalg, name)
    A, b, seen = js.from_scipy(mesh), noise((16129, 2)), []
    M, options = js.linalg.amg(A), {"callback_type": "x"} if name == "gmres" else {}
    for form in A, A.optimize(symmetric=True), A.to_coo():
        assert_solved(mesh, solve(form, b, noise(16129), rtol=1e-9, M=M), b)
    for wave in (b[:, 0], b[:, 0] + 1j * b[:, 1])[: 1 + (name == "cg")]:
        found = solve(A, wave, rtol=1e-9, M=M, callback=lambda x: seen.append(x.copy()), **options)
        assert_solved(mesh, found, wave)
        assert_same_bits(found[0], seen[-1])
    assert all(adopted) and len(adopted) >= 4


@pytest.mark.parametrize("decades", [0, 12])
def test_a_matrix_that_has_changed_in_one_row_is_not_taken_for_the_old_one(
    mesh, decades, monkeypatch
):
    adopted, scales = record(monkeypatch, Hierarchy, "in_own_order"), 10 ** (decades * noise(16129))
    A = js.from_scipy(sp.diags_array(scales) @ mesh @ sp.diags_array(scales))
    M, diagonal = js.linalg.amg(A, near_nullspace=1 / scales), A.diagonal().copy()
    for factor in 1, 1 + 1e-9, 2:
        diagonal[scales.argmin()] *= factor
        A.setdiag(diagonal)
        x, info = js.linalg.cg(A, b := scales * noise(16129), rtol=1e-10, M=M)
        assert info == 0 and np.linalg.norm((b - A @ x) / scales) <= 1e-7 * np.linalg.norm(
            b / scales
        )
    assert adopted == [True, False, False]


def test_a_shifted_system_and_any_split(mesh):
    b, results = noise(16129), []
    for count in 1, 7:
        with forced_tasks(count):
            results.append(js.linalg.minres(mesh, b, shift=-1e-4, M="amg", rtol=1e-9, check=True))
    assert_solved(mesh + 1e-4 * sp.eye_array(16129), results[0], b)
    assert_same_bits(results[0][0], results[1][0])
