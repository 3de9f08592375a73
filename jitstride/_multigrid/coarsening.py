"""From one level's problem to the next: strength, aggregates, the prolongator and `R A P`."""

from typing import NamedTuple

import numpy as np

from jitstride._copy.fresh import empty
from jitstride._dtypes import index_dtype
from jitstride._entries import combine, construct, values
from jitstride._entries.build import Target, common_index_dtypes, count_then_fill
from jitstride._entries.diagonal import diagonal_of
from jitstride._entries.entries import Entries
from jitstride._entries.filter import run_filter
from jitstride._entries.pattern import CsrPattern
from jitstride._entries.transposition import transposed_rows
from jitstride._kernels import Array
from jitstride._kernels.multigrid import strength
from jitstride._kernels.multigrid.modes import factor_modes
from jitstride._kernels.sparse.filter import in_table
from jitstride._kernels.sparse.segments import count_up
from jitstride._multigrid.aggregation import aggregate
from jitstride._multigrid.problem import Problem, filled
from jitstride._runtime.threads import tasks_for

_LEAST_SHRINKAGE = 0.8  # of the rows; a coarse level with more is not worth having
_TOO_MANY_MODES = 0.5  # for each row; so small aggregates are aggregated once more
_BLOCK_DAMPING = 2.0


class Policy(NamedTuple):
    """What holds for all levels."""

    max_terms: int  # in one product
    conjugates: bool  # R is P^H, and else P^T
    is_hermitian: bool


class Transfer(NamedTuple):
    """The way down to a coarser problem, and back."""

    restriction: Entries
    coarse: Problem
    prolongator: Entries


def _nodes_of_rows(rows: int, block: int) -> CsrPattern:
    """Return the pattern with one entry in each row, in the column of that row's node."""
    count_up(tasks_for(rows), indptr := empty(rows + 1, index_dtype(rows)))
    cols = indptr[:-1] if block == 1 else values.apply(np.floor_divide, indptr[:-1], block)
    return CsrPattern(indptr, cols, (rows, rows // block), True)


def _strong_step(matrix: Entries, diagonal: Array, smooth: Array) -> tuple[Entries, Array]:
    """Return `strength.smoothing_step`, whose pattern is the graph to aggregate; and the grips."""
    source = matrix.arrays(), diagonal, smooth, (grips := empty(diagonal.size, np.float64))
    strength.find_grips(tasks_for(matrix.nnz), *source)
    target, indptr = Target(matrix.shape, matrix.dtype, common_index_dtypes(matrix)), source[0][0]
    return count_then_fill(strength.smoothing_step, source, target, matrix.nnz, indptr), grips


def _graph_of_blocks(problem: Problem, nodes: CsrPattern) -> tuple[Entries, Array]:
    """Return the graph and the grips of the blocks' norms, with the diagonal scaled to 1."""
    sizes = problem.matrix.with_values(values.apply(np.absolute, problem.matrix.values))
    squares = values.with_dense(np.multiply, sizes, problem.scales[:, None])
    values.apply(np.square, squares.values, out=squares.values)
    by_row = Entries(nodes, ones := filled(nodes.nnz, np.ones((), sizes.dtype)))
    by_col = values.with_dense(
        np.multiply, by_row, values.apply(np.square, problem.scales)[:, None]
    )
    norms = combine.multiply(by_row.transposed(), combine.multiply(squares, by_col))
    values.apply(np.sqrt, norms.values, out=norms.values)
    # Against a negative diagonal, every positive entry pulls.
    diagonal = values.apply(np.negative, diagonal_of(norms, 0))
    return _strong_step(norms, diagonal, ones[: diagonal.size])


def _aggregated(nodes: CsrPattern, graph: Entries, grips: Array) -> Entries:
    """Return the matrix with an entry for each row and its aggregate, if it has one."""
    owners, count = aggregate(graph, grips)
    target = Target((nodes.shape[0], count), nodes.cols.dtype, (nodes.cols.dtype,) * 2)
    return run_filter(Entries(nodes, nodes.cols), in_table, owners, target)


def _full_step(problem: Problem) -> Entries:
    """Return a Jacobi step with all entries: weak ones cannot be lumped for several modes."""
    factors = values.apply(np.multiply, problem.weights, -_BLOCK_DAMPING)
    ones = filled(problem.rows, np.ones((), factors.dtype))
    step = values.with_dense(np.multiply, problem.matrix, factors[:, None])
    return combine.add(Entries(_nodes_of_rows(problem.rows, 1), ones), step, subtracts=False)


def _masses_of_free_rows(problem: Problem) -> Array:
    """Return the masses, with 0 for fixed unknowns. Those would swamp the others of their node."""
    shares = values.apply(np.absolute, values.apply(np.multiply, problem.weights, problem.diagonal))
    is_free = values.apply(np.less, shares, 1 / (1 + strength.LEAST_COUPLING))
    return values.apply(np.multiply, problem.masses, is_free)


def _tentative(problem: Problem, members: Entries, masses: Array) -> tuple[Entries, Array]:
    """Return each aggregate's own orthonormal basis of the modes, and the modes in those bases."""
    width, dtype = problem.modes.shape[1], problem.matrix.dtype
    groups = *transposed_rows(members).pattern.arrays, members.pattern.arrays[0]
    q, r = (
        empty(n * width, dtype).reshape(n, width) for n in (members.nnz, members.shape[1] * width)
    )
    tasks, noise = tasks_for(4 * problem.rows * width**2), problem.eps**0.75
    factor_modes(tasks, groups, problem.modes, masses, noise, (q, r))
    return members.with_values(q if width > 1 else q[:, 0]), r


def _flat(matrix: Entries) -> Entries:
    """Write out a matrix whose values are rows of numbers."""
    if matrix.values.ndim == 1:
        return matrix
    return construct.from_blocks(matrix.with_values(matrix.values[:, None]))


def _product_within(left: Entries, right: Entries, max_terms: float) -> Entries | None:
    work = combine.count_terms(left, right)
    return combine.multiply(left, right, work) if work[-1] <= max_terms else None


def _projected(
    problem: Problem, bases: tuple[Entries, Entries], modes: Array, policy: Policy
) -> Transfer | None:
    """Return the problem between a left and a right basis, unless that takes too many terms."""
    (left, right), width = bases, modes.shape[1]
    if (images := _product_within(problem.matrix, right, policy.max_terms)) is None:
        return None
    prolongator = _flat(right)
    restriction = transposed_rows(prolongator if left is right else _flat(left))
    if policy.conjugates and restriction.dtype.kind == "c":
        restriction = values.conjugated(restriction)
    coarse = _product_within(restriction, images, policy.max_terms * width)
    return coarse and Transfer(restriction, Problem(_flat(coarse), modes, width), prolongator)


def coarsen(problem: Problem, policy: Policy, is_skewed: bool) -> Transfer | None:
    """Return the next level, if there is one that is much smaller.

    A skewed level restricts without smoothing: the transpose of P would lean the wrong way.
    """
    nodes, width = _nodes_of_rows(problem.rows, problem.block), problem.modes.shape[1]
    if is_scalar := width == problem.block == 1:
        graph, grips = _strong_step(problem.matrix, problem.diagonal, problem.modes[:, 0])
    else:
        graph, grips = _graph_of_blocks(problem, nodes)
    members = _aggregated(nodes, graph, grips)
    if width > problem.block and members.shape[1] * width > _TOO_MANY_MODES * problem.rows:
        nodes = CsrPattern(*members.pattern.arrays, members.shape, True)
        members = _aggregated(nodes, *_graph_of_blocks(problem, nodes))
    if not 0 < members.shape[1] * width < _LEAST_SHRINKAGE * problem.rows:
        return None
    masses = problem.masses if is_scalar else _masses_of_free_rows(problem)
    tentative, modes = _tentative(problem, members, masses)
    smoothed = combine.multiply(graph if is_scalar else _full_step(problem), tentative)
    found = _projected(problem, (tentative if is_skewed else smoothed, smoothed), modes, policy)
    # Around hubs, a smoothed basis overlaps so much that the coarse matrix would be dense.
    return found or _projected(problem, (tentative, tentative), modes, policy)
