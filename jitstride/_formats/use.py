"""What a caller expects to do with a matrix, which decides whether a tuned format pays."""

import math
from typing import NamedTuple


class Use(NamedTuple):
    """The products to come.

    Attributes:
        products: How many products with the matrix are expected.
        columns: The columns of the dense operand in each product.
        adjoint_products: How many products with the conjugate transpose are expected.
        may_round: A format may drop asymmetry, and entries, that are as small as rounding errors.
            Only a caller that checks its result against the original matrix may allow that.
        is_order_free: The caller can keep its vectors in a format's own numbering of the unknowns,
            so that no product has to permute them.
    """

    products: float = math.inf
    columns: int = 1
    adjoint_products: float = 0
    may_round: bool = False
    is_order_free: bool = False


OPEN_ENDED = Use()
