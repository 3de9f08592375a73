"""The Tensor class: a storage, a dtype and a layout."""

import copyreg
import functools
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
from jitstride._dtypes import INT64
from jitstride._kernels import Array
from jitstride._memory.addresses import address
from jitstride._passes import converted, gathered
from jitstride._passes.arithmetic import conjugated
from jitstride._passes.forms import form_of
from jitstride._strided import layout as layouts
from jitstride._strided import reshaping, views
from jitstride._strided.base import TensorBase
from jitstride._strided.copying import plan_assign, plan_copy_in_order, plan_fill
from jitstride._strided.filling import fill_value
from jitstride._strided.indexing import (
    basic_view,
    index_layout,
    is_field_key,
    numpy_key,
    picked,
    plan_index,
    put,
    refuse_byte_masks,
    simple_arrays,
)
from jitstride._strided.layout import Ints, MemoryFormat, contiguous_format, is_row_major
from jitstride._strided.methods.arranging import Arranging
from jitstride._strided.methods.pointwise import Pointwise
from jitstride._strided.methods.reductions import Reductions
from jitstride._strided.namespace import Namespace
from jitstride._strided.protocols import refuse_repeated_items
from jitstride._strided.storage import (
    has_whole_strides,
    in_bytes,
    part_dtype,
    storage_and_layout,
)

if TYPE_CHECKING:
    from jitstride._sparse.matrices import COOTensor, CSRTensor

Key = ArrayLike | slice | EllipsisType | None
Extents = SupportsIndex | Sequence[SupportsIndex]
_FLOAT16, _FLOAT32, _FLOAT64 = map(np.dtype, "efd")
_FEW_PIECES, _FEW_ITEMS = 16, 8192
_few_pieces = functools.lru_cache(maxsize=256)(operator.call)
_new = object.__new__


def _extents(arguments: tuple[Any, ...], name: str = "the extents of a shape") -> Sequence[Any]:
    """Accept `f(2, 3)` and `f((2, 3))` alike."""
    if len(arguments) == 1 and (type(first := arguments[0]) is not int):
        return first if type(first) is tuple else integers(first, name)
    return arguments


def _given(arguments: tuple[Any, ...], keyword: Any, name: str) -> Sequence[Any]:
    """Return integers that came as arguments or by PyTorch's keyword."""
    if arguments and keyword is not None:
        raise TypeError(f"{name} was given twice: as {arguments} and as {name}={keyword}")
    return _extents(arguments, name) if keyword is None else integers(keyword, name)


class Tensor(Pointwise, Reductions, Arranging):
    """A strided view of memory, with PyTorch's rules for shapes, strides and sharing.

    `Tensor(data)` copies, as `jitstride.tensor` does. Strides are counted in elements.
    """

    __module__ = "jitstride"
    __slots__ = ()

    def __init__(self, data: ArrayLike, dtype: DTypeLike | None = None) -> None:
        self._become(copied(data, dtype))

    def _copy(
        self, memory_format: MemoryFormat | None, dtype: np.dtype[Any], make: Any = converted
    ) -> "Tensor":
        form = self._form or self._find_form()
        if make is converted and (call := plan_copy_in_order(form, dtype, memory_format)):
            return self._result_of(call, call.run(self._array))
        shape, strides, _ = self._known_layout or self._find_layout()
        strides, order = layouts.copy_order(shape, strides, memory_format)
        items = self._ndarray()
        storage = make(items if order is None else items.transpose(order), dtype, recycles=True)
        array = storage if order is None else None
        return self._from_parts(storage, storage.dtype, (shape, strides, 0), array)

    @property
    def shape(self) -> Ints:
        """The extent of each dimension."""
        return (self._known_layout or self._find_layout())[0]

    @property
    def ndim(self) -> int:
        """The number of dimensions."""
        return len(self._layout[0])

    @property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy dtype of the elements."""
        return self._dtype

    def _per_dimension(self, values: Ints, dim: int) -> int:
        if not values:
            raise IndexError(f"dimension {dim} was asked of a tensor with no dimensions")
        return values[layouts.wrap_dim(dim, len(values))]

    @overload
    def size(self, dim: None = None) -> Ints: ...
    @overload
    def size(self, dim: int) -> int: ...
    def size(self, dim: int | None = None) -> Ints | int:
        """Return the shape, or the extent of one dimension."""
        shape = (self._known_layout or self._find_layout())[0]
        return shape if dim is None else self._per_dimension(shape, dim)

    @overload
    def stride(self, dim: None = None) -> Ints: ...
    @overload
    def stride(self, dim: int) -> int: ...
    def stride(self, dim: int | None = None) -> Ints | int:
        """Return the strides in elements, or that of one dimension."""
        strides = (self._known_layout or self._find_layout())[1]
        return strides if dim is None else self._per_dimension(strides, dim)

    def storage_offset(self) -> int:
        """Return where the first element lies in the storage, in elements."""
        return self._layout[2]

    def numel(self) -> int:
        """Return the number of elements."""
        return math.prod((self._known_layout or self._find_layout())[0])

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
        layout = self._known_layout or self._find_layout()
        if memory_format is contiguous_format:
            return is_row_major(layout[0], layout[1])
        return layouts.is_contiguous(layout, memory_format)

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
                return self._from_parts(self._storage, dtype, layout)
            return self._viewed(reshaping.viewed, _extents(shape))
        return self._viewed(reshaping.viewed, shape)

    def _view_or_copy(self, view: Any, copy: bool | None = None) -> "Tensor":
        """Return a result of `reshaping.reshaped`, or a copy in its shape if it has no strides."""
        shape, strides, _ = view._known_layout
        if not copy and len(strides) == len(shape):
            return view
        view._storage = view._array = gathered(self._ndarray()).reshape(shape)
        view._known_layout = None
        return view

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
        rule = reshaping.reshaped if copy or copy is None else reshaping.viewed
        return self._view_or_copy(self._viewed(rule, new_shape), copy)

    def view_as(self, other: Any) -> "Tensor":
        """Return `view(other.shape)`."""
        return self._viewed(reshaping.viewed, other.shape)

    def reshape_as(self, other: Any) -> "Tensor":
        """Return `reshape(other.shape)`."""
        return self._view_or_copy(self._viewed(reshaping.reshaped, other.shape))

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
        view = self._viewed(reshaping.flattened, (start_dim, end_dim))
        return self if view.shape == self.shape else self._view_or_copy(view)

    def ravel(self) -> "Tensor":
        """Return the elements as a contiguous vector, copying only if that is needed."""
        return self.contiguous()._viewed(reshaping.viewed, (-1,))

    def unflatten(self, dim: int, sizes: Sequence[int]) -> "Tensor":
        """Split one dimension into several; one of `sizes` may be -1."""
        return self._viewed(reshaping.unflattened, (dim, *_extents((sizes,), "sizes")))

    def contiguous(self, memory_format: MemoryFormat = contiguous_format) -> "Tensor":
        """Return `self` if it is contiguous in the memory format, else a copy that is.

        Args:
            memory_format: `contiguous_format`, `channels_last` or `channels_last_3d`.

        Raises:
            RuntimeError: The format needs another number of dimensions.

        >>> js.zeros(2, 3).T.contiguous().stride()
        (2, 1)
        """
        layout = self._known_layout or self._find_layout()
        if memory_format is contiguous_format:
            is_ready = is_row_major(layout[0], layout[1])
            return self if is_ready else self._adopt(gathered(self._ndarray()))
        return self if layouts.is_contiguous(layout, memory_format) else self.clone(memory_format)

    def clone(self, memory_format: MemoryFormat | None = None) -> "Tensor":
        """Return a dense copy, by default with its dimensions in the same order in memory.

        >>> js.zeros(2, 3).T.clone().stride()
        (1, 3)
        """
        form = self._form or self._find_form()
        if call := plan_copy_in_order(form, self._dtype, memory_format):
            return self._result_of(call, call.run(self._array))
        return self._copy(memory_format, self._dtype)

    def astype(self, dtype: DTypeLike, copy: bool = True) -> "Tensor":
        """Return the values cast as NumPy casts them; `self` if they need no cast and no copy."""
        dtype = fixed_size_dtype(dtype)
        return self._copy(None, dtype) if copy or dtype != self._dtype else self

    def _cast(self, dtype: np.dtype[Any]) -> "Tensor":
        return self if dtype == self._dtype else self._copy(None, dtype)

    def half(self) -> "Tensor":
        """Return `to(float16)`."""
        return self._cast(_FLOAT16)

    def float(self) -> "Tensor":
        """Return `to(float32)`."""
        return self._cast(_FLOAT32)

    def double(self) -> "Tensor":
        """Return `to(float64)`."""
        return self._cast(_FLOAT64)

    def long(self) -> "Tensor":
        """Return `to(int64)`."""
        return self._cast(INT64)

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
            if isinstance(target, np.dtype):
                dtype = target
            elif is_device(target):
                device = target
            else:
                dtype = target if is_dtype(target) else target.dtype
        if device not in ("cpu", None) and str(device).partition(":")[0] != "cpu":
            raise ValueError(f"the device is {device}, but a Tensor is always on the CPU")
        dtype = self._dtype if dtype is None else fixed_size_dtype(dtype)
        is_ordered = memory_format is None or layouts.is_preserving(memory_format)
        is_ordered = is_ordered or self.is_contiguous(memory_format)
        is_ready = is_ordered and dtype == self._dtype and not copy
        return self if is_ready else self._copy(memory_format, dtype)

    def flip(self, *axes: Extents, dims: Extents | None = None) -> "Tensor":
        """Return a copy with some dimensions reversed. A slice with a step of -1 is a view.

        >>> js.arange(4).view(2, 2).flip(1).tolist()
        [[1, 0], [3, 2]]
        """
        return self._viewed(views.flip, _given(axes, dims, "dims")).clone()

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

    def adjoint(self) -> "Tensor":
        """Return `mH`."""
        return self.mH

    @property
    def T(self) -> "Tensor":
        """The view with all dimensions reversed."""
        shape, strides, offset = self._known_layout or self._find_layout()
        return self._view((shape[::-1], strides[::-1], offset))

    @T.setter
    def T(self, value: Any) -> None:
        self.T[...] = value

    @property
    def mT(self) -> "Tensor":
        """The view with the last two dimensions swapped."""
        if (rank := self.ndim) == 1:
            raise RuntimeError(f"mT needs a matrix or a batch of them, got shape {self.shape}")
        return self._viewed(views.transpose, (-2, -1)) if rank else self

    @mT.setter
    def mT(self, value: Any) -> None:
        self.mT[...] = value

    def t(self) -> "Tensor":
        """Return the transpose of a tensor of at most two dimensions."""
        if self.ndim > 2:
            raise RuntimeError(f"t() needs at most 2 dimensions, got shape {self.shape}")
        return self.T

    def transpose(
        self, dim0: Extents | None = None, dim1: int | None = None, *more: int
    ) -> "Tensor":
        """Return the view with two dimensions swapped; with no arguments, all are reversed.

        Three or more dimensions, or one sequence of them, are an order for `permute`, as in NumPy.

        Raises:
            IndexError: A dimension is out of range.

        >>> js.zeros(2, 3, 4).transpose(0, -1).shape
        (4, 3, 2)
        """
        if more:
            return self._viewed(views.permute, (dim0, dim1, *more))
        if dim0 is not None and dim1 is not None:
            return self._viewed(views.transpose, (dim0, dim1))
        if dim0 is None and dim1 is None:
            return self.T
        if not isinstance(dim0, tuple | list | range):
            raise TypeError("transpose takes two dimensions, an order of all of them, or none")
        return self.permute(dim0)

    def swapdims(self, dim0: int, dim1: int) -> "Tensor":
        """Return `transpose(dim0, dim1)`."""
        return self._viewed(views.transpose, (dim0, dim1))

    def swapaxes(self, axis0: int, axis1: int) -> "Tensor":
        """Return `transpose(axis0, axis1)`."""
        return self._viewed(views.transpose, (axis0, axis1))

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
        return self._viewed(views.permute, order)

    def movedim(self, source: int | Sequence[int], destination: int | Sequence[int]) -> "Tensor":
        """Return the view with some dimensions moved and the rest in their order."""
        return self._viewed(views.movedim, (source, destination))

    def moveaxis(self, source: int | Sequence[int], destination: int | Sequence[int]) -> "Tensor":
        """Return `movedim(source, destination)`."""
        return self.movedim(source, destination)

    def squeeze(self, dim: int | Sequence[int] | None = None, *more: int) -> "Tensor":
        """Return the view without the dimensions of extent 1, or without those among `dim`."""
        return self._viewed(views.squeeze, ((dim, *more) if more else dim,))

    def unsqueeze(self, dim: int) -> "Tensor":
        """Return the view with a new dimension of extent 1."""
        return self._viewed(views.unsqueeze, (dim,))

    def expand(self, *sizes: Extents, size: Extents | None = None) -> "Tensor":
        """Return the view broadcast to a shape, in which -1 keeps an extent.

        Raises:
            RuntimeError: An extent other than 1 would change.

        >>> js.arange(3).expand(2, -1).stride()
        (0, 1)
        """
        return self._viewed(views.expand, _given(sizes, size, "size"))

    def broadcast_to(self, *sizes: Extents, size: Extents | None = None) -> "Tensor":
        """Return `expand(size)`."""
        return self.expand(*sizes, size=size)

    def expand_as(self, other: Any) -> "Tensor":
        """Return `expand(other.shape)`."""
        return self._viewed(views.expand, other.shape)

    def narrow(self, dim: int, start: int, length: int) -> "Tensor":
        """Return the view of `length` positions of a dimension, from `start`."""
        return self._viewed(views.narrow, (dim, start, length))

    def select(self, dim: int, index: int) -> "Tensor":
        """Return the view at one index of a dimension."""
        return self._viewed(views.select, (dim, index))

    def diagonal(self, offset: int = 0, dim1: int = 0, dim2: int = 1) -> "Tensor":
        """Return the view whose last dimension walks a diagonal of `dim1` and `dim2`."""
        return self._viewed(views.diagonal, (offset, dim1, dim2))

    def unfold(self, dimension: int, size: int, step: int) -> "Tensor":
        """Return the view of all windows of `size` elements, `step` apart, along a dimension."""
        return self._viewed(views.unfold, (dimension, size, step))

    def _pieces(self, rule: Any, cuts: Any, dim: int) -> tuple["Tensor", ...]:
        layout = self._layout
        is_few = rule is not views.split and type(cuts) is type(dim) is int and cuts <= _FEW_PIECES
        return tuple(
            map(self._view, (_few_pieces if is_few else operator.call)(rule, layout, cuts, dim))
        )

    def split(self, split_size: int | Sequence[int], dim: int = 0) -> tuple["Tensor", ...]:
        """Return views of pieces of one size, the last maybe shorter, or of the listed sizes."""
        return self._pieces(views.split, split_size, dim)

    def chunk(self, chunks: int, dim: int = 0) -> tuple["Tensor", ...]:
        """Return views of at most `chunks` pieces of one size, the last maybe shorter."""
        return self._pieces(views.chunk, chunks, dim)

    def tensor_split(self, indices_or_sections: ArrayLike, dim: int = 0) -> tuple["Tensor", ...]:
        """Return views of a number of near-equal pieces, or of those between listed positions.

        >>> [piece.tolist() for piece in js.arange(5).tensor_split(3)]
        [[0, 1], [2, 3], [4]]
        """
        return self._pieces(views.tensor_split, indices_or_sections, dim)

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
        layout = shape, in_bytes(strides, 2), 2 * offset + part
        return self._from_parts(self._storage, part_dtype(self._dtype), layout)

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
        items = self._array
        if (array := basic_view(self._ndarray() if items is None else items, key)) is not None:
            view = _new(Tensor)
            view._storage, view._dtype, view._array = self._storage, self._dtype, array
            view._known_layout = view._form = None
            return view
        if type(key) is Tensor and (
            call := plan_index(self._form or self._find_form(), key._form or key._find_form())
        ):
            return self._adopt(call.run(self._array, key._array))
        if (simple := simple_arrays(key)) is not None:
            return self._wrapped(picked(self._ndarray(), simple))
        if (layout := index_layout(self._layout, key)) is not None:
            return self._view(layout)
        refuse_byte_masks(self.shape, key)
        if is_field_key(key):
            field: Any = self.numpy()[numpy_key(key)]
            return tensor_over(field) if has_whole_strides(field) else field
        return self._wrapped(picked(self._ndarray(), numpy_key(key)))

    def __setitem__(self, key: Any, value: Any) -> None:
        target, advanced = basic_view(self._ndarray(), key), None
        if target is not None:
            if type(value) is Tensor:
                call = plan_assign(form_of(target), value._form or value._find_form())
                call.run(target, value._array)
                return
            if type(value) in (int, float) and target.size < _FEW_ITEMS and target.flags.writeable:
                target[...] = value
                return
        if target is None and (advanced := simple_arrays(key)) is None:
            if (layout := index_layout(self._layout, key)) is not None:
                target = self._view(layout).numpy()
            elif is_field_key(key):
                target = self._ndarray()[key]
            else:
                refuse_byte_masks(self.shape, key)
                advanced = numpy_key(key)
        target = self._ndarray() if target is None else target
        if not target.flags.writeable:
            writable_output(target, "the tensor")
        source = as_ndarray(value, "the value", target.dtype)
        if source.ndim:
            refuse_repeated_items(target)
        if advanced is None:
            plan_assign(form_of(target), form_of(source)).run(target, source)
        else:
            put(target, advanced, source)

    def copy_(self, src: ArrayLike) -> "Tensor":
        """Write `src`, broadcast and cast, to this tensor, and return it. The two may overlap.

        Raises:
            ValueError: `src` does not broadcast, or this tensor is read-only or expanded.

        >>> js.zeros(2, 2).copy_([1, 2]).tolist()
        [[1.0, 2.0], [1.0, 2.0]]
        """
        own = self._form or self._find_form()
        if isinstance(src, Tensor):
            form, source = src._form or src._find_form(), src._array
        else:
            form = form_of(source := as_ndarray(src, "src", self._dtype))
        if not form.shape:  # the plan refuses any other source
            refuse_repeated_items(own)
        plan_assign(own, form).run(self._array, source)
        return self

    def fill_(self, value: ArrayLike) -> "Tensor":
        """Set every element to a scalar, and return this tensor."""
        scalar = fill_value(value, self._dtype)
        plan_fill(self._form or self._find_form()).run(self._array, scalar)
        return self

    def to_sparse_csr(self) -> "CSRTensor":
        """Return the non-zero elements as a `CSRTensor`."""
        from jitstride._sparse.matrices import CSRTensor  # that layer imports this one

        return CSRTensor.from_dense(self)

    def to_sparse_coo(self) -> "COOTensor":
        """Return the non-zero elements of a matrix as a `COOTensor`."""
        from jitstride._sparse.matrices import COOTensor

        return COOTensor.from_dense(self)

    to_csr, to_coo = to_sparse_csr, to_sparse_coo  # MindSpore's names

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a 0-d tensor has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator["Tensor"]:
        if not (layout := self._layout)[0]:
            raise TypeError("a 0-d tensor cannot be iterated over")
        (extent, *shape), (step, *strides), offset = layout
        kept, steps = tuple(shape), tuple(strides)
        return (self._view((kept, steps, offset + index * step)) for index in range(extent))

    def __array_namespace__(self, *, api_version: str | None = None) -> Any:
        return _NAMESPACE

    def __copy__(self) -> "Tensor":
        return self.clone()

    def __deepcopy__(self, _memo: Any) -> "Tensor":
        return self.clone()

    def __reduce__(self) -> tuple[Any, ...]:
        return copyreg.__newobj__, (type(self),), self.numpy()  # type: ignore[attr-defined]

    def __setstate__(self, array: Array) -> None:
        is_own = type(array) is np.ndarray and array.flags.writeable and array.flags.forc
        self._become(tensor_over(as_ndarray(array, "the data")) if is_own else copied(array, None))


TensorBase._result_class = Tensor
_ANY = _new(Tensor)  # for the methods that need only the class


def tensor_over(array: Array) -> Tensor:
    """Return a tensor that shares the memory of a plain ndarray."""
    if array.flags.c_contiguous and array.size and array.itemsize and 1 not in array.shape:
        return Tensor._adopt(array.view())
    storage, layout = storage_and_layout(array)
    return Tensor._from_parts(storage, array.dtype, layout)


def copied(data: ArrayLike, dtype: DTypeLike | None) -> Tensor:
    """Return a tensor that holds a copy of any array-like, in the same order in memory."""
    if type(data) is np.ndarray and dtype is None:
        form = form_of(data)
        if call := plan_copy_in_order(form, form.dtype, None):
            return _ANY._result_of(call, call.run(data))
    array = as_ndarray(data, "data", dtype)
    dtype = array.dtype if dtype is None else fixed_size_dtype(dtype)
    if isinstance(data, (list, tuple, range)):
        return Tensor._adopt(array if array.flags.c_contiguous else gathered(array))
    if has_whole_strides(array):
        if call := plan_copy_in_order(form_of(array), dtype, None):
            return Tensor._adopt(call.run(array))
        return tensor_over(array)._copy(None, dtype)
    return Tensor._adopt(converted(array, dtype))


_NAMESPACE = Namespace(lambda x: x if isinstance(x, Tensor) else tensor_over(as_ndarray(x, "x")))
