"""The paths that small, unsorted and nearly empty matrices take, beside SciPy."""

import copy
import pickle

import numpy as np
import pytest
import scipy.sparse as sp

import jitstride as js
from tests.support import assert_canonical, assert_same, small_numbers


def listed(shape, count, seed=0):
    rng = np.random.default_rng(seed)
    places = [rng.integers(0, extent, count).astype("i4") for extent in shape]
    return sp.coo_array((small_numbers(count, seed=seed), places), shape)


def assert_equal(ours, theirs):
    assert ours.shape == theirs.shape and not (ours.to_scipy() != theirs).nnz


@pytest.mark.parametrize("lengths", [[0, 3, 1, 0], [8] * 500, [5, 300, 0, 2000, 17], [150_000, 9]])
def test_unsorted_rows_are_sorted_and_summed(lengths, tasks):
    indptr, rng = np.cumsum([0, *lengths]), np.random.default_rng(0)
    parts = small_numbers(indptr[-1]), rng.integers(0, 900, indptr[-1]), indptr
    S = sp.csr_array(parts, (len(lengths), 900))
    A = js.from_scipy(S)
    rows, cols = rng.integers(0, len(lengths), 7), S.indices[:7] if S.nnz > 7 else np.arange(7)
    assert_same(A[rows, cols], S.toarray()[rows, cols])
    assert_canonical(summed := A.coalesce())
    S.sum_duplicates()
    for ours, theirs in zip(summed.to_tuple(), (S.indptr, S.indices, S.data), strict=False):
        assert np.array_equal(ours, theirs)


def test_mostly_empty_rows(tasks):
    S, T = listed((50_000, 400), 900).tocsr(), listed((400, 300), 5000, 1).tocsr()
    A, x, y = js.from_scipy(S), small_numbers(400), small_numbers(50_000)
    assert_same(A @ x, S @ x)
    assert_same(y @ A, y @ S)
    assert_same(A.mv(x, out=y.copy(), alpha=2, beta=3), 2 * (S @ x) + 3 * y)
    assert_same(A @ np.c_[x, x], S @ np.c_[x, x])
    assert_same(A.diagonal(-700), S.diagonal(-700))
    assert_equal(product := A @ js.from_scipy(T), S @ T)
    assert_canonical(product)
    assert (A.argmax(), A.argmin()) == (S.toarray().argmax(), S.toarray().argmin())


@pytest.mark.parametrize("row", [0, 31, 32, 500, 998])
def test_a_falling_indptr_is_found_among_full_rows(row):
    indptr = np.arange(0, 2001, 2)
    indptr[row + 1] = 10**9
    with pytest.raises(ValueError, match="must not decrease"):
        js.CSRTensor(indptr, np.tile([0, 1], 1000), np.ones(2000), (1000, 2))


def test_slices_and_diagonals_of_shuffled_entries(tasks):
    S = listed((300, 400), 40_000)
    A, dense = js.from_scipy(S), S.toarray()
    for key in np.s_[7:9, :], np.s_[:, 399:], np.s_[290:, 5:50], np.s_[3:4, ::3]:
        assert_same(A[key].toarray(), dense[key])
    assert A[7, 9] == dense[7, 9]
    A.setdiag(new := np.arange(300.0), 2)
    dense[np.arange(300), np.arange(2, 302)] = new
    assert_same(A.toarray(), dense)


@pytest.mark.parametrize("shift", [-4990, -3, 0, 5, 5999])
def test_a_long_diagonal(shift):
    assert_equal(A := js.sparse.eye_array(5000, 6000, k=shift), sp.eye_array(5000, 6000, k=shift))
    assert_canonical(A)


def test_many_dense_blocks():
    blocks = list(small_numbers((50, 3, 2)))
    assert_equal(A := js.sparse.block_diag(blocks), sp.block_diag(blocks))
    assert A.nnz == np.count_nonzero(blocks)


def test_long_rows_are_reduced_and_searched(tasks):
    S = listed((4, 9000), 20_000).tocsr()
    S.data[-7] = np.nan
    A, dense = js.from_scipy(S), S.toarray()
    for name in "sum", "max", "min", "argmax", "argmin":
        assert_same(getattr(A, name)(1, keepdims=False), getattr(dense, name)(1))


@pytest.mark.parametrize("form", ["csr", "coo"])
def test_no_buffer_of_a_pickle_can_change_the_indices(form):
    S = listed((300, 400), 9000).asformat(form)
    A, buffers = js.from_scipy(S), []
    stream = pickle.dumps(A, 5, buffer_callback=buffers.append)
    received = [bytearray(buffer) for buffer in buffers]
    loaded = pickle.loads(stream, buffers=received)
    for indices in received[:2]:
        indices[:] = b"\x7f" * len(indices)
    for other in loaded, copy.copy(A), copy.deepcopy(A), pickle.loads(pickle.dumps(A, 5)):
        other *= 2
        assert_equal(other, 2 * S)
    assert_equal(A, S)
