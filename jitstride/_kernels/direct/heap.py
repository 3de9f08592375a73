"""A binary heap of vertices, whose keys may only rise while they are in it. The greatest is
first."""

from typing import NamedTuple

from jitstride._kernels.simd.pointers import Pointer
from jitstride._kernels.simd.scalars import get, offset, put
from jitstride._runtime.jit import inline, subroutine


class Heap(NamedTuple):
    """The caller keeps the number of vertices in it."""

    vertices: Pointer  # in the order of the heap
    places: Pointer  # of each vertex among those
    keys: Pointer  # of each vertex


@inline
def _set(heap: Heap, place: int, vertex: int) -> None:
    put(heap.vertices, place, vertex)
    put(heap.places, vertex, place)


@subroutine
def lift(heap: Heap, vertex: int, place: int) -> None:
    """Restore the order after the key of the vertex at a place has risen, or it was appended
    there."""
    key = get(heap.keys, vertex)
    while place > 0:
        above = offset(heap.vertices, (place - 1) >> 1)
        if get(heap.keys, above) >= key:
            break
        _set(heap, place, above)
        place = (place - 1) >> 1
    _set(heap, place, vertex)


@inline
def pop(heap: Heap, size: int) -> int:
    """Remove and return the first of `size` vertices."""
    vertices, keys = heap.vertices, heap.keys
    first, last, place = offset(vertices, 0), offset(vertices, size - 1), 0
    while 2 * place + 2 < size:
        below = 2 * place + 1
        below += get(keys, get(vertices, below + 1)) > get(keys, get(vertices, below))
        if get(keys, get(vertices, below)) < get(keys, last):
            break
        _set(heap, place, offset(vertices, below))
        place = below
    _set(heap, place, last)
    return first
