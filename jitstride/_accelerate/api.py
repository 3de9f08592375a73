"""`accelerate`, and the report that it returns."""

import importlib.util
from collections import Counter
from typing import Self

from jitstride._accelerate import hooks, tally
from jitstride._arrays import integer
from jitstride._optional import require

_LONG_SOLVER_SECONDS = 0.5


class Report:
    """What was rerouted, in all threads, from a call of `accelerate` until its block ended. Print
    it."""

    def __init__(self, min_entries: int | None) -> None:
        self._min_entries, self._start = min_entries, tally.totals()
        self._end: tally.Counts | None = None
        hooks.open_block(self, min_entries)

    def __enter__(self) -> Self:
        self._end = None
        hooks.open_block(self, self._min_entries)
        return self

    def __exit__(self, *_: object) -> None:
        hooks.close_block(self)
        self._end = tally.totals()

    def _counts(self) -> tally.Counts:
        pairs = zip(self._end or tally.totals(), self._start, strict=True)
        return tally.Counts(*(end - start for end, start in pairs))  # type: ignore[operator]

    @property
    def calls(self) -> Counter[str]:
        """How many calls of each operation ran on our kernels."""
        return self._counts().calls

    def __repr__(self) -> str:
        calls, seconds, passed, solver_seconds = self._counts()
        lines = [
            f"jitstride rerouted {calls.total():,} call(s), which took {seconds.total():.2f} s"
        ]
        lines += (
            f"  {name:30}{calls[name]:10,}{own:10.3f} s" for name, own in seconds.most_common()
        )
        if passed:
            lines.append("Left to SciPy:")
            lines += (
                f"  {name:30}{count:10,}  {why}" for (name, why), count in passed.most_common()
            )
        if hooks.missing:
            lines.append(f"Not found in this version of SciPy: {', '.join(sorted(hooks.missing))}")
        lines += (
            f"SciPy's {name} ran for about {own:.1f} s: jitstride.linalg.{name} takes its arguments"
            for name, own in solver_seconds.most_common()
            if own >= _LONG_SOLVER_SECONDS
        )
        return "\n".join(lines)


def accelerate(min_entries: int | None = None) -> Report:
    """Run SciPy's own sparse matrices and direct solvers on our kernels, in the whole process.

    It acts at once: until the `with` block ends, or for good without one. Blocks nest. Results keep
    SciPy's classes, dtypes, entries, warnings and errors, and agree in value to rounding.

    Args:
        min_entries: Reroute calls on matrices with at least so many entries. By default each
            operation has its own limit, from which it gains.

    Raises:
        ImportError: SciPy is not installed.

    >>> import scipy.sparse
    >>> with js.accelerate(min_entries=0) as report:
    ...     scipy.sparse.eye_array(2, format="csr") @ np.ones(2)
    array([1., 1.])
    >>> report.calls
    Counter({'matrix @ vector': 1})
    """
    if min_entries is not None and (min_entries := integer(min_entries, "min_entries")) < 0:
        raise ValueError(f"min_entries must be at least 0, got {min_entries}")
    if not importlib.util.find_spec("scipy"):
        require("scipy", "scipy")
    return Report(min_entries)
