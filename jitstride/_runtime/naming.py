"""Names that tell compiled functions apart: they key both the linker's symbols and cache files."""

import hashlib
import re
import types
from typing import Any

import numba
import numpy as np

_LABEL_LENGTH = 60
_PLAIN = bool, int, float, complex, str, bytes, type(None), type(...), np.generic


def _describe(value: Any) -> Any:
    """Return something whose `repr` is the same in every process, and only for equal values."""
    value = getattr(value, "py_func", None) or getattr(value, "_defn", value)  # Numba's wrappers
    if isinstance(value, _PLAIN):
        return value
    if isinstance(value, tuple):
        return tuple(map(_describe, value))
    if isinstance(value, slice):  # a constant from Python 3.14 on
        return "slice", _describe((value.start, value.stop, value.step))
    if isinstance(value, frozenset):
        return sorted(map(repr, value))
    if isinstance(value, np.dtype | numba.types.Type | np.ufunc):
        return repr(value)
    if isinstance(value, types.CodeType):
        return value.co_code, value.co_names, _describe(value.co_consts)
    if isinstance(value, type | types.BuiltinFunctionType):
        return value.__module__, value.__qualname__
    if isinstance(value, types.FunctionType):
        return value.__dict__.get("_variant") or _digest(value)
    raise TypeError(
        f"a compiled function captured {value!r}, which cannot be told apart from others of its "
        "type: capture numbers, strings, dtypes, functions or tuples of those"
    )


def _digest(function: Any) -> str:
    captured = tuple(cell.cell_contents for cell in function.__closure__ or ())
    code = function.__code__
    parts = function.__module__, code.co_qualname, code, function.__defaults__, captured
    return hashlib.sha256(repr(_describe(parts)).encode()).hexdigest()[:16]


def name_variant(function: Any) -> None:
    """Rename a function after its module, its code and all that it captured."""
    function._variant = _digest(function)
    captured = (cell.cell_contents for cell in function.__closure__ or ())
    labels = (getattr(value, "__name__", value) for value in (function, *captured))
    readable = re.sub(r"\W", "", "_".join(map(str, labels)), flags=re.ASCII)
    function.__qualname__ = f"{readable[:_LABEL_LENGTH]}_{function._variant}"
