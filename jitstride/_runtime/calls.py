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
_SET_IN_PYTHON = -1  # in place of a record: this thread's interpreter state holds the exception


@primitive
def on_stack(value: Any) -> Any:
    """Return the address of a copy that lives until the calling function returns."""
    return types.intp, lambda _, b, item: b.ptrtoint(cgutils.alloca_once_value(b, item), _WORD)


def call_address(builder: Any, address: Any, words: Any) -> Any:
    """Emit the call of a C function."""
    shape = ir.FunctionType(_WORD, [_WORD] * len(words))
    return builder.call(builder.inttoptr(address, shape.as_pointer()), words)


@primitive
def call(address: Any, words: Any) -> Any:
    """Call a C function with a tuple of words."""
    return types.intp, lambda _, b, at, items: call_address(b, at, cgutils.unpack_tuple(b, items))


def propagate(context: Any, builder: Any, exception: Any) -> None:
    """Emit code that raises what a call by address returned, unless that is 0."""
    with builder.if_then(cgutils.is_not_null(builder, exception), likely=False):
        record = builder.inttoptr(exception, callconv.excinfo_ptr_t)
        is_set = builder.icmp_signed("==", exception, _WORD(_SET_IN_PYTHON))
        code = builder.select(is_set, callconv.RETCODE_EXC, callconv.RETCODE_USEREXC)
        status = SimpleNamespace(code=code, excinfoptr=record)
        context.call_conv.return_status_propagate(builder, status)


def _outcome(builder: Any, status: Any, result: Any) -> Any:
    """Return the exception, or else the result (0 for None)."""
    record = builder.ptrtoint(status.excinfoptr, _WORD)
    exception = builder.select(status.is_user_exc, record, _WORD(_SET_IN_PYTHON))
    return builder.select(status.is_error, exception, result if result.type == _WORD else _WORD(0))


def new_entry(module: Any, words: int) -> tuple[Any, Any]:
    """Return an empty C function, and a builder for it."""
    shape = ir.FunctionType(_WORD, [_WORD] * words)
    function = ir.Function(module, shape, module.get_unique_name("entry"))
    function.linkage = "internal"
    return function, ir.IRBuilder(function.append_basic_block())


def compiled_address(function: Any, argument_types: tuple[Any, ...]) -> int:
    """Compile a function that returns None, and return its address for `try_compiled`."""
    function.compile(argument_types)
    compiled = function.overloads[argument_types]
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


@primitive
def try_compiled(address: Any, arguments: Any) -> Any:
    """Call a function that was compiled for exactly these types; return its exception, or 0."""
    kinds = [types.unliteral(kind) for kind in arguments]

    def emit(context: Any, builder: Any, function: Any, values: Any) -> Any:
        shape = context.call_conv.get_function_type(types.none, kinds)
        callee = builder.inttoptr(function, shape.as_pointer())
        values = cgutils.unpack_tuple(builder, values)
        called = context.call_conv.call_function(builder, callee, types.none, kinds, values)
        return _outcome(builder, *called)

    return types.intp, emit


@primitive
def raise_again(exception: Any) -> Any:
    """Raise what a call by address returned, unless that is 0."""
    return types.none, propagate


@primitive
def entry_point(function: Any) -> Any:
    """Return the address of a C function that calls a `serial` one, whose arguments are words."""
    argument_types = (types.intp,) * function.dispatcher.py_func.__code__.co_argcount
    function.dispatcher.compile(argument_types)
    compiled = function.dispatcher.overloads[argument_types]

    def emit(context: Any, caller: Any, _: Any) -> Any:
        context.add_linking_libs([compiled.library])
        entry, builder = new_entry(caller.module, len(argument_types))
        called = compiled.fndesc, compiled.signature, entry.args
        builder.ret(_outcome(builder, *context.call_internal_no_propagate(builder, *called)))
        return caller.ptrtoint(entry, _WORD)

    return types.intp, emit
