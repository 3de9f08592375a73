"""Vector operations, solvers, eigenvalues and time evolution, on the threads of the products."""

from jitstride._direct.api import cholesky, factorized, splu, spsolve
from jitstride._direct.classes import LU, Cholesky, SlogdetResult  # noqa: F401 (for pickles)
from jitstride._multigrid.api import amg
from jitstride._solvers.common.convergence import ConvergenceError
from jitstride._solvers.common.vectors import axpby, dot, norm
from jitstride._solvers.eigen.eigsh import eigsh
from jitstride._solvers.eigen.lobpcg import lobpcg
from jitstride._solvers.eigen.svds import svds
from jitstride._solvers.exponential.expm import expm_multiply
from jitstride._solvers.linear.bicgstab import bicgstab
from jitstride._solvers.linear.cg import cg
from jitstride._solvers.linear.gmres import gmres
from jitstride._solvers.linear.lsqr import lsqr
from jitstride._solvers.linear.minres import minres

__all__ = [
    "LU",
    "Cholesky",
    "ConvergenceError",
    "amg",
    "axpby",
    "bicgstab",
    "cg",
    "cholesky",
    "dot",
    "eigsh",
    "expm_multiply",
    "factorized",
    "gmres",
    "lobpcg",
    "lsqr",
    "minres",
    "norm",
    "splu",
    "spsolve",
    "svds",
]
