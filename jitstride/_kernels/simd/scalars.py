"""Element access and arithmetic that treat every value dtype as NumPy does.

Numba's own subscripts test for negative indices, and its operators widen narrow types and add
booleans as integers. `get` and `put` index a contiguous array of any rank as if it were flat.
"""

from typing import Any

from llvmlite import ir

from jitstride._kernels.simd import half
from jitstride._kernels.simd.ir_tools import (
    I32,
    as_word,
    call_llvm,
    constant,
    item_pointer,
    multiply_add,
    type_suffix,
)
from jitstride._runtime.arguments import new_array
from jitstride._runtime.calls import WORD
from jitstride._runtime.decorators import primitive
from jitstride._runtime.lazy import cgutils, types
from jitstride._runtime.machine import LINE_BYTES

_MAX_STACK_BYTES = 16 * 1024  # a caller's thread may have only 128 KiB in all
_HALF_POINTER = ir.IntType(16).as_pointer()


def _is_half(array: Any) -> bool:
    return isinstance(array.dtype, types.Record)


def _element(array: Any) -> Any:
    return types.float32 if _is_half(array) else array.dtype


@primitive
def get(array: Any, index: Any) -> Any:
    """Return `array[index]`; float16 comes as float32."""

    def emit(context: Any, builder: Any, items: Any, at: Any) -> Any:
        pointer = item_pointer(context, builder, array, items, as_word(context, builder, at, index))
        if _is_half(array):
            return half.widen(builder, builder.load(builder.bitcast(pointer, _HALF_POINTER)))
        return context.unpack_value(builder, array.dtype, pointer)

    return _element(array), emit


@primitive
def offset(array: Any, index: Any) -> Any:
    """Return the integer `array[index]`, as wide as an address."""

    def emit(context: Any, builder: Any, items: Any, at: Any) -> Any:
        pointer = item_pointer(context, builder, array, items, as_word(context, builder, at, index))
        return as_word(context, builder, builder.load(pointer), array.dtype)

    return types.intp, emit


@primitive
def put(array: Any, index: Any, value: Any) -> Any:
    """Set `array[index]`, converting the value."""

    def emit(context: Any, builder: Any, items: Any, at: Any, item: Any) -> None:
        pointer = item_pointer(context, builder, array, items, as_word(context, builder, at, index))
        item = context.cast(builder, item, value, _element(array))
        if _is_half(array):
            builder.store(half.narrow(builder, item), builder.bitcast(pointer, _HALF_POINTER))
        else:
            context.pack_value(builder, array.dtype, item, pointer)

    return types.none, emit


@primitive
def zero(array: Any) -> Any:
    """Return a zero of the type that `get` gives."""
    return _element(array), lambda context, *_: context.get_constant_null(_element(array))


@primitive
def zero_like(value: Any) -> Any:
    """Return a zero of a scalar's type."""
    return value, lambda context, *_: context.get_constant_null(value)


@primitive
def as_item(array: Any, value: Any) -> Any:
    """Return a value in the type that `get` gives."""
    kind = _element(array)
    return kind, lambda context, builder, _, item: context.cast(builder, item, value, kind)


@primitive
def plus(first: Any, second: Any) -> Any:
    """Return `first + second` in the type of `first`: integers wrap, booleans OR."""

    def emit(context: Any, builder: Any, a: Any, b: Any) -> Any:
        b = context.cast(builder, b, second, first)
        if isinstance(first, types.Complex):
            parts = zip(*(cgutils.unpack_tuple(builder, z, 2) for z in (a, b)), strict=True)
            return cgutils.make_anonymous_struct(builder, [builder.fadd(*p) for p in parts])
        if isinstance(first, types.Float):
            return builder.fadd(a, b)
        return builder.or_(a, b) if isinstance(first, types.Boolean) else builder.add(a, b)

    return first, emit


def _add_product(context: Any, builder: Any, kinds: Any, total: Any, a: Any, b: Any) -> Any:
    kind, a_kind, b_kind = kinds
    b = context.cast(builder, b, b_kind, kind)
    if not isinstance(kind, types.Complex):
        return multiply_add(builder, kind, total, context.cast(builder, a, a_kind, kind), b)
    part = kind.underlying_float
    real, imag = cgutils.unpack_tuple(builder, total, 2)
    b_real, b_imag = cgutils.unpack_tuple(builder, b, 2)
    if isinstance(a_kind, types.Complex):
        a, a_imag = cgutils.unpack_tuple(builder, context.cast(builder, a, a_kind, kind), 2)
        real = multiply_add(builder, part, real, builder.fneg(a_imag), b_imag)
        imag = multiply_add(builder, part, imag, a_imag, b_real)
    else:
        a = context.cast(builder, a, a_kind, part)
    parts = [multiply_add(builder, part, s, a, t) for s, t in ((real, b_real), (imag, b_imag))]
    return cgutils.make_anonymous_struct(builder, parts)


@primitive
def madd(total: Any, a: Any, b: Any) -> Any:
    """Return `total + a * b` in the type of `total`, fused where the CPU can."""

    def emit(context: Any, builder: Any, *values: Any) -> Any:
        return _add_product(context, builder, (total, a, b), *values)

    return total, emit


@primitive
def floored(value: Any) -> Any:
    """Return the floor of a float, as a float."""
    return value, lambda _, b, x: call_llvm(b, f"llvm.floor.{type_suffix(x.type)}", x.type, x)


@primitive
def with_sign_of(value: Any, other: Any) -> Any:
    """Return `copysign` of two floats of one type."""

    def emit(_: Any, builder: Any, x: Any, y: Any) -> Any:
        return call_llvm(builder, f"llvm.copysign.{type_suffix(x.type)}", x.type, x, y)

    return value, emit


@primitive
def either(condition: Any, first: Any, second: Any) -> Any:
    """Return the first word if the condition holds and else the second, with no branch."""

    def emit(_: Any, builder: Any, *values: Any) -> Any:
        chosen = builder.select(*values)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return types.intp, emit


@primitive
def count_ones(word: Any) -> Any:
    """Return the number of set bits in an integer."""
    return word, lambda _, builder, bits: builder.ctpop(bits)


@primitive
def lowest_bit(word: Any) -> Any:
    """Return the position of the lowest set bit of an integer that is not 0."""
    return word, lambda _, builder, bits: builder.cttz(bits, cgutils.true_bit)


def _new_array(context: Any, builder: Any, kind: Any, data: Any, count: Any) -> Any:
    size = context.get_abi_sizeof(context.get_data_type(kind.dtype))
    return new_array(context, builder, kind, builder.ptrtoint(data, WORD), [count], [WORD(size)])


@primitive
def stack_array(length: Any, dtype: Any) -> Any:
    """Return an uninitialised array that lives until the calling function returns.

    `dtype` is a scalar type, or an array of the wanted dtype.
    """
    kind, count = types.Array(dtype.dtype, 1, "C"), constant(length)

    def emit(context: Any, builder: Any, *_: Any) -> Any:
        item = context.get_data_type(kind.dtype)
        if count * context.get_abi_sizeof(item) > _MAX_STACK_BYTES:
            raise ValueError(f"{count} items are too many for a stack: use heap_array")
        data = cgutils.alloca_once(builder, item, size=count)
        data.align = LINE_BYTES
        return _new_array(context, builder, kind, data, WORD(count))

    return kind, emit


@primitive
def heap_array(length: Any, dtype: Any) -> Any:
    """As `stack_array`, for a large one of any length, which lives until `free`.

    The C library hands a thread the block that it freed last, so that is still in cache.
    """
    kind = types.Array(dtype.dtype, 1, "C")

    def emit(context: Any, builder: Any, items: Any, _: Any) -> Any:
        word, size = WORD, context.get_abi_sizeof(context.get_data_type(kind.dtype))
        count = as_word(context, builder, items, length)
        nbytes = builder.add(builder.mul(count, word(size)), word(LINE_BYTES))
        block = call_llvm(builder, "malloc", cgutils.voidptr_t, nbytes)
        with builder.if_then(cgutils.is_null(builder, block), likely=False):
            context.call_conv.return_user_exc(builder, MemoryError, ("no room for a workspace",))
        skipped = builder.and_(builder.ptrtoint(block, word), word(LINE_BYTES - 1))
        data = builder.gep(block, [builder.sub(word(LINE_BYTES), skipped)])
        builder.store(block, _block_slot(builder, data))
        return _new_array(context, builder, kind, data, count)

    return kind, emit


def _block_slot(builder: Any, data: Any) -> Any:
    """Return where the address of a `heap_array`'s block is kept: just before its first line."""
    return builder.gep(builder.bitcast(data, cgutils.voidptr_t.as_pointer()), [I32(-1)])


@primitive
def free(array: Any) -> Any:
    """End the life of a `heap_array`."""

    def emit(context: Any, builder: Any, value: Any) -> None:
        data = context.make_array(array)(context, builder, value).data
        call_llvm(builder, "free", ir.VoidType(), builder.load(_block_slot(builder, data)))

    return types.none, emit
