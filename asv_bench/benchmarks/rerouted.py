"""Programs written for SciPy, as they are and inside `js.accelerate()`."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import scipy.sparse as sp
import scipy.sparse.linalg as sla

import jitstride as js

from . import applications
from .common import MATRICES, slowdown, triplets, unit, vector


def _assembling(entries):
    rows, cols, values, shape = triplets("by element", entries)
    free = np.flatnonzero(np.arange(shape[0]) % 9)
    return lambda: sp.csr_array((values, (rows, cols)), shape)[free][:, free].tocsc()


def _least_squares(entries):
    X = applications.gene_counts(entries).to_scipy().astype(float)
    return lambda: sla.lsqr(X, vector(X.shape[0]), iter_lim=20)


def _blocks(entries):
    X = MATRICES["uniform graph"](entries).to_scipy()
    block = vector((X.shape[0], 12))
    return lambda: X.T @ (X @ block)


def _solving(entries):
    K = applications.quadratic_heat(entries // 6).to_scipy()
    return lambda: sla.spsolve(K, vector(K.shape[0]))


def _shifted_modes(entries):
    K = applications.heat(entries // 24).to_scipy()
    return lambda: sla.eigsh(K, 6, sigma=0, v0=vector(K.shape[0]))


_PROGRAMS = {
    "assemble and condense": _assembling,
    "lsqr": _least_squares,
    "block products": _blocks,
    "spsolve": _solving,
    "eigsh with sigma": _shifted_modes,
}


class Rerouted:
    params = ([30_000, 6 * 10**6], list(_PROGRAMS))
    param_names = ("entries", "program")
    timeout = 600

    def setup(self, entries, name):
        self.program = _PROGRAMS[name](entries)
        self.time_rerouted()

    def time_rerouted(self, *_):
        with js.accelerate():
            self.program()

    @unit("times SciPy's speed")
    def track_speedup(self, *_):
        """Target: 0.9 at any size."""
        return slowdown(self.program, self.time_rerouted, rounds=3)


class RunCommand:
    """Whole processes, on a script whose matrices are too small to reroute."""

    params = (["scipy.sparse", "scipy.sparse.linalg"],)
    param_names = ("imported",)

    @unit("times python's time")
    def track_slowdown(self, imported):
        with tempfile.TemporaryDirectory() as folder:
            script = Path(folder, "small.py")
            script.write_text(f"import {imported}\nA = scipy.sparse.eye_array(9).tocsr()\nA @ A")
            return slowdown(
                lambda: subprocess.check_call([sys.executable, "-m", "jitstride", "run", script]),
                lambda: subprocess.check_call([sys.executable, script]),
            )
