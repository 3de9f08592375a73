import functools
import pickle
import types

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given

import jitstride as js
from jitstride import _gallery as cases
from jitstride._dtypes import INT16, INT32
from jitstride._entries.entries import Entries
from jitstride._formats import blocks, choice, diagonals, tiles
from jitstride._formats.format import Format
from jitstride._formats.model import Matrix, Proposal
from jitstride._formats.plain import Plain
from jitstride._runtime.threads import forced_tasks
from support import (
    assert_same,
    assert_same_bits,
    entries,
    guarded,
    noise,
    random_entries,
    read_with_scipy,
    small_numbers,
)


def with_irregular_rows(matrix):
    extra = random_entries(matrix.shape, 900)
    return matrix + extra._replace(rows=extra.rows % 3 * 100).csr()


def mesh(unknowns=1):
    nodes = random_entries((120_000 // unknowns**2,) * 2, 900_000 // unknowns**2, order="banded")
    matrix = js.from_scipy(sp.kron(nodes.scipy(), np.ones((unknowns, unknowns)), "csr"))
    return matrix.with_values(noise(matrix.nnz))


def graph(hubs=False):
    return cases.random_edges(300_000, 8, hubs).to_csr()


FAMILIES = {
    "7 points": (lambda: cases.grid_operator(21), "diagonals"),
    "27 points": (lambda: cases.grid_operator(17, corners=True), "diagonals"),
    "constant": (lambda: cases.grid_operator(50, constant=True), "constant diagonals"),
    "irregular grid": (lambda: with_irregular_rows(cases.grid_operator(21)), "diagonals"),
    "3 unknowns": (lambda: cases.grid_operator(9, True, 3), "3x3 blocks"),
    "irregular blocks": (lambda: with_irregular_rows(mesh(2)), "2x2 blocks"),
    "mesh": (mesh, "rows with 16-bit columns"),
    "graph": (graph, "tiles"),
    "hubs": (lambda: graph(hubs=True), "tiles"),
    "unweighted": (lambda: graph().map_values(np.ones_like), "unweighted tiles"),
    "small": (lambda: cases.grid_operator(4), "csr"),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_choice_size_and_results(family):
    make, name = FAMILIES[family]
    matrix = make()
    theirs, x, op = matrix.to_scipy(), noise(matrix.shape[1]), matrix.optimize()
    assert op.format.startswith(name + ", ") and op.format.endswith("bytes per entry")
    assert op.format in repr(op) and op.nbytes <= 1.1 * matrix.nbytes
    matrix.values[:] = 0
    first = op @ x
    np.testing.assert_allclose(first, theirs @ x, rtol=0, atol=1e-10)
    for count in (1, 3, 64):
        with forced_tasks(count):
            again = js.from_scipy(theirs).optimize()
            assert again.format == op.format
            assert_same_bits(again @ x, first)
    x[::97], x[1::301] = np.inf, np.nan
    np.testing.assert_allclose(op @ x, theirs @ x, rtol=0, atol=1e-10)
    y = noise((2, matrix.shape[0]))
    np.testing.assert_allclose(y @ op, y @ theirs, rtol=0, atol=1e-10)
    np.testing.assert_allclose(op @ y.T, theirs @ y.T, rtol=0, atol=1e-10)


def as_blocks(size, dtype, matrix):
    return blocks.Blocks(matrix, size, dtype, blocks._inspect(matrix, size, dtype, 1)[1])


BUILDERS = {
    "csr": lambda matrix: Plain(Entries(matrix.pattern, matrix.values)),
    "diagonals": lambda matrix: diagonals.Diagonals(matrix, diagonals._inspect(matrix, 1)[1]),
    "narrow rows": functools.partial(as_blocks, 1, INT16),
    "blocks": functools.partial(as_blocks, 3, INT32),
    "tiles": lambda matrix: tiles.Tiles(matrix, True),
}


def assert_within(actual, expected, bound):
    is_finite = np.isfinite(expected)
    np.testing.assert_array_equal(actual[~is_finite], expected[~is_finite])
    assert (abs(actual[is_finite] - expected[is_finite]) <= bound[is_finite]).all()


def check_format(name, csr, x):
    """Build a format whether or not the model would choose it."""
    built, theirs = BUILDERS[name](Matrix(csr._pattern, csr.values)), csr.to_scipy()
    y, check_guards = guarded(csr.shape[0], x.dtype)
    tame = np.where(np.isfinite(x), x, 1)
    # Rows differ in size by many orders of magnitude, so each has its own bound.
    bound = (
        200 * np.finfo(x.dtype).eps * (np.nan_to_num(abs(theirs) @ abs(tame), posinf=0) + 1e-300)
    )
    built.apply(x, y, 1.0, 0.0)
    assert_within(y, theirs @ x, bound)
    y[:] = start = bound / np.finfo(x.dtype).eps / 200
    built.apply(tame, y, 2.0, -3.0)
    assert_within(y, 2 * (theirs @ tame) - 3 * start, 5 * bound)
    check_guards()
    pattern, decoded = built.entries()
    np.testing.assert_array_equal(pattern.indptr, csr.indptr)
    np.testing.assert_array_equal(pattern.cols, csr.indices)
    assert_same(decoded, csr.values)
    assert built.transposed().transposed() is built
    assert_same(built.transposed().diagonal(-1), theirs.diagonal(1))


def test_every_format_is_under_test():
    matrix = Matrix(*cases.grid_operator(5, True, 3)._entries)
    kinds = {type(build(matrix)) for build in BUILDERS.values()}
    assert kinds == set(Format.__subclasses__())
    assert {kind.__module__ for kind in kinds - {Plain}} == {p.__module__ for p in choice.REGISTRY}


def test_the_runner_up_wins_if_the_best_is_too_large(monkeypatch):
    def propose(matrix, to_beat):
        return Proposal(0, lambda: types.SimpleNamespace(nbytes=2 * matrix.nbytes))

    monkeypatch.setattr(choice, "REGISTRY", (propose, *choice.REGISTRY))
    assert cases.grid_operator(21).optimize().format.startswith("diagonals")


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


@pytest.mark.parametrize("name", BUILDERS)
@given(data=entries().filter(lambda data: data.values.size))
def test_every_format_holds_any_matrix(name, tasks, data):
    for matrix in (data.scipy(), sp.kron(data.scipy(), np.ones((3, 3)), "csr")):
        x = small_numbers(matrix.shape[1])
        x[::11], x[5::23] = np.inf, np.nan
        if matrix.nnz:
            check_format(name, js.from_scipy(matrix).coalesce(), x)


@pytest.mark.parametrize("name", BUILDERS)
@pytest.mark.parametrize("pair", ["f4 f4", "f4 f8", "f8 c16", "c8 c8", "c16 c16"])
def test_every_format_in_other_dtypes(name, pair):
    dtype, x_dtype = pair.split()
    for grid in (cases.grid_operator(5, True, 3), cases.grid_operator(9, constant=True)):
        values = (
            small_numbers(grid.nnz, dtype) if grid.shape[0] == 375 else np.full(grid.nnz, 2, dtype)
        )
        check_format(name, grid.with_values(values), small_numbers(grid.shape[1], x_dtype))


@pytest.mark.parametrize("name", ["narrow rows", "tiles"])
def test_graph_formats_hold_booleans(name):
    check_format(
        name, random_entries((70_000, 70_000), 9000, "?").coo().to_csr(), small_numbers(70_000)
    )


@pytest.mark.parametrize("value", [np.inf, np.nan, 0.0])
def test_constant_special_values_do_not_meet_the_padding(value):
    grid = cases.grid_operator(9)
    x = np.ones(grid.shape[1])
    x[::13] = np.inf
    check_format("diagonals", grid.with_values(np.full(grid.nnz, value)), x)


def test_a_slice_with_more_diagonals_than_its_table_holds():
    check_format("diagonals", random_entries((64, 900), 9000).coo().to_csr(), small_numbers(900))


@pytest.mark.parametrize("name", BUILDERS)
def test_every_format_on_real_matrices(name, matrix_file):
    csr = js.from_scipy(sp.coo_array(read_with_scipy(matrix_file) * 1.0)).to_csr()
    if not csr.nnz:
        pytest.skip("formats are built only for matrices with entries")
    x = noise(csr.shape[1], csr.dtype)
    if x.dtype.kind == "f":
        x[::50], x[1::90] = -np.inf, np.nan
    check_format(name, csr, x)
