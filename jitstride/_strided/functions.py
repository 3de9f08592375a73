"""Compile a user's function of scalars into a loop, once for each set of dtypes.

Numba freezes the variables that a function reads from outside. So their values are part of what
identifies it: a lambda that is written once is compiled once, and again if they have changed.
"""

import dataclasses
import functools
import hashlib
import re
import types
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.core.registry import cpu_target
from numba.np.numpy_support import as_dtype

from jitstride._copy.casting import chain
from jitstride._dtypes import DType, accumulator_dtype
from jitstride._kernels.copy.loops import LOOP_TYPES, plain_loop
from jitstride._kernels.simd.casts import scalar_type
from jitstride._runtime.calls import compiled_address
from jitstride._runtime.decorators import compiling, foreign

_FUNCTIONS_KEPT = 256
_VALUES = bool, int, float, complex, str, np.generic


class Loop(NamedTuple):
    """A compiled loop."""

    address: int
    may_fail: bool
    owner: Any  # keeps the code alive


def _names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names(constant)


@dataclasses.dataclass(frozen=True)
class _Identity:
    """Stands for any object, and keeps its `id` from being used again."""

    number: int
    value: Any = dataclasses.field(compare=False)


def _fingerprint(value: Any, names: tuple[str, ...] = ()) -> Any:
    """Return what changes whenever code compiled with this value would."""
    if isinstance(value, _VALUES):
        return type(value), value.tobytes() if isinstance(value, np.generic) else repr(value)
    if isinstance(value, tuple):
        return type(value), *(_fingerprint(item, names) for item in value)
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, hashlib.sha256(value.tobytes()).digest()
    if isinstance(value, types.ModuleType):
        return value, *(_fingerprint(vars(value).get(name)) for name in names)
    return _Identity(id(value), value)


def _state(f: Any) -> Hashable:
    if not isinstance(f, types.FunctionType):
        return _fingerprint(f)
    names = tuple(_names(f.__code__))
    captured = (cell.cell_contents for cell in f.__closure__ or ())
    read = *captured, *map(f.__globals__.get, names), f.__defaults__
    return f.__code__, _fingerprint(read, names)


@dataclasses.dataclass(frozen=True)
class _Request:
    state: Hashable
    f: Any = dataclasses.field(compare=False)


class Function:
    """A function of scalars, compiled for some dtypes; float16 comes as float32."""

    def __init__(self, f: Any, dtypes: tuple[DType, ...]) -> None:
        is_users = isinstance(f, types.FunctionType) and not _numba_knows(f)
        self._f = foreign(f, forceinline=True, boundscheck=True) if is_users else f
        widened = [accumulator_dtype(dtype.newbyteorder("=")) for dtype in dtypes]
        self._loads = ",".join(map(chain, dtypes, widened))
        self._loops: dict[tuple[DType, ...], Loop] = {}
        name = f"{getattr(f, '__name__', 'f')}({', '.join(map(str, widened))})"
        try:
            with compiling():
                (context := cpu_target.typing_context).refresh()
                cpu_target.target_context.refresh()
                kinds = tuple(map(scalar_type, widened))
                signature = context.resolve_function_type(
                    context.resolve_value_type(self._f), kinds, {}
                )
        except Exception as error:  # Numba's have no common base
            raise TypeError(f"Numba cannot compile {name}: {error}") from None
        if signature is None:
            raise TypeError(f"Numba cannot compile {name}: it does not take these arguments")
        result = numba.types.unliteral(signature.return_type)
        scalars = numba.types.Number, numba.types.Boolean
        if not isinstance(result, (*scalars, numba.types.NPDatetime, numba.types.NPTimedelta)):
            raise TypeError(f"{name} returns {result}, expected one number")
        self.dtype: DType = as_dtype(result)

    def loop(self, *casts: DType) -> Loop:
        """Return the loop that casts each result to these dtypes in turn, and stores it."""
        if casts not in self._loops:
            loop = foreign(plain_loop(self._f, self._loads, chain(self.dtype, *casts)))
            built = Loop(compiled_address(loop, LOOP_TYPES), _may_fail(loop), loop)
            self._loops.setdefault(casts, built)
        return self._loops[casts]


def _numba_knows(f: Any) -> bool:
    """Return whether Numba has its own version of a Python function, as it has of `np.sinc`."""
    with compiling():
        (context := cpu_target.typing_context).refresh()
        try:
            return context.resolve_value_type(f) is not None
        except (ValueError, numba.errors.TypingError):
            return False


def _may_fail(loop: Any) -> bool:
    """Return False if the optimized code always returns one of Numba's two codes of success."""
    (compiled,) = loop.overloads.values()
    body = str(compiled.library.get_function(compiled.fndesc.llvm_func_name))
    codes = set(re.findall(r"\bret i32 ([^\s,]+)", body))
    return not codes or not codes <= {"0", "-2"}


@functools.lru_cache(maxsize=_FUNCTIONS_KEPT)
def _compiled(request: _Request, dtypes: tuple[DType, ...]) -> Function:
    return Function(request.f, dtypes)


def compiled(f: Any, dtypes: tuple[DType, ...]) -> Function:
    """Return `f` compiled for operands of these dtypes."""
    return _compiled(_Request(_state(f), f), dtypes)
