"""Floating-point flags that kernels raise, reported through NumPy's C API as NumPy's own are."""

import ctypes
import functools
import importlib

import numpy as np

from jitstride._kernels import Array
from jitstride._kernels.float_flags import RAISED

DIVIDE, OVERFLOW, UNDERFLOW, INVALID = 1, 2, 4, 8

UMATH = importlib.import_module("numpy._core._multiarray_umath")
_pointer_of = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_ssize_t), ctypes.py_object, ctypes.c_char_p)
_API = _pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(UMATH._UFUNC_API, None)
READ_AND_CLEAR: int = _API[28]  # PyUFunc_getfperr
_give = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.c_int)(_API[46])


WATCHED, UNWATCHED = (READ_AND_CLEAR, 0), (0, 0)  # a kernel's words: see `_kernels/float_flags.py`


def new_flags() -> Array:
    """Return the array in which a kernel's tasks leave their flags."""
    return np.array(WATCHED)


def raised(words: Array) -> int:
    """Return the flags that any task has left there."""
    flags: int = words.item(RAISED)
    return flags


def report(operation: str, flags: int) -> None:
    """Warn, raise or keep quiet, as `numpy.errstate` says."""
    if flags:
        _give(operation.encode(), flags)


def may_raise() -> bool:
    """Return whether `numpy.errstate` makes an exception of any flag."""
    return _has_raise(UMATH._extobj_contextvar.get())


@functools.lru_cache(maxsize=1)
def _has_raise(_settings: object) -> bool:
    """NumPy makes a new object of its settings whenever they change."""
    return "raise" in np.geterr().values()
