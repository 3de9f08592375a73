"""The order of rows that puts large entries on the diagonal, and the scaling that goes with it.

Duff and Koster, SIAM J. Matrix Anal. Appl. 22 (2001) 973-996.
"""

from typing import NamedTuple

import numpy as np

from jitstride._direct.survey import SingularError
from jitstride._dtypes import INT32
from jitstride._kernels import Array, Csr, Pair
from jitstride._kernels.direct import matching as kernels
from jitstride._kernels.direct.heap import Heap
from jitstride._runtime.threads import tasks_for

_COLUMNS_A_CALL = 1_000_000
_WIDEST_EXPONENT = 500  # of a scale, beyond which a scaled solution might overflow


class Matched(NamedTuple):
    """`A[rows]` has the diagonal of the greatest product."""

    rows: Array
    scales: Pair | None  # for A's rows and columns; None if they leave the range of floats


def match(matrix: Csr) -> Matched:
    """Match every row with a column, or raise if the pattern makes that impossible."""
    size, costs = matrix.indptr.size - 1, matrix._replace(values=np.empty(matrix.cols.size))
    kernels.find_costs(tasks_for(4 * matrix.cols.size), matrix.values, costs.values)
    row_of, col_of, reached_from, touched, vertices, places = np.full((6, size), -1, INT32)
    row_prices, col_prices = prices = np.full((2, size), np.inf)
    heap = Heap(vertices, places, np.full(size, -np.inf))
    state = kernels.Matching(row_of, col_of, row_prices, col_prices, reached_from, touched, heap)
    kernels.match_greedily(costs, state)
    row = 0
    while 0 <= row < size:
        row = kernels.augment(costs, state, row, _COLUMNS_A_CALL)
    if row < 0:
        raise SingularError(
            f"A is singular whatever its values: row {~row} and others have entries in fewer "
            "columns than there are of them"
        )
    shift = (row_prices.max() + row_prices.min() - col_prices.max() - col_prices.min()) / 4
    exponents = np.rint(prices + np.array([[-shift], [shift]]))
    if not abs(exponents).max() < _WIDEST_EXPONENT:
        return Matched(row_of.copy(), None)
    row_scales, col_scales = np.exp2(exponents)
    return Matched(row_of.copy(), (row_scales, col_scales))
