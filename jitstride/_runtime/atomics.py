"""Words of memory that threads share, by address. Accesses are sequentially consistent."""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils

from jitstride._runtime.decorators import primitive

_WORD = cgutils.intp_t
_ARM_PAUSE = "llvm.aarch64.isb", [ir.IntType(32)(15)]
_PAUSES = {"x86_64": ("llvm.x86.sse2.pause", []), "aarch64": _ARM_PAUSE, "arm64": _ARM_PAUSE}


def _pointer(builder: Any, address: Any) -> Any:
    return builder.inttoptr(address, _WORD.as_pointer())


@primitive
def load(address: Any) -> Any:
    """Return the word at an address."""
    return types.intp, lambda _, b, at: b.load_atomic(_pointer(b, at), "seq_cst", 8)


@primitive
def store(address: Any, word: Any) -> Any:
    """Set a word, after all earlier writes. Unlike the rest, a later `load` may overtake it."""

    def emit(_: Any, builder: Any, at: Any, new: Any) -> None:
        builder.store_atomic(new, _pointer(builder, at), "release", 8)

    return types.none, emit


@primitive
def swap(address: Any, word: Any) -> Any:
    """Set a word, and return what it was."""
    return types.intp, lambda _, b, at, new: b.atomic_rmw("xchg", _pointer(b, at), new, "seq_cst")


@primitive
def subtract(address: Any, amount: Any) -> Any:
    """Lower a word, and return what it was."""
    return types.intp, lambda _, b, at, less: b.atomic_rmw("sub", _pointer(b, at), less, "seq_cst")


@primitive
def replace(address: Any, expected: Any, word: Any) -> Any:
    """Set a word if it is as expected, and return whether it was."""

    def emit(_: Any, builder: Any, at: Any, old: Any, new: Any) -> Any:
        return builder.extract_value(builder.cmpxchg(_pointer(builder, at), old, new, "seq_cst"), 1)

    return types.boolean, emit


@primitive
def fence() -> Any:
    """Make all earlier stores, streamed ones too, visible before anything that follows."""

    def emit(_: Any, builder: Any) -> None:
        builder.fence("seq_cst")

    return types.none, emit


@primitive
def pause() -> Any:
    """Tell the core that this is a waiting loop, so that it favours its other hardware thread."""

    def emit(_: Any, builder: Any) -> None:
        if found := _PAUSES.get(binding.get_process_triple().partition("-")[0]):
            name, arguments = found
            shape = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
            builder.call(cgutils.get_or_insert_function(builder.module, shape, name), arguments)

    return types.none, emit
