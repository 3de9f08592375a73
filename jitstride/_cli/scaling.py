"""Time the same operations on 1, 2, 4, ... threads, beside the memory bandwidth at each count."""

import functools
import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import jitstride as js
from jitstride._cli import bench
from jitstride._cli.bench import Results
from jitstride._cli.peers import Call

_CG_STEPS = 10


def thread_counts(most: int) -> list[int]:
    """Return the powers of two below `most`, and `most`."""
    return [*(1 << power for power in range((most - 1).bit_length())), most]


def _operations(data: Any) -> dict[str, Call]:
    if not isinstance(data, js.CSRTensor):
        return {"permuted copy": functools.partial(js.from_numpy(data).clone, js.contiguous_format)}
    x, y = (np.linspace(1, 2, size, dtype=data.dtype) for size in data.shape[::-1])
    optimized, triplets = data.optimize(), bench.shuffled_triplets(data)
    calls: dict[str, Call] = {
        "A @ x": lambda: data @ x,
        "optimized A @ x": lambda: optimized @ x,
        "A.T @ x": lambda: data.T @ y,
        "shuffled COO to CSR": lambda: (
            js.COOTensor.from_triplets(*triplets, data.shape, copy=False).to_csr().values
        ),
    }
    if x.size == y.size:
        calls["A + A.T"] = lambda: (data + data.T).values
        calls[f"{_CG_STEPS} CG steps"] = lambda: js.linalg.cg(
            optimized, y, rtol=0, maxiter=_CG_STEPS
        )[0]
    return calls


def _on(threads: int, call: Call) -> Any:
    with js.threads(threads):
        return call()


def _measure(operation: str, call: Call, counts: list[int], rounds: int) -> Results:
    calls: dict[str, Call] = {str(count): functools.partial(_on, count, call) for count in counts}
    digests = {hashlib.sha256(np.asarray(each()).data).digest() for each in calls.values()}
    seconds = list(bench.median_seconds(calls, rounds).values())
    speedups = [seconds[0] / each for each in seconds]
    return {
        "operation": operation,
        "seconds": seconds,
        "speedups": speedups,
        "same_bits": len(digests) == 1,
    }


def run(files: Sequence[Path], quick: bool, show: Callable[[str], None]) -> Results:
    """Measure the matrices in `files`, or the built-in cases, telling `show` what is going on."""
    show("loading")
    counts, measured = thread_counts(js.get_num_threads()), []
    for name, data in bench.inputs(files, quick):
        operations = []
        for operation, call in _operations(data).items():
            show(f"{name}: {operation}")
            operations.append(_measure(operation, call, counts, 1 if quick else 3))
        measured.append({"name": name, "operations": operations})
    show("measuring memory bandwidth")
    rates = [_on(count, functools.partial(bench.read_bandwidth, quick)) for count in counts]
    return {
        **bench.machine(),
        "thread_counts": counts,
        "gigabytes_per_second": rates,
        "cases": measured,
    }


def is_ours_right(operation: Results) -> bool:
    """Return whether every thread count gave the same result in a measurement."""
    return bool(operation["same_bits"])
