"""What `Tensor.__array_namespace__` returns, through which einops and others rearrange tensors."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from jitstride._strided.joining import concatenated, stacked


class Namespace:
    """The array API's functions that rearrange give tensors. All its other names are NumPy's."""

    def __init__(self, as_tensor: Callable[[Any], Any]) -> None:
        self._as_tensor = as_tensor

    def __getattr__(self, name: str) -> Any:
        return getattr(np, name)

    def reshape(self, x: Any, /, shape: Sequence[int], *, copy: bool | None = None) -> Any:
        return self._as_tensor(x).reshape(shape, copy=copy)

    def permute_dims(self, x: Any, /, axes: Sequence[int]) -> Any:
        return self._as_tensor(x).permute(axes)

    def expand_dims(self, x: Any, /, axis: int = 0) -> Any:
        return self._as_tensor(x).unsqueeze(axis)

    def broadcast_to(self, x: Any, /, shape: Sequence[int]) -> Any:
        return self._as_tensor(x).expand(shape)

    def stack(self, arrays: Iterable[Any], /, *, axis: int = 0) -> Any:
        return self._as_tensor(stacked(arrays, axis))

    def concat(self, arrays: Iterable[Any], /, *, axis: int | None = 0) -> Any:
        if axis is None:
            arrays, axis = (self.reshape(x, (-1,)) for x in arrays), 0
        return self._as_tensor(concatenated(arrays, axis))
