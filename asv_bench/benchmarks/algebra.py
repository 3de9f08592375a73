"""Selection, construction, element-wise algebra and reductions, each beside SciPy's."""

import functools
import tracemalloc

import numpy as np
import scipy.sparse
import scipy.sparse.linalg

import jitstride as js

from .common import ENTRIES, MATRICES, _Call, unit

# One line of code serves both libraries. `xp` is the module, and `p` a permutation.
OPERATIONS = {
    "A[rows]": lambda A, B, xp, p: A[p[::2]],
    "A[:, :5]": lambda A, B, xp, p: A[:, :5],
    "A[:, cols]": lambda A, B, xp, p: A[:, p[::2]],
    "A[:, mask]": lambda A, B, xp, p: A[:, p % 10 > 0],
    "A[p][:, p]": lambda A, B, xp, p: A[p][:, p],
    "transpose": lambda A, B, xp, p: A.T.tocsr(),
    "to COO": lambda A, B, xp, p: A.tocoo(),
    "A + A.T": lambda A, B, xp, p: A + A.T,
    "A + A": lambda A, B, xp, p: A + A,
    "scale rows": lambda A, B, xp, p: A * p[:, None],
    "D @ A": lambda A, B, xp, p: xp.diags_array(p + 1.0, format="csr") @ A,
    "A ** 2": lambda A, B, xp, p: A**2,
    "A.multiply(B)": lambda A, B, xp, p: A.multiply(B),
    "A > 0.7": lambda A, B, xp, p: A > 0.7,
    "diagonal": lambda A, B, xp, p: A.diagonal(),
    "sum(1)": lambda A, B, xp, p: A.sum(1),
    "mean(0)": lambda A, B, xp, p: A.mean(0),
    "max(1)": lambda A, B, xp, p: A.max(1),
    "argmax(1)": lambda A, B, xp, p: A.argmax(1),
    "A.maximum(B)": lambda A, B, xp, p: A.maximum(B),
    "nonzero": lambda A, B, xp, p: A.nonzero(),
    "tocsc": lambda A, B, xp, p: A.tocsc(),
    "block_diag": lambda A, B, xp, p: xp.block_diag([A, B], format="csr"),
    "kronsum": lambda A, B, xp, p: xp.kronsum(A, xp.eye_array(2), format="csr"),
    "norm": lambda A, B, xp, p: getattr(xp, "linalg", xp).norm(A, axis=1),
    "triu": lambda A, B, xp, p: xp.triu(A, 1, format="csr"),
    "kron": lambda A, B, xp, p: xp.kron(A, xp.eye_array(2), format="csr"),
    "diags_array": lambda A, B, xp, p: xp.diags_array(p, format="csr", dtype=float),
    "vstack": lambda A, B, xp, p: xp.vstack([A, B], format="csr"),
    "block_array": lambda A, B, xp, p: xp.block_array([[A, B], [B, None]], format="csr"),
}


class Algebra(_Call):
    params = (ENTRIES, ["7-point", "graph with hubs"], list(OPERATIONS), ["jitstride", "SciPy"])
    param_names = ("entries", "pattern", "operation", "library")

    def prepare(self, entries, pattern, operation, library):
        A = MATRICES[pattern](entries)
        self.lines = A.shape[0]
        order = np.random.default_rng(0).permutation(self.lines)
        operands = A, A[order], js.sparse
        if library == "SciPy":
            operands = A.to_scipy(), A[order].to_scipy(), scipy.sparse
        return functools.partial(OPERATIONS[operation], *operands, order)

    @unit("words a row")
    def track_memory_beyond_the_result(self, *_):
        """Target: a few, except where an operand must first be transposed or selected."""
        tracemalloc.start()
        try:
            result = self.call()  # noqa: F841 (it must count as held)
            held, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
        return (peak - held) / 8 / self.lines
