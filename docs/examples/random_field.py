"""Samples of a Matern field, from the Cholesky factor of its sparse precision matrix.

The method is that of Lindgren, Rue and Lindstrom, J. R. Stat. Soc. B 73 (2011) 423-498.
"""

import numpy as np
from matplotlib.figure import Figure

import jitstride as js

SIDE, RANGES = 200, (5, 15, 45)  # in cells
line = js.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(SIDE, SIDE))
laplacian, identity = js.sparse.kronsum(line, line), js.sparse.eye_array(SIDE**2)
noise = np.random.default_rng(0).standard_normal(SIDE**2)

figure = Figure((9, 3.1), layout="constrained")
for ax, length in zip(figure.subplots(1, len(RANGES)), RANGES, strict=True):
    kappa_squared = 8 / length**2
    root = kappa_squared * identity + laplacian
    precision = root @ root / (4 * np.pi * kappa_squared)  # for a variance of about 1
    field = js.linalg.cholesky(precision).solve_LH(noise)
    print(f"range {length}: variance {field.var():.2f}")
    assert np.isclose(field @ (precision @ field), noise @ noise)

    image = ax.imshow(field.reshape(SIDE, SIDE), cmap="RdBu_r", vmin=-3, vmax=3)
    ax.set(title=f"range of {length} cells", xticks=[], yticks=[])
figure.colorbar(image, ax=figure.axes, shrink=0.8)
figure.savefig("random_field.png", dpi=90)
