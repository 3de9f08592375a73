"""Value indexing: a table of a matrix's distinct values, if they are few."""

from typing import NamedTuple

import numpy as np

from jitstride._kernels import Array
from jitstride._kernels.formats.table import collect_values, encode_values
from jitstride._runtime.team import MAX_THREADS
from jitstride._runtime.threads import tasks_for

_MOST_VALUES = 2047  # a table that leaves L1 is slower than the values themselves
_ITEMSIZE = 8  # narrower values load faster than they are looked up
_USES = 32  # of each value, on average, for its place in the table to pay


class Table(NamedTuple):
    """Distinct values, of which the first is 0, and a hash table from their bits to their codes."""

    values: Array
    keys: Array
    codes: Array

    def encoded(self, values: Array) -> Array:
        """Return the positions of values that are all in the table."""
        out = np.empty(values.size, self.codes.dtype)
        encode_values(tasks_for(values.size), _bits(values), self.keys, self.codes, out)
        return out


def _bits(values: Array) -> Array:
    return values.view(np.uint64)


def find_table(values: Array) -> Table | None:
    """Return the table, unless it would be too large to pay."""
    if values.itemsize != _ITEMSIZE:
        return None
    room = np.array([min(_MOST_VALUES, values.size // _USES)])
    keys = np.zeros(2 << int(room[0] + MAX_THREADS).bit_length(), np.int64)
    collect_values(tasks_for(values.size), _bits(values), keys, room)
    if room[0] < 0:
        return None
    slots = np.flatnonzero(keys)
    slots = slots[np.argsort(keys[slots])]
    codes = np.zeros(keys.size, np.min_scalar_type(slots.size))
    codes[slots] = np.arange(1, slots.size + 1)
    return Table(np.append(0, keys[slots]).view(values.dtype), keys, codes)
