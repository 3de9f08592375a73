"""Whether a Krylov method has missed a copy of a repeated eigenvalue.

A Krylov space holds only one direction of each eigenspace for each start vector. So plain Lanczos
runs from a new, random start, orthogonal to what was found. At any point beyond its Ritz values,
Christoffel's function bounds the share of that start which lies there or further out. A missed
vector would have a share of about 1 / n.
"""

from typing import NamedTuple

import numpy as np

from jitstride._kernels import Array, vector
from jitstride._operator import Operator
from jitstride._solvers.band import BandArnoldi
from jitstride._solvers.noise import Noise

_ABSENT_BELOW = 1e-12  # over n; a random start has so little of a vector once in a million times


class Threshold(NamedTuple):
    """Stands for the eigenvalues with `side * value > point`."""

    side: int
    point: float


def thresholds(values: Array, margins: Array, which: str, starts: int) -> list[Threshold]:
    """Return where another copy would displace a value. These come with the most wanted first."""
    copies = (abs(values[:, None] - values) <= np.maximum(margins[:, None], margins)).sum(1)
    found = []
    for side in {"LA": [1], "SA": [-1]}.get(which, [1, -1]):
        own = slice(side < 0, None, 2) if which == "BE" else slice(None)
        if not (signed := side * values[own]).size:
            continue
        last = abs(values[-1]) if which == "LM" else signed[-1]
        ahead = signed[(signed > last + margins[own]) & (copies[own] >= starts)]
        if ahead.size:
            found.append(Threshold(side, last + 0.9 * (ahead.min() - last)))
    return found


def finds_value_beyond(
    operator: Operator, arnoldi: BandArnoldi, tests: list[Threshold], noise: Noise, most_steps: int
) -> list[Threshold]:
    """Return thresholds that a value beside the locked ones passes, or that stay unsettled."""
    basis, space, locked = arnoldi.basis, arnoldi.space, arnoldi.steps
    now, new, old = basis.rows(locked, 3)
    noise.fill(now)
    if not basis.normalise(now, locked):
        return []
    sides, points = np.array(tests).T
    before, latest, totals, beta = 0 * points, 1 + 0 * points, 1 + 0 * points, 0.0
    for _ in range(most_steps):
        operator.apply(now, new, 1.0, 0.0)
        alpha = basis.dot(now, new).real
        space.run(vector.add_two, -alpha, now, -beta, old if beta else now, new, new)
        is_open = totals * _ABSENT_BELOW < arnoldi.dimension
        before, latest = (
            latest,
            np.where(is_open, (points - sides * alpha) * latest - beta * before, 1),
        )
        if (latest <= 0).any():
            return [test for test, value in zip(tests, latest, strict=True) if value <= 0]
        if not (beta := basis.normalise(new, locked)):
            return []
        with np.errstate(over="ignore"):
            latest = np.minimum(latest / beta, 1e100)
        if ((totals := totals + latest * latest) * _ABSENT_BELOW >= arnoldi.dimension).all():
            return []
        old, now, new = now, new, old
    return tests
