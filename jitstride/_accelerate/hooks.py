"""Put the hooks in SciPy's place while any block is open, and take them out after the last."""

import functools
import threading
from collections.abc import Callable
from typing import Any

from jitstride._accelerate import solvers
from jitstride._accelerate.operands import Policy
from jitstride._accelerate.scipy_private import PACKAGES, Hook
from jitstride._accelerate.tally import attempt, small_calls
from jitstride._optional import when_imported

_lock = threading.RLock()
_blocks: dict[object, int | None] = {}  # each open block's `min_entries`; the latest holds
_placed: dict[Hook, tuple[Callable[..., Any], Callable[..., Any]]] = {}  # SciPy's, and ours
_limits: dict[Hook, list[float]] = {}
_stop_watching: list[Callable[[], None]] = []
missing: set[str] = set()  # the hooks that this SciPy has no place for


def _stand_in(hook: Hook, theirs: Callable[..., Any]) -> Callable[..., Any]:
    limit, small = _limits.setdefault(hook, [0]), small_calls.setdefault(hook.name, [0])
    name, route, is_method = hook.name, hook.route, hook.is_method

    @functools.wraps(theirs)
    def call(*arguments: Any, **options: Any) -> Any:
        if (arguments[0].data.size if is_method else arguments[1]) < limit[0]:
            small[0] += 1
            return theirs(*arguments, **options)
        is_done, result = attempt(name, route, *arguments, **options)
        return result if is_done else theirs(*arguments, **options)

    return call


def _set_limits() -> None:
    """With no block open, a hook that someone has kept passes every call on."""
    least = next(reversed(_blocks.values()), float("inf"))
    Policy.is_forced = least is not None
    for hook, limit in _limits.items():
        limit[0] = hook.least_entries if least is None else least


def _place(package: Any) -> None:
    with _lock:
        for hook in PACKAGES[package.__name__] if _blocks else ():
            if hook in _placed:
                continue
            if theirs := hook.original():
                _placed[hook] = theirs, (ours := _stand_in(hook, theirs))
                _set_limits()
                setattr(hook.holder(), hook.attribute, ours)
            else:
                missing.add(hook.name)


def open_block(block: object, min_entries: int | None) -> None:
    """Start rerouting. A package of SciPy's that is not imported yet gets its hooks when it is."""
    with _lock:
        is_first, _blocks[block] = not _blocks, min_entries
        if is_first:
            missing.clear()
            _stop_watching.extend(when_imported(name, _place) for name in PACKAGES)
        _set_limits()


def close_block(block: object) -> None:
    """Put SciPy back, if no other block is open. A function that others have wrapped since
    stays."""
    with _lock:
        _blocks.pop(block, None)
        _set_limits()
        if _blocks:
            return
        while _stop_watching:
            _stop_watching.pop()()
        for hook, (theirs, ours) in list(_placed.items()):
            if vars(hook.holder()).get(hook.attribute) is ours:
                setattr(hook.holder(), hook.attribute, theirs)
            del _placed[hook]
        solvers.forget_analyses()
