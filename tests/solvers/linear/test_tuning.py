"""A long solve tunes and renumbers its matrix, and the caller never sees that."""

import functools

import numpy as np
import pytest
import scipy.sparse.linalg as spla

import jitstride as js
from jitstride import _gallery as cases
from jitstride._formats import tuning
from jitstride._runtime.threads import forced_tasks
from support import assert_same_bits, noise, shuffled

pytestmark = pytest.mark.parametrize("name", ["cg", "bicgstab", "gmres", "minres"])


@pytest.fixture
def chosen(monkeypatch):
    """The names of the formats that solvers have asked for."""
    names, choose = [], tuning.choose_format

    def spy(*arguments):
        names.append(getattr(built := choose(*arguments), "name", "csr"))
        return built

    monkeypatch.setattr(tuning, "choose_format", spy)
    return names


@pytest.fixture(scope="module")
def mesh():
    return shuffled(cases.grid_operator(44, corners=True))


@pytest.mark.sweep
def test_only_long_solves_tune_and_any_split_gives_the_same_bits(name, mesh, chosen):
    solve, b, results = getattr(js.linalg, name), noise(mesh.shape[0]), []
    if name == "gmres":  # so that `maxiter` counts steps
        solve = functools.partial(solve, restart=125, callback=id)
    assert solve(mesh, b, maxiter=10)[1] == 10 and not chosen
    for count in (1, 3, 64):
        with forced_tasks(count):
            results.append(solve(mesh, b, rtol=0, maxiter=250)[0])
        assert_same_bits(results[-1], results[0])
    assert len(chosen) == 3 and chosen[0].startswith("renumbered")
    assert np.linalg.norm(b - mesh.to_scipy() @ results[0]) <= 1e-6 * np.linalg.norm(b)


def test_a_short_solve_does_not_pay_for_renumbering(name, mesh, chosen):
    getattr(js.linalg, name)(
        mesh, noise(mesh.shape[0]), rtol=0, maxiter=42, callback=id if name == "gmres" else None
    )
    assert len(chosen) == 1 and "renumbered" not in chosen[0]


@pytest.mark.parametrize("kind", ["none", "jacobi", "function", "matrix"])
@pytest.mark.sweep
def test_callbacks_and_preconditioners_see_the_callers_order(name, mesh, kind):
    op, theirs = mesh.optimize(), mesh.to_scipy()
    assert op.format.startswith("renumbered")
    b, x0, weights = noise(mesh.shape[0]), noise(mesh.shape[0], seed=1), 1 / theirs.diagonal()
    inverse = js.sparse.diags_array(weights)
    M = {"none": None, "jacobi": "jacobi", "function": lambda r: weights * r, "matrix": inverse}
    ours, expected = [], []
    options = {"rtol": 0, "maxiter": 50}
    if name == "gmres":
        options |= {"restart": 5, "maxiter": 10, "callback_type": "x"}
    x, _ = getattr(js.linalg, name)(
        op, b, x0, M=M[kind], callback=lambda x: ours.append(x.copy()), **options
    )
    options["maxiter"] = 10  # of which nine are compared
    their_M = None if kind == "none" else inverse.to_scipy()
    if name == "gmres" and their_M is not None:  # ours preconditions on the right
        y0, scaled = x0 / weights, theirs @ their_M
        spla.gmres(scaled, b, y0, callback=lambda y: expected.append(weights * y), **options)
    else:
        getattr(spla, name)(
            theirs, b, x0, M=their_M, callback=lambda x: expected.append(x.copy()), **options
        )
    np.testing.assert_allclose(ours[:9], expected[:9], rtol=0, atol=1e-8)
    assert_same_bits(x, ours[-1])
    x, info = getattr(js.linalg, name)(op, b, x0, M=M[kind], rtol=1e-9)
    assert info == 0 and np.linalg.norm(b - theirs @ x) <= 1.01e-9 * np.linalg.norm(b)
