"""The value that every sparse algorithm takes and returns."""

from typing import NamedTuple

from jitstride._dtypes import DType, kernel_view, raw_items
from jitstride._entries.pattern import Pattern
from jitstride._kernels import Array, Csr

_new = tuple.__new__  # takes half as long as the constructor of a NamedTuple


class Entries(NamedTuple):
    """A pattern, and a contiguous array with one value, or one dense block, for each entry."""

    pattern: Pattern
    values: Array

    @property
    def shape(self) -> tuple[int, int]:
        """The two sparse extents."""
        return self.pattern.shape

    @property
    def nnz(self) -> int:
        """The number of entries."""
        return self.pattern.nnz

    @property
    def dtype(self) -> DType:
        """The dtype of the values."""
        return self.values.dtype

    def transposed(self) -> "Entries":
        """Return the transpose, in the same memory."""
        return _new(Entries, (self.pattern.transposed(), self.values))

    def triplets(self) -> "Entries":
        """Return the same entries, in their order, as COO."""
        return _new(Entries, (self.pattern.triplets(), self.values))

    def with_values(self, values: Array) -> "Entries":
        """Return other values on the same pattern."""
        return _new(Entries, (self.pattern, values))

    def arrays(self) -> Csr:
        """Return the arrays of a CSR matrix, for a kernel that computes with the values."""
        return _new(Csr, (*self.pattern.arrays, kernel_view(self.values)))

    def raw_arrays(self) -> Csr:
        """Return the same for a kernel that only moves values, and so needs fewer variants."""
        return _new(Csr, (*self.pattern.arrays, raw_items(self.values)))
