"""Chains of operations on every kind of matrix, beside the same on dense arrays."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jitstride as js
from jitstride._runtime.threads import forced_tasks
from support import assert_canonical, assert_same, entries, forms, random_entries, small_numbers


def picks(draw, extent):
    indices = st.lists(st.integers(-extent, extent - 1), max_size=9) if extent else st.just([])
    return np.array(draw(indices), int)


def other(draw, shape):
    """Another matrix, without NaN, and its dense form."""
    data = draw(entries(shape=shape))
    return draw(st.sampled_from([*forms(data), data.scipy()])), data.dense()


def stored(matrix):
    return matrix.with_values(np.ones(matrix.nnz)).toarray() != 0


def outer(draw, A, D):
    key = np.ix_(*(picks(draw, extent) for extent in D.shape))
    return A[key], D[key]


def masked(draw, A, D):
    mask = small_numbers(D.shape[1], "?", draw(st.integers(0, 9)))
    return A[1:, mask], D[1:, mask]


def scaled(draw, A, D):
    shape = draw(st.sampled_from([(), (D.shape[0], 1), (D.shape[1],), D.shape]))
    factor = 2.0 ** small_numbers(shape)
    return factor * A / 2, factor * D / 2


def summed(draw, A, D):
    B, E = other(draw, D.shape)
    return (A - B, D - E) if draw(st.booleans()) else (B + A, E + D)


def intersected(draw, A, D):
    B, E = other(draw, D.shape)
    is_shared = stored(A) & stored(B if hasattr(B, "with_values") else js.from_scipy(B))
    result = A * B
    assert result.nnz == is_shared.sum()
    assert_canonical(result)
    return result, np.where(is_shared, D * E, 0)


def stacked(draw, A, D):
    (B, E), (C, F) = other(draw, (D.shape[0], 2)), other(draw, (1, 2))
    assert_canonical(result := js.sparse.block_array([[A, B], [None, C]]))
    return result, np.block([[D, E], [np.zeros((1, D.shape[1])), F]])


def kronecker(draw, A, D):
    result = js.sparse.kron(A[:9, :9], [[2.0], [-1.0]], draw(st.sampled_from(["csr", "coo"])))
    assert_canonical(result)
    return result, np.kron(D[:9, :9], [[2.0], [-1.0]])


def triangle(draw, A, D):
    name, k = draw(st.sampled_from(["triu", "tril"])), draw(st.integers(-45, 45))
    result = getattr(js.sparse, name)(A, k, draw(st.sampled_from([None, "coo"])))
    assert_canonical(result)
    return result, getattr(np, name)(D, k)


STEPS = [
    *(outer, masked, scaled, summed, intersected, stacked, kronecker, triangle),
    lambda _, A, D: (A.T, D.T),
    lambda _, A, D: (A.tocoo(), D),
    lambda _, A, D: (A[::-2], D[::-2]),
    lambda _, A, D: (A[:, 1::3], D[:, 1::3]),
    lambda _, A, D: (-abs(A), -abs(D)),
    lambda _, A, D: (np.sign(A) ** 2, np.sign(D) ** 2),
    lambda _, A, D: ((A > 1).astype(float), 1.0 * (D > 1)),
    lambda _, A, D: (A.copy().eliminate_zeros(), D),
    lambda _, A, D: (js.sparse.vstack([A, A]), np.vstack([D, D])),
    lambda _, A, D: (sum([A, A.copy()]), 2 * D),
]


def check_reductions(A, D):
    assert_same(A.toarray(), D)
    assert (js.CSRTensor.from_dense(D) == A) == (not np.isnan(D).any())
    for k in (0, -1, 3):
        assert_same(A.diagonal(k), D.diagonal(k))
        assert_same(A.trace(k), D.trace(k))
    for axis in (0, 1, None):
        assert_same(A.sum(axis, False), D.sum(axis))
        assert_same(A.count_nonzero(axis, False), np.count_nonzero(D, axis))
        for name in ("mean", "var", "max", "min") if D.size else ():
            ours, theirs = getattr(A, name)(axis, True), getattr(D, name)(axis, keepdims=True)
            np.testing.assert_allclose(ours, theirs, rtol=1e-12, atol=1e-12, strict=True)


@pytest.mark.parametrize("count", [1, 3])
@given(data=st.data())
@settings(max_examples=3 * settings().max_examples)
@pytest.mark.sweep
def test_chains(count, data):
    start = data.draw(entries())
    if data.draw(st.booleans()):
        start.values[::17] = np.nan
    with forced_tasks(count):
        A, D = data.draw(st.sampled_from(forms(start))), start.dense()
        for step in data.draw(st.lists(st.sampled_from(STEPS), max_size=4)):
            before, values = A, A.values.copy()
            A, D = step(data.draw, A, D)
            assert A.shape == D.shape
            assert_same(before.values, values)
        check_reductions(A, D)


@pytest.mark.parametrize("order", ["shuffled", "banded", "sorted hub"])
@pytest.mark.sweep
def test_large_matrices(order, tasks):
    """These have many spans and blocks, so they reach groups, owners and NumPy's loops."""
    data = random_entries((900, 1100), 150_000, order=order)
    D, rng = data.dense(), np.random.default_rng(0)
    rows, cols, d = (
        rng.integers(0, 900, 700),
        rng.permutation(1100)[:800],
        2.0 ** small_numbers(1100),
    )
    for A in (data.coo(), data.coo().to_csr(), data.csr().T.to_csr().T):
        check_reductions(A, D)
        for ours, theirs in (
            (A[rows][:, cols], D[rows][:, cols]),
            (A[100:, rows], D[100:, rows]),
            (A[:, 7:500].T.to_csr(), D[:, 7:500].T),
            (A * d - A * d[:900, None], D * d - D * d[:900, None]),
            (A * D, D * D),
            (A * A[::-1] + A[::-1], D * D[::-1] + D[::-1]),
            (np.square(A).eliminate_zeros().tocoo(), D**2),
            (A <= -2, D <= -2),
            (js.sparse.hstack([js.sparse.tril(A, 5), A]), np.hstack([np.tril(D, 5), D])),
        ):
            assert_same(ours.toarray(), theirs)
        changed = A.copy()
        changed.values[-1] += 1
        assert changed != A
