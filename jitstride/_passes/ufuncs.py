"""NumPy's ufuncs in a tiled pass, through the addresses of their inner loops."""

import ctypes
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jitstride._kernels import Array
from jitstride._kernels.map import loops, quicker
from jitstride._kernels.map import ufunc as recipes
from jitstride._kernels.map.tiled import DIRECT
from jitstride._passes import float_errors
from jitstride._passes.casting import chain
from jitstride._passes.choice import is_number
from jitstride._passes.forms import DType, Form, new_form
from jitstride._passes.map.run import Launch
from jitstride._passes.table import Table
from jitstride._runtime.loader import address_of

_HALF, _SINGLE = np.dtype(np.float16), np.dtype(np.float32)
# NumPy works these out in float32 too, but converts one float16 at a time.
_ROUNDED_ONCE = np.add, np.subtract, np.multiply, np.divide, np.square, np.sqrt
_COMPARISONS = np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal
_COSTLY = np.exp, np.log, np.log1p, np.tanh, np.sqrt, np.power, np.floor_divide, np.remainder
_COSTLY_IF_COMPLEX = np.divide, np.absolute, np.equal, np.not_equal
_COSTLY_EFFORT = 8
_UNCHUNKED = 2**62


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
    def has_replacement(self) -> bool:
        """Whether a loop of ours is several times faster than NumPy's."""
        return quicker.has_loop(self.ufunc, self.dtypes[0])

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


@functools.lru_cache(maxsize=256)
def _recipe(loop: InnerLoop, *held: tuple[DType, bool]) -> Array:
    """`held` has each argument's dtype and whether it is aligned."""
    asked = loop.dtypes
    if asked[0] == _HALF and loop.ufunc in _ROUNDED_ONCE + _COMPARISONS:
        loop = find_loop(loop.ufunc, *[_SINGLE] * loop.ufunc.nin)
    table, arguments = Table(recipes.Recipe), []
    for k, ((own, is_aligned), dtype) in enumerate(zip(held, loop.dtypes, strict=True)):
        is_output, cast = k == loop.ufunc.nin, 0
        if own != dtype or not is_aligned:
            source, target = (dtype, own) if is_output else (own, dtype)
            route = (source, target) if asked[k] in (own, dtype) else (source, asked[k], target)
            cast = loops.loop_address(loops.same, chain(*route), chain(target))
        arguments.append(recipes.Argument(0 if is_output else k + 1, dtype.itemsize, cast))
    table.add(arguments)
    chunk = recipes.BUFFER_BYTES // max(dtype.itemsize for dtype in loop.dtypes)
    chunk = chunk if any(argument.cast for argument in arguments) else _UNCHUNKED
    function, data = loop.function, loop.data
    if loop.has_replacement:
        function, data = quicker.loop_address(loop.ufunc, loop.dtypes[0]), function
    return table.finished(recipes.Recipe(function, data, loop.ufunc.nin, chunk))


def recipe_for(loop: InnerLoop, *dtypes: DType) -> Array:
    """Return the recipe for aligned arrays of these dtypes, the output's last."""
    return _recipe(loop, *[(dtype, True) for dtype in dtypes])


@functools.cache
def ufunc_loop_address() -> int:
    """Return the address of the compiled loop that follows a recipe."""
    return address_of(recipes.ufunc_loop)


class UfuncLaunch:
    """A pass that sets `target = ufunc(*operands)`."""

    def __init__(
        self, loop: InnerLoop, target: Form, operands: Sequence[Form], is_in_place: bool
    ) -> None:
        forms = [*operands]
        # Python casts a single number, which saves compiling a loop for it.
        self._casts = [
            (k, dtype)
            for k, (form, dtype) in enumerate(zip(operands, loop.dtypes, strict=False))
            if form.size == 1 and form.dtype != dtype
        ]
        for k, dtype in self._casts:
            forms[k] = new_form(dtype, forms[k].shape)
        self._name, self._address = loop.ufunc.__name__, ufunc_loop_address()
        self._recipe = _recipe(loop, *[(x.dtype, x.is_aligned) for x in (*forms, target)])
        mode = DIRECT if is_in_place else None
        self._launch = Launch([target, *forms], mode, effort=loop.effort, takes_constants=True)

    def run(self, target: Array, operands: Sequence[Array], is_fresh: bool) -> None:
        """Each operand is the target, or shares no memory with it."""
        arrays = [target, *operands]
        for k, dtype in self._casts:
            arrays[k + 1] = operands[k].astype(dtype)
        if flags := self._launch.run(self._address, arrays, is_fresh, self._recipe):
            float_errors.report(self._name, flags)
