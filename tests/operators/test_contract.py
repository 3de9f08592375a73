"""What every `Operator` must do with vectors, blocks, its adjoint and `beta`."""

import contextlib
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.sparse.linalg import aslinearoperator

from format_builders import with_hubs
from jitstride import _gallery as cases
from jitstride._direct.inputs import factorise
from jitstride._distributed.rows import OwnRows, split_columns
from jitstride._formats import blocks, diagonals, parts, slices, tiles
from jitstride._formats.format import Format
from jitstride._formats.model import Profile
from jitstride._formats.snapshot import Snapshot
from jitstride._formats.tuning import optimized
from jitstride._formats.use import Use
from jitstride._interop.operators import as_operator
from jitstride._multigrid.hierarchy import Hierarchy
from jitstride._operators import sparse as operators
from jitstride._operators.centred import centred
from jitstride._operators.composed import Composed
from jitstride._operators.diagonal import Diagonal
from jitstride._operators.normal import Normal
from jitstride._operators.operator import Operator, Partition
from jitstride._operators.reordered import Permutation, Reordered
from jitstride._operators.shifted import Shifted
from jitstride._operators.sparse import Plain
from jitstride._runtime import scratch
from jitstride._solvers.eigen.chebyshev import Filter
from support import assert_same_bits, guarded, noise

GRID = cases.grid_operator(6)
SQUARE = GRID.with_values(GRID.values + noise(GRID.nnz, "c16") / 8)
WIDE = SQUARE[:150]
HERMITIAN = SQUARE + SQUARE.H
CENTRED = WIDE.toarray() - WIDE.toarray().mean(0)
PICKS = np.random.default_rng(0).permutation(216).astype(np.int32)


def ours(matrix):
    return as_operator(matrix, "A"), matrix.toarray()


def in_format(build, matrix=WIDE):
    return Snapshot.of(build(Profile(*matrix._entries))), matrix.toarray()


def own_rows():
    """The last 66 columns stand for another rank's, which sends zeros."""
    local, ghost, ghost_cols = split_columns(WIDE._entries, range(150))
    ghosts = np.zeros(ghost_cols.size, complex)
    halo = SimpleNamespace(exchange=lambda _: contextlib.nullcontext(ghosts))
    return OwnRows(local, ghost, halo, Partition()), WIDE.toarray()[:, :150]


def multigrid():
    """A cycle has no other oracle than its own columns."""
    cycle, dense = Hierarchy(Plain(SQUARE._entries)), np.empty((216, 216), complex)
    for unit, column in zip(np.eye(216, dtype=complex), dense, strict=True):
        cycle.apply(unit, column, 1.0, 0.0)
    assert len(cycle.sizes) > 1
    return cycle, dense.T


OPERATORS = {
    "csr": lambda: ours(WIDE),
    "coo": lambda: ours(WIDE.to_coo()),
    "transposed csr": lambda: ours(WIDE.T),
    "conjugate": lambda: ours(WIDE.H),
    "small snapshot": lambda: (as_operator(WIDE.optimize(), "A"), WIDE.toarray()),
    "transposed snapshot": lambda: (as_operator(WIDE.optimize().H, "A"), WIDE.H.toarray()),
    "scaled": lambda: (as_operator(2j * WIDE.optimize() / 4, "A"), 0.5j * WIDE.toarray()),
    "diagonals": lambda: in_format(lambda a: diagonals.Diagonals(a, diagonals._inspect(a, 1)[1])),
    "slices": lambda: in_format(lambda a: slices.Slices(a, *slices.layout(a))),
    "blocks": lambda: in_format(lambda a: blocks.Blocks(a, 2, np.zeros(75, bool))),
    "tiles": lambda: in_format(lambda a: tiles.Tiles(a, None)),
    "hubs": lambda: in_format(with_hubs),
    "parts": lambda: in_format(lambda a: parts.build(a, parts.Options())),
    "triangle": lambda: in_format(
        lambda a: parts.build(a, parts.Options(1, True, True)), HERMITIAN
    ),
    "function": lambda: (as_operator(aslinearoperator(WIDE.to_scipy()), "A"), WIDE.toarray()),
    "dense": lambda: (as_operator(WIDE.toarray(), "A"), WIDE.toarray()),
    "diagonal": lambda: (Diagonal(SQUARE.diagonal()), np.diag(SQUARE.diagonal())),
    "shifted": lambda: (Shifted(ours(SQUARE)[0], 2.5), SQUARE.toarray() - 2.5 * np.eye(216)),
    "reordered": lambda: (
        Reordered(ours(SQUARE)[0], Permutation(PICKS)),
        SQUARE.toarray()[PICKS][:, PICKS],
    ),
    "composed": lambda: (
        Composed(ours(WIDE)[0], ours(SQUARE)[0], unit=4.0),
        (WIDE @ SQUARE).toarray() / 16,
    ),
    "centred": lambda: (centred(ours(WIDE)[0], WIDE.dtype), CENTRED),
    "normal": lambda: (
        Normal(centred(ours(WIDE)[0], WIDE.dtype), WIDE.dtype),
        CENTRED.conj().T @ CENTRED,
    ),
    "filter": lambda: (
        Filter(ours(HERMITIAN)[0], -30, 30, 3),
        4 * np.linalg.matrix_power(HERMITIAN.toarray() / 30, 3) - HERMITIAN.toarray() / 10,
    ),
    "multigrid": multigrid,
    "inverse": lambda: (factorise(SQUARE._entries), np.linalg.inv(SQUARE.toarray())),
    "adjoint inverse": lambda: (
        factorise(SQUARE._entries).adjoint(),
        np.linalg.inv(SQUARE.H.toarray()),
    ),
    "a rank's rows": own_rows,
}


def check_products(operator, dense):
    assert operator.shape == dense.shape
    for columns in (), (1,), (2,), (5,):
        x, old = (noise((size, *columns), "c16", seed=size) for size in dense.shape[::-1])
        given, (y, check_guards) = x.copy(), guarded(old.size, complex)
        y, apply = y.reshape(old.shape), operator.apply_block if columns else operator.apply
        for alpha, beta in (1.0, 0.0), (2 - 1j, 0j), (0.5j, -3 + 1j):
            y[...] = old if beta else np.nan
            apply(x, y, alpha, beta)
            np.testing.assert_allclose(y, alpha * dense @ x + beta * old, rtol=0, atol=1e-11)
        check_guards()
        assert_same_bits(x, given)


@pytest.mark.parametrize("name", OPERATORS)
@pytest.mark.sweep
def test_vectors_blocks_and_adjoints(name):
    operator, dense = OPERATORS[name]()
    check_products(operator, dense)
    check_products(optimized(operator.prepared(dense.dtype), Use(100)), dense)
    if isinstance(operator, OwnRows):
        with pytest.raises(TypeError, match="rmatvec"):
            operator.adjoint()
    else:
        check_products(operator.adjoint(), dense.conj().T)
        check_products(operator.adjoint().adjoint(), dense)


@pytest.mark.parametrize("name", OPERATORS)
def test_repeated_products_reuse_their_workspaces(name):
    operator = OPERATORS[name]()[0]
    views = [operator.transposed()] if isinstance(operator, operators.SparseOperator) else []
    for each in (operator, *views):
        y, x = (noise(size, "c16") for size in each.shape)
        with scratch.keeping_scratch():
            each.apply(x, y, 1.0, 0.0)
            kept = len(scratch._kept.arrays)
            each.apply(x, y, 1.0, 0.0)
            assert len(scratch._kept.arrays) == kept


def test_every_kind_is_under_test():
    def kinds(base):
        return {kind for child in base.__subclasses__() for kind in (child, *kinds(child))}

    built = [make()[0] for make in OPERATORS.values()]
    built += [part._forms[False, False] for part in built if isinstance(part, Snapshot)]
    built += [part._cycle for part in built if isinstance(part, Hierarchy)]
    expected = {kind for kind in kinds(Operator) if kind.__module__.startswith("jitstride")}
    assert set(map(type, built)) == expected - {Format, operators.SparseOperator}


def test_a_function_without_rmatvec_has_no_adjoint():
    with pytest.raises(TypeError, match="rmatvec"):
        as_operator(np.negative, "M", 3).adjoint()
