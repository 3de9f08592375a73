"""`cat` and `stack`, against NumPy, and through einops."""

import einops.array_api as einops
import numpy as np
import pytest

import jitstride as js
from support import assert_same, assert_same_bits, random_bits

PIECES = [*random_bits((3, 301, 301), "u4")]
PIECES[1], PIECES[2] = PIECES[1].T, PIECES[2][::-1]


@pytest.mark.parametrize("dim", [0, 1, -1])
@pytest.mark.parametrize(("ours", "numpys"), [(js.cat, np.concatenate), (js.stack, np.stack)])
def test_joins(ours, numpys, dim):
    for pieces in (PIECES, [js.from_numpy(PIECES[0]), PIECES[1].astype("u1")], [[[1]], [[2.5]]]):
        result, expected = ours(pieces, dim), numpys(pieces, dim)
        assert type(result) is js.Tensor and result.is_contiguous()
        assert_same(result, expected)
    out = np.empty(numpys(PIECES, dim).shape[::-1], "u4").T
    assert ours(iter(PIECES), dim=dim, out=out) is out
    assert_same_bits(out, numpys(PIECES, dim))


def test_out_may_hold_the_pieces():
    whole = np.arange(100_000)
    js.cat([whole[70_000:], whole[:70_000]], out=whole)
    assert_same(whole, np.roll(np.arange(100_000), 30_000))


def test_small_cases():
    assert js.stack([1, 2]).tolist() == [1, 2]
    assert js.cat([js.empty(0), js.ones(1, 2)], 1).tolist() == [[1, 1]]
    assert js.cat([js.empty(0, 3)] * 2, 1).shape == (0, 6)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: js.cat([]), RuntimeError, "no tensors"),
        (lambda: js.cat([1, 2]), RuntimeError, "tensor 0 has no dimensions"),
        (lambda: js.cat([np.ones((2, 3)), np.ones((2, 4))]), ValueError, "tensor 1 has shape"),
        (lambda: js.cat([np.ones((2, 3)), np.ones(2)], 1), RuntimeError, "tensor 1 has shape"),
        (lambda: js.stack([[1], [1, 2]]), RuntimeError, "tensor 1 has shape"),
        (lambda: js.stack([[1]], 2), IndexError, "out of range"),
        (lambda: js.cat([[1.5]], out=np.empty(1, int)), TypeError, "cannot hold"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_einops():
    array = np.arange(24).reshape(2, 3, 4)
    t = js.from_numpy(array)
    for result, expected in (
        (
            einops.rearrange(t, "a b (c d) -> (d b) c a", d=2),
            array.reshape(2, 3, 2, 2).transpose(3, 1, 2, 0).reshape(6, 2, 2),
        ),
        (einops.rearrange([t, t], "n a b c -> a b c n"), np.stack([array] * 2, 3)),
        (einops.repeat(t, "a b c -> a b (c 2)"), array.repeat(2, 2)),
        (einops.pack([t, t[0]], "* c")[0], np.vstack([*array, array[0]])),
    ):
        assert type(result) is js.Tensor
        assert_same(result, expected)
    assert_same(einops.reduce(t, "a b c -> b", "sum"), array.sum((0, 2)))
