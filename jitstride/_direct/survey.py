"""The first look at a matrix: its pattern made symmetric, its faults, symmetries and scales."""

from typing import NamedTuple

import numpy as np

from jitstride._dtypes import INT32, INT64, DType
from jitstride._entries import combine
from jitstride._entries.entries import Entries
from jitstride._kernels import Array, Csr, Pair
from jitstride._kernels.direct import survey as kernels
from jitstride._kernels.sparse.segments import count_up
from jitstride._memory.fresh import empty, new_array
from jitstride._runtime.threads import tasks_for

NO_SCALES = np.empty(0)
_ASYMMETRY = 64  # rounding errors of a row's largest entry, as an assembler leaves them


class SingularError(np.linalg.LinAlgError, RuntimeError):
    """The matrix has no inverse. NumPy raises the first base class for that, and SciPy the
    second."""


class Padded(NamedTuple):
    """The pattern of `A + A.T`."""

    indptr: Array
    cols: Array
    mirrors: Array  # where each entry's transposed place is stored
    sources: Array | None  # 1 + where each lies among A's values, or 0; None if they are A's own

    def filled(self, values: Array) -> Csr:
        """Return A on this pattern."""
        if self.sources is None:
            return Csr(self.indptr, self.cols, values)
        return gather(values, Csr(self.indptr, self.cols, self.sources))


def gather(values: Array, places: Csr, scales: Pair = (NO_SCALES, NO_SCALES)) -> Csr:
    """Return the matrix that has `values[k - 1]` where `places` has k, with its lines scaled."""
    indptr, cols, sources = places
    out = Csr(indptr, cols, new_array(cols.shape, values.dtype, recycles=True))
    kernels.gather_values(tasks_for(cols.size), values, sources, scales, out)
    return out


def numbered(matrix: Entries) -> Entries:
    """Return the same pattern with the values 1, 2, 3 and so on, to follow where entries go."""
    return matrix.with_values(count_up(empty(matrix.nnz, INT32), 1))


def _mirrors(pattern: Pair) -> Array | None:
    mirrors, missing = np.empty_like(pattern[1]), np.zeros(1, INT64)
    kernels.find_mirrors(tasks_for(2 * mirrors.size), pattern, mirrors, missing)
    return None if missing[0] else mirrors


def padded(matrix: Entries, holds_sources: bool = False) -> Padded:
    """Pad a pattern. If it `holds_sources`, the matrix is a rearrangement of one that is
    `numbered`."""
    if (mirrors := _mirrors(pattern := matrix.pattern.arrays)) is not None:
        return Padded(*pattern, mirrors, matrix.values if holds_sources else None)
    zeros = matrix.with_values(np.zeros(matrix.nnz, INT32)).transposed()
    union = combine.add(matrix if holds_sources else numbered(matrix), zeros, subtracts=False)
    if union.pattern.index_dtypes != (INT32, INT32):
        raise too_many_entries(union.nnz)
    return padded(union, holds_sources=True)


def too_many_entries(count: int) -> ValueError:
    """Return the error for a matrix that int32 cannot index."""
    return ValueError(
        f"A has {count:,} rows or entries, and a factorisation takes fewer than 2**31: "
        "use jitstride.linalg.cg with M='amg'"
    )


class Survey:
    """What the values say. NaN and infinity raise a ValueError.

    `scales` are powers of two for the rows and then the columns, which give each a size of about 1.
    `precision` is the caller's dtype, whose rounding errors do not count against symmetry.
    """

    def __init__(self, pattern: Padded, values: Array, precision: DType) -> None:
        self.pattern, self.matrix = pattern, (matrix := pattern.filled(values))
        size, findings = pattern.indptr.size - 1, np.zeros(8, INT64)
        self.scales, self.diagonal = (np.empty(size), np.empty(size)), np.empty(size, values.dtype)
        tasks = tasks_for(2 * pattern.cols.size)
        tolerance = _ASYMMETRY * float(np.finfo(precision).eps)
        kernels.survey_rows(tasks, matrix, self.scales[0], self.diagonal, findings)
        kernels.survey_columns(tasks, matrix, pattern.mirrors, tolerance, self.scales, findings)
        self._found = found = findings.tolist()
        if found[kernels.NOT_FINITE]:
            entry = np.isfinite(matrix.values).argmin()
            row = np.searchsorted(matrix.indptr, entry, "right") - 1
            raise ValueError(f"A holds NaN or infinity in row {row}, column {matrix.cols[entry]}")
        self.is_symmetric = not found[kernels.UNSYMMETRIC]
        self.is_hermitian = not found[kernels.NOT_HERMITIAN]
        self.weak_rows = found[kernels.WEAK]
        # The sign that all of the diagonal has, or 0.
        self.sign = 1 if found[kernels.POSITIVE] == size else -(found[kernels.NEGATIVE] == size)

    def refuse_empty_lines(self) -> None:
        """Raise if a row or a column has only zeros."""
        for finding, axis in (kernels.EMPTY_COLUMNS, 1), (kernels.EMPTY_ROWS, 0):
            if self._found[finding]:
                line = f"{('row', 'column')[axis]} {self.scales[axis].argmax()}"
                raise SingularError(f"A is singular: {line} has only zeros")

    def pairs(self) -> tuple[Array, int]:
        """Return the row whose front each weak one should join, or -1; and how many found none."""
        partners, hosts = np.full((2, self.diagonal.size), -1, INT32)
        alone = kernels.pair_weak_rows(
            self.matrix, self.pattern.mirrors, self.scales[0], self.diagonal, (partners, hosts)
        )
        return hosts, alone
