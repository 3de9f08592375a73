"""The kernels that stand in for NumPy's loops give NumPy's results."""

import copy
import pickle
import warnings

import numpy as np
import pytest
import scipy.special

import jitstride as js
from tests.support import assert_same, assert_same_bits, noise, random_bits, small_numbers


def outcome(operation, *operands):
    with warnings.catch_warnings(record=True) as caught, np.errstate(all="warn"):
        warnings.simplefilter("always")
        result = np.asarray(operation(*operands))
    return result, {str(warning.message) for warning in caught}


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("operation", [lambda a, b: a // b, lambda a, b: a % b], ids=["//", "%"])
def test_float_division_has_numpys_bits_and_warnings(dtype, operation, tasks):
    rng, size = np.random.default_rng(0), 20_000
    b = (rng.normal(size=size) * 10.0 ** rng.integers(-3, 3, size)).astype(dtype)
    multiples = b * rng.integers(-3000, 3000, size).astype(dtype)
    ordinary = [multiples, *(np.nextafter(multiples, end) for end in (-np.inf, np.inf))]
    ordinary += [(b * 1e-9).astype(dtype), -0.0 * b, noise(size, dtype) * 50]
    pairs = [(a, b) for a in ordinary] + [(multiples, 0.1), (7, b), (multiples, 0)]
    pairs.append((random_bits(size, dtype), random_bits(size, dtype, seed=1)))
    for pair in pairs:
        tensors = [js.from_numpy(x) if isinstance(x, np.ndarray) else x for x in pair]
        (ours, our_warnings), (theirs, their_warnings) = (
            outcome(operation, *operands) for operands in (tensors, pair)
        )
        assert_same_bits(ours, theirs)
        assert our_warnings == their_warnings


@pytest.mark.parametrize("dtype", ["i1", "u1"])
def test_shifts_of_bytes(dtype):
    a, counts = random_bits(5000, dtype), (np.arange(5000) % 8).astype(dtype)
    for b in counts, random_bits(5000, dtype, seed=1), 3, 9:
        assert_same((js.from_numpy(a) << b).numpy(), a << b)
        assert_same((js.from_numpy(a) >> b).numpy(), a >> b)


@pytest.mark.parametrize("dtype", ["f4", "f8", "c16", "i8", "u1"])
@pytest.mark.parametrize("extents", [(2, 2, 2), (3, 3, 3), (5, 7, 8), (8, 1, 5), (900, 3, 3)])
def test_batches_of_narrow_products(dtype, extents, tasks):
    m, k, n = extents
    a, b = small_numbers((4000 // m, m, k), dtype), small_numbers((4000 // m, n, k), dtype, 1).mT
    for left, right in (a, b), (a, b.copy()), (a[::-1], b[0]), (a[0], b):
        assert_same((js.from_numpy(left) @ js.from_numpy(right)).numpy(), left @ right)


def test_long_integer_products_and_squares_of_a_batch(tasks):
    a, b = small_numbers((150, 300), "i8"), small_numbers((300, 37), "i8", 1)
    assert_same((js.from_numpy(a) @ js.from_numpy(b)).numpy(), a @ b)
    x = js.from_numpy(small_numbers((20, 45, 45), "f4"))
    assert_same((x @ x.mT).numpy(), x.numpy() @ x.numpy().mT)


def test_the_edge_of_a_narrow_product_raises_no_flag():
    a = np.ones((1000, 3, 3))
    a[:, 0, 0] = np.inf
    with np.errstate(all="raise"):
        assert_same((js.from_numpy(a) @ js.ones(3, 3)).numpy()[:, 0], np.full((1000, 3), np.inf))


@pytest.mark.parametrize("width", [1, 3, 16, 37, 5000])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_softmax_of_rows(width, dtype, tasks):
    x = noise((20_000 // width, width), dtype) * 30 + 1000
    x[1, -1], x[2, 0] = np.nan, -np.inf
    with np.errstate(all="ignore"):
        expected = scipy.special.softmax(x.astype(float), 1)
    np.testing.assert_allclose(js.from_numpy(x).softmax(1), expected, rtol=1e-5, atol=1e-37)


@pytest.mark.parametrize("dtype", ["u1", "f4", "i8"])
def test_extremes_of_long_runs(dtype, tasks):
    x = small_numbers((40, 30_011), dtype)
    x[17, 5], x[30, 7] = 100, 100
    for special in (100, np.nan) if dtype == "f4" else (100,):
        x[25, 30_010] = special
        t = js.from_numpy(x)
        assert (t.argmax().item(), t.argmin().item()) == (x.argmax(), x.argmin())
        for dim in None, 1:
            assert_same(t.amax(dim).numpy(), np.asarray(x.max(dim)))
            assert_same(t.all(dim).numpy(), np.asarray(x.all(dim)))


@pytest.mark.parametrize("shape", [(600_000,), (200_000, 3), (700, 900)])
def test_of_repeated_positions_the_last_is_put(shape, tasks):
    rng, array = np.random.default_rng(0), np.zeros(shape)
    positions = rng.integers(-shape[0], shape[0], 40_000 if shape[0] > 700 else 600)
    t, source = js.tensor(array), noise((positions.size, *shape[1:]))
    for key, value in (positions, source), (positions[::2], source[0]):
        array[key] = t[key] = value
        assert_same(t.numpy(), array)
    positions[-1] = shape[0]
    with pytest.raises(IndexError):
        t[positions] = source + 1
    assert_same(t.numpy(), array)


def test_pairs_of_index_arrays(tasks):
    array, (rows, cols) = (
        noise((900, 700)),
        np.random.default_rng(0).integers(-700, 700, (2, 50_000)),
    )
    assert_same(js.from_numpy(array)[rows, cols].numpy(), array[rows, cols])
    cols[77] = 700
    with pytest.raises(IndexError):
        js.from_numpy(array)[rows, cols]


def test_copies_and_pickles_own_their_memory():
    t = js.arange(70_000).view(100, -1).T
    assert_same(t.T.reshape(-1).numpy(), np.arange(70_000))
    for other in (
        copy.copy(t),
        copy.deepcopy(t),
        *(pickle.loads(pickle.dumps(t, p)) for p in (2, 5)),
    ):
        assert other.stride() == t.stride() and not js.shares_memory(other, t)
        other += 1
        assert_same(other.numpy(), t.numpy() + 1)
