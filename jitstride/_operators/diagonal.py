"""A diagonal matrix."""

from typing import Any

import numpy as np

from jitstride._entries import values
from jitstride._kernels import Array, block, vector
from jitstride._operators.operator import Operator, Partition
from jitstride._passes.vectors import scale_into, unscaled_room, vector_tasks


class Diagonal(Operator):
    """Multiplies vectors by weights of their own dtype."""

    def __init__(self, weights: Array, partition: Partition = Operator.partition) -> None:
        self.partition = partition
        self.shape, self.dtype, self.weights = (weights.size, weights.size), weights.dtype, weights

    def apply(self, x: Array, y: Array, alpha: Any, beta: Any) -> None:
        passes, product = vector if x.ndim == 1 else block, unscaled_room(y, beta)
        passes.scale_rows(vector_tasks(x.size), 1.0, self.weights, x, product)
        scale_into(y, product, alpha, beta)

    apply_block = apply

    def apply_dot(self, x: Array, y: Array, tasks: int, sums: Array) -> None:
        vector.scale_and_dot(tasks, self.weights, x, y, sums)

    def adjoint(self) -> Operator:
        return Diagonal(values.apply(np.conjugate, self.weights))
