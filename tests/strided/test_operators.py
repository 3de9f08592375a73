"""Operators, pointwise methods and picking: NumPy's values in PyTorch's layouts."""

import numpy as np
import pytest

import jitstride as js
from support import (
    VALUE_DTYPES,
    assert_same,
    assert_same_bits,
    generators,
    noise,
    random_bits,
    random_shape,
    random_view,
)

M = js.arange(4.0).view(2, 2)
SYMBOLS = "+ - * / // % ** < >= == != & | ^ <<"
UNARY = {
    "abs": np.abs,
    "exp": np.exp,
    "log": np.log,
    "sqrt": np.sqrt,
    "tanh": np.tanh,
    "__neg__": np.negative,
    "__invert__": np.invert,
}
COMMON = ["f4", "f8", "i8", "?"]
DTYPES = [COMMON, pytest.param([*VALUE_DTYPES, ">f4", ">i2"], marks=pytest.mark.slow)]


def outcome(call, *operands):
    try:
        with np.errstate(all="ignore"):
            return call(*operands)
    except (TypeError, ValueError, OverflowError) as error:
        return type(error)


def assert_agree(ours, expected):
    if isinstance(expected, type):
        assert ours is expected
    else:
        assert type(ours) is js.Tensor
        assert_same(ours, expected)


def assert_numpys(ours, call, *operands):
    """With AVX-512, NumPy's own last bits of `exp`, `log` and `**` depend on the layout."""
    try:
        assert_agree(ours, outcome(call, *operands))
    except AssertionError:
        dense = [x.copy() if isinstance(x, np.ndarray) else x for x in operands]
        assert_agree(ours, outcome(call, *dense))


def part_of(rng, shape):
    return tuple(n if rng.random() < 0.8 else 1 for n in shape)[rng.choice([0, 0, 0, 1]) :]


def as_tensor(x):
    return js.from_numpy(x) if isinstance(x, np.ndarray) else x


@pytest.mark.parametrize("dtypes", DTYPES)
def test_operators_give_numpys_values(dtypes):
    for rng in generators(40):
        shape = random_shape(rng, rng.choice([30, 50_000, 300_000]))
        x = random_view(rng, shape, rng.choice(dtypes))
        y = random_view(rng, part_of(rng, shape), rng.choice(dtypes))
        y = [y, y, y, 2, -1, 0.5, 300, True, np.float32(3)][rng.integers(9)]
        for symbol in rng.choice(SYMBOLS.split(), 5):
            call, t, u = eval(f"lambda a, b: a {symbol} b"), js.from_numpy(x), as_tensor(y)
            assert_numpys(outcome(call, t, u), call, x, y)
            assert_numpys(outcome(call, y, t), call, y, x)
            if symbol not in ("<", ">=", "==", "!="):
                exec(f"def update(a, b): a {symbol}= b; return a", names := {})
                ours = outcome(update := names["update"], t.clone(), u)
                assert_numpys(ours, lambda a, b, update=update: update(a.copy(), b), x, y)


@pytest.mark.parametrize("dtypes", DTYPES)
def test_pointwise_methods_give_numpys_values(dtypes):
    for rng in generators(25):
        shape = random_shape(rng, rng.choice([30, 50_000, 300_000]))
        x, mask = (
            random_view(rng, shape, rng.choice(dtypes)),
            random_view(rng, part_of(rng, shape), "?"),
        )
        y, t = random_view(rng, part_of(rng, shape), x.dtype), js.from_numpy(x)
        for name, ufunc in UNARY.items():
            assert_numpys(outcome(getattr(t, name)), ufunc, x)
        for bounds in (0, None), (None, 1.5), (0, 2), (y, 1), (2, 1):
            assert_agree(outcome(t.clamp, *bounds), outcome(np.clip, x, *bounds))
        assert_agree(js.where(mask, t, y), np.where(mask, x, y))
        assert_agree(js.where(y, 1.5, t), np.where(y, 1.5, x))
        assert_agree(t.masked_fill(mask, 1), np.where(mask, np.ones((), x.dtype), x))


def test_results_lie_as_pytorchs_do():
    torch = pytest.importorskip("torch")
    calls = (
        lambda a, b: a + b,
        lambda a, b: 2 * a,
        lambda a, b: b < a,
        lambda a, b: a.exp(),
        lambda a, b: a.clamp(0, 1),
        lambda a, b: a.softmax(0),
        lambda a, b: a.masked_fill(b > 0, 1),
        lambda a, b: a.pow(2),
        lambda a, b: a.max(b),
    )
    for rng in generators(60):
        shape = random_shape(rng, rng.choice([60, 50_000]))
        arrays = [random_view(rng, own, steps=(1, 2)) for own in (shape, part_of(rng, shape))]
        for call in calls:
            ours, theirs = (call(*map(T.from_numpy, arrays)) for T in (js, torch))
            np.testing.assert_allclose(ours.numpy(), theirs.numpy(), 1e-11, strict=True)
            if 1 not in shape:
                assert ours.stride() == theirs.stride()


def test_a_result_goes_on_being_a_tensor():
    assert (M * 1).transpose(0, 1).tolist() == [[0, 2], [1, 3]]
    assert (M @ M).transpose(-2, -1).tolist() == [[2, 6], [3, 11]]
    assert not (M.T * 2).is_contiguous()
    with pytest.raises(RuntimeError):
        (M.T * 2).view(-1)
    a = np.ones((2, 2))
    results = [
        a + M,
        a @ M,
        a < M,
        np.float32(2) * M,
        [1, 2] - M,
        M[0, 0] + 1,
        *divmod(M, 2),
        M == "text",
    ]
    results += (
        M[[1]],
        M[M > 1],
        M[[0, 1], [1, 0]],
        M[True],
        js.elementwise(lambda x, y: x + y, a, M),
    )
    assert {type(result) for result in results} == {js.Tensor}
    assert {type(x) for x in (np.add(a, M), np.exp(M), np.matmul(M, M), np.sum(M, 0))} == {
        np.ndarray
    }
    a += M
    assert type(a) is np.ndarray and a.tolist() == [[1, 2], [3, 4]]
    assert js.elementwise(lambda x: x, M.T).stride() == (1, 2)
    assert (round(M.mean()), round(M.var(), 2), f"{M.sum():.2f} {M.sum()}") == (2, 1.67, "6.00 6.0")


def test_changing_an_exported_ndarray_leaves_the_tensor_alone():
    t = M * 1
    t.numpy().resize(4)
    t.numpy().flags.writeable = False
    t += 1
    assert (t * 1).tolist() == [[1, 2], [3, 4]]


def test_large_operations_warn_and_raise_as_numpys_do():
    t = js.zeros(400, 400).T[::2]
    with pytest.warns(RuntimeWarning, match="divide by zero encountered in log"):
        t.log()
    with np.errstate(invalid="raise"), pytest.raises(FloatingPointError):
        t / t
    with pytest.raises(ValueError, match="negative integer powers"):
        t.long() ** (t.long() - 1)
    with pytest.raises(ValueError, match="do not broadcast"):
        t + t.T
    with pytest.raises(MemoryError):
        js.zeros(1).expand(2**25, 2**25) + 1


def test_spellings():
    assert [t.dtype for t in (M.half(), M.float(), M.long(), M > 0)] == [
        js.float16,
        js.float32,
        js.int64,
        js.bool,
    ]
    assert M.double() is M and js.ones_like(M.T, js.int8).stride() == (1, 2)
    x = js.zeros(2, 3, 4)
    assert js.permute(x, (2, 0, 1)).shape == js.transpose(x, (2, 0, 1)).shape == (4, 2, 3)
    assert js.transpose(x, 0, 1).shape == (3, 2, 4) and js.reshape(x, (-1, 6)).shape == (4, 6)


@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "f8", "c16", "V3"])
def test_picking_from_random_views(dtype, tasks):
    for rng in generators(12):
        x = random_view(rng, random_shape(rng, rng.choice([40, 50_000])), dtype, random_bits)
        t, dim = js.from_numpy(x), int(rng.integers(x.ndim))
        extent, before = x.shape[dim], (slice(None),) * dim
        index = rng.integers(
            0, extent, rng.choice([0, 1, extent, 2 * extent]), rng.choice(["i4", "i8"])
        )
        assert_same_bits(t.index_select(dim, index[::-1]), x.take(index[::-1], dim))
        shape = [rng.integers(1, n + 1) if d != dim else n + 2 for d, n in enumerate(x.shape)]
        index = random_view(rng, shape, int, lambda s, *_: rng.integers(0, extent, s))  # noqa: B023
        corner = x[tuple(slice(None if d == dim else n) for d, n in enumerate(shape))]
        assert_same_bits(t.gather(dim, index), np.take_along_axis(corner, index, dim))
        mask, pairs = (
            rng.random(x.shape[dim : dim + 2]) < 0.4,
            rng.integers(-extent, extent, (3, 2)),
        )
        after = (slice(None, None, -1),) * (x.ndim - dim - 1)
        for key in (
            (*before, mask),
            (None, *before, pairs),
            (..., pairs.tolist(), *after, None),
            (..., mask, *after[1:]),
        ):
            assert t[key].is_contiguous()
            assert_same_bits(t[key], x[key])


@pytest.mark.parametrize("size", [3, 100_000])
def test_every_index_is_checked(size):
    t, index = js.from_numpy(noise((size, 2))), np.zeros(size, int)
    for bad in -1, size, 2**62:
        index[-1] = bad
        for call in (
            lambda: t.index_select(0, index),
            lambda: t.gather(0, index[:, None]),
            lambda: t[:, :0].index_select(0, index),
        ):
            with pytest.raises(IndexError, match=rf"index {bad}, at \[{size - 1}.* extent {size}"):
                call()
    for key in index, np.array([-size - 1]), np.ones(size + 1, bool), (..., [0], ...):
        with pytest.raises(IndexError):
            t[key]
    with pytest.raises(TypeError, match="expected integers"):
        t.gather(0, [[0.0]])
    with pytest.raises(RuntimeError, match="none larger except dimension 0"):
        t.gather(0, [[0, 0, 0]])
    with pytest.raises(IndexError, match="expected a vector"):
        t.index_select(0, [[0]])


def test_a_uint8_index_that_fits_as_a_mask_is_refused():
    x, fits = js.arange(12).view(3, 4), js.tensor([1, 0, 1], "u1")
    for key in fits, (fits, 0), (..., js.ones(4, dtype="u1")), (None, fits), x.to("u1"), fits[0]:
        with pytest.raises(IndexError, match=r"index != 0.*index\.long"):
            x[key]
        with pytest.raises(IndexError, match="ambiguous"):
            x[key] = 0
    assert x[fits[:2], 0].tolist() == [4, 0] and x[:, fits].shape == (3, 3)
    assert x[fits.numpy(), 0].tolist() == x[fits.long(), 0].tolist() == [4, 0, 4]


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        *(("u1", value) for value in (300, np.int64(300), js.tensor(300), -1.0, np.nan, 1j)),
        *(("f2", value) for value in (-1e9, np.float32(1e5), 10**6)),
        *(("i8", 2**63), ("f4", 1e39), ("c8", 1e39j), ("f8", 1j)),
    ],
)
def test_a_fill_value_must_fit(dtype, value):
    x = js.zeros(3, dtype=dtype)
    for call in (
        (lambda: x.masked_fill(x == 0, value)),
        (lambda: x.fill_(value)),
        (lambda: js.full(3, value, dtype)),
    ):
        with pytest.raises(RuntimeError, match="without overflow"):
            call()
    assert not x.any()


def test_fill_values_that_fit():
    for dtype, value, stored in (
        ("u1", js.tensor(255), 255),
        ("i1", -2.7, -2),
        ("f2", -np.inf, -np.inf),
        ("?", 7, True),
    ):
        assert js.zeros(2, dtype=dtype).masked_fill([True, False], value).tolist() == [stored, 0]
