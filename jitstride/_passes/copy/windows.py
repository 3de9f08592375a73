"""Cover the source bytes of each 16 bytes of a target with as few windows of 16 as will do."""

import numpy as np

from jitstride._kernels import Array
from jitstride._kernels.simd.shuffles import NOT_PICKED, WINDOW

_COUNTS = 1, 2, 3, 4, 6, 8  # each is a compilation


def find_windows(sources: Array, most: int) -> tuple[Array, Array] | None:
    """Given where each byte comes from, return the windows' starts and masks, a row for each 16.

    The last row steps back to end with the last byte. No window leaves the span of `sources`.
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
