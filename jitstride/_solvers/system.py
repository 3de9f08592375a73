"""A linear system as the solvers see it: checked, in one dtype, and here or across processes."""

import cmath
import collections
import numbers
from typing import Any

import numpy as np

from jitstride._arrays import as_ndarray, for_kernel
from jitstride._copy import cast_into, copy_into
from jitstride._dtypes import accumulator_dtype, inexact_dtype, value_dtype
from jitstride._interop.operators import as_operator
from jitstride._kernels import Array, vector
from jitstride._operator import HoldsOperator, Operator, Partition, Use
from jitstride._solvers.jacobi import Jacobi
from jitstride._solvers.renumbering import Order, Reordered
from jitstride._solvers.vectors import Space

# Values of `info`. The first two are SciPy's.
RHO_BREAKDOWN, STEP_BREAKDOWN, NOT_FINITE = -10, -11, -12
_ONE_PRODUCT = Use(1)
_NAMED_PRECONDITIONERS = {"jacobi": Jacobi}


class Breakdown(Exception):
    """Carries the `info` of a method that cannot go on."""


def usable(number: Any, info: int) -> Any:
    """Return a number that a method can divide by, or raise Breakdown."""
    if not cmath.isfinite(number):
        raise Breakdown(NOT_FINITE)
    if number == 0:
        raise Breakdown(info)
    return number


def _checked_vector(data: Any, name: str, size: int) -> Array:
    array = as_ndarray(data, name)
    if array.shape not in ((size,), (size, 1)):
        raise ValueError(f"{name} has shape {array.shape}, expected ({size},) or ({size}, 1)")
    value_dtype(array.dtype, name)
    return array.reshape(size)


def _checked_limit(value: Any, name: str, kind: type, noun: str) -> Any:
    number = value.item() if getattr(value, "ndim", None) == 0 else value
    if not isinstance(number, kind) or not number >= 0:  # type: ignore[operator]
        raise ValueError(f"{name} must be {noun} >= 0, got {value!r}")
    return number


def _read_preconditioner(M: Any, size: int) -> Operator | None:
    """Return a given operator; None for none, or for the name of one."""
    if isinstance(M, str) and M not in _NAMED_PRECONDITIONERS:
        names = ", ".join(map(repr, _NAMED_PRECONDITIONERS))
        raise ValueError(f"M must be a matrix, an operator, a function or {names}, got {M!r}")
    if M is None or isinstance(M, str):
        return None
    operator = as_operator(M, "M", size)
    if operator.shape != (size, size):
        raise ValueError(f"M has shape {operator.shape}, expected {(size, size)}")
    return operator


def _check_agreement(partition: Partition, settings: Any, M: Operator | None) -> None:
    """Raise on every process unless they will all make the same collective calls."""
    spread = M.partition if M else Partition()
    everyone = partition.gather(((partition.name, settings), (spread.name, spread.processes)))
    if any(theirs != everyone[0][0] for theirs, _ in everyone):
        raise ValueError("A, rtol, atol, maxiter and the use of M must agree on all ranks")
    users = collections.Counter(preconditioner for _, preconditioner in everyone)
    if any(name is not None and count != size for (name, size), count in users.items()):
        raise ValueError("a distributed M must agree on all its ranks, and A must span those")


class System:
    """`A x = b` with its preconditioner, tolerance and iteration limit."""

    def __init__(
        self,
        A: Any,
        b: Any,
        x0: Any,
        limits: tuple[Any, Any, Any],
        M: Any,
        callback: Any,
        step: Use = _ONE_PRODUCT,
    ) -> None:
        """`step` is how one step of the method uses the matrix."""
        partition = A._partition() if isinstance(A, HoldsOperator) else Partition()
        with partition.together():
            self.matrix = self._given_matrix = as_operator(A, "A")
            shape = self.matrix.shape
            if len(shape) != 2 or shape[0] != shape[1]:
                raise ValueError(
                    f"A has shape {getattr(A, 'shape', shape)}, expected a square matrix"
                )
            size, (rtol, atol, maxiter) = shape[0], limits
            rtol = float(_checked_limit(rtol, "rtol", numbers.Real, "a real number"))
            atol = float(_checked_limit(atol, "atol", numbers.Real, "a real number"))
            if maxiter is not None:
                maxiter = _checked_limit(maxiter, "maxiter", numbers.Integral, "an integer")
            if callback is not None and not callable(callback):
                raise TypeError(f"callback must be callable, got {type(callback).__name__}")
            self.preconditioner, self.callback = _read_preconditioner(M, size), callback
            b, starts_at_mb = _checked_vector(b, "b", size), isinstance(x0, str) and x0 == "Mb"
            x0 = None if x0 is None or starts_at_mb else _checked_vector(x0, "x0", size)
        self.maxiter = 10 * sum(partition.gather(size)) if maxiter is None else maxiter
        settings = rtol, atol, self.maxiter, M is None, starts_at_mb
        _check_agreement(partition, settings, self.preconditioner)

        def common_dtype(*dtypes: Any) -> Any:
            dtype = np.result_type(*partition.gather(np.result_type(*dtypes)))
            return accumulator_dtype(inexact_dtype(dtype))

        operators = [self.matrix, *filter(None, [self.preconditioner])]
        dtypes = [part.dtype for part in (*operators, b, x0) if part is not None]
        self.b = for_kernel(b, common_dtype(*dtypes))
        with partition.together():
            dtypes += [operator.probe(self.b) for operator in operators]
        self.b = for_kernel(b, dtype := common_dtype(*dtypes))
        with partition.together():
            if isinstance(M, str):
                self.preconditioner = _NAMED_PRECONDITIONERS[M](self.matrix, dtype)

        self.space = Space(size, dtype, partition)
        self.b_norm = self.space.norm(self.b)
        self.tolerance = max(atol, rtol * self.b_norm)
        self._step = step
        self._order: Order | None = None
        self.x = self._solution = self.space.zeros()
        if self.b_norm and starts_at_mb and self.preconditioner:
            self.preconditioner.apply(self.b, self.x, 1.0, 0.0)
        elif self.b_norm and (starts_at_mb or x0 is not None):
            cast_into(self.x, self.b if x0 is None else x0)

    def optimize(self, steps: float) -> None:
        """Tune the matrix for so many more steps, and move all vectors to its fastest order."""
        is_permutable = isinstance(self.preconditioner, Jacobi | None) and self.callback is None
        use = Use(steps * self._step.products, self._step.is_hermitian, is_permutable)
        self.matrix = self.matrix.optimized(use)
        if renumbered := self.matrix.renumbered():
            picks, self.matrix = renumbered
            self._order = order = Order(picks)
            self._solution = np.empty_like(self.x)
            for each in self.space.vectors():
                copy_into(each, order.inward(each, self._solution))
            if isinstance(M := self.preconditioner, Jacobi):
                M.reorder(order)
            elif M:
                self.preconditioner = Reordered(M, order, self.x)

    def solution(self) -> Array:
        """Return x in the caller's order."""
        return self._order.outward(self.x, self._solution) if self._order else self.x

    def true_residual(self, r: Array) -> float:
        """Set `r = b - A x`, with the caller's own matrix, and return its norm."""
        own = np.empty_like(r) if self._order else r
        self._given_matrix.apply(self.solution(), own, 1.0, 0.0)
        self.space.run(vector.scale_and_add, 1.0, self.b, -1.0, own)
        if self._order:
            self._order.inward(own, r)
        return self.space.norm(own)
