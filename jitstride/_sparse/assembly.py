"""AssemblyPlan: analyse a list of triplets once, then turn new values into CSR in one pass."""

from typing import Any

import numpy as np

from jitstride._arrays import as_ndarray, for_kernel
from jitstride._sparse.arrays import value_dtype
from jitstride._sparse.convert import Assembly
from jitstride._sparse.coo import checked_triplets
from jitstride._sparse.csr import CSRTensor
from jitstride._strided.copying import assign


class AssemblyPlan:
    """The work of `COOTensor.from_triplets(rows, cols, values, shape).to_csr()` that does not
    depend on the values. The plan keeps no reference to `rows` or `cols`."""

    __module__ = "jitstride"

    def __init__(self, rows: Any, cols: Any, shape: Any) -> None:
        self._assembly = Assembly(checked_triplets(rows, cols, shape, copy=False))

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

    def assemble(self, values: Any, out: CSRTensor | None = None) -> CSRTensor:
        """Return canonical CSR, bit-equal to `to_csr()`'s. `out` is a result of this plan."""
        assembly, array = self._assembly, as_ndarray(values, "values")
        dtype = value_dtype(array.dtype, "values")
        if array.shape != (assembly.entries,):
            raise ValueError(f"values has shape {array.shape}, expected ({assembly.entries},)")
        if out is None:
            out = CSRTensor._trusted(assembly.pattern, np.empty(self.nnz, dtype))
        elif not isinstance(out, CSRTensor):
            raise TypeError(f"out must be a CSRTensor, got {type(out).__name__}")
        elif out._pattern is not assembly.pattern:
            raise ValueError("out must be a CSRTensor that this plan made")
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
