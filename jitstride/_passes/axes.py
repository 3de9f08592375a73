"""The axes that several strided operands share, reversed and fused into as few as possible."""

import functools
import math
from collections.abc import Iterable
from typing import NamedTuple

Ints = tuple[int, ...]


class Axis(NamedTuple):
    """A dimension that several operands share."""

    extent: int
    strides: Ints  # in each operand


@functools.lru_cache(maxsize=1024)
def broadcast_strides(shape: Ints, strides: Ints, rank: int) -> Ints:
    """Return an array's strides when it is broadcast to a rank: 0 along each axis of extent 1."""
    dims = zip(shape, strides, strict=True)
    return (0,) * (rank - len(shape)) + tuple([step * (n > 1) for n, step in dims])


def fused(axes: Iterable[Axis], lead: int = 0) -> list[Axis]:
    """Sort the axes by their strides in operand `lead`, and merge neighbours where possible.

    Two axes merge if, in every operand, the outer stride is the inner stride times the inner
    extent.
    """
    joined: list[Axis] = []
    for extent, strides in sorted(axes, key=lambda axis: abs(axis.strides[lead]) or math.inf):
        if joined and strides == tuple(joined[-1].extent * step for step in joined[-1].strides):
            joined[-1] = Axis(joined[-1].extent * extent, joined[-1].strides)
        elif extent > 1:
            joined.append(Axis(extent, strides))
    return joined


def ascending(shape: Ints, layouts: tuple[Ints, ...], lead: int) -> tuple[list[Axis], list[int]]:
    """Reverse each axis whose stride is negative in operand `lead`.

    Return the axes, and for each operand the offset of the item that now comes first.
    """
    axes, starts = [], [0] * len(layouts)
    for extent, strides in zip(shape, zip(*layouts, strict=True), strict=True):
        if strides[lead] < 0:
            starts = [at + (extent - 1) * step for at, step in zip(starts, strides, strict=True)]
            strides = tuple(-stride for stride in strides)
        axes.append(Axis(extent, strides))
    return axes, starts
