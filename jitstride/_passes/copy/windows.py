"""Plan a copy of small items by byte shuffles.

Each 16 bytes of the target are assembled from a few *windows*: loads of 16 consecutive bytes of the
source, each with a mask that says which of its bytes goes where. A greedy cover finds the fewest.
"""

import numpy as np

from jitstride._kernels import Array
from jitstride._kernels.simd.shuffles import NOT_PICKED, WINDOW

_COUNTS = 1, 2, 3, 4, 6, 8  # each is a compilation


def find_windows(sources: Array, most: int) -> tuple[Array, Array] | None:
    """Return the windows' starts, (pieces, count), and their masks, (pieces, count, 16).

    `sources[i]` is the source offset of the target's byte i. The last piece overlaps the one
    before, so that it ends with the last byte. No window reads outside the range of `sources`. The
    result is None if more than `most` windows would be needed for a piece.
    """
    last_start = sources.max() + 1 - WINDOW
    if last_start < sources.min():
        return None
    rows = np.minimum(np.arange(0, sources.size, WINDOW), sources.size - WINDOW)
    wanted = sources[rows[:, None] + np.arange(WINDOW)]
    is_left = np.ones(wanted.shape, bool)
    starts, masks = [], []
    for count in range(1, min(most, _COUNTS[-1]) + 1):
        starts.append(start := wanted.min(1, where=is_left, initial=last_start))
        positions = wanted - start[:, None]
        is_picked = is_left & (positions < WINDOW)
        masks.append(np.where(is_picked, positions, NOT_PICKED))
        is_left ^= is_picked
        if count in _COUNTS and not is_left.any():
            return np.stack(starts, 1), np.stack(masks, 1)
    return None
