"""The size of each row of an operator, estimated from products with random vectors.

For z with independent items in (-1, 1), `abs(A @ z)[i]` is about the 2-norm of row i. The greatest
of a few such samples is rarely far below it. This needs no entries, so it serves tuned formats,
users' functions and distributed matrices alike.
"""

from typing import NamedTuple

import numpy as np

from jitstride._arrays import for_kernel
from jitstride._entries import values
from jitstride._kernels import Array, vector
from jitstride._operators.operator import Operator
from jitstride._operators.space import Space
from jitstride._solvers.common.noise import Noise

_SAMPLES = 4  # a row is then underestimated tenfold about once in 10,000 times
# The start vectors come from the default seed. Sizes that came from the same numbers would be
# correlated with the residuals that they measure.
_SEED = 1


def row_sizes(
    operator: Operator, space: Space, source: Array | None = None, samples: int = _SAMPLES
) -> Array:
    """Return about the 2-norm of each row of `A`, or of `A @ diag(source)`, as a vector of `space`.

    The second is the size of the terms that are summed in `A @ source`.
    """
    domain = Space(operator.shape[1], space.dtype, space.partition)
    noise, z, image = Noise(_SEED, space.partition), domain.empty(), space.empty()
    sizes = space.zeros()
    for _ in range(samples):
        noise.fill(z)
        if source is not None:
            domain.run(vector.scale_rows, 1.0, source, z, z)
        operator.apply(z, image, 1.0, 0.0)
        space.run(vector.keep_largest, image, sizes)
    return sizes


def diagonal_sizes(operator: Operator, space: Space, sizes: Array) -> Array:
    """Return the magnitudes of the diagonal entries, and `sizes` where those are 0 or unknown.

    For a definite matrix these equilibrate better than the sizes of whole rows.
    """
    if (diagonal := operator.diagonal()) is None or diagonal.size != space.size:
        return sizes
    diagonal = for_kernel(diagonal, space.dtype)
    result = values.apply(np.multiply, sizes, values.apply(np.equal, diagonal, 0))
    space.run(vector.keep_largest, diagonal, result)
    return result


def inverted(space: Space, sizes: Array) -> Array:
    """Return `1 / sizes`, with 0 for the empty rows."""
    space.reduce(vector.reciprocals, sizes, result := space.empty())
    return result


def weighted_norm(space: Space, weights: Array, x: Array) -> float:
    """Return the 2-norm of `weights * x`."""
    space.run(vector.scale_rows, 1.0, weights, x, product := space.empty())
    return space.norm(product)


class FilledSizes(NamedTuple):
    """Row sizes in which an empty row, which has no scale of its own, counts as the softest row."""

    sizes: Array
    of_empty_rows: Array  # the same numbers in the empty rows, and 0 in the others

    @classmethod
    def of(cls, operator: Operator, space: Space) -> "FilledSizes":
        """Measure an operator. If all its rows are empty, they get the size 1."""
        sizes = row_sizes(operator, space)
        if not space.reduce(vector.reciprocals, sizes, space.empty()):
            return cls(sizes, space.zeros())
        is_empty = values.apply(np.equal, sizes, 0)
        least = min(space.partition.gather(sizes.real.min(initial=np.inf, where=~is_empty)))
        filling = values.apply(
            np.multiply, is_empty, space.dtype.type(least if least < np.inf else 1)
        )
        return cls(values.apply(np.add, sizes, filling), filling)

    def least(self, space: Space) -> float:
        """Return the size of the softest row on any rank."""
        return float(min(space.partition.gather(self.sizes.real.min(initial=np.inf))))
