"""Shared pieces for writing intrinsics."""

import functools
from collections.abc import Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, errors
from numba.core.registry import cpu_target

I32 = ir.IntType(32)


@functools.cache
def cpu_has(feature: str) -> bool:
    """Return whether compiled code may use a feature, by LLVM's name for it."""
    triple, _, features = cpu_target.target_context.codegen().magic_tuple()
    if triple.startswith(("aarch64", "arm64")):
        return feature == "neon"
    return f"+{feature}" in features.split(",")


def constant(argument_type: Any) -> int:
    """Return the value of an argument that must be known at compile time."""
    if not isinstance(argument_type, types.Literal):
        raise errors.RequireLiteralValue(argument_type)
    return int(argument_type.literal_value)


def as_word(context: Any, builder: Any, value: Any, value_type: Any) -> Any:
    """Widen any integer to the size of an address."""
    return context.cast(builder, value, value_type, types.intp)


def item_pointer(
    context: Any, builder: Any, array_type: Any, array: Any, index: Any, checked: bool = True
) -> Any:
    """Return the address of `array[index]`; a negative index does not count from the end."""
    view = context.make_array(array_type)(context, builder, array)
    if checked and context.enable_boundscheck:
        cgutils.do_boundscheck(context, builder, index, view.nitems)
    if array_type.layout == "C":
        return builder.gep(view.data, [index])
    offset = builder.mul(index, builder.extract_value(view.strides, 0))
    start = builder.bitcast(view.data, cgutils.voidptr_t)
    return builder.bitcast(builder.gep(start, [offset]), view.data.type)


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
