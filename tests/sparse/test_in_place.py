"""What SciPy does in place changes the matrix itself, and nothing else."""

import numpy as np
import pytest
import scipy.sparse as sp

import jitstride as js
from support import assert_canonical, assert_same, random_entries

COUNTS = np.array([[1, 0, 5], [0, 2, 30]])
FORMS = {
    "csr": js.CSRTensor.from_dense,
    "coo": js.COOTensor.from_dense,
    "T": lambda dense: js.CSRTensor.from_dense(dense.T).T,
    "H": lambda dense: js.COOTensor.from_dense(dense.T.conj()).H,
}


@pytest.fixture(params=FORMS)
def make(request):
    return FORMS[request.param]


def test_assigned_values_keep_their_fractions(make):
    X = make(COUNTS)
    X.data = np.log1p(X.data)
    assert_same(X.toarray(), np.log1p(COUNTS))
    assert_same(X @ np.array([1.0, 0, 0]), np.log1p(COUNTS)[:, 0])


@pytest.mark.parametrize(
    ("dtype", "new", "expected"),
    [
        ("f8", np.arange(4), "f8"),
        ("f4", [0.1, 0.2, 0.3, 0.4], "f4"),
        ("f4", np.full(4, 0.1), "f8"),
        ("f4", 1e300, "f8"),
        ("?", 1, "?"),
        ("?", 2, "i8"),
        ("i1", 300, "i8"),
        ("u8", [-1, 1, 2, 3], "i8"),
        ("i4", 0.5, "f8"),
        ("f8", 1j, "c16"),
    ],
)
def test_the_dtype_changes_only_where_it_must(dtype, new, expected):
    A = js.CSRTensor.from_dense(COUNTS.astype(dtype))
    before = A.values
    A.values = new
    assert_same(A.values, np.broadcast_to(np.array(new, expected), 4))
    assert np.shares_memory(A.values, before) == (dtype == expected)


@pytest.mark.parametrize("factor", [2, 0.5, 1j, np.array([1, 2, 4]), np.array([[1j], [2]])])
def test_scaling_changes_the_callers_matrix(make, factor):
    def scale(M):
        M *= factor
        M /= 4

    A = make(COUNTS)
    earlier, view = A * 1, A.H
    scale(A)
    assert_same(A.toarray(), COUNTS * factor / 4)
    assert_same(view @ np.ones(2), (COUNTS * factor / 4).conj().sum(0))
    assert_same(earlier.toarray(), COUNTS)


def test_a_scalar_leaves_floats_their_precision_and_their_buffer():
    A = js.sparse.diags_array(np.arange(2, 5000, dtype="f4"))
    values = A.values
    A *= np.float64(3)
    A /= values[0:1].reshape(())  # which the division itself changes
    assert_same(values, np.arange(2, 5000, dtype="f4") * 3 / 6)


def test_sums_and_sparse_factors_rebind_and_failures_change_nothing():
    A = B = C = js.CSRTensor.from_dense(COUNTS)
    B += A
    C *= A
    for change in (lambda: A.__imul__(np.ones(7)), lambda: setattr(A, "data", np.ones(7) / 2)):
        with pytest.raises(ValueError, match="broadcast"):
            change()
    assert_same(A.toarray(), COUNTS)
    assert_same((B - C).toarray(), 2 * COUNTS - COUNTS**2)


def test_eliminate_zeros_as_a_statement(make):
    G = make(COUNTS / 10)
    earlier, view, values = G * 2, G.T, G.data
    G.data[G.data < 0.5] = 0
    assert G.eliminate_zeros() is G
    assert (G.nnz, view.nnz, earlier.nnz, values.size) == (2, 2, 4, 4)
    assert_same(view @ np.ones(2), [0, 0, 3.5])


@pytest.mark.parametrize("form", ["csr", "coo"])
def test_sorting_and_summing(form, tasks):
    entries = random_entries((30, 20), 400, "f8", "i4", 1, "shuffled")
    A = getattr(entries, form)()
    dense, earlier = A.toarray(), A.copy()
    order = np.lexsort((entries.cols, entries.rows))
    assert A.sort_indices() is A
    assert_same(A.to_coo().indices, np.c_[entries.rows, entries.cols][order])
    assert_same(A.values, entries.values[order])
    assert A.sum_duplicates() is A and type(A) is type(earlier)
    assert_canonical(A)
    assert_same(A.toarray(), dense)
    assert_same(earlier.values, getattr(entries, form)().values)


def test_sorting_dense_blocks():
    A = js.CSRTensor([0, 3], [1, 0, 1], [[1, 2], [3, 4], [5, 6]], (1, 2, 2))
    assert A.sort_indices().values.tolist() == [[3, 4], [1, 2], [5, 6]]
    assert A.sum_duplicates().values.tolist() == [[3, 4], [6, 8]]


@pytest.mark.parametrize("k", [-1, 0, 1])
@pytest.mark.parametrize(("value", "dtype"), [(7, "i8"), (0.0, "i8"), (0.5, "f8"), (2j, "c16")])
def test_setdiag_stores_and_widens(make, k, value, dtype):
    A, expected = make(COUNTS), COUNTS.astype(dtype)
    kind, earlier = type(A), A.copy()
    A.setdiag(value, k)
    expected[np.eye(2, 3, k, bool)] = value
    assert_same(A.toarray(), expected)
    assert type(A) is kind and earlier.nnz == 4


@pytest.mark.parametrize("dense", [[[0]], [[2]], [[np.nan]]])
def test_the_truth_of_one_element(make, dense):
    assert bool(make(np.array(dense))) is bool(dense[0][0])


def test_any_other_truth_is_refused(make):
    A = make(np.eye(2))
    for matrix in (abs(A - A.T) > 1e-12, A, A[:0]):
        with pytest.raises(ValueError, match="count_nonzero"):
            bool(matrix)


RESULTS = {
    "S - A": lambda S, shared: S - js.from_scipy(S) * 3,
    "multiply": lambda S, shared: shared.multiply(S),
    "copy": lambda S, shared: shared.copy(),
    "scaled": lambda S, shared: shared * 2,
    "ufunc": lambda S, shared: np.log1p(shared),
    "astype": lambda S, shared: shared.astype("f4"),
    "coalesce": lambda S, shared: shared.coalesce(),
    "converted": lambda S, shared: shared.to_coo() if S.format == "csr" else shared.to_csr(),
    "transposed": lambda S, shared: shared.T.copy(),
    "transposed to COO": lambda S, shared: shared.T.to_coo(),
    "optimized": lambda S, shared: shared.optimize(),
}


@pytest.mark.parametrize("format", ["csr", "coo"])
@pytest.mark.parametrize("name", RESULTS)
def test_a_result_outlasts_the_indices_that_were_lent(name, format):
    S = sp.csr_array(([0.0, 1, 2, 0, 3], [0, 1, 2, 0, 2], [0, 3, 3, 5])).asformat(format)
    shared = js.from_scipy(S, copy=False)
    lent = (S.indptr, S.indices) if format == "csr" else S.coords
    assert np.shares_memory(shared.indices if format == "csr" else shared.col, lent[1])
    result = RESULTS[name](S, shared)
    before = result @ np.eye(3)
    for indices in lent:
        indices[:] = 0
    assert_same(result @ np.eye(3), before)
