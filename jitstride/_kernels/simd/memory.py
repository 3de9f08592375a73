"""Moves between raw addresses, for copies that care about item sizes but not dtypes."""

from typing import Any

from llvmlite import ir

from jitstride._kernels.simd.ir_tools import (
    I32,
    as_word,
    call_llvm,
    constant,
    item_pointer,
    splat,
)
from jitstride._runtime.calls import WORD
from jitstride._runtime.decorators import primitive
from jitstride._runtime.jit import inline
from jitstride._runtime.lazy import cgutils, types
from jitstride._runtime.machine import LINE_BYTES

_INTO_L1, _INTO_L2 = 3, 2  # LLVM's degrees of locality
_STREAM_AHEAD = 512  # items


def lanes_type(itemsize: int, count: int) -> Any:
    """Return a vector type for `count` items; a 16-byte item takes two lanes."""
    lane_bytes = min(itemsize, 8)
    return ir.VectorType(ir.IntType(8 * lane_bytes), count * itemsize // lane_bytes)


def read(builder: Any, address: Any, value_type: Any) -> Any:
    """Load from an integer address of any alignment."""
    return builder.load(builder.inttoptr(address, value_type.as_pointer()), align=1)


def write(builder: Any, address: Any, value: Any) -> None:
    """Store to an integer address of any alignment."""
    builder.store(value, builder.inttoptr(address, value.type.as_pointer()), align=1)


@primitive
def word_at(address: Any) -> Any:
    """Return the word at an address."""
    return types.intp, lambda _, builder, at: read(builder, at, WORD)


@inline
def nth_word(start: int, number: int) -> int:
    """Return one of the words that lie from an address on."""
    return word_at(start + 8 * number)


@primitive
def address_of(array: Any) -> Any:
    """Return the address of an array's first item."""

    def emit(context: Any, builder: Any, value: Any) -> Any:
        data = context.make_array(array)(context, builder, value).data
        return builder.ptrtoint(data, WORD)

    return types.intp, emit


@primitive
def move(target: Any, source: Any, size: Any) -> Any:
    """Copy a constant, power-of-two number of bytes through registers."""
    value_type = lanes_type(constant(size), 1)
    return types.none, lambda _, b, to, at, __: write(b, to, read(b, at, value_type))


@primitive
def move_repeated(target: Any, source: Any, itemsize: Any, count: Any) -> Any:
    """Write a constant number of copies of one item of at most 8 bytes."""
    item_type, copies = ir.IntType(8 * constant(itemsize)), constant(count)
    return types.none, lambda _, b, to, at, *__: write(
        b, to, splat(b, read(b, at, item_type), copies)
    )


@primitive
def memcpy(target: Any, source: Any, size: Any) -> Any:
    """Copy `size` bytes with the C library's routine."""

    def emit(context: Any, builder: Any, to: Any, at: Any, count: Any) -> None:
        pointers = (builder.inttoptr(address, cgutils.voidptr_t) for address in (to, at))
        cgutils.raw_memcpy(builder, *pointers, as_word(context, builder, count, size), 1)

    return types.none, emit


def emit_prefetch(builder: Any, pointer: Any, locality: int = _INTO_L1) -> None:
    """Write the instruction."""
    for_reading, is_data = I32(0), I32(1)
    pointer = builder.bitcast(pointer, cgutils.voidptr_t)
    arguments = pointer, for_reading, I32(locality), is_data
    call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), *arguments)


@primitive
def prefetch_address(address: Any) -> Any:
    """Hint that an address will be used soon. Any address is harmless."""
    return types.none, lambda _, b, at: emit_prefetch(b, b.inttoptr(at, cgutils.voidptr_t))


@primitive
def prefetch_far(address: Any) -> Any:
    """As `prefetch_address`, into the second level of the cache."""
    return types.none, lambda _, b, at: emit_prefetch(
        b, b.inttoptr(at, cgutils.voidptr_t), _INTO_L2
    )


@primitive
def prefetch(array: Any, index: Any) -> Any:
    """Hint that `array[index]` will be used soon. Any index is harmless."""

    def emit(context: Any, builder: Any, items: Any, at: Any) -> None:
        at = as_word(context, builder, at, index)
        emit_prefetch(builder, item_pointer(context, builder, array, items, at, checked=False))

    return types.none, emit


@inline
def prefetch_items(array: Any, start: int, count: int) -> None:
    """Do the same for consecutive items."""
    at, last = start, start + count - 1
    while at < last:
        prefetch(array, at)
        at += LINE_BYTES // array.itemsize
    prefetch(array, last)


@primitive
def prefetch_stream(array: Any, index: Any, count: Any) -> Any:
    """Hint that a loop, now at a constant number of items from `index`, will read on for long.

    The hardware's own prefetch falls behind while the loop also waits for scattered reads.
    """
    length = constant(count)

    def emit(context: Any, builder: Any, items: Any, at: Any, _: Any) -> None:
        at = builder.add(as_word(context, builder, at, index), WORD(_STREAM_AHEAD))
        pointer = item_pointer(context, builder, array, items, at, checked=False)
        nbytes = length * context.get_abi_sizeof(pointer.type.pointee)
        start = builder.bitcast(pointer, cgutils.voidptr_t)
        for ahead in range(0, nbytes, LINE_BYTES):
            emit_prefetch(builder, builder.gep(start, [WORD(ahead)]))

    return types.none, emit


def mark_streamed(builder: Any, store: Any) -> None:
    """Make a store bypass the caches."""
    store.set_metadata("nontemporal", builder.module.add_metadata([I32(1)]))


@primitive
def stream_line(target: Any, source: Any) -> Any:
    """Copy 64 bytes to an aligned address, bypassing the caches. Finish with `fence`."""

    def emit(_: Any, builder: Any, to: Any, at: Any) -> None:
        line = read(builder, at, lanes_type(8, 8))
        store = builder.store(line, builder.inttoptr(to, line.type.as_pointer()), align=64)
        mark_streamed(builder, store)

    return types.none, emit
