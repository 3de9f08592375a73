"""Short vectors of any value dtype, held in registers. Their length is a compile-time constant."""

from typing import Any

from llvmlite import ir

from jitstride._kernels.simd.ir_tools import (
    I32,
    as_word,
    call_llvm,
    constant,
    item_pointer,
    multiply_add,
    shuffle,
    splat,
    type_suffix,
)
from jitstride._runtime.calls import WORD
from jitstride._runtime.decorators import primitive
from jitstride._runtime.lazy import cgutils, own_types, types


def vector_pointer(
    context: Any, builder: Any, kind: Any, array: Any, items: Any, at: Any, checked: bool = True
) -> Any:
    """Return the address of a vector of some kind in an array."""
    if checked:
        item_pointer(context, builder, array, items, builder.add(at, at.type(kind.count - 1)))
    pointer = item_pointer(context, builder, array, items, at, checked)
    return builder.bitcast(pointer, context.get_value_type(kind).as_pointer())


@primitive
def vzero(array: Any, count: Any) -> Any:
    """Return a vector of zeros of an array's dtype."""
    kind = own_types.Vector(array.dtype, constant(count))
    return kind, lambda context, *_: context.get_constant_null(kind)


@primitive
def vsplat(scalar: Any, count: Any) -> Any:
    """Return a vector of copies of a number."""
    kind = own_types.Vector(scalar, constant(count))

    def emit(context: Any, builder: Any, value: Any, _: Any) -> Any:
        real, *imaginary = _factor_parts(context, builder, kind, scalar, value)
        lanes = (i + i % 2 * kind.lanes for i in range(kind.lanes))
        return shuffle(builder, real, imaginary[0], lanes) if imaginary else real

    return kind, emit


@primitive
def vget(array: Any, index: Any, count: Any) -> Any:
    """Return `array[index : index + count]`."""
    kind = own_types.Vector(array.dtype, constant(count))

    def emit(context: Any, builder: Any, items: Any, at: Any, _: Any) -> Any:
        at = as_word(context, builder, at, index)
        return builder.load(vector_pointer(context, builder, kind, array, items, at), align=1)

    return kind, emit


@primitive
def vget_masked(array: Any, index: Any, count: Any, mask: Any) -> Any:
    """Like `vget`, but an item whose bit in `mask` is clear is 0, and its memory is not read."""
    kind = own_types.Vector(array.dtype, constant(count))

    def emit(context: Any, builder: Any, items: Any, at: Any, _: Any, bits: Any) -> Any:
        at = as_word(context, builder, at, index)
        pointer = vector_pointer(context, builder, kind, array, items, at, checked=False)
        # Test in lanes as wide as the items, so that the result needs no repacking.
        word = ir.IntType(max(kind.lane.bitwidth, kind.count))
        bits = context.cast(builder, bits, mask, types.Integer.from_bitwidth(word.width, False))
        own_bit = [1 << (lane >> kind.is_complex) for lane in range(kind.lanes)]
        own_bit = ir.VectorType(word, kind.lanes)(own_bit)
        present = builder.and_(splat(builder, bits, kind.lanes), own_bit)
        present = builder.icmp_unsigned("==", present, own_bit)
        zeros = context.get_constant_null(kind)
        name = f"llvm.masked.load.{type_suffix(zeros.type)}.p0"
        return call_llvm(builder, name, zeros.type, pointer, I32(1), present, zeros)

    return kind, emit


@primitive
def vtake(array: Any, indices: Any, index: Any, count: Any) -> Any:
    """Return `array[indices[index : index + count]]`. The indices fill whole 64-bit words.

    Loads are what limits a gather, so indices are read a word at a time. That beats AMD's own
    gather instruction.
    """
    kind, bits = own_types.Vector(array.dtype, constant(count)), indices.dtype.bitwidth

    def emit(context: Any, builder: Any, items: Any, listed: Any, at: Any, _: Any) -> Any:
        at, word = as_word(context, builder, at, index), ir.IntType(64)
        first = vector_pointer(
            context, builder, own_types.Vector(indices.dtype, kind.count), indices, listed, at
        )
        first, result = builder.bitcast(first, word.as_pointer()), context.get_constant_null(kind)
        words = [
            builder.load(builder.gep(first, [I32(i)]), align=1)
            for i in range(kind.count * bits // 64)
        ]
        for i in range(kind.count):
            place = builder.lshr(words[i * bits // 64], word(i * bits % 64))
            place = builder.and_(place, word((1 << bits) - 1))
            item = builder.load(item_pointer(context, builder, array, items, place))
            parts = cgutils.unpack_tuple(builder, item, 2) if kind.is_complex else [item]
            for lane, part in enumerate(parts, i * len(parts)):
                result = builder.insert_element(result, part, I32(lane))
        return result

    return kind, emit


@primitive
def vput(array: Any, index: Any, vector: Any) -> Any:
    """Set `array[index : index + count]`."""
    if vector.dtype != array.dtype:
        raise TypeError(f"cannot store {vector} in {array}")

    def emit(context: Any, builder: Any, items: Any, at: Any, value: Any) -> None:
        at = as_word(context, builder, at, index)
        builder.store(value, vector_pointer(context, builder, vector, array, items, at), align=1)

    return types.none, emit


def _row_items(context: Any, builder: Any, kind: Any, row: Any) -> tuple[Any, Any, list[Any]]:
    """Return whether a row fills a vector without gaps, its address, and that of each lane."""
    address, step, count = cgutils.unpack_tuple(builder, row)
    lane = context.get_value_type(kind).element
    parts, size, places = 1 + kind.is_complex, context.get_abi_sizeof(lane), []
    for i in range(kind.count):
        is_inside = builder.icmp_signed("<", WORD(i), count)
        item = builder.select(is_inside, WORD(i), builder.sub(count, WORD(1)))
        item = builder.inttoptr(builder.add(address, builder.mul(item, step)), lane.as_pointer())
        places += [builder.gep(item, [I32(part)]) for part in range(parts)]
    is_full = builder.icmp_signed(">=", count, WORD(kind.count))
    is_whole = builder.and_(is_full, builder.icmp_signed("==", step, WORD(parts * size)))
    return is_whole, builder.inttoptr(address, context.get_value_type(kind).as_pointer()), places


@primitive
def vget_row(row: Any, like: Any, count: Any) -> Any:
    """Return items of an array's dtype, given the words `(address, step in bytes, items)`.

    If the row is too short, its last item fills the remaining lanes.
    """
    kind = own_types.Vector(like.dtype, constant(count))

    def emit(context: Any, builder: Any, words: Any, *_: Any) -> Any:
        is_whole, start, places = _row_items(context, builder, kind, words)
        vector = context.get_constant_null(kind)
        slot = cgutils.alloca_once(builder, vector.type)
        with builder.if_else(is_whole) as (adjacent, apart):
            with adjacent:
                builder.store(builder.load(start, align=1), slot)
            with apart:
                for lane, place in enumerate(places):
                    vector = builder.insert_element(vector, builder.load(place, align=1), I32(lane))
                builder.store(vector, slot)
        return builder.load(slot)

    return kind, emit


@primitive
def vput_row(row: Any, vector: Any) -> Any:
    """Store to such a row. The lanes beyond its end must equal its last."""

    def emit(context: Any, builder: Any, words: Any, value: Any) -> None:
        is_whole, start, places = _row_items(context, builder, vector, words)
        with builder.if_else(is_whole) as (adjacent, apart):
            with adjacent:
                builder.store(value, start, align=1)
            with apart:
                for lane, place in enumerate(places):
                    builder.store(builder.extract_element(value, I32(lane)), place, align=1)

    return types.none, emit


def _converted(context: Any, builder: Any, vector: Any, old: Any, new: Any) -> Any:
    """Convert lanes to a type that NumPy would promote them to."""
    target = ir.VectorType(context.get_data_type(new), vector.type.count)
    is_signed = getattr(old, "signed", False)
    if isinstance(old, types.Float):
        return builder.fpext(vector, target)
    if isinstance(new, types.Float):
        return (builder.sitofp if is_signed else builder.uitofp)(vector, target)
    return (builder.sext if is_signed else builder.zext)(vector, target)


def _factor_parts(context: Any, builder: Any, kind: Any, factor: Any, value: Any) -> list[Any]:
    """Return a factor's real part, and its imaginary part if any, spread over `kind`'s lanes."""
    if not isinstance(factor, own_types.Vector):
        if isinstance(factor, types.Complex):
            parts = cgutils.unpack_tuple(builder, context.cast(builder, value, factor, kind.dtype))
        else:
            lane = context.cast(builder, value, factor, kind.lane)
            parts = [context.get_value_as_data(builder, kind.lane, lane)]
        return [splat(builder, part, kind.lanes) for part in parts]
    if factor.lane != kind.lane:
        value = _converted(context, builder, value, factor.lane, kind.lane)
    step = 1 + factor.is_complex
    items = [lane >> kind.is_complex for lane in range(kind.lanes)]
    return [
        shuffle(builder, value, value, (step * i + part for i in items)) for part in range(step)
    ]


@primitive
def vmadd(total: Any, a: Any, b: Any) -> Any:
    """Return `total + a * b`. `a` is a scalar, or a vector of a type that promotes to theirs."""

    def emit(context: Any, builder: Any, result: Any, first: Any, second: Any) -> Any:
        real, *imaginary = _factor_parts(context, builder, total, a, first)
        for part in imaginary:
            lanes = (i - 1 if i % 2 else total.lanes + i + 1 for i in range(total.lanes))
            times_i = shuffle(builder, second, builder.fneg(second), lanes)
            result = multiply_add(builder, total.lane, result, part, times_i)
        return multiply_add(builder, total.lane, result, real, second)

    if b != total:
        raise TypeError(f"cannot add a multiple of {b} to {total}")
    return total, emit


@primitive
def vadd(first: Any, second: Any) -> Any:
    """Return the sum of two vectors of one kind: integers wrap, booleans OR."""

    def emit(_: Any, builder: Any, a: Any, b: Any) -> Any:
        if isinstance(first.lane, types.Float):
            return builder.fadd(a, b)
        return builder.or_(a, b) if isinstance(first.lane, types.Boolean) else builder.add(a, b)

    return first, emit


@primitive
def vfirst(count: Any, first: Any, second: Any) -> Any:
    """Return the leading `count` items of one vector, and the rest of another of its kind."""

    def emit(context: Any, builder: Any, leading: Any, a: Any, b: Any) -> Any:
        # Test in lanes as wide as the items, so that the result needs no repacking.
        word = types.Integer.from_bitwidth(first.lane.bitwidth)
        leading = splat(builder, context.cast(builder, leading, count, word), first.lanes)
        places = leading.type([lane >> first.is_complex for lane in range(first.lanes)])
        return builder.select(builder.icmp_signed("<", places, leading), a, b)

    return first, emit


@primitive
def vconjugate(vector: Any) -> Any:
    """Return the complex conjugates."""

    def emit(_: Any, builder: Any, value: Any) -> Any:
        if not vector.is_complex:
            return value
        lanes = (i + i % 2 * vector.lanes for i in range(vector.lanes))
        return shuffle(builder, value, builder.fneg(value), lanes)

    return vector, emit


@primitive
def vabs_parts(vector: Any) -> Any:
    """Return the absolute values of floats. Both lanes of a complex item get `abs(real) +
    abs(imag)`."""

    def emit(_: Any, builder: Any, value: Any) -> Any:
        sizes = call_llvm(builder, f"llvm.fabs.{type_suffix(value.type)}", value.type, value)
        if not vector.is_complex:
            return sizes
        return builder.fadd(
            sizes, shuffle(builder, sizes, sizes, (i ^ 1 for i in range(vector.lanes)))
        )

    return vector, emit


@primitive
def vany_above(sizes: Any, factor: Any, limits: Any) -> Any:
    """Return whether some lane of `sizes` exceeds that of `factor * limits`, or either is NaN."""

    def emit(_: Any, builder: Any, own: Any, number: Any, others: Any) -> Any:
        is_above = builder.fcmp_unordered(
            ">", own, builder.fmul(splat(builder, number, sizes.lanes), others)
        )
        bits = builder.bitcast(is_above, ir.IntType(sizes.lanes))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean, emit


@primitive
def vwiden(vector: Any) -> Any:
    """Return floats or complex numbers in double precision."""
    kind = own_types.Vector(types.complex128 if vector.is_complex else types.float64, vector.count)

    def emit(context: Any, builder: Any, value: Any) -> Any:
        return value if kind == vector else builder.fpext(value, context.get_value_type(kind))

    return kind, emit


@primitive
def vsum(vector: Any) -> Any:
    """Return the sum of a power-of-two number of floats or complex numbers, by halving."""

    def emit(_: Any, builder: Any, value: Any) -> Any:
        while (lanes := value.type.count) > 1 + vector.is_complex:
            halves = range(lanes // 2), range(lanes // 2, lanes)
            value = builder.fadd(*(shuffle(builder, value, value, half) for half in halves))
        parts = [builder.extract_element(value, I32(i)) for i in range(lanes)]
        return cgutils.make_anonymous_struct(builder, parts) if vector.is_complex else parts[0]

    return vector.dtype, emit


@primitive
def vcount_smaller(counts: Any, key: Any, keys: Any) -> Any:
    """Add 1 to each of `counts` for which the signed integer `key` is below that of `keys`."""

    def emit(_: Any, builder: Any, totals: Any, one: Any, many: Any) -> Any:
        is_smaller = builder.icmp_signed("<", splat(builder, one, keys.lanes), many)
        return builder.sub(totals, builder.sext(is_smaller, totals.type))

    return counts, emit


@primitive
def vcount_above(keys: Any, key: Any) -> Any:
    """Return how many of the signed integers `keys` exceed one that their type can hold."""

    def emit(context: Any, builder: Any, many: Any, one: Any) -> Any:
        one = splat(builder, context.cast(builder, one, key, keys.dtype), keys.lanes)
        bits = builder.bitcast(builder.icmp_signed(">", many, one), ir.IntType(keys.lanes))
        return builder.zext(builder.ctpop(bits), WORD)

    return types.intp, emit


@primitive
def bits_differing(keys: Any, index: Any, count: Any) -> Any:
    """Return a word whose bit i says that `keys[index + i] != keys[index + i + 1]`."""
    kind = own_types.Vector(keys.dtype, constant(count))

    def emit(context: Any, builder: Any, items: Any, at: Any, _: Any) -> Any:
        at = as_word(context, builder, at, index)
        own, following = (
            builder.load(vector_pointer(context, builder, kind, keys, items, start), align=1)
            for start in (at, builder.add(at, WORD(1)))
        )
        differs = builder.icmp_signed("!=", own, following)
        return builder.zext(builder.bitcast(differs, ir.IntType(kind.count)), WORD)

    return types.intp, emit


@primitive
def bits_within(keys: Any, index: Any, low: Any, high: Any) -> Any:
    """Return a word whose bit i says that `low <= keys[index + i] < high`, for 64 keys.

    The keys are not negative and may be strided. `low` is at most `high`.
    """
    kind = own_types.Vector(keys.dtype, 64)

    def emit(context: Any, builder: Any, items: Any, at: Any, *limits: Any) -> Any:
        at, vector = as_word(context, builder, at, index), context.get_constant_null(kind)
        if keys.layout == "C":
            vector = builder.load(vector_pointer(context, builder, kind, keys, items, at), align=1)
        for i in range(kind.count if keys.layout != "C" else 0):
            pointer = item_pointer(context, builder, keys, items, builder.add(at, at.type(i)))
            vector = builder.insert_element(vector, builder.load(pointer), I32(i))
        lane, beyond, below = vector.type.element, at.type(2 ** (keys.dtype.bitwidth - 1)), []
        for limit in limits:
            limit = builder.select(builder.icmp_unsigned("<", limit, beyond), limit, beyond)
            limit = splat(builder, builder.trunc(limit, lane), kind.count)
            below.append(builder.icmp_unsigned("<", vector, limit))
        return builder.bitcast(builder.xor(*below), ir.IntType(kind.count))

    return types.int64, emit
