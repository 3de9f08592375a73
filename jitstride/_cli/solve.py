"""`jitstride solve`: read a system, choose a method, solve, and say how it went."""

import argparse
import time
from pathlib import Path
from typing import Any

import numpy as np

import jitstride as js
from jitstride._cli import columns, convergence, report
from jitstride._cli.direct import Direct
from jitstride._direct.survey import SingularError
from jitstride._entries import values
from jitstride._entries.symmetry import Symmetry
from jitstride._kernels import Array
from jitstride._solvers.common.inputs import checked_number
from jitstride._solvers.common.preconditioners import NAMED_PRECONDITIONERS
from jitstride._solvers.krylov.basis import IndefiniteError
from jitstride._solvers.linear.driver import NOT_FINITE

METHODS = ("direct", "cg", "minres", "gmres", "bicgstab")
PRECONDITIONERS = ("none", *NAMED_PRECONDITIONERS)
_DIRECT = "direct", "none"


def _square_matrix(path: Path) -> js.CSRTensor:
    matrix = js.load(path)
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"{path} has shape {tuple(matrix.shape)}, expected a square matrix")
    A = matrix.to_sparse_csr() if isinstance(matrix, js.Tensor) else matrix.to_csr()
    A = A if A.dtype.char in "fdFD" else A.astype(np.float64)
    if not (is_finite := values.apply(np.isfinite, A.values)).all():
        k = int(is_finite.argmin())
        place = f"({np.searchsorted(A.indptr, k, 'right')}, {A.indices[k] + 1})"
        raise ValueError(f"{path} holds NaN or infinity: the entry {place} is {A.values[k]}")
    return A


def _iterations(A: js.CSRTensor, options: argparse.Namespace) -> list[tuple[str, str]]:
    """Return the pairs of a method and a preconditioner that the options allow, the best first."""
    diagonal, methods = A.diagonal(), ["gmres", "bicgstab"]
    # A sample will do, since success is judged by the true residual.
    if Symmetry(A._entries, allows_rounding=True).is_likely():
        is_positive = values.apply(np.greater, diagonal.real, 0).all()
        methods = ["cg", "minres", *methods] if is_positive else ["minres", "cg", *methods]
    names = ["jacobi", "none"] if diagonal.all() else ["none"]
    names = [options.preconditioner] if options.preconditioner else names
    return [(m, name) for name in names for m in ([options.method] if options.method else methods)]


def _choices(A: js.CSRTensor, direct: Direct, options: argparse.Namespace) -> list[tuple[str, str]]:
    """Add the direct solve: first if it is cheap and no option speaks of steps, or else as a
    rescue."""
    if options.method == "direct":
        if options.preconditioner or options.maxiter is not None:
            raise ValueError("--method direct takes neither --preconditioner nor --maxiter")
        return [_DIRECT]
    choices = _iterations(A, options)
    if not (options.method or options.preconditioner):
        is_first = options.maxiter is None and not options.plot and direct.is_cheap()
        choices.insert(0 if is_first else 2, _DIRECT)
    return choices


def _title(method: str, name: str) -> str:
    if method == "direct":
        return "a direct solve"
    return f"{method} with {'no preconditioner' if name == 'none' else name}"


def _failure(info: int, where: str, options: argparse.Namespace) -> ValueError:
    if info == NOT_FINITE:
        cause = "it met NaN or infinity"
    elif info < 0:
        cause = "the method broke down"
    else:
        cause = "the steps ran out, or the residual stopped falling"
    choices = "--method or --preconditioner" if options.method else "--preconditioner"
    return ValueError(
        f"no convergence{where}, so no solution is saved: {cause} (info {info}); "
        f"try another {choices}, or a larger --rtol"
    )


def _solve_column(
    A: js.CSRTensor, b: Array, method: str, M: Any, options: argparse.Namespace
) -> tuple[Array, int, convergence.History]:
    start, b_norm = time.perf_counter(), float(js.linalg.norm(b))
    with report.progress() as show:
        history = convergence.History(b_norm, show)
        x, info = getattr(js.linalg, method)(
            A, b, rtol=options.rtol, maxiter=options.maxiter, M=M, residuals=history
        )
    seconds = report.duration(time.perf_counter() - start)
    residual = js.linalg.norm(js.linalg.axpby(1, b, -1, A @ x)) / (b_norm or 1)
    print(
        f"{'stopped after' if info else 'converged in'} {len(history):,} step(s) and {seconds}: "
        f"relative residual {residual:.2e}",
        flush=True,
    )
    return x, info, history


def run(options: argparse.Namespace) -> None:
    """Solve for each right-hand side in turn, and raise a ValueError at the first that fails."""
    checked_number(options.rtol, "rtol")
    with report.progress() as show:
        show(f"reading {options.matrix}")
        A = _square_matrix(options.matrix)
        rows = A.shape[0]
        B = columns.read(options.rhs, rows) if options.rhs else js.ones(rows, 1).numpy()
    choices = _choices(A, direct := Direct(A), options)
    summary = f"{rows:,} rows, {A.nnz:,} entries, {A.dtype}"
    print(f"{options.matrix}: {summary}; {_title(*choices[0])}", flush=True)
    preconditioners: dict[str, Any] = {"none": None} | {n: n for n in NAMED_PRECONDITIONERS}
    if options.preconditioner == "direct":
        preconditioners["direct"] = js.linalg.splu(A)
    if options.preconditioner == "amg":
        with report.progress() as show:
            show("building the levels")
            start = time.perf_counter()
            preconditioners["amg"] = M = js.linalg.amg(A)
        print(f"{M}\nset up in {report.duration(time.perf_counter() - start)}", flush=True)

    solutions, histories = [], []
    for b in B.T:
        while True:
            method, name = choices[0]
            try:
                if method == "direct":
                    x, info, history = direct.solve(b)
                else:
                    x, info, history = _solve_column(A, b, method, preconditioners[name], options)
                is_at_limit = options.maxiter is not None and info >= options.maxiter
                if not info or is_at_limit or len(choices) == 1:
                    break
            except (IndefiniteError, SingularError, MemoryError) as error:
                if len(choices) == 1:
                    raise
                if method == "direct":
                    print(error, flush=True)
            del choices[0]
            print(f"trying {_title(*choices[0])}", flush=True)
        solutions.append(x)
        histories.append(history)
        if info:
            break
    if options.out and not info:
        columns.write(options.out, js.stack(solutions, 1).numpy())
    if options.plot:
        title = f"{options.matrix.name}: {_title(*choices[0])}"
        convergence.chart(histories, options.rtol, title, options.plot)
    if info:
        raise _failure(info, f" for column {len(solutions)}" if B.shape[1] > 1 else "", options)
