"""Compiled code on plain arrays and scalars, one algorithm a file. Callers check all input.

A kernel is a function of `(task, tasks, *arguments)`. It does piece number `task` of `tasks`, and
the pieces may run at the same time, in any order. Unless its header says otherwise, each task finds
a range of rows or items with `split.py`, and is the only one to write the outputs of that range.
`get` and `put` index an array as if it were flat, so `get(a, i * n + j)` is `a[i, j]`.
"""

from typing import Any, NamedTuple

import numpy.typing as npt

Array = npt.NDArray[Any]
Pair = tuple[Array, Array]


class Csr(NamedTuple):
    """Compressed sparse rows: row i has the entries `indptr[i]:indptr[i + 1]`."""

    indptr: Array
    cols: Array
    values: Array
