"""The factorisations that `splu` and `cholesky` return."""

from typing import Any, NamedTuple, Self, overload

import numpy as np
from numpy.typing import ArrayLike

from jitstride._arrays import checked_output, for_kernel, read_only
from jitstride._direct import inputs
from jitstride._direct.ladder import Ladder, by_passes
from jitstride._direct.multifrontal import Symmetric
from jitstride._direct.recipes import Recipes
from jitstride._dtypes import DType, real_dtype
from jitstride._entries.convert import canonical_csr
from jitstride._entries.entries import Entries
from jitstride._entries.filter import without_zeros
from jitstride._kernels import Array
from jitstride._operators.operator import HoldsOperator, Operator
from jitstride._operators.reordered import Permutation, inverse_of
from jitstride._passes import cast_into
from jitstride._sparse.matrices import CSRTensor, matrix_sharing
from jitstride._sparse.products import like
from jitstride._strided.copying import Out
from jitstride._strided.methods.operators import AnyTensor


class SlogdetResult(NamedTuple):
    """The determinant is `sign * exp(logabsdet)`."""

    sign: Any
    logabsdet: Any


SlogdetResult.__module__ = "jitstride.linalg"  # pickles name it there


class Factorization(HoldsOperator):
    """A factorised square matrix. Any number of threads may solve with it at once.

    It keeps nothing of the caller's, and serves as `M`, `OPinv` and `Minv`. A pickle holds the
    matrix, which is factorised again when it is loaded.
    """

    def __init__(self, A: object) -> None:
        self._ladder = self._factorised(
            Recipes(*inputs.prepared(inputs.square_entries(A), True)), True
        )

    @staticmethod
    def _factorised(recipes: Recipes, is_first: bool) -> Ladder:
        (ladder := Ladder(recipes)).settle(probes=is_first)
        return ladder

    def _for_solver(self) -> Operator:
        return self._ladder

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._public(self._ladder.recipes.matrix),)

    def _public(self, matrix: Entries) -> Any:
        return matrix_sharing(matrix.with_values(for_kernel(matrix.values, self.dtype)))

    @property
    def shape(self) -> tuple[int, int]:
        """That of the matrix."""
        return self._ladder.shape

    @property
    def dtype(self) -> DType:
        """That of the matrix, or float64 for integers. The factors always have double precision."""
        return self._ladder.dtype

    @property
    def nnz(self) -> int:
        """The entries of the factors, with the zeros that their dense blocks hold."""
        return self._ladder.lowest().nnz

    @property
    def nbytes(self) -> int:
        """The memory that it holds."""
        return self._ladder.nbytes

    def __repr__(self) -> str:
        factors, stored = self._ladder.lowest(), self._ladder.recipes.matrix.nnz
        return (
            f"{type(self).__name__}(shape={self.shape}, dtype={self.dtype}, "
            f"method={factors.method!r}, nnz={self.nnz}, fill={self.nnz / max(1, stored):.2f}, "
            f"flops={factors.flops:.3g})"
        )

    @overload
    def solve(self, b: AnyTensor, trans: str = ..., *, out: None = ...) -> AnyTensor: ...
    @overload
    def solve(self, b: ArrayLike, trans: str = ..., *, out: None = ...) -> Array: ...
    @overload
    def solve(self, b: ArrayLike, trans: str = ..., *, out: Out) -> Out: ...
    def solve(self, b: Any, trans: str = "N", *, out: Any = None) -> Any:
        """Solve `A @ x = b`, and refine x until each row's residual is at rounding level.

        Args:
            b: A vector, or a block of shape (n, k), which takes one pass over the factors for every
                64 columns. A column with NaN or infinity gives NaN.
            trans: "T" solves with `A.T`, and "H" with `A.H`.
            out: Gets the solution. It may be `b`.

        Raises:
            numpy.linalg.LinAlgError: `A` is singular to working precision, and `b` is not in its
            range.
        """
        if not isinstance(trans, str) or trans not in ("N", "T", "H"):
            raise ValueError(f"trans must be 'N', 'T' or 'H', got {trans!r}")
        ladder = self._ladder
        given, dtype = inputs.right_side(b, ladder.shape[0], ladder.dtype)
        if out is None:
            return like(b, for_kernel(ladder.solve(given, trans, dtype), dtype))
        target = checked_output(out, given.shape, dtype)
        cast_into(target, ladder.solve(given, trans, dtype))
        return out

    def matvec(self, b: Any) -> Any:
        """Return `solve(b)`, under the name that SciPy's solvers call on a preconditioner."""
        return self.solve(b)

    def rmatvec(self, b: Any) -> Any:
        """Return `solve(b, "H")`, likewise."""
        return self.solve(b, "H")

    def refactor(self, A: object) -> Self:
        """Take other values on the same pattern, stored in any order, and return this object.

        It reuses the analysis and the memory, and analyses afresh if the values need that. If it
        raises, this object still solves with the old values.

        Raises:
            ValueError: `A` has another pattern. A stored zero counts as an entry.
        """
        old = self._ladder
        matrix, precision = inputs.prepared(
            inputs.square_entries(A), True, old.recipes.matrix.pattern
        )
        if matrix.pattern is not old.recipes.matrix.pattern:
            raise ValueError(
                f"A has another pattern (shape {matrix.shape}, {matrix.nnz} entries) than the "
                f"factorised matrix (shape {old.shape}, {old.recipes.matrix.nnz} entries): store "
                "zeros to keep the pattern, or factorise afresh"
            )
        recipes = Recipes(matrix, precision, old.recipes.analyses)
        recipes.spare = old.release()
        self._ladder = self._factorised(recipes, False)
        return self

    def slogdet(self) -> SlogdetResult:
        """Return the sign and the logarithm of the absolute value of the determinant, as NumPy
        does."""
        sign, logarithm = self._ladder.faithful().slogdet()
        return SlogdetResult(self.dtype.type(sign), real_dtype(self.dtype).type(logarithm))


class LU(Factorization):
    """What `splu` returns: `(L @ U)[np.ix_(perm_r, perm_c)]` is A. Those four are built on each
    use."""

    __module__ = "jitstride.linalg"

    @property
    def L(self) -> CSRTensor:
        """The lower triangular factor, with ones on its diagonal."""
        return self._public(self._ladder.faithful().unscaled_lower())

    @property
    def U(self) -> CSRTensor:
        """The upper triangular factor."""
        return self._public(self._ladder.faithful().unscaled_upper())

    @property
    def perm_r(self) -> Array:
        """The row of the factors that each row of A becomes."""
        return inverse_of(self._ladder.faithful().orders()[0])

    @property
    def perm_c(self) -> Array:
        """The column of the factors that each column of A becomes."""
        return inverse_of(self._ladder.faithful().orders()[1])


class Cholesky(Factorization):
    """What `cholesky` returns: `A[np.ix_(perm, perm)]` is `L @ L.H`."""

    __module__ = "jitstride.linalg"

    @staticmethod
    def _factorised(recipes: Recipes, is_first: bool) -> Ladder:
        (ladder := Ladder(recipes, [recipes.cholesky])).settle(probes=False)
        return ladder

    def _factors(self) -> Symmetric:
        factors = self._ladder.lowest()
        assert isinstance(factors, Symmetric)
        return factors

    @property
    def nnz(self) -> int:
        """The entries of L, with the zeros that its dense blocks hold."""
        return super().nnz // 2

    @property
    def L(self) -> CSRTensor:
        """The lower triangular factor, which is built on each use."""
        return self._public(without_zeros(canonical_csr(self._factors().lower())))

    @property
    def perm(self) -> Array:
        """The row and column of A at each position."""
        return read_only(self._factors().perm)

    def _half(self, b: Any, is_first: bool) -> Any:
        factors, (given, dtype) = self._factors(), inputs.right_side(b, self.shape[0], self.dtype)
        order = Permutation(factors.perm)

        def solve(part: Array) -> Array:
            if is_first:
                return order.outward(factors.forward(part), np.empty_like(part))
            return factors.backward(order.inward(part, np.empty_like(part)))

        return like(b, for_kernel(by_passes(solve, given, factors.pivots.dtype), dtype))

    @overload
    def solve_L(self, b: AnyTensor) -> AnyTensor: ...
    @overload
    def solve_L(self, b: ArrayLike) -> Array: ...
    def solve_L(self, b: Any) -> Any:
        """Return y, in the caller's order, such that `L @ y[perm] = b[perm]`: the first half of
        `solve`."""
        return self._half(b, True)

    @overload
    def solve_LH(self, b: AnyTensor) -> AnyTensor: ...
    @overload
    def solve_LH(self, b: ArrayLike) -> Array: ...
    def solve_LH(self, b: Any) -> Any:
        """Return x such that `L.H @ x[perm] = b[perm]`. For white noise, its covariance is
        `inv(A)`."""
        return self._half(b, False)
