"""Whether a canonical CSR matrix is Hermitian, exactly or to rounding."""

import numpy as np

from jitstride._copy import converted
from jitstride._dtypes import accumulator_dtype, inexact_dtype
from jitstride._entries.entries import Entries
from jitstride._entries.filter import keep_nonzero
from jitstride._kernels import Array
from jitstride._kernels.sparse import symmetry as kernels
from jitstride._kernels.sparse.symmetry import BALANCE, UNEQUAL, UNMATCHED, WORST, WORST_ENTRY
from jitstride._runtime.threads import tasks_for

_SAMPLED_ROWS = 64
_LOOKUP_WORK = 4
_NONE = np.empty(0)


class Symmetry:
    """Compares a matrix with its conjugate transpose, when first asked.

    With `allows_rounding`, two mirror images may differ by eps^(3/4) times the largest entry of
    either one's row. Judging by the smaller of those keeps a penalty row from hiding anything.
    """

    def __init__(self, matrix: Entries, allows_rounding: bool) -> None:
        self._matrix = matrix
        is_rounded = allows_rounding and matrix.dtype.kind in "fc"
        self._tolerance = float(np.finfo(matrix.dtype).eps) ** 0.75 if is_rounded else 0.0
        self._scales, self._report = _NONE, _NONE

    def _arrays(self) -> tuple[Array, Array, Array]:
        dtype, values = accumulator_dtype(inexact_dtype(self._matrix.dtype)), self._matrix.values
        return *self._matrix.pattern.arrays, values if values.dtype == dtype else converted(
            values, dtype
        )

    def _compare(
        self,
        stride: int,
        is_lower: bool,
        mirrored: Array | None = None,
        is_matched: Array | None = None,
    ) -> Array:
        arrays, tasks = self._arrays(), tasks_for(_LOOKUP_WORK * self._matrix.nnz // stride)
        if self._tolerance and not self._scales.size:
            scales = np.empty(self._matrix.shape[0])
            kernels.row_scales(tasks_for(self._matrix.nnz), arrays, scales)
            self._scales = scales
        out = (
            arrays[2][:0] if mirrored is None else mirrored,
            np.empty(0, bool) if is_matched is None else is_matched,
        )
        report = np.empty((tasks, kernels.FIELDS))
        kernels.compare_mirrors(tasks, arrays, self._scales, (stride, is_lower), report, out)
        return report

    def _whole_report(self) -> Array:
        if not self._report.size:
            report = self._compare(1, False)
            if report[:, BALANCE].sum():
                report = np.vstack([report, self._compare(1, True)])
            self._report = report
        return self._report

    def _accepts(self, report: Array) -> bool:
        is_exact = not self._tolerance and self._matrix.dtype.kind in "fc"
        return report[:, WORST].max() <= self._tolerance and not (
            is_exact and report[:, UNMATCHED].any()
        )

    def is_likely(self) -> bool:
        """Judge from a sample of rows."""
        rows, cols = self._matrix.shape
        return rows == cols and self._accepts(self._compare(rows // _SAMPLED_ROWS | 1, False))

    def holds(self) -> bool:
        """Judge from all entries."""
        return self._accepts(self._whole_report())

    def require(self) -> None:
        """Raise a ValueError that names the worst entry, unless the matrix passes."""
        (indptr, cols), values = self._matrix.pattern.arrays, self._matrix.values
        word = "Hermitian" if values.dtype.kind == "c" else "symmetric"
        if self._matrix.shape[0] != self._matrix.shape[1]:
            raise ValueError(f"a matrix of shape {self._matrix.shape} is not square, so not {word}")
        if not self.holds():
            k = int(self._report[self._report[:, WORST].argmax(), WORST_ENTRY])
            row, col = int(np.searchsorted(indptr, k, "right")) - 1, int(cols[k])
            mirrors = slice(indptr[col], indptr[col + 1])
            mirror = values[mirrors][cols[mirrors] == row].sum()
            raise ValueError(
                f"the matrix is not {word} to rounding: A[{row}, {col}] is {values[k]}, but "
                f"A[{col}, {row}] is {mirror}"
            )

    def made_exact(self) -> Entries:
        """Return the lower triangle with its mirror image, less the entries that had none."""
        matrix, report = self._matrix, self._whole_report()
        if not report[:, [UNEQUAL, UNMATCHED]].any():
            return matrix
        is_matched = np.ones(matrix.nnz if report[:, UNMATCHED].any() else 0, bool)
        self._compare(1, False, mirrored := np.empty_like(matrix.values), is_matched)
        if not is_matched.size:
            return matrix.with_values(mirrored)
        self._compare(1, True, None, is_matched)
        return keep_nonzero(matrix.with_values(mirrored), is_matched)
