"""Stride inference: can a layout be read in a new shape without moving data, and with what strides?

The source falls into runs of dimensions that continue one another in memory. A view exists if
every run is covered by whole dimensions of the new shape.
"""

from jitstride._kernels import Array
from jitstride._kernels.simd.scalars import get, put
from jitstride._runtime.jit import brief

VIEWABLE, BAD_SHAPE = -1, -2
MAX_ELEMENTS = 2**63 - 1


@brief
def infer_strides(words: Array, rank: int, new_rank: int) -> int:
    """Complete `words = [*shape, *strides, *new_shape, *new_strides]`, resolving an extent of -1.

    Return VIEWABLE, BAD_SHAPE, or a source dimension that cannot merge with those after it.
    """
    new_shape = 2 * rank
    new_strides = new_shape + new_rank
    count = 1
    for dim in range(rank):
        count *= get(words, dim)

    nonzero_product, has_zero, unknown = 1, False, -1
    for dim in range(new_rank):
        extent = get(words, new_shape + dim)
        if (extent == -1) & (unknown < 0):
            unknown = dim
        elif extent == 0:
            has_zero = True
        elif (extent < 0) | (extent > MAX_ELEMENTS // nonzero_product):
            return BAD_SHAPE
        else:
            nonzero_product *= extent
    if unknown >= 0:
        if has_zero | (count % nonzero_product != 0):
            return BAD_SHAPE
        put(words, new_shape + unknown, count // nonzero_product)
    elif count != nonzero_product * (not has_zero):
        return BAD_SHAPE

    if (count == 0) | (rank == 0):
        is_same, step = rank == new_rank, 1
        for dim in range(min(rank, new_rank)):
            is_same &= get(words, dim) == get(words, new_shape + dim)
        for dim in range(new_rank - 1, -1, -1):
            put(words, new_strides + dim, get(words, rank + dim) if is_same else step)
            step *= max(1, get(words, new_shape + dim))
        return VIEWABLE

    new_dim, run, covered, step = new_rank - 1, 1, 1, get(words, new_shape - 1)
    for dim in range(rank - 1, -1, -1):
        run *= get(words, dim)
        if dim > 0 and (get(words, dim - 1) == 1) | (get(words, rank + dim - 1) == run * step):
            continue
        while new_dim >= 0 and (covered < run) | (get(words, new_shape + new_dim) == 1):
            put(words, new_strides + new_dim, covered * step)
            covered *= get(words, new_shape + new_dim)
            new_dim -= 1
        if covered != run:
            return dim - 1
        run, covered, step = 1, 1, get(words, rank + dim - 1)
    return VIEWABLE
