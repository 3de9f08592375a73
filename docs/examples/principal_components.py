"""Principal components of a matrix of counts, which stays sparse although it is centred."""

import numpy as np

import jitstride as js

CELLS, GENES, KINDS, READS = 6000, 1500, 4, 150
rng = np.random.default_rng(0)
kinds = rng.integers(KINDS, size=CELLS)
cells = np.arange(CELLS).repeat(READS)
genes = rng.integers(GENES, size=cells.size)
is_marker = rng.random(cells.size) < 0.15  # each kind favours 30 genes of its own
genes[is_marker] = 30 * kinds[cells[is_marker]] + genes[is_marker] % 30
counts = js.COOTensor.from_triplets(cells, genes, np.ones(cells.size), (CELLS, GENES)).to_csr()

X = np.log1p(counts / counts.sum(1) * READS)
u, s, axes = js.linalg.svds(X, 10, center=True)
scores, shares = (u * s)[:, ::-1], s[::-1] ** 2 / (CELLS * X.var(0).sum())
print("shares of the variance:", shares.round(4))

# Four kinds lie apart in three directions.
centres = np.array([scores[kinds == kind, :3].mean(0) for kind in range(KINDS)])
nearest = np.linalg.norm(scores[:, None, :3] - centres, axis=2).argmin(1)
assert (nearest == kinds).mean() > 0.99 and shares[2] > 5 * shares[3]
