"""Named records inside a plan's table.

A plan of variable size reaches its kernel as one array of words, a *table*. Each kind of record in
it is a NamedTuple of integers, which the planner writes with `_passes/table.py` and the kernel
reads with `record_at`. So the class is the only statement of the layout. Records refer to one
another by their offsets in bytes from the start of the table, where the header lies.
"""

from typing import Any

from jitstride._kernels.simd.ir_tools import as_word
from jitstride._kernels.simd.memory import read
from jitstride._runtime.calls import WORD, WORD_BYTES
from jitstride._runtime.decorators import primitive
from jitstride._runtime.lazy import types


def record_bytes(record: Any) -> int:
    """Return the size of a record class."""
    return WORD_BYTES * len(record._fields)


@primitive
def record_at(record: Any, start: Any, number: Any) -> Any:
    """Return record `number` of those that lie from an address on. Unused fields cost nothing."""
    count = len(record.instance_class._fields)
    result = types.NamedUniTuple(types.intp, count, record.instance_class)

    def emit(context: Any, builder: Any, _: Any, first: Any, index: Any) -> Any:
        skipped = builder.mul(as_word(context, builder, index, number), WORD(WORD_BYTES * count))
        at = builder.add(first, skipped)
        fields = [read(builder, builder.add(at, WORD(WORD_BYTES * i)), WORD) for i in range(count)]
        return context.make_tuple(builder, result, fields)

    return result, emit
