"""`A @ x` and `A.mv` inside a user's `@njit` function.

They run the usual kernels as one task, so they are safe in a `prange` loop and in cached code.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import TypingError, types
from numba.extending import overload, overload_method, register_jitable

from jitstride._interop.numba_errors import refusal
from jitstride._interop.numba_types import CsrType, SparseType
from jitstride._kernels import Array
from jitstride._kernels.simd.memory import address_of
from jitstride._kernels.simd.scalars import get, madd, put, zero
from jitstride._kernels.sparse.owners import Division
from jitstride._kernels.sparse.reduce import add, combining_kernel
from jitstride._kernels.sparse.scatter import Terms, scatter_kernel
from jitstride._kernels.sparse.spmv import csr_product
from jitstride._runtime.compiler import plain

_STRICT = {"fastmath": False}
_csr_product, _add_groups = csr_product.function, combining_kernel(add).function
_scatter_product = scatter_kernel(False).function
_refuse_x = refusal("x must have as many items as the matrix has columns")
_refuse_out = refusal("out must have as many items as the matrix has rows")
_refuse_beta = refusal("beta is not 0, so `out` must be given to be scaled and added")
_refuse_duplicates = refusal(
    "call coalesce() first: bool and integer duplicates add before promotion"
)


plain.register_helpers()


@register_jitable(**_STRICT)
def _multiply_csr(A: Any, x: Array, y: Array) -> None:
    _csr_product(0, 1, A.indptr, A.indices, A.values, x, y, 1.0, 0.0, y[:0])


@register_jitable(**_STRICT)
def _multiply_coo(A: Any, x: Array, y: Array) -> None:
    others, cuts = np.empty((A._groups - 1, y.size), y.dtype), np.array([0, y.size])
    terms = Terms(A.indices[:, 0], A.indices[:, 1], A.values)
    division = Division(A._bounds, cuts, A._groups)
    for group in range(A._groups):
        _scatter_product(group, A._groups, terms, x, (y, others), division)
    _add_groups(0, 1, y, others)


@register_jitable(**_STRICT)
def _overlap(a: Array, b: Array) -> bool:
    """Return whether two contiguous arrays have memory in common."""
    return address_of(a) < address_of(b) + b.nbytes and address_of(b) < address_of(a) + a.nbytes


def _as_operand(x: Array, like: Array) -> Array:
    """Return `x` contiguous and in the dtype of `like`, copying only if that is needed."""
    raise NotImplementedError


@overload(_as_operand, jit_options=_STRICT, strict=False)
def _overload_as_operand(x: Any, like: Any) -> Callable[..., Array]:
    if x.dtype == like.dtype:
        return lambda x, like: np.ascontiguousarray(x)
    return lambda x, like: x.astype(like.dtype)


def _vector_dtype(kind: Any, name: str) -> np.dtype[Any]:
    is_numeric = isinstance(getattr(kind, "dtype", None), types.Number | types.Boolean)
    if not isinstance(kind, types.Array) or kind.ndim != 1 or not is_numeric:
        raise TypingError(f"{name} must be a 1-D array of numbers, got {kind}")
    return np.dtype(str(kind.dtype))


def _with_factors(dtype: np.dtype[Any], *factors: Any) -> np.dtype[Any]:
    """Promote by kind alone, as Python's numbers do: Numba types those as 64-bit."""
    for factor in factors:
        if isinstance(factor, types.Complex):
            dtype = np.result_type(dtype, 1j)
        elif isinstance(factor, types.Float):
            dtype = np.result_type(dtype, 1.0)
        elif not isinstance(factor, types.Integer | types.Omitted | int):
            raise TypingError(f"alpha and beta must be numbers, got {factor}")
    return dtype


@overload_method(SparseType, "mv", jit_options=_STRICT, strict=False)
def _mv(A: Any, x: Any, out: Any = None, alpha: Any = 1, beta: Any = 0) -> Callable[..., Array]:
    if A.ndim != 2:
        raise TypingError("a product needs a 2-D matrix, but this tensor has dense dimensions")
    dtype = np.promote_types(A.dtype, _vector_dtype(x, "x"))
    result_dtype, is_promoted = _with_factors(dtype, alpha, beta), bool(dtype != A.dtype)
    multiply = _multiply_csr if isinstance(A, CsrType) else _multiply_coo
    has_out = not (out is None or isinstance(out, types.NoneType | types.Omitted))
    if has_out:
        if not np.can_cast(result_dtype, _vector_dtype(out, "out"), "same_kind"):
            raise TypingError(
                f"out has dtype {out.dtype}, which cannot hold a {result_dtype} result"
            )
        if not out.mutable:
            raise TypingError("out is read-only")
    target_dtype = _vector_dtype(out, "out") if has_out else result_dtype
    is_direct = bool(target_dtype == dtype) and (not has_out or out.layout == "C")
    summed_in, scaled_in = dtype.type, np.promote_types(result_dtype, target_dtype).type
    result_type = result_dtype.type

    def mv(A: Any, x: Array, out: Any = None, alpha: Any = 1, beta: Any = 0) -> Array:
        rows, cols = A.shape
        if x.size != cols:
            _refuse_x(A)
        if is_promoted and A._has_exact_duplicates:
            _refuse_duplicates(A)
        if has_out:
            if out.size != rows:
                _refuse_out(A)
            target = out
        else:
            if beta != 0:
                _refuse_beta(A)
            target = np.empty(rows, result_type)
        operand = _as_operand(x, np.empty(0, summed_in))
        if is_direct:  # noqa: SIM102 (alone, so that Numba prunes the branch before typing it)
            if (
                alpha == 1
                and beta == 0
                and not _overlap(target, operand)
                and not _overlap(target, A.values)
            ):
                multiply(A, operand, target)
                return target
        product, totals = np.empty(rows, summed_in), np.empty(1, scaled_in)
        multiply(A, operand, product)
        for i in range(rows):
            put(totals, 0, get(product, i))
            total = get(totals, 0) if alpha == 1 else madd(zero(totals), alpha, get(product, i))
            put(target, i, total if beta == 0 else madd(total, beta, get(target, i)))
        return target

    return mv


@overload(operator.matmul, jit_options=_STRICT, strict=False)
def _matmul(A: Any, x: Any) -> Callable[..., Array] | None:
    # With its defaults left out, Numba would compile `mv` twice.
    return (lambda A, x: A.mv(x, None, 1, 0)) if isinstance(A, SparseType) else None
