"""A solver's options, and their checks."""

import math
import numbers
from typing import Any, NamedTuple

_CALLBACK_TYPES = ("x", "pr_norm", "legacy")


def _checked(value: Any, name: str, is_integer: bool = False, least: float = 0) -> Any:
    number = value.item() if getattr(value, "ndim", None) == 0 else value
    if is_integer and isinstance(number, float) and number.is_integer():
        number = int(number)  # as in `maxiter=1e3`
    kind, noun = (numbers.Integral, "an integer") if is_integer else (numbers.Real, "a real number")
    if not isinstance(number, kind) or not number >= least:  # type: ignore[operator]
        bound = f" >= {least}" if math.isfinite(least) else ""
        raise ValueError(f"{name} must be {noun}{bound}, got {value!r}")
    return int(number) if is_integer else float(number)  # type: ignore[call-overload]


class Settings(NamedTuple):
    """What the caller asked for. `maxiter` counts cycles of `restart` steps."""

    rtol: float
    atol: float
    maxiter: int | None
    callback: Any = None
    residuals: Any = None
    callback_type: str = "x"
    restart: int = 1
    shift: float = 0.0
    check: bool = False

    def checked(self) -> "Settings":
        """Return the same, in Python's own numbers."""
        if self.callback is not None and not callable(self.callback):
            raise TypeError(f"callback must be callable, got {type(self.callback).__name__}")
        if self.residuals is not None and not hasattr(self.residuals, "append"):
            raise TypeError(f"residuals must be a list, got {type(self.residuals).__name__}")
        if self.callback_type not in _CALLBACK_TYPES:
            raise ValueError(
                f"callback_type must be one of {_CALLBACK_TYPES}, got {self.callback_type!r}"
            )
        return self._replace(
            rtol=_checked(self.rtol, "rtol"),
            atol=_checked(self.atol, "atol"),
            maxiter=None if self.maxiter is None else _checked(self.maxiter, "maxiter", True),
            restart=_checked(self.restart, "restart", True, least=1),
            shift=_checked(self.shift, "shift", least=-math.inf),
        )

    def counts_steps(self) -> bool:
        """Return whether `maxiter` counts single steps after all, as it can in SciPy."""
        return self.callback is not None and self.callback_type == "legacy"

    def shared(self) -> tuple[Any, ...]:
        """Return those that decide which collective calls a process makes."""
        counting = self.maxiter, self.restart, self.counts_steps()
        return self.rtol, self.atol, self.shift, self.check, *counting
