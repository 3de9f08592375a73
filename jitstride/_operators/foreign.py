"""Operators whose products are not ours: a user's function, or a dense NumPy array."""

import copy
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from jitstride._arrays import as_ndarray
from jitstride._dtypes import DType, value_dtype
from jitstride._entries import dense
from jitstride._kernels import Array
from jitstride._operators.operator import Operator
from jitstride._operators.sparse import Plain
from jitstride._passes import cast_into, copy_into
from jitstride._passes.vectors import scale_into, unscaled_room
from jitstride._runtime.scratch import keeping_scratch, scratch


class _OfBlocks:
    def __init__(self, function: Callable[[Array], Any], size: int) -> None:
        self.function, self.shape = function, (size, size)

    def matvec(self, x: Array) -> Any:
        return self.function(x[:, None])


def in_blocks(given: Any, size: int) -> Any:
    """Return a plain function as an operator that calls it with blocks, and else the argument."""
    return _OfBlocks(given, size) if callable(given) and not hasattr(given, "matvec") else given


class Foreign(Operator):
    """A function of a vector. Its dtype, if it states none, is known after `find_dtype`."""

    takes_any_dtype = False

    def __init__(
        self, function: Callable[[Array], Any], source: Any, shape: Any, name: str
    ) -> None:
        self._function, self._source, self._name = function, source, name
        self.shape, stated = tuple(shape), getattr(source, "dtype", None)
        self._is_typed = stated is not None
        self.dtype = value_dtype(stated if self._is_typed else bool, name)

    def find_dtype(self, x: Array) -> DType:
        """Return the dtype, which a function that states none shows by its product with x."""
        if not self._is_typed:
            self.dtype, self._is_typed = value_dtype(self._call(x.copy()).dtype, self._name), True
        return self.dtype

    def _call(self, x: Array) -> Array:
        product = as_ndarray(self._function(x), f"the product of {self._name}")
        if product.size != self.shape[0]:
            raise ValueError(
                f"the product of {self._name} has shape {product.shape}, "
                f"expected ({self.shape[0]},)"
            )
        return product.reshape(self.shape[0])

    def apply(self, x: Array, y: Array, alpha: Any, beta: Any) -> None:
        copy_into(given := scratch(self, x.size, x.dtype), x)  # the function may overwrite it
        with keeping_scratch(False):
            result = self._call(given)
        self._store(result, y, alpha, beta)

    def _store(self, result: Array, y: Array, alpha: Any, beta: Any) -> None:
        if not np.can_cast(result.dtype, y.dtype, "same_kind"):
            raise TypeError(f"the product of {self._name} is {result.dtype}, expected {y.dtype}")
        cast_into(product := unscaled_room(y, beta), result)
        scale_into(y, product, alpha, beta)

    def apply_block(self, x: Array, y: Array, alpha: Any, beta: Any) -> None:
        if not callable(function := self._block_function()):
            return super().apply_block(x, y, alpha, beta)
        copy_into(given := scratch(self, x.shape, x.dtype), x)
        with keeping_scratch(False):
            result = as_ndarray(function(given), f"the product of {self._name}")
        if result.shape != y.shape:
            raise ValueError(
                f"the product of {self._name} has shape {result.shape}, expected {y.shape}"
            )
        return self._store(result, y, alpha, beta)

    def _block_function(self) -> Any:
        return self._source.function if isinstance(self._source, _OfBlocks) else None

    def adjoint(self) -> Operator:
        if not callable(function := getattr(self._source, "rmatvec", None)):
            return super().adjoint()
        twin = copy.copy(self)
        twin._function, twin.shape = function, self.shape[::-1]
        twin._source = SimpleNamespace(rmatvec=self._function)
        return twin

    def diagonal(self) -> Array | None:
        read = getattr(self._source, "diagonal", None)
        return as_ndarray(read(), "the diagonal").reshape(-1) if callable(read) else None


class Dense(Foreign):
    """An array, whose products are NumPy's."""

    takes_any_dtype = True

    def __init__(self, array: Array, name: str) -> None:
        super().__init__(array.__matmul__, array, array.shape, name)

    @property
    def array(self) -> Array:
        return self._source

    def _block_function(self) -> Any:
        return self._function

    def adjoint(self) -> Operator:
        return Dense(self._source.conj().T, self._name)

    def own_block(self) -> Operator:
        return Plain(dense.from_dense(self._source, self._name))
