"""The routes for SuperLU's two entry points, through which all of SciPy's direct solves pass.

A matrix that may be singular is left to SuperLU, whose warnings, errors and choice among many
solutions a program may depend on.
"""

import functools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NamedTuple, NoReturn

import numpy as np

from jitstride._accelerate.operands import SMALL, DeclinedError, check_dtype, unless_forced
from jitstride._accelerate.tally import attempt
from jitstride._arrays import for_kernel
from jitstride._direct import inputs
from jitstride._direct.ladder import Ladder
from jitstride._direct.recipes import Analyses, Recipes
from jitstride._entries import layouts
from jitstride._entries.combine import share_a_pattern
from jitstride._entries.convert import canonical_csr, with_index_dtypes
from jitstride._entries.entries import Entries
from jitstride._kernels import Array, Csr
from jitstride._operators.reordered import inverse_of
from jitstride._passes import gathered

_KEPT_PATTERNS, _KEPT_ENTRIES = 3, 10_000_000  # in all; an entry takes about 25 bytes
_LEAST_ROW, _LEAST_CHAIN = 3.5, 15_000  # a short tridiagonal matrix is no work for SuperLU either
_INDEX = np.dtype(np.intc)
_recent: list[Analyses] = []  # the latest first


def forget_analyses() -> None:
    """Free what was kept for patterns that may come again."""
    _recent.clear()


def _keep(analyses: Analyses) -> None:
    others = (old for old in _recent.copy() if old.pattern is not analyses.pattern)
    kept, entries = [], 0
    for each in [analyses, *others][:_KEPT_PATTERNS]:
        if (entries := entries + each.pattern.nnz) <= _KEPT_ENTRIES:
            kept.append(each)
    _recent[:] = kept


def _ladder(arrays: Csr, is_by_column: bool, probes: bool) -> Ladder:
    (indptr, indices, values), size = arrays, arrays.indptr.size - 1
    check_dtype(values.dtype)
    unless_forced(size * _LEAST_ROW > indptr[-1] and size < _LEAST_CHAIN, SMALL)
    given = layouts.compressed_rows(
        indptr, indices[: indptr[-1]], values[: indptr[-1]], (size, size), False
    )
    given = canonical_csr(given.transposed() if is_by_column else given)
    same = (
        old
        for old in _recent.copy()
        if old.pattern.shape == given.shape and share_a_pattern(old.pattern, given.pattern)
    )
    earlier = next(same, None)
    recipes = Recipes(*inputs.prepared(given, True, earlier.pattern if earlier else None), earlier)
    try:
        (ladder := Ladder(recipes)).settle(probes)
    except np.linalg.LinAlgError:
        raise DeclinedError("a singular matrix") from None
    _keep(recipes.analyses)
    if ladder.lowest().doubtful and ladder.faithful().doubtful:
        raise DeclinedError("a nearly singular matrix")
    return ladder


def _suits(b: Any, ladder: Ladder) -> bool:
    is_array = isinstance(b, np.ndarray) and 1 <= b.ndim <= 2 and len(b) == ladder.shape[0]
    return is_array and b.size > 0 and np.can_cast(b.dtype, ladder.dtype)


def _solution(ladder: Ladder, b: Array, trans: str) -> Array:
    x = for_kernel(ladder.solve(np.asarray(b), trans, ladder.dtype), ladder.dtype)
    return x if x.ndim == 1 else gathered(x.T).T  # in Fortran's order


def solve(arrays: Csr, is_by_column: bool, b: Any) -> Array:
    """Solve once."""
    if not _suits(b, ladder := _ladder(arrays, is_by_column, probes=False)):
        raise DeclinedError("an unusual right side")
    return _solution(ladder, b, "N")


class Scipys(NamedTuple):
    """What a call of SciPy's `splu` would have used."""

    factors_class: type
    csc_class: Any
    factorise: Callable[[Csr], Any]  # takes the arrays of CSC
    wants_own_pivots: bool


class SuperLU:
    """Our factors, with the attributes of SciPy's class.

    SciPy's own factors are made for any call that is out of the ordinary, so its errors are exactly
    SciPy's. They are also the ones to show if the program chose the pivots, and in single
    precision, where ours would fit the matrix less well once rounded.
    """

    def __init__(self, arrays: Csr, scipys: Scipys) -> None:
        self._ladder, self._scipys = _ladder(arrays, is_by_column=True, probes=True), scipys

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self._scipys.factors_class  # for `isinstance`

    def __reduce_ex__(self, _: Any) -> NoReturn:
        raise TypeError("cannot pickle 'SuperLU' object")

    def _by_column(self, matrix: Entries) -> Csr:
        pattern, values = with_index_dtypes(canonical_csr(matrix.transposed()), (_INDEX, _INDEX))
        return Csr(*pattern.arrays, for_kernel(values, self._ladder.dtype))

    @functools.cached_property
    def _theirs(self) -> Any:
        return self._scipys.factorise(self._by_column(self._ladder.recipes.matrix))

    @functools.cached_property
    def _shown(self) -> Any:
        if self._scipys.wants_own_pivots or self._ladder.dtype.char in "fF":
            return self._theirs
        is_done, shown = attempt("L and U", self._own_factors)
        return shown if is_done else self._theirs

    def _own_factors(self) -> SimpleNamespace:
        factors = self._ladder.faithful()
        L, U = (
            self._scipys.csc_class(self._by_column(part)[::-1], self.shape)
            for part in (factors.unscaled_lower(), factors.unscaled_upper())
        )
        perm_r, perm_c = map(inverse_of, factors.orders())
        return SimpleNamespace(L=L, U=U, perm_r=perm_r, perm_c=perm_c)

    def _view(self, array: Array) -> Array:
        """Return a view whose base keeps this object alive, as SciPy's permutations are."""
        return np.asarray(
            SimpleNamespace(__array_interface__=array.__array_interface__, kept=(self, array))
        )

    shape = property(lambda self: self._ladder.shape)
    nnz = property(lambda self: self._ladder.lowest().nnz)
    L = property(lambda self: self._shown.L)
    U = property(lambda self: self._shown.U)
    perm_r = property(lambda self: self._view(self._shown.perm_r))
    perm_c = property(lambda self: self._view(self._shown.perm_c))

    def solve(self, rhs: Any, trans: Any = "N") -> Array:
        """Solve for one or several right-hand sides."""
        if _suits(rhs, self._ladder) and isinstance(trans, str) and trans in ("N", "T", "H"):
            is_done, x = attempt("solve with factors", _solution, self._ladder, rhs, trans)
            if is_done:
                return x
        return self._theirs.solve(rhs, trans)
