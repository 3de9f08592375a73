"""What a user's editor sees. `mypy --strict` checks this script, and the tests run it."""

from typing import Any, assert_type

import numpy as np
from numpy.typing import NDArray

import jitstride as js

Array = NDArray[Any]

t = assert_type(js.arange(4.0).view(2, 2).T.contiguous(), js.Tensor)
x: NDArray[np.float64] = np.ones(2)
assert_type(t[0, ::-1], js.Tensor)
assert_type(t[[1, 0]], js.Tensor)
assert_type((t + 1).exp().sum(0, keepdim=True), js.Tensor)
assert_type(t == 1, js.Tensor)
assert_type(t.max(1).indices, js.Tensor)
assert_type(t.max(axis=1), js.Tensor)
assert_type(js.einsum("ij,jk", t, t).to(js.float32), js.Tensor)
assert_type(js.elementwise(abs, t), js.Tensor)
assert_type(t.size(0), int)
assert_type(js.ascontiguousarray(t), Array)
assert_type(js.ascontiguousarray(x, out=t[0]), js.Tensor)

A = assert_type(t.to_sparse_csr() + js.sparse.eye_array(2), js.CSRTensor)
assert_type(A @ t, js.Tensor)
assert_type(A @ x, Array)
assert_type(A @ A.T, js.CSRTensor)
assert_type(A.mv(t[0]), js.Tensor)
assert_type(A.mv([1.0, 2.0]), Array)
assert_type(A.mv(x, out=js.empty(2), alpha=2.0), js.Tensor)
assert_type(A.optimize().T @ t, js.Tensor)
assert_type(A.optimize().to_csr(), js.CSRTensor)
assert_type(A.to_dense(), js.Tensor)
assert_type((2 * A.to_coo()).abs(), js.COOTensor)
assert_type(A.T[[0], 1:], js.CSRTensor)
assert_type(A > 1, js.CSRTensor)
assert_type(A.sum(0), Array)
assert_type(js.sparse.kron(A, A, format="coo"), js.COOTensor)
assert_type(js.sparse.norm(A, axis=0), Array)
assert_type(js.linalg.bicgstab(A, x, M="jacobi"), tuple[Array, int])
assert_type(js.linalg.axpby(1, x, 1, t[0]), js.Tensor)
assert_type(js.cat([t, t]), js.Tensor)
assert_type(js.elementwise(abs, t, out=t), js.Tensor)
assert_type(js.linalg.gmres(A, x, M=js.linalg.amg(A), residuals=[]), tuple[Array, int])
assert_type(js.linalg.amg(A) @ x, Array)
assert_type(js.linalg.splu(A).refactor(A).solve(x), Array)
assert_type(js.linalg.cholesky(A).L, js.CSRTensor)
