"""The decorators that compile functions. Nothing is compiled before its first call.

Compiled code has no fast-math, so its bits do not depend on what LLVM inlines or reorders, and no
reference counts, so it cannot allocate: callers pass workspaces in.
"""

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import Any

import numba
from numba.core import config, typing
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic, overload, register_jitable

from jitstride._runtime import cache
from jitstride._runtime.naming import name_variant

_OPTIONS = {"fastmath": False, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


@contextlib.contextmanager
def compiling() -> Iterator[None]:
    """Lock the compiler, and look past NUMBA_DISABLE_JIT: our code cannot be interpreted."""
    with global_compiler_lock:
        config.reload_config()  # or the compiler would, and undo this
        was_disabled, config.DISABLE_JIT = config.DISABLE_JIT, False
        try:
            yield
        finally:
            config.DISABLE_JIT = was_disabled


def _dispatcher(function: Callable[..., Any], **options: Any) -> Any:
    with compiling() if config.DISABLE_JIT else contextlib.nullcontext():
        dispatcher = numba.njit(**(_OPTIONS | {"nogil": True} | options))(function)
    dispatcher.compile = compiling()(dispatcher.compile)
    return dispatcher


def serial(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Compile a function that Python calls on one thread."""
    name_variant(function)
    cache.attach(dispatcher := _dispatcher(function, **options))
    return dispatcher


def foreign(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a user's function, or one that calls it: it may allocate, and is never saved."""
    return _dispatcher(function, _nrt=True, **options)


def brief(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that always ends sooner than the GIL could change hands."""
    return serial(function, nogil=False)


def inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """Mark a helper that kernels call, to be inlined into them."""
    name_variant(function)
    return register_jitable(forceinline=True, **_OPTIONS)(function)


def subroutine(function: Callable[..., Any]) -> Callable[..., Any]:
    """Mark a helper that kernels call, too large or too rarely run to force inline."""
    name_variant(function)
    return register_jitable(**_OPTIONS)(function)


def specialised(function: Callable[..., Any]) -> Callable[..., Any]:
    """Decorate a function that picks, from the arguments' types, the code to inline for another."""
    return overload(function, jit_options={"forceinline": True, **_OPTIONS}, strict=False)


def primitive(define: Callable[..., tuple[Any, Callable[..., Any]]]) -> Callable[..., Any]:
    """Make an intrinsic of `define(*argument_types) -> (result_type, emit)`.

    `emit(context, builder, *argument_values)` writes the IR and returns the result, if any.
    """

    def typer(_: Any, *argument_types: Any) -> Any:
        result_type, emit = define(*argument_types)

        def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
            result = emit(context, builder, *values)
            return context.get_dummy_value() if result is None else result

        return typing.signature(result_type, *argument_types), generate

    # Numba reads the arity from the Python signature.
    by_arity: list[Callable[..., Any]] = [
        lambda context: typer(context),
        lambda context, a: typer(context, a),
        lambda context, a, b: typer(context, a, b),
        lambda context, a, b, c: typer(context, a, b, c),
        lambda context, a, b, c, d: typer(context, a, b, c, d),
        lambda context, a, b, c, d, e: typer(context, a, b, c, d, e),
        lambda context, a, b, c, d, e, f: typer(context, a, b, c, d, e, f),
    ]
    fixed = by_arity[define.__code__.co_argcount]
    fixed.__name__ = fixed.__qualname__ = define.__name__
    fixed.__doc__ = define.__doc__
    return intrinsic(prefer_literal=True)(fixed)


if hasattr(os, "register_at_fork"):
    # A child forked while another thread compiles would inherit a lock that nobody releases.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )
