"""The microkernels on slivers, as LLVM IR. A sliver's column is one vector of 8 items.

Every item is summed in the same order on every CPU. Only how many stay in registers differs.
`imaginary_sign` is -1 where the second operand is to be conjugated, and else 1.
"""

from typing import Any

from llvmlite import ir

from jitstride._kernels.direct.layout import SLIVER
from jitstride._kernels.simd.ir_tools import (
    as_word,
    call_llvm,
    constant,
    item_pointer,
    multiply_add,
    shuffle,
    splat,
    type_suffix,
)
from jitstride._kernels.simd.memory import emit_prefetch
from jitstride._runtime.calls import WORD
from jitstride._runtime.decorators import primitive
from jitstride._runtime.lazy import cgutils, own_types, types
from jitstride._runtime.target import cpu_has

_DOUBLE = ir.DoubleType()
_AHEAD = 16 * SLIVER  # items of the second operand


def _parts(dtype: Any) -> int:
    return 2 if isinstance(dtype, types.Complex) else 1


def _register_block(dtype: Any) -> tuple[int, int]:
    """Return the slivers and the columns of the sums that fit the registers."""
    if cpu_has("avx512f"):
        return (3 if _parts(dtype) == 1 else 1), SLIVER
    return 1, SLIVER // (2 * _parts(dtype))


class _Emitter:
    """Loads, stores and arithmetic on the vectors of one dtype."""

    def __init__(self, context: Any, builder: Any, kind: Any, imaginary_sign: Any) -> None:
        self.context, self.builder, self.kind, self.parts = (
            context,
            builder,
            kind,
            _parts(kind.dtype),
        )
        self.vector = ir.VectorType(_DOUBLE, SLIVER * self.parts)
        if self.parts == 2:
            signs = splat(builder, imaginary_sign, self.vector.count)
            self._turn = builder.fmul(signs, self.vector([-1.0, 1.0] * SLIVER))

    def start(self, pointer: Any) -> Any:
        first = item_pointer(self.context, self.builder, self.kind, pointer, WORD(0), checked=False)
        return self.builder.bitcast(first, _DOUBLE.as_pointer())

    def item(self, start: Any, index: Any) -> Any:
        index = WORD(index) if isinstance(index, int) else index
        return self.builder.gep(start, [self.builder.mul(index, WORD(self.parts))])

    def load(self, place: Any) -> Any:
        return self.builder.load(self.builder.bitcast(place, self.vector.as_pointer()), align=8)

    def store(self, place: Any, value: Any) -> None:
        self.builder.store(value, self.builder.bitcast(place, self.vector.as_pointer()), align=8)

    def operands(self, value: Any) -> list[Any]:
        """Return what the parts of a factor multiply: the vector, and if complex, i times that."""
        if self.parts == 1:
            return [value]
        swapped = shuffle(self.builder, value, value, (i ^ 1 for i in range(self.vector.count)))
        return [value, self.builder.fmul(swapped, self._turn)]

    def factor(self, place: Any) -> list[Any]:
        numbers = (self.builder.load(self.builder.gep(place, [WORD(i)])) for i in range(self.parts))
        return [splat(self.builder, number, self.vector.count) for number in numbers]

    def add_product(self, total: Any, operands: list[Any], factor: list[Any]) -> Any:
        for operand, part in zip(operands, factor, strict=True):
            total = multiply_add(self.builder, types.float64, total, operand, part)
        return total

    def leave_unless_more(self, columns: Any, done: int, end: Any) -> None:
        more = self.builder.append_basic_block()
        self.builder.cbranch(self.builder.icmp_signed(">", columns, WORD(done)), more, end)
        self.builder.position_at_end(more)


@primitive
def slivers_at_once(like: Any) -> Any:
    """Return how many slivers `subtract_product` takes, of a pointer's dtype: 1 to 3."""
    return types.intp, lambda *_: WORD(_register_block(like.dtype)[0])


def _emit_sums(e: _Emitter, a: list[Any], b: Any, depth: Any, columns: range, steps: Any) -> Any:
    builder, (column_step, depth_step) = e.builder, steps
    sums = [[cgutils.alloca_once_value(builder, e.vector(None)) for _ in a] for _ in columns]
    with cgutils.for_range(builder, depth) as loop:
        lefts = [
            e.operands(e.load(e.item(own, builder.mul(loop.index, WORD(SLIVER))))) for own in a
        ]
        row = e.item(b, builder.mul(loop.index, WORD(depth_step)))
        if depth_step == SLIVER:
            emit_prefetch(builder, e.item(row, _AHEAD))
        for j, own in zip(columns, sums, strict=True):
            factor = e.factor(e.item(row, j * column_step))
            for total, left in zip(own, lefts, strict=True):
                builder.store(e.add_product(builder.load(total), left, factor), total)
    return sums


@primitive
def subtract_product(
    c: Any, a: Any, b: Any, extents: Any, imaginary_sign: Any, is_fresh: Any, is_transposed: Any
) -> Any:
    """Set `C -= A B^T`, where C counts as 0 if it `is_fresh`.

    `c` and `a` are three pointers each, to slivers. `extents` has how many of those to use, the
    columns of A, the columns of C, which are at most 8, and the step between C's columns. B is a
    sliver; or, if the constant `is_transposed`, the transpose of a tile.
    """
    steps = (SLIVER, 1) if constant(is_transposed) else (1, SLIVER)
    most, width = _register_block(b.dtype)

    def emit(context: Any, builder: Any, *values: Any) -> None:
        e, end = _Emitter(context, builder, b, values[4]), builder.append_basic_block()
        outs, lefts = ([*map(e.start, cgutils.unpack_tuple(builder, v, 3))] for v in values[:2])
        right, (count, depth, columns, step) = (
            e.start(values[2]),
            cgutils.unpack_tuple(builder, values[3], 4),
        )
        zeros = builder.bitcast(
            cgutils.global_constant(builder, "no_items", e.vector(None)), _DOUBLE.as_pointer()
        )
        for height in range(most, 0, -1):
            with builder.if_then(builder.icmp_signed("==", count, WORD(height))):
                for first in range(0, SLIVER, width):
                    own = range(first, first + width)
                    places = [
                        [e.item(out, builder.mul(step, WORD(j))) for out in outs[:height]]
                        for j in own
                    ]
                    sums = _emit_sums(e, lefts[:height], right, depth, own, steps)
                    for j, column, totals in zip(own, places, sums, strict=True):
                        for place, total in zip(column, totals, strict=True):
                            old = e.load(builder.select(values[5], zeros, place))
                            e.store(place, builder.fsub(old, builder.load(total)))
                        e.leave_unless_more(columns, j + 1, end)
        builder.branch(end)
        builder.position_at_end(end)

    return types.none, emit


@primitive
def divide_by_triangle(x: Any, tile: Any, columns: Any, imaginary_sign: Any) -> Any:
    """Set `X = X T^-T` for some columns of a sliver, and a lower triangle with reciprocals on its
    diagonal."""

    def emit(context: Any, builder: Any, *values: Any) -> None:
        e, end = _Emitter(context, builder, x, values[3]), builder.append_basic_block()
        own, triangle, negated = e.start(values[0]), e.start(values[1]), list[Any]()
        for j in range(SLIVER):
            total = e.load(place := e.item(own, j * SLIVER))
            for i, earlier in enumerate(negated):
                total = e.add_product(total, earlier, e.factor(e.item(triangle, i * SLIVER + j)))
            reciprocal = e.factor(e.item(triangle, j * SLIVER + j))
            e.store(place, solved := e.add_product(e.vector(None), e.operands(total), reciprocal))
            negated.append(e.operands(builder.fneg(solved)))
            e.leave_unless_more(values[2], j + 1, end)
        builder.branch(end)
        builder.position_at_end(end)

    return types.none, emit


@primitive
def from_diagonal(column: Any, row: Any, diagonal: Any) -> Any:
    """Return a vector with zeros above a row, and a given number in it."""

    def emit(context: Any, builder: Any, vector: Any, index: Any, number: Any) -> Any:
        number, lanes = context.cast(builder, number, diagonal, column.dtype), column.lanes
        parts = cgutils.unpack_tuple(builder, number, 2) if column.is_complex else [number]
        first, second = splat(builder, parts[0], lanes), splat(builder, parts[-1], lanes)
        numbers = shuffle(builder, first, second, (i + i % 2 * lanes for i in range(lanes)))
        rows = ir.VectorType(WORD, lanes)([i >> column.is_complex for i in range(lanes)])
        own = splat(builder, as_word(context, builder, index, row), lanes)
        below = builder.select(builder.icmp_signed(">", rows, own), vector, vector.type(None))
        return builder.select(builder.icmp_signed("==", rows, own), numbers, below)

    return column, emit


@primitive
def has_expanding_loads() -> Any:
    """Return whether `vexpand` is a single instruction."""
    return types.boolean, lambda *_: cgutils.true_bit if cpu_has("avx512f") else cgutils.false_bit


@primitive
def vexpand(source: Any, index: Any, mask: Any) -> Any:
    """Return 8 items: consecutive ones where the bits of a mask are set, and zeros elsewhere.

    The mask has a bit for each real number, so two for a complex one.
    """
    kind = own_types.Vector(source.dtype, SLIVER)

    def emit(context: Any, builder: Any, items: Any, start: Any, bits: Any) -> Any:
        first = builder.bitcast(
            item_pointer(context, builder, source, items, start, False), _DOUBLE.as_pointer()
        )
        present = builder.bitcast(
            builder.trunc(bits, ir.IntType(kind.lanes)), ir.VectorType(ir.IntType(1), kind.lanes)
        )
        zeros = context.get_constant_null(kind)
        name = f"llvm.masked.expandload.{type_suffix(zeros.type)}"
        return call_llvm(builder, name, zeros.type, first, present, zeros)

    return kind, emit


@primitive
def parts_of(like: Any) -> Any:
    """Return how many real numbers make an item of a pointer's dtype."""
    return types.intp, lambda *_: WORD(_parts(like.dtype))
