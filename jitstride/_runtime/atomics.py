"""Words of memory that threads share, by address. Accesses are sequentially consistent."""

from typing import Any

from llvmlite import ir

from jitstride._runtime.calls import WORD
from jitstride._runtime.decorators import primitive
from jitstride._runtime.lazy import cgutils, types
from jitstride._runtime.target import host


def _pointer(builder: Any, address: Any) -> Any:
    return builder.inttoptr(address, WORD.as_pointer())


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
        is_arm = host().triple.startswith(("aarch64", "arm64"))
        if is_arm or host().triple.startswith("x86"):
            name = "llvm.aarch64.isb" if is_arm else "llvm.x86.sse2.pause"
            arguments = [ir.IntType(32)(15)] * is_arm
            shape = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
            builder.call(cgutils.get_or_insert_function(builder.module, shape, name), arguments)

    return types.none, emit
