"""When a pass of ours beats NumPy's own loop. The answer never depends on the thread count."""

from jitstride._passes.axes import ascending, broadcast_strides, fused
from jitstride._passes.forms import DType, Form
from jitstride._runtime.threads import BYTES_PER_WORK, TASK_GRAIN

PASS_FROM_ITEMS = 32 * 1024  # where NumPy's loop is strided or casts, but its rows are long
# Where it is slow: it converts float16 item by item, and starts its loop anew for each short row.
SLOW_FROM_ITEMS, SHORT_ROW = 2048, 12
SHARED_BYTES = 2 * TASK_GRAIN * BYTES_PER_WORK  # read and written: enough for two tasks


def is_number(dtype: DType) -> bool:
    """Return whether kernels can cast a dtype."""
    return dtype.kind in "biufc" and dtype.char in "?bhilqpBHILQPefdFD"


def suits_a_pass(target: Form, *operands: Form, effort: int = 1) -> bool:
    """Return whether a pass should fill a target from operands that broadcast to its shape.

    `effort` is how many times longer the loop takes than a copy.
    """
    shape, size, forms = target.shape, target.size, (target, *operands)
    dtypes = [form.dtype for form in forms]
    if size < SLOW_FROM_ITEMS or not all(map(is_number, dtypes)):
        return False
    traffic = size * (target.dtype.itemsize + max(dtype.itemsize for dtype in dtypes))
    if effort * traffic >= SHARED_BYTES or any(dtype.char == "e" for dtype in dtypes):
        return True
    layouts = tuple(broadcast_strides(form.shape, form.strides, len(shape)) for form in forms)
    if not (axes := fused(ascending(shape, layouts, 0)[0])):
        return False
    if len(axes) > 1:
        return axes[0].extent < SHORT_ROW or size >= PASS_FROM_ITEMS
    steps = zip(axes[0].strides, dtypes, strict=True)
    return size >= PASS_FROM_ITEMS and any(step not in (0, dtype.itemsize) for step, dtype in steps)
