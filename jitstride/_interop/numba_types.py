"""How our classes arrive in a user's `@njit` function."""

import functools
import hashlib
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba import types
from numba.extending import (
    NativeValue,
    make_attribute_wrapper,
    models,
    register_model,
    typeof_impl,
    unbox,
)

from jitstride._entries.convert import without_duplicates
from jitstride._interop.numba_errors import begin_call
from jitstride._kernels import Array
from jitstride._runtime.compiler.numba_private import lower_constant
from jitstride._runtime.lazy import cgutils
from jitstride._sparse.matrices import COOTensor, CSRTensor
from jitstride._strided.tensor import Tensor


class TensorType(types.Array):
    """An array in all but how it is unboxed, or read as a global."""

    def copy(self, *arguments: Any, **changes: Any) -> Any:
        plain = super().copy(*arguments, **changes)
        if arguments or changes != {"readonly": True}:  # as Numba makes a global
            return plain
        return TensorType(plain.dtype, plain.ndim, plain.layout, True, f"Tensor({plain})")


register_model(TensorType)(models.ArrayModel)


_tensor_types: dict[tuple[Any, ...], TensorType] = {}


def tensor_type(array: Array) -> TensorType:
    """Return the type of the tensor that has this ndarray. Numba asks at every call."""
    if (key := (array.dtype, array.ndim, array.flags.num)) not in _tensor_types:
        if not array.dtype.isnative or not array.flags.aligned or array.dtype.char == "e":
            raise TypeError(
                f"Numba cannot take a byte-swapped, unaligned or float16 tensor: {array.dtype}"
            )
        plain = numba.typeof(array)
        _tensor_types[key] = TensorType(
            plain.dtype, plain.ndim, plain.layout, not plain.mutable, f"Tensor({plain})"
        )
    return _tensor_types[key]


def _unbox_result(c: Any, kind: Any, result: Any) -> Any:
    """Unbox a new Python object, or pass on the error that came instead, and release it."""
    value = cgutils.alloca_once_value(c.builder, c.context.get_constant_null(kind))
    is_error = cgutils.alloca_once_value(c.builder, cgutils.true_bit)
    with c.builder.if_then(cgutils.is_not_null(c.builder, result)):
        native = c.unbox(kind, result)
        c.builder.store(native.value, value)
        c.builder.store(native.is_error, is_error)
        c.pyapi.decref(result)
    return NativeValue(c.builder.load(value), is_error=c.builder.load(is_error))


@lower_constant(TensorType)
def _constant_tensor(context: Any, builder: Any, kind: TensorType, tensor: Tensor) -> Any:
    return context.make_constant_array(builder, kind.copy(), tensor.numpy())


@unbox(TensorType)
def _unbox_tensor(kind: TensorType, tensor: Any, c: Any) -> Any:
    return _unbox_result(c, kind.copy(), c.pyapi.call_method(tensor, "numpy"))


@functools.cache
def _source_digest() -> str:
    """Return a digest of all our source that can end up in a user's function."""
    package, folders = Path(__file__).parents[1], ("_runtime", "_kernels", "_interop")
    paths = sorted(path for name in folders for path in (package / name).rglob("*.py"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, paths))).hexdigest()[:8]


class SparseType(types.Type):
    """A record of a sparse tensor's arrays."""

    def __init__(self, index_dtypes: tuple[Any, ...], dtype: Any, ndim: int) -> None:
        *indptr, indices = map(numba.from_dtype, index_dtypes)
        self.fields = {
            "values": types.Array(numba.from_dtype(dtype), ndim - 1, "C"),
            "shape": types.UniTuple(types.intp, ndim),
            "nnz": types.intp,
            "has_exact_duplicates": types.intp,  # prange cannot pass a record with a boolean
            "caller": types.uintp,
        }
        if indptr:
            self.fields["indptr"] = types.Array(indptr[0], 1, "C", readonly=True)
            self.fields["indices"] = types.Array(indices, 1, "C", readonly=True)
        else:
            self.fields["indices"] = types.Array(indices, 2, "A", readonly=True)
            self.fields["bounds"] = types.Array(types.int64, 2, "C")
            self.fields["groups"] = types.intp
        self.dtype, self.ndim = dtype, ndim
        # The digest retires a user's cached code, which holds our kernels, when those change.
        parts = ", ".join(map(str, (*index_dtypes, dtype, ndim, _source_digest())))
        super().__init__(f"{type(self).__name__}({parts})")


class CsrType(SparseType):
    """The Numba type of a CSRTensor."""


class CooType(SparseType):
    """The Numba type of a COOTensor."""


@register_model(CsrType)
@register_model(CooType)
class _SparseModel(models.StructModel):
    def __init__(self, manager: Any, kind: SparseType) -> None:
        super().__init__(manager, kind, list(kind.fields.items()))


for _name in ("values", "shape", "nnz", "indices"):
    make_attribute_wrapper(SparseType, _name, _name)
make_attribute_wrapper(SparseType, "has_exact_duplicates", "_has_exact_duplicates")
make_attribute_wrapper(SparseType, "caller", "_caller")
make_attribute_wrapper(CsrType, "indptr", "indptr")
make_attribute_wrapper(CooType, "bounds", "_bounds")
make_attribute_wrapper(CooType, "groups", "_groups")


@functools.lru_cache(maxsize=256)
def _sparse_type(index_dtypes: tuple[Any, ...], dtype: np.dtype[Any], ndim: int) -> SparseType:
    if dtype.char == "e":
        raise TypeError("Numba has no float16: pass astype(np.float32) of the sparse tensor")
    return (CsrType if len(index_dtypes) == 2 else CooType)(index_dtypes, dtype, ndim)


@typeof_impl.register(CSRTensor)
def _typeof_csr(tensor: CSRTensor, _: Any) -> SparseType:
    indptr, cols = tensor._pattern.arrays
    return _sparse_type((indptr.dtype, cols.dtype), tensor.dtype, tensor.ndim)


@typeof_impl.register(COOTensor)
def _typeof_coo(tensor: COOTensor, _: Any) -> SparseType:
    return _sparse_type((tensor._pattern.triplets().pairs.dtype,), tensor.dtype, tensor.ndim)


def sparse_fields(tensor: Any) -> tuple[Any, ...]:
    """Return the values of a `SparseType`'s fields, in order."""
    pattern, is_exact = tensor._pattern, tensor.dtype.kind in "biu"
    if is_exact and pattern.has_duplicates is None:
        without_duplicates(tensor._entries)
    has_exact_duplicates = int(bool(is_exact and pattern.has_duplicates))
    shared = tensor.values, tensor.shape, tensor.nnz, has_exact_duplicates, begin_call()
    if not pattern.is_compressed:
        return *shared, tensor.indices, pattern.by_row.bounds, pattern.by_row.groups(1)
    return *shared, tensor.indptr, tensor.indices


@unbox(SparseType)
def _unbox_sparse(kind: SparseType, tensor: Any, c: Any) -> Any:
    function = c.pyapi.unserialize(c.pyapi.serialize_object(sparse_fields))
    fields = c.pyapi.call_function_objargs(function, [tensor])
    c.pyapi.decref(function)
    # A tuple and a record of the same fields are the same LLVM structure.
    return _unbox_result(c, types.Tuple(list(kind.fields.values())), fields)
