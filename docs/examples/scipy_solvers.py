"""SciPy's eigsh and gmres take a CSRTensor as it is, though ours are faster."""

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import eigsh, gmres

import jitstride as js

n = 300
A = js.from_scipy(scipy.sparse.diags_array([-1.0, 3.0, -1.0], offsets=[-1, 0, 1], shape=(n, n)))

largest = eigsh(A, k=3, v0=np.arange(n), return_eigenvectors=False)
x, info = gmres(A, np.ones(n), rtol=1e-10)

print("largest eigenvalues:", np.sort(largest))
assert np.allclose(np.sort(largest), 3 + 2 * np.cos(np.pi * np.array([3, 2, 1]) / (n + 1)))
assert info == 0 and np.allclose(A @ x, 1)
