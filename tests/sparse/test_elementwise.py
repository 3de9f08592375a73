"""Operators, ufuncs and comparisons: their rules, their dtypes and their errors."""

import operator
import pickle

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.special

import jitstride as js
from support import assert_same, assert_same_bits, forms, noise, random_entries

DENSE = np.array([[1, 0], [-2, 3]])
COMPARISONS = [operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne]


@pytest.fixture(params=range(4), ids=["csr", "coo", "csr.T", "coo.T"])
def A(request):
    kind = (js.CSRTensor, js.COOTensor)[request.param % 2]
    return kind.from_dense(DENSE) if request.param < 2 else kind.from_dense(DENSE.T).T


def test_comparisons_with_scalars(A):
    assert ((A > 1).nnz, (A != 0).nnz, (np.int64(1) < A).nnz) == (1, 3, 1)
    assert (A > 1).dtype == bool and np.sum(A != 0) == 3
    for dense_result in (lambda: A < 1, lambda: A == 0, lambda: np.nan != A, lambda: A >= 0):
        with pytest.raises(ValueError, match="true for absent entries"):
            dense_result()


@pytest.mark.parametrize(
    ("values", "numbers"),
    [
        (np.float32([0.1, np.nan, -np.inf, 0]), [0.1, np.float64(0.1), -1e300, np.nan, 0]),
        (np.int64([2**63 - 1, 2**63 - 2, -1, 0]), [2**63 - 2, 2**63, -(2**70), 0]),
        (np.array([1 + 1j, 1 - 1j, complex(2, np.nan), -1j]), [1 + 0j, -1j, 0j]),
        (np.array([True, False]), [True, 0, 2]),
    ],
)
@pytest.mark.sweep
def test_comparisons_are_numpys(values, numbers):
    A = js.CSRTensor([0, values.size], np.arange(values.size, dtype="i4"), values, (1, 9))
    for comparison in COMPARISONS if values.dtype == "f4" else (operator.gt, operator.ne):
        for number in numbers:
            with np.errstate(all="ignore"):
                expected = comparison(A.toarray(), number)
            if not expected[0, -1]:
                assert_same(comparison(A, number).toarray(), expected)
                assert comparison(A, number).nnz == expected.sum()


def test_comparisons_of_matrices(A):
    with_zero = js.COOTensor([[0, 1], [1, 1], [0, 0], [1, 0], [1, 1]], [0.0, 1, 1, -2, 2], (2, 2))
    for same in (A.to_coo(), with_zero, A.optimize(), sp.csc_array(DENSE), A.T.T):
        assert operator.eq(A, same) is True and operator.ne(A, same) is False
    for different in (A.T, A[:1], 2 * A, A * np.nan, None, "A"):
        assert (different == A, different != A) == (False, True)
    symmetric = A + A.T
    assert (symmetric != symmetric.T) is False and symmetric.optimize() == symmetric.optimize().T
    assert len({A, A.copy(), A}) == 2
    with pytest.raises(TypeError, match="no order"):
        operator.lt(A, A)


def test_matrices_too_tall_for_csr():
    tall = js.COOTensor([[2**50, 1], [3, 0], [3, 0]], [2.0, 1, -1], (2**60, 2))
    assert tall == tall.copy().eliminate_zeros() != tall + tall and (tall - tall).nnz == 2
    assert (tall[2**50, 1], tall.T[0, 3], tall.trace(1 - 2**50)) == (2, 0, 2)
    assert js.sparse.tril(tall, -4, "coo").indices.tolist() == [[2**50, 1]]
    assert tall.max(0).tolist() == [[0, 2]]


def test_comparisons_with_dense_arrays(A):
    assert_same(np.eye(2) == A, np.eye(2) == DENSE)
    assert_same(np.eye(2) < A, np.eye(2) < DENSE)
    assert_same(A >= [1, 0], DENSE >= [1, 0])
    assert isinstance(js.ones(2) != A, js.Tensor)


def test_a_sum_starts_from_the_integer_zero(A):
    total = 0
    total += A
    assert total is not A
    total += A
    assert total == sum([A, A]) == 2 * A and 0 - A == -A
    for dense in (0.0 + A, A + 0, False + A):
        assert type(dense) is np.ndarray


def test_the_product_of_elements_skips_absent_ones(A):
    left, right = (js.CSRTensor.from_dense([row]) for row in ([0, np.inf], [np.nan, 0]))
    assert left.multiply(right).nnz == 0
    for part in (DENSE[:1], DENSE[:, 1:]):
        product = js.COOTensor.from_dense(part) * A
        assert_same(product.toarray(), DENSE * part)
        assert product.nnz == np.count_nonzero(DENSE * part)
    with pytest.raises(ValueError, match="element by element"):
        A * js.sparse.eye_array(3)


def test_scipy_operands(A):
    theirs = sp.csr_array(DENSE.T)
    for name in ("add", "sub", "mul", "matmul"):
        operation = getattr(operator, name)
        assert_same(operation(A, theirs).toarray(), operation(DENSE, DENSE.T))
    assert theirs - A == A.T - A and A.mm(theirs, alpha=2) == 2 * A @ A.T
    assert A.multiply(sp.csr_matrix(DENSE)) == A**2
    with pytest.raises(TypeError, match="matrix product for a csr_matrix"):
        A * sp.csr_matrix(DENSE)
    for theirs_first in (lambda: theirs @ A, lambda: theirs * A, lambda: sp.vstack([A, A])):
        with pytest.raises(TypeError, match="to_scipy"):
            theirs_first()
    for kind in (js.CSRTensor, js.COOTensor):
        with pytest.raises(TypeError, match="from_scipy"):
            kind(theirs)


def test_ufuncs_that_keep_zero(A):
    assert_same(np.expm1(A).toarray(), np.expm1(DENSE))
    assert_same(np.isnan(A).toarray(), np.isnan(DENSE))
    assert np.float64(2) * A == np.full(2, 2) * A == 2 * A
    for wrong in (np.exp, np.cos, np.modf, np.add.reduce, lambda A: np.maximum(A, 0)):
        with pytest.raises(TypeError, match="map_values"):
            wrong(A)
    for exponent in (0, -1, 1j, np.nan):
        with pytest.raises(ValueError, match="positive"):
            A.power(exponent)


@pytest.mark.parametrize("dtype", ["f2", "f8", "c8", "i1"])
def test_numpys_loops_give_numpys_bits(dtype):
    values = (20 * noise(5000, "c16" if dtype == "c8" else "f8")).astype(dtype)
    A = js.CSRTensor([0, 5000], np.arange(5000, dtype="i4"), values, (1, 5000))
    with np.errstate(all="ignore"):
        for function in (np.tanh, np.absolute, scipy.special.erf, lambda v: v / 3, lambda v: v**3):
            assert_same_bits(function(A).values, function(values))
    assert_same_bits(A.astype("c16").values, values.astype("c16"))
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        A / 0


def test_results_do_not_overflow_narrow_operands():
    a, b = (js.CSRTensor.from_dense(m) for m in (np.uint8([[200, 0, 1]]), np.int8([[0, -128, 1]])))
    assert_same((a - b).toarray(), np.int16([[200, 128, 0]]))
    with pytest.raises(OverflowError):
        a * 300


def test_mindspores_names(A):
    assert A.mv(dense_vector=[1, 2]).tolist() == [1, 4]
    assert_same(A.mm(matrix=DENSE), DENSE @ DENSE)
    assert A.mm(A) == A @ A == A.dot(A)
    alpha = np.array([[2], [3]])
    assert_same(A.tocsr().add(A.T, alpha, [1, 10]).toarray(), alpha * DENSE + [1, 10] * DENSE.T)
    with pytest.raises(TypeError, match="either x or dense_vector"):
        A.mv([1, 2], dense_vector=[1, 2])


def test_softmax(tasks):
    data = random_entries((40, 30), 200)
    scores = np.where(data.coo().with_values(np.ones(200)).toarray(), data.dense() * 500, -np.inf)
    with np.errstate(all="ignore"):
        expected = np.nan_to_num(scipy.special.softmax(scores, axis=1))
    for matrix in forms(data):
        np.testing.assert_allclose((500 * matrix).softmax().toarray(), expected, rtol=1e-13)
    with pytest.raises(TypeError, match="real values"):
        (1j * data.csr()).softmax()


def test_scipys_spellings(A):
    own = A.copy()
    own.data *= 2
    assert own == 2 * A and A.transpose() == A.T and A.dot(2) == own
    coo = A.tocoo(copy=True)
    assert coo is not A and sorted(zip(coo.row, coo.col, strict=True)) == [(0, 0), (1, 0), (1, 1)]
    assert (A * (1 + 2j)).imag == own and (A * (1 + 2j)).real == A and not A.imag.values.any()


def test_setdiag(A):
    A.setdiag([7, 8])
    A.setdiag(9, -1)
    assert A.toarray().tolist() == [[7, 0], [9, 8]]
    with pytest.raises(ValueError, match="values has shape"):
        A.setdiag([1, 2, 3])
    A.setdiag(1, 1)
    assert A.toarray().tolist() == [[7, 1], [9, 8]]
    repeated = js.COOTensor([[1, 1], [0, 0], [1, 1]], [1, 2, 3], (2, 2))
    repeated.setdiag([5, 6])
    assert repeated.diagonal().tolist() == [5, 6]


def test_conjugate_views_are_full_matrices():
    dense = np.array([[1j, 0, 2], [3, 4 - 1j, 0]])
    A = js.CSRTensor.from_dense(dense)
    for view, expected in ((A.H, dense.conj().T), (A.H.T, dense.conj()), (A.T, dense.T)):
        assert (view.nnz, view.ndim, view[1, 1]) == (4, 2, expected[1, 1])
        for ours in (view.copy(), view.to_scipy(), view[:], view.coalesce(), (view + view) / 2):
            assert_same(ours.toarray(), expected)
        assert_same(view.sum(0, False), expected.sum(0))
        assert pickle.loads(pickle.dumps(2 * view)) == 2 * view
    A.H.setdiag(5j)
    assert A.diagonal().tolist() == [-5j, -5j]
    with pytest.raises(ValueError, match="read-only"):
        A.H.values[0] = 1


def test_an_ellipsis_stands_for_the_right_axes():
    dense = np.arange(12).reshape(2, 3, 2)
    A = js.CSRTensor.from_dense(dense)
    assert_same(A[1:, ...].toarray(), dense[1:])
    assert_same(A[..., [2, 0], :].toarray(), dense[..., [2, 0], :])
    assert A == A.copy().eliminate_zeros() != 2 * A
    for key in ((..., 0), (0, ..., 0), (..., slice(1))):
        with pytest.raises(IndexError, match="dense dimension"):
            A[key]
