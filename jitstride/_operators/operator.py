"""`Operator`, the interface to every linear map: matrices, formats, preconditioners, users'
code."""

import abc
import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np

from jitstride._dtypes import DType
from jitstride._kernels import Array, vector
from jitstride._passes import copy_into, gathered


class Partition:
    """How vectors are divided among processes. This base class is for a single process.

    `_distributed/` has the subclass for MPI. Solvers make every global sum and decision through
    this.
    """

    processes = 1
    first_row = 0
    name: object = None  # equal on all the processes that share one matrix

    def sum(self, numbers: Array) -> Array:
        """Return the sums of an array over all processes. It may be overwritten."""
        return numbers

    def gather(self, value: Any) -> list[Any]:
        """Return every process's value."""
        return [value]

    def together(self) -> contextlib.AbstractContextManager[None]:
        """Return a block that raises on every process if it raises on one."""
        return contextlib.nullcontext()


class Operator(abc.ABC):
    """A linear map between this process's parts of two vectors. Nothing here checks its input."""

    shape: tuple[int, int]
    dtype: DType
    partition = Partition()
    takes_any_dtype = True  # a user's function is only given vectors of the solve's own

    @abc.abstractmethod
    def apply(self, x: Array, y: Array, alpha: Any, beta: Any) -> None:
        """Set `y = alpha A x + beta y` for two vectors, where y is not read if beta is 0.

        The arrays are kernel-ready, distinct and of one dtype; alpha is 1 and beta 0 unless that is
        a float or complex dtype. Threads may call this at once, so workspaces come from `scratch`.
        """

    def apply_block(self, x: Array, y: Array, alpha: Any, beta: Any) -> None:
        """Do the same for C-ordered blocks of one or more columns."""
        results = np.empty(y.shape[::-1], y.dtype) if beta == 0 else gathered(y.T)
        for column, result in zip(gathered(x.T), results, strict=True):
            self.apply(column, result, alpha, beta)
        copy_into(y, results.T)

    def apply_to(self, x: Array, y: Array, alpha: Any = 1.0, beta: Any = 0.0) -> None:
        """Call `apply` for vectors, or `apply_block` for blocks."""
        (self.apply if x.ndim == 1 else self.apply_block)(x, y, alpha, beta)

    def apply_dot(self, x: Array, y: Array, tasks: int, sums: Array) -> None:
        """Set `y = A x`, and write the partial sums of `x^H y` as `vector.block_dots` does."""
        self.apply(x, y, 1.0, 0.0)
        vector.block_dots(tasks, x, y, sums)

    def diagonal(self) -> Array | None:
        """Return the main diagonal, if it is known."""
        return None

    def adjoint(self) -> "Operator":
        """Return the conjugate transpose, which only some operators can."""
        raise TypeError("this needs products with the adjoint, but the operator has no rmatvec")

    def own_block(self) -> "Operator":
        """Return the diagonal block that acts within this process, with its entries if they are
        known."""
        return self

    def prepared(self, dtype: DType) -> "Operator":
        """Return the same map, in a form that suits repeated products with vectors of a dtype."""
        return self

    def with_formats(self, choose: "Chooser") -> "Operator":
        """Return the same map, with each plain sparse matrix inside it replaced by `choose(it)`."""
        return self

    def renumbered(self) -> tuple[Array, "Operator"] | None:
        """Return a permutation p under which products are faster, and `A[p][:, p]`; or None."""
        return None

    def reads(self, array: Array) -> bool:
        """Return whether `apply` may read memory that `array` covers."""
        return False


Chooser = Callable[[Any], Operator]  # takes a `sparse.Plain`


class HoldsOperator:
    """A public matrix class."""

    __slots__ = ()

    def _for_solver(self) -> Operator:
        """Return the operator to iterate with."""
        raise NotImplementedError

    def _partition(self) -> Partition:
        """Return that operator's partition, which is needed before anything can fail."""
        return Partition()
