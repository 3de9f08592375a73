"""Divide a matrix's rows into the parts of `_kernels/formats/parts.py`, and estimate their sizes.

The matrix is seen as a graph whose nodes are groups of `size` unknowns. Parts are either ranges of
the given order, or are grown breadth-first in that graph.
"""

import math
from typing import NamedTuple

import numpy as np

from jitstride._dtypes import INT32, index_dtype
from jitstride._entries.entries import Entries
from jitstride._entries.values import apply
from jitstride._kernels import Array, Pair
from jitstride._kernels.formats.nodes import COUNTS, MAX_SIZE, PATTERN, VALUES, to_blocks
from jitstride._kernels.formats.ordering import grow_parts
from jitstride._kernels.formats.parts import MAX_COLUMNS, SLOTS, HashTables, Ordering, survey_parts
from jitstride._kernels.formats.parts_product import lanes_for
from jitstride._kernels.formats.slices import LANES
from jitstride._kernels.sparse.segments import accumulate
from jitstride._passes import gathered
from jitstride._runtime.threads import tasks_for

_PARTS = 32  # at least, for many cores to share, unless they would be very small
_PART_ENTRIES = 16 * 1024, 384 * 1024  # least and most
_PART_ROWS = 12 * 1024  # at most: their x and y fit L2
_ALIGNMENT = LANES  # of a part's first node, so that no slice crosses into another part
_HALVINGS = 3
_SAMPLED_NODES = 256
_HASH_WORK = 8
_USES = 4  # rows may be sorted freely if a part uses each item of x so often


class Survey(NamedTuple):
    """What `survey_parts` found. Sizes and counts start at position 1, ready for `accumulate`."""

    nodes: Array
    places: Array
    tops: Array
    slice_sizes: Array
    col_counts: Array


def _count_blocks(matrix: Entries, size: int, stride: int) -> Array:
    counts = np.empty(-(-matrix.shape[0] // (size * stride)) + 1, index_dtype(matrix.nnz))
    room = counts, np.empty(0, INT32), matrix.values[:0]
    to_blocks(tasks_for(2 * matrix.nnz // stride), matrix.arrays(), size, stride, COUNTS, room)
    return counts


def block_size(matrix: Entries) -> int:
    """Return the unknowns of a node: the size whose blocks, in a sample, take the fewest bytes."""
    (rows, cols), indptr, itemsize = matrix.shape, matrix.pattern.arrays[0], matrix.values.itemsize
    best, least = 1, itemsize + 2.0
    for size in range(2, MAX_SIZE + 1):
        if rows % size == cols % size == 0:
            stride = rows // size // _SAMPLED_NODES | 1
            tops = np.arange(0, rows, size * stride)[:, None]
            lengths = np.diff(indptr[tops + np.arange(size + 1)])
            cost = (size**2 * itemsize + 2) / max(1, int(lengths.sum()))  # of a block, per entry
            if lengths.max(1, initial=0).sum() / size * cost >= least:
                continue  # the longest rows alone need too many blocks; hubs are slow to count
            blocks = int(_count_blocks(matrix, size, stride)[1:].sum())
            if 0 < blocks * cost < least:
                best, least = size, blocks * cost
    return best


def unknowns_of(nodes: Array, size: int) -> Array:
    """Return the unknowns of some nodes, in their order."""
    return nodes if size == 1 else (nodes[:, None] * size + np.arange(size, dtype=INT32)).ravel()


def _bounds(tops: Array) -> Array:
    return np.column_stack([tops[:-1], tops[1:]])


class Graph:
    """The pattern of a canonical matrix's blocks, and their values if those are wanted."""

    def __init__(self, matrix: Entries, size: int, with_values: bool = True) -> None:
        self.pattern, self.values, self.nnz = matrix.pattern.arrays, matrix.values, matrix.nnz
        self._size, (self._rows, self._cols) = size, (n // size for n in matrix.shape)
        if size > 1:
            blocks = accumulate(indptr := _count_blocks(matrix, size, 1))
            self.pattern = indptr, np.empty(blocks, INT32)
            self.values = np.empty(blocks * size**2 * with_values, matrix.dtype)
            mode, room = VALUES if with_values else PATTERN, (*self.pattern, self.values)
            to_blocks(tasks_for(2 * matrix.nnz), matrix.arrays(), size, 1, mode, room)
        entries = min(max(matrix.nnz // _PARTS, _PART_ENTRIES[0]), _PART_ENTRIES[1])
        self._parts = max(math.ceil(matrix.nnz / entries), math.ceil(matrix.shape[0] / _PART_ROWS))
        self._parts += -self._parts % min(_PARTS, 1 << self._parts.bit_length() - 1)

    def workspace(self, parts: int) -> tuple[int, HashTables]:
        """Return a number of tasks, and a hash table for each."""
        tasks = min(parts, tasks_for(_HASH_WORK * self.nnz, per_thread=1))
        return tasks, HashTables(*(np.empty((tasks, SLOTS), t) for t in (np.int32, np.uint16)))

    def in_order(self, by_length: Array | None = None) -> Ordering:
        """Return parts of equal work that keep the given order of the nodes.

        If a part can afford to gather all of x, and `by_length` is given, rows take that order
        instead.
        """
        places, indptr = np.arange(max(self._rows, self._cols), dtype=INT32), self.pattern[0]
        nodes, is_narrow = places[: self._rows], self.nnz >= _USES * self._parts * self._cols
        if by_length is not None and self._size == 1 and is_narrow:
            nodes, indptr = by_length, np.append(0, np.diff(indptr)[by_length].cumsum())
            places[nodes] = np.arange(self._rows)
        step = _ALIGNMENT * max(1, self._rows // (64 * _ALIGNMENT * self._parts))
        tops = np.append(np.arange(0, self._rows, step), self._rows)
        work = indptr[tops] + 2 * tops
        cuts = np.searchsorted(work, np.arange(self._parts) * work[-1] / self._parts)
        return Ordering(nodes, places, _bounds(np.unique(np.append(tops[cuts], self._rows))))

    def _search(self, count: int, height: int, seed: int) -> Pair:
        """Return `count` nodes in parts of some height, and the position of each among them."""
        nodes, rim = np.empty(count, INT32), np.empty(count, INT32)
        places = np.arange(-1, -1 - self._rows, -1, dtype=INT32)
        grow_parts(self.pattern, height, seed, nodes, places, rim)
        return nodes, places

    def by_levels(self) -> Array:
        """Return the reverse Cuthill-McKee order, from a node of least degree: a mesh's corner."""
        indptr = self.pattern[0]
        lengths = apply(np.subtract, indptr[1:], indptr[:-1])
        is_alone = apply(np.less, lengths, 2)  # such as the identity row of a fixed node
        seed = int(apply(np.add, lengths, apply(np.multiply, is_alone, self._cols)).argmin())
        return gathered(self._search(self._rows, self._rows, seed)[0][::-1])

    def grown(self, is_sample: bool = False) -> Ordering:
        """Return parts that are grown breadth-first; or, for a sample, only one."""
        height = math.ceil(self._rows / self._parts / _ALIGNMENT) * _ALIGNMENT
        count = min(height, self._rows) if is_sample else self._rows
        nodes, places = self._search(count, height, self._rows // 2 * is_sample)
        return Ordering(nodes, places, _bounds(np.append(np.arange(0, count, height), count)))

    def sample(self, is_renumbered: bool, by_length: Array | None) -> Ordering:
        """Return a few typical parts."""
        if is_renumbered:
            ordering, indptr = self.grown(is_sample=True), self.pattern[0]
            entries = (indptr[ordering.nodes + 1] - indptr[ordering.nodes]).cumsum()
            count = 1 + np.searchsorted(entries[:-1], 2 * _PART_ENTRIES[1])  # hubs come first
            return ordering._replace(bounds=np.array([[0, count]], np.intp))
        ordering = self.in_order(by_length)
        picks = np.unique(np.arange(1, 8, 2) * len(ordering.bounds) // 8)
        return ordering._replace(bounds=ordering.bounds[picks])

    def _survey(self, ordering: Ordering, is_triangle: bool) -> Survey:
        lanes, bounds = lanes_for(self._size, is_triangle), ordering.bounds
        slices = -(-ordering.nodes.size // lanes)
        out = (
            np.empty(ordering.nodes.size, INT32),
            np.zeros(slices + 1, index_dtype(lanes * (self.pattern[1].size + self._rows))),
            np.zeros(len(bounds) + 1, np.intp),
        )
        tasks, table = self.workspace(len(bounds))
        survey_parts(tasks, self.pattern, ordering, lanes, is_triangle, table, out)
        return Survey(out[0], ordering.places, np.append(bounds[:, 0], bounds[-1, 1]), *out[1:])

    def estimate(self, sample: Ordering, is_triangle: bool) -> tuple[float, float]:
        """Return the blocks that all parts would store, and the columns that they would list."""
        survey, indptr = self._survey(sample, is_triangle), self.pattern[0]
        places = np.concatenate([np.arange(*bounds) for bounds in sample.bounds])
        slices = places // lanes_for(self._size, is_triangle)
        nodes = survey.nodes[places[survey.slice_sizes[slices + 1] > 0]]  # as far as it went
        scale = self.pattern[1].size / max(1, (indptr[nodes + 1] - indptr[nodes]).sum())
        return scale * int(survey.slice_sizes.sum()), scale * int(survey.col_counts.sum())

    def surveyed(self, ordering: Ordering, is_triangle: bool) -> Survey | None:
        """Survey all parts, and halve those with too many columns; None if that does not help."""
        for _ in range(_HALVINGS + 1):
            survey = self._survey(ordering, is_triangle)
            if not (is_wide := survey.col_counts[1:] > MAX_COLUMNS).any():
                return survey
            middles = ordering.bounds[is_wide].sum(1) // (2 * _ALIGNMENT) * _ALIGNMENT
            ordering = ordering._replace(bounds=_bounds(np.union1d(survey.tops, middles)))
        return None
