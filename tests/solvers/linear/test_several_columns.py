import numpy as np
import pytest

import jitstride as js
from jitstride import _gallery as cases
from jitstride._solvers.common import preconditioners, tuned
from support import assert_same_bits, noise, shuffled

SOLVERS = js.linalg.cg, js.linalg.minres, js.linalg.gmres, js.linalg.bicgstab


@pytest.mark.parametrize("solve", SOLVERS)
def test_each_column_is_solved_as_if_alone(solve, monkeypatch):
    A, b, built = cases.grid_operator(8, constant=True), noise((512, 3)) * [1, 0, 1e-100], []
    original = preconditioners.Hierarchy
    monkeypatch.setattr(
        preconditioners, "Hierarchy", lambda matrix: built.append(1) or original(matrix)
    )
    x, info = solve(A, b, x0=b / 9, rtol=1e-10, M="amg")
    assert info == 0 and x.shape == b.shape and len(built) == 1
    for found, column in zip(x.T, b.T, strict=True):
        assert_same_bits(found, solve(A, column, x0=column / 9, rtol=1e-10, M="amg")[0])
    assert solve(A, b[:, :0])[0].shape == (512, 0) and solve(A, b[:, :1])[0].shape == (512,)


def test_the_first_failure_is_reported():
    A, b = cases.grid_operator(8, constant=True), noise((512, 4)) * [0, 1, np.nan, 1]
    x, info = js.linalg.cg(A, b, maxiter=2)
    assert info == 2 and np.isfinite(x[:, [0, 1, 3]]).all()
    with pytest.raises(ValueError, match="x0 has 2 columns, but b has 4"):
        js.linalg.cg(A, b, x0=b[:, :2])


@pytest.mark.parametrize("x0", [None, "Mb", "given"])
def test_later_columns_start_in_the_tuned_order(x0, monkeypatch):
    A, orders = shuffled(cases.grid_operator(44, constant=True)), []
    original, b = tuned.Permutation, noise((A.shape[0], 2))
    monkeypatch.setattr(tuned, "Permutation", lambda picks: orders.append(1) or original(picks))
    start = js.linalg.cg(A, b[:, 1], rtol=1e-11)[0] if x0 == "given" else x0
    orders.clear()
    x, info = js.linalg.cg(A, b, start, rtol=1e-10, M="jacobi")
    assert info == 0 and len(orders) == 1 and abs(A @ x - b).max() < 1e-8
    if x0 == "given":
        assert_same_bits(x[:, 1], start)
