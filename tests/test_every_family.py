"""One short check of each family of kernels, for the platforms on which the whole suite is not run.

All work is cut into several tasks, so that the threads run too.
"""

import ml_dtypes
import numpy as np
import pytest
import scipy.sparse as sp

import jitstride as js
from jitstride import _gallery
from jitstride._formats import blocks, diagonals, parts, slices, tiles
from jitstride._formats.model import Profile
from jitstride._runtime.threads import forced_tasks
from support import assert_same, assert_same_bits, random_bits, random_entries, small_numbers

DATA = random_entries((300, 300), 70_000)
DENSE, X = DATA.dense(), small_numbers(300)
# Canonical CSR that took no kernel to sort.
CANONICAL = sp.csr_array(DENSE)


@pytest.fixture(autouse=True)
def several_tasks():
    with forced_tasks(3):
        yield


@pytest.fixture
def A(several_tasks):
    return js.from_scipy(CANONICAL, copy=False)


def test_views_and_copies():
    pixels, plane = random_bits((99, 211, 3), "u1"), random_bits((301, 277), "f4")
    assert js.from_numpy(plane).view(7, 43, -1).stride() == (43 * 277, 277, 1)
    for view in (plane.T, plane[:, ::2], pixels.transpose(2, 0, 1), pixels[..., ::-1]):
        assert_same_bits(js.ascontiguousarray(view), view)


def test_products(A):
    block = small_numbers((300, 4))
    for matrix, dense, x in ((A, DENSE, X), (A.T, DENSE.T, X), (A, DENSE, block)):
        assert_same(matrix @ x, dense @ x)


def test_conversions():
    assert_same(DATA.coo().to_csr().toarray(), DENSE)


def test_selection_and_construction(A):
    assert_same(A[::-2, 5:].toarray(), DENSE[::-2, 5:])
    assert_same(js.sparse.vstack([A, A]).toarray(), np.vstack([DENSE, DENSE]))


def test_algebra(A):
    assert_same((A + A.T).toarray(), DENSE + DENSE.T)
    assert_same((A @ A).toarray(), DENSE @ DENSE)
    assert_same((A * X).values, CANONICAL.data * X[CANONICAL.indices])
    assert_same(A.sum(0, False), DENSE.sum(0))


def test_float16():
    halves = js.CSRTensor(
        CANONICAL.indptr, CANONICAL.indices, CANONICAL.data.astype("f2"), (300, 300)
    )
    assert_same(halves.toarray(), DENSE.astype("f2"))


FORMATS = {
    "diagonals": lambda matrix: diagonals.propose(matrix, np.inf).build(),
    "blocks": lambda matrix: blocks.propose(matrix, np.inf).build(),
    "slices": lambda matrix: slices.propose(matrix, np.inf).build(),
    "tiles": lambda matrix: tiles.Tiles(matrix, None),
    "parts": lambda matrix: parts.build(matrix, parts.Options(is_renumbered=True)),
}


@pytest.mark.parametrize("family", FORMATS)
def test_formats(family):
    nodes = sp.diags_array([1.0, 2.0, 3.0], offsets=[-1, 0, 1], shape=(100, 100))
    theirs = sp.kron(nodes, np.arange(1.0, 10).reshape(3, 3), "csr")
    built = FORMATS[family](Profile(*js.from_scipy(theirs, copy=False)._entries))
    built.apply(X, y := np.empty(300), 1.0, 0.0)
    assert_same(y, theirs @ X)


def test_solver():
    matrix = _gallery.grid_operator(12)
    x, info = js.linalg.cg(matrix, b := np.ones(12**3), rtol=1e-10)
    assert info == 0 and np.allclose(matrix.to_scipy() @ x, b)


def test_gmres_with_multigrid():
    matrix = _gallery.grid_operator(6)
    x, info = js.linalg.gmres(matrix, b := np.ones(6**3), rtol=1e-10, M="amg", maxiter=1)
    assert info == 0 and np.allclose(matrix.to_scipy() @ x, b)


@pytest.mark.parametrize("corner", [0, 1j])
def test_direct_solves(corner):
    line = js.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(40, 40))
    grid = js.sparse.kronsum(line, line)
    for matrix in grid, (grid + corner * js.sparse.eye_array(1600, k=3))[::-1]:
        for b in np.ones(1600), np.ones((1600, 3)):
            assert np.allclose(matrix.to_scipy() @ js.linalg.spsolve(matrix, b), b, 1e-10, 0)


def test_eigenvalues():
    found = js.linalg.eigsh(js.sparse.diags_array(np.arange(80.0)), 2, return_eigenvectors=False)
    assert np.allclose(found, [78, 79])


def test_files(A, tmp_path):
    js.save(tmp_path / "a.mtx", A)
    assert_same(js.load(tmp_path / "a.mtx").values, CANONICAL.data)


def test_strided_pass():
    plane = small_numbers((301, 277))
    assert_same(js.ascontiguousarray(plane.T, "f2"), plane.T.astype("f2"))
    assert_same(js.elementwise(lambda a, b: a - b, plane.T, 1), plane.T - 1)


def test_tensors_that_compute():
    x = small_numbers((700, 8, 8)).transpose(0, 2, 1)
    t = js.from_numpy(x)
    assert_same((t @ t).sum(0), (x @ x).sum(0))
    assert_same(t.exp().argmax(0), x.argmax(0))
    assert_same(t[t > 0], x[x > 0])


@pytest.mark.parametrize(
    "dtype", ["f4", "M8[s]", ml_dtypes.float8_e5m2, [("a", "u1"), ("b", "f8")]]
)
def test_protocols_keep_the_dtype(dtype):
    array = random_bits((4, 6), dtype)[::-1, ::2]
    exported = np.asarray(t := js.from_numpy(array))
    assert_same_bits(exported, array)
    assert np.shares_memory(exported, array)
    if dtype == "f4":
        assert t.__array_interface__ == array.__array_interface__
        with pytest.raises(TypeError):
            memoryview(t)
