"""A linear system as the solvers see it: checked, in one dtype, and here or across processes."""

import cmath
import collections
import math
from typing import Any, NamedTuple

import numpy as np

from jitstride._arrays import as_ndarray, for_kernel
from jitstride._copy import cast_into, copy_into
from jitstride._dtypes import accumulator_dtype, inexact_dtype, value_dtype
from jitstride._formats.renumbering import Order, Reordered
from jitstride._interop.operators import as_operator, as_square_operator, partition_of
from jitstride._kernels import Array, vector
from jitstride._multigrid.hierarchy import Hierarchy
from jitstride._operator import Operator, Partition, Use
from jitstride._runtime.scratch import keeping_scratch, scratch
from jitstride._solvers.jacobi import Jacobi
from jitstride._solvers.settings import Settings
from jitstride._solvers.shifted import Scaling, Shifted
from jitstride._solvers.vectors import Space

# Values of `info`. The first two are SciPy's.
RHO_BREAKDOWN, STEP_BREAKDOWN, NOT_FINITE = -10, -11, -12
_NAMED_PRECONDITIONERS = ("jacobi", "amg")
_SMALL_GAIN, _BLOWN_UP = 0.01, 1e9  # `norm(r)` and `norm(A) * norm(x)`, over `norm(b)`
_MISJUDGED = 1.001  # the true residual, over the one that the method tracked
_SAFE_POWERS = 6  # of the matrix's size, with room for the residual's, fit a dtype's range


class Needs(NamedTuple):
    """What a method asks of its system."""

    step: Use = Use(1)  # how one step uses the matrix
    iterations: int = 10  # for each unknown, unless the caller says
    definite_preconditioner: bool = False  # even for a matrix that is not
    minimises_energy: bool = False  # so x improves even while its residual grows


_FEW_NEEDS = Needs()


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
        raise ValueError("A, the options and the use of M must agree on all ranks")
    users = collections.Counter(preconditioner for _, preconditioner in everyone)
    if any(name is not None and count != size for (name, size), count in users.items()):
        raise ValueError("a distributed M must agree on all its ranks, and A must span those")


class System:
    """`A x = b` with its preconditioner, its limits, and the count of steps taken."""

    def __init__(
        self, A: Any, b: Any, x0: Any, M: Any, settings: Settings, needs: Needs = _FEW_NEEDS
    ) -> None:
        partition = partition_of(A)
        with partition.together():
            self.matrix = as_square_operator(A)
            self.settings = settings = settings.checked()
            self.preconditioner = _read_preconditioner(M, size := self.matrix.shape[0])
            b, starts_at_mb = _checked_vector(b, "b", size), isinstance(x0, str) and x0 == "Mb"
            x0 = None if x0 is None or starts_at_mb else _checked_vector(x0, "x0", size)
        _check_agreement(
            partition, (settings.shared(), M is None, starts_at_mb), self.preconditioner
        )
        self.unknowns = unknowns = sum(partition.gather(size))
        self.restart = max(1, min(settings.restart, unknowns))
        self._steps_counted_as_one = 1 if settings.counts_steps() else self.restart
        maxiter = needs.iterations * unknowns if settings.maxiter is None else settings.maxiter
        self.steps, self.max_steps = 0, maxiter * self._steps_counted_as_one
        self.x_lags = False  # behind the steps, within a cycle of GMRES

        def common_dtype(*dtypes: Any) -> Any:
            dtype = np.result_type(*partition.gather(np.result_type(*dtypes)))
            return accumulator_dtype(inexact_dtype(dtype))

        operators = [self.matrix, *filter(None, [self.preconditioner])]
        dtypes = [part.dtype for part in (*operators, b, x0) if part is not None]
        self.b = for_kernel(b, common_dtype(*dtypes))
        with partition.together():
            dtypes += [operator.probe(self.b) for operator in operators]
        self.b = for_kernel(b, dtype := common_dtype(*dtypes))
        given = self.matrix
        with partition.together():
            self.matrix = given.prepared(dtype)
            if isinstance(M, str) and M == "amg":
                self.preconditioner = Hierarchy(self.matrix)
            elif isinstance(M, str):
                self.preconditioner = Jacobi(self.matrix, dtype, needs.definite_preconditioner)
            elif self.preconditioner:
                self.preconditioner = self.preconditioner.prepared(dtype)
        if settings.shift:
            self.matrix, given = (Shifted(each, settings.shift) for each in (self.matrix, given))
        self._given_matrix, self._given_b = given, b

        self.space = self._checking_space = Space(size, dtype, partition)
        if dtype.char in "fF" and given.takes_any_dtype:
            self._checking_space = Space(size, np.promote_types(dtype, float), partition)
        self.b_norm = self.space.norm(self.b)
        self.tolerance = max(settings.atol, settings.rtol * self.b_norm)
        self.aim = self.tolerance  # for the residual that a method tracks; a restart may lower it
        self.needs = needs
        self._order: Order | None = None
        self.x = self._solution = self.space.zeros()
        self.starts_at_zero = not self.b_norm or not (starts_at_mb or x0 is not None)
        self._best: Array | None = None  # stands for 0
        self._gain: float | None = None
        self._tracked_norm = math.inf
        self.least_residual = self.b_norm if self.starts_at_zero else math.inf
        if not self.starts_at_zero and starts_at_mb and self.preconditioner:
            self.preconditioner.apply(self.b, self.x, 1.0, 0.0)
        elif not self.starts_at_zero:
            cast_into(self.x, self.b if x0 is None else x0)

    def balance(self, r: Array) -> None:
        """Precondition by a power of two if the matrix is so large or small that squares of its
        products would leave the dtype's range. `r` is a residual whose norm is about 1."""
        gain, top = self._image_norm(r), np.finfo(r.dtype).maxexp
        exponent = math.frexp(gain)[1] if math.isfinite(gain) else top
        if abs(exponent) > top // _SAFE_POWERS:
            exponent = max(2 - top, min(top - 2, exponent))
            self.preconditioner = Scaling(r.size, r.dtype, 2.0**-exponent)

    def stops_at(self, norm: float) -> bool:
        """Return whether the step under way is the last, if it leaves such a residual."""
        return norm <= self.aim or self.steps + 1 >= self.max_steps

    def count_step(self, norm: float) -> None:
        """Count a step, and tell the caller of it."""
        self.steps, self._tracked_norm = self.steps + 1, norm
        callback, residuals = self.settings.callback, self.settings.residuals
        if residuals is not None:
            residuals.append(norm)
        if callback is not None and not (self._shows_x() and self.x_lags):
            with keeping_scratch(False):
                callback(self.solution() if self._shows_x() else np.float64(norm / self.b_norm))

    def _shows_x(self) -> bool:
        return self.settings.callback is not None and self.settings.callback_type == "x"

    def iterations(self) -> int:
        """Return the steps so far, in the unit of `maxiter`."""
        return -(-self.steps // self._steps_counted_as_one)

    def optimize(self, steps: float) -> None:
        """Tune the matrix for so many more steps, and move all vectors to its fastest order."""
        is_permutable = (
            isinstance(self.preconditioner, Jacobi | Scaling | None) and not self._shows_x()
        )
        step = self.needs.step
        use = Use(steps * step.products, step.is_hermitian, is_permutable)
        self.matrix = self.matrix.optimized(use)
        if renumbered := self.matrix.renumbered():
            picks, self.matrix = renumbered
            self._order = order = Order(picks)
            self._solution = np.empty_like(self.x)
            for each in self.space.vectors():
                copy_into(each, order.inward(each, self._solution))
            if isinstance(M := self.preconditioner, Jacobi):
                M.reorder(order)
            elif M and not isinstance(M, Scaling):
                self.preconditioner = Reordered(M, order)

    def solution(self) -> Array:
        """Return x in the caller's order."""
        return self._order.outward(self.x, self._solution) if self._order else self.x

    def true_residual(self, r: Array) -> float:
        """Set `r = b - A x`, with the caller's own matrix, and return its norm.

        It is worked out in double precision: in single, rounding could hide all of it.
        """
        space, x, b = self._checking_space, self.solution(), self.b
        is_widened = space is not self.space
        own = scratch("residual", r.size, space.dtype) if self._order or is_widened else r
        wide = scratch("widened", r.size, space.dtype) if is_widened else x
        cast_into(wide, x)
        self._given_matrix.apply(wide, own, 1.0, 0.0)
        if is_widened:
            cast_into(b := wide, self._given_b)
        space.run(vector.scale_and_add, 1.0, b, -1.0, own)
        norm = space.norm(own)
        if is_widened:
            narrow = scratch("narrowed", r.size, r.dtype) if self._order else r
            with np.errstate(all="ignore"):
                cast_into(narrow, own)
            own = narrow
        if self._order:
            self._order.inward(own, r)
        if self.tolerance < norm < self.least_residual and not self._has_blown_up(norm):
            self._remember(x, norm)
        return norm

    def _has_blown_up(self, norm: float) -> bool:
        """Return whether a huge x has gained little, and less than its method believed."""
        if norm < max(_SMALL_GAIN * self.b_norm, _MISJUDGED * self._tracked_norm):
            return False
        if self._gain is None:  # at most the matrix's norm
            self._gain = self._image_norm(self.b) / self.b_norm
        return self._gain * self.space.norm(self.x) > _BLOWN_UP * self.b_norm

    def _image_norm(self, r: Array) -> float:
        self.matrix.apply(r, image := self.space.empty(), 1.0, 0.0)
        return self.space.norm(image)

    def _remember(self, x: Array, norm: float) -> None:
        """Keep the best x so far, in case the solve fails."""
        self._best = np.empty_like(x) if self._best is None else self._best
        copy_into(self._best, x)
        self.least_residual = norm

    def best_solution(self) -> Array:
        """Return the x whose residual is `least_residual`, in the caller's order."""
        return self.space.zeros() if self._best is None else self._best
