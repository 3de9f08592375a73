"""Run a route, and count what became of it. `Report` shows the counts between two moments."""

import sys
import time
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jitstride._accelerate.operands import SMALL, DeclinedError
from jitstride._runtime.loader import NotCompiledError, compiler

_SOLVERS = frozenset(
    ("cg", "minres", "gmres", "bicgstab", "lsqr", "eigsh", "lobpcg", "svds", "expm_multiply")
)
MAY_COMPILE = False  # tests set this, where nothing was compiled ahead
_DEEPEST_CALL = 16  # frames from a solver down to its product
_LONGEST_STEP = 1.0  # seconds between two products of one call


class Counts(NamedTuple):
    """All are by the name of the operation, and `passed` by that and a reason."""

    calls: Counter[str]
    seconds: Counter[str]
    passed: Counter[tuple[str, str]]
    solver_seconds: Counter[str]  # from the first of a SciPy solver's products to its last


_totals = Counts(Counter(), Counter(), Counter(), Counter())
small_calls: dict[str, list[int]] = {}  # a hook's quickest way to count
_last_product = 0, 0.0  # the frame of its solver, and the time


def totals() -> Counts:
    """Return a copy of the counts since the process began."""
    counts = Counts(*(own.copy() for own in _totals))  # type: ignore[arg-type]
    counts.passed.update({(name, SMALL): count for name, (count,) in small_calls.copy().items()})
    return counts


@np.errstate(all="ignore")  # SciPy's loops never warn
def attempt(
    name: str, route: Callable[..., Any], *arguments: Any, **options: Any
) -> tuple[bool, Any]:
    """Return whether a route succeeded without the compiler, and its result."""
    start, was_allowed, compiler.is_allowed = time.perf_counter(), compiler.is_allowed, MAY_COMPILE
    try:
        result = route(*arguments, **options)
    except DeclinedError as error:
        reason = str(error)
    except NotCompiledError:
        reason = "not compiled ahead for these dtypes"
    except (ValueError, TypeError, IndexError, AttributeError, MemoryError):
        reason = "input that our checks refuse"
    else:
        _totals.calls[name] += 1
        _totals.seconds[name] += time.perf_counter() - start  # type: ignore[assignment]
        return True, result
    finally:
        compiler.is_allowed = was_allowed
    _totals.passed[name, reason] += 1
    return False, None


def note_product() -> None:
    """If one of SciPy's solvers is calling, add the time since its last product to its account."""
    global _last_product
    frame: Any = sys._getframe(1)
    solver = None
    for _ in range(_DEEPEST_CALL):
        if frame.f_code.co_name in _SOLVERS and frame.f_globals.get("__name__", "").startswith(
            "scipy."
        ):
            solver = frame
        if not (frame := frame.f_back):
            break
    if solver:
        (earlier, then), now = _last_product, time.perf_counter()
        if earlier == id(solver) and now - then < _LONGEST_STEP:
            _totals.solver_seconds[solver.f_code.co_name] += now - then  # type: ignore[assignment]
        _last_product = id(solver), now
