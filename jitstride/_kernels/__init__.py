"""Compiled code on plain arrays and scalars, one algorithm a file. Callers check all input."""

from typing import Any

import numpy.typing as npt

Array = npt.NDArray[Any]
Pair = tuple[Array, Array]
Csr = tuple[Array, Array, Array]  # indptr, columns, values
