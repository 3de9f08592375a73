"""How Python's values reach compiled code: as a list of words, laid out by their *kind*.

An array is its address, its shape and its strides; a tuple, its items; a number, its bytes.
A kind is ("array", dtype, rank, layout), ("number", dtype) or ("tuple", class, *kinds).
The class may be a NamedTuple, whose fields a kernel then reads by name.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from jitstride._runtime.calls import WORD
from jitstride._runtime.decorators import primitive
from jitstride._runtime.lazy import cgutils, numba, types

Kind = tuple[Any, ...]


def kind_of(value: Any) -> Kind:
    """Return what compiled code needs to know of a value in advance."""
    if isinstance(value, tuple):
        return "tuple", type(value), *map(kind_of, value)
    if type(value) is np.ndarray and value.dtype.isnative and value.flags.aligned:
        dtype = value.dtype if value.dtype.names else np.dtype(value.dtype.str)
        return "array", dtype, value.ndim, "C" if value.flags.c_contiguous else "A"
    if type(value) in (bool, int, float, complex) or isinstance(value, np.number | np.bool_):
        return "number", np.dtype(np.dtype(type(value)).str)
    raise TypeError(f"a kernel takes numbers, tuples and aligned native arrays, not {value!r}")


def words_in(kind: Kind) -> int:
    """Return the length of a value's list of words."""
    if kind[0] == "tuple":
        return sum(map(words_in, kind[2:]))
    return 1 + 2 * kind[2] if kind[0] == "array" else -(-kind[1].itemsize // 8)


def _numba_type(kind: Kind) -> Any:
    if kind[0] == "tuple":
        return types.BaseTuple.from_types([_numba_type(item) for item in kind[2:]], kind[1])
    scalar = numba.from_dtype(kind[1])
    return types.Array(scalar, *kind[2:]) if kind[0] == "array" else scalar


def _read(context: Any, builder: Any, kind: Kind, words: Any, at: int) -> Any:
    numba_type = _numba_type(kind)
    if kind[0] == "tuple":
        items = []
        for item in kind[2:]:
            items.append(_read(context, builder, item, words, at))
            at += words_in(item)
        return context.make_tuple(builder, numba_type, items)
    places = [builder.gep(words, [WORD(at + i)]) for i in range(words_in(kind))]
    if kind[0] == "number":
        item = builder.bitcast(places[0], context.get_data_type(numba_type).as_pointer())
        return context.unpack_value(builder, numba_type, item)
    (address, *sizes), rank = map(builder.load, places), kind[2]
    return new_array(context, builder, numba_type, address, sizes[:rank], sizes[rank:])


def new_array(context: Any, builder: Any, kind: Any, address: Any, shape: Any, strides: Any) -> Any:
    """Return an array of memory that something else owns."""
    model, array, count = context.data_model_manager[kind], context.get_constant_null(kind), WORD(1)
    for extent in shape:
        count = builder.mul(count, extent, flags=["nsw"])
    item = context.get_data_type(kind.dtype)
    fields = {
        "nitems": count,
        "itemsize": WORD(context.get_abi_sizeof(item)),
        "data": builder.inttoptr(address, item.as_pointer()),
        "shape": cgutils.pack_array(builder, shape, WORD),
        "strides": cgutils.pack_array(builder, strides, WORD),
    }
    for name, value in fields.items():
        array = builder.insert_value(array, value, model.get_field_position(name))
    return array


@primitive
def _give(words: Any, result: Any) -> Any:
    """Leave an integer result in the first word."""

    def emit(context: Any, builder: Any, at: Any, value: Any) -> None:
        value = (
            WORD(0) if result == types.none else context.cast(builder, value, result, types.intp)
        )
        builder.store(value, builder.inttoptr(at, WORD.as_pointer()))

    return types.none, emit


def entry_point(function: Callable[..., Any], kind: Kind, is_kernel: bool) -> Callable[..., None]:
    """Return a function of `(task, tasks, &words)` that calls another with what the words hold.

    A kernel's first two are its task and the number of those, or else they describe a launch.
    """

    @primitive
    def unpacked(words: Any) -> Any:
        skipped = 2 * is_kernel
        own = "tuple", tuple, *kind[2 + skipped :]

        def emit(context: Any, builder: Any, at: Any) -> Any:
            return _read(context, builder, own, builder.inttoptr(at, WORD.as_pointer()), skipped)

        return _numba_type(own), emit

    def run_task(task: int, tasks: int, words: int) -> None:
        function(task, tasks, *unpacked(words))

    def run_once(_task: int, _tasks: int, words: int) -> None:
        _give(words, function(*unpacked(words)))

    return run_task if is_kernel else run_once
