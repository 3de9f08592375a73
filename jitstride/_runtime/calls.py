"""Calls by address, through which one compiled pool runs every kernel.

Arguments and results are words. An exception travels as the address of Numba's record of it.
Numba's functions take a place for their result and one for that address, and return a status.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir

from jitstride._runtime.decorators import primitive
from jitstride._runtime.lazy import cgutils, types
from jitstride._runtime.loader import C_PREFIX

WORD, _STATUS = ir.IntType(64), ir.IntType(32)
WORD_BYTES = 8
SET_IN_PYTHON = -1  # a status, and in place of a record: the thread's interpreter state has it
_RAISED = 1  # the least status that comes with a record


@primitive
def on_stack(value: Any) -> Any:
    """Return the address of a copy that lives until the calling function returns."""
    return types.intp, lambda _, b, item: b.ptrtoint(cgutils.alloca_once_value(b, item), WORD)


@primitive
def call(address: Any, words: Any) -> Any:
    """Call a C function with a tuple of words."""

    def emit(_: Any, builder: Any, at: Any, items: Any) -> Any:
        shape = ir.FunctionType(WORD, [WORD] * len(words))
        arguments = cgutils.unpack_tuple(builder, items, len(words))
        return builder.call(builder.inttoptr(at, shape.as_pointer()), arguments)

    return types.intp, emit


def c_function(name: str, arity: int) -> Callable[..., Any]:
    """Return a function of Python's C API or of the C library, which takes and gives words."""

    def call_by_name(*kinds: Any) -> Any:
        def emit(context: Any, builder: Any, *values: Any) -> Any:
            shape = ir.FunctionType(WORD, [WORD] * len(values))
            function = cgutils.get_or_insert_function(builder.module, shape, C_PREFIX + name)
            pairs = zip(values, kinds, strict=True)
            return builder.call(function, [context.cast(builder, *p, types.intp) for p in pairs])

        return types.intp, emit

    vars(call_by_name).update(arity=arity, symbol=C_PREFIX + name)
    return primitive(call_by_name)


def numba_signature(words: int) -> Any:
    """Return the type of a Numba function of words."""
    return ir.FunctionType(_STATUS, [WORD.as_pointer()] * 2 + [WORD] * words)


def call_numba(builder: Any, function: Any, words: Any, places: Any) -> Any:
    """Emit the call of such a function, given two places; return its exception or its result."""
    for place in places:
        builder.store(WORD(0), place)
    status = builder.call(function, [*places, *words])
    result, record = map(builder.load, places)
    is_set = builder.icmp_signed("==", status, _STATUS(SET_IN_PYTHON))
    result = builder.select(is_set, WORD(SET_IN_PYTHON), result)
    return builder.select(builder.icmp_signed(">=", status, _STATUS(_RAISED)), record, result)


@primitive
def call_users(address: Any, words: Any) -> Any:
    """As `call`, for a function of words that Numba itself has compiled and holds."""

    def emit(_: Any, builder: Any, at: Any, items: Any) -> Any:
        function = builder.inttoptr(at, numba_signature(len(words)).as_pointer())
        places = [cgutils.alloca_once(builder, WORD) for _ in range(2)]
        return call_numba(builder, function, cgutils.unpack_tuple(builder, items), places)

    return types.intp, emit


@primitive
def raise_again(exception: Any) -> Any:
    """Raise what a call by address returned, unless that is 0."""

    def emit(_: Any, builder: Any, record: Any) -> None:
        with builder.if_then(builder.icmp_signed("!=", record, WORD(0)), likely=False):
            builder.store(record, builder.bitcast(builder.function.args[1], WORD.as_pointer()))
            is_set = builder.icmp_signed("==", record, WORD(SET_IN_PYTHON))
            builder.ret(builder.select(is_set, _STATUS(SET_IN_PYTHON), _STATUS(_RAISED)))

    return types.none, emit
