"""Whether a Krylov method has missed an eigenvalue: a copy of a repeated one, or a near neighbour.

A Krylov space holds only one direction of each eigenspace for each start vector. So plain Lanczos
runs from a new, random start, orthogonal to what was found. At a point t beyond its Ritz values,
Christoffel's function `1 / sum(p[j](t) ** 2)`, over the orthonormal Lanczos polynomials p[j],
bounds the share of that start which lies at t or beyond. A missed vector would have about 1 / n.
"""

from typing import NamedTuple

import numpy as np

from jitstride._kernels import Array, vector
from jitstride._operators.operator import Operator
from jitstride._solvers.common.noise import Noise
from jitstride._solvers.krylov.basis import Basis

_ABSENT_BELOW = 1e-12  # over n; a random start has so little of a vector once in a million times
_TOWARDS_THE_COPY = 0.9  # of the way from the last value; a wider gap takes fewer steps to clear


class Threshold(NamedTuple):
    """Stands for the eigenvalues with `side * value > point`."""

    side: int  # 1 for the top of the spectrum, and -1 for the bottom
    point: float


def thresholds(
    values: Array, margins: Array, which: str, starts: int, covers_neighbours: bool
) -> list[Threshold]:
    """Return the points beyond which a missed eigenvalue would displace one that was found.

    Args:
        values: Those that were found, the most wanted first.
        margins: How far each may be from a value that counts as the same.
        which: The wanted end or ends, as in `Goal`.
        starts: The number of start vectors. Of a value with fewer copies, all have been found.
        covers_neighbours: Whether distinct values may have been missed too, and not just copies.
    """
    copies = (abs(values[:, None] - values) <= np.maximum(margins[:, None], margins)).sum(1)
    found = []
    for side in {"LA": [1], "SA": [-1]}.get(which, [1, -1]):
        own = slice(side < 0, None, 2) if which == "BE" else slice(None)
        if not (signed := side * values[own]).size:
            continue
        last = abs(values[-1]) if which == "LM" else signed[-1]
        may_repeat = signed[(signed > last + margins[own]) & (copies[own] >= starts)]
        if covers_neighbours:
            found.append(Threshold(side, last + margins[own][-1]))
        elif may_repeat.size:
            found.append(Threshold(side, last + _TOWARDS_THE_COPY * (may_repeat.min() - last)))
    return found


def passed_thresholds(
    operator: Operator,
    basis: Basis,
    locked: int,
    tests: list[Threshold],
    noise: Noise,
    most_steps: int,
) -> list[Threshold] | None:
    """Return the thresholds that an eigenvalue passes, or None if the steps did not settle that.

    The search stays orthogonal to the first `locked` vectors of the basis, and uses the next three.
    """
    space, (now, new, old) = basis.space, basis.rows(locked, 3)
    noise.fill(now)
    if not basis.normalise(now, locked):
        return []
    enough = sum(space.partition.gather(space.size)) / _ABSENT_BELOW
    # At each point that is still in doubt: the last two polynomials, and the sum of all squares.
    states, beta = dict.fromkeys(tests, (0.0, 1.0, 1.0)), 0.0
    for _ in range(most_steps):
        operator.apply(now, new, 1.0, 0.0)
        alpha = basis.dot(now, new).real
        space.run(vector.three_terms, (1.0, -alpha, -beta), (new, now, old if beta else now), new)
        following = {
            (side, point): float(point - side * alpha) * latest - beta * before
            for (side, point), (before, latest, _) in states.items()
        }
        if passed := [test for test in states if following[test] <= 0]:
            return passed  # a change of sign: a Ritz value has crossed the point
        if not (beta := basis.normalise(new, locked)):
            return []
        for test, (_, latest, squares) in [*states.items()]:
            value = min(float(following[test]) / beta, 1e100)
            states[test] = latest, value, squares + value * value
            if states[test][2] >= enough:
                del states[test]
        if not states:
            return []
        old, now, new = now, new, old
    return None
