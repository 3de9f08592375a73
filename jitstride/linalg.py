"""Vector operations, iterative solvers and multigrid, on the same threads as the products."""

from jitstride._multigrid.api import amg
from jitstride._solvers.bicgstab import bicgstab
from jitstride._solvers.cg import cg
from jitstride._solvers.gmres import gmres
from jitstride._solvers.minres import minres
from jitstride._solvers.vectors import axpby, dot, norm

__all__ = ["amg", "axpby", "bicgstab", "cg", "dot", "gmres", "minres", "norm"]
