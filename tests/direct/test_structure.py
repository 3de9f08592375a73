"""The fill is nested dissection's, and no way of sharing the work changes a bit."""

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as sla
from direct_systems import assert_solved, laplacian, system

import jitstride as js
from jitstride._direct import numeric, ordering
from jitstride._runtime.threads import forced_tasks
from support import assert_same_bits, noise


def superlu_entries(A):
    options = {"permc_spec": "MMD_AT_PLUS_A", "diag_pivot_thresh": 0}
    return sla.splu(A.tocsc(), **options, options={"SymmetricMode": True}).L.nnz


@pytest.mark.parametrize(("sides", "share"), [((200, 200), 1.2), ((24, 24, 24), 0.9)], ids=str)
def test_the_fill_beside_that_of_minimum_degree(sides, share):
    A = laplacian(*sides)
    shuffle = np.random.default_rng(0).permutation(A.shape[0])
    for matrix in A, A[shuffle][:, shuffle]:
        assert js.linalg.cholesky(matrix).L.nnz < share * superlu_entries(A)


def test_dense_rows_and_components_cost_only_their_own_entries():
    A, n = laplacian(120, 120), 120**2
    border = np.full((n, 3), 1e-4)
    bordered = sp.block_array([[A, border], [border.T, np.eye(3)]])
    plain = js.linalg.cholesky(A).nnz
    assert js.linalg.cholesky(bordered).nnz < 1.2 * plain
    assert js.linalg.cholesky(sp.block_diag([A] * 4)).nnz < 4.8 * plain


def test_the_unknowns_of_a_node_stay_together():
    A = sp.csr_array(sp.kron(laplacian(30, 30), np.eye(3) + 1))
    nodes = ordering.order((A.indptr, A.indices), 1).block_of.reshape(-1, 3)
    assert (nodes == nodes[:, :1]).all()
    assert_solved(A, js.linalg.spsolve(A, b := noise(2700)), b)


@pytest.mark.parametrize("kind", ["definite", "random", "Hermitian", "complex"])
def test_the_same_bits_however_the_work_is_shared(kind, monkeypatch):
    A, b = system(kind, (19, 19, 19))

    def results():
        F = js.linalg.splu(A)
        return np.c_[F.solve(b), F.solve(np.c_[b, -b], "H"), F._ladder.lowest().pivots]

    with js.threads(1):
        expected = results()
    assert_solved(A, expected[:, 0], b)
    assert_same_bits(results(), expected)
    monkeypatch.setattr(numeric, "get_num_threads", lambda: 13)
    for name in "_LEAST_SHARED", "_MOST_A_TASK", "_MOST_A_LAUNCH":
        monkeypatch.setattr(numeric, name, 1e6)
    monkeypatch.setattr(ordering, "_EDGES_A_LAUNCH", 1)
    with forced_tasks(7):
        assert_same_bits(results(), expected)


def test_an_interruption_leaves_a_factorisation_whole(monkeypatch):
    A, b = system("definite", (20, 20, 20))
    F = js.linalg.splu(A)

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(numeric, "_share_steps", interrupt)
        patch.setattr(numeric, "_MOST_A_LAUNCH", 1e6)
        F.refactor(2 * A)
    assert_solved(A, F.solve(b), b)
