"""Functions of each element, and picking elements by index."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from jitstride._arrays import as_ndarray, fixed_size_dtype, integer
from jitstride._dtypes import is_other_float
from jitstride._passes import converted
from jitstride._passes.forms import Call, Form, new_form, planner
from jitstride._strided.base import number_or_operand, operand
from jitstride._strided.compute import picking, pointwise
from jitstride._strided.compute.softmax import softmax
from jitstride._strided.filling import fill_value
from jitstride._strided.layout import MismatchError, wrap_dim
from jitstride._strided.methods.operators import Operators


def as_operand(data: Any, name: str) -> Any:
    """Return a Python number as it is, since it has no dtype of its own; all else as an ndarray."""
    return data if type(data) in (int, float, complex) else as_ndarray(data, name)


@planner
def _plan_masked_fill(own: Form, mask: Form) -> Call:
    if mask.dtype != bool:
        raise TypeError(f"mask has dtype {mask.dtype}, expected bool")
    return pointwise.plan_where(True, mask, new_form(own.dtype, ()), own)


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
        least, low = (None, None) if min is None else number_or_operand(min, "min")
        most, high = (None, None) if max is None else number_or_operand(max, "max")
        call = pointwise.plan_clamp(self._form or self._find_form(), low, high)
        bounds = (most,) if min is None else (least,) if max is None else (least, most)
        return self._result_of(call, call.run(self._array, *bounds))

    def masked_fill(self, mask: ArrayLike, value: ArrayLike) -> Self:
        """Return a contiguous copy that holds a scalar wherever a broadcast mask is true.

        Raises:
            OverflowError: The dtype cannot hold the value. This is a `RuntimeError` too.

        >>> js.arange(3).masked_fill([True, False, True], 9).tolist()
        [9, 1, 9]
        """
        (chosen, form), own = operand(mask, "mask"), self._form or self._find_form()
        scalar, call = fill_value(value, self._dtype), _plan_masked_fill(own, form)
        return self._result_of(call, call.run(chosen, scalar, self._array))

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
        if not items.ndim:
            return self._adopt(softmax(items[None], 0).reshape(()))
        return self._adopt(softmax(items, dim))

    def index_select(self, dim: int, index: ArrayLike) -> Self:
        """Return a contiguous copy of the listed positions of a dimension.

        Raises:
            IndexError: An index is negative or too large.

        >>> js.arange(6).view(2, 3).index_select(1, [2, 0]).tolist()
        [[2, 0], [5, 3]]
        """
        (indices, form), own = operand(index, "index"), self._form or self._find_form()
        call = picking.plan_index_select(own, integer(dim, "dim"), form)
        return self._result_of(call, call.run(self._array, indices))

    def gather(self, dim: int, index: ArrayLike) -> Self:
        """Return an element for each of `index`, which replaces its own position along `dim`.

        Raises:
            IndexError: An index is negative or too large.
            RuntimeError: `index` has another number of dimensions, or is larger along another.

        >>> js.arange(6).view(2, 3).gather(1, [[2], [0]]).tolist()
        [[2], [3]]
        """
        (indices, form), own = operand(index, "index"), self._form or self._find_form()
        call = picking.plan_gather(own, integer(dim, "dim"), form)
        return self._result_of(call, call.run(self._array, indices))
