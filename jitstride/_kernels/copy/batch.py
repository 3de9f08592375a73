"""Share a batch of small matrix products among threads. BLAS would run each on one thread, and
NumPy would run them one after another. Each is a call of the inner loop of NumPy's `matmul`."""

import numpy as np

from jitstride._kernels import Array
from jitstride._kernels.float_flags import clear_flags, note_flags
from jitstride._kernels.simd.memory import address_of
from jitstride._kernels.simd.scalars import get, put, stack_array
from jitstride._kernels.split import even_share
from jitstride._runtime.calls import call, on_stack
from jitstride._runtime.jit import kernel

# A job is this header, which ends in the nine steps that the loop takes; and then, for each axis
# of the batch, fastest first, its extent and its step in each of the three arrays.
FUNCTION, DATA, PRODUCTS, ROWS, INNER, COLUMNS, ADDRESSES = range(7)
STEPS, HEADER, FIELDS = ADDRESSES + 3, ADDRESSES + 12, 4


@kernel
def run_products(task: int, tasks: int, job: Array, flags: Array) -> None:
    clear_flags(flags)
    places = stack_array(3, np.intp)
    product, stop = even_share(task, tasks, get(job, PRODUCTS))
    while product < stop:
        count, rest = min(get(job, HEADER) - product % get(job, HEADER), stop - product), product
        for k in range(3):
            put(places, k, get(job, ADDRESSES + k))
        for fields in range(HEADER, job.size, FIELDS):
            for k in range(3):
                put(places, k, get(places, k) + rest % get(job, fields) * get(job, fields + 1 + k))
            rest //= get(job, fields)
        extents = on_stack((count, get(job, ROWS), get(job, INNER), get(job, COLUMNS)))
        steps = address_of(job) + 8 * STEPS
        call(get(job, FUNCTION), (address_of(places), extents, steps, get(job, DATA)))
        product += count
    note_flags(flags, task)
