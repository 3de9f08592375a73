"""Lets users' `@njit` functions take our classes, without importing Numba until one does.

Numba asks a value of an unknown class for its `_numba_type_`. Importing this module gives that
attribute to the three classes, and the first request loads the code that defines their types.
"""

import functools
from typing import Any

from jitstride._runtime.lazy import numba
from jitstride._sparse.matrices import COOTensor, CSRTensor
from jitstride._strided.tensor import Tensor


@functools.cache
def _dense_typing() -> Any:
    from jitstride._interop import numba_types

    return numba_types.tensor_type


def _dense_type(tensor: Tensor) -> Any:
    return _dense_typing()(tensor._ndarray())


def _sparse_type(matrix: CSRTensor | COOTensor) -> Any:
    from jitstride._interop import numba_products  # noqa: F401 (registers the types and products)

    return numba.typeof(matrix)


for _class, _typing in (Tensor, _dense_type), (CSRTensor, _sparse_type), (COOTensor, _sparse_type):
    _class._numba_type_ = property(_typing)  # type: ignore[union-attr]
