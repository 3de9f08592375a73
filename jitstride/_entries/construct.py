"""New matrices from diagonals, from blocks and from other matrices."""

import itertools
from collections.abc import Sequence

import numpy as np

from jitstride._arrays import for_kernel
from jitstride._dtypes import INT32, DType, index_dtype, kernel_view, raw_items
from jitstride._entries import convert
from jitstride._entries.build import Target, common_index_dtypes, count_then_fill
from jitstride._entries.checks import checked_shape
from jitstride._entries.diagonal import diagonal_length
from jitstride._entries.entries import Entries
from jitstride._entries.filter import holds_zero, without_zeros
from jitstride._entries.pattern import CooPattern, CsrPattern
from jitstride._kernels import Array, Csr
from jitstride._kernels.sparse import construct
from jitstride._kernels.sparse.segments import count_up
from jitstride._passes import cast_into
from jitstride._runtime.threads import tasks_for

_LONG_DIAGONAL = 4096


def _from_diagonal_table(
    table: Sequence[tuple[int, int, int]], items: Array, shape: tuple[int, int], width: int
) -> Entries:
    """Each row of the table is a diagonal's offset, start and step, as in `construct.Diagonals`."""
    offsets, starts, steps = np.array(sorted(table), np.int64).reshape(-1, 3).T.copy()
    source = construct.Diagonals(offsets, starts, steps, kernel_view(items), width)
    target = Target(shape, items.dtype, (INT32, INT32))
    most = shape[0] * len(table)
    return count_then_fill(construct.from_diagonals, source, target, most, most=most)


def _from_one_diagonal(items: Array, shift: int, target: Target) -> Entries:
    """Return a diagonal that holds no zeros. A single item fills it."""
    top, length = max(0, -shift), diagonal_length(target.shape, shift)
    (pattern, values) = result = target.allocate(length)
    indptr, cols = pattern.arrays
    cast_into(indptr[:top], np.zeros((), indptr.dtype))
    count_up(indptr[top : top + length + 1])
    cast_into(indptr[top + length + 1 :], np.array(length, indptr.dtype))
    count_up(cols, max(0, shift))
    cast_into(values, items)
    return result


def from_diagonals(diagonals: dict[int, Array], shape: tuple[int, int], dtype: DType) -> Entries:
    """Return the non-zero items of diagonals, given by offset. A single item fills its diagonal."""
    ends = list(itertools.accumulate((items.size for items in diagonals.values()), initial=0))
    is_alone, table = len(diagonals) == 1, []
    items = (
        for_kernel(next(iter(diagonals.values())), dtype) if is_alone else np.empty(ends[-1], dtype)
    )
    if is_alone and shape[0] >= _LONG_DIAGONAL and items.size and not holds_zero(items):
        return _from_one_diagonal(items, min(diagonals), Target(shape, dtype, (INT32, INT32)))
    for start, (shift, own) in zip(ends, diagonals.items(), strict=False):
        if not is_alone:
            cast_into(items[start : start + own.size], own)
        if own.size:
            step = int(own.size > 1)
            table.append((shift, start - step * max(0, shift), step))
    return _from_diagonal_table(table, items, shape, shape[1])


def from_padded_diagonals(offsets: Sequence[int], data: Array, shape: tuple[int, int]) -> Entries:
    """Return the non-zero items of SciPy's DIA layout: `data[i, col]` lies on `offsets[i]`."""
    length = data.shape[1]
    table = [(k, i * length, 1) for i, k in enumerate(offsets) if -shape[0] < k < shape[1]]
    return _from_diagonal_table(table, data.reshape(-1), shape, min(length, shape[1]))


def from_blocks(blocks: Entries) -> Entries:
    """Write out a CSR matrix whose values are dense 2-D blocks."""
    _, height, width = blocks.values.shape
    shape = blocks.shape[0] * height, blocks.shape[1] * width
    target = Target(shape, blocks.dtype, common_index_dtypes(blocks), blocks.pattern.is_canonical)
    work = blocks.values.size // 4
    return count_then_fill(construct.from_blocks, blocks.raw_arrays(), target, work, view=raw_items)


def _kronecker_shape(a: Entries, b: Entries) -> tuple[int, int]:
    height, width = checked_shape((a.shape[0] * b.shape[0], a.shape[1] * b.shape[1]))
    return height, width


def kronecker(a: Entries, b: Entries) -> Entries:
    """Return the Kronecker product as canonical CSR."""
    dtype = np.promote_types(a.dtype, b.dtype)
    target = Target(_kronecker_shape(a, b), dtype, common_index_dtypes(a, b))
    a, b = convert.alike(a, b)
    target.check_size(nnz := a.nnz * b.nnz)
    source = construct.Factors(a.arrays(), b.arrays(), b.shape[1])
    return count_then_fill(construct.kronecker, source, target, nnz // 4, most=nnz)


def kronecker_triplets(a: Entries, b: Entries) -> Entries:
    """Return the Kronecker product as canonical COO, however many rows it has."""
    shape = _kronecker_shape(a, b)
    if not convert.is_hypersparse(shape[0], a.nnz * b.nnz):
        return kronecker(a, b).triplets()
    (a_rows, packed_a), (b_rows, packed_b) = map(convert.without_empty_rows, (a, b))
    pattern, values = kronecker(packed_a, packed_b).triplets()
    packed_rows, cols = pattern.arrays
    used_rows = np.add.outer(a_rows.astype(np.int64) * b.shape[0], b_rows).ravel()
    rows = used_rows.astype(index_dtype(shape[0] - 1, cols.dtype))[packed_rows]
    return Entries(CooPattern(rows, cols, shape), values)


def _interleave(band: list[tuple[int, Entries]], filled: int, out: Csr) -> None:
    """Write matrices side by side. `out.indptr` starts as each row's start, and ends as its end."""
    cursors = out.indptr
    for number, starts in enumerate(
        [piece.pattern.arrays[0] for _, piece in band] or [cursors[:0]]
    ):
        construct.add_row_starts(tasks_for(cursors.size), starts, cursors, -1 if number else filled)
    for left, piece in band:
        construct.append_rows(tasks_for(piece.nnz + cursors.size), piece.arrays(), left, out)


def joined(
    grid: Sequence[Sequence[Entries | None]], heights: Sequence[int], widths: Sequence[int]
) -> Entries:
    """Return a grid of matrices, of matching sizes, as one canonical CSR matrix."""
    height, width = checked_shape((sum(heights), sum(widths)))
    lefts = list(itertools.accumulate(widths, initial=0))
    bands = [
        [(left, convert.canonical_csr(m)) for left, m in zip(lefts, band, strict=False) if m]
        for band in grid
    ]
    return _banded(bands, heights, (height, width))


def block_diagonal(blocks: Sequence[Entries]) -> Entries:
    """Return matrices, each below and to the right of the last, as one canonical CSR matrix."""
    heights, widths = zip(*(block.shape for block in blocks), strict=True)
    height, width = checked_shape((sum(heights), sum(widths)))
    placed = zip(itertools.accumulate(widths, initial=0), blocks, strict=False)
    bands = [[(left, convert.canonical_csr(block))] for left, block in placed]
    return _banded(bands, heights, (height, width))


def dense_block_diagonal(blocks: Array) -> Entries:
    """Do the same for the non-zero items of dense matrices, stacked along the first axis."""
    steps = np.arange(len(blocks) + 1, dtype=index_dtype(len(blocks)))
    pattern = CsrPattern(steps, steps[:-1], (len(blocks), len(blocks)), True)
    return without_zeros(from_blocks(Entries(pattern, blocks)))


def _banded(
    bands: list[list[tuple[int, Entries]]], heights: Sequence[int], shape: tuple[int, int]
) -> Entries:
    """Join matrices. Each band of rows lists its own, with the first column of each."""
    pieces = [piece for band in bands for _, piece in band]
    dtype = np.result_type(*{piece.dtype for piece in pieces})
    target = Target(shape, dtype, common_index_dtypes(*pieces))
    result = target.allocate(sum(piece.nnz for piece in pieces))
    (indptr, cols, values), top, filled = result.arrays(), 0, 0
    for rows, band in zip(heights, bands, strict=True):
        out = Csr(indptr[top + 1 : top + rows + 1], cols, values)
        if len(band) == 1:
            left, only = band[0]
            construct.append_matrix(tasks_for(only.nnz + rows), only.arrays(), left, filled, out)
        else:
            _interleave(band, filled, out)
        filled += sum(piece.nnz for _, piece in band)
        top += rows
    return result
