"""Compile a user's function of scalars into a loop, once for each set of dtypes.

Numba freezes the variables that a function reads from outside. So their values are part of what
identifies it: a lambda that is written once is compiled once, and again if they have changed.
"""

import contextlib
import dataclasses
import functools
import hashlib
import math
import types
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from jitstride._arrays import HoldsArray
from jitstride._dtypes import INT16, INT64, DType, accumulator_dtype
from jitstride._kernels.map.loops import plain_loop
from jitstride._passes.casting import chain
from jitstride._runtime import shield
from jitstride._runtime.fingerprint import names_in
from jitstride._runtime.lazy import Lazy

_users = Lazy("jitstride._runtime.compiler.users")

_FUNCTIONS_KEPT = 256
_COPIED_BYTES = 100_000  # Numba copies a small array into the code, but reads a large one in place
_VALUES = bool, int, float, complex, str, np.generic
_WIDE = {INT64: "u", np.dtype(np.float64): "f", np.dtype(np.complex128): "c"}  # and narrower kinds


class Loop(NamedTuple):
    """A compiled loop."""

    address: int
    may_fail: bool
    calls_python: bool  # whose exceptions stay with the thread that they arise on
    owner: Any  # keeps the code alive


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
    if value is None or type(value) is np.ufunc:
        return value
    if isinstance(value, _VALUES):
        return type(value), value.tobytes() if isinstance(value, np.generic) else repr(value)
    if isinstance(value, tuple):
        return type(value), *(_fingerprint(item, names, within) for item in value)
    if isinstance(value, np.ndarray | HoldsArray):
        value = value if isinstance(value, np.ndarray) else value.numpy()
        layout = value.dtype, value.shape, value.strides
        content = hashlib.sha256(value.tobytes()).digest()
        if value.nbytes <= _COPIED_BYTES and value.flags.forc:
            return layout, content
        return layout, content, _Identity(value.__array_interface__["data"][0], value)
    if isinstance(value, types.ModuleType) and value not in within:
        found = (_attribute(value, name) for name in names)
        return value, *(_fingerprint(item, names, (*within, value)) for item in found)
    return _Identity(id(value), value)


def _read_by(f: types.FunctionType, names: tuple[str, ...]) -> tuple[Any, ...]:
    captured = (cell.cell_contents for cell in f.__closure__ or ())
    return *captured, *map(f.__globals__.get, names), *(f.__defaults__ or ())


@functools.lru_cache(maxsize=_FUNCTIONS_KEPT)
def _names(code: types.CodeType) -> tuple[str, ...]:
    return tuple(names_in(code))


def _state(f: Any) -> Hashable:
    if not isinstance(f, types.FunctionType):
        return _fingerprint(f)
    if not ((names := _names(code := f.__code__)) or f.__closure__ or f.__defaults__):
        return code
    return code, *[_fingerprint(value, names) for value in _read_by(f, names)]


def _widens_integers(f: Any) -> bool:
    """Operators, built-ins and `math` do. NumPy's functions, which a helper may call, wrap."""
    f = getattr(f, "py_func", f)
    return all(
        value is math or not (callable(value) or isinstance(value, types.ModuleType))
        for value in _read_by(f, tuple(names_in(f.__code__)))
    )


class _Request(tuple[Hashable]):
    """A key that compares a function's state, and carries the function itself."""

    f: Any


class Function:
    """A function of scalars, compiled for some dtypes.

    float16 comes as float32. A user's function gets unsigned items as int64, unless one is uint64.
    """

    def __init__(self, f: Any, dtypes: tuple[DType, ...]) -> None:
        self._f, is_users = _users.prepare(f)
        name = getattr(f, "__name__", "f")
        self._loops: dict[tuple[DType, ...], Loop] = {}
        given = passed = [accumulator_dtype(dtype.newbyteorder("=")) for dtype in dtypes]
        if is_users and np.dtype(np.uint64) not in given:
            passed = [INT64 if dtype.kind == "u" else dtype for dtype in given]
        self._returned = self.dtype = _users.result_dtype(self._f, passed, name)
        if passed != given and self.dtype in _WIDE:
            with contextlib.suppress(TypeError):
                narrow = _users.result_dtype(self._f, given, name)
                # One that only picks among its operands, as `max` does, keeps their dtype; and so
                # does one that takes bytes into single precision.
                if narrow.kind == _WIDE[self.dtype] and narrow.itemsize < self.dtype.itemsize:
                    self.dtype = narrow
        if self.dtype.kind in "fc" and self.dtype != self._returned and _widens_integers(f):
            # As int16, they are worked on in single precision too, which is twice as fast.
            passed = [
                INT16 if own.char == "B" else to for own, to in zip(given, passed, strict=True)
            ]
            self._returned = _users.result_dtype(self._f, passed, name)
        self._loads = ",".join(map(chain, dtypes, passed))

    def loop(self, *casts: DType) -> Loop:
        """Return the loop that casts each result to these dtypes in turn, and stores it."""
        if casts not in self._loops:
            stores = chain(self._returned, self.dtype, *casts)
            built = shield.run(_users.compile_loop, plain_loop(self._f, self._loads, stores))
            self._loops.setdefault(casts, Loop(*built))
        return self._loops[casts]


@functools.lru_cache(maxsize=_FUNCTIONS_KEPT)
def _compiled(request: _Request, dtypes: tuple[DType, ...]) -> Function:
    return shield.run(Function, request.f, dtypes)


def compiled(f: Any, dtypes: tuple[DType, ...]) -> Function:
    """Return `f` compiled for operands of these dtypes."""
    (request := _Request([_state(f)])).f = f
    return _compiled(request, dtypes)
