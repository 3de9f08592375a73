"""The Numba type of short vectors."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import models, register_model


class Vector(types.Type):
    """The Numba type of `count` items. A complex item takes two neighbouring lanes."""

    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        self.is_complex = isinstance(dtype, types.Complex)
        self.lane = dtype.underlying_float if self.is_complex else dtype
        self.lanes = count * (1 + self.is_complex)
        super().__init__(f"Vector({dtype}, {count})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        lane = manager.lookup(kind.lane).get_data_type()
        super().__init__(manager, kind, ir.VectorType(lane, kind.lanes))
