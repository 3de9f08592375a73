"""The registry of formats, and the choice among them."""

from collections.abc import Callable

from jitstride._entries.entries import Entries
from jitstride._formats import blocks, diagonals, hubs, parts, slices, tiles
from jitstride._formats.format import Format
from jitstride._formats.model import Profile, Proposal
from jitstride._formats.use import Use

# Each is given the cost to beat, so that it can rule itself out early.
Proposer = Callable[[Profile, float], Proposal | None]
REGISTRY: tuple[Proposer, ...] = (
    diagonals.propose,
    blocks.propose,
    slices.propose,
    tiles.propose,
    parts.propose,
)

_MIN_ENTRIES = 4096  # a smaller product is mostly call overhead
_MAX_EXTENT = 2**31 - 64  # the formats index with 32 bits
_MIN_GAIN = 1.1
_MAX_GROWTH = 1.1


def _cheapest(matrix: Profile, proposers: list[Proposer]) -> tuple[Proposer, Proposal] | None:
    best, to_beat = None, matrix.csr_cost / _MIN_GAIN
    for propose in proposers:
        if (proposal := propose(matrix, to_beat)) and proposal.cost < to_beat:
            best, to_beat = (propose, proposal), proposal.cost
    return best


def choose_format(entries: Entries, use: Use, requires_hermitian: bool = False) -> Format | None:
    """Build the cheapest format that is not too large; None unless it is clearly better than CSR.

    The entries are canonical CSR.
    """
    matrix, proposers = Profile(*entries, use), list(REGISTRY)
    if requires_hermitian:
        matrix.symmetry.require()
    if entries.nnz < _MIN_ENTRIES or max(entries.shape) > _MAX_EXTENT or entries.dtype == "f2":
        return None
    if (rows := hubs.find(matrix)).size:
        others = choose_format(hubs.without(matrix, rows), use._replace(is_order_free=False))
        return others and hubs.Hubs(matrix, rows, others)
    while best := _cheapest(matrix, proposers):
        if (built := best[1].build()) and built.nbytes <= _MAX_GROWTH * matrix.nbytes:
            return built
        proposers.remove(best[0])
    return None
