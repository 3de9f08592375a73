"""A solver's steps: their count and limit, and what the caller hears of them."""

import math
from collections.abc import Callable
from typing import Any

from jitstride._runtime.scratch import keeping_scratch
from jitstride._solvers.common.inputs import agreeing, checked_number


class Progress:
    """Checks the caller's options on all ranks of the matrix `A`. Steps may start after `allow`."""

    def __init__(self, A: Any, maxiter: Any, callback: Any = None, residuals: Any = None) -> None:
        with agreeing(A) as shared:
            if callback is not None and not callable(callback):
                raise TypeError(f"callback must be callable, got {type(callback).__name__}")
            if residuals is not None and not hasattr(residuals, "append"):
                raise TypeError(f"residuals must be a list, got {type(residuals).__name__}")
            self._maxiter = None if maxiter is None else checked_number(maxiter, "maxiter", True)
            shared.append(self._maxiter)
        self.callback, self.residuals = callback, residuals
        self.steps, self.limit, self._steps_each = 0, 0, 1
        self.norm = math.inf  # the last residual, as the method believes it

    def allow(self, iterations: int, steps_each: int = 1) -> None:
        """Set the limit to `maxiter` iterations, or by default so many, of some steps each."""
        self.limit = steps_each * (iterations if self._maxiter is None else self._maxiter)
        self._steps_each = steps_each

    def iterations(self) -> int:
        """Return the steps so far, in the unit of `maxiter`."""
        return -(-self.steps // self._steps_each)

    def count(self, norm: float, shown: Callable[[], Any]) -> None:
        """Count a step. The callback gets what `shown` returns, unless that is None."""
        self.steps, self.norm = self.steps + 1, norm
        if self.residuals is not None:
            self.residuals.append(norm)
        if self.callback is not None and (value := shown()) is not None:
            with keeping_scratch(False):
                self.callback(value)
