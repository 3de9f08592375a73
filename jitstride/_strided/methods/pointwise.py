"""Functions of each element, and picking elements by index."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from jitstride._arrays import as_ndarray, fixed_size_dtype, integer
from jitstride._dtypes import is_other_float
from jitstride._passes import converted
from jitstride._strided.compute import picking, pointwise, reductions
from jitstride._strided.filling import fill_value
from jitstride._strided.layout import MismatchError, wrap_dim
from jitstride._strided.methods.operators import Operators


def as_operand(data: Any, name: str) -> Any:
    """Return a Python number as it is, since it has no dtype of its own; all else as an ndarray."""
    return data if type(data) in (int, float, complex) else as_ndarray(data, name)


class Pointwise(Operators):
    """Values and dtypes are NumPy's."""

    __slots__ = ()

    def abs(self) -> Self:
        """Return the absolute values."""
        return self._mapped(np.absolute)

    def exp(self) -> Self:
        """Return the exponentials."""
        return self._mapped(np.exp)

    def log(self) -> Self:
        """Return the natural logarithms."""
        return self._mapped(np.log)

    def sqrt(self) -> Self:
        """Return the square roots."""
        return self._mapped(np.sqrt)

    def tanh(self) -> Self:
        """Return the hyperbolic tangents."""
        return self._mapped(np.tanh)

    def pow(self, exponent: ArrayLike) -> Self:
        """Return `self ** exponent`."""
        return self ** as_operand(exponent, "exponent")

    def clamp(self, min: ArrayLike | None = None, max: ArrayLike | None = None) -> Self:
        """Return the elements, raised to `min` and then lowered to `max`.

        >>> js.arange(4).clamp(1, 2).tolist()
        [1, 1, 2, 2]
        """
        if min is None and max is None:
            raise MismatchError("clamp needs at least one of min and max")
        bounds = (None if x is None else as_operand(x, "a bound") for x in (min, max))
        return self._adopt(pointwise.clamp(self._ndarray(), *bounds))

    def masked_fill(self, mask: ArrayLike, value: ArrayLike) -> Self:
        """Return a contiguous copy that holds a scalar wherever a broadcast mask is true.

        Raises:
            OverflowError: The dtype cannot hold the value. This is a `RuntimeError` too.

        >>> js.arange(3).masked_fill([True, False, True], 9).tolist()
        [9, 1, 9]
        """
        items = self._ndarray()
        chosen, scalar = as_ndarray(mask, "mask"), fill_value(value, items.dtype)
        if chosen.dtype != bool:
            raise TypeError(f"mask has dtype {chosen.dtype}, expected bool")
        return self._adopt(pointwise.where(chosen, scalar, items, is_row_major=True))

    def softmax(self, dim: int, dtype: DTypeLike | None = None) -> Self:
        """Return the exponentials over their sums along a dimension, without overflow.

        Raises:
            TypeError: The elements, after any cast to `dtype`, are not real floats.

        >>> js.full((4,), 1000.0).softmax(0).tolist()
        [0.25, 0.25, 0.25, 0.25]
        """
        items = self._ndarray()
        dim = wrap_dim(integer(dim, "dim"), items.ndim)
        if dtype is not None and (wanted := fixed_size_dtype(dtype)) != items.dtype:
            items = converted(items, wanted)
        if items.dtype.kind != "f" and not is_other_float(items.dtype):
            raise TypeError(f"softmax needs real floats, got {items.dtype}: pass dtype=")
        return self._adopt(reductions.softmax(np.atleast_1d(items), dim).reshape(items.shape))

    def index_select(self, dim: int, index: ArrayLike) -> Self:
        """Return a contiguous copy of the listed positions of a dimension.

        Raises:
            IndexError: An index is negative or too large.

        >>> js.arange(6).view(2, 3).index_select(1, [2, 0]).tolist()
        [[2, 0], [5, 3]]
        """
        items, indices = self._ndarray(), picking.as_indices(index)
        dim = wrap_dim(integer(dim, "dim"), items.ndim)
        if indices.ndim > 1 or (not items.ndim and indices.size != 1):
            raise picking.BadIndexError(
                f"index has shape {indices.shape}: expected a vector of positions in {items.shape}"
            )
        picked = picking.take(np.atleast_1d(items), dim, np.atleast_1d(indices), may_wrap=False)
        return self._adopt(picked if items.ndim else picked.reshape(()))

    def gather(self, dim: int, index: ArrayLike) -> Self:
        """Return an element for each of `index`, which replaces its own position along `dim`.

        Raises:
            IndexError: An index is negative or too large.
            RuntimeError: `index` has another number of dimensions, or is larger along another.

        >>> js.arange(6).view(2, 3).gather(1, [[2], [0]]).tolist()
        [[2], [3]]
        """
        items, indices = np.atleast_1d(self._ndarray()), picking.as_indices(index)
        dim, shape = wrap_dim(integer(dim, "dim"), items.ndim), indices.shape or (1,)
        pairs = enumerate(zip(shape, items.shape, strict=False))
        if len(shape) != items.ndim or any(n > most for d, (n, most) in pairs if d != dim):
            raise MismatchError(
                f"index has shape {indices.shape}: expected the dimensions of {items.shape}, "
                f"none larger except dimension {dim}"
            )
        return self._adopt(
            picking.gather(items, dim, np.atleast_1d(indices)).reshape(indices.shape)
        )
