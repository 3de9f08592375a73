"""Renumber a scattered matrix, so that its products stay in cache and its aggregates pack well."""

import numpy as np

from jitstride._dtypes import INT32, INT64
from jitstride._entries.convert import canonical_csr
from jitstride._entries.entries import Entries
from jitstride._entries.locality import miss_rate
from jitstride._entries.select import select
from jitstride._formats.graph import Graph, unknowns_of
from jitstride._kernels import Array
from jitstride._kernels.formats.nodes import MAX_SIZE
from jitstride._kernels.formats.ordering import take_rows
from jitstride._memory.fresh import new_array
from jitstride._passes import converted
from jitstride._runtime.threads import tasks_for

_SCATTERED_MISS_RATE = 0.1


def compact_order(matrix: Entries, block: int) -> Array | None:
    """Return a better order of the unknowns, which keeps nodes whole, if that will pay."""
    rows, cols = matrix.shape[0], matrix.pattern.arrays[1]
    if block > MAX_SIZE or rows > np.iinfo(INT32).max:
        return None
    if miss_rate(cols, rows, matrix.dtype.itemsize) < _SCATTERED_MISS_RATE:
        return None
    return unknowns_of(Graph(matrix, block, with_values=False).grown().nodes, block)


def renumbered(matrix: Entries, modes: Array, picks: Array) -> tuple[Entries, Array]:
    """Return a matrix and its modes in an order."""
    wide_picks, picked = converted(picks, INT64), new_array(modes.shape, modes.dtype)
    take_rows(tasks_for(modes.size), modes, picks, picked)
    return canonical_csr(select(matrix, wide_picks, wide_picks)), picked
