"""The factors that the fronts hold, by Cholesky's method or LU, and the triangular solves with
them.

LU interchanges rows only within a front's pivots, and replaces a pivot that stays tiny: the static
pivoting of Li and Demmel, ACM Trans. Math. Softw. 29 (2003) 110-140. So its structure is known in
advance, but its solutions must be checked.
"""

from typing import NamedTuple

import numpy as np

from jitstride._direct import numeric
from jitstride._direct.factors import Factors
from jitstride._direct.numeric import Report
from jitstride._direct.survey import NO_SCALES, Padded, Survey
from jitstride._direct.symbolic import Analysis, light_tasks, require_room
from jitstride._dtypes import INT32, INT64
from jitstride._entries import values
from jitstride._entries.entries import Entries
from jitstride._entries.pattern import CsrPattern
from jitstride._kernels import Array, Csr, Pair
from jitstride._kernels.direct import export
from jitstride._kernels.direct.fronts import Job
from jitstride._kernels.direct.survey import scale_entries
from jitstride._kernels.direct.sweeps import Sweep, sweep_kernel
from jitstride._kernels.sparse.segments import accumulate
from jitstride._memory.fresh import LARGE_BYTES, aligned, new_array
from jitstride._operators.reordered import inverse_of
from jitstride._runtime.threads import tasks_for

_NO_SWAPS = np.empty(0, INT32)


class Plan(NamedTuple):
    """An analysis of A, or of `A[rows]`."""

    pattern: Padded
    analysis: Analysis
    rows: Array | None = None


class _Side(NamedTuple):
    """One plane of the factors, and how it meets the caller's vectors: the first fields of a
    `Sweep`."""

    plane: Array
    swaps: Array
    perm: Array
    scales: Array


def _room(shape: tuple[int, ...], like: Array) -> Array:
    is_large = shape[0] * like.itemsize >= LARGE_BYTES
    return new_array(shape, like.dtype, recycles=True) if is_large else aligned(shape, like.dtype)


def _conjugate(array: Array, in_place: bool = True) -> Array:
    return values.apply(np.conjugate, array, out=array if in_place else None)


class Fronts(Factors):
    """The common part. `failed` is the row at which a symmetric factorisation broke down, or
    None."""

    _is_conjugated = False  # whether U is the adjoint of L, rather than its transpose
    _lower: _Side
    _upper: _Side

    def _allocate(self, analysis: Analysis, planes: int, like: Array, spare: Array | None) -> None:
        self._analysis, size = analysis, planes * analysis.plane_size
        if spare is None or (spare.size, spare.dtype) != (size, like.dtype):
            require_room(analysis.peak_bytes(planes, like))
            spare = _room((size,), like)
        self.storage, self.nnz = spare, 2 * analysis.entries
        self.flops = analysis.flops * numeric.cost_factor(planes, like)

    def _factorise(
        self, by_col: Array, by_row: Array, imaginary_sign: float, report: Report | None
    ) -> None:
        analysis, lower, upper = self._analysis, self._lower.plane, self._upper.plane
        planes, updates = 1 if lower is upper else 2, analysis.updates
        job = Job(
            analysis.tree, analysis.sources, planes, imaginary_sign, by_col, by_row, lower, upper,
            self.pivots, self._lower.swaps, _room((planes * updates.shared_size,), lower),
            updates.at, updates.stack_size, analysis.most_rows,
        )  # fmt: skip
        failed, self.replaced, self.zeros, self.doubtful = numeric.factorise(job, analysis, report)
        self.failed = int(analysis.sources.perm[failed - 1]) if failed else None

    @property
    def nbytes(self) -> int:  # type: ignore[override]
        arrays = self.storage, self.pivots, self._lower.swaps, *self.scales
        return self._analysis.nbytes + sum(array.nbytes for array in arrays)

    def _sweep(self, side: _Side, outer: Array, inner: Array, is_forward: bool) -> None:
        analysis, is_block = self._analysis, outer.ndim == 2
        width, places = outer.shape[1] if is_block else 1, analysis.sums
        sums = np.empty(places.shared_size * width * is_forward, inner.dtype)
        sweep = Sweep(
            *side,
            outer.ravel(),
            inner.ravel(),
            width,
            sums,
            places.at,
            places.stack_size,
            analysis.most_rows,
            analysis.size,
        )
        kernel = sweep_kernel(is_forward, is_block)
        for chosen in analysis.levels if is_forward else reversed(analysis.levels):
            kernel(light_tasks(chosen), analysis.tree, sweep, analysis.bundles, chosen)

    def forward(self, b: Array, is_transposed: bool = False) -> Array:
        """Solve with L, or the transpose of U. The result is in the order of the pivots."""
        inner = new_array(b.shape, b.dtype, recycles=True)
        self._sweep(self._upper if is_transposed else self._lower, b, inner, True)
        return inner

    def backward(self, inner: Array, is_transposed: bool = False) -> Array:
        """Solve with U, or the transpose of L. The argument is overwritten."""
        x = new_array(inner.shape, inner.dtype, recycles=True)
        side = self._lower if is_transposed else self._upper
        self._sweep(side, x, _conjugate(inner) if self._is_conjugated else inner, False)
        return _conjugate(x) if self._is_conjugated else x

    def solve(self, b: Array, is_transposed: bool) -> Array:
        if self._is_conjugated and is_transposed:
            return _conjugate(self.solve(_conjugate(b, in_place=False), False))
        return self.backward(self.forward(b, is_transposed), is_transposed)

    def _columns(self, side: _Side) -> tuple[Array, Array]:
        """Return where each column of a plane starts, and the row that the swaps bring to each
        position."""
        tree, size = self._analysis.tree, self._analysis.size
        indptr, origins = np.zeros(size + 1, INT64), np.empty(size, INT32)
        export.count_columns(tasks_for(size), tree, side.swaps, indptr, origins)
        accumulate(indptr)
        return indptr, origins

    def orders(self) -> Pair:
        return self._lower.perm[self._columns(self._lower)[1]], self._upper.perm

    def _transposed_plane(self, side: _Side) -> Entries:
        (indptr, origins), size = self._columns(side), self._analysis.size
        require_room((count := indptr.item(-1)) * 2 * (4 + side.plane.itemsize))
        out = Csr(indptr, np.empty(count, INT32), np.empty(count, side.plane.dtype))
        export.list_columns(
            tasks_for(count), self._analysis.tree, side.plane, inverse_of(origins), out
        )
        return Entries(CsrPattern(indptr, out.cols, (size, size), not side.swaps.size), out.values)

    def lower(self) -> Entries:
        return self._transposed_plane(self._lower).transposed()

    def upper(self) -> Entries:
        upper = self._transposed_plane(self._upper)
        return values.conjugated(upper) if self._is_conjugated else upper


class Symmetric(Fronts):
    """`L L^H` of a definite matrix or of its negative; or else `L L^T` of a complex symmetric
    one."""

    def __init__(
        self, plan: Plan, survey: Survey, sign: int, spare: Array | None, report: Report | None
    ) -> None:
        """`sign` is that of a definite matrix, and 0 for the other kind."""
        entries, perm = survey.matrix.values, plan.analysis.sources.perm
        self.perm, self.method = perm, "Cholesky" if sign else "complex symmetric Cholesky"
        self.is_stable = bool(sign)
        self._allocate(plan.analysis, 1, entries, spare)
        self.scales, self.pivots = (NO_SCALES, NO_SCALES), survey.diagonal.take(perm)
        if sign < 0:
            entries, self.pivots = values.apply(np.negative, entries), -self.pivots
            self.scales = np.full(perm.size, -1.0), NO_SCALES
        self._lower, self._upper = (
            _Side(self.storage, _NO_SWAPS, perm, own) for own in self.scales
        )
        self._is_conjugated = bool(sign) and entries.dtype.kind == "c"
        self._factorise(entries, entries, -1.0 if sign else 1.0, report)


class StaticLU(Fronts):
    """LU of a matrix that the given scales equilibrate. `matrix` has the values on the plan's
    pattern."""

    def __init__(
        self, plan: Plan, matrix: Csr, scales: Pair, spare: Array | None, report: Report | None
    ) -> None:
        (pattern, analysis, rows), entries = plan, matrix.values
        self.method, self.scales = "LU" if rows is None else "LU after matching", scales
        self._allocate(analysis, 2, entries, spare)
        self.pivots, perm = np.empty(analysis.size, entries.dtype), analysis.sources.perm
        lower, upper = self.storage[: analysis.plane_size], self.storage[analysis.plane_size :]
        self._lower = _Side(
            lower, np.empty_like(perm), perm if rows is None else rows[perm], scales[0]
        )
        self._upper = _Side(upper, _NO_SWAPS, perm, scales[1])
        by_row, by_col = (new_array(entries.shape, entries.dtype, recycles=True) for _ in range(2))
        own_scales = scales if rows is None else (scales[0][rows], scales[1])
        scale_entries(
            tasks_for(entries.size), matrix, pattern.mirrors, own_scales, (by_row, by_col)
        )
        self._factorise(by_col, by_row, 1.0, report)
