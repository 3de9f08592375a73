"""A product of operators, with a factor that keeps its results in range."""

from typing import Any

import numpy as np

from jitstride._kernels import Array
from jitstride._operators.operator import Operator
from jitstride._runtime.scratch import scratch


class Composed(Operator):
    """The product of some operators, each divided by `unit`."""

    def __init__(self, *factors: Operator, unit: float = 1.0) -> None:
        self._factors, self._unit, self.partition = factors, unit, factors[0].partition
        self.shape = factors[0].shape[0], factors[-1].shape[1]
        self.dtype = np.result_type(*(factor.dtype for factor in factors))

    def apply(self, x: Array, y: Array, alpha: Any, beta: Any) -> None:
        for number, factor in reversed(list(enumerate(self._factors))):
            if number:
                image = scratch((self, number), (factor.shape[0], *x.shape[1:]), x.dtype)
                factor.apply_to(x, image, 1 / self._unit, 0.0)
                x = image
            else:
                factor.apply_to(x, y, alpha / self._unit, beta)

    apply_block = apply

    def adjoint(self) -> Operator:
        return Composed(*(factor.adjoint() for factor in self._factors[::-1]), unit=self._unit)
