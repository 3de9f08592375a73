"""Floating-point flags that kernels raise, reported through NumPy's C API as NumPy's own are."""

import ctypes
import importlib

import numpy as np

DIVIDE, OVERFLOW, UNDERFLOW, INVALID = 1, 2, 4, 8
ALL = DIVIDE | OVERFLOW | UNDERFLOW | INVALID

UMATH = importlib.import_module("numpy._core._multiarray_umath")
_pointer_of = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_ssize_t), ctypes.py_object, ctypes.c_char_p)
_API = _pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(UMATH._UFUNC_API, None)
READ_AND_CLEAR: int = _API[28]  # PyUFunc_getfperr
_give = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.c_int)(_API[46])


def report(operation: str, flags: int) -> None:
    """Warn, raise or keep quiet, as `numpy.errstate` says."""
    if flags:
        _give(operation.encode(), flags)


def may_raise() -> bool:
    """Return whether `numpy.errstate` makes an exception of any flag."""
    return "raise" in np.geterr().values()
