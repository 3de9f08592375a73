"""The ways to factorise one matrix, from the cheapest to the safest.

- Cholesky's method, if the matrix may be definite; or its like for a complex symmetric one.
- LU with the lines equilibrated, and each weak diagonal in the front of a strong neighbour.
- LU after a matching of the rows, with its scaling.
- Partial pivoting, in an order that bounds the fill.
"""

import copy
import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jitstride._direct.factors import Factors
from jitstride._direct.matching import match
from jitstride._direct.multifrontal import Plan, StaticLU, Symmetric
from jitstride._direct.numeric import Report, cost_factor
from jitstride._direct.ordering import order
from jitstride._direct.pivoting import Pivoted
from jitstride._direct.survey import Padded, Survey, numbered, padded
from jitstride._direct.symbolic import Analysis
from jitstride._dtypes import DType
from jitstride._entries import select
from jitstride._entries.entries import Entries
from jitstride._entries.pattern import Pattern
from jitstride._kernels import Array, Pair
from jitstride._runtime.lazy import on_demand

Recipe = Callable[[], Factors | None]  # returns None if it gives up

_FEW_UNPAIRED = 0.002  # of the rows; with more weak diagonals, the matching comes first


class Fitted(NamedTuple):
    """An analysis for LU, and any scales that came with it."""

    plan: Plan
    scales: Pair | None = None


@dataclasses.dataclass
class Analyses:
    """What a matrix hands on to the next with the same pattern. It holds no values."""

    pattern: Pattern
    padded: Padded
    plain: Plan | None = None  # of the pattern alone
    fitted: Fitted | None = None  # the last that LU used


class Recipes:
    """A matrix, and the analyses that its recipes share. It starts with any `earlier` ones."""

    report: Report | None = None
    spare: Array | None = None  # the storage of factors that are no longer needed

    def __init__(self, matrix: Entries, precision: DType, earlier: Analyses | None = None) -> None:
        self.matrix, self.precision = matrix, precision
        self.analyses = copy.copy(earlier) or Analyses(matrix.pattern, padded(matrix))
        self.survey = Survey(self.analyses.padded, matrix.values, precision)

    def _plan(self, pattern: Padded, hosts: Array | None = None, rows: Array | None = None) -> Plan:
        arrays = pattern.indptr, pattern.cols
        is_plain = hosts is None and rows is None
        cost = cost_factor(1 if is_plain and self._suits_one_plane else 2, self.matrix.values)
        ordering = order(arrays, cost, hosts)
        return Plan(pattern, Analysis(arrays, ordering), rows)

    def _plain_plan(self) -> Plan:
        """Return the analysis of the pattern alone."""
        self.analyses.plain = self.analyses.plain or self._plan(self.survey.pattern)
        return self.analyses.plain

    def _taken_spare(self) -> Array | None:
        spare, self.spare = self.spare, None
        return spare

    def _symmetric(self, sign: int) -> Symmetric:
        return Symmetric(self._plain_plan(), self.survey, sign, self._taken_spare(), self.report)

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

    @property
    def _suits_one_plane(self) -> bool:
        survey = self.survey
        if survey.is_hermitian:
            return bool(survey.sign)
        return survey.is_symmetric and not survey.weak_rows

    def _one_plane(self) -> Factors | None:
        factors = self._symmetric(self.survey.sign if self.survey.is_hermitian else 0)
        return factors if factors.failed is None else None

    def _static(self, fitted: Fitted | None) -> Factors | None:
        if not fitted:
            return None
        (plan, scales), self.analyses.fitted = fitted, fitted
        is_own = plan.pattern is self.survey.pattern
        matrix = self.survey.matrix if is_own else plan.pattern.filled(self.matrix.values)
        return StaticLU(
            plan, matrix, scales or self.survey.scales, self._taken_spare(), self.report
        )

    @on_demand
    def _paired(self) -> Fitted | None:
        if not self.survey.weak_rows:
            return Fitted(self._plain_plan())
        hosts, alone = self.survey.pairs()
        is_hopeful = alone <= _FEW_UNPAIRED * hosts.size
        return Fitted(self._plan(self.survey.pattern, hosts)) if is_hopeful else None

    @on_demand
    def _matched(self) -> Fitted:
        (rows, scales), size = match(self.matrix.arrays()), self.matrix.shape[0]
        if (rows == np.arange(size)).all():
            return Fitted(self._plain_plan(), scales)
        places = select.select(numbered(self.matrix), rows, range(size))
        return Fitted(self._plan(padded(places, holds_sources=True), rows=rows), scales)

    def predicted_cost(self) -> tuple[int, int]:
        """Return the flops and the bytes of the first recipe, which this only analyses."""
        planes = 1 if self._suits_one_plane else 2
        plan = self._plain_plan() if planes == 1 else (self._paired or self._matched).plan
        analysis, values = plan.analysis, self.matrix.values
        return analysis.flops * cost_factor(planes, values), analysis.peak_bytes(planes, values)

    def _pivoted(self) -> Factors:
        return Pivoted(self.matrix, self.survey.scales)

    def in_order(self) -> list[Recipe]:
        """Return those that suit the matrix."""
        found: list[Recipe] = []
        self.survey.refuse_empty_lines()
        if self._suits_one_plane:
            found.append(self._one_plane)
        last = self.analyses.fitted
        if last and (last.plan is not self.analyses.plain or last.scales):
            found.append(lambda: self._static(last))
        found += lambda: self._static(self._paired), lambda: self._static(self._matched)
        return [*found, self._pivoted]
