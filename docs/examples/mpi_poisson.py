"""A 3-D Poisson problem, of which each rank builds its own rows.

Run: mpiexec -n 4 python -m mpi4py mpi_poisson.py
"""

import numpy as np
from mpi4py.MPI import COMM_WORLD as comm
from mpi4py.MPI import MAX

import jitstride as js
from jitstride.mpi import DistributedCSR

n = 40
first, stop = (n**3 * rank // comm.size for rank in (comm.rank, comm.rank + 1))
own = np.arange(first, stop)
point = np.unravel_index(own, (n, n, n))

rows, cols, values = [own], [own], [np.full(own.size, 6.0)]
for coordinate, stride in zip(point, (n * n, n, 1), strict=True):
    for step in (-1, 1):
        inside = own[(coordinate + step >= 0) & (coordinate + step < n)]
        rows.append(inside)
        cols.append(inside + step * stride)
        values.append(np.full(inside.size, -1.0))

# Rows are counted from this rank's first; columns keep their global numbers.
triplets = np.concatenate(rows) - first, np.concatenate(cols), np.concatenate(values)
A = DistributedCSR(js.COOTensor.from_triplets(*triplets, (own.size, n**3)).to_csr(), comm)

# The differences of a product of parabolas are exact, so the solution is known.
parabolas = np.array([(c + 1.0) * (n - c) for c in point])
exact = parabolas.prod(axis=0)
x, info = js.linalg.cg(A, (2 * exact / parabolas).sum(axis=0), rtol=1e-10)

error = comm.allreduce(np.abs(x / exact - 1).max(), op=MAX)
assert info == 0 and error < 1e-6
if comm.rank == 0:
    print(f"{n**3} unknowns on {comm.size} rank(s): relative error {error:.0e}")
