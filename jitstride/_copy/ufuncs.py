"""NumPy's ufuncs in a tiled pass, through the addresses of their inner loops."""

import ctypes
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jitstride._copy import float_errors
from jitstride._copy.casting import DType, chain, is_number
from jitstride._copy.passes import run_pass
from jitstride._kernels import Array
from jitstride._kernels.copy import loops
from jitstride._kernels.copy import ufunc as recipes
from jitstride._runtime.loader import address_of

_HALF, _SINGLE = np.dtype(np.float16), np.dtype(np.float32)
# NumPy works these out in float32 too, but converts one float16 at a time.
_ROUNDED_ONCE = np.add, np.subtract, np.multiply, np.divide, np.square, np.sqrt
_COMPARISONS = np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal
_COSTLY = np.exp, np.log, np.tanh, np.sqrt, np.power, np.floor_divide, np.remainder
_COSTLY_EFFORT = 8


class _UfuncFields(ctypes.Structure):
    """What follows the object header in a PyUFuncObject, in NumPy's ABI."""

    _fields_ = (
        *((name, ctypes.c_int) for name in ("nin", "nout", "nargs", "identity")),
        *((name, ctypes.POINTER(ctypes.c_ssize_t)) for name in ("functions", "data")),
        ("ntypes", ctypes.c_int),
    )


class InnerLoop(NamedTuple):
    """One of a ufunc's loops."""

    ufunc: np.ufunc
    dtypes: tuple[DType, ...]  # of its inputs, and then of its output
    result_dtype: DType
    function: int  # 0 if only NumPy can call it
    data: int

    @property
    def effort(self) -> int:
        """About how many times longer it takes than a copy."""
        return _COSTLY_EFFORT if self.ufunc in _COSTLY else 1


@functools.lru_cache(maxsize=256, typed=True)
def find_loop(ufunc: np.ufunc, *kinds: Any) -> InnerLoop:
    """Return the loop that NumPy uses for operands of these dtypes, or of these Python types."""
    dtypes = ufunc.resolve_dtypes((*kinds, None))
    loop = InnerLoop(ufunc, dtypes, dtypes[-1], 0, 0)
    # Another library's loop may report errors through Python, which a worker has no part in.
    is_numpys = getattr(float_errors.UMATH, ufunc.__name__, None) is ufunc
    if not is_numpys or not all(map(is_number, dtypes)):
        return loop
    fields = _UfuncFields.from_address(id(ufunc) + object.__basicsize__)
    if (fields.nargs, fields.ntypes) != (ufunc.nargs, ufunc.ntypes) or not fields.functions:
        return loop
    for at, codes in enumerate(ufunc.types):
        if tuple(map(np.dtype, codes.replace("->", ""))) == dtypes:
            data = fields.data[at] if fields.data else 0
            return loop._replace(function=fields.functions[at], data=data)
    return loop


@functools.lru_cache(maxsize=256)
def _recipe(loop: InnerLoop, *held: tuple[DType, bool] | None) -> tuple[Array, tuple[DType, ...]]:
    """Return a recipe that lacks only its numbers, and the dtypes of its arguments.

    `held` has the dtype of each argument and whether it is aligned, or None for a number.
    """
    asked = loop.dtypes
    if asked[0] == _HALF and loop.ufunc in _ROUNDED_ONCE + _COMPARISONS:
        loop = find_loop(loop.ufunc, *[_SINGLE] * loop.ufunc.nin)
    chunk = recipes.BUFFER_BYTES // max(dtype.itemsize for dtype in loop.dtypes)
    words, operands = [loop.function, loop.data, loop.ufunc.nin, chunk], 0
    for k, (argument, dtype) in enumerate(zip(held, loop.dtypes, strict=True)):
        if argument is None:
            words += [0] * recipes.FIELDS
            continue
        (own, is_aligned), is_output, cast = argument, k == loop.ufunc.nin, 0
        if own != dtype or not is_aligned:
            source, target = (dtype, own) if is_output else (own, dtype)
            route = (source, target) if asked[k] in (own, dtype) else (source, asked[k], target)
            cast = loops.loop_address(loops.same, chain(*route), chain(target))
        operands += 1
        words += 0 if is_output else operands, own.itemsize, dtype.itemsize, cast, 0, 0
    return np.array(words, np.intp), loop.dtypes


@functools.cache
def _loop_address() -> int:
    return address_of(recipes.ufunc_loop)


def run_ufunc(loop: InnerLoop, target: Array, operands: Sequence[Array], is_fresh: bool) -> None:
    """Fill a target whose items are distinct. Each operand is the target, or lies apart from it."""
    held = [(array.dtype, array.flags.aligned) for array in (*operands, target)]
    numbers = [k for k, operand in enumerate(operands) if operand.size == 1]
    recipe, dtypes = _recipe(loop, *(None if k in numbers else h for k, h in enumerate(held)))
    recipe = recipe.copy()
    for k in numbers:
        at = recipes.HEADER + k * recipes.FIELDS + recipes.NUMBER
        recipe[at : at + 2].view(dtypes[k])[:1] = operands[k].astype(loop.dtypes[k]).ravel()
    arrays = [operand for operand in operands if operand.size > 1]
    options: Any = {"is_fresh": is_fresh, "recipe": recipe, "effort": loop.effort}
    flags = run_pass(_loop_address(), target, arrays, is_watched=True, **options)
    float_errors.report(loop.ufunc.__name__, flags)
