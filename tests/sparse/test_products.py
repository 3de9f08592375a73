import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jitstride as js
from jitstride._runtime.threads import forced_tasks
from support import (
    INDEX_DTYPES,
    LARGE_ORDERS,
    VALUE_DTYPES,
    Entries,
    assert_same,
    assert_same_bits,
    entries,
    guarded,
    noise,
    random_entries,
    small_numbers,
)

KINDS = {
    "csr": js.CSRTensor.from_dense,
    "coo": js.COOTensor.from_dense,
    "transposed": lambda dense: js.CSRTensor.from_dense(np.transpose(dense)).T,
    "adjoint": lambda dense: js.COOTensor.from_dense(np.conj(dense).T).H,
    "optimized": lambda dense: js.CSRTensor.from_dense(dense).optimize(),
}


@pytest.fixture(params=KINDS)
def sparse(request):
    return KINDS[request.param]


@pytest.fixture
def M(sparse):
    return sparse([[1.0, 2.0], [3.0, 4.0]])


def test_out_is_not_read_when_beta_is_zero(M):
    assert M.mv([1.0, 1.0], out=js.full(2, np.nan)).tolist() == [3, 7]
    assert M.mv([1.0, 1.0], out=np.full(2, np.nan), alpha=2).tolist() == [6, 14]


def test_out_may_alias_x(M):
    for x in (np.ones(2), js.ones(2)):
        assert M.mv(x, out=x) is x and x.tolist() == [3, 7]
    both = np.ones(3)
    assert M.mv(both[:2], out=both[1:], beta=1).tolist() == [4, 8]


def test_out_may_alias_the_values():
    matrix = js.CSRTensor([0, 1, 2], [1, 0], [2.0, 3.0], (2, 2))
    assert matrix.T.mv(np.array([1.0, 10.0]), out=matrix.values).tolist() == [30, 2]
    for wrap in (np.asarray, lambda a: np.asarray(memoryview(a))):
        values = np.array([2.0, 3.0])
        matrix = js.CSRTensor([0, 1, 2], [1, 0], wrap(values), (2, 2), copy=False)
        assert matrix.T.mv(np.array([1.0, 10.0]), out=values).tolist() == [30, 2]


def test_absent_entries_are_skipped_and_stored_zeros_are_not(sparse):
    assert (sparse([[2.0, 0.0]]) @ [1, np.nan]).tolist() == [2]
    stored = js.CSRTensor([0, 2], [0, 1], [2.0, 0.0], (1, 2))
    for matrix in (stored, stored.to_coo(), stored.optimize(), stored.T.to_csr().T):
        assert np.isnan(matrix @ [1, np.inf]).all()


def test_real_matrix_times_complex_vector(M):
    assert (M @ [1j, 1j]).tolist() == [3j, 7j]
    with pytest.raises(TypeError, match="cannot hold a complex128"):
        M.mv([1j, 1j], out=np.zeros(2))


def test_extents_of_zero(sparse):
    assert_same(sparse(np.ones((3, 0))) @ np.ones(0), np.zeros(3))
    assert_same(sparse(np.ones((0, 3))) @ np.ones((3, 2)), np.zeros((0, 2)))
    assert_same(sparse(np.ones((2, 3))) @ np.ones((3, 0)), np.zeros((2, 0)))


def test_result_type_follows_the_operand(M):
    assert isinstance(M @ js.ones(2), js.Tensor) and isinstance(js.ones(2) @ M, js.Tensor)
    assert type(M @ [1, 1]) is type(np.ones(2) @ M) is type([1, 1] @ M) is np.ndarray
    assert M.mv(js.ones(2, 1)).shape == (2, 1)


class OnlyDlpack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_awkward_operands(M):
    x = np.array([1.0, 10.0])
    for operand in (
        x[::-1].copy()[::-1],
        np.frombuffer(x.tobytes()),
        np.frombuffer(x.astype(">f8").tobytes(), ">f8"),
        np.frombuffer(b"\0" + x.tobytes(), offset=1),
        OnlyDlpack(x),
    ):
        assert (M @ operand).tolist() == [21, 43]
    for out in (
        np.ones(4)[::-2],
        np.ones(2, ">f8"),
        np.ones(2, "f4"),
        np.ones(17, "u1")[1:].view("f8"),
    ):
        out[:] = 1
        assert M.mv(x, out=out, beta=-1).tolist() == [20, 42]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda M, out: M.mv(np.ones(3), out=out), ValueError, r"shape \(3,\): expected \(2,\)"),
        (lambda M, out: M.mv(np.ones((2, 2)), out=out), ValueError, "use mm"),
        (lambda M, out: M.mm(np.ones(2), out=out), ValueError, "use mv"),
        (lambda M, out: M.mv(np.ones(2), out=out[:1]), ValueError, "out has shape"),
        (lambda M, out: M.mv(np.ones(2), out=np.frombuffer(bytes(16))), ValueError, "read-only"),
        (lambda M, out: M.mv(np.ones(2), out=js.ones(1).expand(2)), ValueError, "overlap"),
        (lambda M, out: M.mv(np.ones(2), beta=1), ValueError, "`out` must be given"),
        (lambda M, out: M.mv(np.ones(2), out=out, alpha=1j), TypeError, "cannot hold"),
        (lambda M, out: M.mv(np.ones(2), out=out, beta="1"), TypeError, "beta must be a number"),
        (lambda M, out: M.mv(np.ones(2), out=[0, 0]), TypeError, "out must be an array"),
        (lambda M, out: M.mv(np.ma.ones(2), out=out), TypeError, "masked"),
        (lambda M, out: M.mv(["a", "b"], out=out), TypeError, "dtype"),
        (lambda M, out: M @ 2.0, ValueError, "cannot multiply"),
        (lambda M, out: np.ones(3) @ M, ValueError, "cannot multiply"),
    ],
)
def test_a_failed_call_says_why_and_leaves_out(M, call, error, message):
    out = np.full(2, 5.0)
    with pytest.raises(error, match=message):
        call(M, out)
    assert out.tolist() == [5, 5]


@pytest.mark.parametrize(
    ("alpha", "beta"), [(1, 1), (-2, 0), (0.5, 3), (1j, 2 - 1j), (np.float32(2), 0.0)]
)
@pytest.mark.parametrize("columns", [(), (3,)])
def test_scaling(sparse, alpha, beta, columns):
    dense, x, out = (small_numbers(s, "c16", 1) for s in ((5, 4), (4, *columns), (5, *columns)))
    expected = alpha * (dense @ x) + beta * out
    matrix = sparse(dense)
    assert_same((matrix.mm if columns else matrix.mv)(x, out=out, alpha=alpha, beta=beta), expected)


def test_scaling_promotes_as_numpy():
    matrix = js.CSRTensor.from_dense(np.int8([[100, 100]]))
    assert_same(matrix.mv(np.int8([1, 1]), alpha=0.5), [-28.0])
    assert_same(matrix.mv(np.int8([1, 0]), out=np.int8([9]), alpha=2, beta=-1), np.int8([-65]))
    flags = js.CSRTensor.from_dense([[True], [False]])
    assert_same(flags.mv([True], out=np.array([True, True]), beta=1), [True, True])


def check_products(data, x_dtype):
    dense, (rows, cols) = data.dense(), data.shape
    x, y = small_numbers(cols, x_dtype, 1), small_numbers(rows, x_dtype, 2)
    for matrix in data.both():
        assert_same(matrix @ x, dense @ x)
        assert_same(y @ matrix, y @ dense)


@pytest.mark.parametrize("dtype", VALUE_DTYPES)
@given(data=entries())
@pytest.mark.sweep
def test_every_value_dtype(dtype, data):
    check_products(data._replace(values=small_numbers(data.values.size, dtype)), dtype)


@pytest.mark.parametrize("pair", ["? f8", "u1 i1", "f2 f4", "i4 f4", "f4 c16", "c8 f8", "i1 f2"])
@given(data=entries())
@pytest.mark.sweep
def test_promotion(pair, data):
    dtype, x_dtype = pair.split()
    values = small_numbers(data.values.size, dtype)
    check_products(data._replace(values=values * 80 if dtype == "u1" else values), x_dtype)


@pytest.mark.parametrize("index_dtype", INDEX_DTYPES)
@given(data=entries())
def test_every_index_dtype(index_dtype, tasks, data):
    check_products(
        data._replace(rows=data.rows.astype(index_dtype), cols=data.cols.astype(index_dtype)), "f8"
    )


def test_float16_accumulates_in_float32(sparse):
    assert_same(sparse(np.ones((1, 4096), "f2")) @ np.ones(4096, "f2"), np.float16([4096]))


@given(data=entries(), special=st.sampled_from([np.nan, np.inf, -np.inf]), at=st.integers(0, 40))
def test_nan_and_infinity_spread_as_in_scipy(tasks, data, special, at):
    x, y = (small_numbers(extent) for extent in data.shape[::-1])
    x[at::7], y[at::7], data.values[at::50] = special, special, special
    theirs = data.scipy()
    for matrix in (data.coo().to_csr(), data.coo().coalesce()):
        assert_same(matrix @ x, theirs @ x)
        assert_same(matrix.T @ y, theirs.T @ y)


@pytest.mark.parametrize(
    ("dtype", "x_dtype", "width"),
    [
        *(("f8", "f8", width) for width in (1, 2, 3, 8, 13, 70)),
        *(("f8", "c16", 3), ("c8", "c8", 5), ("?", "?", 5), ("i1", "i1", 5), ("f2", "f2", 5)),
    ],
)
@pytest.mark.sweep
def test_blocks(dtype, x_dtype, width):
    data = random_entries((70, 50), 900, dtype)
    dense, x, y = (
        data.dense(),
        small_numbers((50, width), x_dtype),
        small_numbers((width, 70), x_dtype),
    )
    for matrix in data.both():
        for count in (1, 3) if x_dtype == "f8" else (1,):
            out, check_guards = guarded((70, width), x_dtype)
            with forced_tasks(count):
                assert_same(matrix.mm(np.asfortranarray(x), out=out), dense @ x)
                assert_same(y @ matrix, y @ dense)
            check_guards()


def test_scipy_style_methods(sparse):
    dense, x, y = (small_numbers(shape, "c16") for shape in ((3, 4), (4, 2), (3, 2)))
    matrix = sparse(dense)
    assert_same(matrix.matvec(x[:, 0]), dense @ x[:, 0])
    assert_same(matrix.matmat(x), dense @ x)
    assert_same(matrix.rmatvec(y[:, 0]), dense.conj().T @ y[:, 0])
    assert_same(matrix.rmatmat(y), dense.conj().T @ y)


def test_transposed_views():
    data = random_entries((4, 6), 30, "c16")
    dense = data.dense()
    for matrix in data.both():
        assert matrix.T.T is matrix and matrix.H.H is matrix
        views = (matrix.T, dense.T), (matrix.H, dense.T.conj()), (matrix.H.T, dense.conj())
        for view, expected in views:
            assert (view.shape, view.dtype) == (expected.shape, expected.dtype)
            x = small_numbers(view.shape[1], "c16")
            for result in (view.toarray(), view.to_dense(), view.to_csr().toarray()):
                assert_same(result, expected)
            assert_same(view @ x, expected @ x)
            assert_same(view.optimize() @ x, expected @ x)


@pytest.mark.parametrize("order", LARGE_ORDERS)
def test_large_products_match_scipy_with_the_same_bits_for_any_split(order):
    data = random_entries((5000, 4000), 300_000, order=order)._replace(values=noise(300_000))
    theirs, x, y = data.scipy(), noise(4000), noise((5000, 2))
    for matrix in data.both():
        results = []
        for count in (1, 2, 3, 7, 64):
            out, check_guards = guarded(5000, "f8")
            with forced_tasks(count):
                results.append([matrix.mv(x, out=out), matrix.T @ y[:, 0], matrix.T @ y])
            check_guards()
        for which, expected in enumerate([theirs @ x, theirs.T @ y[:, 0], theirs.T @ y]):
            np.testing.assert_allclose(results[0][which], expected, rtol=0, atol=1e-9)
            for result in results[1:]:
                assert_same_bits(result[which], results[0][which])


@pytest.mark.parametrize("height", [300, 400_000])
def test_outputs_too_long_for_the_cache(height, tasks):
    data = random_entries((height, 100_000), 250_000)
    for matrix in data.both():
        for y in (small_numbers(height), small_numbers((height, 2))):
            assert_same(matrix.T @ y, data.scipy().T @ y)


def test_int16_offsets_near_their_limit(tasks):
    count = 2**15 - 1
    zeros = np.zeros(count, "i2")
    for matrix in Entries(
        zeros, np.arange(count, dtype="i2"), np.ones(count), (2, count + 9)
    ).both():
        assert (matrix @ np.ones(count + 9)).tolist() == [count, 0]
        assert (np.ones(2) @ matrix).sum() == count


@pytest.mark.parametrize("dtype", ["f8", "f4", "c16"])
@pytest.mark.parametrize("count", [3, 400, 30_000])
def test_a_short_row_ignores_the_infinities_of_the_next(dtype, count, tasks):
    """The last vector of a row is read from the next row too, and masked."""
    data = random_entries((count // 3, 50), count, dtype)
    matrix, x = data.coo().to_csr(), small_numbers(50, dtype)
    if dtype != "c16":
        x[::9], matrix.values[::11] = np.inf, np.nan
    with np.errstate(invalid="ignore"):
        expected = matrix.to_scipy() @ x
    assert_same(matrix @ x, expected)
    assert_same(matrix.mv(x, out=np.ones_like(expected), beta=1), expected + 1)


@pytest.mark.parametrize("empty_rows", [0, 1000])
def test_a_matrix_too_large_for_the_cache(empty_rows, tasks):
    rows = np.repeat(np.arange(400_000), np.arange(400_000) * 7 % 17) + empty_rows
    cols = (rows + np.arange(rows.size) % 17 * 5000) % 400_000
    data = Entries(rows, cols, small_numbers(rows.size), (400_000 + 2 * empty_rows, 400_000))
    matrix, (y, x) = data.coo().to_csr(), map(small_numbers, data.shape)
    assert_same(matrix @ x, data.scipy() @ x)
    assert_same(matrix.T @ y, data.scipy().T @ y)


@pytest.mark.parametrize("width", [1, 2, 3, 5, 8, 9, 17, 33, 64, 65, 97, 130])
@pytest.mark.parametrize("order", LARGE_ORDERS)
def test_scattered_blocks_of_every_width(width, order):
    data = random_entries((900, 800), 70_000, order=order)
    x, y = small_numbers((800, width)), small_numbers((900, width))
    products = (data.coo(), x, data.scipy() @ x), (data.csr().T, y, data.scipy().T @ y)
    for count in 1, 7:
        for matrix, block, expected in products:
            out, check_guards = guarded(expected.shape, "f8")
            with forced_tasks(count):
                assert_same(matrix.mm(block, out=out), expected)
            check_guards()
