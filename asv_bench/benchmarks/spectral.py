"""Eigenvalues, singular values, least squares and the exponential, set-up included."""

import functools

import numpy as np
import scipy.sparse
import scipy.sparse.linalg as sla

import jitstride as js
from jitstride._optional import require

from .applications import application
from .common import MATRICES, peer, slowdown, unit, vector


def _graph(entries):
    links = application("nearest neighbours", entries)
    scales = links.sum(1) ** -0.5
    return links * scales * scales.T


def _eigsh(make, k, which):
    def calls(entries):
        options = {"k": k, "which": which, "tol": 1e-9}
        theirs = functools.partial(sla.eigsh, (A := make(entries)).to_scipy(), **options)
        return functools.partial(js.linalg.eigsh, A, **options), theirs

    return calls


def _lobpcg(entries):
    A = application("tetrahedra, heat", entries // 2)
    theirs, start = scipy.sparse.csr_matrix(A.to_scipy()), vector((A.shape[0], 6)) - 1.5
    options = {"tol": 1e-6, "largest": False, "maxiter": 500}

    def with_pyamg():
        M = require("pyamg", "dev").smoothed_aggregation_solver(theirs).aspreconditioner()
        return sla.lobpcg(theirs, start.copy(), M=M, **options)

    return functools.partial(js.linalg.lobpcg, A, start, M="amg", **options), with_pyamg


def _svds(name, k):
    def calls(entries):
        A = application(name, entries)
        k_here = min(k, min(A.shape) // 2)
        theirs = functools.partial(sla.svds, A.to_scipy(), k_here, tol=1e-4, rng=0)
        return functools.partial(js.linalg.svds, A, k_here), theirs

    return calls


def _lsqr(entries):
    A = application("triangles, transport", entries)
    options = {"b": vector(A.shape[0]), "iter_lim": 100, "atol": 0, "btol": 0}
    theirs = functools.partial(sla.lsqr, A.to_scipy(), **options)
    return functools.partial(js.linalg.lsqr, A, **options), theirs


def _expm(t):
    def calls(entries):
        A = MATRICES["7-point constant"](entries)
        v = vector(A.shape[0], np.result_type(t, float))
        theirs = functools.partial(sla.expm_multiply, t * A.to_scipy(), v)
        return functools.partial(js.linalg.expm_multiply, A, v, t=t), theirs

    return calls


JOBS = {
    "eigsh, 1 of a grid": _eigsh(MATRICES["7-point"], 1, "SA"),
    "eigsh, 12 of a graph": _eigsh(_graph, 12, "LA"),
    "lobpcg, 6 modes": _lobpcg,
    "svds, 30 of counts": _svds("gene counts", 30),
    "svds, 5 of counts": _svds("gene counts", 5),
    "svds, 10 of links": _svds("PageRank", 10),
    "lsqr, 100 steps": _lsqr,
    "expm_multiply, decay": _expm(-10.0),
    "expm_multiply, oscillation": _expm(-5j),
}


class Spectral:
    params, param_names, timeout = ([2 * 10**4, 2 * 10**6], list(JOBS)), ("entries", "job"), 900

    def setup(self, entries, job):
        self.ours, self.theirs = JOBS[job](entries)
        self.ours()  # compiles

    def time_call(self, *_):
        self.ours()

    @unit("times SciPy's speed")
    def track_speedup(self, *_):
        """Target when large: 1.2 for `svds` on a graph, 1.8 for `lsqr`, and 2.5 for the rest."""
        return slowdown(peer(lambda: self.theirs), self.ours, rounds=1)
