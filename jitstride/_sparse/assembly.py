"""AssemblyPlan: analyse a list of triplets once, then turn new values into CSR in one pass."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jitstride._arrays import as_ndarray, for_kernel
from jitstride._dtypes import value_dtype
from jitstride._entries.convert import Assembly
from jitstride._entries.entries import Entries
from jitstride._entries.layouts import triplet_pattern
from jitstride._memory.fresh import empty
from jitstride._sparse.matrices import CSRTensor, matrix_of
from jitstride._strided.copying import assign


class AssemblyPlan:
    """The analysis of a list of triplets, done once for any number of sets of values.

    Args:
        rows: The row of each triplet. The plan keeps no reference to it.
        cols: The column of each triplet; likewise.
        shape: The two extents.

    Raises:
        ValueError: An index is out of range, or the lengths differ.

    >>> plan = js.AssemblyPlan([1, 0, 1], [1, 0, 1], (2, 2))
    >>> plan.assemble([1.0, 2.0, 3.0]).values
    array([2., 4.])
    """

    __module__ = "jitstride"

    def __init__(self, rows: ArrayLike, cols: ArrayLike, shape: ArrayLike) -> None:
        self._assembly = Assembly(triplet_pattern(rows, cols, shape, copy=False))

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of the matrices that the plan assembles."""
        return self._assembly.pattern.shape

    @property
    def nnz(self) -> int:
        """Their number of entries, once duplicates are summed."""
        return self._assembly.pattern.nnz

    @property
    def nbytes(self) -> int:
        """The bytes that the plan holds."""
        return self._assembly.nbytes

    def assemble(self, values: ArrayLike, out: CSRTensor | None = None) -> CSRTensor:
        """Return canonical CSR, bit-equal to `to_csr()`'s. `out` is a result of this plan.

        Raises:
            ValueError: There is not one value for each triplet, or another plan made `out`.
        """
        assembly, array = self._assembly, as_ndarray(values, "values")
        dtype = value_dtype(array.dtype, "values")
        if array.shape != (assembly.entries,):
            raise ValueError(f"values has shape {array.shape}, expected ({assembly.entries},)")
        if out is None:
            out = matrix_of(Entries(assembly.pattern, empty(self.nnz, dtype)))
        elif not isinstance(out, CSRTensor):
            raise TypeError(f"out must be a CSRTensor, got {type(out).__name__}")
        elif out._pattern is not assembly.pattern:
            raise ValueError(
                "out must be a CSRTensor that this plan made, with its pattern unchanged"
            )
        elif not np.can_cast(dtype, out.dtype, "same_kind"):
            raise TypeError(f"out has dtype {out.dtype}, which cannot hold {dtype} values")
        is_direct = out.dtype == dtype and not np.may_share_memory(out._values, array)
        sums = out._values if is_direct else np.empty(self.nnz, dtype)
        assembly.refill(for_kernel(array, dtype), sums)
        if not is_direct:
            assign(out._values, sums)
        return out

    def __repr__(self) -> str:
        return (
            f"AssemblyPlan(shape={self.shape}, triplets={self._assembly.entries}, nnz={self.nnz})"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        triplets, slots = self._assembly.pattern.triplets(), self._assembly.slots()
        return AssemblyPlan, (triplets.rows[slots], triplets.cols[slots], self.shape)
