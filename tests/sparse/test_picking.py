"""Indices as reductions give them, pairs of them, and matrices with too many rows for CSR."""

import numpy as np
import pytest

import jitstride as js
from support import assert_same, random_entries

ENTRIES = random_entries((40, 17), 300, "f8", "i4", 2, "shuffled")
TALL = 2**40


@pytest.fixture(params=["csr", "coo", "T"])
def A(request):
    return ENTRIES.csr().T if request.param == "T" else getattr(ENTRIES, request.param)()


def test_masks_and_indices_with_a_kept_axis(A):
    dense = A.toarray()
    rows, cols = dense.sum(1) > 0, dense.sum(0) > 0
    assert_same(A[A.sum(1) > 0].toarray(), dense[rows])
    assert_same(A[:, A.sum(0) > 0].toarray(), dense[:, cols])
    assert_same(A[A.sum(1) > 0, A.sum(0) > 0].toarray(), dense[rows][:, cols])
    assert_same(A[:, np.argsort(A.sum(0))].toarray(), dense[:, np.argsort(dense.sum(0))])
    assert_same(A[np.array([[3], [1]]), 2:].toarray(), dense[[3, 1], 2:])


def test_pairs_pick_elements(A, tasks):
    rng, dense = np.random.default_rng(0), A.toarray()
    rows, cols = (rng.integers(-n, n, 500) for n in A.shape)
    for key in (rows, cols), (rows, [3]), ([], []), ([1], [2]):
        assert_same(A[key], dense[key])
    assert_same(A[rows, cols[:, None]], dense[rows, cols])
    with pytest.raises(IndexError, match="3 rows and 2 columns"):
        A[[0, 1, 2], [0, 1]]
    with pytest.raises(IndexError, match="99"):
        A[[0, 1], [0, 99]]
    with pytest.raises(TypeError, match="ambiguous"):
        A[rows[None], cols[:, None]]


def test_pairs_pick_dense_blocks():
    dense = np.arange(12).reshape(2, 3, 2) * np.eye(2, 3, dtype=int)[..., None]
    assert_same(js.CSRTensor.from_dense(dense)[[1, 0], [1, 2]], dense[[1, 0], [1, 2]])


@pytest.fixture
def tall():
    rows, cols = [TALL - 1, 1, 5, 1], [0, 2, 1, 2]
    return js.COOTensor.from_triplets(rows, cols, [4.0, 1.0, 3.0, 1.0], (TALL, 3))


def test_selection_from_a_tall_matrix(tall):
    assert tall[:2].toarray().tolist() == [[0, 0, 0], [0, 0, 2]]
    assert tall[5:0:-2, 1:].toarray().tolist() == [[3, 0], [0, 0], [0, 2]]
    assert tall[[-1, 7, -1]].toarray().tolist() == [[4, 0, 0], [0, 0, 0], [4, 0, 0]]
    assert tall.T[:, :2] == tall[:2].T and isinstance(tall[-1], js.CSRTensor)
    assert tall[[1, 2, -1], [2, 2, 0]].tolist() == [2, 0, 4]
    rest = tall[2:, :2]
    assert rest.shape == (TALL - 2, 2) and rest.indices.tolist() == [[3, 1], [TALL - 3, 0]]
    assert tall.T[:2].shape == (2, TALL)


def test_updates_of_a_tall_matrix(tall):
    assert tall.sort_indices().row.tolist() == [1, 1, 5, TALL - 1]
    tall.setdiag([6, 0, 7])
    assert tall.eliminate_zeros().values.tolist() == [6, 2, 7, 3, 4]


@pytest.mark.parametrize("name", ["A.mtx", "A.npz"])
def test_a_tall_matrix_is_loaded_as_it_was_saved(tall, tmp_path, name):
    js.save(tmp_path / name, tall)
    loaded = js.load(tmp_path / name)
    assert isinstance(loaded, js.COOTensor) and loaded == tall


def test_very_many_indices_are_checked_and_wrapped():
    A = js.CSRTensor.from_dense(dense := np.arange(35.0).reshape(5, 7))
    rows, cols = np.random.default_rng(0).integers(-5, 5, (2, 300_000))
    np.testing.assert_array_equal(A[rows, cols.astype("i4")], dense[rows, cols])
    for place, bad in (0, -6), (299_999, 5), (2048, 2**40):
        with pytest.raises(IndexError, match=str(bad)):
            A[np.where(np.arange(rows.size) == place, bad, rows), cols]
