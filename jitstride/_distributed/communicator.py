"""A private copy of the user's communicator, and errors that every rank sees."""

import contextlib
import functools
import uuid
from collections.abc import Iterator
from typing import Any

from jitstride._kernels import Array
from jitstride._operators.operator import Partition
from jitstride._optional import require

MPI = require("mpi4py.MPI", "mpi")

_SHARED_ERRORS = (TypeError, ValueError, IndexError, MemoryError)


_unused: list[Any] = []


class _Private(MPI.Intracomm):  # type: ignore[name-defined]
    """Is unused once the user's communicator and every matrix on it have gone."""

    def __del__(self, unused: list[Any] = _unused, plain: Any = MPI.Intracomm) -> None:
        unused.append(plain(self))  # the collector may run on a thread that must not call MPI


@functools.cache
def _copy_key() -> int:
    return int(MPI.Comm.Create_keyval())


def private_copy(comm: Any) -> Any:
    """Return the duplicate of `comm` on which our messages cannot meet the user's.

    It is made once, because MPI has few communicators to give.
    """
    if not isinstance(comm, MPI.Intracomm) or comm == MPI.COMM_NULL:
        raise TypeError(f"comm must be an mpi4py intracommunicator, got {comm!r}")
    while _unused:
        _unused.pop().Free()
    if (copy := comm.Get_attr(_copy_key())) is None:
        copy = _Private(comm.Dup())
        comm.Set_attr(_copy_key(), copy)
    return copy


@functools.cache
def item_type(itemsize: int) -> Any:
    """Return the MPI datatype of one item, so that counts stay far below 2**31."""
    return MPI.BYTE.Create_contiguous(itemsize).Commit()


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


class Ranks(Partition):
    """Vectors divided among the ranks of a communicator."""

    def __init__(self, comm: Any, first_row: int) -> None:
        self._comm, self.processes, self.first_row = comm, comm.size, first_row
        self.name = comm.bcast(uuid.uuid4())

    def sum(self, numbers: Array) -> Array:
        self._comm.Allreduce(MPI.IN_PLACE, numbers)
        return numbers

    def gather(self, value: Any) -> list[Any]:
        return list(self._comm.allgather(value))

    def together(self) -> contextlib.AbstractContextManager[None]:
        return together(self._comm)
