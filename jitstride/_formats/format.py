"""The base class of the tuned formats.

A format supplies its products, and `pieces` that can visit its entries. Its diagonal, its CSR form
and so its pickle all come from those.
"""

import numpy as np

from jitstride._dtypes import raw_items, real_dtype
from jitstride._entries.convert import canonical_csr
from jitstride._entries.diagonal import diagonal_length
from jitstride._entries.entries import Entries
from jitstride._entries.pattern import CooPattern, Pattern
from jitstride._entries.values import apply
from jitstride._formats.piece import Piece
from jitstride._kernels import Array
from jitstride._operators.operator import Operator


def _make_zeros_positive(values: Array) -> Array:
    return apply(np.add, values, 0.0, out=values) if values.dtype.kind in "fc" else values


class Format(Operator):
    """A matrix that keeps no CSR beside its own arrays."""

    name: str
    nbytes: int
    pieces: list[Piece]
    is_hermitian = False  # as far as it knows
    # The widest row of a block, in bytes, for which `apply_block` is at least as fast as CSR.
    block_bytes: float = 0
    _negative_zeros: Array | None = None  # a bit for each real or imaginary part, in CSR's order

    def __init__(self, pattern: Pattern, values: Array) -> None:
        self.shape, self.dtype, self.nnz = pattern.shape, values.dtype, pattern.nnz

    def keep_signs(self, values: Array) -> None:
        """Record which of the CSR values are -0.0, so that `entries` can restore them.

        No product shows those signs, so a format is free to lose them.
        """
        if self.dtype.kind in "fc":
            bits = raw_items(values.view(real_dtype(self.dtype)))
            if (is_negative_zero := apply(np.equal, bits, np.iinfo(bits.dtype).min)).any():
                self._negative_zeros = np.packbits(is_negative_zero)
                self.nbytes += self._negative_zeros.nbytes

    def triplets(self) -> Entries:
        """Return the entries as COO, in the order in which they are stored."""
        rows, cols = np.empty((2, self.nnz), np.int32)
        values, start = np.empty(self.nnz, self.dtype), 0
        for piece in self.pieces:
            start = piece.list_entries(start, (rows, cols, values))
        return Entries(CooPattern(rows, cols, self.shape), values)

    def entries(self) -> Entries:
        """Return the entries as canonical CSR."""
        result = canonical_csr(self.triplets())
        _make_zeros_positive(result.values)
        if self._negative_zeros is not None:
            parts = result.values.view(real_dtype(self.dtype))
            np.copyto(parts, -0.0, where=np.unpackbits(self._negative_zeros, count=parts.size) > 0)
        return result

    def diagonal(self, shift: int = 0) -> Array:
        result = np.zeros(diagonal_length(self.shape, shift), self.dtype)
        for piece in self.pieces if result.size else ():
            piece.copy_diagonal(shift, result)
        return _make_zeros_positive(result)
