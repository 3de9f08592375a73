"""Extremes and their places, `nonzero`, `tocsc`, block diagonals and Kronecker sums."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given

import jitstride as js
from support import assert_canonical, assert_same, entries, forms, random_entries


def check_extremes(data, other):
    dense, A = data.dense(), data.csr()
    for name in ("maximum", "minimum"):
        ours, expected = getattr(A, name)(other.coo()), getattr(np, name)(dense, other.dense())
        assert_canonical(ours)
        assert_same(ours.toarray(), expected)
        assert ours.nnz == np.count_nonzero(expected)
    for name in ("argmax", "argmin"):
        for axis in (0, 1, None):
            assert_same(getattr(A, name)(axis, False), getattr(dense, name)(axis))


@given(data=entries(shape=(4, 3)), other=entries(shape=(4, 3)))
def test_extremes_of_any_small_matrices(tasks, data, other):
    check_extremes(data, other)
    data.values[::4] = np.nan
    check_extremes(data, other)


@pytest.mark.parametrize("count", [20_000, 900_000])
def test_extremes_of_sparse_and_of_full_lines(count):
    data, other = (random_entries((300, 200), count, seed=seed) for seed in (1, 2))
    check_extremes(data._replace(values=-abs(data.values)), other)


@pytest.mark.slow
@pytest.mark.parametrize("dtypes", ["? ?", "f2 f2", "c8 f4", "i1 u1"])
def test_extremes_of_other_dtypes(dtypes):
    check_extremes(*(random_entries((9, 7), 50, d, seed=i) for i, d in enumerate(dtypes.split())))


def test_extremes_with_scalars_and_dense_arrays():
    dense = np.array([[1.0, 0], [-2, 3]])
    A = js.CSRTensor.from_dense(dense)
    for number in (0, -1, 2, np.nan):
        assert_same(A.maximum(number).toarray(), np.maximum(dense, number))
        assert_same(A.T.minimum(number).toarray(), np.minimum(dense.T, number))
    assert A.maximum(0).nnz == 3
    assert_same(A.minimum([0, 1]), np.minimum(dense, [0, 1]))
    assert_same(A.maximum(sp.csr_matrix(-dense)).toarray(), abs(dense))
    with pytest.raises(ValueError, match="shapes"):
        A.maximum(A[:1])
    with pytest.raises(ValueError, match="no elements"):
        A[:0].argmax()


def test_pytorchs_spellings():
    A = js.CSRTensor.from_dense([[1, 0, 4], [-2, 3, 0]])
    for name in ("sum", "mean", "var", "max", "min", "argmax", "argmin", "count_nonzero"):
        assert_same(getattr(A, name)(dim=1), getattr(A, name)(axis=1))
        with pytest.raises(TypeError, match="either axis or dim"):
            getattr(A, name)(0, dim=0)
    assert_same(js.sparse.norm(A, dim=0), js.sparse.norm(A, axis=0))
    assert A.t() == A.T and A.argmax(1).shape == (2, 1) and np.argmax(A) == 2


def test_nonzero_and_tocsc_give_arrays_of_their_own():
    data = random_entries((30, 20), 500)
    for A in (*forms(data), data.csr().T.to_csr().T):
        places, csc = A.nonzero(), A.tocsc()
        np.testing.assert_array_equal(places, data.dense().nonzero())
        assert type(csc) is sp.csc_array
        assert sp.csc_array((csc.data, csc.indices, csc.indptr), csc.shape).has_canonical_format
        assert_same(csc.toarray(), data.dense())
        for array in (*places, csc.data, csc.indices, csc.indptr):
            array[:] = 0
        assert_same(A.toarray(), data.dense())


def test_block_diagonals():
    a, b = random_entries((30, 20), 200), random_entries((4, 9), 20)
    blocks = [a.coo(), np.zeros((0, 2)), b.csr().T, 7.0, b.scipy(), np.zeros((2, 0)), [[1.0, 2]]]
    theirs = [m.toarray() if hasattr(m, "toarray") else np.atleast_2d(m) for m in blocks]
    assert_canonical(ours := js.sparse.block_diag(iter(blocks)))
    assert_same(ours.toarray(), sp.block_diag(theirs).toarray())
    ours = js.sparse.block_diag([b.csr()] * 3000, format="coo", dtype="f4")
    assert (type(ours), ours.dtype, ours.shape) == (js.COOTensor, "f4", (12_000, 27_000))
    with pytest.raises(ValueError, match="at least one"):
        js.sparse.block_diag([])


def test_kronecker_sums():
    a, b = random_entries((5, 5), 12), random_entries((3, 3), 7, seed=1)
    ours = js.sparse.kronsum(a.coo(), b.dense())
    assert_same(ours.toarray(), sp.kronsum(a.scipy(), b.scipy()).toarray())
    with pytest.raises(ValueError, match=r"B has shape \(2, 5\)"):
        js.sparse.kronsum(a.csr(), a.csr()[:2])


def test_sums_with_their_axis_kept_serve_as_diagonals():
    A = js.CSRTensor.from_dense([[1, 2], [0, 4]])
    assert js.sparse.diags_array(A.sum(1)).toarray().tolist() == [[3, 0], [0, 4]]
    both = js.sparse.diags_array([A.sum(0), A.sum(1)], offsets=[0, 1], shape=(2, 3))
    assert both.toarray().tolist() == [[1, 3, 0], [0, 6, 4]]


def test_unary_plus():
    A = js.CSRTensor.from_dense([[1, 2], [0, 4]])
    for matrix in A, A.T, A.to_coo(), A.optimize():
        assert +matrix == matrix
    assert not np.shares_memory((+A).values, A.values)
