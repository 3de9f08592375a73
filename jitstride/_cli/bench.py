"""Time jitstride and its peers on the same inputs, and check what each returns."""

import functools
import math
import statistics
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from llvmlite import binding

import jitstride as js
from jitstride import _gallery
from jitstride._cli import peers
from jitstride._cli.peers import Call
from jitstride._kernels import Array

OURS, OURS_OPTIMIZED = "jitstride", "jitstride optimized"
Results = dict[str, Any]

_TURN_SECONDS = 0.03
_SETTLE_SECONDS = 0.02  # for the previous library's threads to stop spinning
_LOOP_STEPS = 10
_BANDWIDTH_ITEMS = 1 << 25  # two such vectors are larger than most caches
_TOLERANCE = 256  # rounding errors, relative to the magnitudes that a row sums


def _best_of_turn(call: Call) -> float:
    time.sleep(_SETTLE_SECONDS)
    times: list[float] = []
    while len(times) < 2 or sum(times) < _TURN_SECONDS:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def median_seconds(calls: dict[str, Call], rounds: int) -> dict[str, float]:
    """The libraries take turns, so that a slow spell of the machine falls on all alike."""
    turns = [[_best_of_turn(call) for call in calls.values()] for _ in range(rounds)]
    return dict(zip(calls, map(statistics.median, zip(*turns, strict=True)), strict=True))


def _compare(
    operation: str, calls: dict[str, Call], is_right: Callable[[Any], Any], nbytes: int, rounds: int
) -> Results:
    verdicts = {name: bool(is_right(call())) for name, call in calls.items()}
    seconds = median_seconds(calls, rounds)
    rivals = [t for name, t in seconds.items() if not name.startswith(OURS) and verdicts[name]]
    timings = [
        {
            "library": name,
            "seconds": seconds[name],
            "speedup": min(rivals) / seconds[name] if rivals else None,
            "gigabytes_per_second": nbytes / seconds[name] / 1e9,
            "correct": verdicts[name],
        }
        for name in calls
    ]
    return {"operation": operation, "timings": timings}


def _product_check(matrix: js.CSRTensor, x: Array) -> Callable[[Any], Any]:
    """Return a test of a product against sums that NumPy alone works out."""
    rows = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
    expected, bound = np.zeros(matrix.shape[0], x.dtype), np.zeros(matrix.shape[0])
    with np.errstate(all="ignore"):
        terms = matrix.values * x[matrix.indices]
        np.add.at(expected, rows, terms)
        np.add.at(bound, rows, np.abs(terms))
    bound *= _TOLERANCE * np.finfo(x.dtype).eps * np.sqrt(1 + np.diff(matrix.indptr))
    is_finite = np.isfinite(bound)
    return lambda y: np.all(
        np.abs(np.asarray(y)[is_finite] - expected[is_finite]) <= bound[is_finite]
    )


def _time_products(matrix: js.CSRTensor, rounds: int) -> Results:
    x = np.random.default_rng(0).uniform(-1, 1, matrix.shape[1]).astype(matrix.dtype)
    y, optimized = np.empty(matrix.shape[0], x.dtype), matrix.optimize()
    calls: dict[str, Call] = {
        OURS: functools.partial(matrix.mv, x, out=y),
        OURS_OPTIMIZED: functools.partial(optimized.mv, x, out=y),
        **peers.available(peers.PRODUCTS, matrix, x),
    }
    nbytes = sum(array.nbytes for array in (*matrix.to_tuple()[:3], x, y))
    result = _compare("A @ x", calls, _product_check(matrix, x), nbytes, rounds)
    saved = result["timings"][0]["seconds"] - result["timings"][1]["seconds"]
    setup = median_seconds({"": matrix.optimize}, rounds)[""]
    pays = saved > 0 and not optimized.format.startswith("csr")
    result["optimize"] = {
        "format": optimized.format,
        "seconds": setup,
        "pays_after_products": math.ceil(setup / saved) if pays else None,
    }
    return result


def _time_loop(matrix: js.CSRTensor, rounds: int) -> Results:
    """Time products in company: NumPy's norm calls BLAS, whose idle threads then hold the cores."""
    start = np.random.default_rng(0).uniform(-1, 1, matrix.shape[1]).astype(matrix.dtype)
    loop = functools.partial(_gallery.power_method, start=start, steps=_LOOP_STEPS)
    calls: dict[str, Call] = {
        OURS: functools.partial(loop, matrix),
        OURS_OPTIMIZED: functools.partial(loop, matrix.optimize()),
        **peers.available({"SciPy": lambda: functools.partial(loop, matrix.to_scipy())}),
    }

    def is_right(last_step: tuple[Array, Array]) -> Any:
        return _product_check(matrix, last_step[0])(last_step[1])

    nbytes = _LOOP_STEPS * (sum(a.nbytes for a in matrix.to_tuple()[:3]) + 5 * start.nbytes)
    return _compare(f"{_LOOP_STEPS} x (A @ x, norm)", calls, is_right, nbytes, rounds)


def shuffled_triplets(matrix: js.CSRTensor) -> tuple[Array, Array, Array]:
    """Return the rows, columns and values in random order."""
    order = np.random.default_rng(0).permutation(matrix.nnz)
    rows, cols = matrix.to_coo().indices.T
    return rows[order], cols[order], matrix.values[order]


def _time_conversion(matrix: js.CSRTensor, rounds: int) -> Results:
    triplets = shuffled_triplets(matrix)

    def is_right(result: Any) -> bool:
        values = result.values if isinstance(result, js.CSRTensor) else result.data
        pairs = zip((result.indptr, result.indices, values), matrix.to_tuple()[:3], strict=True)
        return all(np.array_equal(got, want, equal_nan=True) for got, want in pairs)

    calls: dict[str, Call] = {
        OURS: lambda: js.COOTensor.from_triplets(*triplets, matrix.shape, copy=False).to_csr(),
        **peers.available(peers.CONVERSIONS, *triplets, matrix.shape),
    }
    nbytes = sum(array.nbytes for array in (*triplets, *matrix.to_tuple()[:3]))
    return _compare("shuffled COO to CSR", calls, is_right, nbytes, rounds)


def _time_copy(view: Array, rounds: int) -> Results:
    ours = functools.partial(js.from_numpy(view).clone, js.contiguous_format)
    calls: dict[str, Call] = {OURS: ours, **peers.available(peers.COPIES, view)}

    def is_right(result: Any) -> bool:
        return np.array_equal(np.asarray(result), view, equal_nan=True)

    return _compare("permuted copy", calls, is_right, 2 * view.nbytes, rounds)


def _built_in(quick: bool) -> Iterator[tuple[str, Any]]:
    side, nodes, pixels = (16, 4000, 128) if quick else (120, 1_000_000, 4000)
    yield f"7-point grid {side}^3", _gallery.grid_operator(side)
    yield f"27-point grid {side // 3}^3, 3 unknowns", _gallery.grid_operator(side // 3, True, 3)
    yield f"graph with hubs, {nodes:,} nodes", _gallery.random_edges(nodes, 10, hubs=True).to_csr()
    yield f"{pixels}^2 transpose", _gallery.permuted_array("f4", (pixels, pixels), (1, 0))
    yield "RGB image to planes", _gallery.permuted_array("u1", (pixels, pixels, 3), (2, 0, 1))


def _from_file(path: Path) -> Any:
    matrix = js.load(path)
    if isinstance(matrix, js.Tensor):
        return matrix.numpy().T
    return matrix if matrix.dtype.char in "fdFD" else matrix.astype(np.float64)


def inputs(files: Sequence[Path], quick: bool) -> Iterable[tuple[str, Any]]:
    """Return named cases. Every file is read first, so a bad one is reported before any waiting."""
    return [(path.name, _from_file(path)) for path in files] or _built_in(quick)


def machine() -> Results:
    """Return what every report starts with."""
    return {
        "version": js.__version__,
        "cpu": binding.get_host_cpu_name(),
        "threads": js.get_num_threads(),
    }


def read_bandwidth(quick: bool) -> float:
    """Return the gigabytes that the current threads read in a second."""
    vectors = [js.ones(_BANDWIDTH_ITEMS // (8 if quick else 1)).numpy() for _ in range(2)]
    seconds = min(_best_of_turn(lambda: js.linalg.dot(*vectors)) for _ in range(5))
    return 2 * vectors[0].nbytes / seconds / 1e9


def run(files: Sequence[Path], quick: bool, show: Callable[[str], None]) -> Results:
    """Measure the matrices in `files`, or the built-in cases, telling `show` what is going on."""
    show("loading")
    rounds, measured = 2 if quick else 5, []
    for name, data in inputs(files, quick):
        alone: list[Any] = [_time_copy]
        if isinstance(data, js.CSRTensor):
            alone = [_time_products, _time_conversion]
        has_loop = isinstance(data, js.CSRTensor) and data.shape[0] == data.shape[1]
        show(f"{name}: timing 1 of {1 + has_loop}, alone")
        operations = [job(data, rounds) for job in alone]
        if has_loop:
            show(f"{name}: timing 2 of 2, beside BLAS")
            operations.append(_time_loop(data, rounds))
        facts = {"shape": list(data.shape), "dtype": str(data.dtype), "entries": data.size}
        measured.append({"name": name, **facts, "operations": operations})
    show("measuring memory bandwidth")
    return {
        **machine(),
        "bandwidth_gigabytes_per_second": read_bandwidth(quick),
        "cases": measured,
    }


def is_ours_right(operation: Results) -> bool:
    """Return whether jitstride passed its checks in a measurement."""
    return all(t["correct"] for t in operation["timings"] if t["library"].startswith(OURS))
