"""A private copy of the user's communicator, and errors that every rank sees."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

from jitstride._optional import require

MPI = require("mpi4py.MPI", "mpi")

_SHARED_ERRORS = (TypeError, ValueError, IndexError, MemoryError)


@functools.cache
def _copy_key() -> int:
    return int(MPI.Comm.Create_keyval(delete_fn=lambda _comm, _key, copy: copy.Free()))


def private_copy(comm: Any) -> Any:
    """Return the duplicate of `comm` on which our messages cannot meet the user's.

    It is made once and freed with `comm`, because MPI has few communicators to give.
    """
    if not isinstance(comm, MPI.Intracomm) or comm == MPI.COMM_NULL:
        raise TypeError(f"comm must be an mpi4py intracommunicator, got {comm!r}")
    if (copy := comm.Get_attr(_copy_key())) is None:
        copy = comm.Dup()
        comm.Set_attr(_copy_key(), copy)
    return copy


@contextlib.contextmanager
def together(comm: Any) -> Iterator[None]:
    """Run local checks; if they raise on any rank, raise on all, so that none waits for ever."""
    try:
        yield
    except Exception as error:
        kind = next((kind for kind in _SHARED_ERRORS if isinstance(error, kind)), RuntimeError)
        comm.allgather((kind, str(error)))
        raise
    for rank, failure in enumerate(comm.allgather(None)):
        if failure:
            raise failure[0](f"on rank {rank}: {failure[1]}")


def agreed(values: list[Any], name: str) -> Any:
    """Return the value that all ranks gave, or raise (on all, as they hold the same list)."""
    for rank, value in enumerate(values):
        if value != values[0]:
            raise ValueError(f"{name} is {values[0]} on rank 0 but {value} on rank {rank}")
    return values[0]
