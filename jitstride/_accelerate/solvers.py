"""The routes for SuperLU's two entry points, through which all of SciPy's direct solves pass.

A matrix that may be singular is left to SuperLU, whose warnings, errors and choice among many
solutions a program may depend on.
"""

import functools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NoReturn

import numpy as np

from jitstride._accelerate.operands import DeclinedError, check_dtype
from jitstride._accelerate.tally import attempt
from jitstride._arrays import for_kernel
from jitstride._direct import inputs
from jitstride._direct.factors import inverse_of
from jitstride._direct.ladder import Ladder
from jitstride._direct.recipes import Analyses, Recipes
from jitstride._entries import layouts
from jitstride._entries.combine import share_a_pattern
from jitstride._entries.convert import canonical_csr, with_index_dtypes
from jitstride._entries.entries import Entries
from jitstride._kernels import Array, Csr
from jitstride._passes import gathered

_KEPT_PATTERNS, _KEPT_ENTRIES = 3, 10_000_000  # in all; an entry takes about 25 bytes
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
        (ladder := Ladder(recipes, recipes.in_order())).settle(probes)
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


class SuperLU:
    """Our factors, with the attributes of SciPy's class.

    `theirs` makes SciPy's own from the arrays of CSC. It takes over any call that is out of the
    ordinary, so its errors are exactly SciPy's.
    """

    def __init__(
        self, arrays: Csr, csc_class: Any, theirs: Callable[[Csr], Any], their_class: type
    ) -> None:
        self._ladder = _ladder(arrays, is_by_column=True, probes=True)
        self._csc_class, self._make_theirs, self._their_class = csc_class, theirs, their_class

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self._their_class  # for `isinstance`

    def __reduce_ex__(self, _: Any) -> NoReturn:
        raise TypeError("cannot pickle 'SuperLU' object")

    def _by_column(self, matrix: Entries) -> Csr:
        pattern, values = with_index_dtypes(canonical_csr(matrix.transposed()), (_INDEX, _INDEX))
        return Csr(*pattern.arrays, for_kernel(values, self._ladder.dtype))

    @functools.cached_property
    def _theirs(self) -> Any:
        return self._make_theirs(self._by_column(self._ladder.recipes.matrix))

    @functools.cached_property
    def _triangles(self) -> list[Any]:
        triangles = map(self._by_column, self._ladder.faithful().unscaled())
        return [self._csc_class(arrays[::-1], self.shape) for arrays in triangles]

    def _positions(self, axis: int) -> Array:
        """Return a permutation as SciPy does: a view, whose base keeps this object alive."""
        array = inverse_of(self._ladder.faithful().orders()[axis])
        return np.asarray(
            SimpleNamespace(__array_interface__=array.__array_interface__, kept=(self, array))
        )

    shape = property(lambda self: self._ladder.shape)
    nnz = property(lambda self: self._ladder.lowest().nnz)
    L = property(lambda self: self._triangles[0])
    U = property(lambda self: self._triangles[1])
    perm_r = property(lambda self: self._positions(0))
    perm_c = property(lambda self: self._positions(1))

    def solve(self, rhs: Any, trans: Any = "N") -> Array:
        """Solve for one or several right-hand sides."""
        if _suits(rhs, self._ladder) and isinstance(trans, str) and trans in ("N", "T", "H"):
            is_done, x = attempt("solve with factors", _solution, self._ladder, rhs, trans)
            if is_done:
                return x
        return self._theirs.solve(rhs, trans)
