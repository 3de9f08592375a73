"""Permutations between the caller's numbering of the unknowns and the one that a format prefers."""

from typing import Any

import numpy as np

from jitstride._kernels import Array
from jitstride._kernels.formats.ordering import invert, take, take_rows
from jitstride._operators.operator import Operator
from jitstride._passes.vectors import scale_into, unscaled_room
from jitstride._runtime.scratch import scratch
from jitstride._runtime.threads import tasks_for


def inverse_of(picks: Array) -> Array:
    """Return the position of each number in a permutation."""
    invert(tasks_for(picks.size), picks, places := np.empty_like(picks))
    return places


class Permutation:
    """`inward(x)` is `x[picks]`, and `outward` undoes that."""

    def __init__(self, picks: Array, places: Array | None = None) -> None:
        self._picks, self._places = picks, inverse_of(picks) if places is None else places

    def inverse(self) -> "Permutation":
        """Return the permutation with `inward` and `outward` swapped."""
        return Permutation(self._places, self._picks)

    def inward(self, x: Array, out: Array) -> Array:
        """Write a vector or a block in the new order, and return it."""
        (take if x.ndim == 1 else take_rows)(tasks_for(x.size), x, self._picks, out)
        return out

    def outward(self, x: Array, out: Array) -> Array:
        """Write a vector or a block in the caller's order, and return it."""
        (take if x.ndim == 1 else take_rows)(tasks_for(x.size), x, self._places, out)
        return out


class Reordered(Operator):
    """`P A P^T`, for an operator A that works in the caller's order. Each product permutes
    twice."""

    def __init__(self, base: Operator, order: Permutation) -> None:
        self._base, self._order, self.shape, self.dtype = base, order, base.shape, base.dtype

    def adjoint(self) -> Operator:
        return Reordered(self._base.adjoint(), self._order)

    def apply(self, x: Array, y: Array, alpha: Any, beta: Any) -> None:
        given, product = scratch(self, (2, *x.shape), x.dtype)
        self._base.apply_to(self._order.outward(x, given), product)
        scale_into(y, self._order.inward(product, unscaled_room(y, beta)), alpha, beta)

    apply_block = apply
