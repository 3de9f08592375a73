"""Sparse times sparse, by each way of summing a row; and dense times dense, at stored places."""

import numpy as np
import pytest
import scipy.sparse as sp

import jitstride as js
from jitstride import _gallery as cases
from jitstride._entries import spgemm
from jitstride._runtime.threads import forced_tasks
from support import assert_canonical, assert_same, forms, noise, random_entries, small_numbers


def with_small_values(A, dtype="f8"):
    return A.with_values(small_numbers(A.nnz, dtype))


def random_csr(shape, count, **options):
    return random_entries(shape, count, **options).coo().to_csr()


FACTORS = {
    "shifted rows": lambda: (A := cases.grid_operator(17), A, (32, 1)),
    "shifted rows, with flaws": lambda: (
        cases.grid_operator(17, True),
        cases.grid_operator(17) + random_csr((4913, 4913), 200),
        (32, 1),
    ),
    "nodes of 3": lambda: (A := cases.grid_operator(12, False, 3), A, (4, 0)),
    "nodes of 5, dense rows": lambda: (
        cases.grid_operator(10, False, 5),
        random_csr((5000, 90), 9000),
        (4, 0),
    ),
    "rows sorted by bits": lambda: (
        random_csr((50, 3000), 2500),
        random_csr((3000, 70_000), 30_000),
        (1, 0),
    ),
    "prefetched": lambda: (A := random_csr((400_000, 400_000), 200_000), A, (1, 0)),
    "dense and full rows": lambda: ((A := random_csr((4000, 60), 9000, order="hub")).T, A, (1, 0)),
}


def check_product(name, dtype):
    *factors, supernodes = FACTORS[name]()
    A, B = (with_small_values(matrix.to_csr(), dtype) for matrix in factors)
    assert spgemm._supernodes(A._pattern.arrays, B._pattern.arrays, A.dtype)[:2] == supernodes
    C, (a, b) = A @ B, (A.to_scipy(), B.to_scipy())
    assert_canonical(C)
    assert (C.to_scipy() != a @ b).nnz == 0
    a.data[:], b.data[:] = 1, 1
    assert C.nnz == (a @ b).nnz


@pytest.mark.parametrize("name", FACTORS)
def test_each_kind_of_row(name):
    with forced_tasks(7):
        check_product(name, "f8")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["shifted rows, with flaws", "nodes of 5, dense rows"])
@pytest.mark.parametrize("dtype", ["f4", "c16"])
def test_supernodes_of_other_dtypes(name, dtype):
    check_product(name, dtype)


def test_an_infinity_stays_in_its_own_row_of_a_supernode():
    for A in (cases.grid_operator(17), cases.grid_operator(12, False, 3)):
        A.values[A.nnz // 2] = np.inf
        theirs = sp.csr_array(A.to_scipy() @ A.to_scipy()).sorted_indices()
        np.testing.assert_allclose((A @ A).values, theirs.data, atol=1e-12)


@pytest.mark.parametrize("inner", [0, 3, 8, 29])
def test_sampled_products(inner, tasks):
    data = random_entries((40, 50), 900)
    P, Q = small_numbers((40, inner)), small_numbers((inner, 50), seed=1)
    is_stored = data._replace(values=np.ones(900)).dense() > 0
    for A in forms(data):
        sampled = A.sampled_mm(P, Q)
        assert type(sampled) is type(A) and sampled.nnz == is_stored.sum()
        assert_same(sampled.toarray(), (P @ Q) * is_stored + 0)


@pytest.mark.parametrize("dtypes", ["? ?", "f2 f2", "i1 c16"])
def test_sampled_products_promote_their_factors_alone(dtypes):
    A = random_csr((30, 20), 200)
    P, Q = map(small_numbers, ((30, 9), (9, 20)), dtypes.split())
    assert_same(A.sampled_mm(P, Q).values, (P @ Q)[A.to_coo().row, A.indices])


def test_a_large_sampled_product():
    A = random_csr((20_000, 30_000), 100_000)
    P, Q = noise((20_000, 16)), noise((30_000, 16))
    expected = (P[A.to_coo().row] * Q[A.indices]).sum(1)
    for matrix in (A, A.to_coo()):
        np.testing.assert_allclose(matrix.sampled_mm(P, Q.T).values, expected, atol=1e-13)
    for wrong in (P, Q), (P[1:], Q.T), (P[:, 0], Q[:, 0]):
        with pytest.raises(ValueError, match=r"expected \(20000, k\) and \(k, 30000\)"):
            A.sampled_mm(*wrong)
    assert js.CSRTensor([0, 0], [], [], (1, 0)).sampled_mm([[1.0]], [[]]).nnz == 0


@pytest.mark.parametrize("count", [50, 40_000])
@pytest.mark.parametrize("dtypes", [("f8", "f8"), ("i1", "i1"), ("?", "?"), ("f4", "c16")])
def test_diagonal_factors(count, dtypes):
    A = random_csr((300, 300), count, dtype=dtypes[0])
    steps = np.arange(301, dtype="i4")
    D = js.CSRTensor(steps, steps[:-1], small_numbers(300, dtypes[1]), A.shape)
    shift = js.CSRTensor(steps, np.roll(steps[:-1], 1), D.values, A.shape)
    for left, right in (D, A), (A, D), (D, D), (shift, A), (A, shift):
        assert_canonical(C := left @ right)
        assert_same(C.toarray(), left.toarray() @ right.toarray())
        assert not any(np.shares_memory(C.values, factor.values) for factor in (left, right))


def test_a_scaling_is_as_quiet_as_any_product_and_keeps_no_lent_indices():
    theirs = sp.csr_array([[1e300, 2.0], [0, 3]])
    with np.errstate(all="raise"):
        C = js.sparse.diags_array([1e300, 1.0]) @ js.from_scipy(theirs, copy=False)
    theirs.indices[:] = 0
    assert C.toarray().tolist() == [[np.inf, 2e300], [0, 3]]
