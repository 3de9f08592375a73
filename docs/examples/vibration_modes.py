"""The lowest modes of a rectangular drum, from bilinear elements, by lobpcg with multigrid."""

import numpy as np

import jitstride as js


def line(points, length):
    """Return the stiffness and the mass of a string with fixed ends."""
    h, options = length / (points + 1), {"offsets": [-1, 0, 1], "shape": (points, points)}
    stiffness = js.sparse.diags_array([-1 / h, 2 / h, -1 / h], **options)
    return stiffness, js.sparse.diags_array([h / 6, 4 * h / 6, h / 6], **options)


(Kx, Mx), (Ky, My) = line(300, 1.5), line(200, 1.0)
K, M = js.sparse.kron(Kx, My) + js.sparse.kron(Mx, Ky), js.sparse.kron(Mx, My)

start = np.random.default_rng(0).standard_normal((K.shape[0], 6))
squares, shapes = js.linalg.lobpcg(K, start, B=M, M="amg", largest=False)

exact = np.sort(np.pi * np.hypot(np.arange(1, 7)[:, None] / 1.5, np.arange(1, 7)), axis=None)[:6]
print("angular frequencies:", np.sqrt(squares).round(4))
assert np.allclose(np.sqrt(squares), exact, rtol=1e-3)
assert np.allclose(shapes.T @ (M @ shapes), np.eye(6))
