"""Sums, sparse products, value maps, reductions and selection."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jitstride as js
from support import (
    assert_canonical,
    assert_matches_scipy,
    assert_same,
    entries,
    extents,
    random_entries,
    small_numbers,
)

DTYPE_PAIRS = [("f8", "f8"), ("?", "?"), ("u1", "u1"), ("i1", "f4"), ("f2", "f2"), ("f4", "c16")]


def test_abs_sums_duplicates_first():
    matrix = js.CSRTensor([0, 2], [1, 1], [2, -3], (1, 2))
    assert matrix.abs().toarray().tolist() == abs(matrix).toarray().tolist() == [[0, 1]]
    assert matrix.values.tolist() == [2, -3] and matrix.indices.tolist() == [1, 1]


def test_sum_widens_small_integers():
    assert_same(js.CSRTensor.from_dense(np.uint8([[200, 100]])).sum(1), np.uint64([[300]]))


def test_sum_of_complex_infinities():
    matrix = js.CSRTensor.from_dense([[complex(np.inf, 1), 2j]])
    assert matrix.sum(1).tolist() == [[complex(np.inf, 3)]]


@pytest.mark.parametrize("dtypes", DTYPE_PAIRS, ids="-".join)
@given(data=st.data())
@pytest.mark.sweep
def test_sums_of_matrices(dtypes, data):
    a = data.draw(entries(dtypes[0]))
    b = data.draw(entries(dtypes[1], shape=a.shape))
    union = {*zip(a.rows, a.cols, strict=True), *zip(b.rows, b.cols, strict=True)}
    for left in a.both():
        for right in b.both():
            total = left + right
            assert type(total) is type(left) and total.nnz == len(union)
            assert_canonical(total)
            assert_same(total.toarray(), a.dense() + b.dense())
            if dtypes[0] != "?":
                assert_same((left - right).toarray(), a.dense() - b.dense())


@pytest.mark.parametrize("dtypes", DTYPE_PAIRS, ids="-".join)
@given(data=st.data())
@pytest.mark.sweep
def test_products_of_matrices(dtypes, data):
    a = data.draw(entries(dtypes[0]))
    b = data.draw(entries(dtypes[1], shape=(a.shape[1], data.draw(extents))))
    product = a.csr() @ b.csr()
    assert_canonical(product)
    assert_same(product.toarray(), a.dense() @ b.dense())
    a_mask, b_mask = (m._replace(values=np.ones(m.values.size, bool)).dense() for m in (a, b))
    assert product.nnz == (a_mask @ b_mask).sum()


@pytest.mark.parametrize("order", ["shuffled", "hub", "banded"])
def test_large_sums_and_products_match_scipy(order, tasks):
    a, b = (random_entries((3000, 3000), 40_000, seed=seed, order=order) for seed in (1, 2))
    a, b = (m._replace(values=abs(m.values) + 1) for m in (a, b))  # SciPy drops cancelled zeros
    assert_matches_scipy(a.csr() + b.csr().T, a.scipy() + b.scipy().T)
    assert_matches_scipy(a.csr().T @ b.coo(), (a.scipy().T @ b.scipy()).tocsr().sorted_indices())


def test_a_sum_is_coo_only_if_its_left_operand_is():
    coo = (csr := js.CSRTensor.from_dense([[1, 2], [0, 3]])).to_coo()
    for left, kind in (coo, js.COOTensor), (csr, js.CSRTensor), (coo.T, js.CSRTensor):
        assert type(left + coo) is type(left - coo) is type(left + csr) is kind


def test_product_with_a_very_wide_matrix():
    wide = js.CSRTensor([0, 1, 2], [2**50, 7], [2.0, 3.0], (2, 2**60))
    product = js.CSRTensor.from_dense([[1.0, 10.0]]) @ wide
    assert (product.indices.tolist(), product.values.tolist()) == ([7, 2**50], [30, 2])
    assert wide[:, [7, 2**50]].toarray().tolist() == [[0, 2], [3, 0]]


def test_add_methods():
    a, b = (random_entries((6, 5), 20, seed=seed) for seed in (1, 2))
    assert_same(a.csr().add(b.csr(), 2, -1j).toarray(), 2 * a.dense() - 1j * b.dense())
    total, kept = a.dense() + b.dense(), a.coo().add(b.coo(), thresh=2)
    assert_same(kept.toarray(), np.where(abs(total) < 2, 0, total))
    assert kept.nnz == (abs(total) >= 2).sum()
    with pytest.raises(ValueError, match="cannot add"):
        a.csr() + b.csr().T
    with pytest.raises(ValueError, match="cannot multiply"):
        a.csr() @ b.csr()
    with pytest.raises(TypeError, match="sparse tensor"):
        a.csr().add(b.dense())


def test_sums_with_dense_operands():
    data, other = random_entries((3, 4), 9), small_numbers((3, 4))
    for matrix in data.both():
        assert_same(matrix + other, data.dense() + other)
        assert_same(other - matrix, other - data.dense())
        assert_same(matrix - other[0], data.dense() - other[0])
        assert type(other + matrix) is np.ndarray
        assert isinstance(js.tensor(other) + matrix, js.Tensor)


@pytest.mark.parametrize("dtype", ["f4", "u1", "?"])
@pytest.mark.parametrize("shape", [None, (), (4,), (3, 1), (1, 1), (3, 4)])
def test_scaling_keeps_the_pattern(dtype, shape):
    data = random_entries((3, 4), 200, dtype)
    data = data._replace(values=data.values * 60 if dtype == "u1" else data.values)
    factor = 2 if shape is None else 2.0 ** small_numbers(shape)
    for matrix in data.both():
        assert_same((matrix * factor).toarray(), data.dense() * factor)
        assert_same((factor * matrix).toarray(), data.dense() * factor)
        assert_same((matrix / factor).toarray(), data.dense() / factor)


def test_scaling_skips_absent_entries_and_checks_shapes():
    matrix = js.CSRTensor.from_dense([[2.0, 0.0]])
    assert (matrix * [1, np.nan]).toarray().tolist() == [[2, 0]]
    with pytest.raises(ValueError, match="does not broadcast"):
        matrix * np.ones((2, 2))
    with pytest.raises(TypeError, match="scalar or a dense"):
        matrix / matrix


@given(data=entries("c16"))
def test_value_maps(data):
    dense = data.dense()
    for matrix in data.both():
        before = matrix.values.copy()
        for result, expected in (
            (-matrix, -dense),
            (matrix.conj(), dense.conj()),
            (matrix.astype("c8"), dense.astype("c8")),
            (matrix.map_values(lambda v: np.square(v, out=v)), dense**2),
            (matrix.with_values(matrix.values.real), dense.real),
            (matrix.copy().eliminate_zeros(), dense),
        ):
            assert type(result) is type(matrix) and not np.shares_memory(
                result.values, matrix.values
            )
            assert_same(result.toarray(), expected)
        assert matrix.copy().eliminate_zeros().nnz == np.count_nonzero(dense)
        assert_same(matrix.values, before)


def test_with_values_shares_the_pattern_and_checks_the_values():
    matrix = random_entries((3, 4), 9).csr()
    assert np.shares_memory(matrix.with_values(np.ones(9)).indices, matrix.indices)
    for wrong in (lambda: matrix.with_values([1.0]), lambda: matrix.map_values(np.sum)):
        with pytest.raises(ValueError, match="values has shape"):
            wrong()


@pytest.mark.parametrize("dtype", ["f8", "?", "i1", "c8"])
@given(data=entries())
def test_reductions(dtype, data):
    data = data._replace(values=(data.values * 40).astype("i8").astype(dtype))
    dense = data.dense()
    for matrix in data.both():
        assert_same(matrix.sum(), dense.sum())
        assert_same(matrix.sum(0), dense.sum(0, keepdims=True))
        assert_same(matrix.sum(-1, keepdims=False), dense.sum(1))
        assert_same(matrix.diagonal(), dense.diagonal())


def selectors(extent):
    bounds = st.none() | st.integers(-extent - 1, extent + 1)
    slices = st.builds(slice, bounds, bounds, st.sampled_from([None, 2, -1, -3, 10**30]))
    masks = st.lists(st.booleans(), min_size=extent, max_size=extent).map(
        lambda m: np.array(m, bool)
    )
    indices = st.integers(-extent, extent - 1) if extent else st.nothing()
    return slices | masks | indices | st.lists(indices, max_size=9 if extent else 0)


@given(data=st.data())
def test_indexing(tasks, data):
    source = data.draw(entries())
    matrix = data.draw(st.sampled_from([source.csr(), source.coo().to_csr()]))
    rows, cols = (data.draw(selectors(extent)) for extent in source.shape)
    picks = [
        np.atleast_1d(np.arange(n)[key]) for n, key in zip(source.shape, (rows, cols), strict=True)
    ]
    expected = source.dense()[np.ix_(*picks)]
    assert_same(matrix[rows][:, cols].toarray(), expected)
    assert_canonical(matrix[rows][:, cols].coalesce())
    if isinstance(rows, int) and isinstance(cols, int):
        assert_same(matrix[rows, cols], expected[0, 0])
    elif isinstance(rows, int | slice) or isinstance(cols, int | slice):
        assert_same(matrix[rows, cols].toarray(), expected)
    elif not isinstance(rows, list) or not isinstance(cols, list):
        with pytest.raises(TypeError, match=r"ambiguous.*np\.ix_"):
            matrix[rows, cols]


@pytest.mark.parametrize(
    "key", [3, (0, -5), [0, 3], [True], 1.5, None, (0, 0, 0), [[0, 0], [0, 0]]]
)
def test_bad_indices(key):
    with pytest.raises(IndexError):
        random_entries((3, 4), 9).csr()[key]


@pytest.mark.parametrize(
    ("signed", "unsigned"), [(2**53 + 1, 2**53), (-1, 2**64 - 1), (2**63 - 1, 2**63 - 1)]
)
def test_signed_and_unsigned_matrices_compare_exactly(signed, unsigned):
    A, B = (js.CSRTensor.from_dense(a) for a in (np.int64([[signed]]), np.uint64([[unsigned]])))
    assert (A == B) is (B == A) is (signed == unsigned)
    assert (np.uint64(unsigned) == A).nnz == (signed == unsigned)
