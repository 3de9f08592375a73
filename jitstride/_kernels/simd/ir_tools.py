"""Shared pieces for writing intrinsics."""

from collections.abc import Iterable
from typing import Any

from llvmlite import ir

from jitstride._runtime.decorators import NotConstant
from jitstride._runtime.lazy import cgutils, types

I32 = ir.IntType(32)


def constant(argument_type: Any) -> int:
    """Return the value of an argument that must be known at compile time."""
    if not isinstance(argument_type, types.Literal):
        raise NotConstant
    return int(argument_type.literal_value)


def as_word(context: Any, builder: Any, value: Any, value_type: Any) -> Any:
    """Widen any integer to the size of an address."""
    return context.cast(builder, value, value_type, types.intp)


def item_pointer(
    context: Any, builder: Any, array_type: Any, array: Any, index: Any, checked: bool = True
) -> Any:
    """Return the address of `array[index]`; a negative index does not count from the end."""
    if isinstance(array_type, types.CPointer):
        return builder.gep(array, [index])
    position = context.data_model_manager[array_type].get_field_position
    data = builder.extract_value(array, position("data"))
    if checked and context.enable_boundscheck:
        count = builder.extract_value(array, position("nitems"))
        cgutils.do_boundscheck(context, builder, index, count)
    if array_type.layout == "C":
        return builder.gep(data, [index])
    offset = builder.mul(index, builder.extract_value(array, [position("strides"), 0]))
    return builder.bitcast(
        builder.gep(builder.bitcast(data, cgutils.voidptr_t), [offset]), data.type
    )


def literal_text(argument_type: Any) -> str:
    """Return the value of a string that must be known at compile time."""
    if not isinstance(argument_type, types.StringLiteral):
        raise NotConstant
    return str(argument_type.literal_value)


def like(value: Any, lane: Any) -> Any:
    """Return a scalar type as it is, or as a vector if `value` is one."""
    return ir.VectorType(lane, value.type.count) if isinstance(value.type, ir.VectorType) else lane


def shuffle(builder: Any, first: Any, second: Any, lanes: Iterable[int]) -> Any:
    """Pick `lanes` from the concatenation of two vectors."""
    picks = list(lanes)
    return builder.shuffle_vector(first, second, ir.VectorType(I32, len(picks))(picks))


def splat(builder: Any, scalar: Any, count: int) -> Any:
    """Return a vector of `count` copies of a scalar."""
    single = builder.insert_element(ir.VectorType(scalar.type, 1)(ir.Undefined), scalar, I32(0))
    return shuffle(builder, single, single, [0] * count)


def type_suffix(value_type: Any) -> str:
    """Return the suffix by which LLVM names an intrinsic's overload for a type."""
    if isinstance(value_type, ir.VectorType):
        return f"v{value_type.count}{type_suffix(value_type.element)}"
    return str(value_type.intrinsic_name)


def call_llvm(builder: Any, name: str, result_type: Any, *arguments: Any) -> Any:
    """Declare and call one of LLVM's own intrinsics, or a function of the C library."""
    shape = ir.FunctionType(result_type, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, shape, name), arguments)


def multiply_add(builder: Any, kind: Any, total: Any, a: Any, b: Any) -> Any:
    """Return `total + a * b` for real scalars or vectors of the Numba type `kind`."""
    if isinstance(kind, types.Boolean):
        return builder.or_(total, builder.and_(a, b))
    if isinstance(kind, types.Integer):
        return builder.add(total, builder.mul(a, b))
    return call_llvm(builder, f"llvm.fmuladd.{type_suffix(a.type)}", a.type, a, b, total)
