"""The tentative prolongator: a QR factorisation of each aggregate's rows of the near-nullspace.

It uses Gram-Schmidt twice over. Each task takes a range of aggregates, and writes their Q and R.
"""

import math
from typing import Any

from jitstride._kernels import Array
from jitstride._kernels.simd.scalars import get, offset, put
from jitstride._kernels.split import ROW_COST, row_share
from jitstride._runtime.jit import inline, kernel


@inline
def _dot(rows: Array, places: Array, scaling: Array, q: Array, a: int, b: int) -> Any:
    """Return the weighted inner product of columns a and b of Q, over one aggregate's rows."""
    total = 0.0
    for row in rows:
        at = offset(places, row) * q.shape[1]
        total += get(q, at + a).conjugate() * (get(scaling, row) * get(q, at + b))
    return total


@kernel
def factor_modes(
    task: int, tasks: int, members: Any, modes: Array, scaling: Array, noise: float, out: Any
) -> None:
    """Factor `modes`, which is (n, k), so that each aggregate has `Q^H diag(scaling) Q = I`.

    Q has zeros in a row whose scaling is 0, and in a column that depends on the earlier ones.

    Args:
        members: `(indptr, listed, places)`: each aggregate's rows as CSR, and each row's place in
            Q.
        noise: The fraction of its length below which what is left of a column counts as nothing.
        out: `(q, r)`. q has k columns, and r a k x k triangle for each aggregate.
    """
    (indptr, listed, places), (q, r), width = members, out, modes.shape[1]
    first, stop = row_share(task, tasks, indptr, ROW_COST)
    for aggregate in range(first, stop):
        rows = listed[get(indptr, aggregate) : get(indptr, aggregate + 1)]
        corner = aggregate * width * width
        for item in range(width * width):
            put(r, corner + item, 0)
        for b in range(width):
            for row in rows:
                given = get(modes, row * width + b) * (get(scaling, row) > 0)
                put(q, offset(places, row) * width + b, given)
            before = _dot(rows, places, scaling, q, b, b).real
            for repeat in range(2 * b):  # once is not enough for modes that are nearly parallel
                a = repeat % b
                part = _dot(rows, places, scaling, q, a, b)
                put(r, corner + a * width + b, get(r, corner + a * width + b) + part)
                for row in rows:
                    at = offset(places, row) * width
                    put(q, at + b, get(q, at + b) - part * get(q, at + a))
            after = _dot(rows, places, scaling, q, b, b).real if b else before
            length = math.sqrt(after) if after > noise * noise * before else 0.0
            put(r, corner + b * width + b, length)
            for row in rows:
                at = offset(places, row) * width + b
                put(q, at, get(q, at) * (1 / length if length else 0.0))
