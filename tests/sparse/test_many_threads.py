"""The strategies that only many threads choose give SciPy's results, and one thread's bits."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp

import jitstride as js
from jitstride._entries import scatter, sorting
from jitstride._kernels.sparse.segments import accumulate
from jitstride._memory import fresh
from jitstride._runtime.threads import forced_tasks
from support import (
    Entries,
    assert_matches_scipy,
    assert_same,
    assert_same_bits,
    guarded,
    noise,
    random_entries,
    small_numbers,
)

COUNTS = (1, 5, 32, 128)


def spy_on(monkeypatch, owner, name):
    calls, function = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: calls.append(1) or function(*arguments))
    return calls


def wide_band(size=40_000, count=300_001):
    rng = np.random.default_rng(0)
    rows = np.sort(rng.integers(0, size, count)).astype("i4")
    cols = np.clip(rows + rng.choice([-900, -3, 0, 1, 2, 700], count), 0, size - 1).astype("i4")
    return Entries(rows, cols, noise(count), (size, size))


INPUTS = {
    "shuffled": lambda: random_entries((90_000, 70_000), 300_001),
    "two groups": lambda: random_entries((30_000, 30_000), 250_000),
    "hub": lambda: random_entries((90_000, 70_000), 300_001, order="hub"),
    "int16 to its limit": lambda: random_entries((2**15, 2**15), 100_000, index_dtype="i2"),
    "wide band": wide_band,
}


@pytest.mark.parametrize("name", INPUTS)
def test_scattered_products_sums_and_transposes(name, monkeypatch):
    routed = spy_on(monkeypatch, scatter.Scatter, "_multiply_by_routing")
    data = INPUTS[name]()
    data = data._replace(values=noise(data.values.size))
    theirs, (y, x) = data.scipy(), map(noise, data.shape)
    coo, csr = data.coo(), js.from_scipy(theirs)
    strided = js.COOTensor(np.column_stack(data[:2]), data.values, data.shape, copy=False)
    results = []
    for count in COUNTS:
        out, check_guards = guarded(y.size, "f8")
        with forced_tasks(count):
            products = [coo.mv(x, out=out), strided @ x, csr.T @ y, coo.T @ y]
            results.append([*products, csr.sum(0, False), coo.sum(1, False)])
            assert_matches_scipy(csr.T.to_csr(), theirs.T.tocsr())
        check_guards()
    expected = theirs @ x, theirs @ x, theirs.T @ y, theirs.T @ y, theirs.sum(0), theirs.sum(1)
    for which, wanted in enumerate(expected):
        np.testing.assert_allclose(results[0][which], wanted, rtol=0, atol=1e-9)
        for result in results[1:]:
            assert_same_bits(result[which], results[0][which])
    assert bool(routed) == (name != "wide band")


@pytest.mark.parametrize(("dtype", "x_dtype"), [("?", "?"), ("f2", "f2"), ("f8", "c16")])
def test_routing_in_other_dtypes(dtype, x_dtype):
    data, x = random_entries((90_000, 500), 100_000, dtype), small_numbers(500, x_dtype)
    expected = np.zeros(90_000, x_dtype)
    np.add.at(expected, data.rows, data.values * x[data.cols])
    with forced_tasks(16):
        assert_same(data.coo() @ x, expected)


@pytest.mark.parametrize("shape", [(1, 50), (3, 2**40), (70_000, 300), (5000, 20_000)])
def test_all_threads_sort_a_hub(shape, monkeypatch):
    shared = spy_on(monkeypatch, sorting, "_sort_on_all_threads")
    data = random_entries(shape, 150_000, index_dtype="i8", order="hub")
    data.rows[::3] = shape[0] - 1
    first = data._replace(values=noise(150_000)).coo().to_csr()
    for count in COUNTS:
        with forced_tasks(count):
            assert_matches_scipy(data.coo().to_csr(), data.scipy())
            plan = js.AssemblyPlan(data.rows, data.cols, shape)
            assert_same_bits(plan.assemble(noise(150_000)).values, first.values)
    assert len(shared) >= 6


@pytest.mark.parametrize("size", [1, 3, 1000])
@pytest.mark.parametrize("count", COUNTS)
def test_running_sums(size, count):
    lengths = np.random.default_rng(size).integers(0, 2**20, size, "i4")
    expected = np.r_[0, lengths[1:].cumsum()]
    with forced_tasks(count):
        assert accumulate(lengths) == expected[-1]
    assert lengths.tolist() == expected.tolist()


def test_a_sparse_product_with_marks_that_are_never_cleared():
    a, b = (random_entries((900, 900), 9000, seed=seed).scipy() for seed in (1, 2))
    for count in COUNTS:
        with forced_tasks(count):
            assert_same(
                (js.from_scipy(a) @ js.from_scipy(b)).toarray(), sp.csr_array(a @ b).toarray()
            )


@pytest.mark.parametrize("skew", [0, 1, 4097, 2**21 - 1])
def test_touching_stays_inside_the_array(skew):
    memory = np.ones(9 << 20, "u1")
    start = (skew - memory.ctypes.data) % 2**21
    fresh.touch_ends(7, inner := memory[start : start + (5 << 20) + 3])
    assert 0 < np.count_nonzero(inner == 0) == np.count_nonzero(memory == 0)


@pytest.mark.parametrize("name", ["shuffled", "hub"])
def test_workspace_on_128_threads_is_a_small_multiple_of_the_input(name):
    data = INPUTS[name]()
    coo, csr, y = data.coo(), data.coo().to_csr(), noise(data.shape[0])
    calls = coo.to_csr, csr.T.to_csr, lambda: coo.T @ y, lambda: csr.T @ y, lambda: csr.sum(0)
    for call in calls:
        with forced_tasks(128):
            call()
            tracemalloc.start()
            call()
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
        assert peak < 3 * coo.nbytes
