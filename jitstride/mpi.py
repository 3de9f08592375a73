"""Sparse matrices whose rows are divided among MPI ranks. Needs mpi4py."""

from jitstride._distributed.matrix import DistributedCSR

__all__ = ["DistributedCSR"]
