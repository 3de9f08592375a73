"""Real processes, at sizes that go parallel, beside Numba's and PyTorch's threads."""

import ctypes
import importlib.util
import os
import sys
import textwrap
from pathlib import Path

import pytest

from support import run_python

needs_torch = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs PyTorch")
pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

WORK = """
import multiprocessing, numpy as np

def inputs():
    import jitstride as js
    rng, n = np.random.default_rng(0), 20_000
    rows, cols = rng.integers(0, n, (2, 10 * n), "i4")
    coo = js.COOTensor.from_triplets(rows, cols, np.ones(10 * n), (n, n))
    return coo, coo.to_csr(), np.bincount(rows, cols, n), rng.random((600, 500))

def work(given=None):
    import jitstride as js
    coo, csr, expected, dense = given or inputs()
    for matrix in (coo, csr):
        assert (matrix @ np.arange(20_000.0) == expected).all()
    assert (js.ascontiguousarray(dense.T) == dense.T).all()
    return True

def in_pool(method):
    with multiprocessing.get_context(method).Pool(2) as pool:
        assert (results := pool.map_async(work, [None] * 4).get(300)) == [True] * 4
    return results
"""


def library_loads(name):
    try:
        return bool(ctypes.CDLL(name))
    except OSError:
        return False


@pytest.fixture
def run(request, tmp_path):
    layer, variables = getattr(request, "param", "workqueue"), {}
    if layer == "omp" and not library_loads("libgomp.so.1"):
        pytest.skip("OpenMP does not load here")
    if layer == "tbb" and Path(sys.prefix, "lib", "libtbb.so.12").exists():
        variables["LD_LIBRARY_PATH"] = Path(sys.prefix, "lib")  # where pip puts it
    elif layer == "tbb" and not library_loads("libtbb.so.12"):
        pytest.skip("TBB does not load here")
    variables.update(NUMBA_THREADING_LAYER=layer, NUMBA_NUM_THREADS=4, JITSTRIDE_NUM_THREADS=3)

    def run(body):
        main = textwrap.indent(textwrap.dedent(body), "    ")
        return run_python(f"{WORK}\nif __name__ == '__main__':{main}", tmp_path, **variables)

    return run


def test_fork_after_our_parallel_use(run):
    output = run("""
        print(work(), in_pool("fork"), work())
    """)
    assert output == "True [True, True, True, True] True\n"


@needs_torch
@pytest.mark.parametrize("first", ["import jitstride", "pass"])
def test_fork_after_only_torch_used_openmp(run, first):
    run(f"""
        {first}
        import os, torch
        torch.set_num_threads(2)
        torch.ones(10**7).exp().sum()
        in_pool("fork")
        if not (child := os.fork()):
            os._exit(not work())
        assert os.waitpid(child, 0)[1] == 0
    """)


def test_start_method_can_be_set_after_first_use_and_spawn_works(run):
    run("""
        work()
        assert multiprocessing.get_start_method(allow_none=True) is None
        multiprocessing.set_start_method("spawn")
        in_pool(None)
    """)


@pytest.mark.parametrize("run", ["omp", "workqueue", "tbb"], indirect=True)
@pytest.mark.slow
def test_python_threads_share_a_matrix_beside_a_users_prange(run):
    run("""
        import numba
        from concurrent.futures import ThreadPoolExecutor

        @numba.njit(parallel=True, nogil=True)
        def users_own(n):
            total = 0
            for i in numba.prange(n):
                total += i % 3
            return total

        shared = inputs()
        users_own(3)
        with ThreadPoolExecutor(8) as pool:
            results = [pool.submit(work, shared) for _ in range(160)]
            while not results[-1].done():
                assert users_own(30_000) == 30_000
            assert all(result.result() for result in results)
    """)


def test_numbas_thread_count_is_left_alone(run):
    run("""
        import numba
        numba.set_num_threads(2)
        work()
        assert numba.get_num_threads() == 2
    """)


@needs_torch
def test_torchs_thread_count_is_left_alone(run):
    run("""
        import numba, torch
        torch.set_num_threads(1)
        torch.ones(10**6).sum()
        work()
        assert (torch.get_num_threads(), numba.get_num_threads()) == (1, 4)
    """)


@pytest.mark.parametrize("run", ["omp"], indirect=True)  # which, once started, aborts in a child
def test_a_forked_child_can_run_its_own_prange(run):
    run("""
        import numba, os
        work()
        if not (child := os.fork()):
            total = numba.njit(parallel=True)(lambda x: x.sum())(np.ones(1000))
            os._exit(int(total != 1000))
        assert os.waitpid(child, 0)[1] == 0
    """)


def test_numbas_variables_may_change_before_a_new_dtype_is_compiled(tmp_path):
    script = """
        import os, numba, numpy as np, jitstride as js
        from jitstride._runtime import store
        assert js.linalg.dot(np.ones(10**6), np.ones(10**6)) == 10**6
        store.paths_for = lambda name: []  # so that what follows is compiled
        os.environ.update(NUMBA_NUM_THREADS="7", NUMBA_DISABLE_JIT="1")
        assert js.linalg.norm(np.ones(10**6, "c8")) == 1000
        assert numba.config.DISABLE_JIT
    """
    run_python(script, tmp_path, NUMBA_NUM_THREADS=3)


def test_disabling_the_jit_affects_only_the_users_code(tmp_path):
    script = """
        import inspect, numba, numpy as np, jitstride as js

        def users_own(A, x):
            return A @ x

        A, x = js.sparse.eye_array(90_000), js.arange(90_000.0).view(300, -1).T.reshape(-1)
        assert (numba.njit(users_own)(A, x) == np.arange(90_000).reshape(300, -1).T.ravel()).all()
        assert inspect.isfunction(numba.njit(users_own))
    """
    run_python(script, tmp_path, NUMBA_DISABLE_JIT=1, NUMBA_CACHE_DIR=tmp_path)


def test_kernels_work_at_exit(run):
    assert (
        run("""
        import atexit
        work()
        atexit.register(lambda: print(work()))
    """)
        == "True\n"
    )


def test_import_is_inert(tmp_path):
    script = """
        import os, sys, threading, numpy

        def state():
            tasks = os.listdir("/proc/self/task") if os.path.isdir("/proc/self/task") else []
            return len(tasks), threading.active_count(), dict(os.environ)

        modules, before = set(sys.modules), state()
        import jitstride
        assert state() == before
        new = {name.split(".")[0] for name in set(sys.modules) - modules}
        assert new - sys.stdlib_module_names <= {"jitstride", "numpy", "llvmlite"}, new
        assert not jitstride._runtime.loader.loaded_names()
    """
    run_python(script, tmp_path)
