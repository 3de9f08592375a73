"""Floating-point flags that kernels raise, reported through NumPy's C API as NumPy's own are."""

import ctypes
import functools
import importlib
import operator

import numpy as np

from jitstride._kernels import Array

DIVIDE, OVERFLOW, UNDERFLOW, INVALID = 1, 2, 4, 8
ALL = DIVIDE | OVERFLOW | UNDERFLOW | INVALID

UMATH = importlib.import_module("numpy._core._multiarray_umath")
_pointer_of = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_ssize_t), ctypes.py_object, ctypes.c_char_p)
_API = _pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(UMATH._UFUNC_API, None)
READ_AND_CLEAR: int = _API[28]  # PyUFunc_getfperr
_give = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.c_int)(_API[46])


def new_flags(tasks: int) -> Array:
    """Return the array for the flags of a kernel's tasks: see `_kernels/float_flags.py`."""
    return np.array([READ_AND_CLEAR] + [0] * tasks)


def raised(flags: Array) -> int:
    """Return the flags that any task has left there."""
    return int(functools.reduce(operator.or_, flags[1:].tolist())) & ALL


def report(operation: str, flags: int) -> None:
    """Warn, raise or keep quiet, as `numpy.errstate` says."""
    if flags:
        _give(operation.encode(), flags)


def may_raise() -> bool:
    """Return whether `numpy.errstate` makes an exception of any flag."""
    return "raise" in np.geterr().values()
