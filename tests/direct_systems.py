"""Linear systems on which static pivoting goes wrong, and the measure of a solution."""

import numpy as np
import scipy.sparse as sp
import scipy.sparse.linalg as sla


def laplacian(*sides, is_fixed=True):
    """Return that of a grid. Unless its boundary `is_fixed`, it is singular."""
    matrix = sp.csr_array((1, 1))
    for side in sides:
        line = sp.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(side, side)).tolil()
        line[0, 0] = line[-1, -1] = 2 if is_fixed else 1
        matrix = sp.kronsum(matrix, line)
    return sp.csr_array(matrix)


def row_error(A, x, b):
    """Return the largest residual, relative to the terms of its row."""
    return np.max(abs(b - A @ x) / (abs(A) @ abs(x) + abs(b) + 1e-302), initial=0)


def superlu_error(A, b):
    try:
        return row_error(A, sla.splu(sp.csc_array(A)).solve(b), b)
    except RuntimeError:
        return np.inf


def assert_solved(A, x, b):
    """Each row is met to rounding, or no worse than by SuperLU."""
    assert x.shape == b.shape
    error = row_error(A, x, b)
    assert error < 1e-13 or error <= superlu_error(A, b)


def _randomised(pattern, rng):
    matrix = sp.csr_array(pattern, copy=True)
    matrix.data = rng.standard_normal(matrix.nnz)
    return matrix


def _decades(rng, n, span):
    return sp.diags_array(10 ** rng.uniform(-span / 2, span / 2, n))


def _hollow(grid):
    matrix = grid - sp.diags_array(grid.diagonal())
    matrix.eliminate_zeros()
    return matrix


def _saddle(grid, rng, span=20):
    n = grid.shape[0]
    link = _randomised(grid[::3], rng)
    return sp.block_array([[_decades(rng, n, span), link.T], [link, None]])


def _with_dense_lines(grid, rng):
    n = grid.shape[0]
    border = sp.csr_array(rng.standard_normal((3, n)))
    return sp.block_array([[grid, border.T], [border[::-1], None]])


def _scattered(grid, rng):
    n = min(grid.shape[0], 3000)  # this fills almost completely
    rows, cols = np.r_[rng.integers(0, n, (2, 2 * n)).T, np.c_[range(n), rng.permutation(n)]].T
    return sp.coo_array((rng.standard_normal(3 * n), (rows, cols)), (n, n))


def _symmetric(matrix):
    return matrix + matrix.conj().T


def _with_diagonal(grid, diagonal):
    return grid + sp.diags_array(diagonal * np.ones(grid.shape[0]))


# Each takes a grid's Laplacian and a random generator.
KINDS = {
    "definite": lambda g, rng: g,
    "negative": lambda g, rng: -g,
    "indefinite": lambda g, rng: _with_diagonal(g, -3.7),
    "shuffled rows": lambda g, rng: g[rng.permutation(g.shape[0])],
    "scaled": lambda g, rng: _decades(rng, g.shape[0], 30) @ g @ _decades(rng, g.shape[0], 30),
    "penalised": lambda g, rng: _with_diagonal(g, 1e30 * (rng.random(g.shape[0]) < 0.1)),
    "convection": lambda g, rng: g + 0.3 * (sp.triu(g, 1) - sp.tril(g, -1)),
    "far from normal": lambda g, rng: g + 0.3 * sp.triu(g, 1),
    "random": _randomised,
    "random, symmetric": lambda g, rng: _symmetric(_randomised(g, rng)),
    "no diagonal": lambda g, rng: _randomised(_hollow(g), rng),
    "no diagonal, symmetric": lambda g, rng: _symmetric(_randomised(_hollow(g), rng)),
    "tiny diagonal": lambda g, rng: _with_diagonal(_randomised(_hollow(g), rng), 1e-12),
    "wild entries": lambda g, rng: g * _randomised(g, rng).power(9),
    "saddle point": _saddle,
    "mild saddle point": lambda g, rng: _saddle(g, rng, 2),
    "triangular": lambda g, rng: sp.tril(g),
    "dense lines": _with_dense_lines,
    "components": lambda g, rng: sp.block_diag([g[:9, :9]] * 40 + [g, sp.eye_array(50)]),
    "scattered": _scattered,
    "Hermitian": lambda g, rng: (
        g + 0.1j * (sp.triu(g, 1) - sp.tril(g, -1)) + sp.eye_array(*g.shape)
    ),
    "Hermitian, indefinite": lambda g, rng: _symmetric(_randomised(g, rng) * (1 + 1j)),
    "wave": lambda g, rng: _with_diagonal(g, -0.5 - 0.001j),
    "complex": lambda g, rng: _randomised(g, rng) + 1j * _randomised(g, rng),
}


def system(kind, sides, seed=0):
    """Return a matrix, and a right side of its dtype."""
    rng = np.random.default_rng(seed)
    matrix = sp.csr_array(KINDS[kind](laplacian(*sides), rng))
    return matrix, rng.standard_normal(matrix.shape[0]).astype(matrix.dtype)
