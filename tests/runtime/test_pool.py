"""The worker threads, watched from processes of their own."""

import importlib.util
import os
import sys
import textwrap

import pytest

from support import run_python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

TOOLS = '''
import ctypes, os, pathlib, signal, sys, threading, time
import numba, numpy as np, jitstride as js
from jitstride._runtime.atomics import load, subtract
from jitstride._runtime.calls import c_function
from jitstride._runtime.jit import kernel

libc = ctypes.CDLL(None)
thread_id, nap = c_function("gettid", 0), c_function("usleep", 1)

@kernel
def _meet(task, tasks, missing, ids, failing):
    """Wait, for 20 s at most, until as many tasks run at once as `missing` says."""
    ids[task] = np.int32(thread_id())
    subtract(missing, 1)
    for _ in range(20_000):
        nap(1000)
        if load(missing) <= 0:
            break
    if task == failing:
        raise KeyError("from a worker")

def threads_used(tasks, together, failing=-1):
    missing, ids = np.array([together]), np.zeros(tasks, int)
    _meet(tasks, missing.ctypes.data, ids, failing)
    return set(ids.tolist())

def workers():
    folders = pathlib.Path("/proc/self/task").iterdir()
    return {int(f.name) for f in folders if (f / "comm").read_text() == "jitstride\\n"}

def activity():
    texts = [pathlib.Path(f"/proc/self/task/{w}/status").read_text() for w in workers()]
    lines = [line for text in texts for line in text.splitlines()]
    return [line for line in lines if line.startswith("State") or "ctxt" in line]

def wait_until_idle():
    for _ in range(2000):
        before = activity()
        time.sleep(0.01)
        if activity() == before and sum("sleeping" in line for line in before) == len(workers()):
            return before
    sys.exit("the workers never slept")

def cores_of_workers():
    wait_until_idle()  # a worker may move after its job, which narrows its cores for a moment
    return [os.sched_getaffinity(worker) for worker in workers()]

def fork_and_check(check):
    if not (child := os.fork()):
        try:
            os._exit(int(not check()))
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
'''


@pytest.fixture
def run(tmp_path):
    def run(body, before="", **variables):
        defaults = {"NUMBA_NUM_THREADS": 6, "JITSTRIDE_NUM_THREADS": None, "OMP_NUM_THREADS": None}
        script = before + TOOLS + textwrap.dedent(body)
        return run_python(script, tmp_path, **{**defaults, **variables})

    return run


def test_as_many_threads_run_as_were_asked_for(run):
    run("""
        for count in (2, 6, 3, 1):
            with js.threads(count):
                assert len(threads_used(40, count)) == count
        assert len(workers()) == 5 and threading.active_count() == 1
        fork_and_check(lambda: not workers() and len(threads_used(6, 6)) == 6)
    """)


def test_concurrent_callers_get_helpers_but_not_a_pool_each(run):
    run("""
        threads_used(2, 1)
        missing, ids = np.array([6 + 3 + 2 + 1 + 1]), np.zeros((5, 6), int)
        callers = [
            threading.Thread(target=_meet, args=(6, missing.ctypes.data, row, -1)) for row in ids
        ]
        for caller in callers:
            caller.start()
        for caller in callers:
            caller.join()
        assert sorted(len(set(row)) for row in ids) == [1, 1, 2, 3, 6]
        assert len(workers()) == 5 + 2 + 1
    """)


def test_a_workers_exception_reaches_the_caller(run):
    run("""
        try:
            threads_used(6, 6, failing=4)
        except KeyError as error:
            assert error.args == ("from a worker",)
        else:
            sys.exit("swallowed")
        assert len(threads_used(6, 6)) == 6
    """)


def test_workers_that_never_turn_up_hold_nothing_up(run):
    run("""
        threads_used(6, 6)
        wait_until_idle()
        libc.signal(signal.SIGUSR1, libc.pause)  # a handler that never returns
        for worker in workers():
            libc.tgkill(os.getpid(), worker, signal.SIGUSR1)
        for _ in range(20):
            assert threads_used(6, 1) == {os.getpid()}
    """)


def test_idle_workers_do_not_run(run):
    run("""
        threads_used(6, 6)
        before = wait_until_idle()
        time.sleep(0.3)
        assert activity() == before and sum("sleeping" in line for line in before) == 5
    """)


def test_the_caller_works_alone_if_no_thread_can_start(run):
    run("""
        import resource
        from jitstride._runtime import pool
        with js.threads(1):
            threads_used(2, 1)
        libc.pthread_attr_init(attributes := ctypes.create_string_buffer(128))
        libc.pthread_attr_setstacksize(attributes, ctypes.c_size_t(8 << 20))
        pool.address()  # loads the pool's own code
        pages = int(pathlib.Path("/proc/self/statm").read_text().split()[0])
        resource.setrlimit(resource.RLIMIT_AS, (pages * resource.getpagesize() + 2**16, -1))
        # Compiling takes a thread, whose stack the C library keeps for the next one. Use those up.
        parked, handle = ctypes.cast(libc.pause, ctypes.c_void_p), ctypes.c_void_p()
        while libc.pthread_create(ctypes.byref(handle), attributes, parked, None) == 0:
            pass
        assert threads_used(6, 1) == {os.getpid()}
    """)


def test_exit_while_a_daemon_thread_launches(run):
    body = """
        def launch():
            while True:
                js.linalg.norm(x)
                started.set()

        x, started = np.ones(10**5), threading.Event()
        threading.Thread(target=launch, daemon=True).start()
        started.wait()
        print("done")
    """
    assert [run(body) for _ in range(3)] == ["done\n"] * 3


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs PyTorch")
@pytest.mark.parametrize(
    ("imports", "variable"),
    [
        ("torch, jitstride", "OMP_PROC_BIND=close"),
        ("jitstride, torch", "OMP_PROC_BIND=close"),
        ("torch, jitstride", "OMP_PLACES=threads"),
    ],
)
def test_openmps_binding_does_not_take_our_cores(run, imports, variable):
    given = os.sched_getaffinity(0)
    if len(given) < 2:
        pytest.skip("needs two cores")
    body = f"""
        bound = os.sched_getaffinity(0)
        assert len(bound) < {len(given)}
        assert js.get_num_threads() == min({len(given)}, np.ceil(js._runtime.cores.cgroup_quota()))
        threads_used(2, 2)
        assert cores_of_workers() == [{given}]
        assert os.sched_getaffinity(0) == bound
    """
    run(body, f"import {imports}\n", NUMBA_NUM_THREADS=None, **dict([variable.split("=")]))


def test_a_worker_that_moves_as_it_starts_does_not_keep_its_creators_binding(run):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs two cores")
    run("""
        from llvmlite import binding
        from jitstride._runtime import pool

        sleep = numba.types.ExternalFunction("usleep", numba.types.int32(numba.types.intp))

        def delay(name, arity, microseconds):
            word = numba.types.intp
            real = numba.types.ExternalFunction(name, word(*[word] * arity))

            @numba.cfunc(word(word, word, word, word))
            def delayed(a, b, c, d):
                status = real(*(a, b, c, d)[:arity])
                sleep(microseconds)
                return status

            binding.add_symbol(f"jitstride_{name}", delayed.address)
            return delayed

        # The creator sets the worker's cores just after the worker has read them.
        kept = delay("pthread_create", 4, 50_000), delay("pthread_getaffinity_np", 3, 150_000)
        pool.address()
        given = os.sched_getaffinity(0)
        os.sched_setaffinity(0, {min(given)})
        threads_used(2, 2)
        assert cores_of_workers() == [given]
    """)


def test_cores_that_the_program_gave_up_stay_given_up(run):
    body = """
        os.sched_setaffinity(0, only := {max(os.sched_getaffinity(0))})
        assert js.get_num_threads() == 1
        js.set_num_threads(2)
        threads_used(2, js.get_num_threads())
        assert all(cores == only for cores in cores_of_workers())
    """
    run(body, NUMBA_NUM_THREADS=None, OMP_PROC_BIND="close")


def test_a_million_launches_among_forks_and_interrupts(run):
    output = run("""
        import random

        @kernel
        def count(task, tasks, counts, turn, delay):
            # A task that is lost, repeated or still running after its call shows in the next.
            if counts[task] != turn or counts[(task + 1) % tasks] < turn:
                raise AssertionError("a task did not run exactly once")
            if task == delay:
                nap(50)
            counts[task] += 1

        def batch(rng, counts, launches=200):
            with js.threads(rng.randint(2, 6)):
                for turn in range(launches):
                    count(counts.size, counts, turn, rng.randrange(400))
            return (counts == launches).all()

        def launch(seed):
            rng = random.Random(seed)
            for _ in range(1250):
                passed.append(batch(rng, np.zeros(rng.randint(2, 20), int)))

        def interrupted(rng):
            counts = np.zeros(rng.randint(2, 20), int)
            try:
                signal.setitimer(signal.ITIMER_REAL, rng.uniform(1e-5, 2e-3))
                for turn in range(10**9):
                    count(counts.size, counts, turn, -1)
            except KeyboardInterrupt:
                return counts.min() == counts.max()

        rng, passed, rounds = random.Random(0), [], 0
        assert batch(rng, np.zeros(2, int))
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        callers = [threading.Thread(target=launch, args=(seed,)) for seed in range(4)]
        for caller in callers:
            caller.start()
        while any(caller.is_alive() for caller in callers):
            assert all(interrupted(rng) for _ in range(10))
            fork_and_check(lambda: batch(rng, np.zeros(9, int)))
            rounds += 1
        assert len(threads_used(6, 6)) == 6
        assert all(cores == os.sched_getaffinity(0) for cores in cores_of_workers())
        print(200 * sum(passed), rounds)
    """)
    launches, rounds = map(int, output.split())
    assert launches == 1_000_000 and rounds >= 3
