"""Plan, cache and launch a reduction of real items, over any axes of any layout."""

import functools
import math
from typing import NamedTuple

import numpy as np

from jitstride._kernels import Array
from jitstride._kernels.map import loops
from jitstride._kernels.reduce.box import box_loop_address
from jitstride._kernels.reduce.families import Family
from jitstride._kernels.reduce.tiled import Call, reduce_boxes
from jitstride._memory.addresses import DATA_FIELD
from jitstride._memory.fresh import new_array
from jitstride._passes import float_errors
from jitstride._passes.axes import Axis, Ints
from jitstride._passes.casting import DType, chain
from jitstride._passes.reduce.plan import Boxes, Output
from jitstride._runtime.machine import require_memory
from jitstride._runtime.threads import BYTES_PER_WORK, tasks_for

_PLANS_KEPT = 64


class Reduction(NamedTuple):
    """A family, with the dtypes that it works in."""

    family: Family
    casts: tuple[DType, ...]  # that items pass through
    planes: tuple[DType, ...]  # of its state
    results: tuple[DType | None, ...]  # what the first planes are stored as, if at all


class _ReductionPlan(NamedTuple):
    table: Array
    splits: int
    units: int
    shape: Ints  # of the result
    dtypes: list[DType]  # of the arrays that the kernel fills


def _output(plane: int, held: DType, stored: DType) -> Output:
    cast = (
        0 if held == stored else loops.loop_address(loops.same, chain(held, stored), chain(stored))
    )
    return Output(plane, cast, stored.itemsize)


@functools.lru_cache(maxsize=_PLANS_KEPT)
def _plan(
    reduction: Reduction, shape: Ints, dims: Ints, *operands: tuple[DType, Ints]
) -> _ReductionPlan:
    family, casts, planes, results = reduction
    kept = [dim for dim in range(len(shape)) if dim not in dims]
    steps = [[0] * len(shape) for _ in range(2)]  # of the output, and of the index
    for own, some in zip(steps, (kept, dims * family.has_indices), strict=True):
        for position, dim in enumerate(some):
            own[dim] = math.prod(shape[later] for later in some[position + 1 :])
    dtypes, layouts = zip(*operands, strict=True)
    strides = zip(layouts[0], layouts[-1], *steps, strict=True)
    sizes = tuple(dtype.itemsize for dtype in dtypes)
    boxes = Boxes([*map(Axis, shape, strides)], sizes, family.has_indices)
    stored = {k: d for k, d in enumerate(planes if boxes.splits > 1 else results) if d is not None}
    chains = [chain(dtype, *casts) for dtype in dtypes]
    loop = box_loop_address(family, chains[0], "".join(chains[1:]), chain(*planes))
    table = boxes.table(loop, [_output(k, planes[k], dtype) for k, dtype in stored.items()])
    units = boxes.splits * boxes.kept_boxes
    return _ReductionPlan(
        table, boxes.splits, units, tuple(shape[dim] for dim in kept), [*stored.values()]
    )


def run_reduction(
    reduction: Reduction,
    operands: tuple[Array, ...],
    dims: Ints,
    option: int = 0,
    divisor: float = 1.0,
    is_root: bool = False,
) -> tuple[list[Array], Array | None, int]:
    """Reduce one or two non-empty arrays of one shape over the ascending dimensions `dims`.

    Args:
        option: The bits of the family's option, as a word.
        divisor: Divides the first result.
        is_root: Take the square root of that.

    Returns:
        `(results, counts, flags)`. Usually the results are final and contiguous, and `counts` is
        None. If the reduction was split, they are instead all planes of the states, with a first
        axis for the splits, and `counts` has each split's items. The caller then combines them.
        `flags` are the floating-point flags, which discarded lanes may have raised too.
    """
    x, y = operands[0], operands[-1]
    table, splits, units, shape, dtypes = _plan(
        reduction, x.shape, dims, *[(array.dtype, array.strides) for array in operands]
    )
    size, counts = math.prod(shape), np.empty(splits, np.intp)
    if splits > 1:
        shape, divisor, is_root = (splits, *shape), 1.0, False
    require_memory(size * sum([dtype.itemsize for dtype in dtypes]), f"a result of shape {shape}")
    outputs = [new_array(shape, dtype) for dtype in dtypes]
    x_place, y_place, *places = [id(array) + DATA_FIELD for array in (x, y, *outputs)]
    tasks = min(units, tasks_for(x.nbytes * len(operands) // BYTES_PER_WORK))
    words = np.array([*Call(option, x_place, y_place, size), *places])
    reduce_boxes(
        tasks, table, words, divisor, is_root, counts, flags := float_errors.new_flags(tasks)
    )
    return outputs, counts if splits > 1 else None, float_errors.raised(flags)
