"""Conjugate gradients: Hestenes and Stiefel, J. Res. Natl. Bur. Stand. 49 (1952) 409-436."""

import math
from collections.abc import Iterator

from jitstride._kernels import Array, vector
from jitstride._solvers.system import RHO_BREAKDOWN, STEP_BREAKDOWN, System, usable


def conjugate_gradients(system: System, r: Array, unit: float) -> Iterator[float]:
    """Improve `system.x`, whose residual is `unit * r`, and yield each step's residual norm."""
    space, x, M = system.space, system.x, system.preconditioner
    p, q = space.empty(), space.empty()
    z = q if M else r  # q is free by the time that z is needed
    rho = space.apply_dot(M, r, z) if M else space.dot(r, r)
    space.run(vector.scale_and_add, 1.0, z, 0.0, p)
    while True:
        M = system.preconditioner  # like the matrix, it may change between steps
        curvature = space.apply_dot(system.matrix, p, q)
        step = usable(rho, RHO_BREAKDOWN) / usable(curvature, STEP_BREAKDOWN)
        squares = space.reduce(vector.step_residual, usable(step, STEP_BREAKDOWN), q, r)
        norm, previous = unit * math.sqrt(squares.real), rho
        rho = space.apply_dot(M, r, z) if M and norm > system.aim else squares
        space.run(vector.step_and_turn, step * unit, rho / previous, z, p, x)
        yield norm
