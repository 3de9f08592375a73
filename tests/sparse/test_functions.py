"""`jitstride.sparse`, beside SciPy's functions of the same names."""

import numpy as np
import pytest
import scipy.sparse as sp

import jitstride as js
from support import assert_canonical, assert_same, noise, random_entries

LEFT, RIGHT = random_entries((3, 4), 9), random_entries((3, 2), 5, "f4", seed=1)
CALLS = {
    "eye": lambda xp, **given: xp.eye_array(3, **given),
    "shifted eye": lambda xp, **given: xp.eye_array(5, 3, k=-3, dtype="?", **given),
    "empty eye": lambda xp, **given: xp.eye_array(0, 2, **given),
    "one diagonal": lambda xp, **given: xp.diags_array([1.0, 0, 2], offsets=-1, **given),
    "scalars": lambda xp, **given: xp.diags_array(
        [1.0, 2, 3], offsets=[2, -1, 0], shape=(3, 5), **given
    ),
    "ragged": lambda xp, **given: xp.diags_array(
        [[1.0, 2, 3], [4.0], [5.0, 6]], offsets=[0, 2, -1], **given
    ),
    "kron": lambda xp, **given: xp.kron(LEFT.scipy(), RIGHT.dense(), **given),
    "hstack": lambda xp, **given: xp.hstack([LEFT.scipy(), RIGHT.scipy()], **given),
    "vstack": lambda xp, **given: xp.vstack(
        [LEFT.scipy().T, LEFT.scipy().T[:0]], dtype="f4", **given
    ),
    "blocks": lambda xp, **given: xp.block_array(
        [[None, RIGHT.scipy()], [LEFT.scipy(), None]], **given
    ),
    "triu": lambda xp, **given: xp.triu(LEFT.dense(), 1, **given),
    "tril": lambda xp, **given: xp.tril(LEFT.scipy(), k=-1, **given),
}


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("format", [None, "csr", "coo"])
@pytest.mark.filterwarnings(
    "ignore::DeprecationWarning:scipy", "ignore::DeprecationWarning:.*test_"
)
def test_results_are_scipys(name, format):
    ours = CALLS[name](js.sparse, format=format)
    assert type(ours) is (js.COOTensor if format == "coo" else js.CSRTensor)
    assert_canonical(ours)
    assert_same(ours.toarray(), CALLS[name](sp).toarray())


def test_large_diagonals_and_dense_layouts(tasks):
    n, offsets = 500, [-70, 0, 3]
    diagonals = [noise(n - abs(k), seed=abs(k)) for k in offsets]
    dense = sp.diags_array(diagonals, offsets=offsets).toarray()
    assert_same(js.sparse.diags_array(diagonals, offsets=offsets).toarray(), dense)
    for view in (dense, dense.T, dense[::-2, 1::3], dense.astype(">f8")):
        A = js.CSRTensor.from_dense(view)
        assert A.nnz == np.count_nonzero(view) and (A.toarray() == view).all()


def test_indices_grow_as_needed():
    last = np.int32([49_999])
    corner = js.COOTensor.from_triplets(last, last, [2.0], (50_000, 50_000))
    product = js.sparse.kron(corner, corner.to_csr(), format="coo")
    assert product.indices.tolist() == [[50_000**2 - 1] * 2] and product.values.tolist() == [4]
    narrow = js.CSRTensor(
        np.int16([0, 20_000]), np.arange(20_000, dtype="i2"), np.ones(20_000), (1, 20_000)
    )
    wide = js.sparse.hstack([narrow, narrow])
    assert (wide.indices[-1], wide.indptr[-1], narrow[[0, 0]].indptr[-1]) == (
        39_999,
        40_000,
        40_000,
    )


def test_results_too_large_are_refused_at_once():
    eye, row = js.sparse.eye_array(10**6), js.CSRTensor.from_dense(np.ones((1, 10**6)))
    zeros = np.zeros(10**6, int)
    for call in (
        lambda: js.sparse.kron(eye, eye),
        lambda: js.sparse.kron(row, row, "coo"),
        lambda: js.sparse.eye_array(10**13),
        lambda: row[zeros],
        lambda: row.T.to_csr()[:, zeros],
        lambda: js.COOTensor([], [], (2**60, 1)).sum(1),
    ):
        with pytest.raises(MemoryError, match=r"needs \d+ bytes"):
            call()
    with pytest.raises(ValueError, match=r"shape\[0\] is"):
        js.sparse.kron(*[js.COOTensor([], [], (2**40, 1))] * 2, "coo")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: js.sparse.eye_array(2, format="csc"), "format is 'csc'"),
        (lambda: js.sparse.eye_array(-1), r"shape\[0\] is -1"),
        (lambda: js.sparse.diags_array([[1], [2]], offsets=[0]), "2 diagonals and 1 offsets"),
        (lambda: js.sparse.diags_array([1, 2], offsets=[0, 0], shape=(2, 2)), "repeats"),
        (lambda: js.sparse.diags_array([1, 2], shape=(3, 3)), r"expected a scalar or \(3,\)"),
        (lambda: js.sparse.diags_array([1], offsets=5, shape=(3, 3)), "outside"),
        (lambda: js.sparse.vstack([LEFT.csr(), RIGHT.csr()]), r"blocks\[1\]\[0\].*4 columns"),
        (lambda: js.sparse.block_array([LEFT.csr()]), "list of lists"),
        (lambda: js.sparse.hstack([]), "at least one"),
        (lambda: js.sparse.triu(np.ones((2, 2, 2))), "expected a matrix"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()
