"""Vector operations, solvers, eigenvalues and time evolution, on the threads of the products."""

from jitstride._multigrid.api import amg
from jitstride._solvers.bicgstab import bicgstab
from jitstride._solvers.cg import cg
from jitstride._solvers.convergence import ConvergenceError
from jitstride._solvers.eigsh import eigsh
from jitstride._solvers.expm import expm_multiply
from jitstride._solvers.gmres import gmres
from jitstride._solvers.lobpcg import lobpcg
from jitstride._solvers.lsqr import lsqr
from jitstride._solvers.minres import minres
from jitstride._solvers.svds import svds
from jitstride._solvers.vectors import axpby, dot, norm

__all__ = [
    "ConvergenceError",
    "amg",
    "axpby",
    "bicgstab",
    "cg",
    "dot",
    "eigsh",
    "expm_multiply",
    "gmres",
    "lobpcg",
    "lsqr",
    "minres",
    "norm",
    "svds",
]
