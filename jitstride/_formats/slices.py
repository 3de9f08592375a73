"""The SELL-C-sigma format, for matrices whose own numbering has good locality."""

import functools
from typing import Any

import numpy as np

from jitstride._dtypes import INT32, index_dtype, raw_items
from jitstride._entries.locality import scatters_rows
from jitstride._entries.panels import BlockProduct
from jitstride._formats.format import Format
from jitstride._formats.model import Profile, Proposal
from jitstride._formats.piece import Piece
from jitstride._kernels import Array
from jitstride._kernels.formats import slices as kernels
from jitstride._kernels.formats.slices import LANES, SORT_WORK
from jitstride._kernels.sparse.segments import accumulate
from jitstride._kernels.split import ROW_COST
from jitstride._runtime.lazy import on_demand
from jitstride._runtime.threads import tasks_for

_SETUP = 80  # for each entry
_ROW_BYTES = 4


def _column_dtype(matrix: Profile) -> np.dtype:
    return np.dtype(np.uint16) if matrix.cols <= 1 << 16 else INT32


class Slices(Format):
    """The layout that `_kernels/formats/slices.py` describes."""

    block_bytes = np.inf

    def __init__(self, matrix: Profile, rows: Array, lengths: Array, starts: Array) -> None:
        super().__init__(matrix.pattern, matrix.values)
        cols, values = (np.zeros(starts[-1], t) for t in (_column_dtype(matrix), self.dtype))
        self._arrays = kernels.Sell(rows, lengths, starts, cols, values)
        self._work = cols.size + ROW_COST * rows.size
        self.name = f"rows with {8 * cols.itemsize}-bit columns"
        self.nbytes = sum(array.nbytes for array in self._arrays)
        self.pieces = [Piece(kernels.slices_walk, self._arrays, rows.size, self.nnz)]
        raw = self._arrays._replace(values=raw_items(values))
        kernels.fill_slices(tasks_for(cols.size), matrix.entries.raw_arrays(), raw)

    def apply(self, x: Array, y: Array, alpha: Any, beta: Any) -> None:
        kernels.sell_product(tasks_for(self._work), self._arrays, x, y, alpha, beta)

    @on_demand
    def _block_product(self) -> BlockProduct:
        rows, cols = self._arrays.rows, self._arrays.cols
        traits = self.dtype, self._work, rows.size // LANES, scatters_rows(cols, self.shape[1])
        return BlockProduct(kernels.sell_block_kernel, self._arrays, *traits)

    def apply_block(self, x: Array, y: Array, alpha: Any, beta: Any) -> None:
        self._block_product.run(x, y, alpha, beta)


def layout(matrix: Profile) -> tuple[Array, Array, Array]:
    """Return the rows in their new order, their lengths, and where each slice starts."""
    starts = np.zeros(-(-matrix.rows // LANES) + 1, index_dtype(LANES * matrix.nnz))
    if (rows := matrix.by_length) is not None:
        lengths = np.diff(matrix.arrays.indptr)[rows].astype(INT32)
        starts[1:] = LANES * np.maximum.reduceat(lengths, np.arange(0, rows.size, LANES))
    else:
        rows, lengths = np.empty((2, matrix.rows), INT32)
        tasks = tasks_for(SORT_WORK * matrix.rows)
        kernels.sort_scopes(tasks, matrix.arrays.indptr, (rows, lengths, starts))
    accumulate(starts)
    return rows, lengths, starts


def _cost(matrix: Profile, stored: int) -> float:
    nbytes = stored * (matrix.itemsize + _column_dtype(matrix).itemsize) + matrix.rows * _ROW_BYTES
    return nbytes + matrix.miss_cost + matrix.nnz * _SETUP / matrix.products


def propose(matrix: Profile, to_beat: float) -> Proposal | None:
    """Offer slices, whose padding is known only once all rows are sorted."""
    if matrix.values.dtype.kind not in "fc" or _cost(matrix, matrix.nnz) >= to_beat:
        return None
    arrays = _, _, starts = layout(matrix)
    return Proposal(_cost(matrix, int(starts[-1])), functools.partial(Slices, matrix, *arrays))
