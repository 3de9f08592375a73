"""SciPy's direct solvers, and those that call them."""

import warnings

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as sla
from direct_systems import assert_solved, laplacian, system
from scipy.integrate import solve_ivp

import jitstride as js
from jitstride._direct import recipes
from support import noise

GRID = laplacian(40, 40).tocsc()
B = noise((1600, 3))


@pytest.mark.parametrize("kind", ["definite", "convection", "complex", "shuffled rows"])
@pytest.mark.parametrize("format", ["csr", "csc"])
def test_spsolve(kind, format):
    A, b = system(kind, (40, 40))
    for right in b, b[:, None], B:
        expected = sla.spsolve(A.asformat(format), right)
        with js.accelerate() as report:
            x = sla.spsolve(A.asformat(format), right)
        assert report.calls["spsolve"] == 1 and x.flags.f_contiguous
        np.testing.assert_allclose(x, expected, atol=1e-9 * abs(expected).max(), strict=True)


@pytest.mark.parametrize("dtype", ["f4", "f8", "c16"])
def test_the_factors_pass_for_scipys(dtype):
    A = sp.csc_array(system("convection", (40, 40))[0], dtype=dtype)
    theirs, b, tolerance = sla.splu(A), B.astype(dtype), 1e4 * np.finfo(dtype).eps
    with js.accelerate() as report:
        ours = sla.splu(A, permc_spec="COLAMD", diag_pivot_thresh=1.0, relax=1)
    A.data[:] = np.nan
    assert report.calls["splu"] == 1 and isinstance(ours, sla.SuperLU)
    assert ours.shape == theirs.shape and type(ours.nnz) is int
    for trans in "NTH":
        np.testing.assert_allclose(
            ours.solve(b, trans), theirs.solve(b, trans), atol=tolerance, strict=True
        )
    products = [(F.L @ F.U)[F.perm_r][:, F.perm_c] for F in (ours, theirs)]
    assert abs(products[0] - products[1]).max() < tolerance and products[0].dtype == dtype
    assert type(ours.L) is type(theirs.L) and ours.perm_r.dtype == theirs.perm_r.dtype


def outcome(call):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = call()
        except Exception as error:
            result = repr(error)
    return result, [(each.category, str(each.message), each.filename) for each in caught]


FLOATING, EMPTY = laplacian(30, 30, is_fixed=False).tocsc(), sp.csc_array((9, 9))


@pytest.mark.parametrize(
    "call",
    [
        lambda: sla.spsolve(laplacian(900, is_fixed=False), B[:900, 0] - B[:900, 0].mean()),
        lambda: sla.spsolve(FLOATING, B[:900, 0] - B[:900, 0].mean()),
        lambda: sla.spsolve(FLOATING, np.ones(900)),
        lambda: sla.spsolve(EMPTY, np.ones(9)),
        lambda: sla.splu(EMPTY),
        lambda: sla.splu(GRID * np.nan),
        lambda: sla.spsolve(GRID, B, permc_spec="no such order"),
        lambda: sla.splu(GRID, permc_spec="NATURAL").perm_c,
        lambda: sla.splu(GRID - 3.7 * sp.eye_array(1600), diag_pivot_thresh=0.0).perm_r,
        lambda: sla.splu(GRID, diag_pivot_thresh="high"),
        lambda: sla.spilu(GRID).solve(B),
        lambda: sla.splu(GRID).solve(B[1:]),
        lambda: sla.splu(GRID).solve(1j * B),
        lambda: sla.splu(GRID).solve(B, "X"),
        lambda: sla.splu(GRID.tocoo()).shape,
    ],
)
def test_the_unusual_is_exactly_scipys(call):
    expected = outcome(call)
    with js.accelerate(min_entries=0):
        np.testing.assert_equal(outcome(call), expected)


def test_an_analysis_is_kept_only_for_an_equal_pattern(monkeypatch):
    orderings, order = [], recipes.order
    monkeypatch.setattr(recipes, "order", lambda *given: orderings.append(1) or order(*given))
    A = sp.csr_array(GRID, copy=True)
    with js.accelerate():
        for shift in 0, 1, -3.7:
            A.setdiag(4 + shift)
            assert_solved(A, sla.spsolve(A, B), B)
        assert len(orderings) == 1
        A.indices[2] += 1
        assert_solved(A, sla.spsolve(A, B), B)
    assert len(orderings) == 2


def test_the_solvers_that_factorise():
    def program():
        values = np.sort(sla.eigsh(GRID, 3, sigma=0, v0=B[:, 0])[0])
        decayed = solve_ivp(lambda _, u: -GRID @ u, (0, 1), B[:, 0], "BDF", [1], jac=-GRID).y
        return np.r_[values, decayed[:, 0], sla.factorized(GRID)(B[:, 1])]

    with js.accelerate() as report:
        found = program()
    assert report.calls["splu"] > 3 and report.calls["solve with factors"] > 30
    np.testing.assert_allclose(found, program(), atol=1e-9)
