"""Comparisons as NumPy makes them: complex numbers by real and then imaginary part; NaN
unordered."""

from typing import Any

from jitstride._runtime.jit import inline


@inline
def is_less(a: Any, b: Any) -> bool:
    """Return `a < b`."""
    has_no_nan = (a.imag == a.imag) & (b.imag == b.imag)
    return ((a.real < b.real) & has_no_nan) | ((a.real == b.real) & (a.imag < b.imag))


@inline
def larger(a: Any, b: Any) -> Any:
    """Return the maximum, or NaN if either is."""
    return b if is_less(a, b) | (b != b) else a


@inline
def smaller(a: Any, b: Any) -> Any:
    """Return the minimum, or NaN if either is."""
    return b if is_less(b, a) | (b != b) else a


@inline
def magnitude(a: Any) -> Any:
    """Return the larger of the parts' absolute values, which is cheaper than a complex `abs`."""
    return max(abs(a.real), abs(a.imag))
