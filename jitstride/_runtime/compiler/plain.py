"""Our functions through Numba's public API: for users' code, and if the lean way is closed."""

import contextlib
import functools
import re
from collections.abc import Callable, Iterator
from inspect import Parameter, Signature
from typing import Any

import numba
from llvmlite import binding
from numba import types
from numba.extending import lower_builtin, overload, register_jitable, type_callable

from jitstride._runtime import loader
from jitstride._runtime.calls import raise_again
from jitstride._runtime.compiler import numba_private
from jitstride._runtime.decorators import NotConstant, Role, unregistered
from jitstride._runtime.fingerprint import fingerprint

_STRICT = {"fastmath": False, "error_model": "numpy"}


@contextlib.contextmanager
def jit_enabled() -> Iterator[None]:
    """Look past NUMBA_DISABLE_JIT: our code cannot be interpreted."""
    with numba_private.compiler_lock or contextlib.nullcontext():
        numba.config.reload_config()  # or the compiler would, and undo this
        was_disabled, numba.config.DISABLE_JIT = numba.config.DISABLE_JIT, False
        try:
            yield
        finally:
            numba.config.DISABLE_JIT = was_disabled


def _register_primitive(define: Any) -> None:
    def typer(*kinds: Any) -> Any:
        with contextlib.suppress(NotConstant):  # Numba then tries again, with the values
            return define(*kinds)[0]

    if symbol := vars(define).get("symbol"):
        loader.provide(symbol)
    # Numba reads the arity from the Python signature.
    arity, kind = vars(define).get("arity", define.__code__.co_argcount), Parameter.POSITIONAL_ONLY
    vars(typer)["__signature__"] = Signature([Parameter(f"a{i}", kind) for i in range(arity)])
    type_callable(define)(lambda _: typer)

    @lower_builtin(define, types.VarArg(types.Any))
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = define(*signature.args)[1](context, builder, *values)
        return context.get_dummy_value() if result is None else result


def register_helpers() -> None:
    """Make all marked functions callable from what Numba compiles."""
    options = _STRICT | numba_private.NO_REFERENCE_COUNTS
    while unregistered:
        function = unregistered.pop()
        if function.role is Role.PRIMITIVE:
            _register_primitive(function)
        elif function.role is Role.SPECIALISED:
            overload(function, jit_options=options | {"forceinline": True}, strict=False)(function)
        else:
            # Closures share a name, and would be taken for one another in users' cached code.
            with contextlib.suppress(TypeError):
                function.__qualname__ = f"{function.__name__}_{fingerprint(function)}"
            register_jitable(forceinline=function.role is Role.INLINE, **options)(function)


def dispatcher(function: Callable[..., Any], **options: Any) -> Any:
    """Return Numba's own dispatcher for a function that may call ours. Use `jit_enabled`."""
    register_helpers()
    return numba.njit(**_STRICT, **options)(function)


def module_of(compiled: Any) -> tuple[Any, str]:
    """Return the optimised module of a dispatcher with one signature, and its function's name."""
    module = binding.parse_assembly(compiled.inspect_llvm(compiled.signatures[0]))
    own = re.compile(rf"_ZN(?!7cpython).*\d{compiled.__name__}B")
    return module, next(f.name for f in module.functions if own.match(f.name))


def lower(function: Callable[..., Any], words: int) -> tuple[Any, str]:
    """Compile a function of words, and return as `module_of` does."""
    compiled = dispatcher(function, **numba_private.NO_REFERENCE_COUNTS)
    compiled.compile((types.intp,) * words)
    return module_of(compiled)


@functools.cache
def raiser() -> Callable[[int], None]:
    """Return a function that raises the exception whose record lies at an address."""
    with jit_enabled():
        compiled = dispatcher(lambda record: raise_again(record))
        compiled.compile((types.intp,))
    return compiled
