"""PageRank by power iteration on a random web in which a few pages draw most links."""

import numpy as np

import jitstride as js

pages, damping = 200_000, 0.85
rng = np.random.default_rng(0)
sources = rng.integers(0, pages, 8 * pages)
targets = (pages * rng.random(sources.size) ** 3).astype(np.int64)
links = js.COOTensor.from_triplets(sources, targets, np.ones(sources.size), (pages, pages)).to_csr()

out_degree = links.sum(1)  # shaped (pages, 1), so it divides each row
follow = (links / out_degree).T.optimize()
is_dead_end = out_degree[:, 0] == 0
print(follow)

rank = np.full(pages, 1 / pages)
for _ in range(100):
    jump = (1 - damping + damping * rank[is_dead_end].sum()) / pages
    previous, rank = rank, follow.mv(rank, out=np.full(pages, jump), alpha=damping, beta=1)
    if np.abs(rank - previous).sum() < 1e-12:
        break

print("top pages:", np.argsort(-rank)[:5])
inflow = np.bincount(targets, rank[sources] / out_degree[sources, 0], pages)
assert np.isclose(rank.sum(), 1) and np.allclose(rank, damping * inflow + jump, rtol=1e-6, atol=0)
