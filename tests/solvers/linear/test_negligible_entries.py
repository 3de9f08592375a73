"""Long Hermitian solves skip the entries that are only an assembler's rounding errors."""

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as spla

import jitstride as js
from jitstride._entries.negligible import without_negligible
from jitstride._formats import tuning
from jitstride._sparse.matrices import matrix_of
from support import assert_matches_scipy, assert_same, noise

N = 20_000


def mirrored(offsets, size=1.0):
    bands = [size * (1.5 + noise(N - k, seed=k) / 8) for k in offsets]
    upper = sp.diags_array(bands, offsets=offsets)
    return upper + upper.T


def heat():
    return sp.csr_array(8 * sp.eye_array(N) - mirrored([1, 150]))


def with_noise(matrix, size=1e-16):
    return sp.csr_array(matrix + mirrored([2, 151], size))


def kept(matrix, products=np.inf):
    return matrix_of(without_negligible(js.from_scipy(matrix)._entries, products))


def test_only_negligible_entries_go_at_any_scale(tasks):
    saddle = sp.csr_array(heat() - sp.diags_array(8.0 * (np.arange(N) % 3 == 0)))
    penalised = sp.csr_array(heat() + sp.diags_array(1e30 * (np.arange(N) % 7 == 0)))
    for scale in (1e-200, 1, 1e200):
        for clean in (heat(), saddle):
            assert_matches_scipy(kept(scale * with_noise(clean)), scale * clean)
    assert_matches_scipy(kept(with_noise(penalised)), penalised)


def test_imaginary_parts_count():
    twist = sp.diags_array([1j, -1j], offsets=[3, -3], shape=(N, N))
    clean = sp.csr_array(heat() + twist)
    assert_matches_scipy(kept(with_noise(clean)), clean)


def test_small_entries_that_matter_stay():
    scales = sp.diags_array(1e20 ** (np.arange(N) % 3 == 0))
    for matrix in (with_noise(heat(), 1e-12), sp.csr_array(scales @ heat() @ scales)):
        matrix.sort_indices()
        assert_matches_scipy(kept(matrix), matrix)


def test_a_few_products_do_not_repay_the_search():
    assert kept(matrix := with_noise(heat()), products=30).nnz == matrix.nnz


@pytest.mark.parametrize("name", ["cg", "minres"])
def test_solves_agree_with_scipy_and_leave_the_matrix_whole(name, monkeypatch):
    sizes, matrix, b = [], with_noise(heat() - 1.5 * sp.eye_array(N)), noise(N)
    monkeypatch.setattr(tuning, "choose_format", lambda entries, _: sizes.append(entries.nnz))
    x, _ = getattr(js.linalg, name)(A := js.from_scipy(matrix), b, rtol=0, maxiter=150)
    assert sizes == [heat().nnz]
    np.testing.assert_allclose(x, spla.spsolve(matrix, b), rtol=0, atol=1e-11)
    assert_same(A.values, matrix.data)


def test_optimize_keeps_them():
    matrix = with_noise(heat())
    assert js.from_scipy(matrix).optimize(symmetric=True).nnz == matrix.nnz
