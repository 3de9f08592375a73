"""The BSR format, for matrices with several unknowns at each node. See
`_kernels/formats/blocks.py`."""

import functools
from typing import Any

import numpy as np

from jitstride._dtypes import INT32, index_dtype
from jitstride._entries.checks import new_indptr
from jitstride._entries.locality import scatters_rows
from jitstride._entries.panels import BlockProduct
from jitstride._formats.format import Format
from jitstride._formats.model import SAMPLES, Profile, Proposal
from jitstride._formats.piece import Piece
from jitstride._kernels import Array, Csr
from jitstride._kernels.formats.blocks import (
    Bsr,
    blocked_product_kernel,
    blocks_walk,
    bsr_block_kernel,
    fill_blocks,
    find_blocks,
    order_block_rows,
)
from jitstride._kernels.formats.slices import SORT_WORK
from jitstride._kernels.sparse.segments import accumulate
from jitstride._runtime.threads import tasks_for

_MAX_SIZE = 6
_MIN_SHARE = 0.5  # of the entries, in regular block rows
_SETUP = 80  # for each entry
_ROW_BYTES = 8  # a block row's top and its start


class BlockRows:
    """A BSR copy of those block rows of a CSR matrix for which `is_chosen` holds."""

    def __init__(self, matrix: Csr, size: int, is_chosen: Array) -> None:
        chosen = np.flatnonzero(is_chosen)
        tops = np.empty(chosen.size, INT32)
        indptr = new_indptr(chosen.size, index_dtype(matrix.cols.size))
        order_block_rows(
            tasks_for(SORT_WORK * chosen.size), matrix.indptr, size, chosen, tops, indptr
        )
        blocks = accumulate(indptr)
        values = np.empty(blocks * size * size, matrix.values.dtype)
        self._arrays = Bsr(tops, indptr, np.empty(blocks, INT32), values)
        self._work = values.size + tops.size
        self._size, self._product = size, blocked_product_kernel(size)
        self._block_product: BlockProduct | None = None
        self.nbytes = sum(array.nbytes for array in self._arrays)
        self.piece = Piece(blocks_walk(size), self._arrays, tops.size, values.size)
        fill_blocks(tasks_for(self._work), size, matrix, self._arrays)

    def apply(self, x: Array, y: Array, alpha: Any, beta: Any) -> None:
        self._product(tasks_for(self._work), self._arrays, x, y, alpha, beta)

    def apply_block(self, x: Array, y: Array, alpha: Any, beta: Any) -> None:
        if self._block_product is None:
            tops, _, distances, values = self._arrays
            traits = values.dtype, self._work, tops.size, scatters_rows(distances, len(x))
            kernel_for = functools.partial(bsr_block_kernel, self._size)
            self._block_product = BlockProduct(
                kernel_for, self._arrays, *traits, held_rows=self._size
            )
        self._block_product.run(x, y, alpha, beta)


class Blocks(Format):
    """The block rows that consist of full blocks as BSR, and all other rows as blocks of size 1."""

    block_bytes = np.inf

    def __init__(self, matrix: Profile, size: int, is_regular: Array) -> None:
        super().__init__(matrix.pattern, matrix.values)
        self.name = f"{size}x{size} blocks"
        is_left = np.ones(matrix.rows, bool)
        is_left[: is_regular.size * size] = np.repeat(~is_regular, size)
        kinds = (size, is_regular), (1, is_left)
        self._row_sets = [BlockRows(matrix.arrays, *kind) for kind in kinds if kind[1].any()]
        self.pieces = [rows.piece for rows in self._row_sets]
        self.nbytes = sum(rows.nbytes for rows in self._row_sets)

    def apply(self, x: Array, y: Array, alpha: Any, beta: Any) -> None:
        for rows in self._row_sets:
            rows.apply(x, y, alpha, beta)

    def apply_block(self, x: Array, y: Array, alpha: Any, beta: Any) -> None:
        for rows in self._row_sets:
            rows.apply_block(x, y, alpha, beta)


def _inspect(matrix: Profile, size: int, stride: int) -> tuple[float, Array]:
    """Return the cost, judged from every `stride`th block row, and which of those are regular."""
    indptr, cols, _ = matrix.arrays
    is_regular = np.empty(-(-(matrix.rows // size) // stride), bool)
    find_blocks(tasks_for(matrix.nnz // stride), indptr, cols, size, stride, is_regular)
    step = size * stride
    lengths = indptr[size::step] - indptr[::step][: is_regular.size]
    share = lengths.sum(where=is_regular) / max(1, lengths.sum())
    if share < _MIN_SHARE:
        return np.inf, is_regular
    indices, block_rows = share / size**2 + 1 - share, share / size + 1 - share
    per_entry = matrix.itemsize + indices * INT32.itemsize + _SETUP / matrix.products
    cost = (
        matrix.nnz * per_entry + matrix.rows * block_rows * _ROW_BYTES + matrix.miss_cost * indices
    )
    return cost, is_regular


def propose(matrix: Profile, to_beat: float) -> Proposal | None:
    """Offer the block size that a sample shows to be cheapest."""
    if matrix.values.nbytes >= to_beat or matrix.values.dtype.kind not in "fc":
        return None
    estimate, size = min(
        (_inspect(matrix, size, matrix.rows // size // SAMPLES | 1)[0], size)
        for size in range(2, _MAX_SIZE + 1)
    )
    if estimate >= to_beat:
        return None
    cost, is_regular = _inspect(matrix, size, 1)
    return Proposal(cost, functools.partial(Blocks, matrix, size, is_regular))
