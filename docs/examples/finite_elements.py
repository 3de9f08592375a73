"""Solve -div(k(u) grad u) = 0 on a square with bilinear elements, assembling at every step."""

import numpy as np

import jitstride as js

n = 65
nodes = np.arange(n * n).reshape(n, n)
corners = nodes[:-1, :-1], nodes[:-1, 1:], nodes[1:, 1:], nodes[1:, :-1]
elements = np.stack(corners, axis=-1).reshape(-1, 4)
stiffness = np.array([np.roll([4, -1, -2, -1], shift) for shift in range(4)]) / 6

# The mesh never changes, so its triplets are sorted once.
rows, cols = np.repeat(elements, 4, axis=1).ravel(), np.tile(elements, 4).ravel()
plan = js.AssemblyPlan(rows, cols, (n * n, n * n))

# u is 0 on the left edge and 1 on the right; no heat crosses the other two.
position = np.tile(np.linspace(0, 1, n), n)
free = (position > 0) & (position < 1)
u, A = position.copy(), None
for step in range(1, 31):
    conductivity = 1 + u[elements].mean(axis=1)
    A = plan.assemble(np.multiply.outer(conductivity, stiffness).ravel(), out=A)
    correction, info = js.linalg.cg(A[free][:, free], -(A @ u)[free], rtol=1e-6, M="jacobi")
    assert info == 0
    u[free] += correction
    if np.abs(correction).max() < 1e-8:
        print(f"converged after {step} assemblies")
        break

assert np.allclose(u, np.sqrt(1 + 3 * position) - 1, atol=1e-6)  # the exact solution
