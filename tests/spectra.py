"""Matrices whose spectra are known, and the check of eigenpairs."""

import numpy as np
import scipy.sparse as sp
from scipy.linalg.lapack import dgejsv

import jitstride as js


def path(n):
    """Return the Laplacian of a path, whose eigenvalues are `path_values(n)`."""
    links = sp.diags_array([np.ones(n - 1)] * 2, offsets=[-1, 1])
    return sp.csr_array(sp.diags_array(links.sum(1)) - links)


def path_values(n):
    return 2 - 2 * np.cos(np.pi * np.arange(n) / n)


def line(n):
    return sp.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(n, n), format="csr")


def grid(rows, cols):
    return sp.csr_array(sp.kronsum(line(rows), line(cols)))


def rim(side):
    """Return 1 for each node on the edge of a square grid, and 0 for the others."""
    return np.pad(np.zeros((side - 2, side - 2)), 1, constant_values=1).ravel()


def penalised(side, penalty, dtype="f8"):
    return sp.csr_array(grid(side, side) + sp.diags_array(penalty * rim(side)), dtype=dtype)


def star(n):
    """Return the Laplacian of a star, whose eigenvalues are 0, n - 2 ones, and n."""
    links = sp.coo_array((np.ones(n - 1), (np.zeros(n - 1, int), np.arange(1, n))), (n, n))
    return sp.csr_array(sp.diags_array(np.r_[n - 1, np.ones(n - 1)]) - links - links.T)


def graded_singular_values(dense):
    """Return them ascending, each right at its own scale: LAPACK's one-sided Jacobi method."""
    tall = np.asarray(dense if dense.shape[0] >= dense.shape[1] else dense.T, float)
    values, _, _, scales, *_ = dgejsv(tall, joba=2, jobu=3, jobv=3, jobr=0, jobp=0)
    return np.sort(values * (scales[0] / scales[1]))


def graded_eigenvalues(dense):
    """Return the same of a positive definite matrix."""
    return graded_singular_values(np.linalg.cholesky(np.asarray(dense, float)).T) ** 2


def ring(n):
    return sp.csr_array(
        sp.diags_array([-1.0, -1, 2, -1, -1], offsets=[1 - n, -1, 0, 1, n - 1], shape=(n, n))
    )


def box(*sides):
    """Return the Laplacian of a grid, and its ascending eigenvalues. Equal sides repeat them."""
    matrix, values = path(sides[0]), path_values(sides[0])
    for side in sides[1:]:
        matrix, values = sp.kronsum(matrix, path(side)), np.add.outer(path_values(side), values)
    return js.from_scipy(sp.csr_array(matrix)), np.sort(values, axis=None)


def with_phases(A):
    """Return a complex Hermitian matrix with the same spectrum."""
    phases = np.exp(1j * np.random.default_rng(0).uniform(0, 6, A.shape[0]))
    return A * phases[:, None] * phases.conj()


def assert_eigenpairs(A, found, expected, atol=1e-9, M=None):
    values, vectors = found
    weighted = vectors if M is None else M @ vectors
    np.testing.assert_allclose(values, expected, rtol=0, atol=atol)
    np.testing.assert_allclose(
        vectors.conj().T @ weighted, np.eye(values.size), atol=max(atol, 1e-9)
    )
    assert np.linalg.norm(A @ vectors - weighted * values, axis=0).max() <= 10 * atol
