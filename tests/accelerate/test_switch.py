"""Throwing the switch, the report, and `jitstride run`."""

import os
import re
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as sla
from direct_systems import laplacian

import jitstride as js
from jitstride._accelerate import api, hooks, operands, tally
from jitstride._accelerate.scipy_private import HOOKS
from jitstride._runtime import loader
from support import needs_precompiled, noise, run_python

A, X = laplacian(30, 30), noise(900)
Y = A @ X


def functions():
    return [vars(hook.holder())[hook.attribute] for hook in HOOKS]


def test_blocks_nest_and_the_last_puts_scipy_back():
    before, finders = functions(), sys.meta_path.copy()
    with pytest.raises(KeyError), js.accelerate(min_entries=0) as outer:
        assert not hooks.missing and not set(functions()) & set(before)
        with js.accelerate() as inner:
            A @ X
        kept = A.toarray
        A @ X
        raise KeyError
    kept()
    assert functions() == before and sys.meta_path == finders
    assert outer.calls == {"matrix @ vector": 1} and not inner.calls
    assert re.search(r"matrix @ vector +1  too small", str(inner))


def test_a_hook_that_scipy_lacks_is_left_out(monkeypatch):
    holder = HOOKS[0].holder()
    monkeypatch.setattr(holder, "_matmul_vector", lambda self, x, new=None: Y)
    with js.accelerate(min_entries=0) as report:
        assert A @ X is Y
        A.toarray()
    assert list(report.calls) == ["toarray"]
    assert "Not found in this version of SciPy: matrix @ vector" in str(report)


def test_no_call_waits_for_the_compiler(monkeypatch):
    monkeypatch.setattr(tally, "MAY_COMPILE", False)
    monkeypatch.setattr(loader, "_load", lambda _: None)
    narrow, compiled = A.astype("c8").tocoo(), len(loader.compiled)
    narrow.coords = tuple(indices.astype("i2") for indices in narrow.coords)
    with js.accelerate(min_entries=0) as report:
        np.testing.assert_allclose(narrow @ X, Y, atol=1e-12)
    assert "not compiled ahead" in str(report) and len(loader.compiled) == compiled
    assert loader.compiler.is_allowed


def test_threads_open_and_close_blocks_at_once():
    def work(scale):
        with js.accelerate(min_entries=0):
            return sla.spsolve(A * scale, (A + A) @ X) * scale / 2

    before = functions()
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_allclose(list(pool.map(work, range(1, 41))), [X] * 40, atol=1e-11)
    assert functions() == before


def test_the_report_names_a_solver_worth_importing(monkeypatch):
    monkeypatch.setattr(api, "_LONG_SOLVER_SECONDS", 0)
    with js.accelerate(min_entries=0) as report:
        sla.cg(A, Y)
    assert "jitstride.linalg.cg" in str(report)


def test_bad_limits():
    with pytest.raises(ValueError, match="at least 0"):
        js.accelerate(-1)
    with pytest.raises(TypeError, match="min_entries"):
        js.accelerate("all")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_scipy_imported_later_and_a_forked_child(tmp_path):
    script = """
        import os, sys, warnings
        import numpy as np
        import jitstride as js
        from jitstride._accelerate import tally

        tally.MAY_COMPILE = True
        report = js.accelerate(min_entries=0)
        assert "scipy" not in sys.modules
        from scipy.sparse import eye_array
        from scipy.sparse.linalg import spsolve

        def solves():
            return np.allclose(spsolve(2 * eye_array(50_000, format="csr"), np.ones(50_000)), 0.5)

        assert solves()
        warnings.simplefilter("ignore", DeprecationWarning)
        if not (child := os.fork()):
            os._exit(not (solves() and report.calls["spsolve"] == 2))
        assert os.waitpid(child, 0)[1] == 0
    """
    run_python(script, tmp_path)


def python(folder, *arguments):
    done = subprocess.run(
        [sys.executable, *arguments], cwd=folder, capture_output=True, text=True, timeout=900
    )
    return done.returncode, done.stdout, done.stderr


RUN = "-m", "jitstride", "run"
PROGRAM = """
    import atexit, pickle, sys

    class Own: ...

    atexit.register(lambda: print(len(pickle.dumps(Own()))))
    print(sys.argv, sys.path, sorted(globals()), __file__, __spec__ and __spec__.name)
    exec(sys.argv[-1])
"""


@pytest.mark.parametrize(
    "ending", ["pass", "sys.exit(3)", "sys.exit('no')", "int('x')", "raise KeyboardInterrupt"]
)
@pytest.mark.parametrize("how", [["own/__main__.py"], ["-m", "own"], ["own"]], ids=" ".join)
def test_a_program_sees_what_python_would_give_it(tmp_path, how, ending):
    (tmp_path / "own").mkdir()
    (tmp_path / "own" / "__main__.py").write_text(textwrap.dedent(PROGRAM))
    arguments = *how, "--report", "-m", "--", "--help", ending
    assert python(tmp_path, *RUN, "--min-entries", "5", *arguments) == python(tmp_path, *arguments)


def test_errors_of_the_command_take_one_line(tmp_path):
    (tmp_path / "broken.py").write_text("def")
    hide = (
        "import sys; sys.modules['scipy'] = None; import jitstride._cli.main as m; exit(m.main())"
    )
    for arguments, message in (
        ((*RUN, "missing.py"), "missing.py: No such file"),
        ((*RUN, "-m", "missing"), "No module named missing"),
        (RUN, "SCRIPT"),
        (("-c", hide, "run", "broken.py"), "pip install scipy"),
    ):
        status, _, errors = python(tmp_path, *arguments)
        assert status and message in errors and errors.count("\n") == 1
    status, _, errors = python(tmp_path, *RUN, "broken.py")
    assert status == 1 and "SyntaxError" in errors and "jitstride" not in errors


@pytest.mark.slow
@needs_precompiled
def test_scipys_own_tests_pass(tmp_path):
    matrices = (
        f"scipy.sparse.tests.test_{name}" for name in ("base", "construct", "coo", "csc", "csr")
    )
    solvers = "scipy.sparse.linalg._dsolve", "scipy.sparse.linalg._eigen.arpack"
    chosen = (
        "-k",
        "not (DOK or LIL or DIA or BSR)",
        "-m",
        "not slow",
        "--pyargs",
        *matrices,
        *solvers,
    )
    options = "--report", "--min-entries", "0", "-m", "pytest", "-q", "-p", "no:cacheprovider"
    status, output, report = python(tmp_path, *RUN, *options, *chosen)
    assert status == 0, output[-5000:]
    rerouted = report.partition("Left to SciPy")[0]
    assert all(hook.name in rerouted for hook in HOOKS)


def test_one_thread_leaves_to_scipy_what_only_threads_would_gain(monkeypatch):
    A = sp.random_array((3000, 3000), density=0.06, format="csr", rng=0)
    for threads, calls in (1, ["matrix @ block"]), (2, ["matrix @ block", "matrix @ vector"]):
        monkeypatch.setattr(operands, "get_num_threads", lambda count=threads: count)
        with js.accelerate() as report:
            A @ np.ones((3000, 4)), A @ np.ones(3000)
        assert sorted(report.calls) == calls and ("only one thread" in str(report)) == (
            threads == 1
        )
