"""Loads and stores of any alignment and byte order that cast on the way, with NumPy's bits.

A *chain* is a constant string of dtypes such as `">f2 f4"`: an item passes through each in turn.
Between calls, a float16 is its bits, as a uint16.
"""

import itertools
from typing import Any

import numpy as np
from llvmlite import ir

from jitstride._kernels.simd import half
from jitstride._kernels.simd.ir_tools import I32, call_llvm, like, literal_text, type_suffix
from jitstride._runtime.decorators import primitive
from jitstride._runtime.lazy import cgutils, numba, types

_I64 = ir.IntType(64)
DType = np.dtype[Any]


def scalar_type(dtype: DType) -> Any:
    """Return the Numba type in which a loop holds an item of a dtype."""
    return types.uint16 if dtype.char == "e" else numba.from_dtype(dtype.newbyteorder("="))


def _part_dtype(dtype: DType) -> DType:
    return np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype


def lane_of(dtype: DType) -> Any:
    """Return the type in memory of a real item, or of one part of a complex one."""
    size = _part_dtype(dtype).itemsize
    if dtype.kind in "fc" and size > 2:
        return ir.FloatType() if size == 4 else ir.DoubleType()
    return ir.IntType(8 * size)


def _resized(builder: Any, value: Any, word: Any, is_signed: bool) -> Any:
    if word.width <= getattr(value.type, "element", value.type).width:
        return builder.trunc(value, like(value, word))
    return (builder.sext if is_signed else builder.zext)(value, like(value, word))


def _truncated(builder: Any, value: Any, target: DType) -> Any:
    """Convert a float by way of a signed integer, as C does: that raises no flag without cause."""
    word = I32 if np.can_cast(target, np.int32) else _I64
    if target.kind == "i" or target.itemsize < 8:
        return builder.trunc(builder.fptosi(value, word), lane_of(target))
    is_high = builder.fcmp_ordered(">=", value, value.type(2.0**63))
    lowered = builder.fsub(value, builder.select(is_high, value.type(2.0**63), value.type(0)))
    high_bit = builder.shl(builder.zext(is_high, word), word(63))
    return builder.xor(builder.fptosi(lowered, word), high_bit)


def _cast_real(builder: Any, value: Any, source: DType, target: DType) -> Any:
    if (source.kind, source.itemsize) == (target.kind, target.itemsize):
        return value
    lane = like(value, lane_of(target))
    if source.char == "e":
        source = np.dtype("f8" if target.char == "d" else "f4")
        return _cast_real(builder, half.widen(builder, value, lane_of(source)), source, target)
    if target.char == "e" and source.kind == "f":
        return half.narrow(builder, value)
    if target.char == "e":  # an integer that float32 would round is too large anyway
        return half.narrow_whole_number(builder, _cast_real(builder, value, source, np.dtype("f4")))
    if target.kind == "b":
        compare = builder.fcmp_unordered if source.kind == "f" else builder.icmp_unsigned
        return compare("!=", value, value.type(0))
    if source.kind == "f" and target.kind == "f":
        return (builder.fpext if target.itemsize == 8 else builder.fptrunc)(value, lane)
    if source.kind == "f":
        return _truncated(builder, value, target)
    if target.kind == "f":
        return (builder.sitofp if source.kind == "i" else builder.uitofp)(value, lane)
    return _resized(builder, value, lane_of(target), source.kind == "i")


def cast(builder: Any, parts: list[Any], dtypes: list[DType]) -> list[Any]:
    """Pass an item, as a list of its one or two parts, along a chain.

    A part may be a vector, unless it is narrowed from a float.
    """
    for source, target in itertools.pairwise(dtypes):
        if target.kind not in "bc":
            parts = parts[:1]
        parts = [_cast_real(builder, p, _part_dtype(source), _part_dtype(target)) for p in parts]
        if len(parts) == 2 and target.kind == "b":
            parts = [builder.or_(*parts)]
        elif len(parts) == 1 and target.kind == "c":
            parts.append(lane_of(target)(0))
    return parts


def in_byte_order(builder: Any, value: Any, dtype: DType) -> Any:
    """Swap the bytes of a scalar, or of a vector's lanes, unless a dtype is native."""
    if dtype.isnative:
        return value
    bits = builder.bitcast(value, like(value, ir.IntType(8 * _part_dtype(dtype).itemsize)))
    swapped = call_llvm(builder, f"llvm.bswap.{type_suffix(bits.type)}", bits.type, bits)
    return builder.bitcast(swapped, value.type)


def _pointers(builder: Any, address: Any, index: Any, dtype: DType) -> list[Any]:
    parts = 1 + (dtype.kind == "c")
    items = builder.inttoptr(address, ir.ArrayType(lane_of(dtype), parts).as_pointer())
    return [builder.gep(items, [index, I32(part)], inbounds=True) for part in range(parts)]


def _scope(module: Any) -> Any:
    """Return the label that tells LLVM that stores and loads are independent."""
    domain = module.add_metadata([ir.MetaDataString(module, "jitstride")])
    return module.add_metadata([module.add_metadata([ir.MetaDataString(module, "loads"), domain])])


@primitive
def load_places(address: Any, chains: Any) -> Any:
    """Return the tuple of addresses that is kept at an address: a target's, and one a chain."""
    kind = types.UniTuple(types.intp, 2 + literal_text(chains).count(","))

    def emit(context: Any, builder: Any, at: Any, _: Any) -> Any:
        return builder.load(builder.inttoptr(at, context.get_value_type(kind).as_pointer()))

    return kind, emit


@primitive
def load_items(places: Any, index: Any, chains: Any) -> Any:
    """Return an item of each of `places[1:]`, each through one of the comma-separated chains."""
    routes = [[*map(np.dtype, chain.split())] for chain in literal_text(chains).split(",")]
    kind = types.Tuple([scalar_type(route[-1]) for route in routes])

    def emit(context: Any, builder: Any, addresses: Any, at: Any, _: Any) -> Any:
        items = []
        for address, route in zip(
            cgutils.unpack_tuple(builder, addresses)[1:], routes, strict=True
        ):
            parts = [builder.load(p, align=1) for p in _pointers(builder, address, at, route[0])]
            for part in parts:
                part.set_metadata("alias.scope", _scope(builder.module))
            parts = [in_byte_order(builder, part, route[0]) for part in parts]
            if route[0].kind == "b":
                parts = [builder.icmp_unsigned("!=", parts[0], parts[0].type(0))]
            parts = cast(builder, parts, route)
            items.append(cgutils.make_anonymous_struct(builder, parts) if parts[1:] else parts[0])
        return context.make_tuple(builder, kind, items)

    return kind, emit


@primitive
def store_item(places: Any, index: Any, value: Any, chain: Any) -> Any:
    """Store a value at `places[0]`, which no other index may load."""
    route = [*map(np.dtype, literal_text(chain).split())]

    def emit(context: Any, builder: Any, addresses: Any, at: Any, item: Any, _: Any) -> None:
        item = context.cast(builder, item, value, scalar_type(route[0]))
        parts = cgutils.unpack_tuple(builder, item, 2) if route[0].kind == "c" else [item]
        pointers = _pointers(builder, builder.extract_value(addresses, 0), at, route[-1])
        for part, pointer in zip(cast(builder, parts, route), pointers, strict=True):
            if route[-1].kind == "b":
                part = builder.zext(part, lane_of(route[-1]))
            store = builder.store(in_byte_order(builder, part, route[-1]), pointer, align=1)
            store.set_metadata("noalias", _scope(builder.module))

    return types.none, emit
