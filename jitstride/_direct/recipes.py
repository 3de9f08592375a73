"""The ways to factorise one matrix, from the cheapest to the safest.

1. Cholesky's method, if the matrix may be definite; or its like for a complex symmetric one.
2. LU on the same analysis, with the lines equilibrated and each weak diagonal paired with a
neighbour. 3. LU after a matching of the rows, with its scaling. 4. Partial pivoting, in that order,
as long as it fills little more. 5. Partial pivoting in an order that bounds the fill.
"""

import math
from collections.abc import Callable

import numpy as np

from jitstride._direct.factors import Factors
from jitstride._direct.matching import Matched, match
from jitstride._direct.multifrontal import Plan, StaticLU, Symmetric
from jitstride._direct.numeric import Report
from jitstride._direct.ordering import one_block, order
from jitstride._direct.pivoting import Pivoted, order_for_any_rows
from jitstride._direct.survey import Padded, Survey, numbered, padded
from jitstride._direct.symbolic import Analysis
from jitstride._dtypes import DType
from jitstride._entries import select
from jitstride._entries.entries import Entries
from jitstride._kernels import Array, Pair
from jitstride._kernels.direct.layout import PANEL
from jitstride._runtime.lazy import on_demand

Recipe = Callable[[], Factors | None]  # returns None if it gives up

_FEW_UNPAIRED = 0.002  # of the rows; with more weak diagonals, the matching comes first
_THRESHOLD, _EXTRA_FILL = 0.01, 2.0  # of recipe 4


class Recipes:
    """A matrix, and the analyses that its recipes share.

    `earlier` has the same pattern, and lends those of its analyses that were in use. If the matrix
    `is_used_once`, a small one is treated as dense, since no one will look at its factors.
    """

    survey: Survey
    report: Report | None = None
    spare: Array | None = None  # the storage of factors that are no longer needed

    def __init__(
        self,
        matrix: Entries,
        precision: DType,
        earlier: "Recipes | None" = None,
        is_used_once: bool = False,
    ) -> None:
        self.matrix, self.precision = matrix, precision
        self.survey = Survey(
            earlier.survey.pattern if earlier else padded(matrix), matrix.values, precision
        )
        self._is_dense = matrix.shape[0] <= (PANEL if is_used_once else 1)
        self._plain: Plan | None = earlier._plain if earlier else None
        # The last analysis that depended on the values, and any scales that came with it.
        self._fitted: tuple[Plan, Pair | None] | None = earlier._fitted if earlier else None

    def _plan(self, pattern: Padded, hosts: Array | None = None, rows: Array | None = None) -> Plan:
        arrays = pattern.indptr, pattern.cols
        ordering = one_block(self.matrix.shape[0]) if self._is_dense else order(arrays, hosts)
        return Plan(pattern, Analysis(arrays, ordering), rows)

    def plain_plan(self) -> Plan:
        """Return the analysis of the pattern alone."""
        self._plain = self._plain or self._plan(self.survey.pattern)
        return self._plain

    def _taken_spare(self) -> Array | None:
        spare, self.spare = self.spare, None
        return spare

    def _symmetric(self, sign: int) -> Symmetric:
        return Symmetric(self.plain_plan(), self.survey, sign, self._taken_spare(), self.report)

    def cholesky(self) -> Factors:
        """Factorise as `L L^H`, or raise."""
        if not self.survey.is_hermitian:
            raise ValueError(
                "A is not symmetric, or Hermitian if complex: store both triangles, or use splu"
            )
        if (factors := self._symmetric(1)).failed is not None:
            raise np.linalg.LinAlgError(
                f"A is not positive definite: the pivot of row {factors.failed} is not positive"
            )
        return factors

    def _one_plane(self) -> Factors | None:
        factors = self._symmetric(self.survey.sign if self.survey.is_hermitian else 0)
        return factors if factors.failed is None else None

    def _static(self, plan: Plan, scales: Pair | None = None) -> Factors:
        is_own = plan.pattern is self.survey.pattern
        matrix = self.survey.matrix if is_own else plan.pattern.filled(self.matrix.values)
        return StaticLU(
            plan, matrix, scales or self.survey.scales, self._taken_spare(), self.report
        )

    def _equilibrated(self) -> Factors | None:
        if not self.survey.weak_rows or self._is_dense:
            return self._static(self.plain_plan())
        hosts, alone = self.survey.pairs()
        if alone > _FEW_UNPAIRED * hosts.size:
            return None
        self._fitted = self._plan(self.survey.pattern, hosts), None
        return self._static(*self._fitted)

    @on_demand
    def _matched(self) -> Matched:
        return match(self.matrix.arrays())

    @on_demand
    def _matched_plan(self) -> Plan:
        rows, size = self._matched.rows, self.matrix.shape[0]
        if (rows == np.arange(size)).all():
            return self.plain_plan()
        places = select.select(numbered(self.matrix), rows, range(size))
        return self._plan(padded(places, holds_sources=True), rows=rows)

    def _after_matching(self) -> Factors:
        self._fitted = self._matched_plan, self._matched.scales
        return self._static(*self._fitted)

    def _pivoted_nearby(self) -> Factors | None:
        analysis, (rows, scales) = self._matched_plan.analysis, self._matched
        orders, most = (rows, analysis.sources.perm), _EXTRA_FILL * 2 * analysis.entries
        factors = Pivoted(self.matrix, scales or self.survey.scales, orders, _THRESHOLD, most)
        return None if factors.failed else factors

    def _pivoted_freely(self) -> Factors:
        orders = self._matched.rows, order_for_any_rows(self.matrix)
        return Pivoted(self.matrix, self.survey.scales, orders, 1.0, math.inf)

    def in_order(self) -> list[Recipe]:
        """Return those that suit the matrix."""
        survey, found = self.survey, list[Recipe]()
        survey.refuse_empty_lines()
        is_complex = self.matrix.dtype.kind == "c" and not survey.is_hermitian
        if (survey.sign and survey.is_hermitian) or (
            is_complex and survey.is_symmetric and not survey.weak_rows
        ):
            found.append(self._one_plane)
        if fitted := self._fitted:
            found.append(lambda: self._static(*fitted))
        return [
            *found,
            self._equilibrated,
            self._after_matching,
            self._pivoted_nearby,
            self._pivoted_freely,
        ]
