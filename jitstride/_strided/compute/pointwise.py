"""Ufuncs with NumPy's values and PyTorch's layouts: large ones in a tiled pass on all threads.

An operand is a plain ndarray or a number. Results are dense, so `ravel("K")` is a view of them.
"""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from jitstride._arrays import PYTHON_NUMBERS
from jitstride._dtypes import DType, raw_items
from jitstride._kernels import Array
from jitstride._kernels.map import loops
from jitstride._passes import converted, copy_into, gathered
from jitstride._passes.axes import broadcast_strides
from jitstride._passes.casting import chain
from jitstride._passes.choice import PASS_FROM_ITEMS, SLOW_FROM_ITEMS, is_number, suits_a_pass
from jitstride._passes.copy.plan import may_overlap_itself
from jitstride._passes.float_errors import UMATH
from jitstride._passes.forms import Call, Form, allocator, by_numpy, form_of, new_form, planner
from jitstride._passes.map.run import Launch
from jitstride._passes.moving import apart
from jitstride._passes.ufuncs import InnerLoop, UfuncLaunch, find_loop
from jitstride._strided.layout import (
    Ints,
    broadcast_shape,
    dense_strides,
    fastest_first,
)
from jitstride._strided.storage import in_bytes

_SPECIAL_POWERS = {(int, 2): np.square, (float, 0.5): np.sqrt, (int, -1): np.reciprocal}


class _Result(NamedTuple):
    shape: Ints
    size: int
    strides: Ints  # in items
    is_row_major: bool


@functools.lru_cache(maxsize=1024)
def _result(*layouts: tuple[Ints, Ints]) -> _Result:
    shape = broadcast_shape([own for own, _ in layouts] or [()])
    steps = [broadcast_strides(*layout, len(shape)) for layout in layouts]
    order = [dim for dim in fastest_first(shape, *steps) if shape[dim] > 1]
    is_row_major = 0 in shape or order == sorted(order, reverse=True)
    order += [dim for dim, extent in enumerate(shape) if extent < 2]
    strides = dense_strides(shape, reversed(range(len(shape))) if is_row_major else order)
    return _Result(shape, math.prod(shape), strides, is_row_major)


def _result_of(operands: Sequence[Any], is_row_major: bool = False) -> _Result:
    """`operands` are forms, and the types of Python's numbers."""
    result = _result(*[(x.shape, x.strides) for x in operands if type(x) is Form])
    return result._replace(is_row_major=True) if is_row_major else result


def _form(result: _Result, dtype: DType) -> Form:
    strides = None if result.is_row_major else in_bytes(result.strides, dtype.itemsize)
    return new_form(dtype, result.shape, strides)


def plan_loop(
    loop: int, dtype: DType, is_row_major: bool, *operands: Form, is_serial: bool = False
) -> Call:
    """Plan a new array of a dtype, which a compiled loop fills from broadcast operands."""
    result = _result_of(operands, is_row_major)
    launch, allocate = Launch([form := _form(result, dtype), *operands]), allocator(form)

    def run(*arrays: Array) -> Array:
        if (target := allocate()).size:
            launch.run(loop, (target, *arrays), True, is_watched=False, is_serial=is_serial)
        return target

    return Call(run)


def _laid_out(values: Any, result: _Result) -> Any:
    """Return what NumPy computed, moved if NumPy chose another order of axes."""
    values = np.asarray(values)
    if result.is_row_major:
        return values if values.flags.c_contiguous else gathered(values)
    if (strides := in_bytes(result.strides, values.itemsize)) == values.strides:
        return values
    if result.size < PASS_FROM_ITEMS:
        (moved := np.ndarray(result.shape, values.dtype, None, 0, strides))[...] = values
        return moved
    dims = zip(result.shape, strides, values.strides, strict=True)
    if all(wanted == stride or extent == 1 for extent, wanted, stride in dims):
        return values
    copy_into(moved := allocator(_form(result, values.dtype))(), values)
    return moved


def _typed(operands: Sequence[Any]) -> tuple[DType, list[Form]]:
    """Return the dtype that Python's numbers take, and all operands as forms."""
    weak = np.result_type(*[x.dtype if type(x) is Form else x(0) for x in operands])
    return weak, [x if type(x) is Form else new_form(weak, ()) for x in operands]


def _are_ready(ufunc: np.ufunc, operands: Sequence[Any]) -> bool:
    """Return whether `_as_arrays` would have nothing to do."""
    return ufunc is not np.power and all(type(x) is Form and x.shape for x in operands)


def _as_arrays(ufunc: np.ufunc, operands: Sequence[Any], weak: DType) -> list[Array] | None:
    """Return operands for a launch; None if NumPy must judge their values."""
    try:
        arrays = [x if type(x) is np.ndarray else np.asarray(x, _dtype(x, weak)) for x in operands]
    except OverflowError:
        return None
    if ufunc is np.power and weak.kind in "iu":  # which raises for a negative exponent
        base, exponent = arrays
        return None if base.dtype.kind == "b" or exponent.size > 1 or exponent < 0 else arrays
    return arrays


def _dtype(number: Any, weak: DType) -> DType | None:
    return weak if type(number) in PYTHON_NUMBERS else None


def _loop_for(ufunc: np.ufunc, operands: Sequence[Any]) -> InnerLoop | None:
    """Return NumPy's inner loop, if our workers can call it."""
    try:
        loop = find_loop(ufunc, *[form.dtype for form in _typed(operands)[1]])
    except TypeError:
        return None
    return loop if loop.function else None


@planner
def plan(ufunc: np.ufunc, in_numpy: Callable[..., Any], is_row_major: bool, *operands: Any) -> Call:
    """Plan `in_numpy(*operands)`, a call that comes down to this ufunc.

    An operand is a form, or the type of a Python number.
    """
    result = _result_of(operands, is_row_major)
    plain = by_numpy(in_numpy, lambda values: _laid_out(values, result))
    if result.size < SLOW_FROM_ITEMS or not (loop := _loop_for(ufunc, operands)):
        return plain
    (weak, forms), target = _typed(operands), _form(result, loop.result_dtype)
    if not (loop.has_replacement or suits_a_pass(target, *forms, effort=loop.effort)):
        return plain
    launch, allocate = UfuncLaunch(loop, target, forms, is_in_place=False), allocator(target)
    are_ready = _are_ready(ufunc, operands)

    def run(*given: Any) -> Any:
        if (arrays := given if are_ready else _as_arrays(ufunc, given, weak)) is None:
            return plain.run(*given)
        launch.run(values := allocate(), arrays, True)
        return values

    return Call(run)


@planner
def plan_update(ufunc: np.ufunc, in_numpy: Callable[..., Any], target: Form, *others: Any) -> Call:
    """Plan `in_numpy(target, *others)`, which comes down to this ufunc with `out=target`."""
    operands = target, *others
    if target.size < SLOW_FROM_ITEMS or not (loop := _loop_for(ufunc, operands)):
        return Call(in_numpy)
    weak, forms = _typed(operands)
    if not (
        target.is_writable
        and _result_of(operands).shape == target.shape
        and np.can_cast(loop.result_dtype, target.dtype, "same_kind")
        and not may_overlap_itself(target.shape, target.strides, target.dtype.itemsize)
        and (loop.has_replacement or suits_a_pass(target, *forms, effort=loop.effort))
    ):
        return Call(in_numpy)
    launch = UfuncLaunch(loop, target, forms, is_in_place=True)
    are_ready = _are_ready(ufunc, operands)

    def run(*given: Any) -> None:
        if (arrays := given if are_ready else _as_arrays(ufunc, given, weak)) is None:
            in_numpy(*given)
        elif all(map(operator.is_, ready := apart(arrays[0], *arrays), arrays)):
            launch.run(arrays[0], arrays, False)
        else:  # the copy of an overlapping operand has strides of its own
            plan_update(ufunc, in_numpy, *map(form_of, ready)).run(*ready)

    return Call(run)


def _forms(operands: Sequence[Any]) -> list[Any]:
    return [type(x) if type(x) in PYTHON_NUMBERS else form_of(x) for x in operands]


def simplified_power(base: DType | None, exponent: Any) -> np.ufunc | None:
    """Return the cheaper ufunc of the base alone, which NumPy's `**` has for some exponents."""
    if base is not None and (kind := type(exponent)) in PYTHON_NUMBERS:
        special = _SPECIAL_POWERS.get((kind, exponent))
        if special and base.kind in ("iufc" if special is np.square else "fc"):
            return special
    return None


def apply(
    ufunc: np.ufunc, in_numpy: Callable[..., Any], *operands: Any, is_row_major: bool = False
) -> Array:
    """Plan and run `in_numpy(*operands)`. That function is a key, so it must not be a new one."""
    if ufunc is np.power and (
        special := simplified_power(getattr(operands[0], "dtype", None), operands[1])
    ):
        ufunc, in_numpy, operands = special, special, operands[:1]
    result: Array = plan(ufunc, in_numpy, is_row_major, *_forms(operands)).run(*operands)
    return result


@functools.cache
def in_place(ufunc: np.ufunc) -> Callable[..., Any]:
    """Return the function that applies a ufunc with its first operand as `out`."""
    return lambda target, *others: ufunc(target, *others, out=target)


def update(ufunc: np.ufunc, target: Array, *others: Any) -> None:
    """Plan and run `ufunc(target, *others, out=target)`."""
    if ufunc is np.power and (special := simplified_power(target.dtype, *others)):
        ufunc, others = special, ()
    if target.size < SLOW_FROM_ITEMS:
        ufunc(target, *others, out=target)
        return
    plan_update(ufunc, in_place(ufunc), form_of(target), *_forms(others)).run(target, *others)


def _clipped(values: Array, least: Any, most: Any) -> Any:
    try:
        return UMATH.clip(values, least, most)
    except OverflowError:  # `np.clip` ignores an integer bound that lies beyond the dtype
        return np.clip(values, least, most)


def _raised(values: Array, least: Any) -> Any:
    return values.clip(least, None)


def _lowered(values: Array, most: Any) -> Any:
    return values.clip(None, most)


def plan_clamp(values: Form, least: Any, most: Any) -> Call:
    """Plan `np.clip`, as a call of the values and of those bounds that are not None."""
    if most is None:
        return plan(np.maximum, _raised, False, values, least)
    if least is None:
        return plan(np.minimum, _lowered, False, values, most)
    return plan(UMATH.clip, _clipped, False, values, least, most)


@planner
def plan_where(is_row_major: bool, condition: Form, *choices: Any) -> Call:
    """Plan `np.where` for a boolean condition, and two forms or types of Python numbers."""
    result, (dtype, forms) = _result_of((condition, *choices), is_row_major), _typed(choices)
    if result.size < SLOW_FROM_ITEMS or not is_number(dtype):
        call = by_numpy(np.where, lambda values: _laid_out(values, result))
    else:
        bits = chain(raw_items(np.empty(0, dtype)).dtype)
        loop = loops.loop_address(loops.choice, f"?,{bits},{bits}", bits)
        forms = [x if x.dtype == dtype else new_form(dtype, x.shape) for x in forms]
        call = plan_loop(loop, dtype, is_row_major, condition, *forms)
    if all(type(x) is Form and x.dtype == dtype for x in choices):
        return call

    def cast(choice: Any) -> Array:
        if type(choice) in PYTHON_NUMBERS:  # `np.where` would wrap an integer that does not fit
            return np.asarray(choice, dtype)
        return choice if choice.dtype == dtype else converted(choice, dtype)

    return Call(lambda chosen, first, second: call.run(chosen, cast(first), cast(second)))
