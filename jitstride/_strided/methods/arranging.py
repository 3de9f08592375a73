"""Splitting by axis name, repeating, and views that change a tensor in place."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from jitstride._arrays import integers
from jitstride._memory.fresh import new_result_array
from jitstride._passes import copy_into
from jitstride._strided import views
from jitstride._strided.base import TensorBase
from jitstride._strided.layout import MismatchError, check_shape


def _counts(given: tuple[Any, ...], name: str) -> tuple[int, ...]:
    return integers(given[0] if len(given) == 1 else given, name)


class Arranging(TensorBase):
    """These follow PyTorch."""

    __slots__ = ()

    def _split_along(self, name: str, dim: int, least_rank: int, cuts: Any) -> tuple[Self, ...]:
        shape = self._layout[0]
        if len(shape) < least_rank:
            raise MismatchError(f"{name} needs at least {least_rank} dimensions, got shape {shape}")
        dim = min(dim, len(shape) - 1)
        if not np.ndim(cuts) and (
            not (count := integers(cuts, "sections")[0]) or shape[dim] % count
        ):
            raise MismatchError(
                f"{name} cannot cut the extent {shape[dim]} of dimension {dim} into {count} equal "
                "sections: use tensor_split"
            )
        return tuple(map(self._view, views.tensor_split(self._layout, cuts, dim)))

    def vsplit(self, indices_or_sections: ArrayLike) -> tuple[Self, ...]:
        """Return `tensor_split` along dimension 0, where a number of sections must divide it."""
        return self._split_along("vsplit", 0, 2, indices_or_sections)

    def hsplit(self, indices_or_sections: ArrayLike) -> tuple[Self, ...]:
        """Return the same as `vsplit` along dimension 1, or along the only one of a vector."""
        return self._split_along("hsplit", 1, 1, indices_or_sections)

    def dsplit(self, indices_or_sections: ArrayLike) -> tuple[Self, ...]:
        """Return the same as `vsplit` along dimension 2."""
        return self._split_along("dsplit", 2, 3, indices_or_sections)

    def repeat(self, *repeats: int | Sequence[int]) -> Self:
        """Return a contiguous copy that holds the whole tensor so many times along each dimension.

        This is PyTorch's meaning, which NumPy calls `tile`. Further counts add leading dimensions.

        Raises:
            RuntimeError: There are fewer counts than dimensions, or one is negative.

        >>> js.arange(2).repeat(2, 2).tolist()
        [[0, 1, 0, 1], [0, 1, 0, 1]]
        """
        items, counts = self._ndarray(), _counts(repeats, "repeats")
        if len(counts) < items.ndim or min(counts, default=0) < 0:
            raise MismatchError(
                f"repeat needs a count >= 0 for each dimension of shape {items.shape}, got {counts}"
            )
        pairs = [*zip(counts, (1,) * (len(counts) - items.ndim) + items.shape, strict=True)]
        check_shape(shape := tuple(count * extent for count, extent in pairs))
        if (result := new_result_array(shape, items.dtype)).size:
            # Each dimension is split into its copies and its own extent, less those that are 1.
            axes = [axis for n, m in pairs for axis in ((n, None), (m, slice(None))) if axis[0] > 1]
            source = items.squeeze()[(*[key for _, key in axes], ...)]
            copy_into(result.reshape([extent for extent, _ in axes]), source)
        return self._adopt(result)

    def tile(self, *dims: int | Sequence[int]) -> Self:
        """Return `repeat`, where missing leading counts are 1."""
        counts = _counts(dims, "dims")
        return self.repeat((1,) * (len(self._layout[0]) - len(counts)) + counts)

    def transpose_(self, dim0: int, dim1: int) -> Self:
        """Swap two of this tensor's dimensions, and return it. Its other views do not change."""
        return self._become(self._viewed(views.transpose, (dim0, dim1)))

    def swapdims_(self, dim0: int, dim1: int) -> Self:
        """Do `transpose_(dim0, dim1)`."""
        return self.transpose_(dim0, dim1)

    def swapaxes_(self, axis0: int, axis1: int) -> Self:
        """Do `transpose_(axis0, axis1)`."""
        return self.transpose_(axis0, axis1)

    def t_(self) -> Self:
        """Do `t()` in place, and return this tensor."""
        if len(shape := self._layout[0]) > 2:
            raise RuntimeError(f"t_() needs at most 2 dimensions, got shape {shape}")
        return self.transpose_(0, -1)

    def squeeze_(self, dim: int | Sequence[int] | None = None, *more: int) -> Self:
        """Do `squeeze` in place, and return this tensor."""
        return self._become(self._viewed(views.squeeze, ((dim, *more) if more else dim,)))

    def unsqueeze_(self, dim: int) -> Self:
        """Do `unsqueeze` in place, and return this tensor."""
        return self._become(self._viewed(views.unsqueeze, (dim,)))
