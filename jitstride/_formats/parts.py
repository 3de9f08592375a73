"""The partitioned format, and the choice among its options. See `_kernels/formats/parts.py`."""

import cmath
import copy
import functools
import itertools
from typing import Any, NamedTuple

import numpy as np

from jitstride._dtypes import INT32, raw_items
from jitstride._entries.panels import BlockProduct
from jitstride._entries.product import multiply
from jitstride._formats.format import Format
from jitstride._formats.graph import Graph, Survey, block_size, unknowns_of
from jitstride._formats.model import Profile, Proposal
from jitstride._formats.piece import Piece
from jitstride._formats.table import Table, find_table
from jitstride._kernels import Array
from jitstride._kernels.formats.ordering import take
from jitstride._kernels.formats.parts import MAX_COLUMNS, PartedMatrix, fill_parts
from jitstride._kernels.formats.parts_block import parts_block_kernel
from jitstride._kernels.formats.parts_product import lanes_for, parts_product_kernel, parts_walk
from jitstride._kernels.sparse.segments import accumulate
from jitstride._operators.operator import Operator
from jitstride._operators.reordered import inverse_of
from jitstride._operators.space import Space
from jitstride._runtime.lazy import on_demand
from jitstride._runtime.scratch import scratch
from jitstride._runtime.threads import tasks_for

_TASKS_PER_THREAD = 4
_INDEX_BYTES = 2
_PANEL_BYTES, _CACHED_COLUMNS = 128, 16 * 1024  # so many rows of a panel stay near the core
# Costs are in the model's bytes. However few bytes a value takes, its loads and arithmetic cost at
# least this much: in a plain row, in a triangle, and in a block.
_LEAST_COST, _LEAST_MIRRORED_COST, _LEAST_BLOCK_COST = 7.0, 16.5, 9.0
_CODED_COST = 8.0
_COLUMN_COST, _ROW_COST, _MISS_COST = 12, 12, 19
_SETUP, _RENUMBERING, _MIRRORING = 350, 180, 250  # for each entry


class Options(NamedTuple):
    """The variants of the format.

    Attributes:
        size: The unknowns in a node.
        is_renumbered: The parts are grown in the graph, and are not ranges of the given order.
        is_triangle: Entries within a part are stored once for both triangles of a Hermitian matrix.
        table: The distinct values, if entries hold codes. That only pays for a size of 1, and no
            triangle.
    """

    size: int = 1
    is_renumbered: bool = False
    is_triangle: bool = False
    table: Table | None = None


class Parts(Format):
    """The layout that `_kernels/formats/parts.py` describes."""

    def __init__(self, matrix: Profile, options: Options, graph: Graph, survey: Survey) -> None:
        super().__init__(matrix.pattern, graph.values)
        self.nnz, self._options = graph.nnz, options
        size, _, is_triangle, table = options
        self.name, self.is_hermitian = _name(options), is_triangle
        self._has_gaps = graph.values.size > graph.nnz
        self._table = table.values if table else graph.values[:0].copy()
        values = table.encoded(graph.values) if table else graph.values
        heights, widths = np.diff(survey.tops), survey.col_counts[1:]
        self._widest = int(widths.max())
        is_cached = options.is_renumbered or size > 1 or self._widest <= _CACHED_COLUMNS
        self.block_bytes = np.inf if is_cached else _PANEL_BYTES
        self._room = (int((heights + widths).max()) + self._widest + 8) * size
        stored, listed = accumulate(survey.slice_sizes), accumulate(survey.col_counts)
        self._parts = PartedMatrix(
            nodes=survey.nodes,
            tops=survey.tops,
            columns=np.empty(listed, INT32),
            col_starts=survey.col_counts,
            starts=survey.slice_sizes,
            indices=np.zeros(stored, np.uint16),
            values=np.zeros(stored * size**2, values.dtype),
        )
        self.nbytes = sum(array.nbytes for array in (*self._parts, self._table))
        tasks, hash_table = graph.workspace(heights.size)
        source = (*graph.pattern, raw_items(values))
        shape = (size**2, lanes_for(size, is_triangle), is_triangle)
        filled = self._parts._replace(values=raw_items(self._parts.values))
        fill_parts(tasks, source, survey.places, shape, hash_table, filled)
        self._variant = size, is_triangle, table is not None
        self._work = stored * size**2 + listed

    @on_demand
    def pieces(self) -> list[Piece]:
        arrays, parts = (self._parts, self._table), self._parts.tops.size - 1
        return [Piece(parts_walk(*self._variant), arrays, parts, self.nnz)]

    def _spoils_gaps(self, x: Array) -> bool:
        """Return whether x may hold NaN or infinity, which a block's padding would turn into
        NaN."""
        if not self._has_gaps:
            return False
        return not cmath.isfinite(Space(x.size, x.dtype).dot(flat := x.reshape(-1), flat))

    def apply(self, x: Array, y: Array, alpha: Any, beta: Any) -> None:
        if self._spoils_gaps(x):
            multiply(*self.triplets(), x, y, alpha, beta)
            return
        tasks = min(tasks_for(self._work, _TASKS_PER_THREAD), self._parts.tops.size - 1)
        workspace = scratch("parts", (tasks, self._room), y.dtype)
        run = parts_product_kernel(*self._variant)
        run(tasks, (self._parts, self._table, workspace), x, y, alpha, beta)

    def apply_block(self, x: Array, y: Array, alpha: Any, beta: Any) -> None:
        if self._spoils_gaps(x):
            multiply(*self.triplets(), x, y, alpha, beta)
            return
        kernel_for = functools.partial(parts_block_kernel, *self._variant)
        arrays, parts = (self._parts, self._table, self._widest), self._parts.tops.size - 1
        held_rows = self._options.size << self._options.is_triangle  # a triangle holds x too
        traits = self.dtype, self._work, parts, True, _PANEL_BYTES, held_rows
        BlockProduct(kernel_for, arrays, *traits).run(x, y, alpha, beta)

    def renumbered(self) -> tuple[Array, Operator] | None:
        if not self._options.is_renumbered:
            return None
        nodes, columns = self._parts.nodes, self._parts.columns
        places = inverse_of(nodes)
        take(tasks_for(columns.size), places, columns, new_columns := np.empty_like(columns))
        twin, size = copy.copy(self), self._options.size
        vars(twin).pop("pieces", None)
        twin._parts = self._parts._replace(
            nodes=np.arange(nodes.size, dtype=INT32), columns=new_columns
        )
        twin._options = self._options._replace(is_renumbered=False)
        return unknowns_of(nodes, size), twin


def _name(options: Options) -> str:
    size, is_renumbered, is_triangle, table = options
    name = "renumbered " * is_renumbered + "symmetric " * is_triangle + "parts"
    name += f" of {size}x{size} blocks" * (size > 1)
    return name + (f" with {table.values.size} values" if table else "")


def _value_cost(matrix: Profile, options: Options) -> float:
    """Return the cost of one stored value, with its share of an index."""
    size, _, is_triangle, table = options
    least = _LEAST_BLOCK_COST if size > 1 else _LEAST_MIRRORED_COST if is_triangle else _LEAST_COST
    nbytes = matrix.itemsize + _INDEX_BYTES / size**2
    return _CODED_COST if table else max(nbytes, least * max(1, matrix.itemsize // 8))


def _setup(matrix: Profile, options: Options) -> float:
    ordering = _RENUMBERING * options.is_renumbered / options.size**2
    return matrix.nnz * (_SETUP + ordering + _MIRRORING * options.is_triangle)


def _cost(matrix: Profile, options: Options, stored: float, columns: float) -> float:
    """Return the cost with so many values, and so many nodes that are gathered."""
    nodes = matrix.rows // options.size
    misses = min(columns, matrix.miss_rate * matrix.nnz)
    if options.is_renumbered and matrix.miss_rate:
        misses = 0 if matrix.is_order_free else columns + nodes
    vectors = options.size * (columns * _COLUMN_COST + nodes * _ROW_COST) + misses * _MISS_COST
    vectors += 0 if options.is_renumbered else matrix.reread_cost
    cost = stored * _value_cost(matrix, options) + vectors
    return cost + _setup(matrix, options) / matrix.products


def _least_cost(matrix: Profile, options: Options) -> float:
    stored = (matrix.nnz + matrix.rows) / 2 if options.is_triangle else matrix.nnz
    return _cost(matrix, options, stored, min(matrix.rows, matrix.cols) / options.size)


def build(matrix: Profile, options: Options) -> Parts | None:
    """Return the format, or None if a row has too many columns for any part."""
    entries = matrix.symmetry.made_exact() if options.is_triangle else matrix.entries
    graph = Graph(entries, options.size)
    del entries
    ordering = graph.grown() if options.is_renumbered else graph.in_order(matrix.by_length)
    survey = graph.surveyed(ordering, options.is_triangle)
    return survey and Parts(matrix, options, graph, survey)


def propose(matrix: Profile, to_beat: float) -> Proposal | None:
    """Offer the options that sample parts show to be cheapest."""
    is_square, is_inexact = matrix.rows == matrix.cols, matrix.values.dtype.kind in "fc"
    if matrix.nnz * (_LEAST_BLOCK_COST / 2 + _SETUP / matrix.products) >= to_beat:
        return None
    if matrix.rows_beyond(MAX_COLUMNS).size:
        return None
    size = block_size(matrix.entries) if is_inexact else 1
    triangles = (False, True) if is_inexact and matrix.symmetry.is_likely() else (False,)
    orders = (False, True) if is_square and matrix.miss_rate else (False,)
    choices = [Options(size, *flags) for flags in itertools.product(orders, triangles)]
    if size == 1 and (table := find_table(matrix.values)):
        choices += [Options(is_renumbered=flag, table=table) for flag in orders]
    choices = [options for options in choices if _least_cost(matrix, options) < to_beat]
    if not choices:
        return None
    graph, costs = Graph(matrix.entries, size, with_values=False), []
    samples = {
        flag: graph.sample(flag, matrix.by_length)
        for flag in {options.is_renumbered for options in choices}
    }
    estimate = functools.cache(lambda order, triangle: graph.estimate(samples[order], triangle))
    for options in choices:
        stored, columns = estimate(options.is_renumbered, options.is_triangle)
        costs.append(_cost(matrix, options, stored * size**2, columns))
    for cost, options in sorted(zip(costs, choices, strict=True), key=lambda pair: pair[0]):
        if cost < to_beat and (not options.is_triangle or matrix.symmetry.holds()):
            return Proposal(cost, functools.partial(build, matrix, options))
    return None
