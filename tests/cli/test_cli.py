import json
import re
import subprocess
import sys

import numpy as np
import pytest

import jitstride as js
from jitstride import _gallery as cases
from jitstride import _workload
from jitstride._cli import peers, scaling
from jitstride._cli.main import main
from jitstride._runtime.store import writable_folder


@pytest.fixture
def grid_file(tmp_path):
    js.save(path := tmp_path / "grid.mtx", cases.grid_operator(12))
    return str(path)


def test_info_as_a_module():
    command = [sys.executable, "-m", "jitstride", "info"]
    assert (
        js.__version__ in subprocess.run(command, check=True, capture_output=True, text=True).stdout
    )


def test_warmup_runs_the_jobs_for_the_dtypes_and_names_the_folder(capsys, monkeypatch):
    jobs = []
    monkeypatch.setattr(_workload.Job, "run", lambda job: jobs.append(job))
    assert main(["warmup", "--dtypes", "complex64", "int8", "--index-dtypes", "int16"]) == 0
    assert jobs == _workload.jobs([np.dtype("c8"), np.dtype("i1")], [np.dtype("i2")])
    assert f"Kernels are ready in {writable_folder()} (" in capsys.readouterr().out
    monkeypatch.setattr("jitstride._cli.main.writable_folder", lambda: None)
    assert main(["warmup"]) == 1 and "nothing was kept" in capsys.readouterr().err


def test_bench_prints_a_table_and_plots(grid_file, tmp_path, capsys):
    assert main(["bench", grid_file, "--quick", "--plot", str(tmp_path / "chart.png")]) == 0
    output, errors = capsys.readouterr()
    for expected in ("grid.mtx: 1,728 x 1,728", "speed-up", "GB/s", "SciPy", "optimize() takes"):
        assert expected in output
    assert "10 x (A @ x, norm)" in output
    assert "WRONG" not in output and not errors
    assert (tmp_path / "chart.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_built_in_cases_as_json_with_progress_on_a_terminal(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert main(["bench", "--quick", "--json"]) == 0
    output, errors = capsys.readouterr()
    results = json.loads(output)
    timings = [t for case in results["cases"] for op in case["operations"] for t in op["timings"]]
    assert len(results["cases"]) == 5 and all(t["correct"] and t["speedup"] > 0 for t in timings)
    assert "timing 1 of 2" in errors and errors.endswith("\r\x1b[K")


def test_scaling_prints_a_column_for_each_count_and_plots(grid_file, tmp_path, capsys):
    assert [scaling.thread_counts(n) for n in (1, 4, 6)] == [[1], [1, 2, 4], [1, 2, 4, 6]]
    chart, counts = tmp_path / "chart.png", scaling.thread_counts(js.get_num_threads())
    assert main(["bench", "--scaling", grid_file, "--quick", "--plot", str(chart)]) == 0
    output = capsys.readouterr().out
    for label in ("memory reads  ", "A.T @ x", "10 CG steps"):
        (line,) = (line for line in output.splitlines() if label in line)
        assert len(re.findall(r"\d\.\dx", line)) == len(counts) and "1.0x" in line
    assert "WRONG" not in output and chart.read_bytes().startswith(b"\x89PNG")


@pytest.mark.skipif(js.get_num_threads() < 2, reason="needs two cores")
def test_scaling_fails_if_the_threads_change_a_result(grid_file, capsys, monkeypatch):
    monkeypatch.setattr(js.linalg, "cg", lambda *_, **__: (np.full(1, js.get_num_threads()), 0))
    assert main(["bench", "--scaling", grid_file, "--quick", "--json"]) == 1
    output, errors = capsys.readouterr()
    checks = [op["same_bits"] for op in json.loads(output)["cases"][0]["operations"]]
    assert checks == [True] * 5 + [False] and "10 CG steps" in errors


def test_a_wrong_result_fails_the_run(grid_file, capsys, monkeypatch):
    monkeypatch.setattr(peers, "PRODUCTS", {})
    monkeypatch.setattr(js.CSRTensor, "mv", lambda _, x, out: np.zeros_like(out))
    assert main(["bench", grid_file, "--quick"]) == 1
    output, errors = capsys.readouterr()
    assert "WRONG" in output and "differs" in errors


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("bench missing.mtx", "missing.mtx: No such file"),
        ("bench bad.mtx", "bad.mtx: line 1"),
        ("bench notes.txt", "notes.txt: No such file"),
        ("bench --threads 0", "positive integer"),
        ("bench --plot chart.xyz", "image format"),
        ("bench --plot nowhere/chart.png", "does not exist"),
        ("warmup --dtypes real", "'real'"),
        ("frobnicate", "invalid choice"),
        ("", "required"),
    ],
)
def test_user_errors_take_one_line(tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bad.mtx").write_text("hello\n")
    with pytest.raises(SystemExit) as caught:
        sys.exit(main(arguments.split()))
    (line,) = capsys.readouterr().err.splitlines()
    assert caught.value.code and message in line
