"""Freed results' memory is reused, never while something can read it, and is not kept."""

import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import jitstride as js
from jitstride._kernels.map.tiled import DRY
from jitstride._memory import recycling
from jitstride._memory.fresh import LARGE_BYTES
from jitstride._passes.map import plan as tiling
from jitstride._passes.map import run as passes
from support import assert_same, noise, run_python

ITEMS = LARGE_BYTES // 8 + 3


@pytest.fixture
def traced():
    js.ones(ITEMS) * 2  # loads the kernels
    recycling.free_spares()
    tracemalloc.start()
    yield lambda: [nbytes // LARGE_BYTES for nbytes in tracemalloc.get_traced_memory()]
    tracemalloc.stop()


def test_reused_memory_gets_the_right_values():
    x, reused = noise((1031, 1033)), 0
    t = js.from_numpy(x)
    for k in range(4):
        for call in (
            lambda T, a, k=k: a * k + a,
            lambda T, a, k=k: a.T * k,
            lambda T, a, k=k: T.where(a > 0, a, k),
            lambda T, a, k=k: a[::-1] - k,
        ):
            ours = call(js, t).numpy()
            reused += recycling.is_reused(ours)
            assert_same(ours, call(np, x))
    assert reused


@pytest.mark.parametrize(
    "view",
    [
        lambda t: t[5:9],
        lambda t: t.numpy()[::-2],
        lambda t: js.from_numpy(t.numpy()[::2]),
        lambda t: memoryview(t.numpy()),
        np.from_dlpack,
    ],
)
def test_a_view_keeps_its_values(view):
    ones = js.ones(ITEMS)
    kept = view(ones * 2)
    assert (ones * 3 + ones)[-1] == 4
    assert (np.asarray(kept) == 2).all()


def test_a_function_that_may_raise_runs_once_over_reused_memory(monkeypatch):
    def checked(v):
        if v < 0:
            raise ValueError
        return v

    def plan_pass(*arguments, **options):
        modes.append(arguments[3])
        return tiling.plan_pass(*arguments, **options)

    ones, modes = np.ones(ITEMS), []
    monkeypatch.setattr(passes, "plan_pass", plan_pass)
    assert any(recycling.is_reused(js.elementwise(checked, ones)) for _ in range(20))
    assert modes and DRY not in modes


def test_threads_never_share_a_block():
    ones = js.ones(ITEMS)

    def work(k):
        return all(((ones * k + k).numpy() == 2 * k).all() for _ in range(10))

    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(work, range(8)))


def test_spares_are_freed_and_do_not_raise_the_peak(traced):
    ones = js.ones(1).expand(ITEMS + 9)
    for extra in range(9):
        ones[: ITEMS + extra] * 2
    ones.contiguous()
    assert traced() == [0, 1]
    ones * 2
    deadline = time.monotonic() + 60
    while traced()[0] and time.monotonic() < deadline:
        time.sleep(0.02)
    assert traced() == [0, 1]


def test_a_forked_child_frees_its_own_and_exit_handlers_can_compute(tmp_path):
    script = f"""
        import atexit, os, time, jitstride as js
        from jitstride._memory import recycling
        ones = js.ones({ITEMS})
        atexit.register(lambda: print((ones * 5).sum().item() / {ITEMS}))
        inherited = ones * 2
        if not os.fork():
            is_right = (ones * 3 + inherited).min() == 5
            for _ in range(3000):
                time.sleep(0.02 * bool(recycling._lent))
            os._exit(0 if is_right and not recycling._lent else 1)
        print(os.wait()[1])
    """
    assert run_python(script, tmp_path).split() == ["0", "5.0"]
