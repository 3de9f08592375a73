"""Apply a loop to ndarrays of any layouts, on all threads.

A `Launch` holds all that follows from the dtypes, shapes and strides. It is made once and cached,
so a repeated call only lists its arrays' addresses and calls the kernel.
"""

import math
from collections.abc import Sequence

import numpy as np

from jitstride._kernels import Array
from jitstride._kernels.float_flags import RAISED
from jitstride._kernels.map.tiled import BUFFERED, DIRECT, DRY, MASKED, STREAMED, run_tiles
from jitstride._memory.addresses import DATA_FIELD
from jitstride._memory.recycling import is_reused
from jitstride._passes.axes import broadcast_strides
from jitstride._passes.copy.plan import is_worth_streaming
from jitstride._passes.float_errors import UNWATCHED, WATCHED
from jitstride._passes.forms import Form, form_of, planner
from jitstride._passes.map.plan import Loop, Tiling, plan_pass
from jitstride._runtime.threads import BYTES_PER_WORK, tasks_for

_NO_RECIPE = np.zeros(1, np.intp)


class Launch:
    """A pass that fills a target, whose items are distinct, from operands that broadcast to it.

    Args:
        forms: Those of the target, and then of the operands.
        mode: How the target must be written; None if any way will do.
        lead: Whose order the loop follows: 0 for the target's, 1 for the first operand's.
        effort: How many times longer the loop takes than a copy.
        takes_constants: The loop heeds a step of 0.
    """

    def __init__(
        self,
        forms: Sequence[Form],
        mode: int | None = None,
        lead: int = 0,
        effort: int = 1,
        takes_constants: bool = False,
    ) -> None:
        self.forms = forms
        shape, sizes = forms[0].shape, tuple([form.dtype.itemsize for form in forms])
        layouts = tuple([broadcast_strides(form.shape, form.strides, len(shape)) for form in forms])
        written, *read = (form.nbytes * (0 not in form.strides) for form in forms)
        self._plan = lambda mode: plan_pass(
            shape, layouts, Loop(sizes, mode, takes_constants), lead
        )
        self._work = effort * math.prod(shape) * (sizes[0] + max(sizes)) // BYTES_PER_WORK
        may_stream = mode is None and is_worth_streaming(written, sum(read))
        self._mode = STREAMED if may_stream else DIRECT if mode is None else mode
        self._tilings: dict[int, list[Tiling]] = {}

    def run(
        self,
        loop: int,
        arrays: Sequence[Array],
        is_fresh: bool,
        recipe: Array = _NO_RECIPE,
        is_watched: bool = True,
        is_serial: bool = False,
        is_trial: bool = False,
    ) -> int:
        """Run a loop on arrays of those forms, and return its floating-point flags.

        The arguments are those of `run_pass`. A trial stores nothing.
        """
        if is_fresh and (arrays[0].base is None or not is_reused(arrays[0])):
            # A page that the system has just cleared is in cache, and few tasks should share it.
            mode, tasks = DIRECT, tasks_for(self._work, 1)
        else:
            mode, tasks = DRY if is_trial else self._mode, tasks_for(self._work)
        if (tilings := self._tilings.get(mode)) is None:
            tilings = self._tilings[mode] = self._plan(mode)
        words = [*(WATCHED if is_watched else UNWATCHED)]
        for array in arrays:
            words.append(id(array) + DATA_FIELD)
        places = np.array(words, np.intp)
        for pieces, table in tilings:
            run_tiles(1 if is_serial else min(tasks, pieces), table, places, loop, recipe)
        flags: int = places.item(RAISED)
        return flags


@planner
def _launch(mode: int | None, lead: int, *forms: Form) -> Launch:
    return Launch(forms, mode, lead)


def run_pass(
    loop: int,
    target: Array,
    operands: Sequence[Array],
    *,
    is_fresh: bool = False,
    may_fail: bool = False,
    is_watched: bool = False,
    is_serial: bool = False,
    is_masked: bool = False,
    lead: int = 0,
) -> int:
    """Fill a target whose items are distinct, by a loop from `_kernels/map/loops.py`.

    Args:
        operands: Arrays that broadcast to its shape. Each is the target, or lies apart from it.
        is_fresh: The target was just allocated, so nothing is lost if the loop fails.
        may_fail: The loop can raise, so it is tried on all items before any is stored.
        is_watched: Return the floating-point flags that were raised, instead of 0.
        is_serial: The loop must run on the calling thread.
        is_masked: The loop skips items, so it must write to the target itself, whatever its step.
        lead: As for `Launch`.
    """
    if not target.size:
        return 0
    arrays, mode = (target, *operands), MASKED if is_masked else None
    for operand in () if is_masked else operands:
        if operand is target:  # a complex item takes two stores, and LLVM may put a load between
            mode = BUFFERED if target.dtype.kind == "c" else DIRECT
    launch = _launch(mode, lead, *map(form_of, arrays))
    if may_fail and not is_fresh:
        launch.run(loop, arrays, False, _NO_RECIPE, False, is_serial, is_trial=True)
    return launch.run(loop, arrays, is_fresh, _NO_RECIPE, is_watched, is_serial)
