"""Seeded random vectors, generated on all threads.

Each number is a hash of its global index, so a vector is the same however ranks divide it.
"""

from typing import Any

import numpy as np

from jitstride._kernels import Array, vector
from jitstride._operators.operator import Operator, Partition
from jitstride._passes.vectors import vector_tasks

_DRAW = 2**42  # counts; more than any block has numbers
_COUNTS = 2**62


class Noise:
    """`rng` is what `np.random.default_rng` takes, but None is a fixed seed."""

    def __init__(self, rng: Any = None, partition: Partition = Operator.partition) -> None:
        with partition.together():
            own = 1 if rng is None else int(np.random.default_rng(rng).integers(_COUNTS))
        self._counter, self._first_row = partition.gather(own)[0], partition.first_row

    def fill(self, x: Array, again: bool = False) -> Array:
        """Return a vector or a block after giving it new numbers, or the last ones again."""
        if not again:
            self._counter = (self._counter + _DRAW + 1) % _COUNTS
        parts = x.reshape(-1).view(x.real.dtype)
        start = self._counter + self._first_row * (parts.size // max(1, len(x)))
        vector.fill_noise(vector_tasks(parts.size), start, parts)
        return x
