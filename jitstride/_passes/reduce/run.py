"""Plan, cache and launch a reduction of real items, over any axes of any layout."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jitstride._kernels import Array
from jitstride._kernels.float_flags import RAISED
from jitstride._kernels.map import loops
from jitstride._kernels.reduce.box import box_loop_address
from jitstride._kernels.reduce.families import Family
from jitstride._kernels.reduce.tiled import reduce_boxes
from jitstride._memory.addresses import DATA_FIELD
from jitstride._memory.fresh import new_result_array
from jitstride._passes.axes import Axis, Ints
from jitstride._passes.casting import chain
from jitstride._passes.float_errors import WATCHED
from jitstride._passes.forms import DType, Form
from jitstride._passes.reduce.plan import Boxes, Output
from jitstride._runtime.threads import BYTES_PER_WORK, tasks_for


class Reduction(NamedTuple):
    """A family, with the dtypes that it works in."""

    family: Family
    casts: tuple[DType, ...]  # that items pass through
    planes: tuple[DType, ...]  # of its state
    results: tuple[DType | None, ...]  # what the first planes are stored as, if at all


def _output(plane: int, held: DType, stored: DType) -> Output:
    cast = (
        0 if held == stored else loops.loop_address(loops.same, chain(held, stored), chain(stored))
    )
    return Output(plane, cast, stored.itemsize)


def _boxes(family: Family, dims: Ints, operands: Sequence[Form]) -> Boxes:
    shape = operands[0].shape
    kept = [dim for dim in range(len(shape)) if dim not in dims]
    steps = [[0] * len(shape) for _ in range(2)]  # of the output, and of the index
    for own, some in zip(steps, (kept, dims * family.has_indices), strict=True):
        for position, dim in enumerate(some):
            own[dim] = math.prod(shape[later] for later in some[position + 1 :])
    strides = zip(operands[0].strides, operands[-1].strides, *steps, strict=True)
    sizes = tuple(operand.dtype.itemsize for operand in operands)
    return Boxes([*map(Axis, shape, strides)], sizes, family.has_indices)


class ReductionLaunch:
    """Reduces one or two non-empty arrays of one shape, over the ascending dimensions `dims`.

    Args:
        option: The bits of the family's option, as a word.
        divisor: Divides the first result.
        is_root: Take the square root of that.

    Attributes:
        counts: None if the results are final. If the reduction is split, they are instead all
            planes of the states, with a first axis for the splits, which the caller must combine.
            This then has the number of items in each split, once the launch has run.
    """

    def __init__(
        self,
        reduction: Reduction,
        dims: Ints,
        *operands: Form,
        option: int = 0,
        divisor: float = 1.0,
        is_root: bool = False,
    ) -> None:
        (family, casts, planes, results), x = reduction, operands[0]
        self.forms, boxes = operands, _boxes(family, dims, operands)
        is_split = boxes.splits > 1
        stored = {k: d for k, d in enumerate(planes if is_split else results) if d is not None}
        chains = [chain(operand.dtype, *casts) for operand in operands]
        loop = box_loop_address(family, chains[0], "".join(chains[1:]), chain(*planes))
        self._table = boxes.table(loop, [_output(k, planes[k], d) for k, d in stored.items()])
        shape = tuple(extent for dim, extent in enumerate(x.shape) if dim not in dims)
        self._shape, self._dtypes = (boxes.splits,) * is_split + shape, [*stored.values()]
        self._option, self._split_items = option, math.prod(shape)
        self._units = boxes.splits * boxes.kept_boxes
        self._work = sum(operand.nbytes for operand in operands) // BYTES_PER_WORK
        counts = np.empty(boxes.splits, np.intp)  # every run writes the same numbers
        self.counts = counts if is_split else None
        self._last_arguments = (1.0, False, counts) if is_split else (divisor, is_root, counts)

    def run(self, x: Array, y: Array) -> tuple[list[Array], int]:
        """Return the contiguous results, and the floating-point flags. For one operand, y is x.

        Lanes that were discarded may have raised flags too.
        """
        # The fields of a `tiled.Call`, which would take a tenth of a small reduction to build.
        words = [*WATCHED, self._option, id(x) + DATA_FIELD, id(y) + DATA_FIELD, self._split_items]
        outputs = []
        for dtype in self._dtypes:
            outputs.append(output := new_result_array(self._shape, dtype))
            words.append(id(output) + DATA_FIELD)
        tasks, call_words = min(self._units, tasks_for(self._work)), np.array(words, np.intp)
        reduce_boxes(tasks, self._table, call_words, *self._last_arguments)
        return outputs, call_words.item(RAISED)
