"""Functions of tensors. They take any array-likes, and return tensors."""

from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike

from jitstride._arrays import as_ndarray, checked_output
from jitstride._kernels import Array
from jitstride._passes import cast_into, converted
from jitstride._strided.base import number_or_operand, operand
from jitstride._strided.compute import contraction, pointwise, subscripts
from jitstride._strided.copying import Out
from jitstride._strided.creation import as_tensor
from jitstride._strided.tensor import Tensor


def _delivered(result: Array, out: Any) -> Any:
    if out is None:
        return Tensor._adopt(result) if result.flags.c_contiguous else as_tensor(result)
    cast_into(checked_output(out, result.shape, result.dtype), result)
    return out


@overload
def matmul(input: ArrayLike, other: ArrayLike, *, out: None = None) -> Tensor: ...
@overload
def matmul(input: ArrayLike, other: ArrayLike, *, out: Out) -> Out: ...
def matmul(input: Any, other: Any, *, out: Out | None = None) -> Out | Tensor:
    """Return `input @ other`: products of vectors, of matrices, or of broadcast batches of them.

    Raises:
        RuntimeError: The shapes do not fit.

    >>> js.matmul([[1, 2], [3, 4]], [1, 1]).tolist()
    [3, 7]
    """
    return _delivered(
        contraction.matmul(as_ndarray(input, "input"), as_ndarray(other, "other")), out
    )


@overload
def tensordot(
    a: ArrayLike, b: ArrayLike, dims: Any = None, *, axes: Any = None, out: None = None
) -> Tensor: ...
@overload
def tensordot(
    a: ArrayLike, b: ArrayLike, dims: Any = None, *, axes: Any = None, out: Out
) -> Out: ...
def tensordot(
    a: Any, b: Any, dims: Any = None, *, axes: Any = None, out: Out | None = None
) -> Out | Tensor:
    """Return the sums of products over pairs of dimensions.

    Args:
        dims: A list of dimensions for each operand; or how many of the last of `a` pair with the
            first of `b`. The default is 2.
        axes: NumPy's name for `dims`.

    Raises:
        RuntimeError: The extents of a pair differ.

    >>> js.tensordot(js.ones(2, 3, 4), js.ones(4, 2), ([0, 2], [1, 0])).tolist()
    [8.0, 8.0, 8.0]
    """
    if dims is not None and axes is not None:
        raise TypeError("tensordot takes either dims or axes")
    (first, one), (second, two) = operand(a, "a"), operand(b, "b")
    dims = dims if dims is not None else 2 if axes is None else axes
    call = contraction.plan_tensordot(one, two, subscripts.checked_pairing(dims))
    return _delivered(call.run(first, second), out)


@overload
def einsum(equation: str | ArrayLike, /, *operands: Any, out: None = None) -> Tensor: ...
@overload
def einsum(equation: str | ArrayLike, /, *operands: Any, out: Out) -> Out: ...
def einsum(equation: Any, /, *operands: Any, out: Out | None = None) -> Out | Tensor:
    """Return a sum of products in Einstein's notation, contracting pairs in the cheapest order.

    The result is contiguous; that of one operand is a view, if nothing is summed.

    Args:
        equation: Such as `"...ij,...jk->...ik"`. Without `->`, the output has the letters that
            occur once, in order. Or leave it out, and follow each operand by a list of integers.

    Raises:
        RuntimeError: The subscripts do not fit the operands.

    >>> js.einsum("ij,kj->ik", [[1, 2]], [[3, 4], [5, 6]]).tolist()
    [[11, 17]]
    """
    text, given = subscripts.subscripts_and_operands(equation, operands)
    arrays, forms = [], []
    for k, data in enumerate(given):
        array, form = operand(data, f"operand {k}")
        arrays.append(array)
        forms.append(form)
    return _delivered(contraction.plan_einsum(text, *forms).run(*arrays), out)


def where(condition: ArrayLike, input: ArrayLike, other: ArrayLike) -> Tensor:
    """Return the elements of `input` where a condition holds, and those of `other` elsewhere.

    >>> js.where([True, False], [1, 2], 0.5).tolist()
    [1.0, 0.5]
    """
    chosen, form = operand(condition, "condition")
    if chosen.dtype.kind != "b":
        chosen, form = operand(converted(chosen, np.dtype(bool)), "condition")
    (first, one), (second, two) = (
        number_or_operand(input, "input"),
        number_or_operand(other, "other"),
    )
    call = pointwise.plan_where(False, form, one, two)
    return Tensor._adopt(call.run(chosen, first, second))
