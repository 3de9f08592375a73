"""Renumber a matrix, so that its products stay in cache and its aggregates pack well."""

import numpy as np

from jitstride._dtypes import INT32
from jitstride._entries.entries import Entries
from jitstride._entries.symmetry import Symmetry
from jitstride._formats import levels
from jitstride._formats.graph import Graph, unknowns_of
from jitstride._kernels import Array
from jitstride._kernels.formats.nodes import MAX_SIZE
from jitstride._kernels.formats.ordering import take_rows
from jitstride._memory.fresh import new_array
from jitstride._multigrid.level import Level
from jitstride._multigrid.skew import SKEWED, skew
from jitstride._runtime.threads import tasks_for

_DIFFUSIVE = SKEWED / 8  # so that the next two levels are not skewed either


def _is_diffusive(matrix: Entries, modes: Array, block: int) -> bool:
    """Where convection matters, other aggregates can take a third of the steps, or three times."""
    if Symmetry(matrix, allows_rounding=True).is_likely():
        return True
    return skew(Level(matrix, modes, block, is_finest=True), True) < _DIFFUSIVE


def compact_order(matrix: Entries, modes: Array, block: int) -> Array | None:
    """Return a better order of the unknowns, which keeps nodes whole, if that will pay."""
    if block > MAX_SIZE or matrix.shape[0] > np.iinfo(INT32).max:
        return None
    if levels.is_scattered(matrix):
        return unknowns_of(Graph(matrix, block, with_values=False).grown().nodes, block)
    is_wanted = levels.may_need_levels(matrix) and _is_diffusive(matrix, modes, block)
    return levels.level_order(matrix, block) if is_wanted else None


def renumbered(matrix: Entries, modes: Array, picks: Array) -> tuple[Entries, Array]:
    """Return a matrix and its modes in an order."""
    take_rows(tasks_for(modes.size), modes, picks, picked := new_array(modes.shape, modes.dtype))
    return levels.permuted(matrix, picks), picked
