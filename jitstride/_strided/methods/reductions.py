"""Reductions with PyTorch's arguments and meaning; with NumPy's keywords, they have NumPy's."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Generic, NamedTuple, Self, TypeVar, overload

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import ArrayLike, DTypeLike

from jitstride._arrays import fixed_size_dtype, integer, integers
from jitstride._kernels import Array
from jitstride._passes import converted
from jitstride._passes.forms import Call, Form, new_form, planner
from jitstride._strided.base import operand
from jitstride._strided.compute import extremes, pointwise, sums, variances
from jitstride._strided.layout import Ints, MismatchError, wrap_dim
from jitstride._strided.protocols import ArrayProtocols

Dims = int | Sequence[int] | None
Result = TypeVar("Result")
_NUMPYS = frozenset(("axis", "keepdims", "ddof", "out", "where", "initial", "mean"))
_RENAMED = {"dim": "axis", "keepdim": "keepdims"}


class Extremes(NamedTuple, Generic[Result]):
    """What `max` and `min` give along a dimension. Users' pickles name it in this module."""

    values: Result
    indices: Result


class EmptyDimensionError(IndexError, MismatchError):
    """Raised where PyTorch raises an IndexError or a RuntimeError, and NumPy a ValueError."""


def _as_numpy_does(tensor: Any, name: str, arguments: tuple[Any, ...], given: Any) -> Any:
    torchs = given.keys() & {*_RENAMED, "unbiased"}
    options = {_RENAMED.get(key, key): value for key, value in given.items()}
    if torchs and (name in ("var", "std", "max", "min") or len(options) < len(given)):
        raise TypeError(
            f"{name} got PyTorch's {min(torchs)}= with NumPy's {min(given.keys() - torchs)}=, "
            "and the two libraries mean different things: use the keywords of one"
        )
    if "correction" in options and "ddof" not in options:  # both libraries have it
        options["ddof"] = options.pop("correction")
    own = {"sum": ["dtype"], "mean": ["dtype"], "var": ["ddof"], "std": ["ddof"]}.get(name, [])
    axes = (*arguments, options["axis"]) if "axis" in options else arguments
    if len(axes) > 1 or options.keys() - {"axis", "keepdims", *own} or not tensor.ndim:
        return _in_numpy(tensor, name, arguments, options)
    dims: Any = axes[0] if axes else None
    if dims is not None and not name.startswith("arg"):
        dims = normalize_axis_tuple(dims, tensor.ndim)
    if dims == ():  # which means none
        return _in_numpy(tensor, name, arguments, options)
    rest = {"correction": options.get("ddof", 0)} if "ddof" in own else {}
    rest |= {"dtype": options["dtype"]} if "dtype" in options else {}
    method = getattr(tensor, "a" + name if name in ("max", "min") else name)
    return method(dims, keepdim=bool(options.get("keepdims")), **rest)


def _in_numpy(tensor: Any, name: str, arguments: tuple[Any, ...], options: Any) -> Any:
    result = getattr(np, name)(tensor, *arguments, **options)
    is_out = any(result is value for value in (*arguments, options.get("out")))
    return result if is_out else tensor._wrapped(result)


def _or_as_numpy_does(method: Callable[..., Result]) -> Callable[..., Result]:
    name = method.__name__
    keywords = _NUMPYS | {"dtype"} if name in ("var", "std") else _NUMPYS

    @functools.wraps(method)
    def either(self: Any, *arguments: Any, **options: Any) -> Any:
        if not options:
            return method(self, *arguments) if arguments else method(self)
        if keywords.isdisjoint(options):
            return method(self, *arguments, **options)
        return _as_numpy_does(self, name, arguments, options)

    return either


def _dims(dim: Dims, rank: int) -> Ints:
    """Return ascending dimensions. None, or an empty sequence, means all."""
    return _remembered_dims(dim, rank) if dim is None or type(dim) is int else _find_dims(dim, rank)


def _find_dims(dim: Dims, rank: int) -> Ints:
    if isinstance(dim, bool):
        raise TypeError(f"dim must be an integer or several, got {dim}")
    given = () if dim is None else (dim,) if type(dim) is int else integers(dim, "dim")
    dims = sorted([wrap_dim(each, rank) for each in given])
    if len(set(dims)) < len(dims):
        raise MismatchError(f"dim {given} names a dimension more than once")
    return tuple(dims if dims and rank else range(rank))


_remembered_dims = functools.lru_cache(maxsize=256)(_find_dims)


def _refuse_empty(items: Form, dims: Ints) -> None:
    for dim in dims if not items.size else ():
        if not items.shape[dim]:
            raise EmptyDimensionError(
                f"dimension {dim} of shape {items.shape} is empty, so it has no maximum or minimum"
            )


def _correction(unbiased: bool | None, correction: float | None) -> float:
    if unbiased is not None and (correction is not None or not isinstance(unbiased, bool)):
        raise TypeError(f"unbiased must be a bool, and excludes correction=; got {unbiased!r}")
    return float(unbiased is not False) if correction is None else correction


def _plan(function: Callable[..., Call], form: Form, dim: Dims, option: Any) -> Call:
    dims = _find_dims(dim, len(form.shape))
    if function is extremes.plan_extreme:
        _refuse_empty(form, dims)
    return function(form, dims, option)


_remembered_plan = planner(_plan)


@planner
def _plan_located(form: Form, dim: int | None, is_least: bool, has_values: bool) -> Call:
    _refuse_empty(form, dims := _dims(dim, len(form.shape)))
    if form.shape:
        return extremes.plan_located(form, None if dim is None else dims[0], is_least, has_values)
    call = extremes.plan_located(new_form(form.dtype, (1,)), dim and 0, is_least, has_values)
    return Call(lambda item: call.run(item[None]))


class Reductions(ArrayProtocols):
    """Results are contiguous."""

    __slots__ = ()

    def _kept(self, result: Array, dims: Ints, keepdim: bool) -> Self:
        if keepdim is False:
            return self._adopt(result)
        if not isinstance(keepdim, bool | np.bool_):
            raise TypeError(f"keepdim must be a bool, got {keepdim!r}")
        if keepdim:
            shape = self._ndarray().shape
            result = result.reshape([1 if dim in dims else n for dim, n in enumerate(shape)])
        return self._adopt(result)

    def _reduced(self, function: Callable[..., Call], dim: Dims, keep: bool, option: Any) -> Self:
        form = self._form or self._find_form()
        if dim is None or type(dim) is int:
            call = _remembered_plan(function, form, dim, option)
        else:
            call = _plan(function, form, dim, option)
        if keep is False:
            return self._result_of(call, call.run(self._array))
        return self._kept(call.run(self._array), _dims(dim, len(form.shape)), keep)

    def _variance(
        self, dim: Any, unbiased: Any, keep: bool, correction: Any, is_root: bool
    ) -> Self:
        if isinstance(dim, bool) and unbiased is None:  # PyTorch's `var(False)`
            dim, unbiased = None, dim
        dims = _dims(dim, (items := self._ndarray()).ndim)
        result = variances.variance(items, dims, _correction(unbiased, correction), is_root)
        return self._kept(result, dims, keep)

    def _located(self, dim: Any, keepdim: bool, is_least: bool, has_values: bool) -> Any:
        form, dim = self._form or self._find_form(), None if dim is None else integer(dim, "dim")
        found = (call := _plan_located(form, dim, is_least, has_values)).run(self._array)
        if keepdim is False:
            return (
                Extremes(*map(self._adopt, found))
                if has_values
                else self._result_of(call, found[0])
            )
        kept = [self._kept(each, _dims(dim, len(form.shape)), keepdim) for each in found]
        return Extremes(*kept) if has_values else kept[0]

    def _extremes(self, dim: Any, keepdim: bool, other: Any, is_least: bool) -> Any:
        if other is None and hasattr(dim, "__dlpack__"):
            dim, other = None, dim
        if other is not None:
            if dim is not None or keepdim:
                raise TypeError("give either a dimension or another tensor")
            ufunc: np.ufunc = np.minimum if is_least else np.maximum
            items, form = operand(other, "other")
            call = pointwise.plan(ufunc, ufunc, False, self._form or self._find_form(), form)
            return self._result_of(call, call.run(self._array, items))
        if dim is None:
            return self._reduced(extremes.plan_extreme, None, keepdim, is_least)
        return self._located(dim, keepdim, is_least, True)

    def _truth(self, dim: Dims, keepdim: bool, is_all: bool) -> Self:
        if dim is not None and isinstance(dim, (tuple, list)) and not dim:  # which here means none
            return self._adopt(converted(self._ndarray(), np.dtype(bool)))
        return self._reduced(extremes.plan_truth, dim, keepdim, is_all)

    @_or_as_numpy_does
    def sum(
        self, dim: Dims = None, keepdim: bool = False, *, dtype: DTypeLike | None = None
    ) -> Self:
        """Return the sums over some dimensions, or all. Floats are added in double precision.

        Raises:
            IndexError: A dimension is out of range.

        >>> js.arange(6).view(2, 3).sum(1, keepdim=True).tolist()
        [[3], [12]]
        """
        dtype = None if dtype is None else fixed_size_dtype(dtype)
        return self._reduced(sums.plan_total, dim, keepdim, dtype)

    @_or_as_numpy_does
    def mean(
        self, dim: Dims = None, keepdim: bool = False, *, dtype: DTypeLike | None = None
    ) -> Self:
        """Return the means; those of integers are float64."""
        dtype = None if dtype is None else fixed_size_dtype(dtype)
        return self._reduced(sums.plan_mean, dim, keepdim, dtype)

    @_or_as_numpy_does
    def var(
        self,
        dim: Dims = None,
        unbiased: bool | None = None,
        keepdim: bool = False,
        *,
        correction: float | None = None,
    ) -> Self:
        """Return the variances. The divisor is the count less `correction`, which is 1 by default.

        >>> t = js.tensor([1.0, 3.0])
        >>> t.var().item(), t.var(correction=0).item(), t.var(axis=0).item()
        (2.0, 1.0, 1.0)
        """
        return self._variance(dim, unbiased, keepdim, correction, is_root=False)

    @_or_as_numpy_does
    def std(
        self,
        dim: Dims = None,
        unbiased: bool | None = None,
        keepdim: bool = False,
        *,
        correction: float | None = None,
    ) -> Self:
        """Return the square roots of `var`."""
        return self._variance(dim, unbiased, keepdim, correction, is_root=True)

    @_or_as_numpy_does
    def amax(self, dim: Dims = None, keepdim: bool = False) -> Self:
        """Return the maxima. NaN propagates.

        Raises:
            IndexError: A dimension is out of range, or empty.
        """
        return self._reduced(extremes.plan_extreme, dim, keepdim, False)

    @_or_as_numpy_does
    def amin(self, dim: Dims = None, keepdim: bool = False) -> Self:
        """Return the minima. NaN propagates."""
        return self._reduced(extremes.plan_extreme, dim, keepdim, True)

    @overload
    def max(self, dim: int, keepdim: bool = False) -> Extremes[Self]: ...
    @overload
    def max(self, other: ArrayLike | None = None, **numpys: Any) -> Self: ...
    @_or_as_numpy_does
    def max(
        self, dim: Any = None, keepdim: bool = False, *, other: Any = None
    ) -> "Extremes[Self] | Self":
        """Return the maximum; `(values, indices)` along `dim`; or the larger of each pair.

        >>> values, indices = js.tensor([[1, 5], [7, 7]]).max(1)
        >>> values.tolist(), indices.tolist()
        ([5, 7], [1, 0])
        """
        return self._extremes(dim, keepdim, other, is_least=False)

    @overload
    def min(self, dim: int, keepdim: bool = False) -> Extremes[Self]: ...
    @overload
    def min(self, other: ArrayLike | None = None, **numpys: Any) -> Self: ...
    @_or_as_numpy_does
    def min(
        self, dim: Any = None, keepdim: bool = False, *, other: Any = None
    ) -> "Extremes[Self] | Self":
        """Return the minimum; `(values, indices)` along `dim`; or the smaller of each pair."""
        return self._extremes(dim, keepdim, other, is_least=True)

    @_or_as_numpy_does
    def argmax(self, dim: int | None = None, keepdim: bool = False) -> Self:
        """Return where the first maximum or NaN lies: along `dim`, or in row-major order."""
        return self._located(dim, keepdim, False, False)

    @_or_as_numpy_does
    def argmin(self, dim: int | None = None, keepdim: bool = False) -> Self:
        """Return where the first minimum or NaN lies: along `dim`, or in row-major order."""
        return self._located(dim, keepdim, True, False)

    @_or_as_numpy_does
    def any(self, dim: Dims = None, keepdim: bool = False) -> Self:
        """Return whether some element is other than zero."""
        return self._truth(dim, keepdim, is_all=False)

    @_or_as_numpy_does
    def all(self, dim: Dims = None, keepdim: bool = False) -> Self:
        """Return whether every element is other than zero."""
        return self._truth(dim, keepdim, is_all=True)
