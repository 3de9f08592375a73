"""What `optimize()` picks for each class of matrix, and what its result offers."""

import pickle
import types

import numpy as np
import pytest
import scipy.sparse as sp
import skfem
from skfem.models import poisson

import jitstride as js
from jitstride import _gallery as cases
from jitstride._entries.locality import fetch_rates
from jitstride._formats import choice
from jitstride._formats.model import Profile, Proposal
from jitstride._formats.tuning import optimized
from jitstride._formats.use import Use
from jitstride._interop.operators import as_operator
from jitstride._runtime.threads import forced_tasks
from support import assert_same, assert_same_bits, noise, random_entries, shuffled, small_numbers


def with_irregular_rows(matrix):
    extra = random_entries(matrix.shape, 900)
    return matrix + extra._replace(rows=extra.rows % 3 * 100).csr()


def varied(matrix):
    return matrix.with_values(noise(matrix.nnz))


def mesh(unknowns=1, entries=600_000):
    nodes = random_entries((120_000 // unknowns**2,) * 2, entries // unknowns**2, order="banded")
    return varied(js.from_scipy(sp.kron(nodes.scipy(), np.ones((unknowns, unknowns)), "csr")))


def bordered(inner):
    edge = js.CSRTensor.from_dense(noise((1, inner.shape[0])) / 1024)
    return js.sparse.block_array([[inner, edge.T], [edge, None]], format="csr")


def graph(hubs=False):
    return cases.random_edges(300_000, 8, hubs).to_csr()


def page_links():
    links = graph().map_values(np.ones_like)
    return links / np.maximum(links.sum(0), 1)


FAMILIES = {
    "7 points": (lambda: cases.grid_operator(21), "diagonals"),
    "27 points": (lambda: cases.grid_operator(17, corners=True), "diagonals"),
    "constant": (lambda: cases.grid_operator(50, constant=True), "constant diagonals"),
    "irregular grid": (lambda: with_irregular_rows(cases.grid_operator(21)), "diagonals"),
    "bordered grid": (lambda: bordered(cases.grid_operator(41)), "diagonals and 1 long row"),
    "bordered mesh": (lambda: bordered(mesh(1, 1_500_000)), "parts and 1 long row"),
    "3 unknowns": (lambda: varied(cases.grid_operator(9, True, 3)), "3x3 blocks"),
    "irregular blocks": (lambda: with_irregular_rows(mesh(2)), "2x2 blocks"),
    "in cache": (lambda: varied(shuffled(cases.grid_operator(21))), "rows with 16-bit columns"),
    "ordered mesh": (mesh, "parts"),
    "short rows": (lambda: cases.random_edges(70_000, 7).to_csr(), "rows with 32-bit columns"),
    "shuffled mesh": (lambda: varied(shuffled(cases.grid_operator(44, True))), "renumbered parts"),
    "few values": (
        lambda: shuffled(cases.grid_operator(44, True, constant=True)),
        "renumbered parts with 6 values",
    ),
    "solid": (
        lambda: shuffled(cases.grid_operator(29, False, 3), 3),
        "renumbered symmetric parts of 3x3 blocks",
    ),
    "graph": (graph, "tiles"),
    "hubs": (lambda: graph(hubs=True), "tiles"),
    "unweighted": (lambda: graph().map_values(np.ones_like), "unweighted tiles"),
    "PageRank": (page_links, "tiles with a factor a column"),
    "small": (lambda: cases.grid_operator(4), "csr"),
}


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.sweep
def test_choice_size_and_results(family):
    make, name = FAMILIES[family]
    matrix = make()
    theirs, x, op = matrix.to_scipy(), noise(matrix.shape[1]), matrix.optimize()
    assert op.format.startswith(name + ", ") and op.format.endswith("bytes per entry")
    assert op.format in repr(op) and op.nbytes <= 1.2 * matrix.nbytes
    matrix.values[:] = 0
    first, size = op @ x, op.nbytes
    np.testing.assert_allclose(first, theirs @ x, rtol=0, atol=1e-10)
    for count in (1, 64):
        with forced_tasks(count):
            again = js.from_scipy(theirs).optimize()
            assert again.format == op.format
            assert_same_bits(again @ x, first)
    x[::97], x[1::301] = np.inf, np.nan
    np.testing.assert_allclose(op @ x, theirs @ x, rtol=0, atol=1e-10)
    y = noise((2, matrix.shape[0]))
    np.testing.assert_allclose(op @ y.T, theirs @ y.T, rtol=0, atol=1e-10)
    assert_same(op.diagonal(), theirs.diagonal())
    assert_same_bits(pickle.loads(pickle.dumps(op)).to_csr().values, theirs.data)
    assert op.nbytes == size or name == "csr" or "tiles" in name  # those leave blocks to CSR
    size = op.nbytes
    np.testing.assert_allclose(y @ op, y @ theirs, rtol=0, atol=1e-10)
    both = op.nbytes  # one triangle serves both ways
    most = size + (2.3 if "tiles" in name else 1.2) * matrix.nbytes
    assert both == size if "symmetric" in name else size < both <= most
    np.testing.assert_allclose(op.T @ y[0], theirs.T @ y[0], rtol=0, atol=1e-10)
    assert op.nbytes == op.T.nbytes == both


@pytest.mark.parametrize(("step", "rates"), [(1, (0, 1 / 8)), (8, (0, 1)), (16, (1, 0))])
def test_fetched_lines_are_told_apart(step, rates):
    cols = np.arange(100_000) * step
    assert fetch_rates(cols, cols[-1] + 1, 8) == pytest.approx(rates, abs=1e-3)


def test_a_long_solve_renumbers_an_order_that_reads_x_many_times():
    basis = skfem.Basis(skfem.MeshTri.init_circle(7), skfem.ElementTriP3())
    by_kind = as_operator(js.from_scipy(poisson.laplace.assemble(basis)), "A")  # vertices first
    use = Use(300, may_round=True, is_order_free=True)
    assert optimized(by_kind, use).renumbered()
    assert not optimized(by_kind, use._replace(products=60)).renumbered()
    assert Profile(*by_kind.entries(), use._replace(is_order_free=False)).reread_cost == 0
    line = sp.diags_array([1.0, 2.0, 1.0], offsets=[-1, 0, 1], shape=by_kind.shape, format="csr")
    assert Profile(*as_operator(line, "A").entries(), use).reread_cost < line.nnz / 100


def test_the_runner_up_wins_if_the_best_is_too_large(monkeypatch):
    def propose(matrix, to_beat):
        return Proposal(0, lambda: types.SimpleNamespace(nbytes=2 * matrix.nbytes))

    monkeypatch.setattr(choice, "REGISTRY", (propose, *choice.REGISTRY))
    assert cases.grid_operator(21).optimize().format.startswith("diagonals")


def test_one_value_that_differs_rules_out_factors_and_tables():
    for matrix in (page_links(), graph().map_values(np.ones_like)):
        matrix.values[-7] = np.nextafter(matrix.values[-7], 9)
        assert_same_bits(matrix.optimize().to_csr().values, matrix.values)


@pytest.mark.parametrize("side", [4, 12])
def test_the_operator_is_a_matrix(side):
    grid = cases.grid_operator(side)
    matrix = grid.with_values(small_numbers(grid.nnz, "c16"))
    op, x = matrix.optimize(), small_numbers(matrix.shape[0], "c16")
    size = op.nbytes
    assert op.nnz == matrix.nnz and pickle.loads(pickle.dumps(op)) == matrix
    js.linalg.cg(grid_op := grid.optimize(), x.real, maxiter=1, M="jacobi")
    op.to_csr().values[:] = 0
    assert_same(op.diagonal(), matrix.diagonal())
    assert op.nbytes == size and grid_op.nbytes <= grid.nbytes
    for ours, plain in (
        (op.T, matrix.T),
        (op.H, matrix.H),
        (op.H.T, matrix.conj()),
        (op.T.T, matrix),
    ):
        assert ours.to_csr() == plain == pickle.loads(pickle.dumps(ours))
        assert_same(ours @ x, plain.to_scipy() @ x)
