"""Seeded damage to files: refused with a ValueError, or read as the file now stands."""

import io
import re

import numpy as np
import pytest
import scipy.sparse as sp

import jitstride as js
from support import assert_same, noise, random_entries

DATA = random_entries((6, 8), 20)


def test_every_bit_of_a_large_members_header():
    """A wrong header can make a reader stop short of the end, where the checksum is tested."""
    theirs = sp.coo_array((noise(3000), (np.zeros(3000, int), np.arange(3000)))).tocsr()
    sp.save_npz(file := io.BytesIO(), theirs, compressed=False)
    content = file.getvalue()
    start = content.index(b"\x93NUMPY", content.index(b"data.npy"))
    for at in range(start, start + 80):
        for bit in range(8):
            with pytest.raises(ValueError, match="damaged"):
                js.load(
                    io.BytesIO(content[:at] + bytes([content[at] ^ 1 << bit]) + content[at + 1 :])
                )


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "bsr", "dia"])
def test_damaged_archives(layout):
    rng, refusals = np.random.default_rng(0), 0
    sp.save_npz(file := io.BytesIO(), DATA.scipy().asformat(layout), compressed=layout == "coo")
    for _ in range(300):
        content = bytearray(file.getvalue())
        at = rng.integers(2, len(content))
        content[at : at + rng.integers(3)] = rng.bytes(rng.integers(3))
        try:
            assert_same(js.load(io.BytesIO(content)).toarray(), DATA.dense())
        except ValueError:
            refusals += 1
    assert refusals > 100


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        (
            {"format": "dia", "offsets": [2**32], "data": np.ones((1, 4))},
            "offsets.0. is 4294967296",
        ),
        ({"format": "dia", "offsets": [0.5], "data": np.ones((1, 4))}, "list of integers"),
        ({"format": "dia", "offsets": [1, 1], "data": np.ones((2, 4))}, "repeated"),
        ({"format": "dia", "offsets": [0, 1], "data": np.ones((1, 4))}, "a row for each"),
        (
            {"format": "bsr", "indptr": [0, 1, 1], "indices": [0], "data": np.ones((1, 2, 2))},
            "whole",
        ),
        (
            {"format": "bsr", "indptr": [0], "indices": [0], "data": np.ones((1, 0, 2))},
            "2-D blocks",
        ),
        ({"format": "coo", "row": [0], "col": [0], "data": [1.0], "shape": [1.5, 2]}, "integers"),
    ],
)
def test_whole_archives_of_wrong_arrays(arrays, message):
    np.savez(file := io.BytesIO(), **{"shape": [5, 4], **arrays})
    with pytest.raises(ValueError, match=message):
        js.load(io.BytesIO(file.getvalue()))


def read_by_hand(body):
    """The 6 x 8 matrix of 20 entries that a text lists, or None."""
    lines = [line.partition(b"%")[0].split() for line in re.split(rb"[\r\n]", body)]
    dense, lines = np.zeros((6, 8)), list(filter(None, lines))
    try:
        for row, col, value in lines:
            if not (1 <= int(row) <= 6 and 1 <= int(col) <= 8):
                return None
            dense[int(row) - 1, int(col) - 1] += float(value.replace(b"d", b"e"))
    except ValueError:
        return None
    return dense if len(lines) == 20 else None


def test_damaged_text(tasks):
    rng, refusals = np.random.default_rng(tasks), 0
    top = b"%%MatrixMarket matrix coordinate real general\n6 8 20\n"
    clean = "".join(
        f"{i + 1} {j + 1} {v / 8}\n" for i, j, v in zip(*DATA[:3], strict=True)
    ).encode()
    for _ in range(300):
        body, at = bytearray(clean), rng.integers(len(clean))
        body[at : at + rng.integers(3)] = bytes(
            rng.choice(list(b"019+-.ed% \t\r\n,x\0\xff"), rng.integers(3)).tolist()
        )
        if (expected := read_by_hand(bytes(body))) is None:
            refusals += 1
            with pytest.raises(ValueError, match=r"line \d+|promises"):
                js.load(io.BytesIO(top + body))
        else:
            assert_same(js.load(io.BytesIO(top + body)).toarray(), expected)
    assert 100 < refusals < 280
