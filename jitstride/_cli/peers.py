"""The same jobs as other libraries do them. A peer that is not installed is left out."""

import contextlib
import ctypes
import ctypes.util
import sys
import warnings
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import jitstride as js
from jitstride._kernels import Array
from jitstride._optional import require

Call = Callable[[], Any]
# Raised by a peer that is absent, or that does not take a dtype.
UNAVAILABLE = (ImportError, TypeError, RuntimeError)
_UNTRANSPOSED, _ROW_MAJOR = 10, 101  # these and the kinds of matrix are from mkl_spblas.h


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


def _load_mkl() -> Any:
    folders = Path(sys.prefix, "lib"), Path(sys.prefix, "Library", "bin")
    found = [path for folder in folders for path in folder.glob("*mkl_rt.*")]
    if name := (str(found[0]) if found else ctypes.util.find_library("mkl_rt")):
        with contextlib.suppress(OSError):
            return ctypes.CDLL(name)
    raise ImportError("MKL is not installed")


class _MatrixKind(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_int) for name in ("type", "fill", "diagonal"))


def _pointer(array: Array) -> ctypes.c_void_p:
    return array.ctypes.data_as(ctypes.c_void_p)  # which keeps the array alive


class _MklMatrix:
    def __init__(self, matrix: js.CSRTensor) -> None:
        if matrix.dtype != np.float64 or not 0 < matrix.nnz < 2**31 or max(matrix.shape) >= 2**31:
            raise TypeError("MKL is timed only on float64 matrices with 32-bit indices")
        self.mkl, self.handle = mkl, handle = _load_mkl(), ctypes.c_void_p()
        mkl.MKL_Set_Num_Threads(js.get_num_threads())
        indptr, cols = matrix.indptr.astype(np.int32), matrix.indices.astype(np.int32)
        self._arrays = list(map(_pointer, (indptr, indptr[1:], cols, matrix.values.copy())))
        if mkl.mkl_sparse_d_create_csr(ctypes.byref(handle), 0, *matrix.shape, *self._arrays):
            raise RuntimeError("MKL refused the matrix")
        weakref.finalize(self, mkl.mkl_sparse_destroy, handle)


def mkl_product(
    matrix: js.CSRTensor,
    x: Array,
    inspect: bool = False,
    symmetric: bool = False,
    transposed: bool = False,
) -> Call:
    """Return a call of MKL's float64 product, after its inspector, or on one triangle, if asked."""
    held = _MklMatrix(js.sparse.tril(matrix) if symmetric else matrix)
    y, operation = np.zeros((matrix.shape[transposed], *x.shape[1:])), _UNTRANSPOSED + transposed
    kind, nothing = _MatrixKind(*(21, 40, 50) if symmetric else (20, 42, 50)), ctypes.c_double(0)
    layout: tuple[int, ...] = ()
    name = "mv"
    operands: list[Any] = [_pointer(x), nothing, _pointer(y)]
    if x.ndim == 2:
        name, layout, width = "mm", (_ROW_MAJOR, x.shape[1]), x.shape[1]
        operands = [_ROW_MAJOR, _pointer(x), width, width, nothing, _pointer(y), width]
    if inspect:
        hint = getattr(held.mkl, f"mkl_sparse_set_{name}_hint")
        hint(held.handle, operation, kind, *layout, 10**6)
        held.mkl.mkl_sparse_optimize(held.handle)
    run, one = getattr(held.mkl, f"mkl_sparse_d_{name}"), ctypes.c_double(1)

    def call() -> Array:
        if run(operation, one, held.handle, kind, *operands):
            raise RuntimeError("MKL refused the product")
        return y

    return call


def mkl_sparse_product(left: js.CSRTensor, right: js.CSRTensor) -> Call:
    """Return a call that has MKL form `left @ right` with sorted rows, and discard it."""
    a, b = _MklMatrix(left), _MklMatrix(right)

    def call() -> None:
        result = ctypes.c_void_p()
        if a.mkl.mkl_sparse_spmm(_UNTRANSPOSED, a.handle, b.handle, ctypes.byref(result)):
            raise RuntimeError("MKL refused the product")
        a.mkl.mkl_sparse_order(result)
        a.mkl.mkl_sparse_destroy(result)

    return call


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
