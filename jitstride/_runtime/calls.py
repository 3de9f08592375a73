"""Calls by address, through which one compiled pool runs every kernel.

Arguments and results are words. An exception travels as the address of Numba's record of it.
"""

from types import SimpleNamespace
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import callconv, cgutils

from jitstride._runtime.decorators import primitive

_WORD = cgutils.intp_t


@primitive
def on_stack(value: Any) -> Any:
    """Return the address of a copy that lives until the calling function returns."""
    return types.intp, lambda _, b, item: b.ptrtoint(cgutils.alloca_once_value(b, item), _WORD)


@primitive
def call(address: Any, words: Any) -> Any:
    """Call a C function with a tuple of words."""

    def emit(_: Any, builder: Any, function: Any, arguments: Any) -> Any:
        shape = ir.FunctionType(_WORD, [_WORD] * len(words))
        pointer = builder.inttoptr(function, shape.as_pointer())
        return builder.call(pointer, cgutils.unpack_tuple(builder, arguments))

    return types.intp, emit


@primitive
def entry_point(function: Any, rest: Any) -> Any:
    """Return the address of a C function that calls a `serial` one.

    It takes the first arguments as words, and the rest, if any, by the address of a tuple like
    `rest`. It returns the exception, or else the result (0 for None).
    """
    count = function.dispatcher.py_func.__code__.co_argcount - len(rest)
    argument_types = (types.intp,) * count + tuple(rest)
    function.dispatcher.compile(argument_types)
    compiled = function.dispatcher.overloads[argument_types]

    def emit(context: Any, caller: Any, _: Any, example: Any) -> Any:
        context.add_linking_libs([compiled.library])
        shape = ir.FunctionType(_WORD, [_WORD] * (count + bool(rest)))
        entry = ir.Function(caller.module, shape, caller.module.get_unique_name("entry"))
        entry.linkage = "internal"
        builder, arguments = ir.IRBuilder(entry.append_basic_block()), list(entry.args)
        if rest:
            packed = builder.load(builder.inttoptr(arguments.pop(), example.type.as_pointer()))
            arguments += cgutils.unpack_tuple(builder, packed)
        status, result = context.call_internal_no_propagate(
            builder, compiled.fndesc, compiled.signature, arguments
        )
        result = result if result.type == _WORD else _WORD(0)
        exception = builder.ptrtoint(status.excinfoptr, _WORD)
        builder.ret(builder.select(status.is_error, exception, result))
        return caller.ptrtoint(entry, _WORD)

    return types.intp, emit


@primitive
def reraise(exception: Any) -> Any:
    """Raise what an entry point returned, unless that is 0."""

    def emit(context: Any, builder: Any, address: Any) -> None:
        with builder.if_then(cgutils.is_not_null(builder, address), likely=False):
            record = builder.inttoptr(address, callconv.excinfo_ptr_t)
            status = SimpleNamespace(code=callconv.RETCODE_USEREXC, excinfoptr=record)
            context.call_conv.return_status_propagate(builder, status)

    return types.none, emit
