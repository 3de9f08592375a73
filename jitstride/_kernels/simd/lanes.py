"""SIMD vectors of 16 real items, for reductions: loads that cast, and lane-by-lane operations.

The width fixes the order of a sum, so it is the same on every CPU. A *chain* is as in `casts.py`.
The states of a reduction's outputs are stored as a structure of arrays, each called a *plane*.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir

from jitstride._kernels.simd import casts, half
from jitstride._kernels.simd.ir_tools import I32, constant, like, literal_text, shuffle, splat
from jitstride._kernels.simd.memory import read, write
from jitstride._runtime.calls import WORD
from jitstride._runtime.decorators import primitive
from jitstride._runtime.lazy import cgutils, own_types, types

LANES = 16
STEPPED_FROM = 4  # bytes of an item; smaller ones are packed sooner by a copy kernel
# Planes lie no multiple of a page apart, or loads would wait for unrelated stores.
PLANE_BYTES = 8 * 1024 + 256
_FLOAT32 = np.dtype(np.float32)


def _kind(dtype: Any) -> Any:
    return own_types.Vector(casts.scalar_type(np.dtype(dtype)), LANES)


def _is_float(kind: Any) -> bool:
    return isinstance(kind.lane, types.Float)


def _read(builder: Any, address: Any, dtype: Any, is_spread: bool) -> Any:
    lane = casts.lane_of(np.dtype(dtype))
    if is_spread:
        return splat(builder, read(builder, address, lane), LANES)
    return read(builder, address, ir.VectorType(lane, LANES))


def _cast(builder: Any, items: Any, route: list[Any]) -> Any:
    items = casts.in_byte_order(builder, items, route[0])
    if route[0].kind == "b":
        items = builder.icmp_unsigned("!=", items, items.type(0))
    elif route[0].char == "e" and route[1].kind == "f" and half.cpu_converts():
        # A reduction need not keep a NaN's bits, which would cost more than all else.
        halves = builder.bitcast(items, like(items, ir.HalfType()))
        items, route = builder.fpext(halves, like(items, ir.FloatType())), [_FLOAT32, *route[1:]]
    return casts.cast(builder, [items], route)[0]


@primitive
def load(address: Any, chain: Any, is_spread: Any) -> Any:
    """Return 16 items from an address on, cast through a chain; or, if `is_spread`, the first 16
    times."""
    route, spreads = [*map(np.dtype, literal_text(chain).split())], bool(constant(is_spread))
    return _kind(route[-1]), lambda _, b, at, *__: _cast(b, _read(b, at, route[0], spreads), route)


@primitive
def load_stepped(address: Any, step: Any, chain: Any) -> Any:
    """As `load`, for items that lie some bytes apart. Small items must be adjacent."""
    route = [*map(np.dtype, literal_text(chain).split())]
    lane, size = casts.lane_of(route[0]), route[0].itemsize

    def emit(_: Any, builder: Any, at: Any, distance: Any, __: Any) -> Any:
        if size < STEPPED_FROM:
            return _cast(builder, _read(builder, at, route[0], False), route)
        items = ir.VectorType(lane, LANES)(None)
        slot = cgutils.alloca_once(builder, items.type)
        with builder.if_else(builder.icmp_signed("==", distance, WORD(size))) as (adjacent, apart):
            with adjacent:
                builder.store(_read(builder, at, route[0], False), slot)
            with apart:
                for k in range(LANES):
                    items = builder.insert_element(items, read(builder, at, lane), I32(k))
                    at = builder.add(at, distance)
                builder.store(items, slot)
        return _cast(builder, builder.load(slot), route)

    return _kind(route[-1]), emit


@primitive
def load_planes(address: Any, dtypes: Any, is_spread: Any) -> Any:
    """As `load`, from each of several planes, whose dtypes are listed in a string."""
    listed, spreads = literal_text(dtypes).split(), bool(constant(is_spread))
    kind = types.Tuple([*map(_kind, listed)])

    def emit(context: Any, builder: Any, at: Any, *_: Any) -> Any:
        planes = [
            _read(builder, _in_plane(builder, at, k, np.dtype(dtype).itemsize), dtype, spreads)
            for k, dtype in enumerate(listed)
        ]
        return context.make_tuple(builder, kind, planes)

    return kind, emit


def _in_plane(builder: Any, place: Any, plane: int, itemsize: int) -> Any:
    """A place is the address of the first plane, and a slot."""
    start, slot = cgutils.unpack_tuple(builder, place, 2)
    return builder.add(
        builder.add(start, WORD(plane * PLANE_BYTES)), builder.mul(slot, WORD(itemsize))
    )


@primitive
def store_planes(place: Any, vectors: Any, is_single: Any) -> Any:
    """Store a vector to each plane: all its lanes, or with `is_single` only the first."""
    only_first = bool(constant(is_single))

    def emit(_: Any, builder: Any, at: Any, values: Any, __: Any) -> None:
        for k, value in enumerate(cgutils.unpack_tuple(builder, values, len(vectors))):
            value = builder.extract_element(value, I32(0)) if only_first else value
            write(builder, _in_plane(builder, at, k, vectors[k].lane.bitwidth // 8), value)

    return types.none, emit


@primitive
def filled(number: Any, dtype: Any) -> Any:
    """Return copies of a number, in a dtype."""
    kind = _kind(literal_text(dtype))
    return kind, lambda context, b, value, _: splat(
        b, context.cast(b, value, number, kind.lane), LANES
    )


@primitive
def lowest(vector: Any) -> Any:
    """Return copies of the least value of a vector's type."""
    least = -np.inf if _is_float(vector) else vector.lane.minval
    return vector, lambda _, __, value: value.type(least)


@primitive
def counting(start: Any) -> Any:
    """Return the int32 lanes `start, start + 1, ...`."""

    def emit(_: Any, builder: Any, first: Any) -> Any:
        firsts = splat(builder, builder.trunc(first, I32), LANES)
        return builder.add(firsts, firsts.type([*range(LANES)]))

    return _kind(np.int32), emit


@primitive
def widened(vector: Any) -> Any:
    """Return int32 lanes as int64."""
    return _kind(np.int64), lambda _, builder, value: builder.sext(value, like(value, WORD))


def _arithmetic(name: str) -> Callable[..., Any]:
    def operation(first: Any, second: Any) -> Any:
        method = "f" + name if _is_float(first) else name
        return first, lambda _, builder, a, b: getattr(builder, method)(a, b)

    return primitive(operation)


add, subtract, multiply = map(_arithmetic, ("add", "sub", "mul"))


def _as_bits(builder: Any, kind: Any, value: Any) -> Any:
    return builder.bitcast(value, like(value, ir.IntType(kind.lane.bitwidth)))


@primitive
def flipped(vector: Any, mask: Any) -> Any:
    """Flip the bits that are set in another vector of the same type."""

    def emit(_: Any, builder: Any, *values: Any) -> Any:
        bits = builder.xor(*(_as_bits(builder, vector, value) for value in values))
        return builder.bitcast(bits, values[0].type)

    return vector, emit


def _exceeds(builder: Any, kind: Any, a: Any, b: Any) -> Any:
    """NaN exceeds every number."""
    if _is_float(kind):
        return builder.and_(builder.fcmp_unordered(">", a, b), builder.fcmp_ordered("ord", b, b))
    return (builder.icmp_signed if kind.lane.signed else builder.icmp_unsigned)(">", a, b)


@primitive
def larger(best: Any, other: Any) -> Any:
    """Return the larger of each pair of lanes, or NaN if either is."""

    def emit(_: Any, builder: Any, a: Any, b: Any) -> Any:
        if not _is_float(best):
            return builder.select(_exceeds(builder, best, b, a), b, a)
        # One instruction chooses, and keeps a NaN that `a` holds. All bits set are a NaN too.
        bits = _as_bits(builder, best, builder.select(builder.fcmp_ordered(">", b, a), b, a))
        is_nan = builder.sext(builder.fcmp_unordered("uno", b, b), bits.type)
        return builder.bitcast(builder.or_(bits, is_nan), a.type)

    return best, emit


def _chosen(context: Any, builder: Any, kind: Any, mask: Any, new: Any, old: Any) -> Any:
    pairs = zip(
        *(cgutils.unpack_tuple(builder, each, len(kind)) for each in (new, old)), strict=True
    )
    return context.make_tuple(builder, kind, [builder.select(mask, *pair) for pair in pairs])


@primitive
def leading(best: Any, other: Any, is_later: Any) -> Any:
    """Of two pairs (values, indices), return each lane's larger value with its least index.

    `is_later` promises that the other's indices are the greater.
    """
    may_tie = not constant(is_later)

    def emit(context: Any, builder: Any, old: Any, new: Any, _: Any) -> Any:
        (a, i), (b, j) = (cgutils.unpack_tuple(builder, pair, 2) for pair in (old, new))
        wins = _exceeds(builder, best[0], b, a)
        if may_tie:
            holds = builder.not_(_exceeds(builder, best[0], a, b))
            wins = builder.or_(wins, builder.and_(holds, builder.icmp_signed("<", j, i)))
        return _chosen(context, builder, best, wins, new, old)

    return best, emit


@primitive
def within(low: Any, high: Any, new: Any, old: Any) -> Any:
    """Return a tuple of vectors whose lanes from `low` up to `high` are new, and the others old."""

    def emit(context: Any, builder: Any, start: Any, stop: Any, *tuples: Any) -> Any:
        start, stop = (splat(builder, builder.trunc(n, I32), LANES) for n in (start, stop))
        lanes = start.type([*range(LANES)])
        mask = builder.and_(
            builder.icmp_signed(">=", lanes, start), builder.icmp_signed("<", lanes, stop)
        )
        return _chosen(context, builder, old, mask, *tuples)

    return old, emit


@primitive
def rotated(vectors: Any, distance: Any) -> Any:
    """Move the lanes of each vector of a tuple down by a constant distance."""
    lanes = [(lane + constant(distance)) % LANES for lane in range(LANES)]

    def emit(context: Any, builder: Any, values: Any, _: Any) -> Any:
        each = cgutils.unpack_tuple(builder, values, len(vectors))
        return context.make_tuple(builder, vectors, [shuffle(builder, v, v, lanes) for v in each])

    return vectors, emit
