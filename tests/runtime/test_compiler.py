"""Compiling: with and without Numba's private API, and while the program is disturbed."""

import os
import sys
import time

import numpy as np
import pytest

import jitstride as js
from jitstride._runtime import shield
from jitstride._runtime.compiler import numba_private
from jitstride._runtime.jit import kernel, serial
from support import COUNT_COMPILED, needs_precompiled, run_python

# As if nothing were on disk.
COLD = """
    import os, signal, sys, threading, time, numpy as np, jitstride as js
    from jitstride._runtime import store
    store.paths_for = lambda name: []

    def job(dtype="f8"):
        A = js.CSRTensor([0, 1, 2], [1, 0], np.array([2, 3], dtype), (2, 2))
        return (A @ np.array([1, 10], dtype)).tolist() == [20, 3]
"""
DIGESTS = """
    import hashlib, numpy as np, jitstride as js
    from jitstride._gallery import grid_operator
    A = grid_operator(30)
    x = js.ascontiguousarray(np.random.default_rng(0).random((900, 30)).T).ravel()
    for result in (A @ x, A.T @ x, js.linalg.cg(A, x, maxiter=9)[0]):
        print(hashlib.sha256(result).hexdigest())
"""


def test_this_numba_has_all_that_the_lean_way_needs():
    assert js.linalg.norm(np.ones(4, "c8")) == 2
    assert not numba_private.problems and numba_private.lean


def test_an_augmented_assignment_of_new_types_keeps_the_lean_way():
    @serial
    def lowered(a, b):
        a -= b
        return int(a)

    assert lowered(np.float32(9), np.int8(2)) == 7
    assert not numba_private.problems and numba_private.lean


def test_arguments_of_every_kind_arrive():
    @serial
    def weigh(flag, pair, table, out):
        (small, (z, real)), out[0] = pair, table[1, 0]
        out[1] = small * z + real
        return table.shape[1] if flag else -1

    out, table = np.zeros(2, complex), np.arange(6).reshape(2, 3)
    for flag, small, z in (True, np.int8(-2), 1j), (np.False_, 2**40, np.complex64(2j)):
        for view in table, table.T, table[::-1, ::2]:
            assert weigh(flag, (small, (z, 0.5)), view, out) == (view.shape[1] if flag else -1)
            assert out.tolist() == [view[1, 0], np.complex128(z) * small + 0.5]
    with pytest.raises(OverflowError):
        weigh(True, (2**70, (1j, 0.5)), table, out)
    for bad in table.astype(">i8"), table.tolist(), np.zeros(49, "u1")[1:].view("i8")[None]:
        with pytest.raises(TypeError, match="aligned native arrays"):
            weigh(True, (1, (1j, 0.5)), bad, out)


def test_a_fault_in_a_kernel_is_reported_and_the_lean_way_stays():
    with pytest.raises(Exception, match="no_such_attribute"):
        kernel(lambda task, tasks, x: x.no_such_attribute)(1, np.ones(1))
    assert numba_private.lean


@needs_precompiled
def test_precompiled_kernels_need_no_numba(tmp_path):
    script = COUNT_COMPILED + "    import sys; sys.modules['numba'] = None\n" + DIGESTS
    assert run_python(script, tmp_path, NUMBA_CACHE_DIR=tmp_path).endswith("\n0\n")


@pytest.mark.slow
def test_the_bits_do_not_depend_on_who_compiled(tmp_path):
    plain = "    import numba.core.ssa; del numba.core.ssa.reconstruct_ssa\n"
    scripts = DIGESTS, COLD + DIGESTS, plain + COLD + DIGESTS
    assert len({run_python(script, tmp_path, NUMBA_CACHE_DIR=tmp_path) for script in scripts}) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "loss",
    [
        "del numba.core.compiler.CompilerBase, numba.core.options.DefaultOptions",
        "sys.modules['numba.core.compiler_lock'] = type(sys)('emptied')",
        "numba.core.typed_passes.PreLowerStripPhis = type('Changed', (), {})",
    ],
)
def test_plain_numba_takes_over(tmp_path, loss):
    script = f"""
    import numba, sys
    numba.njit(lambda: 0)()
    {loss}
    {COLD}
    from jitstride._runtime.compiler import numba_private
    numba_private.native_address = lambda compiled: None
    assert job() and js.linalg.dot(np.ones(10**6), np.ones(10**6)) == 10**6
    assert js.elementwise(lambda v: v + 1, [1]).tolist() == [2]
    try:
        js.elementwise(lambda v: v if v else (1, 2)[v + 5], [0])
    except IndexError:
        print(bool(numba_private.problems))
    """
    assert run_python(script, tmp_path, NUMBA_CACHE_DIR=tmp_path) == "True\n"


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs signals")
def test_ctrl_c_at_any_moment_breaks_nothing(tmp_path):
    script = f"""{COLD}
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    interruptions = 0
    for dtype in ("f8", "f4", "c16"):
        while True:
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.03)
                is_right = job(dtype)
                signal.setitimer(signal.ITIMER_REAL, 0)
                break
            except KeyboardInterrupt:
                interruptions += 1
        assert is_right
    assert interruptions > 5 and job("i4") and js.elementwise(lambda v: v + 1, [1]) == 2
    """
    run_python(script, tmp_path, NUMBA_CACHE_DIR=tmp_path)


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_forks_while_another_thread_compiles(tmp_path):
    script = f"""{COLD}
    other = threading.Thread(target=lambda: [job(dtype) for dtype in ("f8", "f4", "c16", "i4")])
    other.start()
    children = []
    while len(children) < 3 or (other.is_alive() and len(children) < 6):
        time.sleep(0.1)
        if not (child := os.fork()):
            signal.alarm(200)
            os._exit(not job("u1"))
        children.append(child)
    assert not any(os.waitpid(child, 0)[1] for child in children)
    """
    run_python(script, tmp_path, NUMBA_CACHE_DIR=tmp_path)


@pytest.mark.slow
def test_compiling_at_exit_and_inside_a_users_overload(tmp_path):
    script = f"""{COLD}
    import atexit, numba.extending

    def stub():
        pass

    @numba.extending.overload(stub)
    def choose():
        is_right = job("f4")
        return lambda: is_right

    print(numba.njit(lambda: stub())())
    atexit.register(lambda: print(job()))
    """
    assert run_python(script, tmp_path, NUMBA_CACHE_DIR=tmp_path) == "True\nTrue\n"


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_long_wait_is_explained_once_on_a_terminal(monkeypatch, capsys, is_terminal):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    monkeypatch.setattr(shield, "_waited", 0.0)
    monkeypatch.setattr(shield, "_QUIET_SECONDS", 0.05)
    for _ in range(5):
        shield.run(time.sleep, 0.03)
    assert capsys.readouterr().err.count("compiling") == is_terminal
