"""Newton's method for Bratu's problem, `-laplacian(u) = 6 exp(u)`. The Jacobian keeps its
pattern."""

import numpy as np

import jitstride as js

SIDE = 200
line = js.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(SIDE, SIDE))
stiffness = js.sparse.kronsum(line, line) * (SIDE + 1) ** 2
F, u = js.linalg.splu(stiffness), np.zeros(SIDE**2)

for step in range(1, 10):
    source = 6 * np.exp(u)
    jacobian = stiffness - js.sparse.diags_array(source)
    change = F.refactor(jacobian).solve(source - stiffness @ u)
    u += change
    print(f"step {step}: u changes by {abs(change).max():.1e}")
    if abs(change).max() < 1e-10:
        break

assert np.allclose(stiffness @ u, 6 * np.exp(u)) and np.isclose(u.max(), 0.797, atol=1e-3)
