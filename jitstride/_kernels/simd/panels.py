"""Load and store the rows of a block of columns as SIMD vectors.

A *panel* is some adjacent columns of a C-ordered block. A vector of n items can hold a row of any
panel from n / 2 to n columns wide: its lower half holds the row's first items, and its upper half
the last ones, which may overlap. So a few kernels serve every width, with no masks and no reads
past the end.
"""

from typing import Any, NamedTuple

from jitstride._kernels import Array
from jitstride._kernels.simd.ir_tools import as_word, item_pointer, shuffle
from jitstride._kernels.simd.memory import address_of, emit_prefetch, mark_streamed
from jitstride._kernels.simd.vectors import vector_pointer, vmadd
from jitstride._runtime.calls import WORD
from jitstride._runtime.decorators import inline, primitive
from jitstride._runtime.lazy import cgutils, own_types, types
from jitstride._runtime.machine import LINE_BYTES

_ALIGNMENT = 16  # of a store that bypasses the caches
_STREAMED_BYTES = 24 << 20  # of y, which with as much of x would leave the cache anyway


class Panel(NamedTuple):
    """The columns that a kernel is working on. Its x and y start at the first of them."""

    stride: int  # the width of the whole block
    width: int
    ahead: int  # by how many entries to prefetch rows of x; 0 for not at all


def _half_starts(context: Any, builder: Any, vector: Any, row: Any, values: Any) -> list[Any]:
    stride, width, _ = cgutils.unpack_tuple(builder, values[1], 3)
    start = builder.mul(as_word(context, builder, values[0], row), stride)
    return [start, builder.add(start, builder.sub(width, WORD(vector.count // 2)))]


@primitive
def get_row(like: Any, block: Any, row: Any, panel: Any) -> Any:
    """Return a row, in a vector like another."""
    half = own_types.Vector(block.dtype, like.count // 2)

    def emit(context: Any, builder: Any, _: Any, items: Any, *place: Any) -> Any:
        starts = _half_starts(context, builder, like, row, place)
        pointers = (vector_pointer(context, builder, half, block, items, at) for at in starts)
        first, last = (builder.load(pointer, align=1) for pointer in pointers)
        return shuffle(builder, first, last, range(like.lanes))

    return own_types.Vector(block.dtype, like.count), emit


def _row_writer(is_streamed: bool) -> Any:
    @primitive
    def write_row(vector: Any, block: Any, row: Any, panel: Any) -> Any:
        half = own_types.Vector(block.dtype, vector.count // 2)

        def emit(context: Any, builder: Any, value: Any, items: Any, *place: Any) -> None:
            for i, at in enumerate(_half_starts(context, builder, vector, row, place)):
                lanes = shuffle(builder, value, value, range(i * half.lanes, (i + 1) * half.lanes))
                pointer = vector_pointer(context, builder, half, block, items, at)
                store = builder.store(lanes, pointer, align=_ALIGNMENT if is_streamed else 1)
                if is_streamed:
                    mark_streamed(builder, store)

        return types.none, emit

    return write_row


put_row, _stream_row = _row_writer(False), _row_writer(True)


@primitive
def prefetch_row(like: Any, block: Any, row: Any, panel: Any) -> Any:
    """Hint that a row will be used soon. Any row is harmless."""

    def emit(context: Any, builder: Any, _: Any, items: Any, *place: Any) -> None:
        half, (start, second) = like.count // 2, _half_starts(context, builder, like, row, place)
        line = LINE_BYTES // context.get_abi_sizeof(context.get_data_type(block.dtype))
        steps = [(start, i) for i in range(0, half, line)] + [(second, half - 1)]
        for base, i in steps + [(second, i) for i in range(0, half * (half >= line), line)]:
            at = builder.add(base, WORD(i))
            emit_prefetch(builder, item_pointer(context, builder, block, items, at, checked=False))

    return types.none, emit


@primitive
def zeros_like(vector: Any) -> Any:
    """Return a vector of zeros."""
    return vector, lambda context, *_: context.get_constant_null(vector)


@inline
def add_row(total: Any, value: Any, x: Array, row: int, panel: Panel) -> Any:
    """Return `total + value * x[row]`."""
    return vmadd(total, value, get_row(total, x, row, panel))


@inline
def store_row(total: Any, y: Array, row: int, panel: Panel, alpha: Any, beta: Any) -> None:
    """Set `y[row] = alpha * total + beta * y[row]`."""
    if alpha != 1:
        total = vmadd(zeros_like(total), alpha, total)
    if beta != 0:
        total = add_row(total, beta, y, row, panel)
    put_row(total, y, row, panel)


@inline
def is_streamed(y: Array, items: int, panel: Panel, beta: Any) -> bool:
    """Return whether the rows of y, stored in order, should bypass the caches.

    That makes large DIA products up to twice as fast; it gains too little for CSR, which spends its
    time on reading. Rows must fill the vector, since overlapping halves would write lines twice.
    """
    is_whole = (panel.stride == items) & (items * y.itemsize >= 2 * LINE_BYTES)
    is_large = y.size * y.itemsize >= _STREAMED_BYTES
    return is_whole & is_large & (beta == 0) & (address_of(y) % _ALIGNMENT == 0)


@inline
def stream_row(total: Any, y: Array, row: int, panel: Panel, alpha: Any) -> None:
    """Set `y[row] = alpha * total` without reading its lines. Finish with `fence`."""
    if alpha != 1:
        total = vmadd(zeros_like(total), alpha, total)
    _stream_row(total, y, row, panel)
