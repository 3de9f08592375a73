"""Write the table of words that describes a plan to its kernel. See `_kernels/records.py`."""

from typing import Any

import numpy as np

from jitstride._kernels import Array
from jitstride._kernels.records import record_bytes


class Table:
    """Blocks of words, one after another, behind room for a header of the given class."""

    def __init__(self, header: Any) -> None:
        self._blocks: list[Array] = []
        self._nbytes = record_bytes(header)

    def add(self, *blocks: Any) -> int:
        """Append records, lists of records or integer arrays. Return the offset of the first."""
        start = self._nbytes
        for block in blocks:
            self._blocks.append(words := np.asarray(block, np.intp).ravel())
            self._nbytes += words.nbytes
        return start

    def finished(self, header: tuple[int, ...]) -> Array:
        """Return all the words."""
        return np.concatenate([np.array(header, np.intp), *self._blocks])
