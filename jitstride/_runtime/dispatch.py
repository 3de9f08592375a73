"""The entry from Python into compiled code, which is itself compiled.

It finds the variant of a kernel that fits the arguments' types, flattens the arguments to words as
`arguments.py` describes, and runs the variant on this thread or hands it to the pool.

A variant is recorded as a header, and then one *step* for each argument and each item of a tuple. A
step compares fields of the Python or NumPy object with those seen when the variant was compiled.
The offsets of those fields are computed here, and checked against the objects of that first call.
"""

import ctypes
import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from jitstride._runtime import loader, shield
from jitstride._runtime.atomics import load, store
from jitstride._runtime.calls import SET_IN_PYTHON, WORD, c_function, call, on_stack
from jitstride._runtime.decorators import inline, primitive
from jitstride._runtime.lazy import cgutils, types

# In a launch, `task` is minus the address of (run_job, team), and `tasks` also holds the threads.
THREADS_SHIFT = 32
SERIAL, BRIEF, KERNEL = range(3)

_BODY = object.__basicsize__
_TYPE = _BODY - 8
_DATA, _RANK, _SHAPE, _STRIDES, _, _DTYPE, _FLAGS = range(_BODY, _BODY + 56, 8)  # NumPy 2's ABI
_DTYPE_CODES, _ITEMSIZE = _BODY + 8, _BODY + 24
_INT_MASK = int.from_bytes(b"\xff" * 4 + bytes(4), sys.byteorder, signed=True)  # a C int's bytes
_INT_ONE = _INT_MASK & -_INT_MASK
_CONTIGUOUS_AND_ALIGNED = 0x101 * _INT_ONE

_ENTRY, _STYLE, _ARGUMENTS, _STEPS, _HEADER_BYTES = range(0, 40, 8)
_PARENT, _INDEX, _CLASS, _FORM, _DETAILS = range(0, 40, 8)
_STEP_BYTES = _DETAILS + 32
_ARRAY, _TUPLE, _INTEGER, _BOOLEAN, _BYTES = range(5)
_MOST = 192  # steps, and words
_FASTCALL = 0x80
_TRUE = int.from_bytes(b"\1" + bytes(7), sys.byteorder)

_tuple_item, _as_integer = c_function("PyTuple_GetItem", 2), c_function("PyLong_AsLongLong", 1)
_new_integer, _is_true = c_function("PyLong_FromLongLong", 1), c_function("PyObject_IsTrue", 1)
_bytes_of, _python_error = c_function("PyBytes_AsString", 1), c_function("PyErr_Occurred", 0)
_call_python, _let_go = c_function("PyObject_Vectorcall", 4), c_function("Py_DecRef", 1)
_drop_gil, _take_gil = c_function("PyEval_SaveThread", 0), c_function("PyEval_RestoreThread", 1)


@primitive
def _room() -> Any:
    """Return the address of `_MOST` words on the stack, which are not cleared."""
    return types.intp, lambda _, b: b.ptrtoint(cgutils.alloca_once(b, WORD, _MOST), WORD)


@inline
def _list_array(array: int, details: int, word: int) -> int:
    """Return where its words end, or 0 if the array is of another kind."""
    dtype, rank = load(array + _DTYPE), load(array + _RANK) & _INT_MASK
    if (
        (rank != load(details))
        | (load(array + _FLAGS) & _CONTIGUOUS_AND_ALIGNED != load(details + 8))
        | (load(dtype + _DTYPE_CODES) != load(details + 16))
        | (load(dtype + _ITEMSIZE) != load(details + 24))
    ):
        return 0
    size = 8 * (rank // _INT_ONE)
    store(word, load(array + _DATA))
    for at in range(0, size, 8):
        store(word + 8 + at, load(load(array + _SHAPE) + at))
        store(word + 8 + size + at, load(load(array + _STRIDES) + at))
    return word + 8 + 2 * size


@inline
def _fits(variant: int, arguments: int, seen: int, word: int) -> bool:
    """List the arguments' words, and return whether they are of a variant's kinds."""
    for number in range(load(variant + _STEPS)):
        step = variant + _HEADER_BYTES + number * _STEP_BYTES
        parent, index, form = load(step + _PARENT), load(step + _INDEX), load(step + _FORM)
        if parent < 0:
            value = load(arguments + 8 * index)
        else:
            value = _tuple_item(load(seen + 8 * parent), index)
        store(seen + 8 * number, value)
        if load(value + _TYPE) != load(step + _CLASS):
            return False
        if form == _ARRAY:
            word = _list_array(value, step + _DETAILS, word)
            if not word:
                return False
        elif form == _TUPLE:
            if load(value + _BODY) != load(step + _DETAILS):
                return False
        elif form == _BYTES:
            for at in range(0, load(step + _DETAILS), 8):
                store(word, load(value + _BODY + at))
                word += 8
        else:
            if form == _INTEGER:
                store(word, _as_integer(value))
            else:
                store(word, (_is_true(value) & 1) * _TRUE)
            if load(word) == -1 and _python_error():
                return False
            word += 8
    return True


@inline
def _run(entry: int, style: int, words: int) -> int:
    """Return an exception, or 0."""
    if style != KERNEL:
        return call(entry, (0, 1, words))
    task, counts = load(words), load(words + 8)
    store(words, 0)
    if task >= 0:
        return call(entry, (task, counts, words))
    threads, tasks = counts >> THREADS_SHIFT, counts & (1 << THREADS_SHIFT) - 1
    return call(load(-task), (load(8 - task), threads, tasks, entry, words))


def _dispatch(state: int, arguments: int, count: int) -> int:
    """A function of Python's C API, whose `self` is the variants, `on_miss` and `_raise`."""
    variant, seen, words = _bytes_of(_tuple_item(state, 0)), _room(), _room()
    while load(variant + _ARGUMENTS) != count or not _fits(variant, arguments, seen, words):
        variant += _HEADER_BYTES + load(variant + _STEPS) * _STEP_BYTES
        if _python_error():
            return 0
        if not load(variant + _ENTRY):
            return _call_python(_tuple_item(state, 1), arguments, count, 0)
    style = load(variant + _STYLE)
    thread = _drop_gil() if style != BRIEF else 0
    exception = _run(load(variant + _ENTRY), style, words)
    if thread:
        _take_gil(thread)
    if not exception:
        return _new_integer(load(words))
    if exception != SET_IN_PYTHON:
        record = _new_integer(exception)
        _call_python(_tuple_item(state, 2), on_stack(record), 1, 0)
        _let_go(record)
    return 0


def _raise(record: int) -> NoReturn:
    """Only Numba can read its record of an exception."""
    plain = shield.run(importlib.import_module, "jitstride._runtime.compiler.plain")
    shield.run(plain.raiser)(record)
    raise SystemError("a kernel failed, and its exception was lost")


def _word(address: int) -> int:
    return ctypes.c_int64.from_address(address).value


def _array_details(array: Any) -> list[int]:
    at, dtype = id(array), id(array.dtype)
    rank, flags = (ctypes.c_int.from_address(at + field).value for field in (_RANK, _FLAGS))
    found = _word(at + _DATA), _word(at + _DTYPE), _word(dtype + _ITEMSIZE), rank, flags & 0x101
    data = array.__array_interface__["data"][0]
    if found != (data, dtype, array.itemsize, array.ndim, array.flags.num & 0x101):
        raise RuntimeError(f"jitstride does not know how NumPy {np.__version__} lays out arrays")
    masked = _word(at + _RANK) & _INT_MASK, _word(at + _FLAGS) & _CONTIGUOUS_AND_ALIGNED
    return [*masked, _word(dtype + _DTYPE_CODES), array.itemsize]


def _list_steps(values: tuple[Any, ...], parent: int, steps: list[list[int]]) -> None:
    for index, value in enumerate(values):
        if isinstance(value, np.ndarray):
            form, details = _ARRAY, _array_details(value)
        elif isinstance(value, tuple):
            form, details = _TUPLE, [len(value)]
        elif isinstance(value, int):
            form, details = _BOOLEAN if isinstance(value, bool) else _INTEGER, []
        else:
            form, details = _BYTES, [len(raw := np.asarray(value).tobytes())]
            if ctypes.string_at(id(value) + _BODY, len(raw)) != raw:
                raise RuntimeError(f"jitstride does not know how a {type(value)} is laid out")
        steps.append([parent, index, id(type(value)), form, *details, 0, 0, 0, 0][:8])
        if form == _TUPLE:
            _list_steps(value, len(steps) - 1, steps)


def variant(entry: int, style: int, arguments: tuple[Any, ...], words: int) -> bytes:
    """Return what leads calls with arguments like these to an entry point."""
    steps: list[list[int]] = []
    _list_steps(arguments, -1, steps)
    if max(len(steps), words) > _MOST:
        raise TypeError(f"a kernel takes at most {_MOST} words of arguments")
    header = entry, style, len(arguments), len(steps)
    return np.array([*header, *(word for step in steps for word in step)], np.int64).tobytes()


@functools.cache
def _method_definition() -> Any:
    name = ctypes.create_string_buffer(b"kernel")
    fields = ctypes.addressof(name), loader.address_of(_dispatch)
    flags = _FASTCALL * _INT_ONE
    definition = (ctypes.c_int64 * 4)(*fields, flags, 0)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object((name, definition)))  # functions point to it
    return definition


_new_function = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))


def dispatcher(variants: bytes, on_miss: Callable[..., Any]) -> Callable[..., int]:
    """Return a built-in function that runs the first variant that fits, or else `on_miss`."""
    state = variants + bytes(_HEADER_BYTES), on_miss, _raise
    function: Callable[..., int] = _new_function(_method_definition(), state, None)
    return function
