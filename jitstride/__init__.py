"""Multithreaded Numba kernels under light strided and sparse tensor classes."""

from numpy import dtype as _dtype

from jitstride import linalg, sparse
from jitstride._interop import numba_hooks as _numba_hooks  # noqa: F401 (registers itself)
from jitstride._interop import thread_limits as _thread_limits  # noqa: F401 (registers itself)
from jitstride._interop.importing import from_scipy, from_torch
from jitstride._io.files import load, save
from jitstride._io.spy import spy
from jitstride._runtime.threads import get_num_threads, set_num_threads, threads
from jitstride._setup import show_config, warmup
from jitstride._sparse.assembly import AssemblyPlan
from jitstride._sparse.matrices import COOTensor, CSRTensor
from jitstride._strided.api import einsum, matmul, permute, reshape, tensordot, transpose, where
from jitstride._strided.copying import ascontiguousarray, asfortranarray, copyto
from jitstride._strided.creation import (
    arange,
    as_tensor,
    cat,
    empty,
    empty_like,
    from_dlpack,
    from_numpy,
    full,
    ones,
    ones_like,
    shares_memory,
    stack,
    tensor,
    view_as_complex,
    view_as_real,
    zeros,
    zeros_like,
)
from jitstride._strided.elementwise import elementwise
from jitstride._strided.layout import channels_last, channels_last_3d, contiguous_format
from jitstride._strided.reshaping import infer_view_strides
from jitstride._strided.tensor import Tensor

bool = _dtype("?")  # not in `__all__`, or a star import would hide Python's
int8, int16, int32, int64 = map(_dtype, ("i1", "i2", "i4", "i8"))
uint8, uint16, uint32, uint64 = map(_dtype, ("u1", "u2", "u4", "u8"))
float16, float32, float64, complex64, complex128 = map(_dtype, ("f2", "f4", "f8", "c8", "c16"))

__version__ = "0.3.0"
__all__ = [
    "AssemblyPlan",
    "COOTensor",
    "CSRTensor",
    "Tensor",
    "arange",
    "as_tensor",
    "ascontiguousarray",
    "asfortranarray",
    "cat",
    "channels_last",
    "channels_last_3d",
    "complex64",
    "complex128",
    "contiguous_format",
    "copyto",
    "einsum",
    "elementwise",
    "empty",
    "empty_like",
    "float16",
    "float32",
    "float64",
    "from_dlpack",
    "from_numpy",
    "from_scipy",
    "from_torch",
    "full",
    "get_num_threads",
    "infer_view_strides",
    "int8",
    "int16",
    "int32",
    "int64",
    "linalg",
    "load",
    "matmul",
    "ones",
    "ones_like",
    "permute",
    "reshape",
    "save",
    "set_num_threads",
    "shares_memory",
    "show_config",
    "sparse",
    "spy",
    "stack",
    "tensor",
    "tensordot",
    "threads",
    "transpose",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "view_as_complex",
    "view_as_real",
    "warmup",
    "where",
    "zeros",
    "zeros_like",
]
