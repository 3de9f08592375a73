"""A matrix less a real multiple of the identity, or of another matrix."""

from typing import Any

from jitstride._dtypes import DType
from jitstride._kernels import Array, vector
from jitstride._operators.operator import Chooser, Operator
from jitstride._passes.vectors import vector_tasks


class Shifted(Operator):
    """`base - shift * other`, where `other` is the identity by default."""

    def __init__(self, base: Operator, shift: float, other: Operator | None = None) -> None:
        self._base, self._shift, self._other = base, shift, other
        self.shape, self.dtype, self.partition = base.shape, base.dtype, base.partition
        self.takes_any_dtype = base.takes_any_dtype and (not other or other.takes_any_dtype)

    def apply(self, x: Array, y: Array, alpha: Any, beta: Any) -> None:
        self._base.apply(x, y, alpha, beta)
        if self._other:
            self._other.apply(x, y, -alpha * self._shift, type(alpha)(1))
        else:
            vector.scale_and_add(vector_tasks(y.size), -alpha * self._shift, x, 1.0, y)

    def adjoint(self) -> Operator:
        return Shifted(self._base.adjoint(), self._shift, self._other and self._other.adjoint())

    def prepared(self, dtype: DType) -> Operator:
        return Shifted(self._base.prepared(dtype), self._shift, self._other)

    def with_formats(self, choose: Chooser) -> Operator:
        return Shifted(self._base.with_formats(choose), self._shift, self._other)

    def renumbered(self) -> tuple[Array, Operator] | None:
        found = None if self._other else self._base.renumbered()
        return found and (found[0], Shifted(found[1], self._shift))
