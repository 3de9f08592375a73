"""Compile a user's function of scalars into a loop, once for each set of dtypes.

Numba freezes the variables that a function reads from outside. So their values are part of what
identifies it: a lambda that is written once is compiled once, and again if they have changed.
"""

import contextlib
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
from numba.extending import is_jitted
from numba.np.numpy_support import as_dtype

from jitstride._copy.casting import chain
from jitstride._dtypes import INT64, DType, accumulator_dtype
from jitstride._kernels.copy.loops import LOOP_TYPES, plain_loop
from jitstride._kernels.simd.casts import scalar_type
from jitstride._runtime.calls import compiled_address
from jitstride._runtime.decorators import compiling, foreign
from jitstride._strided.arithmetic_rules import Compiler

_FUNCTIONS_KEPT = 256
_COPIED_BYTES = 100_000  # Numba copies a small array into the code, but reads a large one in place
_VALUES = bool, int, float, complex, str, np.generic


class Loop(NamedTuple):
    """A compiled loop."""

    address: int
    may_fail: bool
    calls_python: bool  # whose exceptions stay with the thread that they arise on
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


def _attribute(module: types.ModuleType, name: str) -> Any:
    """A module may work its attributes out. NumPy's would warn, or import more."""
    if name in vars(module) or module.__name__.partition(".")[0] == "numpy":
        return vars(module).get(name)
    return getattr(module, name, None)


def _fingerprint(value: Any, names: tuple[str, ...] = (), within: tuple[Any, ...] = ()) -> Any:
    """Return what changes whenever code compiled with this value would.

    `names` are the attributes that the code may read, and `within` the modules that led here.
    """
    if isinstance(value, _VALUES):
        return type(value), value.tobytes() if isinstance(value, np.generic) else repr(value)
    if isinstance(value, tuple):
        return type(value), *(_fingerprint(item, names, within) for item in value)
    if isinstance(value, np.ndarray):
        layout = value.dtype, value.shape, value.strides
        content = hashlib.sha256(value.tobytes()).digest()
        if value.nbytes <= _COPIED_BYTES and value.flags.forc:
            return layout, content
        return layout, content, _Identity(value.__array_interface__["data"][0], value)
    if isinstance(value, types.ModuleType) and value not in within:
        found = (_attribute(value, name) for name in names)
        return value, *(_fingerprint(item, names, (*within, value)) for item in found)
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
    """A function of scalars, compiled for some dtypes.

    float16 comes as float32. A user's function gets unsigned items as int64, unless one is uint64.
    """

    def __init__(self, f: Any, dtypes: tuple[DType, ...]) -> None:
        is_plain = isinstance(f, types.FunctionType) and not _numba_knows(f)
        options = {
            "forceinline": True,
            "boundscheck": True,
            "nogil": False,
            "pipeline_class": Compiler,
        }
        self._f, self._name = foreign(f, **options) if is_plain else f, getattr(f, "__name__", "f")
        self._loops: dict[tuple[DType, ...], Loop] = {}
        given = passed = [accumulator_dtype(dtype.newbyteorder("=")) for dtype in dtypes]
        is_users = is_plain or (is_jitted(f) and f._can_compile)
        if is_users and np.dtype(np.uint64) not in given:
            passed = [INT64 if dtype.kind == "u" else dtype for dtype in given]
        self._loads = ",".join(map(chain, dtypes, passed))
        self._returned = self.dtype = self._result_for(passed)
        if passed != given and self.dtype == INT64:
            # One that only picks among its operands, as `max` does, keeps their dtype.
            with contextlib.suppress(TypeError):
                if (picked := self._result_for(given)).kind == "u" and picked.itemsize < 8:
                    self.dtype = picked

    def _result_for(self, dtypes: list[DType]) -> DType:
        name = f"{self._name}({', '.join(map(str, dtypes))})"
        try:
            with compiling():
                (context := cpu_target.typing_context).refresh()
                cpu_target.target_context.refresh()
                kinds = tuple(map(scalar_type, dtypes))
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
        dtype: DType = as_dtype(result)
        return dtype

    def loop(self, *casts: DType) -> Loop:
        """Return the loop that casts each result to these dtypes in turn, and stores it."""
        if casts not in self._loops:
            stores = chain(self._returned, self.dtype, *casts)
            loop = foreign(plain_loop(self._f, self._loads, stores))
            built = Loop(compiled_address(loop, LOOP_TYPES), *_hazards(loop), loop)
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


def _hazards(loop: Any) -> tuple[bool, bool]:
    """Return whether the optimized code can end in anything but success, and takes the GIL."""
    (compiled,) = loop.overloads.values()
    body = str(compiled.library.get_function(compiled.fndesc.llvm_func_name))
    codes = set(re.findall(r"\bret i32 ([^\s,]+)", body))
    may_fail = not codes or not codes <= {"0", "-2"}  # Numba's two codes of success
    return may_fail, may_fail and "@numba_gil_ensure" in compiled.library.get_llvm_str()


@functools.lru_cache(maxsize=_FUNCTIONS_KEPT)
def _compiled(request: _Request, dtypes: tuple[DType, ...]) -> Function:
    return Function(request.f, dtypes)


def compiled(f: Any, dtypes: tuple[DType, ...]) -> Function:
    """Return `f` compiled for operands of these dtypes."""
    return _compiled(_Request(_state(f), f), dtypes)
