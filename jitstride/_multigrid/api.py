"""The public preconditioner."""

from typing import NoReturn

from numpy.typing import ArrayLike

from jitstride._interop.operators import as_square_operator, partition_of
from jitstride._multigrid.coarsest import MAX_ROWS
from jitstride._multigrid.hierarchy import Hierarchy
from jitstride._operators.operator import Operator
from jitstride._sparse.linear import Multiplier


class Multigrid(Multiplier):
    """What `amg` returns. A product with it is one cycle, which approximates `inv(A) @ x`."""

    def __init__(self, hierarchy: Hierarchy) -> None:
        self._hierarchy, self._shape, self._dtype = hierarchy, hierarchy.shape, hierarchy.dtype

    def _for_solver(self) -> Operator:
        return self._hierarchy

    def __repr__(self) -> str:
        sizes = self._hierarchy.sizes
        complexity = sum(nnz for _, nnz in sizes) / sizes[0][1] if sizes[0][1] else 1
        lines = [
            f"Multigrid(shape={self.shape}, dtype={self.dtype}): {len(sizes)} "
            f"level{'s' * (len(sizes) > 1)}, operator complexity {complexity:.2f}",
            f"{'level':>7}{'rows':>14}{'entries':>16}",
            *(f"{level:7}{rows:14,}{nnz:16,}" for level, (rows, nnz) in enumerate(sizes)),
        ]
        ending = "solved directly" if sizes[-1][0] <= MAX_ROWS else "only smoothed: no coarsening"
        return "\n".join(lines) + f"  {ending}"

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "a multigrid preconditioner is tuned to its machine and cannot be pickled: "
            "pickle the matrix, and call jitstride.linalg.amg on it again"
        )


def amg(A: object, *, near_nullspace: ArrayLike | None = None, block_size: int = 1) -> Multigrid:
    """Build a multigrid preconditioner by smoothed aggregation, to pass as `M` to any solver.

    It suits diffusion, elasticity and other elliptic problems. It is symmetric, or Hermitian, where
    `A` is. Later changes to `A` do not show, and threads may share it.

    Args:
        A: A square matrix: ours, SciPy's or dense. Of a `DistributedCSR`, each rank covers its own
            block, and all must call.
        near_nullspace: Vectors that `A` maps to nearly 0, shaped (n,) or (n, k), such as the
            rigid-body motions in elasticity. By default, a constant for each unknown of a node.
        block_size: The unknowns of one node, which must be consecutive.

    Returns:
        An operator with `shape`, `dtype`, `matvec`, `rmatvec` and `@`. Its `repr` lists the levels.

    Raises:
        ValueError: `A` is not square, or has NaN, infinity or a zero on the diagonal of a row
            that is not empty; or the other arguments do not fit it.
        TypeError: `A` offers only products.

    >>> A = js.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(1000, 1000))
    >>> js.linalg.cg(A, np.ones(1000), M=js.linalg.amg(A), maxiter=15)[1]
    0
    """
    with partition_of(A).together():
        return Multigrid(Hierarchy(as_square_operator(A), near_nullspace, block_size))
