import math
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest
import threadpoolctl

import jitstride as js
from jitstride._runtime import cores
from jitstride._runtime.jit import kernel
from jitstride._runtime.threads import TASK_GRAIN, tasks_for
from support import run_python

POOL = numba.config.NUMBA_NUM_THREADS


@pytest.fixture
def machine(monkeypatch):
    """An environment without thread or rank variables, on a machine to the test's order."""
    slurms = "SLURM_NODEID", "SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE"
    for name in (*cores._THREAD_VARIABLES, *cores._LOCAL_RANK_VARIABLES, *slurms):
        monkeypatch.delenv(name, raising=False)

    def configure(own=16, parent=16, quota=math.inf, **variables):
        monkeypatch.setattr(cores, "_affinity", lambda process: parent if process else own)
        monkeypatch.setattr(cores, "cgroup_quota", lambda: quota)
        for name, value in variables.items():
            monkeypatch.setenv(name, value)

    return configure


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ({}, 16),
        ({"own": 3}, 3),
        ({"quota": 2.5}, 3),
        ({"MPI_LOCALNRANKS": "4"}, 4),
        ({"MPI_LOCALNRANKS": "40"}, 1),
        ({"OMPI_COMM_WORLD_LOCAL_SIZE": "4", "own": 4}, 4),
        ({"OMPI_COMM_WORLD_LOCAL_SIZE": "8", "own": 8}, 2),
        ({"SLURM_STEP_TASKS_PER_NODE": "2(x3),1", "quota": 8}, 4),
        ({"SLURM_STEP_TASKS_PER_NODE": "1,4", "SLURM_NODEID": "0"}, 16),
        ({"SLURM_STEP_TASKS_PER_NODE": "1,4", "SLURM_NODEID": "1"}, 4),
        ({"SLURM_STEP_TASKS_PER_NODE": "2(x3),1,8(x2)", "SLURM_NODEID": "2"}, 8),
        ({"SLURM_STEP_TASKS_PER_NODE": "2(x3),1,8(x2)", "SLURM_NODEID": "3"}, 16),
        ({"SLURM_STEP_TASKS_PER_NODE": "2(x3),1,8(x2)", "SLURM_NODEID": "5"}, 2),
        ({"SLURM_STEP_TASKS_PER_NODE": "2,4", "SLURM_NODEID": "9"}, 4),
        ({"SLURM_STEP_TASKS_PER_NODE": "none", "SLURM_NODEID": "?"}, 16),
        ({"MPI_LOCALNRANKS": "4", "SLURM_NODEID": "3"}, 4),
        ({"SLURM_STEP_TASKS_PER_NODE": "8", "SLURM_CPUS_PER_TASK": "16", "parent": 2}, 16),
        ({"SLURM_STEP_TASKS_PER_NODE": "2", "SLURM_CPUS_PER_TASK": "4"}, 4),
        ({"SLURM_STEP_TASKS_PER_NODE": "8", "SLURM_CPUS_ON_NODE": "128", "parent": 2}, 16),
        ({"MPI_LOCALNRANKS": "8", "SLURM_CPUS_PER_TASK": "16", "parent": 2}, 16),
        ({"MPI_LOCALNRANKS": "4", "SLURM_CPUS_PER_TASK": "16"}, 4),
        ({"OMP_NUM_THREADS": "5,2", "MPI_LOCALNRANKS": "16"}, 5),
        ({"OMP_NUM_THREADS": "5", "NUMBA_NUM_THREADS": "6"}, 6),
        ({"NUMBA_NUM_THREADS": "6", "JITSTRIDE_NUM_THREADS": "7"}, 7),
    ],
)
def test_default_count(machine, setting, expected):
    machine(**setting)
    assert cores.default_thread_count() == expected


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("shells", [0, 1, 2])
@pytest.mark.parametrize(("launcher", "expected"), [(32, 16), (16, 8)], ids=["bound", "unbound"])
def test_ranks_started_through_shell_scripts(tmp_path, shells, launcher, expected):
    script = f"""
        import os
        from jitstride._runtime import cores
        os.sched_getaffinity = lambda pid: set(range({launcher} if pid == {os.getpid()} else 16))
        cores.cgroup_quota = lambda: 64
        print(cores.default_thread_count())
    """
    wrappers = ["sh", "-c", '"$@"; exit $?', "sh"] * shells
    unset = dict.fromkeys(cores._THREAD_VARIABLES)
    output = run_python(script, tmp_path, launcher=wrappers, MPI_LOCALNRANKS=2, **unset)
    assert int(output) == expected


@pytest.mark.parametrize("text", ["0", "-2", "many", "1.5"])
def test_nonsense_in_a_variable_warns_by_name(machine, text):
    machine(JITSTRIDE_NUM_THREADS=text, OMP_NUM_THREADS="3")
    with pytest.warns(RuntimeWarning, match="JITSTRIDE_NUM_THREADS"):
        assert cores.default_thread_count() == 3


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "150000 100000"}, 1.5),
        (
            "3:cpu,cpuacct:/a",
            {"cpu/a/cpu.cfs_quota_us": "400", "cpu/a/cpu.cfs_period_us": "100"},
            4,
        ),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, math.inf),
    ],
)
def test_cgroup_quota(tmp_path, membership, files, expected):
    for name, text in {**files, "membership": membership}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert cores.cgroup_quota(tmp_path, tmp_path / "membership") == expected


@pytest.mark.parametrize("count", [0, -1, 1.5, "2", None, True])
def test_nonsense_in_a_call(count):
    for call in (js.set_num_threads, js.threads):
        with pytest.raises(ValueError, match="positive integer"):
            call(count)


def test_scopes():
    before, seen = js.get_num_threads(), []
    try:
        js.set_num_threads(10**6)
        with js.threads(np.int8(1)):
            other = threading.Thread(target=lambda: seen.append(js.get_num_threads()))
            other.start()
            other.join()
            seen += [js.get_num_threads(), tasks_for(10**9)]
        assert seen == [POOL, 1, 1] and js.get_num_threads() == tasks_for(10**9, 1) == POOL
        assert tasks_for(TASK_GRAIN) == 1
    finally:
        js.set_num_threads(before)


def test_threadpoolctl_limits_us():
    before = js.get_num_threads()
    with threadpoolctl.threadpool_limits(1, user_api="blas"):
        assert js.get_num_threads() == before
    with threadpoolctl.threadpool_limits(1):
        assert js.get_num_threads() == 1
    assert js.get_num_threads() == before


def test_a_limit_holds_inside_a_block_and_a_block_inside_a_limit():
    with js.threads(2):
        with threadpoolctl.threadpool_limits(1):
            assert js.get_num_threads() == 1
            with js.threads(2):
                assert js.get_num_threads() == min(2, POOL)
        assert js.get_num_threads() == min(2, POOL)


def test_limits_that_overlap_in_two_threads():
    before, limit = js.get_num_threads(), lambda: threadpoolctl.threadpool_limits(1, "jitstride")
    with ThreadPoolExecutor(1) as other:
        ours, theirs = limit(), other.submit(limit).result()
        ours.restore_original_limits()
        assert other.submit(js.get_num_threads).result() == 1
        other.submit(theirs.restore_original_limits).result()
    assert js.get_num_threads() == before


@pytest.mark.skipif(sys.platform != "linux", reason="sets an affinity")
def test_a_pinned_thread_may_make_the_first_call(tmp_path):
    script = """
        import os, threading, numpy as np
        def first():
            os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
            import jitstride as js
            js.linalg.norm(np.ones(10**6))
        (thread := threading.Thread(target=first)).start()
        thread.join()
        while os.path.exists(f"/proc/self/task/{thread.native_id}"):  # it outlives its join
            os.sched_yield()
        import jitstride as js
        tasks = [int(task) for task in os.listdir("/proc/self/task")]
        ours = [t for t in tasks if "jitstride" in open(f"/proc/self/task/{t}/comm").read()]
        assert bool(ours) == (js.get_num_threads() > 1)
        print(js.get_num_threads())
    """
    assert int(run_python(script, tmp_path)) == cores.default_thread_count()


def test_workers_flush_subnormal_numbers_when_the_caller_does():
    torch = pytest.importorskip("torch")
    A, x = js.sparse.eye_array(10**6), np.full(10**6, 1e-310)
    for flushes in (False, True, False):
        if not torch.set_flush_denormal(flushes):
            pytest.skip("this CPU cannot flush")
        try:
            results = [np.count_nonzero((A @ x).view(np.int64)) for _ in range(10)]
        finally:
            torch.set_flush_denormal(False)
        assert results == [0 if flushes else x.size] * 10


def test_a_thread_with_a_small_stack(tmp_path):
    script = """
        import threading, numpy as np, jitstride as js
        from jitstride._runtime.threads import forced_tasks
        def work():
            image = np.arange(2**20, dtype="f4").reshape(1024, 1024).T
            assert (js.ascontiguousarray(image, "f8") == js.ascontiguousarray(image)).all()
            assert (js.elementwise(lambda v: v + 1, image) == image + 1).all()
            A = js.sparse.diags_array([1j, 2, 3], offsets=[-1, 0, 1], shape=(9999, 9999))
            assert "diagonals" in A.optimize().format
            rows, cols = np.random.default_rng(0).integers(0, 10**6, (2, 10**5))
            B = js.COOTensor.from_triplets(rows, cols, np.ones(10**5, complex), (10**6, 10**6))
            with forced_tasks(8):
                print(int((B @ np.ones(10**6, complex)).sum().real))
        threading.stack_size(128 * 1024)
        (thread := threading.Thread(target=work)).start()
        thread.join()
    """
    assert run_python(script, tmp_path) == "100000\n"


@pytest.mark.parametrize("order", ["jitstride, threadpoolctl", "threadpoolctl, jitstride"])
def test_threadpoolctl_in_either_import_order(tmp_path, order):
    script = f"""
        import {order}
        with threadpoolctl.threadpool_limits(1):
            print(jitstride.get_num_threads())
        print(jitstride.get_num_threads())
    """
    output = run_python(script, tmp_path, NUMBA_NUM_THREADS=3, JITSTRIDE_NUM_THREADS=None)
    assert output.split() == ["1", "3"]


def test_every_task_runs_once_and_a_failure_is_not_swallowed():
    @kernel
    def count(task, tasks, counts, failing):
        if task == failing:
            raise ArithmeticError("failed")
        counts[task] += tasks

    for tasks in (1, 2, 7, 64):
        counts = np.zeros(tasks, int)
        count(tasks, counts, -1)
        assert (counts == tasks).all()
        for failing in (0, tasks - 1):
            with pytest.raises(ArithmeticError, match="failed"):
                count(tasks, counts, failing)


def test_show_config(capsys):
    js.show_config()
    output = capsys.readouterr().out
    for expected in (
        numba.__version__,
        "CPU features",
        "precompiled",
        "threads",
        "cache folder",
    ):
        assert expected in output
