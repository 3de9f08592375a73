"""Inputs and measuring tools that the benchmarks share."""

import functools
import statistics
import time
import tracemalloc

import numpy as np

import jitstride as js
from jitstride import _gallery
from jitstride._cli import peers
from jitstride._memory.recycling import free_spares

ENTRIES = [10**4, 10**7]
THREADS = ["1", "all"]
MIB = 1 << 20
_ALL_THREADS = js.get_num_threads()


class MissingLibrary(NotImplementedError):
    """Makes asv skip a benchmark. Any other NotImplementedError is a fault."""


def use_threads(threads):
    js.set_num_threads(_ALL_THREADS if threads == "all" else int(threads))


def _side(entries, per_node):
    return round((entries / per_node) ** (1 / 3))


def _bordered(inner):
    edge = js.CSRTensor.from_dense(vector((1, inner.shape[0])))
    return js.sparse.block_array([[inner, edge.T], [edge, None]], format="csr")


MATRICES = {
    "7-point": lambda n: _gallery.grid_operator(_side(n, 7)),
    "7-point constant": lambda n: _gallery.grid_operator(_side(n, 7), constant=True),
    "27-point, 3 unknowns": lambda n: _gallery.grid_operator(_side(n, 243), True, 3),
    "7-point, bordered": lambda n: _bordered(_gallery.grid_operator(_side(n, 9))),
    "uniform graph": lambda n: _gallery.random_edges(n // 10, 10).to_csr(),
    "graph with hubs": lambda n: _gallery.random_edges(n // 10, 10, hubs=True).to_csr(),
}


def _element_order(entries):
    side = _side(entries, 64) + 1
    nodes = np.arange(side**3, dtype=np.int32).reshape(side, side, side)
    elements = np.lib.stride_tricks.sliding_window_view(nodes, (2, 2, 2)).reshape(-1, 8)
    return np.repeat(elements, 8, axis=1).ravel(), np.tile(elements, 8).ravel(), side**3


def triplets(order, entries, dtype="f8"):
    """Return rows, columns, values and shape."""
    if order == "by element":
        rows, cols, size = _element_order(entries)
    elif order == "by column":
        grid = MATRICES["7-point"](entries).to_coo()
        rows, cols, size = grid.col, grid.row, grid.shape[0]
    else:
        edges = _gallery.random_edges(size := entries // 10, 10)
        rows, cols = (edges.coalesce() if order == "sorted" else edges).indices.T.copy()
        if order == "one huge row":
            rows[::2] = size // 2
    return rows, cols, vector(rows.size, dtype), (size, size)


ORDERS = ["shuffled", "by element", "sorted", "by column", "one huge row"]


def vector(shape, dtype="f8"):
    return np.random.default_rng(0).uniform(1, 2, shape).astype(dtype)


def peer(prepare, *arguments):
    """Return a peer's call, or have asv skip it if the library is missing."""
    if not (calls := peers.available({"": prepare}, *arguments)):
        raise MissingLibrary
    return calls[""]


def _best_seconds(call):
    times = []
    while len(times) < 2 or sum(times) < 0.02:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def slowdown(first, second, rounds=5):
    """Return how many times longer `first` takes than `second`, as they take turns."""
    first(), second()
    return statistics.median(_best_seconds(first) / _best_seconds(second) for _ in range(rounds))


def allocated_bytes(call):
    """Return the peak that a call allocates. Kernels allocate nothing that NumPy does not."""
    free_spares()
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def unit(name):
    """Label what a `track_` method returns."""
    return functools.partial(_labelled, name)


def _labelled(name, method):
    method.unit = name
    return method


class _Call:
    """Times `self.call`, and tracks its memory. Subclasses return it from `prepare`."""

    def setup(self, *parameters):
        named = dict(zip(self.param_names, parameters, strict=True))
        use_threads(named.pop("threads", "all"))
        self.call = self.prepare(**named)
        self.call()  # compiles

    def time_call(self, *_):
        self.call()

    @unit("bytes")
    def track_peak_memory(self, *_):
        return allocated_bytes(self.call)
