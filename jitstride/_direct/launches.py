"""Cut long work into launches, between which Python sees Ctrl-C."""

from collections.abc import Iterator

import numpy as np

from jitstride._kernels import Array
from jitstride._runtime.threads import get_num_threads


def in_slices(items: Array, works: Array, most: float) -> Iterator[Array]:
    """Yield consecutive items, whose works add up to about `most` for each thread."""
    if len(items) == 1:
        yield items
        return
    threads, ends, start = get_num_threads(), np.cumsum(works), 0
    while start < len(items):
        reach = ends[start] + most * threads
        stop = max(start + threads, int(np.searchsorted(ends, reach)))
        yield items[start:stop]
        start = stop
