"""The function form of each view method, as PyTorch has it: `js.narrow(t, 0, 1, 2)`."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, TypeVar

from numpy.typing import ArrayLike

from jitstride._strided.creation import as_tensor
from jitstride._strided.layout import broadcast_shape
from jitstride._strided.tensor import Tensor

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def _function(
    method: Callable[Concatenate[Tensor, Arguments], Result],
) -> Callable[Concatenate[ArrayLike, Arguments], Result]:
    """Return a method as a function whose first argument, `input`, may be any array-like."""

    @functools.wraps(method)
    def function(input: ArrayLike, *arguments: Any, **options: Any) -> Any:
        return method(as_tensor(input), *arguments, **options)

    name, (first, *others) = method.__name__, inspect.signature(method).parameters.values()
    function.__module__, function.__qualname__ = "jitstride", name
    function.__doc__ = f"Return `as_tensor(input).{name}(...)`."
    vars(function)["__signature__"] = inspect.Signature([first.replace(name="input"), *others])
    return function


adjoint = _function(Tensor.adjoint)
as_strided = _function(Tensor.as_strided)
broadcast_to = _function(Tensor.broadcast_to)
chunk = _function(Tensor.chunk)
diagonal = _function(Tensor.diagonal)
dsplit = _function(Tensor.dsplit)
flatten = _function(Tensor.flatten)
flip = _function(Tensor.flip)
hsplit = _function(Tensor.hsplit)
moveaxis = _function(Tensor.moveaxis)
movedim = _function(Tensor.movedim)
narrow = _function(Tensor.narrow)
permute = _function(Tensor.permute)
ravel = _function(Tensor.ravel)
reshape = _function(Tensor.reshape)
select = _function(Tensor.select)
split = _function(Tensor.split)
squeeze = _function(Tensor.squeeze)
swapaxes = _function(Tensor.swapaxes)
swapdims = _function(Tensor.swapdims)
t = _function(Tensor.t)
tensor_split = _function(Tensor.tensor_split)
tile = _function(Tensor.tile)
transpose = _function(Tensor.transpose)
unbind = _function(Tensor.unbind)
unflatten = _function(Tensor.unflatten)
unsqueeze = _function(Tensor.unsqueeze)
vsplit = _function(Tensor.vsplit)


def real(input: ArrayLike) -> Tensor:
    """Return `as_tensor(input).real`."""
    return as_tensor(input).real


def imag(input: ArrayLike) -> Tensor:
    """Return `as_tensor(input).imag`."""
    return as_tensor(input).imag


def _at_least(new_dims: tuple[tuple[int, ...], ...], given: tuple[Any, ...]) -> Any:
    """`new_dims[rank]` lists the dimensions to insert into a tensor of that rank."""
    is_listed = len(given) == 1 and isinstance(given[0], list | tuple)
    is_listed = is_listed and all(isinstance(item, Tensor) for item in given[0])
    results = []
    for tensor in map(as_tensor, given[0] if is_listed else given):
        for dim in new_dims[tensor.ndim] if tensor.ndim < len(new_dims) else ():
            tensor = tensor.unsqueeze(dim)
        results.append(tensor)
    return results[0] if len(given) == 1 and not is_listed else tuple(results)


def atleast_1d(*tensors: ArrayLike) -> Any:
    """Return a view with at least one dimension; or, for several tensors, a tuple of those."""
    return _at_least(((0,),), tensors)


def atleast_2d(*tensors: ArrayLike) -> Any:
    """Return the same as `atleast_1d` for two dimensions. A vector becomes a row."""
    return _at_least(((0, 0), (0,)), tensors)


def atleast_3d(*tensors: ArrayLike) -> Any:
    """Return the same for three dimensions: (1, n, 1) for a vector, (m, n, 1) for a matrix."""
    return _at_least(((0, 0, 0), (0, -1), (-1,)), tensors)


def broadcast_tensors(*tensors: ArrayLike) -> tuple[Tensor, ...]:
    """Return views of some tensors, each expanded to the shape to which they all broadcast.

    >>> [t.stride() for t in js.broadcast_tensors(js.ones(2, 1), js.ones(3))]
    [(1, 0), (0, 1)]
    """
    given = [*map(as_tensor, tensors)]
    shape = broadcast_shape([tensor.shape for tensor in given] or [()])
    return tuple(tensor.expand(shape) for tensor in given)
