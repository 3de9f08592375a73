"""SciPy's and PyTorch's tensors as ours. Their structure is checked like any other input."""

import sys
from typing import Any

from jitstride._sparse.arithmetic import SparseOperand
from jitstride._sparse.coo import COOTensor
from jitstride._sparse.csr import CSRTensor
from jitstride._strided.creation import as_tensor, tensor
from jitstride._strided.tensor import Tensor


def is_scipy_sparse(matrix: Any) -> bool:
    """Return whether this is a SciPy sparse array or matrix, without importing SciPy."""
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and sparse.issparse(matrix)


def from_scipy(m: Any, copy: bool = True) -> CSRTensor | COOTensor:
    """Return a SciPy COO matrix as a `COOTensor`, and any other format as a `CSRTensor`.

    With `copy=False`, beware that many SciPy operations sort a CSR matrix's indices in place.
    """
    if not is_scipy_sparse(m):
        raise TypeError(f"expected a SciPy sparse array or matrix, got {type(m).__name__}")
    if m.ndim != 2:
        raise ValueError(f"expected a 2-D sparse array, got shape {m.shape}")
    if m.format == "coo":
        return COOTensor.from_triplets(m.row, m.col, m.data, m.shape, copy=copy)
    if m.format not in ("csr", "csc"):
        m, copy = m.tocsr(), False
    # SciPy allows spare room after the last entry.
    used = slice(max(0, int(m.indptr[-1])) if m.indptr.size else 0)
    arrays = m.indptr, m.indices[used], m.data[used]
    if m.format == "csc":
        return CSRTensor(*arrays, m.shape[::-1], copy=copy).T.to_csr()
    return CSRTensor(*arrays, m.shape, copy=copy)


def from_torch(t: Any, copy: bool = True) -> CSRTensor | COOTensor | Tensor:
    """Return a PyTorch CPU tensor as a `COOTensor`, a `CSRTensor` or, if dense, a `Tensor`."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(t, torch.Tensor):
        raise TypeError(f"expected a PyTorch tensor, got {type(t).__name__}")
    t = t.detach()
    if t.layout == torch.strided:
        return tensor(t) if copy else as_tensor(t)
    if t.ndim - t.dense_dim() != 2:
        raise ValueError(f"expected 2 sparse dimensions and no batch, got shape {tuple(t.shape)}")
    if t.layout == torch.sparse_coo:
        rows, cols = t._indices()
        return COOTensor.from_triplets(rows, cols, t._values(), tuple(t.shape), copy=copy)
    if t.layout != torch.sparse_csr:
        return from_torch(t.to_sparse_coo(), copy).to_csr()  # type: ignore[union-attr]
    return CSRTensor(t.crow_indices(), t.col_indices(), t.values(), tuple(t.shape), copy=copy)


def is_sparse(matrix: Any) -> bool:
    """Return whether `as_csr` takes this."""
    return isinstance(matrix, SparseOperand) or is_scipy_sparse(matrix)


def as_csr(matrix: Any, name: str) -> CSRTensor:
    """Return a sparse matrix of ours or of SciPy's as CSR, for use before this call returns."""
    if not is_sparse(matrix):
        raise TypeError(f"{name} must be a sparse matrix, got {type(matrix).__name__}")
    if is_scipy_sparse(matrix):
        matrix = from_scipy(matrix, copy=False)
    matrix._matrix_shape(name)
    return matrix.to_csr()
