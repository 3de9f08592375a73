"""Faber's series of the exponential on an ellipse, which on a line is Chebyshev's.

Any ellipse gives a series that converges. One that fits the spectrum gives the shortest, with
terms no larger than their sum.
"""

import cmath
import math
from typing import NamedTuple

import numpy as np

from jitstride._kernels import Array

_PADDING = 0.01  # of the spectrum's extent, at least
_TERMS_PER_ROOT = 6
_LEAST_RADIUS = 0.01  # times the time; a smaller one would only magnify rounding errors


class Ellipse(NamedTuple):
    """The ellipse that is inscribed in a rectangle of the complex plane."""

    left: float
    right: float
    bottom: float
    top: float

    @property
    def centre(self) -> complex:
        return complex(self.left + self.right, self.bottom + self.top) / 2

    def reach(self, t: complex) -> float:
        """Return the greatest real part of `t * z` on it."""
        width, height = self.right - self.left, self.top - self.bottom
        return (t * self.centre).real + math.hypot(t.real * width, t.imag * height) / 2

    def terms(self, t: complex) -> float:
        """Return about the series' length: linear for an oscillation, and a root for a decay."""
        width, height = self.right - self.left, self.top - self.bottom
        turns = abs(t.imag) * width + abs(t.real) * height
        return turns + _TERMS_PER_ROOT * math.sqrt(abs(t) * (width + height))

    def including(self, point: float) -> "Ellipse":
        """Return the ellipse, widened along the real axis to reach a point."""
        return self._replace(left=min(self.left, point), right=max(self.right, point))


def spread(numbers: Array) -> float:
    """Return the greatest less the least of a few real numbers."""
    return float(numbers.item(numbers.argmax()) - numbers.item(numbers.argmin()))


def fitted_ellipse(hessenberg: Array, t: complex, is_real: bool) -> Ellipse:
    """Return an ellipse about Arnoldi's Ritz values, padded by the residuals of the outermost.

    The side where the exponential is greatest is not padded: going too far there costs accuracy,
    and falling short only more terms.
    """
    values, vectors = np.linalg.eig(hessenberg[:-1])
    residuals, edges = abs(hessenberg[-1] @ vectors), []
    extent = math.hypot(spread(values.real), spread(values.imag))
    for parts, growth in (values.real, t.real), (values.imag, -t.imag):
        share = spread(parts) / extent if extent else 0.0
        for side, end in (-1, parts.argmin()), (1, parts.argmax()):
            padding = share * max(residuals[end], _PADDING * extent) * (side * growth <= 0)
            edges.append(float(parts[end] + side * padding))
    if is_real:
        edges[2:] = -max(map(abs, edges[2:])), max(map(abs, edges[2:]))
    return Ellipse(*edges)


class Series(NamedTuple):
    """`exp(t A) = sum(factors[k] * F[k])`, where `F[k + 1] = Z F[k] - ratio * F[k - 1]`.

    Z is `(A - centre) / radius`, `F[0]` the identity, and `F[2]` takes twice the ratio.
    """

    centre: complex
    radius: float
    ratio: float
    factors: Array


def series_for(ellipse: Ellipse, t: complex) -> Series:
    """Return the series of `exp(t z)` on an ellipse.

    Its coefficients are Bessel functions, which Miller's backward recurrence computes.
    """
    a, b = (ellipse.right - ellipse.left) / 2, (ellipse.top - ellipse.bottom) / 2
    radius = max((a + b) / 2, _LEAST_RADIUS / abs(t))
    ratio, tau = (a - b) / (2 * radius), t * radius
    quotients, quotient = np.ones(int(min(3 * abs(tau), 3 * ellipse.terms(t))) + 80, complex), 0j
    for k in range(quotients.size - 1, 0, -1):
        quotients[k] = quotient = tau / (k + tau * ratio * quotient or 1e-300)
    # They are scaled by their sum at the point of the ellipse where the exponential is greatest.
    point = cmath.exp(-1j * cmath.phase(tau + tau.conjugate() * ratio))
    with np.errstate(all="ignore"):
        factors, powers = quotients.cumprod(), np.arange(1, quotients.size)
        total = 1 + (factors[1:] * (point**powers + (ratio / point) ** powers)).sum()
        factors *= np.exp(t * ellipse.centre + tau * (point + ratio / point)) / total
    return Series(ellipse.centre, radius, ratio, factors)
