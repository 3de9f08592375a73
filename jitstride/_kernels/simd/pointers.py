"""Bare pointers into arrays, which `get`, `put` and the vector primitives take as they do arrays.

An array is seven words, which are slow to compile and to pass around by the dozen. Under Numba's
bounds checks a pointer is the rest of its array instead, so every access is still checked.
"""

from typing import Any

from jitstride._kernels.simd.ir_tools import as_word, item_pointer
from jitstride._runtime.arguments import new_array
from jitstride._runtime.calls import WORD
from jitstride._runtime.decorators import primitive
from jitstride._runtime.lazy import cgutils, types
from jitstride._runtime.target import checks_bounds

Pointer = Any


def _pointer_type(kind: Any) -> Any:
    if isinstance(kind, types.BaseNamedTuple):
        return types.BaseTuple.from_types([*map(_pointer_type, kind)], kind.instance_class)
    if not isinstance(kind, types.Array):
        return kind
    return types.Array(kind.dtype, 1, "C") if checks_bounds() else types.CPointer(kind.dtype)


def _advanced(context: Any, builder: Any, kind: Any, items: Any, start: Any) -> Any:
    data = item_pointer(context, builder, kind, items, start, checked=False)
    if isinstance(result := _pointer_type(kind), types.CPointer):
        return data
    array = context.make_array(kind)(context, builder, items)
    shape, strides = [builder.sub(array.nitems, start)], [array.itemsize]
    return new_array(context, builder, result, builder.ptrtoint(data, WORD), shape, strides)


@primitive
def at(array: Any, start: Any) -> Any:
    """Return the pointer to an item of a contiguous array, or to one after another pointer."""

    def emit(context: Any, builder: Any, items: Any, index: Any) -> Any:
        return _advanced(context, builder, array, items, as_word(context, builder, index, start))

    return _pointer_type(array), emit


def _converted(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if isinstance(kind, types.BaseNamedTuple):
        fields = zip(kind, cgutils.unpack_tuple(builder, value, len(kind)), strict=True)
        converted = [_converted(context, builder, *field) for field in fields]
        return context.make_tuple(builder, _pointer_type(kind), converted)
    return (
        _advanced(context, builder, kind, value, WORD(0))
        if isinstance(kind, types.Array)
        else value
    )


@primitive
def pointers(fields: Any) -> Any:
    """Return a NamedTuple with each array in it, at any depth, replaced by its pointer."""
    return _pointer_type(fields), lambda context, b, value: _converted(context, b, fields, value)
