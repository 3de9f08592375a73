"""Explicit time stepping of an ensemble, with the sparse product inside compiled code."""

import numba
import numpy as np

import jitstride as js


@numba.njit(parallel=True, cache=True)
def diffuse(A, states, steps):
    for member in numba.prange(len(states)):
        u, change = states[member], np.empty(A.shape[0])
        for _ in range(steps):
            A.mv(u, out=change)
            for i in range(u.size):
                u[i] += 0.25 * change[i]


n = 200
laplacian = np.eye(n, k=-1) - 2 * np.eye(n) + np.eye(n, k=1)
start = np.random.default_rng(0).random((16, n))
states = js.tensor(start)
diffuse(js.CSRTensor.from_dense(laplacian), states, 1000)

assert np.allclose(states, start @ np.linalg.matrix_power(np.eye(n) + 0.25 * laplacian, 1000))
print("16 members advanced by 1000 steps")
