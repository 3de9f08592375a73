"""The marks on functions that compiled code calls. Numba hears of them when it first compiles.

Compiled code has no fast-math, so its bits do not depend on what LLVM inlines or reorders, and no
reference counts, so it cannot allocate arrays: callers pass workspaces in.
"""

import enum
from collections.abc import Callable
from typing import Any


class Role(enum.Enum):
    """What a marked function is to the compiler."""

    INLINE = enum.auto()
    SUBROUTINE = enum.auto()
    RARE = enum.auto()
    SPECIALISED = enum.auto()
    PRIMITIVE = enum.auto()


class NotConstant(Exception):
    """A primitive needs an argument's value at compile time, and was given only its type."""


unregistered: list[Any] = []  # marked functions that users' code cannot call yet


def role_of(value: Any) -> Role | None:
    """Return the mark on a value, if it has one."""
    return getattr(value, "__dict__", {}).get("role") if callable(value) else None


def _marked(function: Any, role: Role) -> Callable[..., Any]:
    function.role = role
    unregistered.append(function)
    return function


def inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """Mark a helper that kernels call, to be inlined into them."""
    return _marked(function, Role.INLINE)


def subroutine(function: Callable[..., Any]) -> Callable[..., Any]:
    """Mark a helper that kernels call, too large to force inline."""
    return _marked(function, Role.SUBROUTINE)


def rare(function: Callable[..., Any]) -> Callable[..., Any]:
    """Mark a helper that runs too seldom to repay the time to inline, unroll or vectorise it."""
    return _marked(function, Role.RARE)


def specialised(choose: Callable[..., Any]) -> Callable[..., Any]:
    """Make a helper of `choose(*argument_types)`, which returns the function to inline."""
    return _marked(choose, Role.SPECIALISED)


def primitive(define: Callable[..., tuple[Any, Callable[..., Any]]]) -> Callable[..., Any]:
    """Make an intrinsic of `define(*argument_types) -> (result_type, emit)`.

    `emit(context, builder, *argument_values)` writes the IR and returns the result, if any.
    """
    return _marked(define, Role.PRIMITIVE)
