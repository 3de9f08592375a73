"""C[a,b,i,j] += alpha * A[a,e,i,m] B[m,b,e,j], by permuting, one GEMM, and accumulating."""

import numpy as np

import jitstride as js

MANY, FEW, ALPHA = 40, 12, -0.5
rng = np.random.default_rng(0)
A = js.from_numpy(rng.standard_normal((MANY, MANY, FEW, FEW)))
B = js.from_numpy(rng.standard_normal((FEW, MANY, MANY, FEW)))
C = js.ones(MANY, MANY, FEW, FEW)

left = A.permute(0, 2, 1, 3).reshape(MANY * FEW, -1)  # (a i) by (e m)
right = B.permute(2, 0, 1, 3).reshape(MANY * FEW, -1)  # (e m) by (b j)
product = js.from_numpy(left @ right).view(MANY, FEW, MANY, FEW)
js.linalg.axpby(ALPHA, product.permute(0, 2, 1, 3), 1, C)  # permutes as it adds

print(f"|C| = {js.linalg.norm(C):.3f}")
assert np.allclose(C, 1 + ALPHA * np.einsum("aeim,mbej->abij", A, B, optimize=True))
