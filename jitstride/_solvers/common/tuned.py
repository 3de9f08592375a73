"""A solver's matrix, adjoint and preconditioner, in their fastest formats and order."""

from collections.abc import Iterable

from jitstride._dtypes import DType
from jitstride._formats.tuning import in_level_order, optimized
from jitstride._formats.use import Use
from jitstride._kernels import Array
from jitstride._multigrid.hierarchy import Hierarchy
from jitstride._operators.diagonal import Diagonal
from jitstride._operators.operator import Operator
from jitstride._operators.reordered import Permutation, Reordered
from jitstride._operators.shifted import Shifted
from jitstride._operators.space import Space
from jitstride._passes import copy_into
from jitstride._solvers.common.inputs import Preconditioner
from jitstride._solvers.common.preconditioners import NAMED_PRECONDITIONERS


class Tuned:
    """A solver's operators, which `tune` replaces by faster forms of themselves.

    A method that always takes many steps calls `tune` before it allocates its vectors.
    `is_definite` asks for a named preconditioner that is positive definite even if the matrix is
    not.

    Attributes:
        given: The caller's own matrix, with which results are checked.
        matrix: The same map in a tuned form, from `domain` to `space`.
        order: If not None, the numbering of the unknowns in which `matrix` and `preconditioner`
            work.
    """

    adjoint: Operator  # after `prepare_adjoint`, or once `tune` has heard of its products

    def __init__(
        self, given: Operator, dtype: DType, M: Preconditioner = None, is_definite: bool = False
    ) -> None:
        self.space, self.domain = (Space(size, dtype, given.partition) for size in given.shape)
        self.order: Permutation | None = None
        with given.partition.together():
            self.given, self.matrix = given, given.prepared(dtype)
            if isinstance(M, str):
                M = NAMED_PRECONDITIONERS[M](self.matrix, dtype, is_definite)
            self.preconditioner: Operator | None = M and M.prepared(dtype)

    def shift(self, number: float) -> None:
        """Subtract a multiple of the identity from the matrix, but not from its preconditioner."""
        self.given, self.matrix = Shifted(self.given, number), Shifted(self.matrix, number)

    def prepare_adjoint(self) -> None:
        """Set `adjoint`, in the form that the matrix has."""
        with self.space.partition.together():
            self.adjoint = self.matrix.adjoint()

    def tune(self, use: Use) -> None:
        """Choose the formats that are fastest for a use. Vectors keep the caller's order."""
        if use.adjoint_products:
            self.prepare_adjoint()
            adjoint = self.adjoint.prepared(self.space.dtype)
            self.adjoint = optimized(adjoint, use._replace(products=use.adjoint_products))
        self.matrix = optimized(self.matrix, use)

    def follow_preconditioner(self) -> None:
        """Adopt multigrid's order and its tuned copy of the matrix, if it offers those."""
        M, is_local = self.preconditioner, self.space.partition.name is None
        if is_local and isinstance(M, Hierarchy) and (own := M.in_own_order(self.matrix)):
            self.order, self.matrix, self.preconditioner = own

    def tune_and_renumber(self, use: Use, vectors: Iterable[Array] = ()) -> None:
        """Tune for products without the adjoint, and adopt the format's own order if it has one.

        `vectors` are moved into that order, and all others must pass `inward` and `outward`.
        """
        if self.order:
            return
        M = self.preconditioner
        # Any other preconditioner works in the caller's order, so each step would still permute.
        use = use._replace(is_order_free=use.is_order_free and isinstance(M, Diagonal | None))
        if not (renumbered := in_level_order(self.matrix, use)):
            self.tune(use)
        if renumbered := renumbered or self.matrix.renumbered():
            picks, self.matrix = renumbered
            self.order, spare = Permutation(picks), self.space.empty()
            for vector in vectors:
                copy_into(vector, self.inward(vector, spare))
            if isinstance(M, Diagonal):
                self.preconditioner = Diagonal(self.inward(M.weights, spare))
            elif M:
                self.preconditioner = Reordered(M, self.order)

    def inward(self, x: Array, spare: Array) -> Array:
        """Return a caller's vector or block in the tuned order: itself, or else in `spare`."""
        return self.order.inward(x, spare) if self.order else x

    def outward(self, x: Array, spare: Array) -> Array:
        """Return a vector or block in the caller's order: itself, or else in `spare`."""
        return self.order.outward(x, spare) if self.order else x
