"""Arguments, exit status and error lines of the command line."""

import argparse
import json
import os
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import NoReturn

import jitstride as js
from jitstride._cli import bench, columns, report, run, scaling, solve
from jitstride._io.files import suffix_of
from jitstride._optional import require
from jitstride._runtime.store import writable_folder

_USAGE_ERROR, _INTERRUPTED = 2, 130


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(_USAGE_ERROR, f"{self.prog}: error: {message} (see --help)\n")


def _add_solve_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("matrix", type=Path, metavar="MATRIX", help="Matrix Market or .npz")
    add(
        "rhs",
        type=Path,
        nargs="?",
        metavar="RHS",
        help="one or more columns, in those formats, .npy or text; default: ones",
    )
    add(
        "--method",
        choices=solve.METHODS,
        help="default: direct if that is cheap; else the first that works, of those that suit A",
    )
    add(
        "--preconditioner",
        choices=solve.PRECONDITIONERS,
        help="default: jacobi, unless the diagonal holds a zero or that fails",
    )
    add(
        "--rtol",
        type=float,
        default=1e-8,
        help="the relative residual at which steps end; default: 1e-8",
    )
    add("--maxiter", type=int, metavar="N", help="the most steps; for gmres, cycles of 20 steps")
    add("--out", type=Path, metavar="FILE", help="save the solution (.mtx, .npy, .txt, .csv)")
    add(
        "--plot", type=Path, metavar="IMAGE", help="save a chart of the residual (.png, .svg, .pdf)"
    )


def _add_run_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [--report] [--min-entries N] (SCRIPT | -m MODULE) [ARGUMENTS ...]"
    add = parser.add_argument
    add("--report", action="store_true", help="say at exit what was rerouted, on standard error")
    add(
        "--min-entries",
        type=int,
        metavar="N",
        help="reroute from this size; default: where it gains",
    )
    add = parser.add_mutually_exclusive_group(required=True).add_argument
    add("script", nargs="?", metavar="SCRIPT", help="a Python program, and then its own arguments")
    add("-m", dest="module", metavar="MODULE", help="run a module, as python -m does")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="jitstride", description=js.__doc__)
    parser.add_argument("--version", action="version", version=f"jitstride {js.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("info", help="print versions, CPU features, threads and the cache folder")
    warmup = commands.add_parser("warmup", help="compile the main kernels into the disk cache")
    warmup.add_argument("--dtypes", nargs="+", default=["float64"], metavar="DTYPE")
    warmup.add_argument("--index-dtypes", nargs="+", default=["int32", "int64"], metavar="DTYPE")
    timing = commands.add_parser("bench", help="time jitstride beside the installed libraries")
    timing.add_argument(
        "files",
        nargs="*",
        type=Path,
        metavar="FILE",
        help="Matrix Market or .npz; default: built-in cases",
    )
    timing.add_argument("--json", action="store_true", help="print JSON instead of a table")
    timing.add_argument(
        "--plot", type=Path, metavar="IMAGE", help="save a chart (.png, .svg, .pdf)"
    )
    timing.add_argument("--threads", type=int, metavar="N", help="threads for every library")
    timing.add_argument(
        "--quick", action="store_true", help="use small built-in cases, and few rounds"
    )
    timing.add_argument(
        "--scaling", action="store_true", help="time jitstride alone, on 1, 2, 4, ... threads"
    )
    _add_run_arguments(commands.add_parser("run", help="run a program, with SciPy on our kernels"))
    _add_solve_arguments(commands.add_parser("solve", help="solve A x = b from files"))
    return parser


def _warmup(options: argparse.Namespace) -> int:
    start = time.perf_counter()
    with report.progress() as show:
        show("compiling the kernels that are missing")
        js.warmup(options.dtypes, options.index_dtypes)
    folder = writable_folder()
    if folder is None:
        raise OSError("no cache folder is writable, so nothing was kept: set NUMBA_CACHE_DIR")
    print(f"Kernels are ready in {folder} ({time.perf_counter() - start:.1f} s)")
    return 0


def _check_folder(path: Path) -> None:
    if not path.parent.is_dir():
        raise ValueError(f"{path}: the folder {path.parent} does not exist")
    if path.is_dir():
        raise ValueError(f"{path} is a folder")


def _check_plot_path(path: Path) -> None:
    formats = require("matplotlib.backend_bases", "plot").FigureCanvasBase.get_supported_filetypes()
    if path.suffix[1:].lower() not in formats:
        raise ValueError(f"{path}: cannot tell the image format: use .png, .svg or .pdf")
    _check_folder(path)


def _solve(options: argparse.Namespace) -> int:
    if options.plot:
        _check_plot_path(options.plot)
    if out := options.out:
        suffix_of(out, columns.WRITTEN)
        _check_folder(out)
        if out.exists() and any(map(out.samefile, filter(None, (options.matrix, options.rhs)))):
            raise ValueError(f"{out} is an input, which the solution would replace")
    solve.run(options)
    return 0


def _bench(options: argparse.Namespace) -> int:
    if options.plot:
        _check_plot_path(options.plot)
    if options.threads is not None:
        js.set_num_threads(options.threads)
    # Idle MKL threads would otherwise spin for 200 ms, into the next library's turn.
    os.environ.setdefault("KMP_BLOCKTIME", "1")
    method: ModuleType = bench
    table, chart, oracle = report.table, report.chart, "NumPy's"
    if options.scaling:
        method, oracle = scaling, "one thread's"
        table, chart = report.scaling_table, report.scaling_chart
    with report.progress() as show:
        results = method.run(options.files, options.quick, show)
    print(json.dumps(results, indent=2) if options.json else table(results))
    if options.plot:
        chart(results, options.plot)
    wrong = [
        f"{case['name']} ({operation['operation']})"
        for case in results["cases"]
        for operation in case["operations"]
        if not method.is_ours_right(operation)
    ]
    if wrong:
        raise ValueError(f"jitstride's result differs from {oracle} in: {', '.join(wrong)}")
    return 0


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return the exit status."""
    ours, theirs = list(sys.argv[1:] if arguments is None else arguments), list[str]()
    if ours[:1] == ["run"]:
        ours, theirs = run.split_arguments(ours)
    options = _parser().parse_args(ours)
    try:
        if options.command == "info":
            js.show_config()
            return 0
        if options.command != "run":
            return {"warmup": _warmup, "bench": _bench, "solve": _solve}[options.command](options)
        program = run.Program(options, theirs)
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:  # as in `jitstride bench | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (OSError, ValueError, TypeError, ImportError, MemoryError) as error:
        has_file = isinstance(error, OSError) and error.filename
        message = f"{error.filename}: {error.strerror}" if has_file else str(error)  # type: ignore[union-attr]
        print(f"jitstride: error: {' '.join(message.splitlines())}", file=sys.stderr)
        return 1
    program.run()
    return 0
