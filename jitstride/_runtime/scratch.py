"""Workspaces that a solver's steps reuse, and that any other call allocates afresh."""

import contextlib
import threading
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np


class _Kept(threading.local):
    arrays: dict[Hashable, Any] | None = None


_kept = _Kept()


def scratch(purpose: Hashable, shape: Any, dtype: Any, allocate: Any = np.empty) -> Any:
    """Return an uninitialised array, which is the caller's until it asks for the same again."""
    if (arrays := _kept.arrays) is None:
        return allocate(shape, dtype)
    if (array := arrays.get(key := (purpose, shape, dtype))) is None:
        array = arrays[key] = allocate(shape, dtype)
    return array


@contextlib.contextmanager
def keeping_scratch(is_kept: bool = True) -> Iterator[None]:
    """Keep this thread's workspaces until the block ends; or, for users' code, keep none."""
    outer, _kept.arrays = _kept.arrays, {} if is_kept else None
    try:
        yield
    finally:
        _kept.arrays = outer
