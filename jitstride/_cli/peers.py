"""The same jobs as other libraries do them. A peer that is not installed is left out."""

import contextlib
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

import jitstride as js
from jitstride._cli.mkl import GENERAL, UNTRANSPOSED, ZERO, MklMatrix, pointer
from jitstride._kernels import Array
from jitstride._optional import require

Call = Callable[[], Any]
# Raised by a peer that is absent, or that does not take a dtype.
UNAVAILABLE = (ImportError, TypeError, RuntimeError)


def torch_module() -> Any:
    """Return PyTorch, set to use as many threads as we do."""
    torch = require("torch", "torch")
    torch.set_num_threads(js.get_num_threads())
    return torch


def scipy_product(matrix: js.CSRTensor | js.COOTensor, x: Array) -> Call:
    """Return a call of SciPy's product."""
    theirs = matrix.to_scipy()
    return lambda: theirs @ x


def torch_product(matrix: js.CSRTensor | js.COOTensor, x: Array) -> Call:
    """Return a call of PyTorch's product."""
    with warnings.catch_warnings(action="ignore"):  # that its CSR support is in beta
        their_x, theirs = torch_module().from_numpy(x), matrix.to_torch()
    return lambda: theirs @ their_x


def mkl_product(matrix: js.CSRTensor, x: Array, inspect: bool = False) -> Call:
    """Return a call of MKL's float64 product with a vector, after its inspector if asked."""
    held, y = MklMatrix(matrix), np.zeros(matrix.shape[0])
    if inspect:
        held.inspect("mv", UNTRANSPOSED, GENERAL)
    return held.product("mv", UNTRANSPOSED, GENERAL, y, pointer(x), ZERO, pointer(y))


def scipy_conversion(rows: Array, cols: Array, values: Array, shape: tuple[int, ...]) -> Call:
    """Return a call that takes raw triplets to canonical CSR in SciPy."""
    sparse = require("scipy.sparse", "scipy")
    return lambda: sparse.coo_array((values, (rows, cols)), shape).tocsr()


def torch_copy(view: Array) -> Call:
    """Return a call of PyTorch's contiguous copy."""
    torch = torch_module()
    theirs = torch.from_numpy(view)
    return lambda: theirs.clone(memory_format=torch.contiguous_format)


PRODUCTS: dict[str, Callable[[js.CSRTensor, Array], Call]] = {
    "SciPy": scipy_product,
    "PyTorch": torch_product,
    "MKL": mkl_product,
    "MKL optimized": lambda matrix, x: mkl_product(matrix, x, inspect=True),
}
CONVERSIONS = {"SciPy": scipy_conversion}
COPIES: dict[str, Callable[[Array], Call]] = {
    "NumPy": lambda view: view.copy,
    "PyTorch": torch_copy,
}


def available(peers: dict[str, Any], *arguments: Any) -> dict[str, Call]:
    """Return the calls of those peers that are installed and can do this job."""
    calls = {}
    for name, prepare in peers.items():
        with contextlib.suppress(*UNAVAILABLE):
            call = prepare(*arguments)
            call()
            calls[name] = call
    return calls
