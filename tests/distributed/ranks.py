"""What every rank of an MPI job checks: `mpiexec -n N python -m mpi4py ranks.py [FILE ...]`."""

import sys
import tracemalloc
import weakref
from unittest import mock

import numpy as np
import pytest
import scipy.sparse as sp
from mpi4py import MPI

import jitstride as js
from jitstride import _gallery as cases
from jitstride._distributed.communicator import private_copy
from jitstride.mpi import DistributedCSR
from spectra import assert_eigenpairs, box
from support import assert_same, noise, random_entries, small_numbers

comm = MPI.COMM_WORLD
is_last = comm.rank == comm.size - 1


def part(vector, span):
    return vector[span.start : span.stop]


def check_products(matrix, spread):
    theirs = matrix.to_scipy()
    assert (spread.shape, spread.dtype) == (matrix.shape, matrix.dtype)
    for x in (noise(matrix.shape[1]), noise(matrix.shape[1], "c16")):
        expected, own = theirs @ x, part(x, spread.col_range)
        close = {"rtol": 0, "atol": 1e-13 * (abs(theirs) @ abs(x)).max(initial=1)}
        for operator in (spread, spread.optimize()):
            np.testing.assert_allclose(operator.gather(operator @ own), expected, **close)
            out = np.ones(len(spread.row_range), "c16")
            assert operator.mv(own, out=out, alpha=0.5, beta=2) is out
            np.testing.assert_allclose(out, part(expected / 2 + 2, spread.row_range), **close)


def check_scattered_matrices():
    shapes = (300, 300), (50, 400), (400, 3), (2, 2), (0, 5), (5, 0)
    matrices = [random_entries(shape, 3000).csr() for shape in shapes]
    matrices += [random_entries((90, 90), 900, "c16").coo(), cases.grid_operator(20)]
    matrices += [m for m in map(js.load, sys.argv[1:]) if isinstance(m, js.CSRTensor)]
    for matrix in matrices:
        spread = DistributedCSR.scatter(matrix if is_last else None, comm, root=comm.size - 1)
        check_products(matrix, spread)


def check_balance_by_entries():
    lengths = np.r_[np.full(100, 60), np.ones(6000, int)]
    matrix = js.CSRTensor(
        np.r_[0, lengths.cumsum()], np.zeros(12_000, int), np.ones(12_000), (6100, 9)
    )
    rows = DistributedCSR.scatter(matrix, comm).row_range
    assert abs(part(lengths, rows).sum() - 12_000 / comm.size) <= 61


def check_a_rank_without_rows():
    matrix = random_entries((40, 40), 300, "f4").csr()
    own = matrix if is_last else js.CSRTensor([0], [], [], (0, 40))
    spread = DistributedCSR(own, comm)
    assert spread.row_range == spread.col_range == range(40 if is_last else 0)
    x = small_numbers(40, "f4")
    assert_same(spread.gather(spread @ part(x, spread.col_range)), matrix @ x)


def check_solvers():
    real = cases.grid_operator(12)
    upper = js.from_scipy(sp.triu(real.to_scipy(), 1))
    general, indefinite = real + upper * 0.1j, real - 0.5 * js.sparse.eye_array(real.shape[0])
    for name, matrix in (
        ("cg", real),
        ("minres", indefinite),
        ("bicgstab", general),
        ("gmres", general),
    ):
        solve = getattr(js.linalg, name)
        spread, b = DistributedCSR.scatter(matrix, comm), noise(real.shape[0])
        for M in (None, "jacobi"):
            ours, alone = [], []
            x, info = solve(
                spread, part(b, spread.row_range), rtol=1e-10, M=M, callback=ours.append
            )
            expected, _ = solve(matrix, b, rtol=1e-10, M=M, callback=alone.append)
            assert info == 0 and abs(len(ours) - len(alone)) <= 0.2 * len(alone)
            np.testing.assert_allclose(spread.gather(x), expected, atol=1e-6)
        b[-1] = np.nan
        assert solve(spread, part(b, spread.row_range))[1] == -12


def check_eigenvalues_and_the_exponential():
    matrix, values = box(14, 14, 14)
    alone = matrix if is_last else js.CSRTensor([0], [], [], (0, values.size))
    for spread in DistributedCSR.scatter(matrix, comm), DistributedCSR(alone, comm):
        found, slices = js.linalg.eigsh(spread, 5, which="SA")
        vectors = np.transpose([spread.gather(column) for column in slices.T])
        assert_eigenpairs(matrix, (found, vectors), values[:5])
        for B in noise(values.size), noise((values.size, 2)):
            evolved = js.linalg.expm_multiply(spread, part(B, spread.row_range), t=-3j)
            expected = js.linalg.expm_multiply(matrix, B, t=-3j)
            np.testing.assert_allclose(evolved, part(expected, spread.row_range), atol=1e-12)
    spread = DistributedCSR.scatter(js.sparse.triu(matrix), comm)
    with pytest.raises(ValueError, match="symmetric"):
        js.linalg.eigsh(spread)
    with pytest.raises(ValueError, match="NaN"):
        js.linalg.expm_multiply(spread, np.full(len(spread.row_range), np.nan if is_last else 1))
    with pytest.raises(TypeError, match="DistributedCSR"):
        js.linalg.svds(spread)


def check_multigrid():
    matrix = cases.grid_operator(16)
    b, theirs = noise(matrix.shape[0]), matrix.to_scipy()
    on_one_rank = DistributedCSR(matrix if is_last else matrix[:0], comm)
    for spread in (DistributedCSR.scatter(matrix, comm), on_one_rank):
        rows, M = spread.row_range, js.linalg.amg(spread)
        block = theirs[rows.start : rows.stop, rows.start : rows.stop]
        np.testing.assert_allclose(M @ part(b, rows), js.linalg.amg(block) @ part(b, rows))
        for solve, given in (js.linalg.cg, M), (js.linalg.minres, M), (js.linalg.gmres, "amg"):
            x, info = solve(spread, part(b, rows), rtol=1e-9, M=given, residuals=(steps := []))
            assert info == 0 and len(steps) < 60  # Jacobi leaves over 100
            np.testing.assert_allclose(theirs @ spread.gather(x), b, atol=1e-7)
    matrix.values[-1] = 0
    with pytest.raises(ValueError, match="negligible in row 4095"):
        js.linalg.amg(DistributedCSR.scatter(matrix, comm))


def check_gmres_reduces_once_a_pass():
    spread = DistributedCSR.scatter(cases.grid_operator(12), comm)
    b, kind = part(noise(12**3), spread.row_range), type(spread._rows.partition)
    with mock.patch.object(kind, "sum", autospec=True, side_effect=kind.sum) as reduce:
        assert js.linalg.gmres(spread, b, rtol=0, restart=30, maxiter=1)[1] == 1
    assert 2 * 30 <= reduce.call_count <= 3 * 30


def check_only_ghost_entries_travel():
    class Counting:
        def __init__(self, real):
            self.Irecv, self._real, self.sent = real.Irecv, real, {}

        def Isend(self, message, rank, tag):
            assert message[1].size == message[0].itemsize  # a count of bytes would overflow sooner
            self.sent[rank] = message[0].nbytes
            return self._real.Isend(message, rank, tag)

    matrix = cases.grid_operator(12)
    spread = DistributedCSR.scatter(matrix, comm)
    halo = spread._rows._halo
    halo._comm = counting = Counting(halo._comm)
    spread @ np.ones(len(spread.col_range))
    theirs, expected = matrix.to_scipy(), {}
    for rank, rows in enumerate(comm.allgather(spread.row_range)):
        needed = set(theirs[rows.start : rows.stop].indices.tolist()) & set(spread.col_range)
        if needed and rank != comm.rank:
            expected[rank] = 8 * len(needed)
    assert counting.sent == expected and set(expected) <= {comm.rank - 1, comm.rank + 1}


def check_nothing_has_the_global_length():
    own = js.CSRTensor([0, 2], [comm.rank, 2**50 - 1], [1.0, 1.0], (1, 2**50))
    with pytest.raises(ValueError, match="a rank can hold at most"):
        DistributedCSR(own, comm)
    own = js.CSRTensor([0, 2], [comm.rank, 2**30], [1.0, 1.0], (1, 2**30 + 1))
    DistributedCSR(own, comm)
    tracemalloc.start()
    DistributedCSR(own, comm)
    assert tracemalloc.get_traced_memory()[1] < 1 << 20
    tracemalloc.stop()


def check_users_messages_are_left_alone():
    inbox = np.zeros(1)
    pending = comm.Irecv(inbox, MPI.ANY_SOURCE, MPI.ANY_TAG)
    matrix = random_entries((30, 30), 300).csr()
    check_products(matrix, DistributedCSR.scatter(matrix, comm))
    comm.Send(np.array([7.0]), (comm.rank + 1) % comm.size)
    pending.Wait()
    assert inbox[0] == 7


def check_bad_input_on_one_rank_raises_on_all():
    rows = random_entries((4, 4 * comm.size), 30).csr()
    with pytest.raises(TypeError, match="must be a sparse matrix"):
        DistributedCSR("rows" if is_last else rows, comm)
    with pytest.raises(TypeError, match="must be a sparse matrix"):
        DistributedCSR.scatter(None, comm)
    with pytest.raises(ValueError, match="root is 99"):
        DistributedCSR.scatter(rows, comm, root=99 if is_last else 0)
    spread = DistributedCSR(rows, comm)
    with pytest.raises(ValueError, match="b has shape"):
        js.linalg.cg(spread, np.ones(4 + is_last))
    with pytest.raises(ValueError, match="y has shape"):
        spread.gather(np.ones(4 + is_last))
    if comm.size > 1:
        with pytest.raises(ValueError, match="number of columns"):
            DistributedCSR(rows[:, is_last:], comm)
        with pytest.raises(ValueError, match="must agree"):
            js.linalg.cg(spread, np.ones(4), maxiter=5 + is_last)


def check_preconditioners_must_agree():
    matrix = cases.grid_operator(4)
    A, B = (DistributedCSR.scatter(matrix, comm) for _ in range(2))
    n = len(A.row_range)
    b, local = np.ones(n), DistributedCSR(js.sparse.eye_array(n), MPI.COMM_SELF)
    for M in (B, local, np.eye(n) if is_last else "jacobi", lambda r: r):
        assert js.linalg.cg(A, b, M=M)[1] == 0
    if comm.size > 1:
        for M in (np.eye(n), B, None, local):
            with pytest.raises(ValueError, match="must agree"):
                js.linalg.cg(A, b, M=M if is_last else A)
        with pytest.raises(ValueError, match="must agree"):
            js.linalg.cg(B if is_last else A, b)
        with pytest.raises(ValueError, match="must agree"):
            js.linalg.cg(np.eye(n), b, M=A)
        with pytest.raises(ValueError, match="product of M"):
            js.linalg.cg(A, b, M=lambda r: r[is_last:])


def check_the_communicator_may_be_freed():
    matrix = random_entries((30, 30), 300).csr()
    spread = DistributedCSR.scatter(matrix, own := comm.Dup())
    own.Free()
    check_products(matrix, spread)
    private = private_copy(own := comm.Dup())
    assert private_copy(own) is private
    watched = weakref.ref(private)
    del private
    own.Free()
    assert watched() is None  # or a program that makes many would run out of them


def check_mixed_dtypes_of_x_are_refused():
    spread = DistributedCSR(js.CSRTensor.from_dense(np.ones((1, comm.size), "i1")), comm)
    for other in ("i8", "c16") if comm.size > 1 else ():
        with pytest.raises(TypeError, match="same dtype"):
            spread @ np.ones(1, other if is_last else "f8")


if __name__ == "__main__":
    checks = [
        f
        for name, f in list(globals().items())
        if name.startswith("check_") and f is not check_products
    ]
    for check in checks:
        check()
    if comm.rank == 0:
        print(len(checks), "checks passed")
