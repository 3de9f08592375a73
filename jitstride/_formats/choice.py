"""The registry of formats, and the choice among them."""

from collections.abc import Callable

import numpy as np

from jitstride._copy import converted
from jitstride._dtypes import DType, real_dtype
from jitstride._entries.convert import canonical_csr
from jitstride._entries.entries import Entries
from jitstride._entries.product import EntriesOperator, SparseOperator
from jitstride._entries.residue import without_residues
from jitstride._formats import blocks, diagonals, parts, slices, tiles
from jitstride._formats.format import Format
from jitstride._formats.model import Matrix, Proposal
from jitstride._operator import Use

# Each is given the cost to beat, so that it can rule itself out early.
Proposer = Callable[[Matrix, float], Proposal | None]
REGISTRY: tuple[Proposer, ...] = (
    diagonals.propose,
    blocks.propose,
    slices.propose,
    tiles.propose,
    parts.propose,
)

_MIN_ENTRIES = 4096  # a smaller product is mostly call overhead
_TUNED_FROM_ENTRIES = 100_000  # in a solver; a smaller matrix stays in cache
_MAX_EXTENT = 2**31 - 64  # the formats index with 32 bits
_MIN_GAIN = 1.1
_MAX_GROWTH = 1.1


def _cheapest(matrix: Matrix, proposers: list[Proposer]) -> tuple[Proposer, Proposal] | None:
    best, to_beat = None, matrix.csr_cost / _MIN_GAIN
    for propose in proposers:
        if (proposal := propose(matrix, to_beat)) and proposal.cost < to_beat:
            best, to_beat = (propose, proposal), proposal.cost
    return best


def choose_format(entries: Entries, use: Use, requires_hermitian: bool = False) -> Format | None:
    """Build the cheapest format that is not too large; None unless it is clearly better than CSR.

    The entries are canonical CSR.
    """
    matrix, proposers = Matrix(*entries, use), list(REGISTRY)
    if requires_hermitian:
        matrix.symmetry.require()
    if entries.nnz >= _MIN_ENTRIES and max(entries.shape) <= _MAX_EXTENT and entries.dtype != "f2":
        while best := _cheapest(matrix, proposers):
            if (built := best[1].build()) and built.nbytes <= _MAX_GROWTH * matrix.nbytes:
                return built
            proposers.remove(best[0])
    return None


def tuned(entries: Entries, use: Use) -> SparseOperator | None:
    """Return something faster to iterate with than canonical CSR, if there is any."""
    kept = without_residues(entries, use.products) if use.is_hermitian else entries
    return choose_format(kept, use) or (None if kept is entries else EntriesOperator(kept))


class Tunable(EntriesOperator):
    """Entries that a solver may exchange for CSR, and then for a tuned format."""

    def prepared(self, dtype: DType) -> SparseOperator:
        given = self.entries()
        if given.pattern.is_compressed and given.pattern.is_canonical:
            return self
        if (summed := canonical_csr(given)).nnz < given.nnz and given.dtype.kind in "fc":
            # A product takes each duplicate as a term, in the precision of the vector.
            wide = np.promote_types(given.dtype, real_dtype(dtype))
            if wide != given.dtype:
                summed = canonical_csr(given.with_values(converted(given.values, wide)))
        return Tunable(summed)

    def optimized(self, use: Use) -> SparseOperator:
        is_large = self.nnz >= _TUNED_FROM_ENTRIES
        return (is_large and tuned(canonical_csr(self.entries()), use)) or self
