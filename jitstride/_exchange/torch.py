"""PyTorch's sparse tensors."""

import sys
from typing import Any

from jitstride._arrays import as_ndarray
from jitstride._dtypes import INT64
from jitstride._entries import convert, layouts
from jitstride._entries.entries import Entries
from jitstride._exchange import common_indices
from jitstride._memory.fresh import new_array
from jitstride._optional import require
from jitstride._passes import cast_into


def from_torch(t: Any, copy: bool) -> Entries:
    """Return COO as COO, and any other sparse layout as CSR."""
    layout, shape = str(t.layout).removeprefix("torch."), tuple(t.shape)
    if not layout.startswith("sparse_"):
        raise TypeError(f"a tensor of layout {t.layout} is not supported: call to_dense() first")
    if len(shape) - t.dense_dim() != 2:
        raise ValueError(f"expected 2 sparse dimensions and no batch, got shape {shape}")
    if layout == "sparse_coo":
        rows, cols = as_ndarray(t._indices(), "indices")
        return layouts.triplets(rows, cols, t._values(), shape, copy)
    values = as_ndarray(t.values(), "values")
    if layout == "sparse_csr":
        return layouts.compressed_rows(t.crow_indices(), t.col_indices(), values, shape, copy)
    if layout == "sparse_bsr":
        blocks = layouts.compressed_blocks(t.crow_indices(), t.col_indices(), values, shape)
        return convert.canonical_csr(blocks)
    indices = t.ccol_indices(), t.row_indices()
    if layout == "sparse_csc":
        return layouts.compressed_cols(*indices, values, shape)
    transpose = layouts.compressed_blocks(*indices, values.swapaxes(-1, -2), shape[::-1])
    return convert.canonical_csr(transpose.transposed())


def to_torch(matrix: Entries, copy: bool) -> Any:
    """Return a sparse CSR or COO tensor."""
    torch = sys.modules.get("torch") or require("torch", "torch")
    shape, stored = matrix.shape + matrix.values.shape[1:], convert.as_stored(matrix)
    if stored.pattern.is_compressed:  # PyTorch's CSR must be sorted and free of duplicates
        stored = convert.canonical_csr(stored)
    pattern, values = convert.owned(stored, matrix) if copy else stored
    if pattern.is_compressed:
        arrays = map(torch.from_numpy, (*common_indices(pattern, copy), values))
        return torch.sparse_csr_tensor(*arrays, shape, check_invariants=False)
    pairs = new_array((2, pattern.nnz), INT64)
    cast_into(pairs[0], pattern.arrays[0])
    cast_into(pairs[1], pattern.arrays[1])
    arrays = map(torch.from_numpy, (pairs, values))
    return torch.sparse_coo_tensor(
        *arrays, shape, check_invariants=False, is_coalesced=pattern.is_canonical
    )
