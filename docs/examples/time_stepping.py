"""The heat equation on a square, by Crank and Nicolson's method: one factorisation, many solves."""

import numpy as np

import jitstride as js

SIDE, STEPS, END = 200, 100, 0.05
h, dt = 1 / (SIDE + 1), END / STEPS
line = js.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(SIDE, SIDE))
half_step = js.sparse.kronsum(line, line) * (dt / 2 / h**2)
identity = js.sparse.eye_array(SIDE**2)
implicit, explicit = js.linalg.splu(identity + half_step), identity - half_step
print(implicit)

wave = np.sin(np.pi * h * np.arange(1, SIDE + 1))
start = np.outer(wave, wave).ravel()
u = start.copy()
for _ in range(STEPS):
    implicit.solve(explicit @ u, out=u)

error = abs(u - start * np.exp(-2 * np.pi**2 * END)).max()
print(f"after {STEPS} steps, the error is {error:.1e}")
assert error < 1e-5
