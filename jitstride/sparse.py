"""Building sparse matrices, and their norms, with SciPy's names and arguments."""

from jitstride._sparse.functions import (
    block_array,
    block_diag,
    diags_array,
    eye_array,
    hstack,
    kron,
    kronsum,
    norm,
    tril,
    triu,
    vstack,
)

__all__ = [
    "block_array",
    "block_diag",
    "diags_array",
    "eye_array",
    "hstack",
    "kron",
    "kronsum",
    "norm",
    "tril",
    "triu",
    "vstack",
]
