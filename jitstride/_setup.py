"""Getting a machine ready for a job, and describing it."""

import platform
import sys
from collections.abc import Iterable
from typing import Any

import llvmlite
import numpy as np
from numpy.typing import DTypeLike

from jitstride._dtypes import INT16, INT32, INT64, value_dtype
from jitstride._runtime import cores, store, target
from jitstride._runtime.lazy import Lazy
from jitstride._runtime.threads import get_num_threads

DTypes = DTypeLike | Iterable[DTypeLike]
_NOTABLE_FEATURES = ("sse4.2", "avx", "avx2", "fma", "avx512f", "avx512bw", "neon", "sve", "vsx")
_workload, _metadata = Lazy("jitstride._workload"), Lazy("importlib.metadata")


def _listed(dtypes: Any) -> list[Any]:
    return (
        list(dtypes) if isinstance(dtypes, Iterable) and not isinstance(dtypes, str) else [dtypes]
    )


def warmup(dtypes: DTypes = ("float64",), index_dtypes: DTypes = ("int32", "int64")) -> None:
    """Compile the main kernels that the package did not bring, for later processes to load.

    Args:
        dtypes: The dtypes of the values that the job will use.
        index_dtypes: Those of its indices: int16, int32 or int64.
    """
    values = [value_dtype(dtype, "an item of dtypes") for dtype in _listed(dtypes)]
    indices = [np.dtype(dtype) for dtype in _listed(index_dtypes)]
    for dtype in indices:
        if dtype not in (INT16, INT32, INT64):
            raise TypeError(f"index_dtypes holds {dtype}, expected int16, int32 or int64")
    for job in _workload.jobs(values, indices):
        job.run()


def show_config() -> None:
    """Print the versions, CPU features, thread count, and where kernels come from."""
    host, shipped = target.host(), [*map(store.read, store.SHIPPED.glob("*.kernel"))]
    features = host.enabled()
    rows = {
        "jitstride": sys.modules["jitstride"].__version__,
        "Python": platform.python_version(),
        "NumPy": np.__version__,
        "Numba": _metadata.version("numba"),
        "llvmlite": llvmlite.__version__,
        "CPU": f"{host.cpu} ({platform.machine()})",
        "CPU features": " ".join(name for name in _NOTABLE_FEATURES if name in features),
        "threads": f"{get_num_threads()} (at most {cores.thread_limit()})",
        "precompiled": f"{sum(map(bool, shipped))} kernels (of {len(shipped)}) suit this CPU",
        "cache folder": store.writable_folder() or "none is writable: set NUMBA_CACHE_DIR",
    }
    print("\n".join(f"{name + ':':17}{value}" for name, value in rows.items()))
