"""Rearrange items between SIMD registers. Sizes and counts are compile-time constants.

A *place* is `(base, offsets, first)`: rows of which row i starts at `base + offsets[first + i]`.
"""

from typing import Any

from jitstride._kernels.simd.ir_tools import call_llvm, constant, item_pointer, shuffle
from jitstride._kernels.simd.memory import lanes_type, read, write
from jitstride._runtime.calls import WORD
from jitstride._runtime.decorators import primitive
from jitstride._runtime.lazy import cgutils, types
from jitstride._runtime.target import cpu_has

WINDOW, NOT_PICKED = 16, 0x80
_HALF_REGISTER = 16  # x86 shuffles are cheap only within 16-byte halves


def _pick(builder: Any, itemsize: int, first: Any, second: Any, items: Any) -> Any:
    lanes = max(1, itemsize // 8)
    return shuffle(builder, first, second, (i * lanes + k for i in items for k in range(lanes)))


def _concatenate(builder: Any, vectors: list[Any]) -> Any:
    """Join vectors of one length, repeating the last up to a power-of-two count."""
    while len(vectors) > 1:
        pairs = zip(vectors[::2], [*vectors[1::2], vectors[-1]], strict=False)
        vectors = [shuffle(builder, a, b, range(2 * a.type.count)) for a, b in pairs]
    return vectors[0]


def _transpose_squares(builder: Any, itemsize: int, rows: list[Any], squares: int) -> list[Any]:
    """Transpose `squares` squares that lie side by side, by rounds of interleaving."""
    side = len(rows)
    middle = side // 2
    zips = [
        [
            square * side + start + i + other * squares * side
            for square in range(squares)
            for i in range(middle)
            for other in (0, 1)
        ]
        for start in (0, middle)
    ]
    for _ in range(side.bit_length() - 1):
        rows = [
            _pick(builder, itemsize, rows[i], rows[i + middle], items)
            for i in range(middle)
            for items in zips
        ]
    return rows


def _table_addresses(
    context: Any, builder: Any, place_type: Any, place: Any, count: int
) -> list[Any]:
    """Return `base + offsets[first + i]` for a place `(base, offsets, first)`."""
    base, offsets, first = cgutils.unpack_tuple(builder, place)
    pointers = (
        item_pointer(context, builder, place_type[1], offsets, builder.add(first, WORD(i)))
        for i in range(count)
    )
    return [builder.add(base, builder.load(pointer)) for pointer in pointers]


@primitive
def transpose_square(target: Any, source: Any, itemsize: Any, side: Any) -> Any:
    """Transpose `side x side` items from the rows of one place to those of another."""
    size, count = constant(itemsize), constant(side)
    part = min(count, _HALF_REGISTER // size)
    squares = count // part

    def emit(context: Any, builder: Any, to: Any, at: Any, *_: Any) -> None:
        sources = _table_addresses(context, builder, source, at, count)
        targets = _table_addresses(context, builder, target, to, count)
        for column in range(0, count, part):
            # Loading halves of two rows into one register saves the costly cross-half shuffle.
            pieces = [
                read(builder, builder.add(row, WORD(column * size)), lanes_type(size, part))
                for row in sources
            ]
            rows = [_concatenate(builder, pieces[i::part]) for i in range(part)]
            for i, row in enumerate(_transpose_squares(builder, size, rows, squares)):
                write(builder, targets[column + i], row)

    return types.none, emit


@primitive
def split_channels(planes: Any, pixels: Any, itemsize: Any, channels: Any, width: Any) -> Any:
    """Spread `width` packed pixels over the rows of the place `planes`."""
    size, count, length = constant(itemsize), constant(channels), constant(width)

    def emit(context: Any, builder: Any, to: Any, at: Any, *_: Any) -> None:
        targets = _table_addresses(context, builder, planes, to, count)
        packed = read(builder, at, lanes_type(size, count * length))
        for channel, target in enumerate(targets):
            items = range(channel, count * length, count)
            write(builder, target, _pick(builder, size, packed, packed, items))

    return types.none, emit


@primitive
def merge_channels(pixels: Any, planes: Any, itemsize: Any, channels: Any, width: Any) -> Any:
    """Pack `width` pixels from the rows of the place `planes`."""
    size, count, length = constant(itemsize), constant(channels), constant(width)

    def emit(context: Any, builder: Any, to: Any, at: Any, *_: Any) -> None:
        sources = _table_addresses(context, builder, planes, at, count)
        rows = _concatenate(builder, [read(builder, a, lanes_type(size, length)) for a in sources])
        items = (channel * length + i for i in range(length) for channel in range(count))
        write(builder, to, _pick(builder, size, rows, rows, items))

    return types.none, emit


@primitive
def move_stepped(target: Any, source: Any, itemsize: Any, step: Any, count: Any) -> Any:
    """Pack `count` items that lie `step` items apart, reading only from the first to the last."""
    size, stride, length = constant(itemsize), constant(step), constant(count)
    lowest = min(0, stride * (length - 1))
    loads = abs(stride)
    span = loads * (length - 1) + 1
    starts = [min(i * length, span - length) for i in range(loads)]

    def emit(_: Any, builder: Any, to: Any, at: Any, *__: Any) -> None:
        addresses = (builder.add(at, WORD((lowest + start) * size)) for start in starts)
        whole = _concatenate(
            builder, [read(builder, a, lanes_type(size, length)) for a in addresses]
        )
        positions = (i * stride - lowest for i in range(length))
        items = (p // length * length + p - starts[p // length] for p in positions)
        write(builder, to, _pick(builder, size, whole, whole, items))

    return types.none, emit


def byte_lookup() -> str | None:
    """Return the CPU's instruction that picks bytes by a variable mask, if it has one."""
    if cpu_has("neon"):
        return "llvm.aarch64.neon.tbl1.v16i8"
    return "llvm.x86.ssse3.pshuf.b.128" if cpu_has("ssse3") else None


@primitive
def move_picked(target: Any, source: Any, masks: Any, count: Any) -> Any:
    """Write 16 bytes picked from `count` rows of 16, at the place `source`. Each row has a mask of
    16 bytes, which holds the position of a byte or NOT_PICKED."""
    rows, bytes_type = constant(count), lanes_type(1, WINDOW)

    def emit(context: Any, builder: Any, to: Any, at: Any, first_mask: Any, _: Any) -> None:
        result = bytes_type(None)
        for i, row in enumerate(_table_addresses(context, builder, source, at, rows)):
            mask = builder.add(first_mask, WORD(i * WINDOW))
            operands = (read(builder, address, bytes_type) for address in (row, mask))
            picked = call_llvm(builder, str(byte_lookup()), bytes_type, *operands)
            result = builder.or_(result, picked)
        write(builder, to, result)

    return types.none, emit
