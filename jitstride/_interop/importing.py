"""SciPy's and PyTorch's tensors as ours. Their structure is checked like any other input."""

import sys
from typing import TYPE_CHECKING

from jitstride._exchange import scipy as from_to_scipy
from jitstride._exchange import torch as from_to_torch
from jitstride._sparse.matrices import COOTensor, CSRTensor, matrix_sharing
from jitstride._strided.creation import as_tensor, tensor
from jitstride._strided.tensor import Tensor

if TYPE_CHECKING:
    import scipy.sparse
    import torch


def from_scipy(
    m: "scipy.sparse.sparray | scipy.sparse.spmatrix", copy: bool = True
) -> CSRTensor | COOTensor:
    """Return a SciPy COO matrix as a `COOTensor`, and any other format as a `CSRTensor`.

    Args:
        m: A 2-D sparse array or matrix.
        copy: If False, CSR and COO share their arrays. Beware that many SciPy operations sort a
            CSR matrix's indices in place.

    Raises:
        ValueError: Its structure is wrong; the message names the position.

    >>> import scipy.sparse
    >>> js.from_scipy(scipy.sparse.eye_array(3))
    CSRTensor(shape=(3, 3), nnz=3, dtype=float64)
    """
    if not from_to_scipy.is_scipy_sparse(m):
        raise TypeError(f"expected a SciPy sparse array or matrix, got {type(m).__name__}")
    return matrix_sharing(from_to_scipy.from_scipy(m, copy))


def from_torch(t: "torch.Tensor", copy: bool = True) -> CSRTensor | COOTensor | Tensor:
    """Return a PyTorch CPU tensor as a `COOTensor`, a `CSRTensor` or, if dense, a `Tensor`.

    With `copy=False`, dense, CSR and COO tensors share their memory.

    Raises:
        ValueError: Its structure is wrong, or it has batch dimensions.
    """
    module = sys.modules.get("torch")
    if module is None or not isinstance(t, module.Tensor):
        raise TypeError(f"expected a PyTorch tensor, got {type(t).__name__}")
    t = t.detach() if t.requires_grad else t
    if t.layout == module.strided:
        return tensor(t) if copy else as_tensor(t)
    return matrix_sharing(from_to_torch.from_torch(t, copy))
