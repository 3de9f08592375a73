"""One triangle is kept only of a matrix that is symmetric: exactly, or to rounding if allowed."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given

import jitstride as js
from jitstride import _gallery as cases
from jitstride._entries.symmetry import Symmetry
from support import assert_same, assert_same_bits, entries, noise, shuffled


@pytest.fixture(scope="module")
def solid():
    """Symmetric only to rounding, as an assembler leaves it."""
    exact = shuffled(cases.grid_operator(29, False, 3), 3)
    return exact.with_values(exact.values * (1 + 1e-15 * noise(exact.nnz)))


def test_rounding_is_dropped_only_with_the_hint(solid):
    lossless, halved, x = solid.optimize(), solid.optimize(symmetric=True), noise(solid.shape[0])
    assert "symmetric" not in lossless.format and "symmetric" in halved.format
    assert_same_bits(lossless.to_csr().values, solid.values)
    assert halved.nbytes < 0.75 * lossless.nbytes and halved.nnz == solid.nnz
    lower = sp.tril(solid.to_scipy())
    assert halved.to_csr() == js.from_scipy(lower + sp.tril(lower, -1).T)
    np.testing.assert_allclose(halved @ x, solid.to_scipy() @ x, rtol=0, atol=1e-12)
    assert_same_bits(halved.T @ x, halved @ x)


@pytest.mark.parametrize("entry", [0.3, 0.999])
def test_one_entry_that_the_sample_misses_keeps_both_triangles(entry):
    matrix = shuffled(cases.grid_operator(29, False, 3), 3)
    rows, k = matrix.to_coo().row, int(entry * matrix.nnz)
    k += rows[k] == matrix.indices[k]
    matrix.values[k] *= 1.001
    assert_same_bits(matrix.optimize().to_csr().values, matrix.values)
    pair = sorted([rows[k], matrix.indices[k]])
    with pytest.raises(ValueError, match=rf"not symmetric.*A\[{pair[0]}, {pair[1]}\]"):
        matrix.optimize(symmetric=True)


@pytest.mark.parametrize(
    ("dense", "message"),
    [
        ([[1, 2, 3], [2.001, 1, 0], [9, 0, 1]], r"A\[0, 2\] is 3.0, but A\[2, 0\] is 9.0"),
        ([[1.0, 0], [2, 1]], r"A\[1, 0\] is 2.0, but A\[0, 1\] is 0.0"),
        ([[1.0, 2], [0, 1]], r"A\[0, 1\] is 2.0, but A\[1, 0\] is 0.0"),
        ([[1e30, 1], [2, 1]], r"A\[0, 1\] is 1.0"),
        ([[1, np.nan], [1, 1]], r"A\[0, 1\] is nan"),
        ([[1, np.inf], [-np.inf, 1]], r"A\[0, 1\] is inf"),
        ([[1, 1j], [1j, 1]], "not Hermitian"),
        ([[1j, 0], [0, 1]], r"not Hermitian.*A\[0, 0\]"),
        ([[1, 2], [3, 1]], r"A\[0, 1\] is 2, but A\[1, 0\] is 3"),
        ([[1, 2**60], [2**60 + 1, 1]], r"A\[0, 1\]"),
        ([[1.0, 2]], "not square"),
    ],
)
def test_the_hint_is_checked(dense, message):
    with pytest.raises(ValueError, match=message):
        js.CSRTensor.from_dense(dense).optimize(symmetric=True)


@pytest.mark.parametrize("dtype", ["?", "f2", "f4", "c16"])
def test_the_hint_is_accepted_for_any_dtype(dtype):
    dense = np.array([[1, 2 + 1j], [2 - 1j, 0]] if dtype == "c16" else [[1, 2], [2, 0]], dtype)
    assert_same(js.CSRTensor.from_dense(dense).optimize(symmetric=True).to_csr().toarray(), dense)


@given(data=entries(shape=(40, 40)))
def test_rounding_noise_without_a_mirror_is_dropped(tasks, data):
    exact = data.dense() + data.dense().T + 99 * np.eye(40)
    stray = np.where(noise((40, 40), seed=data.values.size) > 1.5, 1e-14, 0) * (exact == 0)
    rounded = js.CSRTensor.from_dense(exact + stray)
    assert Symmetry(rounded._entries, False).holds() == (stray == stray.T).all()
    symmetry = Symmetry(rounded._entries, True)
    assert symmetry.holds()
    pattern, values = symmetry.made_exact()
    mended = sp.csr_array((values, pattern.cols, pattern.indptr), (40, 40))
    assert_same(mended.toarray(), exact + np.minimum(stray, stray.T))
    assert mended.nnz == np.count_nonzero(mended.toarray())
