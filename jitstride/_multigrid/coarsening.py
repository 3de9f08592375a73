"""One coarsening step of smoothed aggregation: Vanek, Mandel and Brezina, Computing 56 (1996)
179-196.

The nodes are grouped into aggregates along strong connections. The near-nullspace, here called the
*modes*, restricted to each aggregate gives the tentative prolongator T. One Jacobi step S smooths
it to `P = S T`, and the coarse matrix is the Galerkin product `R A P`, usually with `R = P^H`.
"""

from typing import NamedTuple

import numpy as np

from jitstride._dtypes import index_dtype
from jitstride._entries import combine, construct, spgemm, values
from jitstride._entries.build import Target, common_index_dtypes, count_then_fill
from jitstride._entries.diagonal import diagonal_of
from jitstride._entries.entries import Entries
from jitstride._entries.filter import keep, run_filter
from jitstride._entries.pattern import CsrPattern
from jitstride._entries.transposition import transposed_rows
from jitstride._kernels import Array
from jitstride._kernels.formats.ordering import take
from jitstride._kernels.multigrid import strength
from jitstride._kernels.multigrid.modes import factor_modes
from jitstride._kernels.sparse.filter import in_table, same_label
from jitstride._kernels.sparse.segments import count_up
from jitstride._memory.fresh import empty
from jitstride._multigrid.aggregation import aggregate
from jitstride._multigrid.level import Level, filled
from jitstride._runtime.threads import tasks_for

_LEAST_SHRINKAGE = 0.8  # of the rows; a coarse level with more is not worth having
# If the coarse level would have more unknowns than this for each fine one, the aggregates are
# aggregated once more.
_TOO_MANY_MODES = 0.5
_BLOCK_DAMPING = 2.0


class Policy(NamedTuple):
    """What holds for all levels."""

    max_terms: int  # in one product
    conjugates: bool  # R is P^H, and else P^T
    is_hermitian: bool


class Transfer(NamedTuple):
    """A coarser level, with the restriction R to it and the prolongator P from it."""

    restriction: Entries
    coarse: Level
    prolongator: Entries


def _nodes_of_rows(rows: int, block: int) -> CsrPattern:
    """Return the pattern with one entry in each row, in the column of that row's node."""
    indptr = count_up(empty(rows + 1, index_dtype(rows)))
    cols = indptr[:-1] if block == 1 else values.apply(np.floor_divide, indptr[:-1], block)
    return CsrPattern(indptr, cols, (rows, rows // block), True)


def _strong_step(matrix: Entries, diagonal: Array, smooth: Array) -> tuple[Entries, Array]:
    """Return `strength.smoothing_step`, whose pattern is to be aggregated; and the strengths."""
    strengths, indptr = empty(diagonal.size, np.float64), matrix.pattern.arrays[0]
    source = strength.Couplings(matrix.arrays(), diagonal, smooth, strengths)
    strength.find_strengths(tasks_for(matrix.nnz), source)
    target = Target(matrix.shape, matrix.dtype, common_index_dtypes(matrix))
    return count_then_fill(strength.smoothing_step, source, target, matrix.nnz, indptr), strengths


def _graph_of_blocks(level: Level, nodes: CsrPattern) -> tuple[Entries, Array]:
    """Return the strong graph between nodes, and its strengths.

    Two nodes are coupled by the Frobenius norm of their block, once A is scaled to a unit diagonal.
    """
    sizes = level.matrix.with_values(values.apply(np.absolute, level.matrix.values))
    squares = values.with_dense(np.multiply, sizes, level.scales[:, None])
    values.apply(np.square, squares.values, out=squares.values)
    by_row = Entries(nodes, ones := filled(nodes.nnz, np.ones((), sizes.dtype)))
    by_col = values.with_dense(np.multiply, by_row, values.apply(np.square, level.scales)[:, None])
    norms = spgemm.multiply(by_row.transposed(), spgemm.multiply(squares, by_col))
    values.apply(np.sqrt, norms.values, out=norms.values)
    # Against a negative diagonal, every positive entry couples.
    diagonal = values.apply(np.negative, diagonal_of(norms, 0))
    return _strong_step(norms, diagonal, ones[: diagonal.size])


def _aggregated(nodes: CsrPattern, graph: Entries, strengths: Array) -> Entries:
    """Return the (rows, aggregates) membership matrix. A row in no aggregate has no entry."""
    owners, count = aggregate(graph, strengths)
    target = Target((nodes.shape[0], count), nodes.cols.dtype, (nodes.cols.dtype,) * 2)
    return run_filter(Entries(nodes, nodes.cols), in_table, owners, target)


def _full_step(level: Level) -> Entries:
    """Return the Jacobi step `I - 2 diag(weights) A`, with all of A's entries.

    Lumping the weak ones into the diagonal can preserve only a single mode.
    """
    factors = values.apply(np.multiply, level.weights, -_BLOCK_DAMPING)
    ones = filled(level.rows, np.ones((), factors.dtype))
    step = values.with_dense(np.multiply, level.matrix, factors[:, None])
    return combine.add(Entries(_nodes_of_rows(level.rows, 1), ones), step, subtracts=False)


def _scaling_of_free_rows(level: Level) -> Array:
    """Return the level's scaling, with 0 for unknowns that a boundary condition fixes.

    Their diagonal entries may be huge, and would swamp the other unknowns of their node.
    """
    shares = values.apply(np.absolute, values.apply(np.multiply, level.weights, level.diagonal))
    is_free = values.apply(np.less, shares, 1 / (1 + strength.LEAST_OFF_DIAGONAL))
    return values.apply(np.multiply, level.scaling, is_free)


def _tentative(level: Level, members: Entries, scaling: Array) -> tuple[Entries, Array]:
    """Factor the near-nullspace B (n x k) as Q R, one aggregate at a time.

    Q is the tentative prolongator, with a row of k numbers for each entry, and R is the coarse B.
    """
    width, dtype = level.modes.shape[1], level.matrix.dtype
    aggregates = *transposed_rows(members).pattern.arrays, members.pattern.arrays[0]
    q, r = (
        empty(n * width, dtype).reshape(n, width) for n in (members.nnz, members.shape[1] * width)
    )
    tasks, noise = tasks_for(4 * level.rows * width**2), level.eps**0.75
    factor_modes(tasks, aggregates, level.modes, scaling, noise, (q, r))
    return members.with_values(q if width > 1 else q[:, 0]), r


def _coarse_fields(members: Entries, fields: Array) -> Array:
    """Return the field of each aggregate, which is that of its first member."""
    indptr, rows = transposed_rows(members).pattern.arrays
    count = members.shape[1]
    take(tasks_for(count), rows, indptr[:-1], firsts := empty(count, rows.dtype))
    take(tasks_for(count), fields, firsts, result := empty(count, fields.dtype))
    return result


def _flat(matrix: Entries) -> Entries:
    """Expand a matrix whose entries are rows of k numbers into one with k times the columns."""
    if matrix.values.ndim == 1:
        return matrix
    return construct.from_blocks(matrix.with_values(matrix.values[:, None]))


def _product_within(left: Entries, right: Entries, max_terms: float) -> Entries | None:
    work = spgemm.count_terms(left, right)
    return spgemm.multiply(left, right, work) if work[-1] <= max_terms else None


def _projected(
    level: Level, bases: tuple[Entries, Entries], modes: Array, fields: Array | None, policy: Policy
) -> Transfer | None:
    """Return the coarse level `left^H A right`; or None if a product would take too many terms."""
    (left, right), width = bases, modes.shape[1]
    if (images := _product_within(level.matrix, right, policy.max_terms)) is None:
        return None
    prolongator = _flat(right)
    restriction = transposed_rows(prolongator if left is right else _flat(left))
    if policy.conjugates and restriction.dtype.kind == "c":
        restriction = values.conjugated(restriction)
    coarse = _product_within(restriction, images, policy.max_terms * width)
    return coarse and Transfer(restriction, Level(_flat(coarse), modes, width, fields), prolongator)


def coarsen(level: Level, policy: Policy, is_skewed: bool) -> Transfer | None:
    """Return the next level, or None if it would not be much smaller.

    On a level that `is_skewed` by convection, R comes from the tentative prolongator. The smoothed
    one leans downstream, which is the wrong way for a restriction.
    """
    nodes, width = _nodes_of_rows(level.rows, level.block), level.modes.shape[1]
    if is_scalar := width == level.block == 1:
        own = level.matrix if level.fields is None else keep(level.matrix, same_label, level.fields)
        graph, strengths = _strong_step(own, level.diagonal, level.modes[:, 0])
    else:
        graph, strengths = _graph_of_blocks(level, nodes)
    members = _aggregated(nodes, graph, strengths)
    if width > level.block and members.shape[1] * width > _TOO_MANY_MODES * level.rows:
        nodes = CsrPattern(*members.pattern.arrays, members.shape, True)
        members = _aggregated(nodes, *_graph_of_blocks(level, nodes))
    if not 0 < members.shape[1] * width < _LEAST_SHRINKAGE * level.rows:
        return None
    scaling = level.scaling if is_scalar else _scaling_of_free_rows(level)
    tentative, modes = _tentative(level, members, scaling)
    smoothed = spgemm.multiply(graph if is_scalar else _full_step(level), tentative)
    fields = None if level.fields is None else _coarse_fields(members, level.fields)
    bases = tentative if is_skewed else smoothed, smoothed
    found = _projected(level, bases, modes, fields, policy)
    # Around hubs, a smoothed basis overlaps so much that the coarse matrix would be dense.
    return found or _projected(level, (tentative, tentative), modes, fields, policy)
