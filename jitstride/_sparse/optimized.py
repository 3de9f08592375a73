"""What `optimize()` returns: a snapshot of a matrix in the format that the model finds cheapest."""

import operator
from typing import Any

from jitstride._kernels import Array
from jitstride._sparse.convert import canonical_csr
from jitstride._sparse.formats import blocks, diagonals, tiles
from jitstride._sparse.formats.model import Format, Matrix, Proposal
from jitstride._sparse.formats.plain import Plain
from jitstride._sparse.pattern import CooPattern, CsrPattern
from jitstride._sparse.products import Multipliable, multiply_entries

_MIN_ENTRIES = 4096  # a smaller product is mostly call overhead
_MAX_EXTENT = 2**31 - 64  # the formats index with 32 bits
_MIN_GAIN = 1.1
_MAX_GROWTH = 1.1


def choose_format(pattern: CsrPattern, values: Array) -> Format:
    """Build the cheapest format for a canonical matrix; plain CSR unless one is clearly better."""
    if pattern.nnz >= _MIN_ENTRIES and max(pattern.shape) <= _MAX_EXTENT and values.dtype != "f2":
        matrix = Matrix(pattern, values)
        best: Proposal | None = None
        to_beat = matrix.csr_cost / _MIN_GAIN
        for family in (diagonals, blocks, tiles):
            proposal = family.propose(matrix, to_beat)
            if proposal and proposal.cost < to_beat:
                best, to_beat = proposal, proposal.cost
        if best and (built := best.build()).nbytes <= _MAX_GROWTH * matrix.nbytes:
            return built
    return Plain(pattern, values)


class OptimizedOperator(Multipliable):
    """A matrix prepared for many products with vectors. Later changes to the matrix do not show.

    Transposed and block products run on plain CSR, which their first call rebuilds and keeps.
    """

    def __init__(self, pattern: CsrPattern, values: Array) -> None:
        self._shape, self._dtype, self._nnz = pattern.shape, values.dtype, pattern.nnz
        self._format = choose_format(pattern, values)
        self._plain = self._format if isinstance(self._format, Plain) else None

    @property
    def format(self) -> str:
        """The name of the format that was chosen, and its bytes for each entry."""
        return f"{self._format.name}, {self._format.nbytes / max(1, self._nnz):.1f} bytes per entry"

    @property
    def nbytes(self) -> int:
        """The bytes that the operator holds."""
        if self._plain is None:
            return self._format.nbytes
        plain = self._plain.pattern.nbytes + self._plain.values.nbytes
        return plain if self._plain is self._format else plain + self._format.nbytes

    def _as_plain(self) -> Plain:
        if self._plain is None:
            rows, cols, values = self._format.triplets()
            pattern = CooPattern(rows, cols, self._matrix_shape("a product"))
            self._plain = Plain(*canonical_csr(pattern, values))
        return self._plain

    def _multiply(self, x: Array, y: Array, alpha: Any, beta: Any, transposed: bool) -> None:
        if x.ndim == 1 and not transposed:
            self._format.multiply(x, y, alpha, beta)
        else:
            plain = self._as_plain()
            multiply_entries(plain.pattern, plain.values, x, y, alpha, beta, transposed)

    def _tensor(self) -> Any:
        from jitstride._sparse.csr import CSRTensor  # which imports this module

        plain = self._as_plain()
        return CSRTensor._trusted(plain.pattern, plain.values)

    def __repr__(self) -> str:
        return (
            f"OptimizedOperator(shape={self._shape}, dtype={self._dtype}, format={self.format!r})"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.methodcaller("optimize"), (self._tensor(),)
