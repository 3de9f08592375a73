"""A program for SciPy alone. Compare `python plain_scipy.py` with `jitstride run --report
plain_scipy.py`."""

import time

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import factorized

start = time.perf_counter()
line = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(300, 300))
laplacian = sp.kronsum(line, line, format="csc")
identity = sp.eye_array(300**2, format="csc")
implicit, explicit = factorized(identity + laplacian), identity - laplacian

u = np.random.default_rng(0).random(300**2)
for _ in range(50):
    u = implicit(explicit @ u)
print(f"the mean is {u.mean():.6f}, after {time.perf_counter() - start:.2f} s")
assert 0.4 < u.mean() < 0.5
