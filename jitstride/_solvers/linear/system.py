"""A linear system: b, x, the tolerance and the true residual, here or across processes."""

import math
from collections.abc import Iterable
from typing import Any, TypeVar

import numpy as np

from jitstride._arrays import for_kernel
from jitstride._interop.operators import as_square_operator
from jitstride._kernels import Array, vector
from jitstride._operators.space import Space
from jitstride._passes import cast_into, copy_into
from jitstride._runtime.scratch import scratch
from jitstride._solvers.common import inputs
from jitstride._solvers.common.progress import Progress
from jitstride._solvers.common.tuned import Tuned
from jitstride._solvers.linear.best import Best
from jitstride._solvers.linear.soft_rows import SoftRows

Vectors = TypeVar("Vectors", bound=Iterable[Array])


class System:
    """`A x = b`, a column at a time. `b` is in the caller's order, and `x` in that of `tuned`."""

    def __init__(
        self, A: Any, b: Any, x0: Any, M: Any, goal: Any, progress: Progress, **tuning: Any
    ) -> None:
        with inputs.agreeing(A) as shared:
            matrix, starts_at_mb = as_square_operator(A), isinstance(x0, str) and x0 == "Mb"
            rtol, atol = map(inputs.checked_number, goal, ("rtol", "atol"))
            M = inputs.checked_preconditioner(M, size := matrix.shape[0])
            b = inputs.checked_columns(b, "b", size)
            x0 = None if x0 is None or starts_at_mb else inputs.checked_columns(x0, "x0", size)
            if x0 is not None and x0.shape[1] not in (1, b.shape[1]):
                raise ValueError(f"x0 has {x0.shape[1]} columns, but b has {b.shape[1]}")
            shared += rtol, atol, M is None, starts_at_mb, b.shape[1]
        inputs.check_ranks_of(M, matrix.partition)
        first = b[:, 0] if b.shape[1] else np.zeros(size, b.dtype)
        dtype = inputs.working_dtype(matrix, first, M, x0)
        self.tuned, self.progress = Tuned(matrix, dtype, M, **tuning), progress
        self.tuned.follow_preconditioner()
        self.space = self._checking_space = self.tuned.space
        if dtype.char in "fF" and matrix.takes_any_dtype:
            self._checking_space = Space(size, np.promote_types(dtype, float), matrix.partition)
        self.unknowns, self.columns = sum(matrix.partition.gather(size)), b.shape[1]
        self._all_b, self._x0, self._starts_at_mb, self._goal = b, x0, starts_at_mb, (rtol, atol)
        self._spare = self.space.empty()
        self.carried: list[Iterable[Array]] = []
        self._soft_rows: SoftRows | None = None

    def select(self, column: int) -> None:
        """Turn to one of the right-hand sides, and its start."""
        (rtol, atol), x0, tuned = self._goal, self._x0, self.tuned
        self._given_b = self._all_b[:, column]
        self.b = for_kernel(self._given_b, self.space.dtype)
        self.b_norm = self.space.norm(self.b)
        self.tolerance = max(atol, rtol * self.b_norm)
        self.aim = self.tolerance  # for the residual that a method tracks; a restart may lower it
        self.x, self.drops_rounding = self.space.zeros(), False
        self.starts_at_zero = not self.b_norm or not (self._starts_at_mb or x0 is not None)
        self.best = Best(self.space, self.b, self.b_norm, self.starts_at_zero)
        self.progress.steps, self.progress.norm = 0, math.inf
        if self.starts_at_zero:
            return
        if self._starts_at_mb and tuned.preconditioner:
            tuned.preconditioner.apply(tuned.inward(self.b, self._spare), self.x, 1.0, 0.0)
        else:
            cast_into(self._spare, self.b if x0 is None else x0[:, column % x0.shape[1]])
            copy_into(self.x, tuned.inward(self._spare, self.x))

    def carry(self, vectors: Vectors) -> Vectors:
        """Register a method's own vectors, so that they are permuted if tuning renumbers the
        unknowns."""
        self.carried.append(vectors)
        return vectors

    def stops_at(self, norm: float) -> bool:
        """Return whether the step under way is the last, if it leaves such a residual."""
        return norm <= self.aim or self.progress.steps + 1 >= self.progress.limit

    def solution(self) -> Array:
        """Return x in the caller's order."""
        return self.tuned.outward(self.x, self._spare)

    @property
    def soft_rows(self) -> SoftRows:
        """The system with its rows divided by their sizes."""
        self._soft_rows = self._soft_rows or SoftRows(self.tuned.given, self.space, self._goal[0])
        return self._soft_rows

    def has_unsolved_rows(self, r: Array, norm: float) -> bool:
        """Return whether a residual within the tolerance is so only thanks to stiff rows.

        One within `atol` is what the caller asked for, whatever the rows.
        """
        if norm <= self._goal[1]:
            return False
        own = self.tuned.outward(r, self.space.empty()) if self.tuned.order else r
        return self.soft_rows.are_unsolved(self.b, self.solution(), own)

    def true_residual(self, r: Array) -> float:
        """Set `r = b - A x`, with the caller's own matrix, and return its norm.

        It is worked out in double precision: in single, rounding could hide all of it. Once
        `drops_rounding` is set, a residual within the tolerance loses the rows that are solved.
        """
        space, x, b, order = self._checking_space, self.solution(), self.b, self.tuned.order
        is_widened = space is not self.space
        own = scratch("residual", r.size, space.dtype) if order or is_widened else r
        wide = scratch("widened", r.size, space.dtype) if is_widened else x
        cast_into(wide, x)
        self.tuned.given.apply(wide, own, 1.0, 0.0)
        if is_widened:
            cast_into(b := wide, self._given_b)
        space.run(vector.scale_and_add, 1.0, b, -1.0, own)
        norm = space.norm(own)
        if is_widened:
            narrow = scratch("narrowed", r.size, r.dtype) if order else r
            with np.errstate(all="ignore"):
                cast_into(narrow, own)
            own = narrow
        if norm > self.tolerance:
            self.best.consider(x, norm, self.progress.norm, self.tuned.given)
        elif self.drops_rounding:
            self.soft_rows.drop_rounding(x, own)
            norm = self.space.norm(own)
        self.tuned.inward(own, r)
        return norm
