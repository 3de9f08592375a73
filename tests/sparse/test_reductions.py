import tracemalloc

import numpy as np
import pytest

import jitstride as js
from jitstride._runtime import machine
from support import assert_same, forms, random_entries


def test_shapes_and_numpys_functions():
    A = js.CSRTensor.from_dense([[1, 0], [-2, 3]])
    assert A.min(1).tolist() == [[0], [-2]] and A.mean(0).tolist() == [[-0.5, 1.5]]
    assert A.var(0).tolist() == [[2.25, 2.25]] and A.var(0, ddof=1).tolist() == [[4.5, 4.5]]
    assert (np.sum(A), np.mean(A), np.max(A), np.var(A), A.sum((0, 1))) == (2, 0.5, 3, 3.25, 2)
    assert A.sum(1, False, out=(out := np.empty(2))) is out and out.tolist() == [1, 1]
    assert_same(A.sum(dtype="f4"), np.float32(2))
    assert_same((A * 0.6).sum(dtype=int), np.int64(0))
    with pytest.raises(np.exceptions.AxisError):
        A.max(2)
    for misplaced in (lambda: A.sum(0, np.float32), lambda: A.var(0, 1)):
        with pytest.raises(TypeError, match="keepdims"):
            misplaced()


@pytest.mark.parametrize("dtype", ["?", "i1", "f2", "c8"])
@pytest.mark.sweep
def test_other_dtypes(dtype):
    data = random_entries((4, 9), 60, dtype)  # so full that some lines have no absent entry
    data = data._replace(values=data.values * 40 if dtype == "i1" else data.values)
    A, dense = data.csr(), data.dense()
    for name in ("max", "min", "mean", "var"):
        ours, theirs = getattr(A, name)(0, False), getattr(dense, name)(0)
        np.testing.assert_allclose(ours, theirs, 3e-3 * (name in ("mean", "var")), strict=True)


def test_lines_without_elements():
    A = js.CSRTensor([0, 0], [], [], (1, 0))
    assert np.isnan(A.mean(1)).all() and np.isnan(A.var()) and A.max(0).shape == (1, 0)
    with pytest.raises(ValueError, match="no elements"):
        A.min(1)


def test_long_float32_sums_do_not_drift():
    n = 2_000_000
    A = js.CSRTensor([0, n], np.arange(n, dtype="i4"), np.full(n, 0.1, "f4"), (1, n))
    for total in (A.sum(), A.sum(1), A.to_coo().sum(1), A.T.to_csr().sum(0), n * A.mean()):
        assert total.dtype == "f4" and total == pytest.approx(200_000, rel=1e-6)


def test_the_variance_of_large_close_values():
    dense = 1e9 + np.array([[1.0, 2, 3]])
    assert js.CSRTensor.from_dense(dense).var(1) == pytest.approx(2 / 3)


@pytest.mark.parametrize("order", [None, "fro", 1, -1, np.inf, -np.inf, 0, 2, 3, -2])
def test_norms(order):
    data = random_entries((4, 9), 60)
    axes = [] if order == "fro" else [0, 1]
    axes += [] if order in (0, 2, 3, -2) else [None, (1, 0)]
    for A in (*forms(data), data.scipy()):
        for axis in axes:
            with np.errstate(divide="ignore"):
                expected = np.linalg.norm(data.dense(), order, axis)
            np.testing.assert_allclose(js.sparse.norm(A, order, axis), expected, strict=True)


def test_norms_that_are_not_offered():
    with pytest.raises(ValueError, match="svds"):
        js.sparse.norm(js.sparse.eye_array(2), 2)
    with pytest.raises(ValueError, match="takes a number"):
        js.sparse.norm(js.sparse.eye_array(2), "fro", 0)


def test_a_wide_matrix_costs_memory_like_its_result():
    A = random_entries((10, 10**9), 5000).coo().to_csr()
    calls = [A.sum, lambda: A.sum(1), lambda: A.var(1), lambda: A.T.max(0), lambda: A[:, [9, 5]]]
    for call in calls:
        call()  # compiles
    tracemalloc.start()
    try:
        for call in calls:
            call()
        assert tracemalloc.get_traced_memory()[1] < 100_000
    finally:
        tracemalloc.stop()
    assert_same(A.sum(1, False), np.add.reduceat(A.values, A.indptr[:-1]))


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/a/b", {"a/b/memory.max": "max", "a/memory.max": "5000"}),
        ("4:memory:/a", {"memory/a/memory.limit_in_bytes": "5000"}),
    ],
)
def test_the_size_guard_knows_cgroup_limits(tmp_path, monkeypatch, membership, files):
    for name, text in {**files, "membership": membership}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    limit = machine.memory_bytes(tmp_path, tmp_path / "membership")
    A = js.sparse.eye_array(3000)
    monkeypatch.setattr(machine, "memory_bytes", lambda: limit)
    for call in (A.toarray, lambda: js.sparse.kron(A, A), lambda: A[np.zeros(2**20, int)]):
        with pytest.raises(MemoryError, match=r"may use 4\.66e-06 GiB"):
            call()


@pytest.mark.parametrize("value", [1e9 + 0.1, 1e200 / 3, (1e9 + 0.1) * (1 - 2j)])
@pytest.mark.parametrize("axis", [0, 1, None])
def test_a_constant_has_no_variance(value, axis):
    assert not js.CSRTensor.from_dense(np.full((1000, 3), value)).var(axis).any()


def test_a_small_variance_at_a_large_offset():
    dense = 1e9 + 0.1 + 2.0**-20 * np.random.default_rng(0).integers(0, 9, (1000, 2))
    expected = (dense - dense[0]).var(0)
    np.testing.assert_allclose(js.CSRTensor.from_dense(dense).var(0)[0], expected, rtol=1e-3)


@pytest.mark.parametrize("scale", [1e200, 1e-200, 1e-160, 1e200j])
@pytest.mark.parametrize("order", [None, 3, 400, -2])
def test_norms_neither_overflow_nor_underflow(scale, order):
    dense, scales = np.array([[3.0, 4], [0, 0], [5, 12]]), np.array([[scale], [1], [1]])
    A = js.CSRTensor.from_dense(dense * scales)
    with np.errstate(divide="ignore"):
        expected = np.linalg.norm(dense / [[4], [1], [12]], order, axis=1) * [4 * abs(scale), 1, 12]
    np.testing.assert_allclose(js.sparse.norm(A, order, axis=1), expected, rtol=1e-14)
    assert js.sparse.norm(A[:1]) == pytest.approx(5 * abs(scale), rel=1e-14, abs=0)
