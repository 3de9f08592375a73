"""What every format must do, on any matrix, whether or not the model would choose it."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given

import jitstride as js
from format_builders import BUILDERS, as_parts, suited_to
from jitstride import _gallery as cases
from jitstride._formats import choice
from jitstride._formats.format import Format
from jitstride._formats.model import Profile
from jitstride._formats.snapshot import Snapshot
from jitstride._operators.sparse import Plain
from jitstride._runtime.threads import forced_tasks
from jitstride._sparse import optimized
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


def assert_within(actual, expected, bound):
    is_finite = np.isfinite(expected)
    np.testing.assert_array_equal(actual[~is_finite], expected[~is_finite])
    assert (abs(actual[is_finite] - expected[is_finite]) <= bound[is_finite]).all()


def check_products(operator, theirs, x):
    y, check_guards = guarded(theirs.shape[0], x.dtype)
    tame, eps = np.where(np.isfinite(x), x, 1), np.finfo(x.dtype).eps
    # Rows differ in size by many orders of magnitude, so each has its own bound.
    sizes = np.nan_to_num(abs(theirs) @ abs(tame), posinf=0) + 1e-300
    for vector in (x, tame):
        y[:] = np.nan
        operator.apply(vector, y, 1.0, 0.0)
        assert_within(y, theirs @ vector, 200 * eps * sizes)
    y[:] = sizes
    operator.apply(tame, y, 2.0, -3.0)
    assert_within(y, 2 * (theirs @ tame) - 3 * sizes, 1000 * eps * sizes)
    check_guards()


def check_format(name, csr, x_dtype="f8", is_whole=True):
    """Without `is_whole` check only the product: the rest does not depend on the dtypes."""
    csr = suited_to(name, csr)
    built, theirs = BUILDERS[name](Profile(*csr._entries)), csr.to_scipy()
    x, z = (noise(size, x_dtype) for size in csr.shape[::-1])
    if x.dtype.kind == "f":
        x[::11], x[5::23], z[3::17] = np.inf, np.nan, -np.inf
    check_products(built, theirs, x)
    if not is_whole:
        return built
    size, transposed = built.nbytes, Snapshot.of(built).transposed()
    check_products(transposed, theirs.T, z)
    pattern, decoded = built.entries()
    np.testing.assert_array_equal(pattern.indptr, csr.indptr)
    np.testing.assert_array_equal(pattern.cols, csr.indices)
    assert_same(decoded, csr.values)
    assert_same(built.diagonal(), theirs.diagonal())
    assert_same(transposed.diagonal(-1), theirs.diagonal(1))
    assert built.nbytes == size or name == "csr"
    if renumbered := built.renumbered():
        order, twin = renumbered
        assert sorted(order) == list(range(x.size))
        check_products(twin, theirs[order][:, order], x)
    return built


def test_every_format_is_under_test():
    matrix = Profile(*cases.grid_operator(5, True, 3)._entries)
    kinds = {type(build(matrix)) for build in BUILDERS.values()} - {Plain}
    assert kinds == {kind for kind in Format.__subclasses__() if "jitstride" in kind.__module__}
    proposed = {p.__module__ for p in choice.REGISTRY}
    assert {kind.__module__ for kind in kinds} == proposed | {choice.hubs.__name__}


def bordered(inner, places):
    """Return a matrix with full rows and columns, of which the last column is constant."""
    dense = inner.toarray()
    dense[:, places] = noise((len(dense), len(places)))
    dense[places], dense[:, places[-1]] = noise((len(places), len(dense))), 3
    return js.CSRTensor.from_dense(dense)


def uneven_rows():
    rng = np.random.default_rng(0)
    shares = 0.03 + rng.random((1501, 1)) ** 30
    return js.CSRTensor.from_dense(
        rng.integers(1, 9, (1501, 1200)) * (rng.random((1501, 1200)) < shares) / 7
    )


@pytest.mark.parametrize("name", ["diagonals", "hubs"])
@pytest.mark.parametrize("places", [[0], [728], [0, 1, 300, 727, 728], list(range(100, 290))])
def test_columns_that_whole_slices_share(name, places):
    csr = bordered(cases.grid_operator(9), places)
    built = check_format(name, csr)
    assert len(places) > 9 or built.nbytes < 0.9 * csr.nbytes
    for width in 2, 8, 40:
        built.apply_block(x := noise((729, width)), y := np.empty_like(x), 1.0, 0.0)
        np.testing.assert_allclose(y, csr.to_scipy() @ x, rtol=0, atol=1e-11)


@pytest.mark.parametrize("name", ["slices", "parts", "coded parts"])
def test_long_uneven_rows_need_little_padding(name):
    csr = uneven_rows()
    assert Profile(*csr._entries).by_length is not None
    built = check_format(name, csr)
    assert built.nbytes < 1.15 * csr.nnz * (4 if "coded" in name else 10.5)
    built.apply_block(x := noise((1200, 8)), y := np.empty((1501, 8)), 1.0, 0.0)
    np.testing.assert_allclose(y, csr.to_scipy() @ x, rtol=0, atol=1e-11)


@pytest.mark.parametrize("name", BUILDERS)
@given(data=entries().filter(lambda data: data.values.size))
@pytest.mark.sweep
def test_any_small_matrix(name, tasks, data):
    for matrix in (data.scipy(), sp.kron(data.scipy(), np.ones((3, 3)), "csr")):
        if matrix.nnz:
            check_format(name, js.from_scipy(matrix).coalesce())


@pytest.mark.parametrize("name", BUILDERS)
@pytest.mark.parametrize("order", ["shuffled", "hub", "banded"])
def test_large_matrices_and_the_same_bits_for_any_split(name, order):
    csr = random_entries((30_000, 33_000), 200_000, order=order).coo().to_csr()
    csr = suited_to(name, csr.with_values(small_numbers(csr.nnz) / 7))
    built, x, results = check_format(name, csr), noise(33_000), []
    for count in (1, 3, 64):
        with forced_tasks(count):
            built = BUILDERS[name](Profile(*csr._entries))
            built.apply(x, y := np.empty(csr.shape[0]), 1.0, 0.0)
            Snapshot.of(built).transposed().apply(y, z := np.empty(33_000), 1.0, 0.0)
        results.append(np.r_[y, z])
        assert_same_bits(results[-1], results[0])


@pytest.mark.parametrize("name", BUILDERS)
@pytest.mark.parametrize("pair", ["f4 f4", "f4 f8", "f8 c16", "c16 c16"])
@pytest.mark.sweep
def test_other_dtypes(name, pair):
    dtype, x_dtype = pair.split()
    blocked, constant = cases.grid_operator(5, True, 3), cases.grid_operator(9, constant=True)
    for grid, values in ((blocked, small_numbers(blocked.nnz, dtype)), (constant, 2)):
        csr = grid.with_values(np.full(grid.nnz, values, dtype))
        check_format(name, csr, x_dtype, is_whole=pair == "c16 c16")


@pytest.mark.parametrize("name", ["tiles", "parts"])
def test_graph_formats_hold_booleans(name):
    check_format(name, random_entries((70_000, 70_000), 9000, "?").coo().to_csr(), is_whole=False)


@pytest.mark.parametrize("pair", ["? ?", "u1 i2", "i8 f8", "c8 c8"])
def test_parts_promote_exact_and_coded_values(pair):
    dtype, x_dtype = pair.split()
    csr, x = random_entries((900, 900), 9000, dtype).coo().to_csr(), small_numbers(900, x_dtype)
    as_parts(Profile(*csr._entries), is_coded=True).apply(x, y := np.empty_like(x), 1.0, 0.0)
    assert_same(y, csr.to_scipy().toarray() @ x)


@pytest.mark.parametrize("name", ["diagonals", "coded parts", "parts", "slices", "tiles"])
@pytest.mark.parametrize("value", [np.inf, np.nan, 0.0])
def test_special_values_do_not_meet_the_padding(name, value):
    grid = cases.grid_operator(9)
    check_format(name, grid.with_values(np.full(grid.nnz, value)))


@pytest.mark.parametrize("name", [name for name in BUILDERS if name != "csr"])
@pytest.mark.parametrize("dtype", ["f8", "c16"])
def test_zeros_keep_their_signs(name, dtype, monkeypatch):
    grid = cases.grid_operator(5, True, 3)
    signs = np.where(noise(grid.nnz * (1 + (dtype == "c16"))) < 0, -0.0, 0.0).view(dtype)
    csr = grid.with_values(signs)
    if name == "coded parts" and dtype == "c16":
        csr = csr.astype("c8")
    monkeypatch.setattr(optimized, "choose_format", lambda a, *_: BUILDERS[name](Profile(*a)))
    op = csr.optimize()
    assert_same_bits(op.to_csr().values, csr.values)
    assert_same_bits(op.T.to_csr().values, csr.T.to_csr().values)
    assert_same_bits(op.diagonal(1), csr.diagonal(1))


def test_a_slice_with_more_diagonals_than_its_table_holds():
    check_format("diagonals", random_entries((64, 900), 9000).coo().to_csr())


@pytest.mark.parametrize("count", [7, 255, 256, 2000])
def test_a_table_keeps_every_bit(count):
    csr = random_entries((900, 900), 150_000).coo().to_csr()
    values = np.r_[noise(count - 2), -0.0, 5e-324][np.arange(csr.nnz) % count]
    built = check_format("coded parts", csr.with_values(values))
    assert built.name == f"parts with {count + 1} values"
    built.keep_signs(values)
    assert_same_bits(built.entries().values, values)


def test_parts_are_halved_until_their_columns_have_short_numbers():
    wide = random_entries((8192, 3_000_000), 3_000_000).coo().to_csr()
    assert check_format("parts", wide)._parts[1].size - 1 > 32
    one_row = js.CSRTensor.from_dense(np.ones((1, 70_000)))
    assert as_parts(Profile(*one_row._entries)) is None


@pytest.mark.parametrize("name", BUILDERS)
def test_real_matrices(name, matrix_file):
    csr = js.from_scipy(sp.coo_array(read_with_scipy(matrix_file) * 1.0)).to_csr()
    if not csr.nnz:
        pytest.skip("formats are built only for matrices with entries")
    check_format(name, csr, csr.dtype)
