import bz2
import gzip
import io

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

import jitstride as js
from support import assert_matches_scipy, assert_same, noise, random_entries, read_with_scipy

BANNER = "%%MatrixMarket matrix "
CLEAN = BANNER + "coordinate real general\n2 2 2\n1 1 1.5\n2 1 -2\n"


@pytest.fixture
def load(tmp_path):
    def load(content, name="a.mtx"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        matrix = js.load(tmp_path / name)
        return matrix.numpy() if isinstance(matrix, js.Tensor) else matrix.toarray()

    return load


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        CLEAN.lower(),
        CLEAN.upper(),
        "\ufeff" + CLEAN,
        "\n" + CLEAN[1:],
        CLEAN.encode("utf-16"),
        gzip.compress(CLEAN.encode(), mtime=0),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(" ", "\t"),
        CLEAN.replace(" ", "   ").replace("\n", " \t\n\n  "),
        CLEAN.replace("\n", "\n% caf\xe9, 1 2 3\n").encode("latin-1"),
        CLEAN.replace("1.5", "1.5 % remark"),
        CLEAN.replace("1.5", "1.5%c").replace("2 2 2", "2 2 2%c"),
        bz2.compress(CLEAN.encode()),
        CLEAN.replace(" ", "\xa0"),
        CLEAN.replace("1 1 ", "1\xa0 1 ").encode("latin-1"),
        CLEAN.replace("1.5", "1.5" + "0" * 9000) + "%" * 50_000,
        CLEAN.replace("real", "double"),
        CLEAN.replace("1 1 1.5", "+1 01 +1.5"),
        CLEAN.replace("1.5", "0.015D+02").replace("-2", "-20.d-1"),
        CLEAN.replace("1.5", ".15E1"),
    ],
)
def test_spellings_of_one_file(load, tasks, content):
    assert_same(load(content), [[1.5, 0], [-2, 0]])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("coordinate real general\n1 1 1\n1 1 1.5D+02", [[150.0]]),
        (
            "coordinate real general\n1 3 3\n1 1 NaN\n1 2 -Infinity\n1 3 +inf",
            [[np.nan, -np.inf, np.inf]],
        ),
        ("coordinate real general\n1 1 2\n1 1 1\n1 1 2", [[3.0]]),
        ("coordinate pattern symmetric\n2 2 2\n1 1\n2 1", [[1.0, 1], [1, 0]]),
        (
            "coordinate integer skew-symmetric\n2 2 1\n2 1 9007199254740993",
            [[0, -(2**53) - 1], [2**53 + 1, 0]],
        ),
        ("coordinate real symmetric\n3 3 2\n1 2 5\n3 1 6", [[0.0, 5, 6], [5, 0, 0], [6, 0, 0]]),
        ("coordinate complex hermitian\n2 2 2\n1 1 3 0\n2 1 1 2", [[3, 1 - 2j], [1 + 2j, 0]]),
        ("coordinate complex symmetric\n2 2 1\n2 1 1 2", [[0, 1 + 2j], [1 + 2j, 0]]),
        ("coordinate unsigned-integer general\n1 1 1\n1 1 18446744073709551615", [[2**64 - 1]]),
        ("coordinate integer general\n1 2 0", [[0, 0]]),
        ("array real general\n2 2\n1\n2\n3\n4", [[1.0, 3], [2, 4]]),
        ("array integer symmetric\n2 2\n1\n2\n3", [[1, 2], [2, 3]]),
        ("array real skew-symmetric\n3 3\n1\n2\n3", [[0.0, -1, -2], [1, 0, -3], [2, 3, 0]]),
        ("array complex hermitian\n2 2\n1 0\n2 1\n3 0", [[1, 2 - 1j], [2 + 1j, 3]]),
        ("array real general\n0 3", np.zeros((0, 3))),
    ],
)
def test_fields_and_symmetries(load, text, expected):
    assert_same(load(BANNER + text), expected)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("1.5", "1,5"), "line 3.*comma"),
        (CLEAN.replace("real", "integer"), "line 3.*'1.5' is not an integer"),
        (CLEAN.replace("1.5", "1.5 2.5"), "line 3.*4 numbers"),
        (CLEAN.replace("real", "complex"), "line 3.*3 numbers"),
        (CLEAN.replace("real", "pattern"), "line 3.*3 numbers"),
        (CLEAN.replace("-2", "-2x").replace("\n", "\r\n\r\n"), "line 7.*'-2x' is not a number"),
        *(
            (CLEAN.replace("-2", bad), "line 4.*not a number")
            for bad in ("1e", "-", ".", "1.5+100", "infx", "0x1")
        ),
        (CLEAN.replace("1 1 1.5", "0 1 1.5"), "line 3.*row index is '0', expected 1 to 2"),
        (CLEAN.replace("2 1 -2", "2 3 -2"), "line 4.*column index is '3'"),
        (CLEAN.replace("2 1 -2", "2 -1 -2"), "line 4.*column index"),
        (CLEAN.replace("2 1 -2", f"{2**64 + 1} 1 -2"), "line 4.*row index"),
        (
            CLEAN.replace("real", "integer").replace("1.5", "1\n%").replace("-2", "9" * 20),
            "line 5.*range",
        ),
        (CLEAN.replace("1 1 ", "1\u200b 1 "), r"line 3.*'1\\u200b' is not an integer"),
        (CLEAN.replace("-2", "-2\f"), r"line 4.*\\x0c"),
        (CLEAN.replace("1.5", "1\xa0000"), "line 3.*4 numbers"),
        pytest.param(CLEAN.replace("1.5", "1" * 9000 + "x"), "not a number", id="long"),
        pytest.param(CLEAN.replace("1.5", "1" * 20_000 + "x"), "limit is 10000", id="too long"),
        pytest.param(CLEAN.replace("1.5", "1" * 20_000), "limit is 10000", id="too many digits"),
        (bz2.compress(CLEAN.encode())[:-9], "bzip2"),
        (CLEAN[:-7], "promises 2 entries, the file has 1.*truncated"),
        (CLEAN[:-3], "line 4.*2 numbers"),
        (CLEAN + "2 2 1\n", "the file has 3"),
        (CLEAN.replace("2 2 2", f"2 2 {10**15}"), "promises 1000000000000000"),
        (CLEAN.replace("2 2 2", "2 -2 2"), "line 2"),
        (CLEAN.replace("general", "upper"), "symmetry is 'upper'"),
        (CLEAN.partition("\n")[2], "banner"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "gzip"),
        ("", "empty"),
        (BANNER + "coordinate real general\n", "size line"),
        (BANNER + f"array real general\n{10**9} {10**9}\n1\n", "promises"),
        (BANNER + "coordinate real symmetric\n2 3 0\n", "square"),
        (
            BANNER + "coordinate real symmetric\n2 2 2\n2 1 1\n1 2 1\n",
            r"line 3 has \(2, 1\) and line 4",
        ),
        (BANNER + "coordinate real skew-symmetric\n2 2 1\n1 1 1\n", "line 3.*diagonal"),
        (BANNER + f"coordinate integer skew-symmetric\n2 2 1\n2 1 {-(2**63)}\n", "does not fit"),
    ],
)
def test_faults_are_named(load, tasks, content, message):
    with pytest.raises(ValueError, match=f"a.mtx: .*{message}"):
        load(content)


@given(st.text("0123456789+-.eEdD, \tinfa", min_size=1, max_size=7))
def test_a_value_is_read_as_python_reads_it_or_refused(load, text):
    content = CLEAN.replace("1.5", text)
    try:
        expected = float(text.lower().replace("d", "e"))
    except ValueError:
        with pytest.raises(ValueError, match="line 3"):
            load(content)
    else:
        assert_same(load(content)[0, 0], expected)


def test_open_files(tmp_path):
    (path := tmp_path / "data").write_bytes(b"junk" + gzip.compress(CLEAN.encode()))
    with path.open("rb") as file:
        file.read(4)
        for source in (file, io.BytesIO(CLEAN.encode()), io.StringIO(CLEAN)):
            assert_same(js.load(source).toarray(), [[1.5, 0], [-2, 0]])
            assert not source.closed
    with pytest.raises(ValueError, match="the open file: line 4"):
        js.load(io.StringIO(CLEAN.replace("-2", "x")))


def test_a_large_file(tmp_path):
    data = random_entries((9000, 7000), 60_000)._replace(values=noise(60_000))
    entries = zip(*(array.tolist() for array in data[:3]), strict=True)
    lines = [
        f" {row + 1}  {col + 1} {value:+.17E}\r\n".replace("E", "D") for row, col, value in entries
    ]
    path = tmp_path / "large.mtx"
    path.write_text(BANNER + "coordinate real general\n9000 7000 60000\n" + "".join(lines))
    assert_matches_scipy(js.load(path), data.scipy())


def test_real_files(matrix_file):
    ours, theirs = js.load(matrix_file), read_with_scipy(matrix_file)
    if sp.issparse(theirs):
        assert_matches_scipy(ours, theirs.tocsr())
    else:
        assert_same(ours, theirs)


@pytest.mark.parametrize("body", ["1 1.5\n% a remark\n4 -2\n", ""])
def test_a_coordinate_vector_that_gives_only_its_length(body, tmp_path):
    (path := tmp_path / "b.mtx").write_text(
        f"%%MatrixMarket vector coordinate real general\n5\n{body}"
    )
    assert js.load(path).toarray().ravel().tolist() == ([1.5, 0, 0, -2, 0] if body else [0] * 5)
