"""Iterating in a matrix's faster order, while all that the caller sees keeps the caller's."""

from typing import Any

import numpy as np

from jitstride._entries.scatter import scale_into, unscaled_room
from jitstride._kernels import Array
from jitstride._kernels.formats.ordering import invert, take
from jitstride._operator import Operator
from jitstride._runtime.threads import tasks_for


class Order:
    """Item i of a vector in the new order is item `picks[i]` in the caller's."""

    def __init__(self, picks: Array) -> None:
        self._picks, self._places, self._tasks = picks, np.empty_like(picks), tasks_for(picks.size)
        invert(self._tasks, picks, self._places)

    def inward(self, x: Array, out: Array) -> Array:
        """Write a vector in the new order, and return it."""
        take(self._tasks, x, self._picks, out)
        return out

    def outward(self, x: Array, out: Array) -> Array:
        """Write a vector in the caller's order, and return it."""
        take(self._tasks, x, self._places, out)
        return out


class Reordered(Operator):
    """One solve's view of an operator that knows only the caller's order."""

    def __init__(self, base: Operator, order: Order, like: Array) -> None:
        self._base, self._order, self.shape, self.dtype = base, order, base.shape, base.dtype
        self._x, self._y = np.empty((2, like.size), like.dtype)

    def apply(self, x: Array, y: Array, alpha: Any, beta: Any) -> None:
        self._base.apply(self._order.outward(x, self._x), self._y, 1.0, 0.0)
        scale_into(y, self._order.inward(self._y, unscaled_room(y, beta)), alpha, beta)
