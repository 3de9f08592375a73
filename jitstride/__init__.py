"""Multithreaded Numba kernels under light strided and sparse tensor classes."""

from jitstride import linalg, sparse
from jitstride._interop import thread_limits as _thread_limits  # noqa: F401 (registers itself)
from jitstride._interop.importing import from_scipy, from_torch
from jitstride._io.files import load, save
from jitstride._io.spy import spy
from jitstride._runtime.threads import get_num_threads, set_num_threads, threads
from jitstride._setup import show_config, warmup
from jitstride._sparse.assembly import AssemblyPlan
from jitstride._sparse.matrices import COOTensor, CSRTensor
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

__version__ = "0.2.0"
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
    "contiguous_format",
    "copyto",
    "elementwise",
    "empty",
    "empty_like",
    "from_dlpack",
    "from_numpy",
    "from_scipy",
    "from_torch",
    "full",
    "get_num_threads",
    "infer_view_strides",
    "linalg",
    "load",
    "ones",
    "save",
    "set_num_threads",
    "shares_memory",
    "show_config",
    "sparse",
    "spy",
    "stack",
    "tensor",
    "threads",
    "view_as_complex",
    "view_as_real",
    "warmup",
    "zeros",
    "zeros_like",
]
