"""The public solvers. Each names its method, and leaves the rest to the driver."""

from collections.abc import Callable
from typing import Any, Literal

from numpy.typing import ArrayLike

from jitstride._kernels import Array
from jitstride._operator import Use
from jitstride._solvers.bicgstab import stabilized_bicg
from jitstride._solvers.cg import conjugate_gradients
from jitstride._solvers.driver import solve
from jitstride._solvers.gmres import generalized_minimal_residual
from jitstride._solvers.minres import check_hermitian, minimal_residual
from jitstride._solvers.settings import Settings
from jitstride._solvers.system import Needs, System

_ONE_HERMITIAN_PRODUCT = Use(products=1, is_hermitian=True)
_DEFAULT_RESTART = 20


def cg(
    A: object,
    b: ArrayLike,
    x0: ArrayLike | Literal["Mb"] | None = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: object = None,
    callback: Callable[[Array], object] | None = None,
    residuals: list[float] | None = None,
) -> tuple[Array, int]:
    """Solve `A x = b` for a Hermitian positive definite `A` by conjugate gradients.

    Args:
        A: Any of our matrices, SciPy's, a dense array, or an object with `shape` and `matvec`.
        b: The right-hand side, of shape (n,) or (n, 1).
        x0: Where to start; by default 0. "Mb" starts from the preconditioned `b`.
        rtol: The goal is `norm(b - A @ x) <= max(rtol * norm(b), atol)`.
        atol: See `rtol`.
        maxiter: The most iterations; by default 10 n.
        M: An approximate inverse of `A`: "jacobi", "amg", the result of `amg`, a matrix of those
            kinds, a function of the residual, or an object with `solve`, such as SciPy's `spilu`.
        callback: Is called with x after each iteration.
        residuals: A list, to which each step appends the norm of its residual.

    Returns:
        `(x, info)`. `info` is 0 only if this x meets the goal. It is the number of iterations if
        they ran out or rounding stopped progress, -10 or -11 for a breakdown, and -12 for NaN or
        infinity; x is then no worse than `x0`.

    Raises:
        ValueError: A shape or a limit is wrong, or a named `M` meets a zero on the diagonal.

    >>> x, info = js.linalg.cg(js.CSRTensor.from_dense([[4, 1], [1, 3]]), [5, 4], M="jacobi")
    >>> x.round(6), info
    (array([1., 1.]), 0)
    """
    settings = Settings(rtol, atol, maxiter, callback, residuals)
    needs = Needs(_ONE_HERMITIAN_PRODUCT, minimises_energy=True)
    return solve(conjugate_gradients, System(A, b, x0, M, settings, needs))


def bicgstab(
    A: object,
    b: ArrayLike,
    x0: ArrayLike | Literal["Mb"] | None = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: object = None,
    callback: Callable[[Array], object] | None = None,
    residuals: list[float] | None = None,
) -> tuple[Array, int]:
    """Solve `A x = b` for a general square `A` by BiCGSTAB, which restarts after a breakdown.

    The arguments, the result and the errors are those of `cg`.

    >>> x, info = js.linalg.bicgstab(js.CSRTensor.from_dense([[4, 1], [0, 3]]), [5, 3])
    >>> x.round(6), info
    (array([1., 1.]), 0)
    """
    settings = Settings(rtol, atol, maxiter, callback, residuals)
    return solve(stabilized_bicg, System(A, b, x0, M, settings, Needs(Use(products=2))))


def gmres(
    A: object,
    b: ArrayLike,
    x0: ArrayLike | Literal["Mb"] | None = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    restart: int | None = None,
    maxiter: int | None = None,
    M: object = None,
    callback: Callable[[Any], object] | None = None,
    callback_type: Literal["x", "pr_norm", "legacy"] | None = None,
    residuals: list[float] | None = None,
) -> tuple[Array, int]:
    """Solve `A x = b` for a general square `A` by restarted GMRES, whose residual never grows.

    The other arguments, the result and the errors are those of `cg`.

    Args:
        restart: The steps in a cycle; by default 20. Each keeps one vector, or two with `M`.
        maxiter: The most cycles; by default 10 n. A positive `info` counts cycles too.
        M: As for `cg`, but it may change from step to step, as an inner solver does.
        callback_type: With "x", `callback` gets x after each cycle. With "pr_norm", it gets
            `norm(r) / norm(b)` after each step. So it does with "legacy", the default, for which
            a callback also makes `maxiter` count steps.

    >>> x, info = js.linalg.gmres(js.CSRTensor.from_dense([[0, 1], [2, 3]]), [1, 5])
    >>> x.round(6), info
    (array([1., 1.]), 0)
    """
    kind = "legacy" if callback_type is None else callback_type
    restart = _DEFAULT_RESTART if restart is None else restart
    settings = Settings(rtol, atol, maxiter, callback, residuals, kind, restart)
    return solve(generalized_minimal_residual, System(A, b, x0, M, settings))


def minres(
    A: object,
    b: ArrayLike,
    x0: ArrayLike | Literal["Mb"] | None = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    shift: float = 0.0,
    maxiter: int | None = None,
    M: object = None,
    callback: Callable[[Array], object] | None = None,
    show: bool = False,
    check: bool = False,
    residuals: list[float] | None = None,
) -> tuple[Array, int]:
    """Solve `(A - shift I) x = b` for a Hermitian `A`, which may be indefinite, by MINRES.

    The other arguments and the result are those of `cg`. So is the goal, which is stricter than
    that of SciPy's `minres`.

    Args:
        shift: A real number. "jacobi" and "amg" are built from `A` without it.
        maxiter: The most iterations; by default 5 n.
        M: As for `cg`; it must be positive definite. "jacobi" takes the diagonal's absolute values.
        show: Whether to print how the solve ended.
        check: Whether to test first, with four products, that `A` and `M` are Hermitian.

    Raises:
        ValueError: As for `cg`; or `check` fails, or `M` turns out not to be positive definite.

    >>> x, info = js.linalg.minres(js.CSRTensor.from_dense([[2, 1], [1, 0]]), [3, 1])
    >>> x.round(6), info
    (array([1., 1.]), 0)
    """
    settings = Settings(rtol, atol, maxiter, callback, residuals, shift=shift, check=bool(check))
    needs = Needs(_ONE_HERMITIAN_PRODUCT, iterations=5, definite_preconditioner=True)
    system = System(A, b, x0, M, settings, needs)
    if check:
        check_hermitian(system)
    x, info = solve(minimal_residual, system)
    if show:
        outcome = f"missed (info {info})" if info else "reached"
        print(f"minres {outcome} a residual of {system.tolerance:.3g} in {system.steps} steps")
    return x, info
