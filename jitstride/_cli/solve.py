"""`jitstride solve`: read a system, choose a method, solve, and say how it went."""

import argparse
import time
from pathlib import Path
from typing import Any

import numpy as np

import jitstride as js
from jitstride._cli import columns, convergence, report
from jitstride._entries import values
from jitstride._entries.symmetry import Symmetry
from jitstride._kernels import Array
from jitstride._solvers.system import NOT_FINITE

METHODS = ("cg", "minres", "gmres", "bicgstab")
PRECONDITIONERS = ("none", "jacobi", "amg")


def _square_matrix(path: Path) -> js.CSRTensor:
    matrix = js.load(path)
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"{path} has shape {tuple(matrix.shape)}, expected a square matrix")
    matrix = matrix.to_sparse_csr() if isinstance(matrix, js.Tensor) else matrix
    return matrix if matrix.dtype.char in "fdFD" else matrix.astype(np.float64)


def _suitable_method(A: js.CSRTensor, diagonal: Array) -> str:
    # A sample will do, since success is judged by the true residual.
    if not Symmetry(A._entries, allows_rounding=True).is_likely():
        return "gmres"
    return "cg" if values.apply(np.greater, diagonal.real, 0).all() else "minres"


def _failure(info: int, where: str) -> ValueError:
    if info == NOT_FINITE:
        cause = "it met NaN or infinity"
    elif info < 0:
        cause = "the method broke down"
    else:
        cause = "the steps ran out, or the residual stopped falling"
    return ValueError(
        f"no convergence{where}, so no solution is saved: {cause} (info {info}); "
        "try another --method or --preconditioner, or a larger --rtol"
    )


def _solve_column(
    A: js.CSRTensor, b: Array, method: str, M: Any, options: argparse.Namespace
) -> tuple[Array, int, convergence.History]:
    start, b_norm = time.perf_counter(), float(js.linalg.norm(b))
    with report.progress() as show:
        show("starting; kernels compile at their first use")
        history = convergence.History(b_norm, show)
        x, info = getattr(js.linalg, method)(
            A, b, rtol=options.rtol, maxiter=options.maxiter, M=M, residuals=history
        )
    seconds = report.duration(time.perf_counter() - start)
    residual = js.linalg.norm(js.linalg.axpby(1, b, -1, A @ x)) / (b_norm or 1)
    print(
        f"{'stopped after' if info else 'converged in'} {history.steps:,} step(s) and {seconds}: "
        f"relative residual {residual:.2e}",
        flush=True,
    )
    return x, info, history


def run(options: argparse.Namespace) -> None:
    """Solve for each right-hand side in turn, and raise a ValueError at the first that fails."""
    with report.progress() as show:
        show(f"reading {options.matrix}")
        A = _square_matrix(options.matrix)
        rows, diagonal = A.shape[0], A.diagonal()
        B = columns.read(options.rhs, rows) if options.rhs else js.ones(rows, 1).numpy()
    method = options.method or _suitable_method(A, diagonal)
    name = options.preconditioner or ("jacobi" if diagonal.all() else "none")
    title = f"{method} with {'no preconditioner' if name == 'none' else name}"
    print(f"{options.matrix}: {rows:,} rows, {A.nnz:,} entries, {A.dtype}; {title}", flush=True)
    M = None if name == "none" else name
    if name == "amg":
        with report.progress() as show:
            show("building the levels; kernels compile at their first use")
            start, M = time.perf_counter(), js.linalg.amg(A)
        print(f"{M}\nset up in {report.duration(time.perf_counter() - start)}", flush=True)

    solutions, histories = [], []
    for b in B.T:
        x, info, history = _solve_column(A, b, method, M, options)
        solutions.append(x)
        histories.append(history)
        if info:
            break
    if options.out and not info:
        columns.write(options.out, js.stack(solutions, 1).numpy())
    if options.plot:
        convergence.chart(histories, options.rtol, f"{options.matrix.name}: {title}", options.plot)
    if info:
        raise _failure(info, f" for column {len(solutions)}" if B.shape[1] > 1 else "")
