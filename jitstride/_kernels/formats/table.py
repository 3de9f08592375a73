"""Value indexing: find a matrix's distinct values, and replace each by a small code.

The values' bits are the keys of an open-addressing hash table, which all tasks fill together by
compare-and-swap. An empty slot holds 0, so the value 0 needs no slot. Which slot a value gets
depends on the timing, but the set of values does not.
"""

from typing import Any

import numpy as np

from jitstride._kernels import Array
from jitstride._kernels.simd.memory import address_of
from jitstride._kernels.simd.scalars import get, put
from jitstride._kernels.split import even_share
from jitstride._runtime.atomics import load, replace, subtract
from jitstride._runtime.jit import inline, kernel

_GOLDEN_RATIO = 0x9E3779B97F4A7C15 - 2**64


@inline
def _slot_of(keys: Array, key: int, slot: int) -> int:
    """Return the slot that holds a key, or the empty one where it would. A `slot` of -1 hashes."""
    if slot < 0:
        slot = ((key ^ key >> 32) * _GOLDEN_RATIO >> 40) & (keys.size - 1)
    while get(keys, slot) != key and get(keys, slot) != 0:
        slot = (slot + 1) & (keys.size - 1)
    return slot


@inline
def _key(bits: Array, k: int) -> Any:
    return np.int64(get(bits, k))


@kernel
def collect_values(task: int, tasks: int, bits: Array, keys: Array, room: Array) -> None:
    """Insert each value. `room[0]` counts down for each new one, and all stop once it is
    negative."""
    first, stop = even_share(task, tasks, bits.size)
    for k in range(first, stop):
        key = _key(bits, k)
        slot = _slot_of(keys, key, -1)
        while key != 0 and load(address_of(keys) + 8 * slot) != key:
            if load(address_of(room)) < 0:
                return
            if replace(address_of(keys) + 8 * slot, 0, key):
                subtract(address_of(room), 1)
            slot = _slot_of(keys, key, slot)


@kernel
def encode_values(
    task: int, tasks: int, bits: Array, keys: Array, codes: Array, out: Array
) -> None:
    """Set `out[k]` to `codes[slot]` for the slot that holds value k, or to 0 for a zero."""
    first, stop = even_share(task, tasks, bits.size)
    for k in range(first, stop):
        put(out, k, get(codes, _slot_of(keys, _key(bits, k), -1)) if get(bits, k) else 0)
