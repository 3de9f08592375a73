"""Getting a machine ready for a job, and describing it."""

import itertools
import math
import platform
import sys
from collections.abc import Iterable
from typing import Any

import llvmlite
import numba
import numpy as np
from llvmlite import binding
from numpy.typing import DTypeLike

from jitstride import linalg, sparse
from jitstride._copy import gathered
from jitstride._dtypes import INT16, INT32, INT64, DType, value_dtype
from jitstride._entries.residue import without_residues
from jitstride._runtime import cache, cores
from jitstride._runtime.threads import forced_tasks, get_num_threads, threads
from jitstride._sparse.assembly import AssemblyPlan
from jitstride._sparse.matrices import COOTensor, CSRTensor
from jitstride._strided.creation import zeros

DTypes = DTypeLike | Iterable[DTypeLike]
_NOTABLE_FEATURES = ("sse4.2", "avx", "avx2", "fma", "avx512f", "avx512bw", "neon", "sve", "vsx")
_WARMUP_ROWS = 2048  # with 3 entries each, enough for `optimize` to choose a format


def _listed(dtypes: Any) -> list[Any]:
    return (
        list(dtypes) if isinstance(dtypes, Iterable) and not isinstance(dtypes, str) else [dtypes]
    )


def _run_algebra(A: CSRTensor) -> None:
    mask = np.arange(A.shape[0]) % 2 == 0
    factors = mask.astype(A.dtype)
    B = A[mask][:, mask][:, 1:].T.to_csr()
    for result in (A + A[::-1], A + A, A * factors[0], A * factors, sparse.vstack([B, B])):
        result.eliminate_zeros()
    for axis in (0, 1, None):
        A.sum(axis)


def _run_solvers(A: CSRTensor) -> None:
    solvers = linalg.cg, linalg.bicgstab, linalg.gmres, linalg.minres
    for solve, preconditioner in itertools.product(solvers, (None, "jacobi", linalg.amg(A))):
        solve(A, np.arange(A.shape[0]).astype(A.dtype), maxiter=2, M=preconditioner)
    with_residues = A._entries.with_values(np.where(A.values.real > 0, A.values, 1e-20 * A.values))
    without_residues(with_residues, math.inf)


def _run_main_kernels(dtype: DType, index_dtype: DType) -> None:
    block = np.zeros((1024, 1024), dtype)
    for view in (block, block.T, block[:, ::2], np.broadcast_to(block[0, 0], block.shape)):
        gathered(view)
    n = _WARMUP_ROWS
    rows = np.tile(np.arange(n, dtype=index_dtype), 4)
    cols = (rows + np.repeat([0, 1, -1, 0], n).astype(index_dtype)) % n
    values, x = (1 + np.arange(4 * n) % 3).astype(dtype), np.ones(n, dtype)
    coo = COOTensor.from_triplets(rows, cols, values, (n, n))
    csr = CSRTensor(csr_tensor=coo.to_csr())
    AssemblyPlan(rows, cols, (n, n)).assemble(values)
    for matrix in (coo, csr, csr.T, csr.optimize()):
        matrix.mv(x)
    for small in (csr[:2], csr[:2].to_coo(), csr[:2].to_coo().to_csr()):
        small.to_dense()
    _run_algebra(csr)
    if dtype.char in "fdFD":
        ring = np.repeat(np.array([1, -1, -1, 1.01], dtype), n)
        _run_solvers(COOTensor.from_triplets(rows, cols, ring, (n, n)).to_csr())


def warmup(dtypes: DTypes = ("float64",), index_dtypes: DTypes = ("int32", "int64")) -> None:
    """Compile the main kernels, serial and parallel, for later processes to load from disk.

    Args:
        dtypes: The dtypes of the values that the job will use.
        index_dtypes: Those of its indices: int16, int32 or int64.
    """
    values = [value_dtype(dtype, "an item of dtypes") for dtype in _listed(dtypes)]
    indices = [np.dtype(dtype) for dtype in _listed(index_dtypes)]
    for dtype in indices:
        if dtype not in (INT16, INT32, INT64):
            raise TypeError(f"index_dtypes holds {dtype}, expected int16, int32 or int64")
    zeros(4).view(2, 2)
    for dtype, index_dtype, tasks in itertools.product(values, indices, (1, 2)):
        with threads(2), forced_tasks(tasks):
            _run_main_kernels(dtype, index_dtype)


def show_config() -> None:
    """Print the versions, CPU features, threading layer, thread count and cache folder."""
    features = binding.get_host_cpu_features()
    rows = {
        "jitstride": sys.modules["jitstride"].__version__,
        "Python": platform.python_version(),
        "NumPy": np.__version__,
        "Numba": numba.__version__,
        "llvmlite": llvmlite.__version__,
        "CPU": f"{binding.get_host_cpu_name()} ({platform.machine()})",
        "CPU features": " ".join(name for name in _NOTABLE_FEATURES if features.get(name)),
        "threading layer": "jitstride's own workers",
        "threads": f"{get_num_threads()} (at most {cores.thread_limit()})",
        "cache folder": cache.writable_folder() or "none is writable: set NUMBA_CACHE_DIR",
    }
    print("\n".join(f"{name + ':':17}{value}" for name, value in rows.items()))
