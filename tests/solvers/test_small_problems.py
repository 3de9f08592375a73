import numpy as np
import pytest

from jitstride._solvers.common import small
from tests.support import noise


def hermitian_matrices(n, dtype):
    full = noise((n, n), dtype)
    full = full + full.conj().T
    grades, q = 10.0 ** np.linspace(-100, 0, n), np.linalg.qr(full)[0]
    yield from (full, 1e200 * full, 1e-200 * full, np.triu(np.tril(full, 1), -1), 0 * full)
    yield from (full * np.outer(scales, scales) for scales in (grades, grades[::-1]))
    yield q * (np.arange(n) // 8) @ q.conj().T
    yield np.eye(n, dtype=dtype)[::-1]


@pytest.mark.parametrize("dtype", ["f8", "c16"])
@pytest.mark.parametrize("n", [3, 17, 60, 128])
def test_eigenpairs_are_lapacks(n, dtype):
    for matrix in hermitian_matrices(n, dtype):
        values, vectors = small.eigh(np.tril(matrix))
        expected = np.linalg.eigvalsh(matrix)
        rounding = 1e-15 * n * abs(expected).max()
        assert abs(values - expected).max() <= rounding
        assert abs(matrix @ vectors - vectors * values).max() <= rounding
        assert abs(vectors.conj().T @ vectors - np.eye(n)).max() <= 1e-15 * n


@pytest.mark.parametrize("rows", [1, 5, 150])
def test_products_in_strips(rows):
    a, b, c = noise((rows, 90), "c16"), noise((90, 80)), noise((80, 70), "c16")
    np.testing.assert_allclose(small.product(a, b, c), a @ b @ c, atol=1e-11)
