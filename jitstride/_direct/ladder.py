"""A matrix's inverse that checks every solution, and climbs to a safer factorisation if it must.

No one recipe of static pivoting is safe, and partial pivoting is slow. So the *rungs* are built one
at a time, from `recipes.py`, when all before them have failed. A solve always starts at the lowest
rung, so that its bits do not depend on what was solved before.
"""

import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from jitstride._arrays import for_kernel
from jitstride._direct.factors import Factors
from jitstride._direct.recipes import Recipe, Recipes
from jitstride._direct.refinement import GOAL, Equations, Solution, noise
from jitstride._direct.survey import SingularError
from jitstride._dtypes import DType
from jitstride._entries import values
from jitstride._entries.convert import canonical_csr
from jitstride._kernels import Array, Csr
from jitstride._kernels.direct.layout import SLIVER
from jitstride._kernels.direct.residual import WIDEST
from jitstride._memory.fresh import new_result_array
from jitstride._operators.operator import Operator
from jitstride._passes import cast_into
from jitstride._passes.vectors import scale_into, unscaled_room
from jitstride._runtime.lazy import on_demand

_SINGLE_GOAL = 2.0**-30
_FAITHFUL = 1e-11  # the error before refinement, of factors that may be shown to the caller
_HOPELESS = 1e-8  # the error after it, of a solution that not even the last rung may return


def by_passes(solve: Callable[[Array], Array], b: Array, dtype: DType) -> Array:
    """Apply a solve that takes what `Factors.solve` does, in a dtype, to any vector or block."""
    if b.dtype.kind == "c" and dtype.kind != "c":
        parts = for_kernel(b, np.dtype(complex)).reshape(len(b), b[:1].size).view(dtype)
        return by_passes(solve, parts, dtype).view(complex).reshape(b.shape)
    if not b.size:
        return np.empty(b.shape, dtype)
    if b.ndim == 1 or ((width := b.shape[1]) <= WIDEST and not width % SLIVER):
        return solve(for_kernel(b, dtype))
    if width == 1:
        return by_passes(solve, b[:, 0], dtype)[:, None]
    x = new_result_array(b.shape, dtype)
    for start in range(0, width, WIDEST):
        count = min(WIDEST, width - start)
        block = np.zeros((len(b), count + -count % SLIVER), dtype)
        cast_into(block[:, :count], b[:, start : start + count])
        cast_into(x[:, start : start + count], solve(block)[:, :count])
    return x


class Ladder(Operator):
    """The inverse of the recipes' matrix, by those that are listed or else by all in their order.

    Nothing is factorised until it is needed.
    """

    def __init__(self, recipes: Recipes, listed: list[Recipe] | None = None) -> None:
        listed = listed or recipes.in_order()
        self.recipes, self._listed, self._lock = recipes, listed, threading.RLock()
        self.shape, self.dtype = recipes.matrix.shape, recipes.precision
        self._rungs: list[Factors] = []
        self._untried = listed.copy()

    def release(self) -> Array | None:
        """Forget all factors, and return the storage of the lowest, for others to overwrite."""
        with self._lock:
            rungs, self._rungs, self._untried = self._rungs, [], self._listed.copy()
        return getattr(rungs[0], "storage", None) if rungs else None

    def _climb(self) -> Iterator[Factors]:
        height, rungs = 0, self._rungs
        while True:
            if height == len(rungs):
                with self._lock:
                    rungs = self._rungs
                    while height >= len(rungs) and self._untried:
                        factors = self._untried[0]()
                        rungs += [factors] if factors else []
                        del self._untried[0]
                if height >= len(rungs):
                    return
            yield rungs[height]
            height += 1

    def lowest(self) -> Factors:
        """Return the factors that each solve starts with."""
        return next(self._climb())

    @on_demand
    def _transposed(self) -> Csr:
        return canonical_csr(self.recipes.matrix.transposed()).arrays()

    def _equations(self, b: Array, is_transposed: bool = False) -> Equations:
        scales = self.recipes.survey.scales
        if is_transposed:
            return Equations(self._transposed, scales[0], True, b)
        return Equations(self.recipes.matrix.arrays(), scales[1], False, b)

    def _probe(self) -> Equations:
        """Return equations that stir all of the factors."""
        b = noise(self.shape[:1], self.recipes.matrix.dtype)
        return self._equations(values.apply(np.divide, b, self.recipes.survey.scales[0], out=b))

    def settle(self, probes: bool) -> None:
        """Factorise, before the ladder is shared. Raise if the matrix is exactly singular.

        LU is tried on some equations if it `probes`, or if pivots were replaced. The first rung to
        pass becomes the lowest.
        """
        for factors in self._climb():
            is_safe = factors.method == "Cholesky" or not (probes or factors.replaced)
            if not factors.zeros and (is_safe or self._probe().solution(factors).is_accurate):
                self._rungs = [factors]
                return
        if factors.zeros:
            raise _singular(factors)

    def faithful(self) -> Factors:
        """Return factors whose product is the matrix, to rounding."""
        for factors in self._climb():
            is_whole = not factors.replaced and not factors.zeros
            if factors.method == "Cholesky" or (
                is_whole and self._probe().first_solution(factors).error < _FAITHFUL
            ):
                break
        return factors

    def _solve_pass(self, b: Array, is_transposed: bool, goal: float, is_strict: bool) -> Array:
        equations, best = self._equations(b, is_transposed), None
        for factors in self._climb():
            solution = equations.solution(factors, goal)
            if solution.error == np.inf and not (is_finite := np.isfinite(b).all(0)).all():
                x = self._solve_pass(np.where(is_finite, b, 0), is_transposed, goal, is_strict)
                return np.where(is_finite, x, np.nan)
            if best is None or solution.error < best[0].error:
                best = solution, factors
            if solution.error <= goal or solution.is_accurate:
                break
        assert best is not None
        if is_strict:
            _refuse_nonsense(equations, *best)
        return best[0].x

    def solve(self, b: Array, trans: str, dtype: DType, is_strict: bool = True) -> Array:
        """Solve for a vector or a block, as accurately as a result of some dtype can show.

        The result has double precision. Unless it `is_strict`, it may be one that means nothing.
        """
        own, goal = self.recipes.matrix.dtype, GOAL if dtype.char in "dD" else _SINGLE_GOAL
        if trans == "H" and own.kind == "c":
            conjugate = values.apply(np.conjugate, for_kernel(b, own))
            return values.apply(np.conjugate, self.solve(conjugate, "T", dtype, is_strict))
        return by_passes(lambda part: self._solve_pass(part, trans != "N", goal, is_strict), b, own)

    def apply(self, x: Array, y: Array, alpha: Any, beta: Any, trans: str = "N") -> None:
        # Inverse iteration wants just those solutions that are all but a null vector.
        solution = self.solve(x, trans, y.dtype, is_strict=False)
        cast_into(product := unscaled_room(y, beta), solution)
        scale_into(y, product, alpha, beta)

    apply_block = apply

    def adjoint(self) -> Operator:
        return _Adjoint(self)

    @property
    def nbytes(self) -> int:
        """The bytes of all rungs so far, and of the matrix that checks them."""
        matrix, mirrors = self.recipes.matrix, self.recipes.survey.pattern.mirrors
        return sum(rung.nbytes for rung in self._rungs) + matrix.values.nbytes + mirrors.nbytes


class _Adjoint(Operator):
    def __init__(self, ladder: Ladder) -> None:
        self._ladder, self.shape, self.dtype = ladder, ladder.shape, ladder.dtype

    def apply(self, x: Array, y: Array, alpha: Any, beta: Any) -> None:
        self._ladder.apply(x, y, alpha, beta, "H")

    apply_block = apply

    def adjoint(self) -> Operator:
        return self._ladder


def _singular(factors: Factors) -> SingularError:
    column = factors.orders()[1][abs(factors.pivots).argmin()]
    return SingularError(
        f"A is singular to working precision: column {column} depends on the others"
    )


def _refuse_nonsense(equations: Equations, solution: Solution, factors: Factors) -> None:
    if solution.error == np.inf and not factors.doubtful:
        raise SingularError("A is singular to working precision, or the solution overflows")
    if solution.error > _HOPELESS or equations.is_meaningless(solution, factors):
        raise _singular(factors)
