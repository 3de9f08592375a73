"""Matrices as applications make them: in a mesher's order, and symmetric only to rounding."""

import functools
import math

import numpy as np
import scipy.sparse as sp
import skfem
from scipy.spatial import Delaunay, KDTree
from skfem.helpers import dot, grad
from skfem.models import elasticity, poisson

import jitstride as js
from jitstride import _gallery

from . import mkl
from .common import allocated_bytes, peer, slowdown, unit, vector
from .products import product_call


def _tetrahedra(nodes):
    """Mesh a cube around shaken grid points, which come in no order."""
    rng, side = np.random.default_rng(3), max(4, round(nodes ** (1 / 3)))
    points = np.indices((side,) * 3, float).reshape(3, -1).T
    is_inner = (points > 0) & (points < side - 1)
    points = rng.permutation(points + is_inner * rng.uniform(-0.3, 0.3, points.shape)) / (side - 1)
    cells = Delaunay(points).simplices
    volumes = abs(np.linalg.det(points[cells[:, 1:]] - points[cells[:, :1]]))
    return skfem.MeshTet(points.T.copy(), cells[volumes > 1e-6 * volumes.mean()].T.copy())


def _is_free(basis):
    return basis.doflocs[0] > 1e-9


def _clamped(form, basis):
    return js.from_scipy(form.assemble(basis))[is_free := _is_free(basis)][:, is_free]


def heat(entries):
    return _clamped(poisson.laplace, skfem.Basis(_tetrahedra(entries / 16), skfem.ElementTetP1()))


def quadratic_heat(entries):
    mesh = skfem.MeshTri.init_circle(round(math.log(entries / 92, 4)))
    return _clamped(poisson.laplace, skfem.Basis(mesh, skfem.ElementTriP2()))


def refined_heat(entries):
    """A square whose nodes are numbered level by level, as uniform refinement leaves them."""
    mesh = skfem.MeshTri().refined(round(math.log(entries / 7, 4)))
    form = skfem.BilinearForm(lambda u, v, _: u * v + 1e-3 * dot(grad(u), grad(v)))
    return _clamped(form, skfem.Basis(mesh, skfem.ElementTriP1()))


def regular_quadratic_heat(entries):
    """Right triangles, on which nearly half the entries are negligible."""
    mesh = skfem.MeshTri.init_tensor(*[np.linspace(0, 1, round((entries / 44) ** 0.5))] * 2)
    return _clamped(poisson.laplace, skfem.Basis(mesh, skfem.ElementTriP2()))


def solid_with_motions(entries):
    """Return an elasticity matrix and its six rigid-body motions."""
    element = skfem.ElementVector(skfem.ElementTetP1())
    basis = skfem.Basis(_tetrahedra(entries / 140), element, intorder=1)
    points = basis.mesh.p.T
    motions = [np.tile(axis, len(points)) for axis in np.eye(3)]
    motions += [np.cross(axis, points).ravel() for axis in np.eye(3)]
    return _clamped(elasticity.linear_elasticity(), basis), np.transpose(motions)[_is_free(basis)]


def solid(entries):
    return solid_with_motions(entries)[0]


def transport(entries):
    mesh = skfem.MeshTri().refined(round(math.log(entries / 7, 4)))
    form = skfem.BilinearForm(
        lambda u, v, w: dot(grad(u), grad(v) + 40 * v * np.cos(3 * w.x[::-1]))
    )
    return _clamped(form, skfem.Basis(mesh, skfem.ElementTriP1()))


def nearest_neighbours(entries):
    points = np.random.default_rng(4).random((entries // 12, 3))
    lengths, cols = KDTree(points).query(points, 11)
    rows = np.arange(len(points)).repeat(11)
    links = sp.csr_array((1 / (1 + lengths.ravel()), (rows, cols.ravel())))
    return js.from_scipy(links + links.T)


def page_links(entries):
    links = _gallery.random_edges(entries // 10, 10, hubs=True).to_csr().map_values(np.ones_like)
    return links / np.maximum(links.sum(0), 1)


def gene_counts(entries):
    rng, cells = np.random.default_rng(5), max(1, entries // 500)
    genes = rng.permutation(20_000)[rng.geometric(1 / 3000, entries) % 20_000]
    reads = rng.integers(cells, size=entries), genes, np.ones(entries), (cells, 20_000)
    return js.COOTensor.from_triplets(*reads).to_csr()


SYMMETRIC = {"tetrahedra, heat": heat, "tetrahedra, elasticity": solid}
SYMMETRIC["nearest neighbours"] = nearest_neighbours
GENERAL = {"triangles, transport": transport, "PageRank": page_links, "gene counts": gene_counts}
GENERAL["gene counts, transposed"] = lambda entries: gene_counts(entries).T.to_csr()


def with_32_bit_indices(A):
    return js.CSRTensor(A.indptr.astype("i4"), A.indices.astype("i4"), A.values, A.shape)


@functools.lru_cache(1)
def application(name, entries):
    """Return canonical CSR with 32-bit indices."""
    return with_32_bit_indices((SYMMETRIC | GENERAL)[name](entries))


class ApplicationProducts:
    """Both libraries are told when a matrix is symmetric."""

    params = ([2 * 10**4, 6 * 10**6], [*SYMMETRIC, *GENERAL])
    param_names = ("entries", "matrix")
    timeout = 600

    def setup(self, entries, name):
        self.matrix = application(name, entries)
        self.optimize = functools.partial(self.matrix.optimize, symmetric=name in SYMMETRIC)
        self.plain, self.tuned = product_call(self.matrix), product_call(self.optimize())
        self.plain(), self.tuned()  # compiles

    def time_plain(self, *_):
        self.plain()

    def time_optimized(self, *_):
        self.tuned()

    @unit("plain products")
    def track_cost_of_optimize(self, *_):
        """Target: at most 60."""
        return slowdown(self.optimize, self.plain, rounds=3)

    @unit("times the CSR")
    def track_memory_of_optimize(self, *_):
        """Target: at most 2."""
        return allocated_bytes(self.optimize) / self.matrix.nbytes


class ApplicationsBesideMkl:
    params, param_names, timeout = ApplicationProducts.params, ApplicationProducts.param_names, 600

    def setup(self, entries, name):
        matrix = application(name, entries)
        x, hints = vector(matrix.shape[1]), [(False, False), (True, False), (True, True)]
        self.theirs = [peer(mkl.product, matrix, x, *h) for h in hints[: 2 + (name in SYMMETRIC)]]
        self.ours = product_call(matrix.optimize(symmetric=name in SYMMETRIC))

    @unit("times MKL's speed")
    def track_speedup(self, *_):
        """Against the best of plain, inspected and symmetric MKL. Target: 1.15 when large."""
        return min(slowdown(theirs, self.ours) for theirs in self.theirs)
