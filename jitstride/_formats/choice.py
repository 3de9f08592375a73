"""The registry of formats, and the choice among them."""

from collections.abc import Callable

from jitstride._entries.convert import canonical_csr
from jitstride._entries.entries import Entries
from jitstride._formats import blocks, diagonals, tiles
from jitstride._formats.format import Format
from jitstride._formats.model import Matrix, Proposal
from jitstride._formats.plain import Plain

# Each is given the cost to beat, so that it can rule itself out early.
Proposer = Callable[[Matrix, float], Proposal | None]
REGISTRY: tuple[Proposer, ...] = (diagonals.propose, blocks.propose, tiles.propose)

_MIN_ENTRIES = 4096  # a smaller product is mostly call overhead
_MAX_EXTENT = 2**31 - 64  # the formats index with 32 bits
_MIN_GAIN = 1.1
_MAX_GROWTH = 1.1


def _cheapest(matrix: Matrix, proposers: list[Proposer]) -> tuple[Proposer, Proposal] | None:
    best, to_beat = None, matrix.csr_cost / _MIN_GAIN
    for propose in proposers:
        if (proposal := propose(matrix, to_beat)) and proposal.cost < to_beat:
            best, to_beat = (propose, proposal), proposal.cost
    return best


def choose_format(entries: Entries) -> Format:
    """Build the cheapest format that is not too large; plain CSR unless one is clearly better."""
    entries = canonical_csr(entries)
    if entries.nnz >= _MIN_ENTRIES and max(entries.shape) <= _MAX_EXTENT and entries.dtype != "f2":
        matrix, proposers = Matrix(*entries), list(REGISTRY)
        while best := _cheapest(matrix, proposers):
            if (built := best[1].build()).nbytes <= _MAX_GROWTH * matrix.nbytes:
                return built
            proposers.remove(best[0])
    return Plain(entries)
