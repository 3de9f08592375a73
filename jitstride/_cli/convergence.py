"""The residuals of a solve, as a progress line and as a chart."""

import math
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from jitstride._optional import require

_SECONDS_BETWEEN_LINES = 0.1


class History(list[float]):
    """Goes to a solver as `residuals`, and shows them as they come."""

    def __init__(self, b_norm: float, show: Callable[[str], None]) -> None:
        super().__init__()
        self._b_norm, self._show, self._shown_at = b_norm, show, -math.inf

    def append(self, norm: float) -> None:
        super().append(norm)
        if (now := time.monotonic()) - self._shown_at >= _SECONDS_BETWEEN_LINES:
            self._shown_at = now
            self._show(f"step {len(self):,}, relative residual {norm / self._b_norm:.1e}")

    def relative(self) -> list[float]:
        """Return the start's and each step's, over the norm of b."""
        return [norm / self._b_norm for norm in (self._b_norm, *self) if self._b_norm]


def chart(histories: Sequence[History], rtol: float, title: str, path: Path) -> None:
    """Save a curve for each right-hand side, with the tolerance as a dotted line."""
    figure = require("matplotlib.figure", "plot").Figure((6.5, 4), layout="constrained")
    ax = figure.subplots()
    ax.semilogy([0], [1.0])  # a scale, even if no residual is positive
    for history in histories:
        ax.plot(history.relative())
    if 0 < rtol < math.inf:
        ax.axhline(rtol, color="black", linestyle=":", linewidth=0.8)
    ax.set(xlabel="step", ylabel="norm(b - A x) / norm(b)")
    ax.set_title(title, loc="left", size=10, parse_math=False)
    ax.xaxis.get_major_locator().set_params(integer=True)
    ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=130)
