"""An upper bound on the speed-up from more cores than this machine has.

Work is cut as for that many threads, and each task is timed alone. A launch then counts for as long
as its tasks would take if each went to the first free thread. Memory bandwidth is left out.
"""

import functools
import time
from unittest import mock

import numpy as np

import jitstride as js
from jitstride._cli.bench import shuffled_triplets
from jitstride._runtime import jit, threads

from .common import MATRICES, allocated_bytes, unit, vector

_LAUNCH_SECONDS = 5e-6


class ManyCores:
    """Stands in for the thread pool, and keeps the time that real threads would not have needed."""

    def __init__(self, count):
        self.count, self.spared = count, 0.0

    def launch(self, kernel, tasks, *arguments):
        stamps = [time.perf_counter()]
        for task in range(tasks):
            kernel.body(task, tasks, *arguments)
            stamps.append(time.perf_counter())
        free_at = np.full(self.count, _LAUNCH_SECONDS if tasks > 1 else 0.0)
        for length in np.diff(stamps):
            free_at[free_at.argmin()] += length
        self.spared += time.perf_counter() - stamps[0] - free_at.max()

    def seconds(self, call):
        with (
            mock.patch.object(threads, "_process_count", self.count),
            mock.patch.object(jit.kernel, "__call__", lambda *arguments: self.launch(*arguments)),
        ):
            self.spared, start = 0.0, time.perf_counter()
            self.result = call()
            elapsed, self.result = time.perf_counter() - start, None
        return elapsed - self.spared


def _operations(A, shuffled, x):
    return {
        "A @ x": lambda: A @ x,
        "A @ 8 columns": functools.partial(A.mm, vector((x.size, 8))),
        "A.T @ x": lambda: A.T @ x,
        "shuffled COO @ x": lambda: shuffled @ x,
        "COO to CSR": shuffled.to_csr,
        "construct CSR": lambda: js.CSRTensor(*A.to_tuple()),
        "transpose": lambda: A.T.to_csr(),
        "column sums": lambda: A.sum(0),
        "A[:, mask]": functools.partial(A.__getitem__, (slice(None), x > 1.5)),
        "optimize": A.optimize,
    }


def speedup_on_32_threads(call):
    one, many = (min(ManyCores(n).seconds(call) for _ in range(5)) for n in (1, 32))
    return one / many


class ModelledScaling:
    params = (
        [10**4, 16 * 10**6],
        ["7-point", "graph with hubs"],
        [
            "A @ x",
            "A @ 8 columns",
            "A.T @ x",
            "shuffled COO @ x",
            "COO to CSR",
            "construct CSR",
            "transpose",
            "column sums",
            "A[:, mask]",
            "optimize",
        ],
    )
    param_names = ("entries", "pattern", "operation")
    timeout = 600

    def setup(self, entries, pattern, operation):
        A = MATRICES[pattern](entries)
        shuffled = js.COOTensor.from_triplets(*shuffled_triplets(A), A.shape)
        self.call = _operations(A, shuffled, vector(A.shape[0]))[operation]
        self.input_bytes = shuffled.nbytes

    @unit("times one thread's speed")
    def track_32_threads(self, *_):
        """Target: at least 8 on the large matrices."""
        return speedup_on_32_threads(self.call)

    @unit("times the triplets")
    def track_memory_on_128_threads(self, *_):
        """With the result. Target: at most 3."""
        run = functools.partial(ManyCores(128).seconds, self.call)
        run()  # compiles
        return allocated_bytes(run) / self.input_bytes


_SOLVES = {
    "amg": lambda A, b, M: js.linalg.amg(A),
    "cg with it": lambda A, b, M: js.linalg.cg(A, b, rtol=1e-8, M=M),
    "gmres": lambda A, b, M: js.linalg.gmres(A, b, maxiter=1),
    "minres": lambda A, b, M: js.linalg.minres(A, b, maxiter=20),
    "lsqr": lambda A, b, M: js.linalg.lsqr(A, b, iter_lim=20),
    "eigsh": lambda A, b, M: js.linalg.eigsh(A, 1, which="LA", tol=1e-2),
    "svds": lambda A, b, M: js.linalg.svds(A, 1, tol=0.2),
    "lobpcg": lambda A, b, M: js.linalg.lobpcg(A, b[:, None], M=M, tol=1e-2, largest=False),
    "expm_multiply": lambda A, b, M: js.linalg.expm_multiply(A, b, t=-5.0),
}


class ModelledSolvers:
    params = ([10**4, 16 * 10**6], list(_SOLVES))
    param_names = ("entries", "operation")
    timeout = 600

    @unit("times one thread's speed")
    def track_32_threads(self, entries, operation):
        """Target: at least 8 on the large matrix."""
        A = MATRICES["7-point"](entries)
        operands = A, vector(A.shape[0]), js.linalg.amg(A)
        return speedup_on_32_threads(functools.partial(_SOLVES[operation], *operands))
