"""A digest of all that a function's compiled code depends on: its bytecode, what it captured, and
the globals that it reads, followed through every helper. It describes the code that is running,
so an edit retires just the kernels that reach it, and a comment retires none."""

import enum
import hashlib
import sys
import types
from collections.abc import Iterator
from typing import Any

import numpy as np
from llvmlite import ir

from jitstride._runtime.lazy import Lazy
from jitstride._runtime.target import host

_PLAIN = bool, int, float, complex, str, bytes, range, slice, type(None), type(...), enum.Enum
_PRINTABLE = *_PLAIN, np.generic, np.ufunc
_LIBRARIES = sys.stdlib_module_names | {"numpy", "numba", "llvmlite"}


def names_in(code: types.CodeType) -> Iterator[str]:
    """Yield the globals and attributes that code names, also in the functions that it defines."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from names_in(constant)


def _is_library(module: str | None) -> bool:
    return (module or "builtins").partition(".")[0] in _LIBRARIES


def _describe(value: Any, names: tuple[str, ...], path: tuple[Any, ...]) -> Any:
    """Return something whose `repr` is the same in every process, and only for equal values.

    `names` are the attributes that may be read, and `path` is what is being described already.
    """
    if isinstance(value, np.dtype):  # its `repr` imports a module, which fails when Python exits
        return "dtype", value.str, _describe(tuple((value.fields or {}).items()), (), path)
    if isinstance(value, _PRINTABLE):
        return value
    if any(value is outer for outer in path):
        return "itself"
    if isinstance(value, tuple):
        return getattr(value, "_fields", ()), [_describe(item, names, path) for item in value]
    if isinstance(value, type) and issubclass(value, tuple):
        return value.__name__, getattr(value, "_fields", ())
    if isinstance(value, frozenset):
        return sorted(map(repr, value))
    if isinstance(value, types.CodeType):
        arguments = value.co_argcount, value.co_flags, value.co_freevars
        return arguments, value.co_code, value.co_names, _describe(value.co_consts, (), path)
    if value is host:  # each file records its own target
        return "host"
    if isinstance(value, types.FunctionType) and not _is_library(value.__module__):
        return fingerprint(value, path)
    if isinstance(value, types.ModuleType) and not _is_library(value.__name__):
        found = (vars(value).get(name) for name in names)
        return value.__name__, [_describe(item, names, (*path, value)) for item in found]
    if isinstance(value, types.ModuleType | Lazy):
        return value.__name__
    if isinstance(value, ir.Type | ir.Constant) or _is_numba_type(value):
        return str(value)
    if hasattr(value, "cache_clear"):
        return _describe(value.__wrapped__, names, path)
    if callable(value):
        return getattr(value, "__qualname__", type(value).__qualname__)
    raise TypeError(
        f"a compiled function captured {value!r}, which cannot be told apart from others of its "
        "type: use numbers, strings, dtypes, functions or tuples of those"
    )


def _is_numba_type(value: Any) -> bool:
    return type(value).__module__.startswith("numba.core.types")


def fingerprint(function: Any, path: tuple[Any, ...] = ()) -> str:
    """Return the digest of a function. It is kept, so the function's globals must stay."""
    if "fingerprint" not in vars(function):
        names = tuple(dict.fromkeys(names_in(function.__code__)))
        captured = tuple(cell.cell_contents for cell in function.__closure__ or ())
        read = tuple(map(function.__globals__.get, names))
        parts = function.__code__, function.__defaults__, vars(function).get("role"), captured, read
        text = repr(_describe(parts, names, (*path, function)))
        function.fingerprint = hashlib.sha256(text.encode()).hexdigest()[:24]
    return str(function.fingerprint)
