import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given

import jitstride as js
from jitstride._runtime.threads import forced_tasks
from support import (
    INDEX_DTYPES,
    LARGE_ORDERS,
    VALUE_DTYPES,
    Entries,
    assert_canonical,
    assert_matches_scipy,
    assert_same,
    assert_same_bits,
    entries,
    guarded,
    noise,
    random_entries,
    read_with_scipy,
)


def test_duplicates_are_summed_and_cancelled_zeros_kept():
    coo = js.COOTensor.from_triplets([1, 0, 1, 1], [2, 1, 0, 0], [1, 2, 3, -3], (4, 3))
    assert [a.tolist() for a in coo.to_csr().to_tuple()[:3]] == [
        [0, 1, 3, 3, 3],
        [1, 0, 2],
        [2, 0, 1],
    ]


def test_indptr_widens_beyond_int16():
    pairs = np.argwhere(np.ones((182, 182))).astype(np.int16)
    for indices in (pairs, pairs[::-1]):
        assert js.COOTensor(indices, np.ones(len(pairs)), (182, 182)).to_csr().indptr[-1] == 33124


def test_rows_widen_beyond_int16():
    indptr = np.r_[np.zeros(40_000), 1].astype(np.int16)
    coo = js.CSRTensor(indptr, np.int16([1]), [1.0], (40_000, 2)).to_coo()
    assert coo.indices.tolist() == [[39_999, 1]]


def test_sort_keys_do_not_overflow_int32():
    coo = js.COOTensor(np.int32([[49999, 1], [0, 2]]), [1.0, 2.0], (50000, 50000))
    assert coo.coalesce().indices.tolist() == [[0, 2], [49999, 1]]


def test_huge_shapes():
    big = 2**40
    coo = js.COOTensor([[big - 1, 5], [3, big - 2], [big - 1, 5]], [1.0, 2.0, 4.0], (big, big))
    assert coo.coalesce().indices.tolist() == [[3, big - 2], [big - 1, 5]]
    assert (coo + coo).values.tolist() == [4, 10]
    with pytest.raises(MemoryError, match=f"needs {(big + 1) * 8} bytes"):
        coo.to_csr()
    with pytest.raises(MemoryError, match=f"needs {big * big * 8} bytes"):
        coo.to_dense()


@pytest.mark.parametrize(
    ("values", "total"),
    [
        ([1e16, 1, -1e16], 0),
        ([1e16, -1e16, 1], 1),
        ([True] * 256, True),
        (np.uint8([200, 100]), 44),
    ],
)
def test_duplicates_add_in_input_order_and_dtype(values, total):
    zeros = np.zeros(len(values), "i4")
    for matrix in Entries(zeros, zeros, np.array(values), (1, 1)).both():
        assert matrix.to_dense().item() == matrix.coalesce().values.item() == total


def check_conversions(data):
    dense, original = data.dense(), [array.copy() for array in data[:3]]
    shared = js.COOTensor.from_triplets(*data, copy=False)
    plan = js.AssemblyPlan(data.rows, data.cols, data.shape)
    distinct = len(set(zip(data.rows.tolist(), data.cols.tolist(), strict=True)))
    for result in (
        shared.to_csr(),
        shared.coalesce(),
        data.csr().coalesce(),
        plan.assemble(data.values),
    ):
        assert_canonical(result)
        assert result.nnz == distinct and not np.shares_memory(result.values, data.values)
        assert_same(result.toarray(), dense)
    for matrix in (shared, data.csr(), data.csr().to_coo()):
        assert_same(matrix.toarray(), dense)
    for before, after in zip(original, data[:3], strict=True):
        assert_same(after, before)


@pytest.mark.parametrize("dtype", VALUE_DTYPES)
@given(data=entries())
@pytest.mark.sweep
def test_every_value_dtype(dtype, data):
    check_conversions(data._replace(values=(data.values * 40).astype("i8").astype(dtype)))


@pytest.mark.parametrize("index_dtype", INDEX_DTYPES)
@given(data=entries())
@pytest.mark.sweep
def test_every_index_dtype(index_dtype, tasks, data):
    check_conversions(
        data._replace(rows=data.rows.astype(index_dtype), cols=data.cols.astype(index_dtype))
    )


def test_mixed_index_dtypes():
    data = random_entries((30, 300), 2000)
    check_conversions(data._replace(rows=data.rows.astype("i8"), cols=data.cols.astype("i2")))


def test_every_float16_value_and_its_rounding():
    halves = np.arange(2**16, dtype="u2").view("f2")
    others = np.random.default_rng(0).permutation(halves)
    rows = np.tile(np.arange(2**16, dtype="i4"), 2)
    data = Entries(rows, 0 * rows, np.r_[halves, others], (2**16, 1))
    with np.errstate(all="ignore"):
        assert_same(data.coo().to_csr().values, halves + others)


@pytest.mark.parametrize("order", LARGE_ORDERS)
@pytest.mark.parametrize("shape", [(3000, 2000), (300, 3_000_000), (900_000, 50)])
def test_large_conversions_match_scipy(order, shape, tasks):
    data = random_entries(shape, 120_000, order=order)
    assert_matches_scipy(data.coo().to_csr(), data.scipy())
    if shape[1] < 10_000:
        assert_matches_scipy(data.csr().T.to_csr(), data.scipy().T.tocsr())


@pytest.mark.parametrize("index_dtype", ["i2", "i4", "i8"])
def test_distinct_entries_in_order_of_column(index_dtype, tasks):
    theirs = random_entries((700, 900), 50_000).scipy().tocsc().tocoo()
    rows, cols = (indices.astype(index_dtype) for indices in theirs.coords)
    for coo in (
        js.COOTensor.from_triplets(rows, cols, theirs.data, theirs.shape),
        js.COOTensor(np.c_[rows, cols], theirs.data, theirs.shape, copy=False),
    ):
        assert not coo._pattern.survey.col_descents and coo._pattern.has_duplicates is False
        ours, expected = coo.to_csr(), theirs.tocsr()
        assert ours.indices.dtype == index_dtype
        for name in ("indptr", "indices", "data"):
            np.testing.assert_array_equal(getattr(ours, name), getattr(expected, name))


def test_long_rows_with_wide_keys():
    data = random_entries((2, 2**60), 3000, index_dtype="i8")
    assert_matches_scipy(data.coo().to_csr(), data.scipy())


@pytest.mark.parametrize("order", LARGE_ORDERS)
def test_rounding_is_that_of_input_order(order, tasks):
    data = random_entries((400, 300), 150_000, order=order)._replace(values=noise(150_000))
    csr, plan = data.coo().to_csr(), js.AssemblyPlan(data.rows, data.cols, data.shape)
    assert_same_bits(plan.assemble(data.values).values, csr.values)
    for matrix in (csr, *data.both()):
        out, check_guards = guarded(data.shape, "f8")
        assert matrix.to_dense(out=out) is out
        assert_same_bits(out, data.dense())
        check_guards()


def test_densify_into_fresh_pages():
    data = random_entries((2100, 2100), 50_000)
    for matrix in (*data.both(), data.coo().coalesce(), data.coo().to_csr()):
        assert_same(matrix.to_dense(), data.dense())


def test_densify_out():
    data = random_entries((4, 4), 16)
    for out in (np.ones((4, 8))[:, ::2], js.ones(4, 4, dtype="c8").T, np.ones((4, 4), ">f8")):
        for matrix in (*data.both(), data.csr().T.T):
            assert matrix.to_dense(out=out) is out and (np.asarray(out) == data.dense()).all()
    matrix = data.coo()
    assert_same(matrix.to_dense(out=matrix.values.reshape(4, 4)), data.dense())
    with pytest.raises(TypeError, match="cannot hold"):
        matrix.to_dense(out=np.ones((4, 4), int))
    with pytest.raises(ValueError, match="out has shape"):
        matrix.T.to_dense(out=np.ones(16))


def test_from_dense():
    dense = np.array([[0, np.nan, 0], [0, 0, 0], [-0.0, 2, 3]])
    for matrix in (
        js.CSRTensor.from_dense(dense.T.copy().T),
        js.COOTensor.from_dense(dense.tolist()),
        js.tensor(dense).to_sparse_csr(),
        js.tensor(dense).to_sparse_coo(),
    ):
        assert matrix.to_coo().indices.tolist() == [[0, 1], [2, 1], [2, 2]]
        assert_same(matrix.toarray(), dense)
    assert js.CSRTensor.from_dense(np.zeros((0, 3))).shape == (0, 3)
    with pytest.raises(ValueError, match="expected a matrix"):
        js.COOTensor.from_dense(np.ones((2, 2, 2)))


def test_trailing_dense_dimensions(tasks):
    values = np.arange(18.0).reshape(3, 2, 3) - 4
    matrix = js.CSRTensor([0, 3, 3], [1, 0, 1], values, (2, 2, 2, 3))
    dense = np.zeros((2, 2, 2, 3))
    dense[0] = values[1], values[0] + values[2]
    assert (matrix.ndim, matrix.size, matrix.coalesce().nnz) == (4, 18, 2)
    for same in (matrix, matrix.coalesce(), js.CSRTensor.from_dense(dense), matrix[:, :]):
        assert_same(same.toarray(), dense)
    assert_same(abs(matrix).toarray(), abs(dense))
    assert_same((matrix * [1, 2, 3]).toarray(), dense * [1, 2, 3])
    assert_same(matrix[0, 1], dense[0, 1])
    for axis in (0, 1, -3):
        assert_same(matrix.sum(axis), dense.sum(axis, keepdims=True))
    for axis in (None, 1, (0, 1), (1, 3)):
        assert_same(matrix.sum(axis, keepdims=False), dense.sum(axis))
    assert_same(matrix[1:].sum(1, dtype="f4"), np.zeros((1, 1, 2, 3), "f4"))
    with pytest.raises(ValueError, match="must include axis 0 or 1"):
        matrix.sum(2)
    for refused in (lambda: matrix @ np.ones(2), matrix.to_coo, matrix.optimize, lambda: matrix.T):
        with pytest.raises(ValueError, match="dense dimensions"):
            refused()


def test_plan_refills_its_own_results():
    data = random_entries((30, 40), 900)
    plan = js.AssemblyPlan(data.rows, data.cols, data.shape)
    out, narrow = plan.assemble(data.values), plan.assemble(data.values.astype("f4"))
    assert (plan.shape, plan.nnz) == (data.shape, out.nnz)
    for target in (out, narrow, out.with_values(out.values)):
        assert plan.assemble(2 * data.values, out=target) is target
        assert (target.toarray() == 2 * data.dense()).all()
    with pytest.raises(ValueError, match="this plan made"):
        plan.assemble(data.values, out=data.coo().to_csr())
    with pytest.raises(ValueError, match=r"expected \(900,\)"):
        plan.assemble(data.values[1:], out=out)
    with pytest.raises(TypeError, match="cannot hold"):
        plan.assemble(1j * data.values, out=out)
    assert_same(out.toarray(), 2 * data.dense())


def test_plan_with_values_that_alias_out():
    plan = js.AssemblyPlan([2, 1, 0], [0, 0, 0], (3, 1))
    out = plan.assemble([1.0, 2.0, 3.0])
    assert plan.assemble(out.values, out=out).values.tolist() == [1, 2, 3]


def test_real_matrices_agree_with_scipy(matrix_file):
    theirs = sp.coo_array(read_with_scipy(matrix_file))
    coo, x = js.from_scipy(theirs), noise(theirs.shape[1])
    bound = 1e-13 * (abs(theirs) @ abs(x)).max(initial=0)
    for count in (1, 3):
        with forced_tasks(count):
            csr = coo.to_csr()
            assert_matches_scipy(csr, theirs.tocsr())
            for matrix in (coo, csr, csr.optimize()):
                np.testing.assert_allclose(matrix @ x, theirs @ x, rtol=0, atol=bound)
            for matrix in (coo, csr):
                assert_same(matrix.toarray(), theirs.toarray())
