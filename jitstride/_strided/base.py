"""What a tensor holds, and how it is made. Each call of a method costs at least this much.

A tensor has two descriptions of its elements, and needs only one of them at first:

- An ndarray, which is what computing takes and gives.
- PyTorch's layout within a storage, which is what views take and give.

Each is derived from the other when it is first asked for. An ndarray determines the layout unless
it has an extent of 0 or 1, along which NumPy and PyTorch choose different strides. Threads that
race to fill in a description store equal values.
"""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from jitstride._arrays import PYTHON_NUMBERS, HoldsArray, as_ndarray
from jitstride._kernels import Array
from jitstride._memory.addresses import address
from jitstride._passes.choice import is_number
from jitstride._passes.forms import Call, Form, form_of
from jitstride._strided.layout import Layout, contiguous_strides
from jitstride._strided.remembering import remembered_view
from jitstride._strided.storage import in_items, ndarray_of

_new = object.__new__


class TensorBase(HoldsArray):
    """The state of a `Tensor`, which the classes of its methods share."""

    __slots__ = ("__weakref__", "_array", "_dtype", "_form", "_known_layout", "_storage")
    _storage: Array  # a contiguous array, whose bytes hold all the elements
    _dtype: np.dtype[Any]
    _array: Array | None  # never handed to a user, who could change its shape
    _known_layout: Layout | None
    _form: Form | None  # of `_array`, which exists once this does
    _result_class: ClassVar[Any]  # `Tensor`, also for its subclasses

    def _ndarray(self) -> Array:
        """Return the tensor's own ndarray, which must never reach a user."""
        if (array := self._array) is None:
            array = self._array = ndarray_of(self._storage, self._dtype, self._layout)
        return array

    def numpy(self) -> Array:
        """Return an ndarray that shares this tensor's memory."""
        array = self._array
        return (
            ndarray_of(self._storage, self._dtype, self._layout) if array is None else array.view()
        )

    @property
    def _layout(self) -> Layout:
        return self._known_layout or self._find_layout()

    def _find_layout(self) -> Layout:
        array: Any = self._array
        if array is self._storage:
            layout = (shape := array.shape), contiguous_strides(shape), 0
        else:
            offset = (address(array) - address(self._storage)) // array.itemsize
            layout = array.shape, in_items(array.strides, array.itemsize), offset
        self._known_layout = layout
        return layout

    def _find_form(self) -> Form:
        form = self._form = form_of(self._ndarray())
        return form

    @classmethod
    def _adopt(cls, result: Array) -> Self:
        """Return a tensor over a new array that has no gaps."""
        tensor: Self = _new(cls._result_class)
        tensor._array = tensor._storage = result
        tensor._dtype = result.dtype
        tensor._form = tensor._known_layout = None
        if not result.flags.c_contiguous:
            tensor._storage = result.ravel("K")
            tensor._known_layout = result.shape, in_items(result.strides, result.itemsize), 0
        return tensor

    def _result_of(self, call: Call, result: Array) -> Self:
        """Do the same, sooner, for an array that has the form of a call's earlier results."""
        if (form := call.form) is None:
            tensor = self._adopt(result)
            if is_number(result.dtype):  # strings vary in length
                call.layout = tensor._known_layout
                call.form = tensor._form = form_of(result)
            return tensor
        tensor = _new(self._result_class)
        tensor._array = result
        tensor._form = form
        tensor._dtype = form.dtype
        tensor._known_layout = layout = call.layout
        tensor._storage = result if layout is None else result.ravel("K")
        return tensor

    @classmethod
    def _from_parts(
        cls, storage: Array, dtype: np.dtype[Any], layout: Layout | None, array: Array | None = None
    ) -> Self:
        """Return a tensor, trusting that its layout or its array lies within the storage."""
        tensor: Self = _new(cls._result_class)
        tensor._storage = storage
        tensor._dtype = dtype
        tensor._known_layout = layout
        tensor._array = array
        tensor._form = None
        return tensor

    def _view(self, layout: Layout) -> Self:
        view: Self = _new(self._result_class)
        view._storage = self._storage
        view._dtype = self._dtype
        view._known_layout = layout
        view._array = view._form = None
        return view

    def _viewed(self, rule: Callable[..., Layout], arguments: Sequence[Any]) -> Self:
        """Return the view `rule(layout, *arguments)`, for a rule that only adds to the offset."""
        shape, strides, offset = layout = self._known_layout or self._find_layout()
        try:
            shape, strides, moved = remembered_view(rule, shape, strides, *arguments)
        except TypeError:  # these arguments cannot be remembered, or the rule itself refuses them
            return self._view(rule(layout, *arguments))
        view: Self = _new(self._result_class)
        view._storage = self._storage
        view._dtype = self._dtype
        view._known_layout = shape, strides, offset + moved
        view._array = view._form = None
        return view

    def _become(self, other: "TensorBase") -> Self:
        """Take over another tensor's elements and layout."""
        self._storage, self._dtype, self._known_layout = other._storage, other._dtype, other._layout
        self._array, self._form = other._array, other._form
        return self


def operand(data: Any, name: str) -> tuple[Array, Form]:
    """Return any array-like as an ndarray that must not reach a user, with its form."""
    if isinstance(data, TensorBase):
        form = data._form or data._find_form()
        return data._array, form  # type: ignore[return-value]
    return (array := as_ndarray(data, name)), form_of(array)


def number_or_operand(data: Any, name: str) -> tuple[Any, Any]:
    """Do the same, but return a Python number with its type, since it has no dtype of its own."""
    return (data, type(data)) if type(data) in PYTHON_NUMBERS else operand(data, name)
