"""Read entries back from a format's arrays, through a walk of `_kernels/formats/walks.py`."""

from typing import Any, NamedTuple

import numpy as np

from jitstride._kernels import Array
from jitstride._kernels.formats.walks import COUNT, DIAGONAL, LIST, Walk, listing_kernel
from jitstride._runtime.threads import tasks_for

_WALK_WORK = 2
_NO_INDICES = np.empty(0, np.int32)


class Piece(NamedTuple):
    """Arrays with their walk, which visits `units` units that hold about `size` entries in all."""

    walk: Walk
    arrays: Any
    units: int
    size: int

    def _run(self, mode: int, ends: Array, shift: int, out: tuple[Array, Array, Array]) -> None:
        listing_kernel(self.walk)(ends.size, self.arrays, self.units, ends, (mode, shift, out))

    def list_entries(self, start: int, out: tuple[Array, Array, Array]) -> int:
        """Write rows, columns and values from `start` on, and return where they end."""
        self._run(COUNT, counts := np.zeros(tasks_for(_WALK_WORK * self.size), np.intp), 0, out)
        self._run(LIST, ends := start + counts.cumsum() - counts, 0, out)
        return int(ends[-1])

    def copy_diagonal(self, shift: int, out: Array) -> None:
        """Write the entries of one diagonal to their places in `out`."""
        counts = np.zeros(tasks_for(_WALK_WORK * self.size), np.intp)
        self._run(DIAGONAL, counts, shift, (_NO_INDICES, _NO_INDICES, out))
