"""Building sparse matrices, combining them, and making them dense."""

import functools
import operator

import jitstride as js
from jitstride import _gallery
from jitstride._cli import peers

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
)


def conversion(*arguments):
    return lambda: js.COOTensor.from_triplets(*arguments, copy=False).to_csr()


class CooToCsr(_Call):
    params = (ENTRIES, ORDERS, ["f4", "f8"], THREADS)
    param_names = ("entries", "order", "dtype", "threads")

    def prepare(self, entries, order, dtype):
        return conversion(*triplets(order, entries, dtype))


class Refill(CooToCsr):
    def prepare(self, entries, order, dtype):
        rows, cols, values, shape = triplets(order, entries, dtype)
        plan = js.AssemblyPlan(rows, cols, shape)
        return functools.partial(plan.assemble, values, plan.assemble(values))


class CooToCsrByLibrary(_Call):
    params = (ENTRIES, ORDERS, ["jitstride", *peers.CONVERSIONS])
    param_names = ("entries", "order", "library")

    def prepare(self, entries, order, library):
        return peer(peers.CONVERSIONS.get(library, conversion), *triplets(order, entries))


class Densify(_Call):
    params = ([300, 5000], ["CSR", "COO"], ["f4", "f8"], THREADS)
    param_names = ("side", "layout", "dtype", "threads")

    def prepare(self, side, layout, dtype):
        matrix = _gallery.random_edges(side, side // 20).astype(dtype)
        self.output = side * side * matrix.itemsize
        return (matrix.to_csr() if layout == "CSR" else matrix).to_dense

    @unit("MiB")
    def track_memory_beyond_output(self, *_):
        """Target: under 1 MiB a thread."""
        return (allocated_bytes(self.call) - self.output) / MIB


class Combine(_Call):
    params = (
        [10**4, 2 * 10**6],
        ["7-point", "27-point, 3 unknowns", "uniform graph"],
        ["add", "matmul"],
        THREADS,
    )
    param_names = ("entries", "pattern", "operation", "threads")

    def prepare(self, entries, pattern, operation):
        matrix = MATRICES[pattern](entries)
        shift = list(range(-1, matrix.shape[0] - 1))  # so that the two patterns differ
        self.operands, self.operation = (matrix, matrix[shift]), getattr(operator, operation)
        return functools.partial(self.operation, *self.operands)

    @unit("times faster")
    def track_speedup_over_scipy(self, *_):
        """Target: at least 1.3 on all threads. SciPy leaves a product's rows unsorted."""
        theirs = [operand.to_scipy() for operand in self.operands]
        return slowdown(functools.partial(self.operation, *theirs), self.call)


class ConversionTargets:
    params = ([10**4, 4 * 10**6], ORDERS)
    param_names = ("entries", "order")

    @unit("times the input")
    def track_peak_memory(self, entries, order):
        """Target: at most 2.5."""
        arguments = triplets(order, entries)
        conversion(*arguments)()
        return allocated_bytes(conversion(*arguments)) / sum(a.nbytes for a in arguments[:3])

    @unit("times as long")
    def track_ten_times_the_entries(self, entries, order):
        """Target: at most about 15, once out of cache."""
        large, small = (triplets(order, count) for count in (10 * entries, entries))
        ratio = slowdown(conversion(*large), conversion(*small), rounds=3)
        return ratio * 10 * small[0].size / large[0].size
