"""The error of a method that has no `info` to return."""

from typing import Any

from jitstride._kernels import Array


class ConvergenceError(RuntimeError):
    """Raised by `eigsh`, `lobpcg` and `svds` in place of an answer that misses its goal.

    It carries the best so far: `values` and `vectors` as they would have been returned, and the
    norm of each one's residual in `residuals`. For `svds`, `vectors` is `(u, vh)`.
    """

    __module__ = "jitstride.linalg"

    def __init__(self, message: str, values: Array, vectors: Any, residuals: Array) -> None:
        super().__init__(message)
        self.values, self.vectors, self.residuals = values, vectors, residuals

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.values, self.vectors, self.residuals)


def rounding_floor(eps: float, products: int) -> float:
    """Return what may be left of a residual, over the matrix's norm, however small the goal.

    A matrix passes as Hermitian to `eps ** 0.75`, and each restart adds its rounding errors.
    """
    return 4 * eps**0.75 + 8 * eps * products**0.5


def failure(name: str, cause: str, residuals: Array, is_accurate: Array) -> str:
    """Return the message for residuals, some of which may have missed their goals."""
    missed = residuals[~is_accurate]
    if not missed.size:
        return f"{name} {cause} before it could rule out values that it has missed"
    return (
        f"{name} {cause}: {missed.size} of {residuals.size} residuals miss their goal, "
        f"the worst being {missed.max():.3g}"
    )
