"""Products with blocks of columns, with the transpose and with sparse matrices, beside peers."""

import functools

import numpy as np

from jitstride._cli import peers

from . import mkl
from .applications import GENERAL, SYMMETRIC, application, with_32_bit_indices
from .common import MATRICES, peer, slowdown, unit, vector

_GRIDS = ["7-point", "27-point, 3 unknowns"]
_NAMES = [*_GRIDS, *SYMMETRIC, *GENERAL]


def _matrix(name, entries):
    if name in _GRIDS:
        return with_32_bit_indices(MATRICES[name](entries))
    return application(name, entries)


def _block_call(matrix, x):
    y = np.empty((matrix.shape[0], *x.shape[1:]))
    return functools.partial(matrix.mv if x.ndim == 1 else matrix.mm, x, out=y)


class BlockProducts:
    params = ([2 * 10**4, 6 * 10**6], _NAMES, [3, 8, 24, 40, 64])
    param_names, timeout = ("entries", "matrix", "columns"), 600

    def setup(self, entries, name, columns):
        self.matrix = _matrix(name, entries)
        self.x = vector((self.matrix.shape[1], columns))
        self.plain, self.tuned = (
            _block_call(form, self.x) for form in (self.matrix, self.matrix.optimize())
        )
        self.plain(), self.tuned()  # compiles

    def time_plain(self, *_):
        self.plain()

    def time_optimized(self, *_):
        self.tuned()

    @unit("times the CSR's time")
    def track_optimized_time(self, *_):
        """Target: at most 1.1 when large."""
        return slowdown(self.tuned, self.plain)


class BlocksBesideMkl:
    params, param_names, timeout = BlockProducts.params, BlockProducts.param_names, 600

    def setup(self, entries, name, columns):
        matrix = _matrix(name, entries)
        x = vector((matrix.shape[1], columns))
        self.theirs = [peer(mkl.product, matrix, x, inspect) for inspect in (False, True)]
        self.ours = _block_call(matrix.optimize(), x)

    @unit("times MKL's speed")
    def track_speedup(self, *_):
        """Against the better of plain and inspected MKL. Target: 1.05 when large."""
        return min(slowdown(theirs, self.ours) for theirs in self.theirs)


class TransposedBesidePeers:
    params = ([2 * 10**4, 6 * 10**6], ["7-point", *GENERAL], [1, 8], ["SciPy", "MKL"])
    param_names, timeout = ("entries", "matrix", "columns", "peer"), 600

    def setup(self, entries, name, columns, library):
        matrix = _matrix(name, entries)
        x = vector((matrix.shape[0], columns) if columns > 1 else matrix.shape[0])
        self.ours = functools.partial(matrix.optimize().T.__matmul__, x)
        if library == "MKL":
            self.theirs = peer(mkl.product, matrix, x, False, False, True)
        else:
            self.theirs = peer(peers.scipy_product, matrix.T, x)

    @unit("times the peer's speed")
    def track_speedup(self, *_):
        """Target: 1.2 when large."""
        return slowdown(self.theirs, self.ours)


class SparseProductBesidePeers:
    params = ([2 * 10**4, 2 * 10**6], [*_GRIDS, *SYMMETRIC, "gene counts"], ["SciPy", "MKL"])
    param_names, timeout = ("entries", "matrix", "peer"), 600

    def setup(self, entries, name, library):
        left = _matrix(name, entries)
        right = with_32_bit_indices(left.T.to_csr())
        self.ours = functools.partial(left.__matmul__, right)
        if library == "MKL":
            self.theirs = peer(mkl.sparse_product, left, right)
        else:
            self.theirs = peer(peers.scipy_product, left, right.to_scipy())

    @unit("times the peer's speed")
    def track_speedup(self, *_):
        """Target: 1.2 when large."""
        return slowdown(self.theirs, self.ours, rounds=3)


class SampledProductBesidePytorch:
    params = ([2 * 10**4, 6 * 10**6], ["nearest neighbours", "gene counts"], [8, 64])
    param_names, timeout = ("entries", "matrix", "columns"), 600

    def setup(self, entries, name, columns):
        matrix = application(name, entries).astype("f4")
        P, Q = (vector((extent, columns), "f4") for extent in matrix.shape)
        self.ours = functools.partial(matrix.sampled_mm, P, Q.T)
        self.theirs = peer(_torch_sampled, matrix, P, Q.T)

    @unit("times PyTorch's speed")
    def track_speedup(self, *_):
        return slowdown(self.theirs, self.ours)


def _torch_sampled(matrix, P, Q):
    torch = peers.torch_module()
    operands = matrix.to_torch(), torch.from_numpy(P), torch.from_numpy(Q)
    return functools.partial(torch.sparse.sampled_addmm, *operands, beta=0)
