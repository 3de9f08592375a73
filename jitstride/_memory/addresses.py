"""The address of an ndarray's data."""

import ctypes

from jitstride._kernels import Array

DATA_FIELD = object.__basicsize__  # the offset of an ndarray's data pointer, in NumPy's ABI


def address(array: Array) -> int:
    """Return where an array's first item lies. `ctypes.data` is slow, and fails as Python exits."""
    return ctypes.c_ssize_t.from_address(id(array) + DATA_FIELD).value
