"""C[a,b,i,j] += alpha * A[a,e,i,m] B[m,b,e,j]: a term of coupled-cluster theory."""

import numpy as np

import jitstride as js

MANY, FEW, ALPHA = 40, 12, -0.5
rng = np.random.default_rng(0)
A = js.from_numpy(rng.standard_normal((MANY, MANY, FEW, FEW)))
B = js.from_numpy(rng.standard_normal((FEW, MANY, MANY, FEW)))
C = js.ones(MANY, MANY, FEW, FEW)

js.linalg.axpby(ALPHA, js.einsum("aeim,mbej->abij", A, B), 1, C)

print(f"|C| = {js.linalg.norm(C):.3f}")
assert np.allclose(C, 1 + ALPHA * np.einsum("aeim,mbej->abij", A, B, optimize=True))
