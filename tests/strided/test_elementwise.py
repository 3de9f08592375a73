"""Arithmetic in the strided pass, against NumPy."""

import itertools
import math
import operator

import ml_dtypes
import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jitstride as js
from jitstride._runtime.threads import forced_tasks
from jitstride._strided import functions
from support import GUARD, assert_same, assert_same_bits, noise, random_bits, strided

M = np.array([[1, 2], [3, 4]])
SQUARE = np.random.default_rng(0).standard_normal((301, 301))
factor = 2


def difference(a, b):
    return a - b


def mixture(a, b, c):
    return a * 3 + b - c


def numbered(shape, dtype):
    return (np.arange(math.prod(shape)) % 251).astype(dtype).reshape(shape)


def test_results_and_their_dtypes():
    assert_same(js.elementwise(difference, M, js.from_numpy(M).T), M - M.T)
    assert_same(js.elementwise(difference, 5, 2), np.array(3))
    assert_same(js.elementwise(difference, M[:0], M[0]), M[:0])
    assert_same(
        js.elementwise(lambda v: v / 2, np.uint8([1, 3]), dtype="f4"), np.float32([0.5, 1.5])
    )
    assert_same(js.elementwise(operator.gt, M, 2), M > 2)
    assert_same(js.elementwise(np.sinc, [0.0]), np.ones(1))
    for dtype in (">f2", ml_dtypes.bfloat16):
        assert_same(js.elementwise(abs, (-M).astype(dtype)), M.astype("f4"))
    days = M.astype("M8[D]")
    assert_same_bits(js.elementwise(difference, days, days.T), days - days.T)
    assert js.elementwise(difference, M, M.T, dtype="g").dtype == "g"


@given(data=st.data())
def test_any_layouts(data):
    extent = st.sampled_from([1, 2, 3, 16, 37, 67, 130, 1100])
    shape = data.draw(st.lists(extent, max_size=4).filter(lambda s: math.prod(s) < 200_000))
    operands = []
    for dtype in ("u1", "u4", "i4"):
        kept = [n if data.draw(st.integers(0, 3)) or dtype == "u1" else 1 for n in shape]
        base, view = data.draw(strided(kept, dtype, numbered))
        operands.append(view(base))
    target, view = data.draw(strided(shape, "i4", lambda s, d: np.full(s, GUARD, d)))
    expected = target.copy()
    view(expected)[...] = mixture(*(operand.astype(int) for operand in operands))
    with forced_tasks(data.draw(st.sampled_from([1, 3]))):
        js.elementwise(mixture, *operands, out=view(target), dtype="i4")
    assert_same_bits(target, expected)


@pytest.mark.parametrize("make_view", [np.transpose, np.flip, lambda a: a[3], np.asarray])
def test_out_may_overlap_the_operands(make_view, tasks):
    array = SQUARE.copy()
    assert js.elementwise(difference, array, make_view(array), out=array) is array
    assert_same(array, SQUARE - make_view(SQUARE))


def test_a_target_large_enough_to_be_streamed():
    column, row = numbered((4051, 1), "f8"), numbered((1027,), "f8")
    out = np.zeros((4051, 1029))
    js.elementwise(difference, column, row, out=out[:, 1:-1])
    assert_same(out, np.pad(column - row, ((0, 0), (1, 1))))


def test_many_operands():
    operands = [SQUARE.T if i % 2 else SQUARE[::-1] + i for i in range(20)]
    assert_same(js.elementwise(max, *operands), np.max(operands, 0))


def test_a_lambda_compiles_once_and_sees_new_values(monkeypatch):
    table, misses = np.arange(5), functions._compiled.cache_info().misses
    for _ in range(3):
        assert_same(js.elementwise(lambda i: table[i] * factor, M), 2 * M)
    assert functions._compiled.cache_info().misses == misses + 1
    scale = lambda i: table[i] * factor  # noqa: E731
    js.elementwise(scale, M)
    monkeypatch.setitem(globals(), "factor", 3)
    assert_same(js.elementwise(scale, M), 3 * M)
    table[1] = 0
    assert js.elementwise(scale, M)[0, 0] == 0
    with pytest.raises(IndexError):
        js.elementwise(scale, M + 1)


def test_an_exception_reaches_the_caller_and_leaves_out_untouched(tasks):
    out, source = np.zeros(SQUARE.shape), np.abs(SQUARE)
    assert_same(js.elementwise(checked_root, source.T, out=out), np.sqrt(source.T))
    out[...], source[-1, -1] = 0, -1
    with pytest.raises(ValueError, match="negative"):
        js.elementwise(checked_root, source.T, out=out)
    assert not out.any()
    f8 = np.dtype("f8")
    assert not functions.compiled(difference, (f8, f8)).loop(f8, f8).may_fail


@numba.njit
def checked_root(value):
    if value < 0:
        raise ValueError("negative")
    return math.sqrt(value)


@pytest.mark.parametrize(
    ("arguments", "options", "error", "message"),
    [
        ((lambda v: vars(v), M), {}, TypeError, r"cannot compile <lambda>\(int64\)(.|\n)*vars"),
        ((difference, M), {}, TypeError, "cannot compile difference"),
        ((lambda v: (v, v), M), {}, TypeError, "expected one number"),
        ((M, M), {}, TypeError, "f must be a function"),
        ((difference,), {}, TypeError, "1 to 63 operands"),
        ((abs, ["a"]), {}, TypeError, "operand 0 has dtype"),
        ((difference, M, [1, 2, 3]), {}, ValueError, "do not broadcast"),
        ((difference, M, M), {"out": np.empty(4, int)}, ValueError, "out has shape"),
        ((difference, SQUARE, 1.0), {"out": np.empty((301, 301), int)}, TypeError, "cannot hold"),
        ((difference, np.broadcast_to(1, (10**7, 10**7)), 1), {}, MemoryError, "GiB"),
    ],
)
def test_refusals(arguments, options, error, message):
    with pytest.raises(error, match=message):
        js.elementwise(*arguments, **options)


@pytest.mark.parametrize(
    ("update", "dtype", "other"),
    [
        (operator.iadd, "f8", "f8"),
        (operator.isub, "u1", "u1"),
        (operator.imul, "f2", "f2"),
        (operator.itruediv, "f4", "f8"),
        (operator.iadd, "?", "?"),
        (operator.itruediv, "c8", "c8"),
    ],
)
def test_operators_in_place_give_numpys_values(update, dtype, other, tasks):
    array, operand = random_bits((211, 301), dtype), random_bits((301, 211), other).T
    t = js.tensor(array)
    with np.errstate(all="ignore"):
        assert update(t, operand) is t
        expected = update(array, operand)
    # Where the CPU can, NumPy's compiler may have fused a complex quotient's operations.
    np.testing.assert_allclose(
        t, expected, rtol=1e-6 * (dtype == "c8"), atol=1e-37 * (dtype == "c8")
    )


def test_operators_in_place_keep_numpys_rules():
    t = js.tensor(SQUARE)
    t += t.T
    t += 1
    assert_same(t, SQUARE + SQUARE.T + 1)
    z = js.tensor(SQUARE + 2j)
    z *= z.T
    np.testing.assert_allclose(z, (SQUARE + 2j) * (SQUARE.T + 2j), rtol=1e-15)
    small = js.ones(301, 301, dtype="f4")
    with pytest.warns(RuntimeWarning, match="divide by zero"):
        small /= np.float64(0)
    small = js.ones(301, 301, dtype="u1")
    for operand, error in (
        (300, OverflowError),
        (0.5, TypeError),
        (np.ones((2, 1, 1), "u1"), ValueError),
    ):
        with pytest.raises(error):
            small -= operand
    assert (small == 1).all()


@pytest.mark.parametrize(("a", "b"), [(0.3, 0.7), (1, -2), (0.3, 0), (1, 0)])
def test_axpby_gives_the_same_bits_in_any_layout(a, b):
    plain, stepped = SQUARE.copy(), np.repeat(SQUARE, 2, 1)
    if not b:
        plain[...] = stepped[:, ::2] = np.nan
    js.linalg.axpby(a, SQUARE.T.copy(), b, plain)
    js.linalg.axpby(a, SQUARE.T, b, stepped[:, ::2])
    np.testing.assert_allclose(plain, a * SQUARE.T + b * SQUARE, atol=1e-15)
    assert_same(stepped, np.stack([plain, SQUARE], 2).reshape(301, -1))


@pytest.mark.parametrize(("a", "b"), [(0.3 - 1j, 0.7j), (1, -2)])
@pytest.mark.parametrize("shape", [(301, 299), (8, 4099), (17, 3, 9, 131), (67, 16, 33)])
def test_axpby_of_permuted_complex_numbers(shape, a, b, tasks):
    for order in itertools.permutations(range(len(shape))):
        x = noise(shape, "c16").transpose(order)
        x.flags.writeable = False
        padded = noise(tuple(extent + 2 for extent in x.shape), "c16")
        expected, inner = padded.copy(), (slice(1, -1),) * x.ndim
        expected[inner] = js.linalg.axpby(a, x.copy(), b, padded[inner].copy())
        np.testing.assert_allclose(expected[inner], a * x + b * padded[inner], atol=1e-14)
        js.linalg.axpby(a, x, b, padded[inner])
        assert_same(padded, expected)
    z = noise((200, 200), "c16")
    np.testing.assert_allclose(a * z.T + b * z, js.linalg.axpby(a, z.T, b, z), atol=1e-14)


def test_axpby_of_an_array_with_itself_and_of_integers():
    y = SQUARE.copy()
    assert_same(js.linalg.axpby(2, y, 4, y), 6 * SQUARE)
    x, y = random_bits((2, 90, 90), "u1")
    assert_same(js.linalg.axpby(3, x.T, 200, y.copy()), 3 * x.T + 200 * y)
