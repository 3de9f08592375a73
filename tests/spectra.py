"""Matrices whose spectra are known, and the check of eigenpairs."""

import numpy as np
import scipy.sparse as sp

import jitstride as js


def path(n):
    """Return the Laplacian of a path, whose eigenvalues are `path_values(n)`."""
    links = sp.diags_array([np.ones(n - 1)] * 2, offsets=[-1, 1])
    return sp.csr_array(sp.diags_array(links.sum(1)) - links)


def path_values(n):
    return 2 - 2 * np.cos(np.pi * np.arange(n) / n)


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
