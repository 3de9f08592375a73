"""Kernels that were compiled ahead are there, and serve every machine that can run them."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from jitstride import _precompile
from jitstride._runtime import cores, machine, store, target
from support import needs_precompiled, run_python, start_python, wait_for

AVX512 = "+avx2,+fma,+avx512f"


@needs_precompiled
def test_the_build_compiled_kernels_for_this_machine():
    paths = list(store.SHIPPED.glob("*.kernel"))
    assert len(paths) > 500 and all(map(store.read, paths))
    assert "avx512vbmi" not in target.host().enabled()  # which Skylake and Cascade Lake lack


@pytest.mark.parametrize(
    ("built", "here", "runs"),
    [
        ("x86_64-unknown-linux-gnu", "x86_64-conda-linux-gnu", True),
        ("arm64-apple-darwin23.6.0", "arm64-apple-darwin24.1.0", True),
        ("arm64-apple-macosx14.0.0", "aarch64-apple-darwin24.1.0", True),
        ("x86_64-unknown-linux-gnu", "x86_64-unknown-linux-musl", False),
        ("x86_64-apple-darwin23.6.0", "x86_64-pc-windows-msvc", False),
    ],
)
def test_the_vendor_and_the_systems_version_do_not_matter(built, here, runs):
    is_portable = built.startswith("x86")
    theirs, ours = (target.Target(triple, "cpu", "+fma", is_portable) for triple in (built, here))
    assert ours.runs(theirs) is runs


def test_llvm_may_or_may_not_list_evex512():
    old, new = (target.Target("x86_64", "cpu", f, True) for f in (f"{AVX512},+evex512", AVX512))
    assert old.runs(new) and new.runs(old)


@needs_precompiled
def test_plans_follow_a_build_without_avx512(tmp_path, installed_copy):
    script = "from jitstride._runtime.target import cpu_has; print(cpu_has('avx512f'))"
    (installed_copy / "_precompiled" / target.WITHOUT_AVX512).touch()
    assert run_python(script, tmp_path, JITSTRIDE_PRECOMPILE=None) == "False\n"


@needs_precompiled
def test_kernels_for_another_machine_are_not_lost_silently(tmp_path, installed_copy):
    for file in (installed_copy / "_precompiled").glob("*.kernel"):
        payload = b"riscv64-" + file.read_bytes()[32:].partition(b"-")[2]
        file.write_bytes(store._checksum(file.stem, payload) + payload)
    script = "import jitstride as js; print(js.linalg.norm([3.0, 4.0]))"
    status, output, errors = wait_for(start_python(script, tmp_path, NUMBA_CACHE_DIR=tmp_path))
    assert (status, output) == (0, "5.0\n") and errors.count("were built for riscv64") == 1


def test_windows_gets_no_more_workers_than_it_allows(monkeypatch):
    monkeypatch.setattr(cores, "default_thread_count", lambda: 128)
    monkeypatch.setattr(machine, "memory_bytes", lambda: 2**40)
    for platform, count in ("linux", 128), ("win32", 61):
        monkeypatch.setattr(sys, "platform", platform)
        assert _precompile.process_count() == count


def processes_in(session):
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            state, _, _, own_session = stat.read_text().rpartition(")")[2].split()[:4]
            found += [stat] * (int(own_session) == session and state != "Z")
    return found


def waited_for(condition):
    for _ in range(600):
        if condition():
            return True
        time.sleep(0.05)
    return False


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(
    "stop", [(os.killpg, signal.SIGINT), (os.kill, signal.SIGINT), (os.kill, signal.SIGKILL)]
)
def test_a_build_that_is_stopped_leaves_no_workers(tmp_path, stop):
    build = subprocess.Popen(
        [sys.executable, "-m", "jitstride._precompile", tmp_path / "kernels"],
        env=os.environ | {"NUMBA_BOUNDSCHECK": "1", "TMPDIR": str(tmp_path)},  # so it must compile
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        assert waited_for(lambda: any(tmp_path.rglob("*.kernel")))
        stop[0](build.pid, stop[1])
        assert build.wait(20) != 0 and waited_for(lambda: not processes_in(build.pid))
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(build.pid, signal.SIGKILL)
