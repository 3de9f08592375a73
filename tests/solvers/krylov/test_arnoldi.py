"""The parts that methods share: the tuned matrix, and Arnoldi's factorisation."""

import numpy as np
import pytest

from jitstride import _gallery as cases
from jitstride._formats.snapshot import Snapshot
from jitstride._formats.use import Use
from jitstride._interop.operators import as_operator
from jitstride._operators.space import Space
from jitstride._operators.sparse import Plain
from jitstride._solvers.common.tuned import Tuned
from jitstride._solvers.krylov.arnoldi import Arnoldi
from jitstride._solvers.krylov.basis import Basis
from support import noise, shuffled


def tuned_for(matrix, use, M=None):
    tuned = Tuned(as_operator(matrix, "A"), matrix.dtype, M)
    (tuned.tune if use.adjoint_products else tuned.tune_and_renumber)(use)
    return tuned


def product(operator, x):
    y = np.empty((operator.shape[0], *x.shape[1:]), x.dtype)
    (operator.apply if x.ndim == 1 else operator.apply_block)(x, y, 1.0, 0.0)
    return y


@pytest.mark.parametrize("dtype", ["f8", "c16"])
def test_an_adjoint_is_tuned_too(dtype):
    wide = cases.grid_operator(30)[:20_000]
    wide = wide.with_values(noise(wide.nnz, dtype))
    tuned = tuned_for(wide, Use(500, adjoint_products=500))
    assert type(tuned.matrix) is type(tuned.adjoint) is Snapshot and not tuned.order
    x, y = noise(tuned.domain.size, dtype), noise(tuned.space.size, dtype)
    theirs = wide.to_scipy()
    np.testing.assert_allclose(product(tuned.matrix, x), theirs @ x, atol=1e-12)
    np.testing.assert_allclose(product(tuned.adjoint, y), theirs.conj().T @ y, atol=1e-12)


def test_blocks_get_only_formats_that_suit_them():
    graph = cases.random_edges(200_000, 6).to_csr().map_values(np.ones_like)
    for matrix, columns, name in (
        (cases.grid_operator(30), 4, "diagonals"),
        (graph, 1, "tiles"),
        (graph, 4, "csr"),
    ):
        tuned = tuned_for(matrix, Use(500, columns)).matrix
        assert (tuned if type(tuned) is Plain else tuned._form()).name.endswith(name)


@pytest.mark.parametrize("columns", [(), (3,)])
def test_into_and_out_of_the_tuned_order(columns):
    mesh = shuffled(cases.grid_operator(44, corners=True))
    tuned = tuned_for(mesh, Use(500, may_round=True, is_order_free=True), "jacobi")
    assert tuned.order
    x = noise((mesh.shape[0], *columns))
    inner = tuned.inward(x, np.empty_like(x))
    y = tuned.outward(product(tuned.preconditioner, product(tuned.matrix, inner)), inner)
    np.testing.assert_allclose(y.T, (mesh.to_scipy() @ x).T / mesh.diagonal(), atol=1e-12)


def check_factorisation(arnoldi, dense):
    units = np.eye(arnoldi.steps + 1, dtype=dense.dtype)
    q = np.column_stack([arnoldi.combine(unit) for unit in units])
    np.testing.assert_allclose(q.conj().T @ q, units, atol=1e-12)
    np.testing.assert_allclose(dense @ q[:, :-1], q @ arnoldi.hessenberg(), atol=1e-11)


@pytest.mark.parametrize("dtype", ["f8", "c16"])
def test_the_factorisation_holds_through_thick_restarts(dtype, tasks):
    dense = noise((300, 300), dtype) / 50 + np.diag(np.linspace(0, 1, 300) ** 20 * 9)
    dense = (dense + dense.conj().T) / 2
    A, space = as_operator(dense, "A"), Space(300, dense.dtype)
    arnoldi = Arnoldi(Basis(space, 41))
    arnoldi.start(v := noise(300, dtype), space.norm(v))
    for _ in range(4):
        while arnoldi.steps < 40:
            arnoldi.expand(A)
        check_factorisation(arnoldi, dense)
        table = arnoldi.hessenberg()
        values, vectors = np.linalg.eigh(table[:-1])
        arnoldi.restart(vectors[:, -12:], values[-12:], table[-1:] @ vectors[:, -12:])
        assert arnoldi.steps == 12
        check_factorisation(arnoldi, dense)
    assert values[-1] == pytest.approx(np.linalg.eigvalsh(dense)[-1], rel=1e-10)


def test_an_invariant_space_ends_the_expansion():
    A, arnoldi = (
        as_operator(np.diag([1.0, 2, 2, 1]), "A"),
        Arnoldi(Basis(Space(4, np.dtype("f8")), 4)),
    )
    arnoldi.start(np.ones(4), 2)
    assert arnoldi.expand(A) == [1.5, 0.5] and arnoldi.expand(A) == [0.5, 1.5, 0]
