"""Sparse matrices times vectors and blocks."""

import functools

import numpy as np

import jitstride as js
from jitstride._cli import peers
from jitstride._runtime.threads import forced_tasks

from .common import (
    ENTRIES,
    MATRICES,
    MIB,
    ORDERS,
    THREADS,
    _Call,
    allocated_bytes,
    peer,
    slowdown,
    triplets,
    unit,
    vector,
)


def product_call(matrix):
    x = vector(matrix.shape[1], matrix.dtype)
    return functools.partial(matrix.mv, x, out=np.empty(matrix.shape[0], matrix.dtype))


class CsrVector(_Call):
    params = (ENTRIES, list(MATRICES), ["f4", "f8", "c16"], THREADS)
    param_names = ("entries", "pattern", "dtype", "threads")

    def prepare(self, entries, pattern, dtype):
        return product_call(MATRICES[pattern](entries).astype(dtype))


class OptimizedVector(CsrVector):
    def prepare(self, entries, pattern, dtype):
        return product_call(MATRICES[pattern](entries).astype(dtype).optimize())


class VectorByLibrary(_Call):
    params = (ENTRIES, list(MATRICES), ["jitstride", *peers.PRODUCTS])
    param_names = ("entries", "pattern", "library")

    def prepare(self, entries, pattern, library):
        matrix = MATRICES[pattern](entries)
        if library == "jitstride":
            return product_call(matrix)
        return peer(peers.PRODUCTS[library], matrix, vector(matrix.shape[1]))


class CooVector(_Call):
    params = (ENTRIES, ORDERS, ["f4", "f8"], THREADS)
    param_names = ("entries", "order", "dtype", "threads")

    def prepare(self, entries, order, dtype):
        return product_call(js.COOTensor.from_triplets(*triplets(order, entries, dtype)))


class CooVectorBesideScipy:
    params, param_names = (ENTRIES, ORDERS), ("entries", "order")

    @unit("times SciPy's speed")
    def track_speedup(self, entries, order):
        """Target when large: 1.3."""
        matrix = js.COOTensor.from_triplets(*triplets(order, entries))
        x = vector(matrix.shape[1])
        return slowdown(*(functools.partial(A.__matmul__, x) for A in (matrix.to_scipy(), matrix)))


class OtherProducts(_Call):
    params = (
        ENTRIES,
        ["7-point", "graph with hubs"],
        ["A.T @ x", "A @ complex", "A @ block"],
        THREADS,
    )
    param_names = ("entries", "pattern", "product", "threads")

    def prepare(self, entries, pattern, product):
        matrix = MATRICES[pattern](entries)
        shape = (matrix.shape[0], 8) if product == "A @ block" else matrix.shape[0]
        x = vector(shape, "c16" if product == "A @ complex" else "f8")
        return functools.partial((matrix.T if product == "A.T @ x" else matrix).__matmul__, x)


class Optimize(_Call):
    params = (ENTRIES, list(MATRICES), THREADS)
    param_names = ("entries", "pattern", "threads")

    def prepare(self, entries, pattern):
        return MATRICES[pattern](entries).optimize


class ProductTargets:
    params = ([3 * 10**5, 10**7], list(MATRICES))
    param_names = ("entries", "pattern")

    def setup(self, entries, pattern):
        self.matrix = MATRICES[pattern](entries)
        self.operator, self.product = self.matrix.optimize(), product_call(self.matrix)
        self.product()

    @unit("MiB")
    def track_memory_of_mv_with_out(self, *_):
        """Target: under 1 MiB a thread."""
        return allocated_bytes(self.product) / MIB

    @unit("plain products")
    def track_cost_of_optimize(self, *_):
        """Target: at most 15 on grids and 40 on graphs."""
        return slowdown(self.matrix.optimize, self.product)

    @unit("times the CSR")
    def track_optimized_size(self, *_):
        """Target: at most 1.1."""
        return self.operator.nbytes / self.matrix.nbytes

    @unit("times the CSR's time")
    def track_optimized_time(self, *_):
        """Target: at most 1.05."""
        return slowdown(product_call(self.operator), self.product)


class ScatterWorkspace:
    params = ([10**5, 10**7], ORDERS, [2, 32, 128])
    param_names = ("entries", "order", "tasks")

    @unit("times the matrix")
    def track_workspace(self, entries, order, tasks):
        """Target: at most half the matrix, for any number of tasks."""
        matrix = js.COOTensor.from_triplets(*triplets(order, entries))
        product = product_call(matrix)
        with forced_tasks(tasks):
            product()
            return allocated_bytes(product) / matrix.nbytes
