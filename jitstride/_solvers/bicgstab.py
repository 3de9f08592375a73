"""BiCGSTAB: van der Vorst, SIAM J. Sci. Stat. Comput. 13 (1992) 631-644."""

import math
from collections.abc import Iterator

import numpy as np

from jitstride._kernels import Array, vector
from jitstride._solvers.system import RHO_BREAKDOWN, STEP_BREAKDOWN, Breakdown, System, usable


def stabilized_bicg(system: System, r: Array, unit: float) -> Iterator[float]:
    """Improve `system.x`, whose residual is `unit * r`, and yield each step's residual norm."""
    space, x, M = system.space, system.x, system.preconditioner
    shadow, p, v, t = space.copy(r), space.copy(r), space.empty(), space.empty()
    p_hat, s_hat = (space.empty(), space.empty()) if M else (p, r)
    rho = space.dot(shadow, r)
    noise = float(np.finfo(space.dtype).eps) ** 2 * math.sqrt(rho.real)
    while True:
        if M := system.preconditioner:  # like the matrix, it may change between steps
            M.apply(p, p_hat, 1.0, 0.0)
        system.matrix.apply(p_hat, v, 1.0, 0.0)
        step = usable(rho, RHO_BREAKDOWN) / usable(space.dot(shadow, v), STEP_BREAKDOWN)
        squares = space.reduce(vector.step_residual, usable(step, STEP_BREAKDOWN), v, r)
        if (norm := unit * math.sqrt(squares.real)) <= system.aim:
            space.run(vector.scale_and_add, step * unit, p_hat, space.scalar(1), x)
            yield norm
            return
        if M:
            M.apply(r, s_hat, 1.0, 0.0)
        system.matrix.apply(s_hat, t, 1.0, 0.0)
        omega = usable(space.dot(t, r) / usable(space.dot(t, t), STEP_BREAKDOWN), STEP_BREAKDOWN)
        space.run(vector.add_two, step * unit, p_hat, omega * unit, s_hat, x, x)
        norm = math.sqrt(space.reduce(vector.step_residual, omega, t, r).real)
        yield unit * norm
        previous, rho = rho, space.dot(shadow, r)
        if abs(rho) <= noise * norm:  # the residual has become orthogonal to its shadow
            raise Breakdown(RHO_BREAKDOWN)
        beta = rho / previous * (step / omega)
        space.run(vector.add_two, beta, p, -beta * omega, v, r, p)
