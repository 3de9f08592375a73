"""Vector operations and iterative solvers that run on the same threads as the products."""

from jitstride._solvers.api import bicgstab, cg
from jitstride._solvers.vectors import axpby, dot, norm

__all__ = ["axpby", "bicgstab", "cg", "dot", "norm"]
