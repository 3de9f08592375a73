"""Our classes inside a user's compiled function."""

import sys

import numba
import numpy as np
import pytest
from numba.core.errors import TypingError

import jitstride as js
from support import assert_same, assert_same_bits, noise, random_entries, run_python, small_numbers


@numba.njit
def multiply(A, x):
    return A @ x


@numba.njit
def multiply_into(A, x, y):
    return A.mv(x, out=y)


@pytest.fixture(params=["csr", "coo"])
def build(request):
    return lambda data: getattr(data, request.param)()


def test_attributes():
    @numba.njit
    def doubled(A):
        A.values[:] *= 2
        return A.shape, A.nnz, A.indices

    data = random_entries((3, 4), 9)
    for matrix in data.both():
        shape, nnz, indices = doubled(matrix)
        assert (shape, nnz, indices.flags.writeable) == ((3, 4), 9, False)
        assert_same(indices, matrix.indices)
        assert_same(matrix.toarray(), 2 * data.dense())
    assert numba.njit(lambda A: A.indptr[-1])(data.csr()) == 9


def test_index_arrays_cannot_be_written():
    @numba.njit
    def corrupt(A):
        A.indices[0] = 99

    with pytest.raises(TypingError, match="readonly"):
        corrupt(random_entries((3, 4), 9).csr())


@pytest.mark.sweep
def test_products_have_the_bits_they_have_outside(build):
    data = random_entries((900, 800), 200_000, order="hub")._replace(values=noise(200_000))
    matrix, x = build(data), noise(1600)
    other_kinds = [x[::2], js.from_numpy(x[:800])] * isinstance(matrix, js.CSRTensor)
    for operand in x[:800], 1j * x[:800], *other_kinds:  # those are converted before any kernel
        assert_same_bits(multiply(matrix, operand), matrix @ operand)


@pytest.mark.slow
def test_out_may_be_strided_or_alias_x(build):
    data = random_entries((6, 6), 30)
    x, y = small_numbers(6), np.full(12, np.nan)
    expected = data.dense() @ x
    multiply_into(build(data), x, y[::-2])
    assert_same(y[::-2], expected)
    assert multiply_into(build(data), x, x) is x
    assert_same(x, expected)


@pytest.mark.sweep
def test_scaling(build):
    data, x, y = random_entries((6, 6), 30), small_numbers(6), np.ones(6, "c16")
    numba.njit(lambda A, x, y: A.mv(x, out=y, alpha=2, beta=1j))(build(data), x, y)
    assert_same(y, 2 * (data.dense() @ x) + 1j)


@pytest.mark.sweep
def test_shapes_and_types_are_checked(build):
    matrix, y = build(random_entries((3, 4), 9)), np.ones(3)
    with pytest.raises(ValueError, match="columns"):
        multiply_into(matrix, np.ones(3), y)
    with pytest.raises(ValueError, match="rows"):
        multiply_into(matrix, np.ones(4), y[:2])
    with pytest.raises(TypingError, match="cannot hold"):
        multiply_into(matrix, np.ones(4, "c16"), y)
    with pytest.raises(TypingError, match="1-D array"):
        multiply(matrix, np.ones((4, 2)))
    assert y.tolist() == [1, 1, 1]


@pytest.mark.sweep
def test_exact_duplicates_are_not_promoted_apart():
    matrix = js.CSRTensor([0, 2], [0, 0], [True, True], (1, 1))
    with pytest.raises(ValueError, match="coalesce"):
        multiply(matrix, np.ones(1))
    assert multiply(matrix.coalesce(), np.ones(1)).tolist() == [1]


def test_a_tensor_arrives_as_an_array():
    @numba.njit
    def shifted(a):
        a[0, 0] = 100
        return a + 1, a.sum(), a

    t = js.arange(6.0).view(2, 3).T[::-1]
    plus_one, total, same = shifted(t)
    assert t[0, 0].item() == 100 and total == 113 and js.shares_memory(same, t)
    assert_same(plus_one, t + 1)
    with pytest.raises(TypeError, match="byte-swapped"):
        shifted(js.from_numpy(np.frombuffer(bytes(8), ">f8")).view(1, 1))


TABLE = js.arange(6.0).view(2, 3).T


def test_a_global_tensor_is_a_constant_array():
    captured = TABLE[::-1]
    read = numba.njit(lambda i: TABLE[i, 1] + captured.T[0, i] + TABLE.sum())
    assert read(2) == 5 + 0 + 15
    with pytest.raises(numba.TypingError):
        numba.njit(lambda: TABLE.fill(0))()


def test_elementwise_sees_a_change_to_a_captured_tensor():
    table = js.tensor([1.0, 2.0])
    for expected in [2, 1], [4, 2]:
        assert js.elementwise(lambda i: table[i], [1, 0]).tolist() == expected
        table[...] = 2 * table


def test_calls_leak_no_references(build):
    matrix, x = build(random_entries((3, 4), 9)), js.ones(4)
    multiply(matrix, x)
    watched = matrix, matrix._values, matrix._pattern.cols, x, x._storage
    before = list(map(sys.getrefcount, watched))
    for _ in range(20):
        multiply(matrix, x)
    assert list(map(sys.getrefcount, watched)) == before


@pytest.mark.slow
@pytest.mark.parametrize("layer", ["default", "workqueue"])
def test_prange_and_cache(tmp_path, layer):
    script = """
        import numba, numpy as np, jitstride as js

        @numba.njit(parallel=True, cache=True, fastmath=True)
        def many(A, X):
            Y = np.empty_like(X)
            for i in numba.prange(len(X)):
                A.mv(X[i], out=Y[i])
                Y[i] += A @ X[i]
            return Y

        n = 40_000
        A = js.CSRTensor(np.arange(n + 1), np.arange(n)[::-1], np.ones(n), (n, n))
        X = np.random.default_rng(0).random((5, n))
        for matrix in (A, A.to_coo()):
            assert (many(matrix, X) == 2 * X[:, ::-1]).all()
        print(len(many.stats.cache_hits))
    """
    variables = {"NUMBA_THREADING_LAYER": layer, "NUMBA_NUM_THREADS": 3}
    assert [run_python(script, tmp_path, **variables) for _ in range(2)] == ["0\n", "2\n"]


@pytest.mark.slow
@pytest.mark.parametrize("layer", ["default", "workqueue"])
def test_an_error_on_any_thread_of_a_prange_loop_is_raised(tmp_path, layer):
    script = """
        import numba, numpy as np, jitstride as js

        @numba.njit(parallel=True)
        def many(A, X, lengths):
            for i in numba.prange(len(X)):
                A.mv(X[i, : lengths[i]], out=X[i])

        for wrong in (0, 59, slice(None), slice(0)):
            lengths = np.full(60, 2)
            lengths[wrong] = 1
            try:
                many(js.sparse.eye_array(2), np.ones((60, 2)), lengths)
                print("none")
            except (ValueError, SystemError) as error:
                print(str(error.__cause__ or error)[:6])
    """
    output = run_python(script, tmp_path, NUMBA_THREADING_LAYER=layer, NUMBA_NUM_THREADS=3)
    assert output == "x must\n" * 3 + "none\n"
