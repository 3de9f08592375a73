"""A user's function of scalars. Numba compiles and holds it in the usual way: it may allocate, call
Python and read arrays in place, so it is never saved."""

import contextlib
import itertools
import re
import types
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.extending import is_jitted

from jitstride._runtime import loader
from jitstride._runtime.compiler import numba_private, objects, plain
from jitstride._runtime.compiler.operators import FOR_USERS_FUNCTIONS

_names = (f"users_loop_{number}" for number in itertools.count())


def _calling(f: Any) -> Any:
    return plain.dispatcher(lambda arguments: f(*arguments))


def _numba_knows(f: Any) -> bool:
    """Return whether Numba has its own version of a Python function, as it has of `np.sinc`."""

    def mention() -> None:
        _ = f

    with contextlib.suppress(numba.errors.TypingError):
        return bool(plain.dispatcher(mention).compile(()))
    return False


def prepare(f: Any) -> tuple[Any, bool]:
    """Return what compiled code calls for `f`, and whether that is the user's, for any types."""
    with plain.jit_enabled():
        if isinstance(f, types.FunctionType) and not _numba_knows(f):
            return plain.dispatcher(
                f, forceinline=True, boundscheck=True, **FOR_USERS_FUNCTIONS
            ), True
    return f, is_jitted(f) and numba_private.takes_new_types(f)


def result_dtype(f: Any, dtypes: list[np.dtype[Any]], name: str) -> np.dtype[Any]:
    """Return the dtype of what a prepared function gives, or raise a TypeError."""
    name, kinds = f"{name}({', '.join(map(str, dtypes))})", tuple(map(numba.from_dtype, dtypes))
    try:
        with plain.jit_enabled():
            (caller := _calling(f)).compile((numba.types.Tuple(kinds),))
    except Exception as error:  # Numba's have no common base
        raise TypeError(f"Numba cannot compile {name}: {error}") from None
    result = numba.types.unliteral(caller.nopython_signatures[0].return_type)
    if isinstance(result, numba.types.NPDatetime | numba.types.NPTimedelta):
        return np.dtype(str(result).removesuffix("[]"))
    if not isinstance(result, numba.types.Number | numba.types.Boolean):
        raise TypeError(f"{name} returns {result}, expected one number")
    return np.dtype(str(result))


def compile_loop(loop: Callable[[int, int], None]) -> tuple[int, bool, bool, Any]:
    """Return the fields of a `Loop`."""
    with plain.jit_enabled():
        (compiled := plain.dispatcher(loop)).compile((numba.types.intp,) * 2)
        module, name = plain.module_of(compiled)
        codes = set(re.findall(r"\bret i32 ([^\s,]+)", str(module.get_function(name))))
        may_fail = not codes or not codes <= {"0", "-2"}  # Numba's two codes of success
        calls_python = any(function.name == "numba_gil_ensure" for function in module.functions)
        if address := numba_private.native_address(compiled):
            return -address, may_fail, calls_python, compiled
        copy = objects.link_entry(module, name, entry := next(_names), 2, is_optimised=True)
        return loader.link(entry, copy), may_fail, calls_python, compiled
