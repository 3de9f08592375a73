"""A rerouted operation gives what SciPy's own does: class, dtypes, entries, flags and ownership."""

import numpy as np
import pytest
import scipy.sparse as sp

import jitstride as js
from support import noise

N = 300
PICKS = np.random.default_rng(0).integers(-N, N, N)


def make(kind, order, seed, dtype="f8", index_dtype="i4", count=4000):
    """Small integers, so that sums cancel exactly. Unless it is canonical, entries repeat."""
    rng = np.random.default_rng(seed)
    rows, cols = np.sort(rng.integers(0, N, count)), rng.integers(0, N, count)
    values = rng.integers(-2, 3, count).astype(dtype)
    if kind.__name__.startswith("coo"):
        matrix = kind((values, (rows, cols)), (N, N))
        matrix.coords = tuple(indices.astype(index_dtype) for indices in matrix.coords)
    else:
        matrix = kind((values, cols, np.searchsorted(rows, range(N + 1))), (N, N))
        matrix.indptr, matrix.indices = (
            a.astype(index_dtype) for a in (matrix.indptr, matrix.indices)
        )
    if order == "canonical":
        matrix.sum_duplicates()
    return matrix


def arrays_of(result):
    if not sp.issparse(result):
        return [np.asarray(result)]
    return [
        result.data,
        *(result.coords if result.format == "coo" else (result.indices, result.indptr)),
    ]


def in_order(matrix):
    listed = matrix.tocoo()
    return np.array(sorted(zip(listed.row, listed.col, listed.data.real, strict=True)))


def assert_alike(ours, theirs):
    assert type(ours) is type(theirs) and ours.shape == theirs.shape
    for own, their in zip(arrays_of(ours), arrays_of(theirs), strict=True):
        assert (own.dtype, own.shape, own.flags.writeable) == (their.dtype, their.shape, True)
        assert own.flags.f_contiguous == their.flags.f_contiguous
    if not sp.issparse(ours):
        return np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-5)
    np.testing.assert_array_equal(in_order(ours), in_order(theirs))
    if ours.format != "coo":
        fresh = type(ours)(tuple(arrays_of(ours)), ours.shape)
        assert ours.has_sorted_indices == fresh.has_sorted_indices
        assert ours.has_canonical_format == fresh.has_canonical_format


def changed(matrix, method):
    getattr(matrix, method)()
    return matrix.copy()


OPERATIONS = {
    "vector": lambda A, B: A @ noise(N, A.dtype),
    "integers": lambda A, B: A @ np.arange(N, dtype="i2"),
    "from the left": lambda A, B: noise(N, A.dtype) @ A,
    "block": lambda A, B: A @ noise((3, N), A.dtype).T,
    "product": lambda A, B: A @ B.T,
    "scaled rows": lambda A, B: sp.diags_array(np.arange(N) - 3.0, dtype=A.dtype) @ A,
    "scaled columns": lambda A, B: A @ sp.diags_array(np.arange(1.0, N + 1), dtype=A.dtype),
    "sum": lambda A, B: A + B,
    "nothing left": lambda A, B: A - A,
    "twice": lambda A, B: A + A,
    "multiply": lambda A, B: A.multiply(B),
    "convert": lambda A, B: A.tocsr() if A.format == "csc" else A.tocsc(),
    "construct": lambda A, B: sp.csr_array((A.tocoo().data, A.tocoo().coords)),
    "sum_duplicates": lambda A, B: changed(
        A[:, ::-1] if A.format == "csr" else B, "sum_duplicates"
    ),
    "rows": lambda A, B: (A.tocsr() if A.format == "coo" else A)[PICKS],
    "columns": lambda A, B: (A.tocsr() if A.format == "coo" else A)[:, PICKS],
    "row sums": lambda A, B: A.sum(1),
    "column sums": lambda A, B: A.sum(0),
    "toarray": lambda A, B: A.toarray(),
}


class Subclass(sp.csr_array):
    pass


def check(name, kind, order, **options):
    def operands():
        return make(kind, order, 1, **options), make(kind, "any", 2, **options)

    expected, (A, B) = OPERATIONS[name](*operands()), operands()
    with js.accelerate(min_entries=0) as report:
        result = OPERATIONS[name](A, B)
    assert report.calls
    assert_alike(result, expected)
    shared = (
        np.shares_memory(a, b) for a in arrays_of(result) for b in arrays_of(A) + arrays_of(B)
    )
    assert not any(shared)


@pytest.mark.parametrize("order", ["canonical", "any"])
@pytest.mark.parametrize("kind", [sp.csr_array, sp.csc_matrix, sp.coo_array, Subclass])
@pytest.mark.parametrize("name", OPERATIONS)
def test_like_scipy(name, kind, order):
    check(name, kind, order)


@pytest.mark.sweep
@pytest.mark.parametrize(("dtype", "index_dtype"), [("f8", "i8"), ("f4", "i4"), ("c16", "i4")])
@pytest.mark.parametrize("kind", [sp.csc_array, sp.csr_array, sp.coo_array])
@pytest.mark.parametrize("name", OPERATIONS)
def test_other_dtypes_on_several_threads(name, kind, dtype, index_dtype):
    check(name, kind, "any", dtype=dtype, index_dtype=index_dtype, count=50_000)


def test_terms_cancel_exactly_as_in_scipy():
    step = sp.diags_array([-1 / 0.3, 1 / 0.3], offsets=[0, 1], shape=(40, 41))
    across = [sp.kron(sp.eye_array(n), step) for n in (41, 40)]
    down = [sp.kron(step, sp.eye_array(n)) for n in (41, 40)]
    gradient = sp.vstack([across[0], down[0]], "csr")
    curl = sp.hstack([down[1], -across[1]], "csr")
    with js.accelerate(min_entries=0) as report:
        assert (curl @ gradient).nnz == 0
    assert report.calls["matrix @ matrix"] == 1


def test_infinity_times_an_absent_entry_is_nan_as_in_scipy():
    A, B = sp.csr_array([[np.inf, 1.0]]), sp.csr_array([[0, 2.0]])
    with js.accelerate(min_entries=0):
        np.testing.assert_array_equal(A.multiply(B).toarray(), [[np.nan, 2]])
        assert ((huge := B * 8e307) + huge).data[0] == np.inf  # and no warning


def test_arrays_that_change_between_calls():
    A, x = make(sp.csr_array, "canonical", 0), noise(N)
    with js.accelerate(min_entries=0) as report:
        A @ x
        A.indices[:], A.data[:] = N - 1 - A.indices, 2 * A.data
        found = A @ x
        A.indices[5] = N
        with pytest.raises(ValueError, match="indices"):
            A.check_format()
        A.indices[5] = 0
    assert report.calls["matrix @ vector"] == 2
    np.testing.assert_allclose(found[1:], (A @ x)[1:], atol=1e-12)


def test_sorting_reaches_all_that_share_the_arrays():
    A = make(sp.csr_array, "any", 0)
    expected, twin = A.toarray(), A.T
    with js.accelerate(min_entries=0) as report:
        A.sort_indices()
    assert report.calls["sort_indices"] == 1 and twin.has_sorted_indices and A.nnz == 4000
    np.testing.assert_array_equal(twin.toarray().T, expected)
