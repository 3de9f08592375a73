import sys

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from direct_systems import assert_solved, system

import jitstride as js
from jitstride import _gallery as cases
from jitstride._cli import columns, direct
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
def test_the_defaults_suit_the_matrix(matrix, choice, capsys, monkeypatch):
    js.save("A.mtx", matrix)
    for expected in ("a direct solve", "solved by"), (choice, "converged"):
        assert solve("A.mtx --out x.npy") == 0
        output, errors = capsys.readouterr()
        assert all(words in output for words in expected) and not errors
        np.testing.assert_allclose(matrix @ np.load("x.npy"), 1, atol=1e-6)
        monkeypatch.setattr(direct, "_MEMORY_SHARE", 0)


def test_a_direct_solve_rescues_the_iterations_and_shows_progress(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr(direct, "_MEMORY_SHARE", 0)
    A, _ = system("random", (13, 13, 13))
    js.save("A.mtx", A)
    assert solve("A.mtx --out x.npy") == 0
    output, errors = capsys.readouterr()
    assert "stopped after" in output and "trying a direct solve" in output
    assert "factorising: 100%" in errors
    assert_solved(A, np.load("x.npy"), np.ones(A.shape[0]))


def test_an_empty_row_is_left_to_the_iterations_unless_direct_is_asked_for(capsys):
    js.save("A.mtx", sp.block_diag([GRID, sp.csr_array((1, 1))]))
    np.save("b.npy", np.r_[B[:, 0], 0])
    assert solve("A.mtx b.npy") == 0 and "converged" in capsys.readouterr().out
    assert solve("A.mtx b.npy --method direct") == 1
    assert "column 512 has only zeros" in capsys.readouterr().err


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
        ("A.mtx empty.txt", "empty.txt: it holds no numbers"),
        ("A.mtx words.txt", "words.txt: line 1: 'hello' is not a number"),
        ("A.mtx words.npy", "words.npy: "),
        ("A.mtx nan.npy --plot chart.png", "NaN or infinity"),
        ("A.mtx nan.npy", "NaN or infinity"),
        ("A.mtx --method direct --maxiter 5", "takes neither"),
        ("A.mtx b.dat", "b.dat: No such file"),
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


def with_identity_rows(matrix):
    is_fixed = np.arange(matrix.shape[0]) < 64
    return sp.diags_array(1.0 * ~is_fixed) @ matrix @ sp.diags_array(
        1.0 * ~is_fixed
    ) + sp.diags_array(1.0 * is_fixed)


@pytest.mark.parametrize(
    ("matrix", "options"),
    [
        (np.array([[1, -2], [-2, 3]]), ""),
        (np.array([[0, 1], [-1, 0]]), ""),
        (-GRID, "--preconditioner amg"),
        (with_identity_rows(-GRID), "--preconditioner amg"),
        (sp.block_diag([GRID, -GRID]), "--preconditioner amg"),
    ],
)
def test_an_automatic_choice_goes_on_to_the_next(matrix, options):
    js.save("A.mtx", matrix)
    assert solve(f"A.mtx --out x.csv {options}") == 0
    np.testing.assert_allclose(matrix @ np.loadtxt("x.csv", delimiter=","), 1, atol=1e-6)


COLUMN, COLUMNS = [[1.5], [-2.25]], [[1.5, 3], [-2.25, 4]]
VECTOR = "%%MatrixMarket vector {} real general\n"


@pytest.mark.parametrize("name", ["b.txt", "b.csv", "b.rhs"])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1.5,3\n-2.25,4\n", COLUMNS),
        ("1.5, -2.25", COLUMN),
        ("1,5;3\r\n-2,25;4\r\n;\r\n", COLUMNS),
        ('"1,5"\n"-2,25"\n', COLUMN),
        ('"1.5","3",\n"-2.25","4",\n', COLUMNS),
        ("Loads, 2024\n\nfirst\tsecond\n1.5\t3\n\N{MINUS SIGN}2.25\t4 # last", COLUMNS),
        (",b\n0,1.5\n1,-2.25\n", COLUMN),
        (",0,1\n0,1.5,3\n1,-2.25,4\n", COLUMNS),
        (" 0.15D+01  3\n-2.25\xa04\n", COLUMNS),
        (" (1.5+0j)\n (-2.25+1j)\n", [[1.5], [-2.25 + 1j]]),
        ("%%MatrixMarket matrix array real general\n2 1\n1.5\n-2.25\n", COLUMN),
        (VECTOR.format("array") + "2\n1.5\n-2.25\n", COLUMN),
        (VECTOR.format("coordinate") + "2 2\n2 -2.25\n1 1.5\n", COLUMN),
    ],
)
def test_text_as_people_save_it(tmp_path, name, text, expected):
    for encoding in "utf-8", "utf-8-sig", "utf-16":
        (tmp_path / name).write_bytes(text.encode(encoding))
        assert columns.read(tmp_path / name, 2).tolist() == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1.5\n(2.25)\n", r"line 2: '\(2.25\)' is not a number: write a negative one with a minus"),
        ("1,5\n2,25\n", "line 1, '1,5', could be one number or two"),
        ("1,234.5\n2,000.5\n", "could be one number or two"),
        ('"1,234"\n"2"\n', "line 1: '1,234' is not a number: write decimals with a point"),
        ("1.0,2\n3.0\n", "line 2 has 1 cell"),
        ("1.0,\n3.0,4\n", "line 1: an empty cell"),
        ("a,b\nN/A,1\n2,3.5\n", "line 2: 'N/A' is not a number"),
        ("1.5,#DIV/0!\n2,#DIV/0!\n", "line 1: '#DIV/0!' is not a number"),
        ("1\nnan\n", "row 2 of column 1 is nan"),
        (VECTOR.format("coordinate") + "2 1\n3 1.5\n", "line 3.*the row index is '3'"),
    ],
)
def test_doubtful_text_is_refused_with_its_cause(tmp_path, text, message):
    (tmp_path / "b.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        columns.read(tmp_path / "b.csv", 2)
