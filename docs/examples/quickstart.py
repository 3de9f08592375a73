"""A view and a copy, then a sparse operator: assemble, multiply, densify, and check."""

import numpy as np

import jitstride as js

# Views share memory. When no view exists, reshape and contiguous copy on all cores.
a = js.arange(3_000_000.0).view(1500, 2000)
b = a.T
print("transposed:", b.shape, "with strides", b.stride())
print(b.explain_view(40, 50, 1500))
print(b.explain_view(-1))
copy = b.contiguous()
assert js.shares_memory(b.view(40, 50, 1500), a) and not js.shares_memory(copy, a)
assert np.array_equal(copy, a.numpy().T)


def ring_laplacian(n):
    """Each link of a ring adds [[1, -1], [-1, 1]] to its two nodes; duplicates are summed."""
    left = np.arange(n)
    right = (left + 1) % n
    rows, cols = np.r_[left, right, left, right], np.r_[left, right, right, left]
    values = np.repeat([1.0, -1.0], 2 * n)
    return js.COOTensor.from_triplets(rows, cols, values, (n, n)).to_csr()


A = ring_laplacian(1_000_000)
x = np.random.default_rng(0).random(A.shape[1])
print(A, "multiplies on", js.get_num_threads(), "thread(s)")
assert np.allclose(A @ x, 2 * x - np.roll(x, 1) - np.roll(x, -1))

dense = ring_laplacian(4).to_dense()
print(dense)
assert dense.tolist() == [[2, -1, 0, -1], [-1, 2, -1, 0], [0, -1, 2, -1], [-1, 0, -1, 2]]
print("All results check out.")
