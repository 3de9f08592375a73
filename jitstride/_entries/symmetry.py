"""Whether a canonical CSR matrix is Hermitian, exactly or to rounding."""

import numpy as np

from jitstride._dtypes import accumulator_dtype
from jitstride._entries.entries import Entries
from jitstride._entries.filter import keep_nonzero
from jitstride._kernels import Array, Csr
from jitstride._kernels.sparse import symmetry as kernels
from jitstride._kernels.sparse.symmetry import BALANCE, UNMATCHED, WORST, WORST_ENTRY
from jitstride._passes import converted, gathered
from jitstride._runtime.threads import tasks_for

_SAMPLED_ROWS = 64
_LOOKUP_WORK = 4
_REPORT_WIDTH = 16  # each task has its own cache lines
_NONE = np.empty(0)


def _row_scales(matrix: Csr) -> Array:
    tasks, scales = tasks_for(matrix.cols.size), np.empty(matrix.indptr.size - 1)
    kernels.row_scales(tasks, matrix, np.inf, scales, largest := np.empty((tasks, 2)))
    ordinary, penalised = largest.max(0)
    if 0 < ordinary < penalised:
        kernels.row_scales(tasks, matrix, float(ordinary), scales, largest)
    return scales


class Symmetry:
    """Compares a matrix with its conjugate transpose, when first asked.

    With `allows_rounding`, two mirror images may differ by eps^(3/4) times the largest entry of
    either one's row, whichever is smaller. A *penalty row*, whose diagonal entry dwarfs the rest,
    counts as no larger than the largest of the other rows, so that it hides nothing.
    """

    def __init__(self, matrix: Entries, allows_rounding: bool) -> None:
        self._matrix, self._word = matrix, "Hermitian" if matrix.dtype.kind == "c" else "symmetric"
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
        arrays = Csr(*matrix.pattern.arrays, values)
        tasks = tasks_for(_LOOKUP_WORK * matrix.nnz // stride)
        if self._tolerance and not self._scales.size:
            self._scales = _row_scales(arrays)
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

    def worst(self) -> float:
        """Return the greatest difference between mirror images, over the scale of their rows."""
        return float(self._whole_report()[:, WORST].max())

    def fault(self, name: str) -> str:
        """Describe the worst entry of a square matrix that does not pass."""
        (indptr, cols), values = self._matrix.pattern.arrays, self._matrix.values
        k = int(self._report[self._report[:, WORST].argmax(), WORST_ENTRY])
        row, col = int(np.searchsorted(indptr, k, "right")) - 1, int(cols[k])
        mirrors = slice(indptr[col], indptr[col + 1])
        mirror = values[mirrors][cols[mirrors] == row].sum()
        entry = f"{name} is not {self._word} to rounding: {name}[{row}, {col}] is {values[k]}"
        if row == col:
            return f"{entry}, and the diagonal must be real"
        return f"{entry}, but {name}[{col}, {row}] is {mirror}"

    def require(self) -> None:
        """Raise a ValueError that names the worst entry, unless the matrix passes."""
        if (shape := self._matrix.shape)[0] != shape[1]:
            raise ValueError(f"a matrix of shape {shape} is not square, so not {self._word}")
        if not self.holds():
            raise ValueError(self.fault("A"))

    def made_exact(self) -> Entries:
        """Return an exactly Hermitian matrix: the lower triangle and its conjugate transpose.

        Entries whose mirror image is not stored are dropped.
        """
        report = self._whole_report()
        mended, self._mended = self._mended, None
        self._report = _NONE  # it goes with the mended values, whose memory is now the caller's
        if mended is None:
            return self._matrix
        matrix = self._matrix.with_values(mended[0])
        return keep_nonzero(matrix, mended[1]) if report[:, UNMATCHED].any() else matrix
