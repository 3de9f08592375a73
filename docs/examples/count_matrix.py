"""Filter, normalise and rank a matrix of counts, with a row for each cell and a column a gene."""

import numpy as np

import jitstride as js

# Simulated reads: ten marker genes are active in a third of the cells alone.
rng = np.random.default_rng(0)
cells, genes, markers = 3000, 2000, np.arange(100, 110)
depths = rng.integers(20, 600, cells)
cell_of_read = np.repeat(np.arange(cells), depths)
gene_of_read = (genes * rng.random(cell_of_read.size) ** 2).astype(int)
is_marker = (cell_of_read % 3 == 0) & (rng.random(cell_of_read.size) < 0.2)
gene_of_read[is_marker] = rng.choice(markers, is_marker.sum())
reads = np.ones(cell_of_read.size, np.float32)
counts = js.COOTensor.from_triplets(cell_of_read, gene_of_read, reads, (cells, genes)).to_csr()

# Drop the cells with few genes, then the genes seen in few cells.
counts = counts[counts.count_nonzero(1, keepdims=False) >= 100]
kept_genes = np.flatnonzero((counts > 0).sum(0, keepdims=False) >= 200)
counts = counts[:, kept_genes]

# Bring every cell to one depth, and damp the large counts. sum(1) is a column, so it broadcasts.
expression = np.log1p(counts * (300 / counts.sum(1)))

# Rank the genes by their variance over their mean.
dispersion = (expression.var(0, ddof=1) / expression.mean(0)).ravel()
most_variable = kept_genes[np.argsort(dispersion)[::-1][:10]]

print(f"{expression}: the most variable genes are {np.sort(most_variable)}")
assert set(most_variable) == set(markers)
