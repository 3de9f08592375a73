"""The Tensor class: a storage, a dtype and a layout."""

import math
import operator
from collections.abc import Iterator, Sequence
from types import EllipsisType
from typing import TYPE_CHECKING, Any, SupportsIndex, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from jitstride._arrays import (
    as_ndarray,
    fixed_size_dtype,
    integers,
    is_device,
    is_dtype,
    writable_output,
)
from jitstride._kernels import Array
from jitstride._kernels.strides import VIEWABLE
from jitstride._memory.addresses import address
from jitstride._passes import converted, gathered
from jitstride._passes.arithmetic import conjugated
from jitstride._strided import layout as layouts
from jitstride._strided import reshaping, views
from jitstride._strided.copying import assign
from jitstride._strided.filling import fill_value
from jitstride._strided.indexing import (
    index_layout,
    is_field_key,
    numpy_key,
    picked,
    refuse_byte_masks,
)
from jitstride._strided.layout import Ints, Layout, MemoryFormat, contiguous_format
from jitstride._strided.methods.pointwise import Pointwise
from jitstride._strided.methods.reductions import Reductions
from jitstride._strided.namespace import Namespace
from jitstride._strided.protocols import refuse_repeated_items
from jitstride._strided.reshaping import try_view
from jitstride._strided.storage import has_whole_strides, in_items, ndarray_of, storage_and_layout

if TYPE_CHECKING:
    from jitstride._sparse.matrices import COOTensor, CSRTensor

Key = ArrayLike | slice | EllipsisType | None
Extents = SupportsIndex | Sequence[SupportsIndex]
_new = object.__new__


def _extents(arguments: tuple[Any, ...]) -> Sequence[Any]:
    """Accept `f(2, 3)` and `f((2, 3))` alike."""
    if len(arguments) == 1 and type(arguments[0]) is not int:
        first = arguments[0]
        return first if type(first) is tuple else integers(first, "the extents of a shape")
    return arguments


def _given(arguments: tuple[Any, ...], keyword: Any, name: str) -> tuple[int, ...]:
    """Return integers that came as arguments or by PyTorch's keyword."""
    if arguments and keyword is not None:
        raise TypeError(f"{name} was given twice: as {arguments} and as {name}={keyword}")
    return integers(_extents(arguments) if keyword is None else keyword, name)


class Tensor(Pointwise, Reductions):
    """A strided view of memory, with PyTorch's rules for shapes, strides and sharing.

    `Tensor(data)` copies, as `jitstride.tensor` does. Strides are counted in elements.
    """

    __module__ = "jitstride"
    __slots__ = ("__weakref__", "_array", "_dtype", "_layout", "_storage")
    _storage: Array
    _dtype: np.dtype[Any]
    _layout: Layout
    _array: Array | None

    def __init__(self, data: ArrayLike, dtype: DTypeLike | None = None) -> None:
        array = as_ndarray(data, "data", dtype)
        dtype = array.dtype if dtype is None else fixed_size_dtype(dtype)
        if has_whole_strides(array) and not isinstance(data, list | tuple | range):
            copy = tensor_over(array)._copy(None, dtype)
        else:
            copy = row_major(converted(array, dtype), array.shape)
        self._storage, self._dtype, self._layout = copy._storage, copy._dtype, copy._layout
        self._array = None

    def _ndarray(self) -> Array:
        if (array := self._array) is None:
            array = self._array = self.numpy()
        return array

    @classmethod
    def _adopt(cls, result: Array) -> "Tensor":
        if result.flags.c_contiguous:
            tensor = row_major(result, result.shape)
        else:
            strides = in_items(result.strides, result.itemsize)
            tensor = from_parts(result.ravel("K"), result.dtype, (result.shape, strides, 0))
        tensor._array = result
        return tensor

    def _view(self, layout: Layout) -> "Tensor":
        view = _new(Tensor)
        view._storage = self._storage
        view._dtype = self._dtype
        view._layout = layout
        view._array = None
        return view

    def _copy(
        self, memory_format: MemoryFormat | None, dtype: np.dtype[Any], make: Any = converted
    ) -> "Tensor":
        strides = layouts.copy_strides(self._layout, memory_format)
        order = sorted(range(self.ndim), key=lambda dim: -strides[dim])
        storage = make(self.numpy().transpose(order), dtype)
        return from_parts(storage, storage.dtype, (self.shape, strides, 0))

    @property
    def shape(self) -> Ints:
        """The extent of each dimension."""
        return self._layout[0]

    @property
    def ndim(self) -> int:
        """The number of dimensions."""
        return len(self._layout[0])

    @property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy dtype of the elements."""
        return self._dtype

    def _per_dimension(self, values: Ints, dim: int | None) -> Ints | int:
        if dim is not None and not values:
            raise IndexError(f"dimension {dim} was asked of a tensor with no dimensions")
        return values if dim is None else values[layouts.wrap_dim(dim, len(values))]

    @overload
    def size(self, dim: None = None) -> Ints: ...
    @overload
    def size(self, dim: int) -> int: ...
    def size(self, dim: int | None = None) -> Ints | int:
        """Return the shape, or the extent of one dimension."""
        return self._per_dimension(self._layout[0], dim)

    @overload
    def stride(self, dim: None = None) -> Ints: ...
    @overload
    def stride(self, dim: int) -> int: ...
    def stride(self, dim: int | None = None) -> Ints | int:
        """Return the strides in elements, or that of one dimension."""
        return self._per_dimension(self._layout[1], dim)

    def storage_offset(self) -> int:
        """Return where the first element lies in the storage, in elements."""
        return self._layout[2]

    def numel(self) -> int:
        """Return the number of elements."""
        return math.prod(self._layout[0])

    def dim(self) -> int:
        """Return the number of dimensions."""
        return len(self._layout[0])

    def element_size(self) -> int:
        """Return the bytes of one element."""
        return self._dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The number of elements times their size."""
        return self.numel() * self._dtype.itemsize

    def data_ptr(self) -> int:
        """Return the address of the first element."""
        return address(self._storage) + self._layout[2] * self._dtype.itemsize

    def is_contiguous(self, memory_format: MemoryFormat = contiguous_format) -> bool:
        """Return whether the elements lie without gaps in the order of a memory format."""
        return layouts.is_contiguous(self._layout, memory_format)

    def view(self, *shape: Any, size: Extents | None = None, dtype: Any = None) -> "Tensor":
        """Return the same memory in a new shape, or as another dtype. Never copy.

        Args:
            shape: Extents, one of which may be -1; a tuple of them; or a dtype.

        Raises:
            RuntimeError: The element count differs, or two dimensions cannot merge.

        >>> js.arange(6).view(2, -1).stride()
        (3, 1)
        """
        if size is not None or dtype is not None:
            if shape or (size is not None and dtype is not None):
                raise TypeError("view takes either a shape or a dtype, once")
            shape = (fixed_size_dtype(dtype) if size is None else size,)
        if len(shape) == 1 and type(shape[0]) is not int:
            if type(shape[0]) is not tuple and is_dtype(shape[0]):
                dtype = fixed_size_dtype(shape[0])
                layout = reshaping.with_itemsize(self._layout, self._dtype.itemsize, dtype.itemsize)
                return from_parts(self._storage, dtype, layout)
            layout, verdict = try_view(self._layout, _extents(shape))
        else:
            layout, verdict = try_view(self._layout, shape)
        if verdict != VIEWABLE:
            raise reshaping.no_view_error(self._layout, verdict)
        return self._view(layout)

    def reshape(
        self, *extents: Extents, shape: Extents | None = None, copy: bool | None = None
    ) -> "Tensor":
        """Return a view in a new shape if there is one, else a copy. `copy` insists on either.

        Raises:
            RuntimeError: The element count differs, or `copy` is False and there is no view.

        >>> js.arange(6).view(2, 3).T.reshape(-1).tolist()
        [0, 3, 1, 4, 2, 5]
        """
        new_shape = _extents(extents) if shape is None else _given(extents, shape, "shape")
        layout, verdict = try_view(self._layout, new_shape)
        if verdict == VIEWABLE and not copy:
            return self._view(layout)
        if not copy and copy is not None:
            raise reshaping.no_view_error(self._layout, verdict)
        return row_major(gathered(self.numpy()), layout[0])

    def view_as(self, other: Any) -> "Tensor":
        """Return `view(other.shape)`."""
        return self.view(tuple(other.shape))

    def reshape_as(self, other: Any) -> "Tensor":
        """Return `reshape(other.shape)`."""
        return self.reshape(tuple(other.shape))

    def explain_view(self, *shape: Extents) -> str:
        """Say whether `reshape(*shape)` shares or copies, its strides, and what blocks a view.

        >>> js.zeros(2, 3).explain_view(6)
        'view: shape (6,) with strides (1,), in the same memory'
        """
        return reshaping.explain(self._layout, _extents(shape))

    def flatten(self, start_dim: int = 0, end_dim: int = -1) -> "Tensor":
        """Merge a range of dimensions, copying only if that is needed.

        >>> js.zeros(2, 3, 4).flatten(1).shape
        (2, 12)
        """
        shape = self.shape
        first, last = (layouts.wrap_dim(dim, len(shape)) for dim in (start_dim, end_dim))
        if first > last:
            raise RuntimeError(f"start_dim {start_dim} comes after end_dim {end_dim}")
        if first == last and shape:
            return self
        return self.reshape(*shape[:first], math.prod(shape[first : last + 1]), *shape[last + 1 :])

    def ravel(self) -> "Tensor":
        """Return the elements as a contiguous vector, copying only if that is needed."""
        return self.contiguous().view(-1)

    def unflatten(self, dim: int, sizes: Sequence[int]) -> "Tensor":
        """Split one dimension into several; one of `sizes` may be -1."""
        shape, sizes = self.shape, integers(sizes, "sizes")
        if sizes:
            dim = layouts.wrap_dim(dim, self.ndim)
        if not shape or not sizes:
            raise RuntimeError(f"cannot unflatten a dimension of shape {shape} into {sizes}")
        (parts, _, _), _ = try_view(((shape[dim],), (1,), 0), sizes)
        return self.view(*shape[:dim], *parts, *shape[dim + 1 :])

    def contiguous(self, memory_format: MemoryFormat = contiguous_format) -> "Tensor":
        """Return `self` if it is contiguous in the memory format, else a copy that is.

        Args:
            memory_format: `contiguous_format`, `channels_last` or `channels_last_3d`.

        Raises:
            RuntimeError: The format needs another number of dimensions.

        >>> js.zeros(2, 3).T.contiguous().stride()
        (2, 1)
        """
        if layouts.is_contiguous(self._layout, memory_format):
            return self
        return self.clone(memory_format)

    def clone(self, memory_format: MemoryFormat | None = None) -> "Tensor":
        """Return a dense copy, by default with its dimensions in the same order in memory.

        >>> js.zeros(2, 3).T.clone().stride()
        (1, 3)
        """
        if memory_format is contiguous_format:
            return row_major(gathered(self.numpy()), self._layout[0])
        return self._copy(memory_format, self._dtype)

    def astype(self, dtype: DTypeLike, copy: bool = True) -> "Tensor":
        """Return the values cast as NumPy casts them; `self` if they need no cast and no copy."""
        dtype = fixed_size_dtype(dtype)
        return self._copy(None, dtype) if copy or dtype != self._dtype else self

    def half(self) -> "Tensor":
        """Return `to(float16)`."""
        return self.astype(np.float16, copy=False)

    def float(self) -> "Tensor":
        """Return `to(float32)`."""
        return self.astype(np.float32, copy=False)

    def double(self) -> "Tensor":
        """Return `to(float64)`."""
        return self.astype(np.float64, copy=False)

    def long(self) -> "Tensor":
        """Return `to(int64)`."""
        return self.astype(np.int64, copy=False)

    def to(
        self,
        *targets: Any,
        dtype: Any = None,
        device: Any = "cpu",
        copy: bool = False,
        non_blocking: bool = False,
        memory_format: Any = None,
    ) -> "Tensor":
        """Return `self` if it has the dtype and the memory format, else a copy made in one pass.

        Args:
            targets: A dtype, an array whose dtype is meant, or the device "cpu".
            copy: Whether to copy in any case.

        Raises:
            ValueError: The device is not the CPU.

        >>> js.zeros(1, 3, 2, 2).to("f4", memory_format=js.channels_last).stride()
        (12, 1, 6, 3)
        """
        for target in targets:
            if is_device(target):
                device = target
            else:
                dtype = target if is_dtype(target) else target.dtype
        if device is not None and str(device).partition(":")[0] != "cpu":
            raise ValueError(f"the device is {device}, but a Tensor is always on the CPU")
        dtype = self._dtype if dtype is None else fixed_size_dtype(dtype)
        is_ordered = layouts.is_preserving(memory_format) or self.is_contiguous(memory_format)
        is_ready = is_ordered and dtype == self._dtype and not copy
        return self if is_ready else self._copy(memory_format, dtype)

    def flip(self, *axes: Extents, dims: Extents | None = None) -> "Tensor":
        """Return a copy with some dimensions reversed. A slice with a step of -1 is a view.

        >>> js.arange(4).view(2, 2).flip(1).tolist()
        [[1, 0], [3, 2]]
        """
        return self._view(views.flip(self._layout, _given(axes, dims, "dims"))).clone()

    def conj(self) -> "Tensor":
        """Return a copy with the complex conjugates; `self` unless the dtype is complex."""
        return self._copy(None, self._dtype, conjugated) if self._dtype.kind == "c" else self

    @property
    def H(self) -> "Tensor":
        """The conjugate transpose of a matrix: a copy if it is complex, else a view."""
        if self.ndim not in (0, 2):
            raise RuntimeError(f"H needs a matrix, got shape {self.shape}: use mH for a batch")
        return self.T.conj()

    @property
    def mH(self) -> "Tensor":
        """The conjugate of `mT`: a copy if it is complex, else a view."""
        return self.mT.conj()

    @property
    def T(self) -> "Tensor":
        """The view with all dimensions reversed."""
        shape, strides, offset = self._layout
        return self._view((shape[::-1], strides[::-1], offset))

    @T.setter
    def T(self, value: Any) -> None:
        self.T[...] = value

    @property
    def mT(self) -> "Tensor":
        """The view with the last two dimensions swapped."""
        if self.ndim == 1:
            raise RuntimeError(f"mT needs a matrix or a batch of them, got shape {self.shape}")
        return self.transpose(-2, -1) if self.ndim else self

    @mT.setter
    def mT(self, value: Any) -> None:
        self.mT[...] = value

    def t(self) -> "Tensor":
        """Return the transpose of a tensor of at most two dimensions."""
        if self.ndim > 2:
            raise RuntimeError(f"t() needs at most 2 dimensions, got shape {self.shape}")
        return self.T

    def transpose(self, dim0: int | None = None, dim1: int | None = None) -> "Tensor":
        """Return the view with two dimensions swapped; with no arguments, all are reversed.

        Raises:
            IndexError: A dimension is out of range.

        >>> js.zeros(2, 3, 4).transpose(0, -1).shape
        (4, 3, 2)
        """
        if dim0 is not None and dim1 is not None:
            return self._view(views.transpose(self._layout, dim0, dim1))
        if dim0 is None and dim1 is None:
            return self.T
        raise TypeError("transpose takes two dimensions or none: use permute for a whole order")

    def swapdims(self, dim0: int, dim1: int) -> "Tensor":
        """Return `transpose(dim0, dim1)`."""
        return self.transpose(dim0, dim1)

    def swapaxes(self, axis0: int, axis1: int) -> "Tensor":
        """Return `transpose(axis0, axis1)`."""
        return self.transpose(axis0, axis1)

    def permute(self, *axes: Extents, dims: Extents | None = None) -> "Tensor":
        """Return the view with its dimensions in the given order.

        Raises:
            RuntimeError: `dims` does not name each dimension once.

        >>> js.zeros(2, 3, 4).permute(2, 0, 1).stride()
        (1, 12, 4)
        """
        order: Sequence[Any] = _extents(axes) if len(axes) == 1 else axes
        if dims is not None:
            order = _given(axes, dims, "dims")
        return self._view(views.permute(self._layout, order))

    def movedim(self, source: int | Sequence[int], destination: int | Sequence[int]) -> "Tensor":
        """Return the view with some dimensions moved and the rest in their order."""
        return self._view(views.movedim(self._layout, source, destination))

    def moveaxis(self, source: int | Sequence[int], destination: int | Sequence[int]) -> "Tensor":
        """Return `movedim(source, destination)`."""
        return self.movedim(source, destination)

    def squeeze(self, dim: int | Sequence[int] | None = None, *more: int) -> "Tensor":
        """Return the view without the dimensions of extent 1, or without those among `dim`."""
        return self._view(views.squeeze(self._layout, (dim, *more) if more else dim))

    def unsqueeze(self, dim: int) -> "Tensor":
        """Return the view with a new dimension of extent 1."""
        return self._view(views.unsqueeze(self._layout, dim))

    def expand(self, *sizes: Extents, size: Extents | None = None) -> "Tensor":
        """Return the view broadcast to a shape, in which -1 keeps an extent.

        Raises:
            RuntimeError: An extent other than 1 would change.

        >>> js.arange(3).expand(2, -1).stride()
        (0, 1)
        """
        return self._view(views.expand(self._layout, _given(sizes, size, "size")))

    def broadcast_to(self, *sizes: Extents, size: Extents | None = None) -> "Tensor":
        """Return `expand(size)`."""
        return self.expand(*sizes, size=size)

    def expand_as(self, other: Any) -> "Tensor":
        """Return `expand(other.shape)`."""
        return self.expand(tuple(other.shape))

    def narrow(self, dim: int, start: int, length: int) -> "Tensor":
        """Return the view of `length` positions of a dimension, from `start`."""
        return self._view(views.narrow(self._layout, dim, start, length))

    def select(self, dim: int, index: int) -> "Tensor":
        """Return the view at one index of a dimension."""
        return self._view(views.select(self._layout, dim, index))

    def diagonal(self, offset: int = 0, dim1: int = 0, dim2: int = 1) -> "Tensor":
        """Return the view whose last dimension walks a diagonal of `dim1` and `dim2`."""
        return self._view(views.diagonal(self._layout, offset, dim1, dim2))

    def unfold(self, dimension: int, size: int, step: int) -> "Tensor":
        """Return the view of all windows of `size` elements, `step` apart, along a dimension."""
        return self._view(views.unfold(self._layout, dimension, size, step))

    def split(self, split_size: int | Sequence[int], dim: int = 0) -> tuple["Tensor", ...]:
        """Return views of pieces of one size, the last maybe shorter, or of the listed sizes."""
        return tuple(map(self._view, views.split(self._layout, split_size, dim)))

    def chunk(self, chunks: int, dim: int = 0) -> tuple["Tensor", ...]:
        """Return views of at most `chunks` pieces of one size, the last maybe shorter."""
        return tuple(map(self._view, views.chunk(self._layout, chunks, dim)))

    def tensor_split(self, indices_or_sections: ArrayLike, dim: int = 0) -> tuple["Tensor", ...]:
        """Return views of a number of near-equal pieces, or of those between listed positions.

        >>> [piece.tolist() for piece in js.arange(5).tensor_split(3)]
        [[0, 1], [2, 3], [4]]
        """
        return tuple(map(self._view, views.tensor_split(self._layout, indices_or_sections, dim)))

    def unbind(self, dim: int = 0) -> tuple["Tensor", ...]:
        """Return the view at each index of a dimension."""
        return tuple(map(self._view, views.unbind(self._layout, dim)))

    def as_strided(
        self, size: Sequence[int], stride: Sequence[int], storage_offset: int | None = None
    ) -> "Tensor":
        """Return any view of the storage. It must lie inside the storage."""
        offset = self._layout[2] if storage_offset is None else operator.index(storage_offset)
        layout = integers(size, "size"), integers(stride, "stride"), offset
        reshaping.check_within(layout, self._storage.nbytes // self._dtype.itemsize)
        return self._view(layout)

    def _complex_part(self, part: int) -> "Tensor":
        shape, strides, offset = self._layout
        dtype = np.empty(0, self._dtype).real.dtype
        doubled = tuple(2 * stride for stride in strides)
        return from_parts(self._storage, dtype, (shape, doubled, 2 * offset + part))

    @property
    def real(self) -> "Tensor":
        """The view of the real parts; `self` unless the dtype is complex."""
        return self._complex_part(0) if self._dtype.kind == "c" else self

    @real.setter
    def real(self, value: Any) -> None:
        self.real[...] = value

    @property
    def imag(self) -> "Tensor":
        """The view of the imaginary parts of a complex tensor."""
        if self._dtype.kind != "c":
            raise RuntimeError(f"imag needs a complex dtype, got {self._dtype}")
        return self._complex_part(1)

    @imag.setter
    def imag(self, value: Any) -> None:
        self.imag[...] = value

    def __getitem__(self, key: Key | tuple[Key, ...]) -> "Tensor":
        if (layout := index_layout(self._layout, key)) is not None:
            return self._view(layout)
        refuse_byte_masks(self.shape, key)
        if is_field_key(key):
            field: Any = self.numpy()[numpy_key(key)]
            return tensor_over(field) if has_whole_strides(field) else field
        return self._wrapped(picked(self._ndarray(), numpy_key(key)))

    def __setitem__(self, key: Any, value: Any) -> None:
        layout = index_layout(self._layout, key)
        target = self.numpy() if layout is None else self._view(layout).numpy()
        is_advanced = layout is None and not is_field_key(key)
        if layout is None and not is_advanced:
            target = target[key]
        writable_output(target, "the tensor")
        source = as_ndarray(value, "the value", target.dtype)
        if source.ndim:
            refuse_repeated_items(target)
        if is_advanced:
            refuse_byte_masks(self.shape, key)
            target[numpy_key(key)] = converted(source, self._dtype)  # a copy: they may overlap
        else:
            assign(target, source)

    def copy_(self, src: ArrayLike) -> "Tensor":
        """Write `src`, broadcast and cast, to this tensor, and return it. The two may overlap.

        Raises:
            ValueError: `src` does not broadcast, or this tensor is read-only or expanded.

        >>> js.zeros(2, 2).copy_([1, 2]).tolist()
        [[1.0, 2.0], [1.0, 2.0]]
        """
        target = self.numpy()
        refuse_repeated_items(target)
        assign(writable_output(target, "the tensor"), as_ndarray(src, "src", self._dtype))
        return self

    def fill_(self, value: ArrayLike) -> "Tensor":
        """Set every element to a scalar, and return this tensor."""
        self[...] = fill_value(value, self._dtype)
        return self

    def numpy(self) -> Array:
        """Return an ndarray that shares this tensor's memory."""
        if self._array is not None:
            return self._array.view()
        return ndarray_of(self._storage, self._dtype, self._layout)

    def to_sparse_csr(self) -> "CSRTensor":
        """Return the non-zero elements as a `CSRTensor`."""
        from jitstride._sparse.matrices import CSRTensor  # that layer imports this one

        return CSRTensor.from_dense(self)

    def to_sparse_coo(self) -> "COOTensor":
        """Return the non-zero elements of a matrix as a `COOTensor`."""
        from jitstride._sparse.matrices import COOTensor

        return COOTensor.from_dense(self)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a 0-d tensor has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator["Tensor"]:
        return (self.select(0, index) for index in range(len(self)))

    def __array_namespace__(self, *, api_version: str | None = None) -> Any:
        return _NAMESPACE

    def __reduce__(self) -> tuple[Any, ...]:
        return Tensor, (self.numpy(),)


def from_parts(storage: Array, dtype: np.dtype[Any], layout: Layout) -> Tensor:
    """Return a tensor, trusting that the layout lies within the storage."""
    result = _new(Tensor)
    result._storage = storage
    result._dtype = dtype
    result._layout = layout
    result._array = None
    return result


def row_major(storage: Array, shape: Ints) -> Tensor:
    """Return a tensor over a new array. NumPy gives an empty one strides of 0; PyTorch does not."""
    return from_parts(storage, storage.dtype, (shape, layouts.contiguous_strides(shape), 0))


def tensor_over(array: Array) -> Tensor:
    """Return a tensor that shares the memory of a plain ndarray."""
    storage, layout = storage_and_layout(array)
    return from_parts(storage, array.dtype, layout)


_NAMESPACE = Namespace(lambda x: x if isinstance(x, Tensor) else tensor_over(as_ndarray(x, "x")))
