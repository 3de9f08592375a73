"""A remembered plan must serve only the calls that it was made for."""

import gc
import operator
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import jitstride as js
from support import assert_same


def layouts(side, dtype):
    """Yield arrays of one shape, which differ in strides, alignment and values."""
    values = np.random.default_rng(side).integers(1, 9, (2 * side, 2 * side)).astype(dtype)
    plain = values[:side, :side].copy()
    yield from (plain, plain.T, values[::2, ::2], values[side:, side:], plain[::-1])
    yield np.broadcast_to(values[0, :side], (side, side))
    unaligned = np.empty(plain.nbytes + 1, "u1")[1:].view(dtype).reshape(side, side)
    unaligned[...] = plain + 1
    yield unaligned


CALLS = [
    lambda xp, x: x + x.T,
    lambda xp, x: x * 2,
    lambda xp, x: x * 2.0,
    lambda xp, x: x * True,
    lambda xp, x: 3 - x,
    lambda xp, x: x**2,
    lambda xp, x: x**3,
    lambda xp, x: 2**x,
    lambda xp, x: -x,
    lambda xp, x: x > 4,
    lambda xp, x: x.sum(axis=0),
    lambda xp, x: x.argmax(axis=1),
    lambda xp, x: x.clip(2, 6) if xp is np else x.clamp(2, 6),
    lambda xp, x: xp.where(x > 4, x, 0),
    lambda xp, x: xp.where(x > 4, x.T, x.astype("f8")),
    lambda xp, x: xp.einsum("ij,kj->ki", x, x[:3]),
    lambda xp, x: xp.einsum("ij,ajb->aib", x[:2, :3], x[:, :3, None] * x[:1, :2]),
]


@pytest.mark.parametrize("side", [3, 50, 260])
@pytest.mark.parametrize("dtype", ["f4", "i8"])
def test_repeated_calls_on_arrays_of_one_shape(side, dtype):
    for array in [*layouts(side, dtype)] * 2:
        for call in CALLS:
            result = call(js, js.from_numpy(array))
            assert_same(result, expected := call(np, array))
            assert_same(result.reshape(-1) + 1, expected.reshape(-1) + 1)  # by its layout and form


@pytest.mark.parametrize("side", [3, 50, 260])
@pytest.mark.parametrize("update", [operator.iadd, operator.imul])
@pytest.mark.parametrize("view", [lambda x: x.T, lambda x: x[::-1], lambda x: x[0], lambda x: x[:]])
def test_an_update_from_an_overlapping_operand_and_from_a_separate_one(side, update, view):
    array = next(layouts(side, "f8"))
    expected = update(array.copy(), view(array))
    assert_same(update(js.tensor(array), view(js.tensor(array))), expected)
    assert_same(update(x := js.tensor(array), view(x)), expected)


def test_checks_are_made_again_after_a_call_that_passed():
    x = js.ones(4, 4, dtype="u1")
    x += 1
    x.narrow(0, 1, 2)
    with pytest.raises(OverflowError):
        x += 300
    with pytest.raises(TypeError):
        x.narrow(0, 1.0, 2)
    (locked := np.ones((4, 4), "u1")).flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        js.from_numpy(locked).__iadd__(1)
    assert not np.signbit(js.ones(3).fill_(0.0).numpy()).any()
    assert np.signbit(js.ones(3).fill_(-0.0).numpy()).all()


def test_reshaping_the_ndarray_of_a_tensor_leaves_the_tensor_alone():
    x = js.from_numpy(source := np.ones((2, 3))) + 1
    y = js.from_numpy(source)
    x.numpy().shape = np.asarray(x).shape = source.shape = (6,)
    assert x.shape == y.shape == (x + y).shape == (2, 3)


def test_plans_keep_no_array_alive():
    array = np.ones((300, 300))
    for call in CALLS:
        call(js, js.from_numpy(array))
    alive = weakref.ref(array)
    del array
    gc.collect()
    assert alive() is None


def test_threads_share_a_plan():
    def work(k):
        x = js.full((260, 260), float(k))
        return all(((x + k).T * x).sum().item() == 2 * k * k * 260**2 for _ in range(50))

    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(work, range(8)))
