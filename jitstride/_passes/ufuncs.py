"""NumPy's ufuncs in a tiled pass, through the addresses of their inner loops."""

import ctypes
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jitstride._kernels import Array
from jitstride._kernels.map import loops
from jitstride._kernels.map import ufunc as recipes
from jitstride._kernels.map.tiled import DIRECT
from jitstride._kernels.records import record_bytes
from jitstride._passes import float_errors
from jitstride._passes.casting import chain
from jitstride._passes.choice import is_number
from jitstride._passes.forms import DType, Form
from jitstride._passes.map.run import Launch
from jitstride._passes.table import Table
from jitstride._runtime.calls import WORD_BYTES
from jitstride._runtime.loader import address_of

_HALF, _SINGLE = np.dtype(np.float16), np.dtype(np.float32)
# NumPy works these out in float32 too, but converts one float16 at a time.
_ROUNDED_ONCE = np.add, np.subtract, np.multiply, np.divide, np.square, np.sqrt
_COMPARISONS = np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal
_COSTLY = np.exp, np.log, np.log1p, np.tanh, np.sqrt, np.power, np.floor_divide, np.remainder
_COSTLY_IF_COMPLEX = np.divide, np.absolute, np.equal, np.not_equal
_COSTLY_EFFORT = 8
_NUMBER_BYTES = 16  # room for a complex128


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
        is_complex = self.dtypes[0].kind == "c"
        if self.ufunc in _COSTLY:
            return _COSTLY_EFFORT * (4 if is_complex else 1)
        return 4 if is_complex and self.ufunc in _COSTLY_IF_COMPLEX else 1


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


class _Recipe(NamedTuple):
    table: Array
    numbers: list[tuple[int, DType, int]]  # each one's argument, working dtype and offset there


@functools.lru_cache(maxsize=256)
def _recipe(loop: InnerLoop, *held: tuple[DType, bool] | None) -> _Recipe:
    """`held` has each argument's dtype and whether it is aligned; or None for a number."""
    asked = loop.dtypes
    if asked[0] == _HALF and loop.ufunc in _ROUNDED_ONCE + _COMPARISONS:
        loop = find_loop(loop.ufunc, *[_SINGLE] * loop.ufunc.nin)
    table, arguments, inputs = Table(recipes.Recipe), [], 0
    numbers: list[tuple[int, DType, int]] = []
    numbers_at = record_bytes(recipes.Recipe) + len(held) * record_bytes(recipes.Argument)
    for k, (argument, dtype) in enumerate(zip(held, loop.dtypes, strict=True)):
        if argument is None:
            numbers.append((k, dtype, at := numbers_at + _NUMBER_BYTES * len(numbers)))
            arguments.append(recipes.Argument(number_at=at))
            continue
        (own, is_aligned), is_output, cast = argument, k == loop.ufunc.nin, 0
        if own != dtype or not is_aligned:
            source, target = (dtype, own) if is_output else (own, dtype)
            route = (source, target) if asked[k] in (own, dtype) else (source, asked[k], target)
            cast = loops.loop_address(loops.same, chain(*route), chain(target))
        operand = 0 if is_output else (inputs := inputs + 1)
        arguments.append(recipes.Argument(operand, own.itemsize, dtype.itemsize, cast))
    table.add(arguments, np.zeros(len(numbers) * _NUMBER_BYTES // WORD_BYTES))
    chunk = recipes.BUFFER_BYTES // max(dtype.itemsize for dtype in loop.dtypes)
    header = recipes.Recipe(loop.function, loop.data, loop.ufunc.nin, chunk)
    return _Recipe(table.finished(header), numbers)


def recipe_for(loop: InnerLoop, *dtypes: DType) -> Array:
    """Return the recipe for aligned arrays of these dtypes, the output's last."""
    return _recipe(loop, *[(dtype, True) for dtype in dtypes]).table


@functools.cache
def ufunc_loop_address() -> int:
    """Return the address of the compiled loop that follows a recipe."""
    return address_of(recipes.ufunc_loop)


class UfuncLaunch:
    """A pass that sets `target = ufunc(*operands)`. An operand of one item is taken as a number."""

    def __init__(
        self, loop: InnerLoop, target: Form, operands: Sequence[Form], is_in_place: bool
    ) -> None:
        held = [(x.dtype, x.is_aligned) if x.size > 1 else None for x in (*operands, target)]
        self._loop, self._address, self._recipe = loop, ufunc_loop_address(), _recipe(loop, *held)
        self._arrays = [k for k, operand in enumerate(operands) if operand.size > 1]
        forms = target, *(operands[k] for k in self._arrays)
        self._launch = Launch(forms, DIRECT if is_in_place else None, effort=loop.effort)

    def run(self, target: Array, operands: Sequence[Array], is_fresh: bool) -> None:
        """Each operand is the target, or shares no memory with it."""
        (recipe, numbers), arrays = self._recipe, [target]
        if numbers:
            recipe = recipe.copy()
            for k, dtype, at in numbers:
                number = operands[k].astype(self._loop.dtypes[k], copy=False)
                np.ndarray(number.shape, dtype, recipe, at)[...] = number
        for k in self._arrays:
            arrays.append(operands[k])
        if flags := self._launch.run(self._address, arrays, is_fresh, recipe):
            float_errors.report(self._loop.ufunc.__name__, flags)
