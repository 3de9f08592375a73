"""SciPy's and scikit-fem's functions, given our matrices in place of SciPy's."""

import numpy as np
import pytest
import scipy.sparse.linalg as spla

import jitstride as js
from jitstride import _gallery
from support import assert_same, noise


@pytest.mark.parametrize("name", ["condense", "enforce", "penalize"])
def test_scikit_fem(name):
    skfem = pytest.importorskip("skfem")
    from skfem.models.poisson import laplace, unit_load

    basis = skfem.Basis(skfem.MeshTri().refined(3), skfem.ElementTriP1())
    theirs, b, x = laplace.assemble(basis), unit_load.assemble(basis), noise(basis.N)
    (A, our_b, *_), (B, their_b, *_) = (
        getattr(skfem, name)(matrix, b, x, D=basis.get_dofs())
        for matrix in (js.from_scipy(theirs), theirs)
    )
    assert type(A) is js.CSRTensor
    assert_same(A.toarray(), B.toarray())
    np.testing.assert_allclose(our_b, their_b, atol=1e-13)


@pytest.mark.parametrize("view", [lambda A: A, js.CSRTensor.to_coo, lambda A: A.T])
def test_scipys_algorithms(view):
    A = view(_gallery.grid_operator(5))
    eigenvalues, vectors = np.linalg.eigh(A.toarray())
    start = noise((125, 2))
    for largest in (
        spla.eigsh(A, 2, v0=start[:, 0])[0],
        spla.svds(A, 2, v0=start[:, 0])[1],
        spla.lobpcg(A, start, maxiter=500, tol=1e-6)[0],
    ):
        np.testing.assert_allclose(np.sort(largest), eigenvalues[-2:])
    expected = vectors * np.exp(-eigenvalues) @ vectors.T @ start
    np.testing.assert_allclose(spla.expm_multiply(-A, start), expected, atol=1e-12)
    sparse_way = spla.expm_multiply(spla.aslinearoperator(-A), start, traceA=-A.trace())
    np.testing.assert_allclose(sparse_way, expected, atol=1e-12)
