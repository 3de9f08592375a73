"""The exchange of the entries of x that other ranks own."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from jitstride._distributed.communicator import MPI, item_type
from jitstride._kernels import Array
from jitstride._runtime.scratch import scratch


def _neighbours(counts: Array) -> list[tuple[int, slice]]:
    ends = counts.cumsum()
    return [(int(r), slice(ends[r] - counts[r], ends[r])) for r in np.flatnonzero(counts)]


class Halo:
    """Who sends what to whom, worked out once from each rank's sorted ghost columns."""

    def __init__(self, comm: Any, ghost_cols: Array, col_starts: Array) -> None:
        wanted = np.diff(np.searchsorted(ghost_cols, col_starts))
        asked = np.empty_like(wanted)
        comm.Alltoall(wanted, asked)
        self._sent_items = np.empty(asked.sum(), np.int64)
        comm.Alltoallv([ghost_cols.astype(np.int64), wanted], [self._sent_items, asked])
        self._sent_items -= col_starts[comm.rank]
        self._comm, self._ghosts = comm, ghost_cols.size
        self._receives, self._sends = _neighbours(wanted), _neighbours(asked)

    @contextlib.contextmanager
    def exchange(self, x: Array) -> Iterator[Array]:
        """Run the block while messages fly. The array it is given is filled once it ends."""
        ghosts = scratch("ghosts", self._ghosts, x.dtype)
        outgoing = scratch("outgoing", self._sent_items.size, x.dtype)
        x.take(self._sent_items, out=outgoing, mode="clip")  # the default mode makes a copy
        # The tag names the dtype: bytes from a rank with another one must not pass as numbers.
        comm, tag = self._comm, ord(x.dtype.kind) * 32 + x.itemsize
        item = item_type(x.itemsize)
        requests = [comm.Irecv([ghosts[part], item], rank) for rank, part in self._receives]
        requests += [comm.Isend([outgoing[part], item], rank, tag) for rank, part in self._sends]
        statuses = [MPI.Status() for _ in requests]
        try:
            yield ghosts
        finally:
            try:
                MPI.Request.Waitall(requests, statuses)
            except MPI.Exception as error:
                if all(MPI.Get_error_class(s.error) != MPI.ERR_TRUNCATE for s in statuses):
                    raise
                raise TypeError("x must have the same dtype on every rank") from error
        for (rank, _), status in zip(self._receives, statuses, strict=False):
            if status.tag != tag:
                raise TypeError(f"x must have the same dtype on every rank, but differs on {rank}")
