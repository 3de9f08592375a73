"""Errors of our products in a user's `prange` loop. Numba drops what its workers raise, so the
thread that called the loop is made to raise it, as soon as that returns to Python."""

import ctypes
import threading
from collections.abc import Callable
from typing import Any

from numba import types
from numba.extending import intrinsic, register_jitable

_raise_in_thread = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_ulong, ctypes.py_object)(
    ("PyThreadState_SetAsyncExc", ctypes.pythonapi)
)
_raising: set[int] = set()  # callers that have met an error themselves, and need no second


def begin_call() -> int:
    """Return the thread that is about to call a user's function."""
    _raising.discard(caller := threading.get_ident())
    return caller


def _tell_caller(caller: int, message: str) -> None:
    if threading.get_ident() == caller:
        _raising.add(caller)
        _raise_in_thread(caller, ctypes.py_object())  # takes back a worker's
    elif caller not in _raising:
        # Only a class can be sent, so it carries the message.
        members = {"__init__": lambda self: ValueError.__init__(self, message)}
        _raise_in_thread(caller, type("ValueError", (ValueError,), members))


@intrinsic(prefer_literal=True)
def _tell(_: Any, caller: Any, message: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        python = context.get_python_api(builder)
        state = python.gil_ensure()
        function, text = (
            python.unserialize(python.serialize_object(constant))
            for constant in (_tell_caller, message.literal_value)
        )
        thread = python.long_from_unsigned_int(values[0])
        for made in python.call_function_objargs(function, [thread, text]), thread, text, function:
            python.decref(made)
        python.gil_release(state)
        return context.get_dummy_value()

    return (types.none(caller, message), emit) if isinstance(message, types.Literal) else None


def refusal(message: str) -> Callable[[Any], None]:
    """Return a compiled function of a sparse tensor that raises a ValueError."""

    def refuse(A: Any) -> None:
        _tell(A._caller, message)
        raise ValueError(message)

    return register_jitable(refuse)
