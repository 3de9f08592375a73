"""From a function and its argument types to an address: found on disk, or else compiled."""

import atexit
import ctypes
import functools
import importlib
import logging
import os
import sys
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from jitstride._runtime import shield, store
from jitstride._runtime.fingerprint import fingerprint
from jitstride._runtime.lazy import binding
from jitstride._runtime.target import host, new_machine

C_PREFIX = (
    "jitstride_"  # of the functions that we find ourselves, so that no user's code is touched
)
_WINDOWS_NAMES = {"sched_yield": "SwitchToThread", "timespec_get": "_timespec64_get"}

_linking = threading.RLock()
_addresses: dict[str, int] = {}
compiled: list[str] = []  # the names of those that this process had to compile


@functools.cache
def _engine() -> Any:
    engine = binding.create_mcjit_compiler(binding.parse_assembly(""), new_machine())
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(engine))  # workers outlive the interpreter
    return engine


@functools.cache
def _libraries() -> list[Any]:
    names = ("ucrtbase", "kernel32") if sys.platform == "win32" else (None,)
    return [ctypes.pythonapi, *map(ctypes.CDLL, names)]


def _c_address(name: str) -> int | None:
    name = _WINDOWS_NAMES.get(name, name) if sys.platform == "win32" else name
    found = (library[name] for library in _libraries() if hasattr(library, name))
    return next((ctypes.cast(function, ctypes.c_void_p).value for function in found), None)


def provide(symbol: str) -> bool:
    """Tell LLVM where a function of Python or of the C library is; return whether it is one."""
    if not symbol.startswith(C_PREFIX):
        return bool(_c_address(symbol))
    if not binding.address_of_symbol(symbol):
        # Another platform's function is never called, but LLVM insists on some address.
        binding.add_symbol(symbol, _c_address(symbol.removeprefix(C_PREFIX)) or _c_address("abort"))
    return True


class NotCompiledError(Exception):
    """A kernel is not stored, and this thread would rather do without it than wait."""


class _Compiler(threading.local):
    is_allowed = True


compiler = _Compiler()


def link(name: str, loaded: store.Object) -> int:
    """Return the entry point of an object whose needs are met."""
    with _linking:
        if name not in _addresses:
            engine = _engine()
            engine.add_object_file(binding.ObjectFileRef.from_data(loaded.code))
            engine.finalize_object()
            _addresses[name] = engine.get_function_address(name)
        return _addresses[name]


def _load(name: str) -> int | None:
    with _linking:
        stored = filter(None, map(store.read, store.paths_for(name)))
        usable = (found for found in stored if all(map(provide, found.needs)))
        return _addresses.get(name) or next((link(name, found) for found in usable), None)


@functools.cache
def _say_why_shipped_kernels_are_unused(theirs: str) -> None:
    if not any(variable.startswith(("NUMBA_CPU_", "NUMBA_ENABLE_AVX")) for variable in os.environ):
        logging.getLogger("jitstride").warning(
            "jitstride: the installed kernels were built for %s and do not suit this machine, so "
            "each is compiled at its first use. Reinstall here with `pip install --no-cache-dir "
            "--force-reinstall --no-deps`, or with JITSTRIDE_PRECOMPILE=avx2 for mixed CPUs",
            theirs,
        )


def _compile(name: str, function: Callable[..., Any]) -> int:
    if address := _load(name):  # another thread, or process, came first
        return address
    if theirs := store.foreign_target(name):
        _say_why_shipped_kernels_are_unused(theirs)
    built = importlib.import_module("jitstride._runtime.compiler.objects").build(function, name)
    if numbas := [symbol for symbol in built.needs if not provide(symbol)]:
        # These helpers belong to this version of Numba, and exist only where it has been started.
        if missing := [symbol for symbol in numbas if not binding.address_of_symbol(symbol)]:
            raise RuntimeError(f"{name} needs {', '.join(missing)}, which this platform lacks")
    else:
        store.save(name, built)
    compiled.append(name)
    return link(name, built)


def address_of(function: Callable[..., Any], label: str = "") -> int:
    """Return a function of words as a C function, which gives its exception, its result or 0."""
    label = (label or function.__name__).strip("_<>")
    name = store.name_for(label, fingerprint(function))
    if address := _addresses.get(name) or _load(name):
        return address
    if not compiler.is_allowed:
        raise NotCompiledError(label)
    if sys.is_finalizing():
        raise RuntimeError(
            f"the kernel {label} is not compiled yet for these dtypes, and nothing can be once "
            "Python shuts down: do this work before the program ends, or in an atexit handler"
        )
    return shield.run(_compile, name, function)


def loaded_names() -> set[str]:
    """Return the names of all objects in this process."""
    return set(_addresses)


@atexit.register
def _import_while_possible() -> None:
    """A `__del__` that runs later can import neither LLVM, nor what NumPy's methods first need."""
    host()
    for method in "sum", "min", "max", "any", "all":
        getattr(np.zeros(1), method)()


shield.hold_during_fork(_linking)
