"""Multithreaded Numba kernels under light strided and sparse tensor classes."""

from jitstride._interop.importing import from_scipy, from_torch
from jitstride._sparse.assembly import AssemblyPlan
from jitstride._sparse.coo import COOTensor
from jitstride._sparse.csr import CSRTensor
from jitstride._runtime.threads import get_num_threads, set_num_threads, threads
from jitstride._strided.copying import ascontiguousarray, copyto
from jitstride._strided.creation import (
    arange,
    as_tensor,
    empty,
    from_dlpack,
    from_numpy,
    full,
    ones,
    shares_memory,
    tensor,
    zeros,
)
from jitstride._strided.layout import channels_last, channels_last_3d, contiguous_format
from jitstride._strided.reshaping import infer_view_strides
from jitstride._strided.tensor import Tensor

__version__ = "0.1.0"
