"""Plain CSR, for matrices that no other format would speed up."""

from jitstride._copy import gathered
from jitstride._entries.entries import Entries
from jitstride._entries.product import EntriesOperator


class Plain(EntriesOperator):
    """The pattern, shared, with a copy of the values."""

    name = "csr"

    def __init__(self, matrix: Entries) -> None:
        super().__init__(Entries(matrix.pattern.owned(), gathered(matrix.values)))
        self.own_bytes = sum(array.nbytes for array in matrix.arrays())
