import sys

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp

import jitstride as js
from jitstride import _gallery as cases
from jitstride._cli.main import main
from support import noise

GRID = cases.grid_operator(8).to_scipy()
B = noise((512, 2))


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    js.save("A.mtx", GRID)


def solve(arguments):
    return main(["solve", *arguments.split()])


@pytest.mark.parametrize(
    ("matrix", "choice"),
    [
        (GRID, "cg with jacobi"),
        (-GRID, "minres with jacobi"),
        (GRID + sp.triu(GRID, 1) / 9, "gmres with jacobi"),
        (np.array([[2, 1], [1, 0]]), "minres with no preconditioner"),
    ],
)
def test_the_defaults_suit_the_matrix(matrix, choice, capsys):
    js.save("A.mtx", matrix)
    assert solve("A.mtx --out x.npy") == 0
    output, errors = capsys.readouterr()
    assert choice in output and "converged" in output and not errors
    np.testing.assert_allclose(matrix @ np.load("x.npy"), 1, atol=1e-6)


def test_every_option_with_progress_on_a_terminal(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    scipy.io.mmwrite("b.mtx", B)
    options = "--method bicgstab --preconditioner amg --rtol 1e-12 --out x.mtx --plot chart.png"
    assert solve(f"A.mtx b.mtx {options}") == 0
    output, errors = capsys.readouterr()
    assert "bicgstab with amg" in output and "complexity" in output
    assert output.count("converged") == 2
    assert "step 1, relative residual" in errors and errors.endswith("\r\x1b[K")
    np.testing.assert_allclose(GRID @ scipy.io.mmread("x.mtx"), B, atol=1e-10)
    assert (tmp_path / "chart.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("b", [B[:, 0], np.zeros(512)])
@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("b.npy", np.save),
        ("b.txt", np.savetxt),
        ("b.txt", lambda name, b: np.savetxt(name, b[None], newline="\r\n", encoding="utf-8-sig")),
        ("b.mtx", lambda name, b: scipy.io.mmwrite(name, b[None])),
        ("b.mtx", lambda name, b: scipy.io.mmwrite(name, sp.coo_array(b[:, None]))),
        ("b.npz", lambda name, b: sp.save_npz(name, sp.csr_array(b[:, None]))),
    ],
)
def test_right_hand_sides_as_people_save_them(name, save, b):
    save(name, b)
    assert solve(f"A.mtx {name} --out x.txt") == 0
    np.testing.assert_allclose(GRID @ np.loadtxt("x.txt"), b, atol=1e-6)


def test_without_convergence_it_fails_and_keeps_an_earlier_solution(tmp_path, capsys):
    (tmp_path / "x.txt").write_text("earlier")
    assert solve("A.mtx --maxiter 3 --out x.txt --plot chart.svg") == 1
    output, errors = capsys.readouterr()
    assert "stopped after 3 step(s)" in output and "no convergence" in errors
    assert (tmp_path / "x.txt").read_text() == "earlier" and (tmp_path / "chart.svg").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("missing.mtx", "missing.mtx: No such file"),
        ("wide.mtx", "wide.mtx has shape (2, 3), expected a square matrix"),
        ("A.mtx wide.mtx", "wide.mtx has shape (2, 3), but the matrix has 512 rows"),
        ("A.mtx empty.txt", "empty.txt has shape"),
        ("A.mtx words.txt", "words.txt: could not convert"),
        ("A.mtx words.npy", "words.npy: "),
        ("A.mtx nan.npy --plot chart.png", "NaN or infinity"),
        ("A.mtx b.dat", "cannot tell the format"),
        ("A.mtx --out x.npz", "cannot tell the format"),
        ("A.mtx --out nowhere/x.npy", "does not exist"),
        ("A.mtx --out ./A.mtx", "is an input"),
        ("A.mtx --plot chart.xyz", "image format"),
        ("A.mtx --rtol -1", "rtol must be"),
        ("A.mtx --method lu", "invalid choice"),
    ],
)
def test_user_errors_take_one_line(tmp_path, capsys, arguments, message):
    js.save("wide.mtx", np.ones((2, 3)))
    np.save("nan.npy", np.full(512, np.nan))
    for name, text in ("empty.txt", ""), ("words.txt", "hello"), ("words.npy", "hello, world"):
        (tmp_path / name).write_text(text)
    with pytest.raises(SystemExit) as caught:
        sys.exit(solve(arguments))
    (line,) = capsys.readouterr().err.splitlines()
    assert caught.value.code and message in line
