"""The symbolic analysis: all that a multifrontal factorisation knows before it sees a value.

Liu, SIAM Rev. 34 (1992) 82-109. `_kernels/direct/layout.py` defines the fronts and their storage.
"""

import itertools
from typing import NamedTuple

import numpy as np

from jitstride._direct.ordering import Ordering
from jitstride._dtypes import INT32, INT64
from jitstride._kernels import Array, Pair
from jitstride._kernels.direct import tree as kernels
from jitstride._kernels.direct.layout import Bundles, Tree
from jitstride._kernels.direct.rows import Sources, find_borders
from jitstride._runtime.machine import TooLargeError, require_memory
from jitstride._runtime.threads import get_num_threads

_TASKS_A_THREAD = 4
_ONLY_BUNDLE = np.zeros(1, INT64)


class Places(NamedTuple):
    """Where fronts leave their results for their parents, as `tree.place_results` finds."""

    at: Array
    shared_size: int
    stack_size: int


def require_room(nbytes: int) -> None:
    """Refuse a factorisation that cannot fit in memory."""
    try:
        require_memory(nbytes, "the factorisation")
    except TooLargeError as error:
        raise TooLargeError(f"{error}: use jitstride.linalg.cg with M='amg'") from None


def light_tasks(bundles: Array) -> int:
    """Return the tasks for a pass over some bundles, in which each task takes several."""
    return (
        bundles.size
        if bundles.size == 1
        else min(bundles.size, _TASKS_A_THREAD * get_num_threads())
    )


class Analysis:
    """The fronts of a symmetric pattern, and their schedule. It never changes.

    Attributes:
        levels: The bundles of each level, from the leaves up and the heaviest first. Those of one
            level are independent.
        works: About the time of each bundle, in flops.
        entries, flops: Those of one plane of the factors.
        most_rows: In any front, with its padding.
    """

    def __init__(self, pattern: Pair, ordering: Ordering) -> None:
        self.size = pattern[0].size - 1
        perm, positions = np.empty(self.size, INT32), np.empty(self.size, INT32)
        self.tree = tree = self._fronts(ordering, (perm, positions))
        self.sources = Sources(*pattern, perm, positions, np.empty_like(pattern[1]))
        self._front_levels = levels = np.empty_like(tree.parent)
        self._schedule(levels)
        for chosen in self.levels:
            find_borders(light_tasks(chosen), tree, self.sources, self.bundles, chosen)
        kernels.place_factors(tree, totals := np.empty(3))
        self.entries, self.flops, self.most_rows = map(int, totals.tolist())
        self.plane_size = tree.factor_at.item(-1)
        self.updates, self.sums = self._places(True), self._places(False)

    @staticmethod
    def _fronts(ordering: Ordering, numbering: Pair) -> Tree:
        blocks, block_of = ordering
        count = kernels.merge_blocks(blocks, front_of := np.empty_like(blocks.pivots))
        first, by_front = np.empty(count + 1, INT32), np.empty((5, count), INT32)
        parent, child, sibling, border, joining = by_front
        rows_at, factor_at = np.empty(count + 1, INT64), np.empty(count + 1, INT64)
        fields = first, parent, child, sibling, border, joining, rows_at
        kernels.link_fronts(
            blocks, front_of, block_of, Tree(*fields, first, first, factor_at), numbering
        )
        return Tree(*fields, np.empty(rows_at[-1], INT32), np.empty(rows_at[-1], INT32), factor_at)

    def _schedule(self, front_levels: Array) -> None:
        fronts, starts = np.empty_like(front_levels), np.empty_like(self.tree.first)
        works = np.empty(front_levels.size)
        count = kernels.make_bundles(self.tree, front_levels, Bundles(fronts, starts), works)
        self.bundles, self.works = Bundles(fronts, starts[: count + 1].copy()), works[:count].copy()
        self.levels: list[Array] = [_ONLY_BUNDLE] * count
        if count > 1:
            levels = front_levels[fronts[starts[:count]]]
            ranked = np.lexsort((-self.works, -levels))
            cuts = [0, *(np.flatnonzero(np.diff(levels)) + 1).tolist(), count]
            self.levels = [ranked[start:stop] for start, stop in itertools.pairwise(cuts)]

    def _places(self, are_updates: bool) -> Places:
        at, sizes = np.empty(self._front_levels.size, INT64), np.empty(2, INT64)
        kernels.place_results(
            self.tree, self._front_levels, self.bundles.fronts, are_updates, at, sizes
        )
        return Places(at, *sizes.tolist())

    def peak_bytes(self, planes: int, values: Array) -> int:
        """Return the memory of the factors, and of the updates that pass between tasks."""
        return planes * (self.plane_size + self.updates.shared_size) * values.itemsize

    @property
    def nbytes(self) -> int:
        """The bytes of the index arrays."""
        arrays = *self.tree, *self.sources, *self.bundles, self.updates.at, self.sums.at
        return sum(array.nbytes for array in arrays)
