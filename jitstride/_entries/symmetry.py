"""Whether a canonical CSR matrix is Hermitian, exactly or to rounding."""

import numpy as np

from jitstride._copy import converted, gathered
from jitstride._dtypes import accumulator_dtype
from jitstride._entries.entries import Entries
from jitstride._entries.filter import keep_nonzero
from jitstride._kernels import Array
from jitstride._kernels.sparse import symmetry as kernels
from jitstride._kernels.sparse.symmetry import BALANCE, UNMATCHED, WORST, WORST_ENTRY
from jitstride._runtime.threads import tasks_for

_SAMPLED_ROWS = 64
_LOOKUP_WORK = 4
_REPORT_WIDTH = 16  # each task has its own cache lines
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
        self._mended: tuple[Array, Array] | None = None

    def _compare(
        self, stride: int, is_lower: bool, out: tuple[Array, Array] | None = None
    ) -> Array:
        matrix = self._matrix
        dtype = accumulator_dtype(matrix.dtype) if matrix.dtype.kind in "fc" else np.dtype(np.int64)
        values = matrix.values if matrix.dtype == dtype else converted(matrix.values, dtype)
        arrays = (*matrix.pattern.arrays, values)
        tasks = tasks_for(_LOOKUP_WORK * matrix.nnz // stride)
        if self._tolerance and not self._scales.size:
            self._scales = np.empty(matrix.shape[0])
            kernels.row_scales(tasks_for(matrix.nnz), arrays, self._scales)
        report, out = np.zeros((tasks, _REPORT_WIDTH)), out or (values[:0], np.empty(0, bool))
        kernels.compare_mirrors(tasks, arrays, self._scales, (stride, is_lower), report, out)
        return report

    def _whole_report(self) -> Array:
        if not self._report.size:
            values, out = self._matrix.values, None
            if self._tolerance and values.dtype != "f2":  # looking mirrors up is too slow to repeat
                out = self._mended = gathered(values), np.ones(values.size, bool)
            report = self._compare(1, False, out)
            unmatched_lower = report[:, BALANCE].sum() + report[:, UNMATCHED].sum()
            if unmatched_lower:
                report = np.vstack([report, self._compare(1, True, out and (values[:0], out[1]))])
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
        report = self._whole_report()
        mended, self._mended = self._mended, None
        self._report = _NONE  # it goes with the mended values, whose memory is now the caller's
        if mended is None:
            return self._matrix
        matrix = self._matrix.with_values(mended[0])
        return keep_nonzero(matrix, mended[1]) if report[:, UNMATCHED].any() else matrix
