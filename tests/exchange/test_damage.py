"""Other libraries' sparse objects with their structure damaged: refused, or read as they stand."""

import copy
import itertools

import numpy as np
import pytest
import scipy.sparse as sp

import jitstride as js
from support import assert_same, random_entries

DENSE = random_entries((6, 8), 20).dense()
WILD = [-1, 0, 1, 7, 8, 10**8, 2**31 - 1, -(2**31)]


def damaged(rng, array):
    array = np.array(array)
    if rng.random() < 0.2:
        return array[:-1]
    array.flat[rng.integers(array.size)] = rng.choice(WILD)
    return array


def read_by_hand(layout, shape, first, second, values):
    """The matrix that arrays describe, or None if they describe none."""
    if layout in ("csc", "bsc"):
        blocks = values.swapaxes(1, 2) if layout == "bsc" else values
        transpose = read_by_hand("csr", shape[::-1], first, second, blocks)
        return None if transpose is None else transpose.T
    blocks = values.reshape(-1, 1, 1) if values.ndim == 1 else values
    (_, height, width), dense = blocks.shape, np.zeros(shape)
    if layout != "coo":
        is_sound = first.size == shape[0] // height + 1 and first[0] == 0
        if not is_sound or (np.diff(first.astype(int)) < 0).any() or first[-1] > second.size:
            return None
        first = np.repeat(np.arange(first.size - 1), np.diff(first))
        second, blocks = second[: first.size], blocks[: first.size]
    if not first.size == second.size == len(blocks):
        return None
    for i, j, block in zip(first.tolist(), second.tolist(), blocks, strict=True):
        if not (0 <= i * height < shape[0] and 0 <= j * width < shape[1]):
            return None
        dense[i * height :, j * width :][:height, :width] += block
    return dense


def check(read, expected):
    """Return whether it was refused."""
    try:
        result = read()
    except ValueError:
        return True
    assert expected is not None
    assert_same(result.toarray(), expected)
    return False


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "bsr"])
def test_scipys_arrays(layout):
    rng, refusals = np.random.default_rng(0), 0
    clean = sp.bsr_array(DENSE, blocksize=(3, 2)).asformat(layout)
    for _ in range(150):
        m = copy.deepcopy(clean)
        arrays = [*(m.coords if layout == "coo" else (m.indptr, m.indices)), m.data]
        which = rng.integers(3)
        arrays[which] = damaged(rng, arrays[which])
        if layout == "coo":
            m.coords, m.data = tuple(arrays[:2]), arrays[2]
        else:
            m.indptr, m.indices, m.data = arrays
        expected = read_by_hand(layout, m.shape, *arrays)
        assert check(lambda m=m: js.from_scipy(m), expected) == (expected is None)
        refusals += expected is None
    assert 30 < refusals < 140


def broken_scipy_matrices():
    bsr, dia, far, lil, wild, dok = (
        sp.coo_array(np.eye(2)).asformat(name)
        for name in ("bsr", "dia", "dia", "lil", "lil", "dok")
    )
    bsr.indptr = np.array([0, 10**8, 2])
    dia.offsets, far.offsets = np.array([0, 1]), np.array([2**32])
    lil.rows[0].extend(range(1000))
    wild.rows[1][0] = 2**32
    dok._dict[5, 0] = 1.0
    return bsr, dia, far, lil, wild, dok


@pytest.mark.parametrize("number", range(6))
def test_every_way_in_checks(tmp_path, number):
    m, eye = broken_scipy_matrices()[number], js.sparse.eye_array(2)
    for way_in in (
        js.from_scipy,
        js.spy,
        js.sparse.triu,
        lambda m: js.save(tmp_path / "a.mtx", m),
        lambda m: js.linalg.cg(m, [1, 1]),
        lambda m: js.linalg.cg(eye, [1, 1], M=m),
        lambda m: eye @ m,
    ):
        with pytest.raises(ValueError, match=r"expected|differ|out of range"):
            way_in(m)


def test_diagonals_that_miss_the_matrix_or_are_short():
    for length in (2, 3, 9):
        theirs = sp.dia_array((np.arange(4.0 * length).reshape(4, -1), [1, -1, 7, -9]), (4, 3))
        assert_same(js.from_scipy(theirs).toarray(), theirs.toarray())


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "bsr", "bsc"])
@pytest.mark.filterwarnings("ignore:Sparse")
def test_torchs_tensors(layout):
    torch = pytest.importorskip("torch")
    rng, kind, refusals = np.random.default_rng(0), getattr(torch, f"sparse_{layout}"), 0
    clean = torch.tensor(DENSE).to_sparse(layout=kind, blocksize=(3, 2) if "b" in layout else None)
    assert_same(js.from_torch(clean).toarray(), DENSE)
    if layout == "coo":
        indices = clean.indices()
    elif layout.endswith("r"):
        indices = clean.crow_indices(), clean.col_indices()
    else:
        indices = clean.ccol_indices(), clean.row_indices()
    for which in itertools.islice(itertools.cycle(range(3)), 90):
        arrays = [part.numpy() for part in (*indices, clean.values())]
        arrays[which] = damaged(rng, arrays[which])
        parts, options = [*map(torch.from_numpy, arrays)], {"check_invariants": False}
        if layout != "coo":
            t = torch.sparse_compressed_tensor(*parts, DENSE.shape, layout=kind, **options)
        elif len({len(part) for part in parts}) == 1:
            t = torch.sparse_coo_tensor(torch.stack(parts[:2]), parts[2], DENSE.shape, **options)
        else:
            continue
        refusals += check(lambda t=t: js.from_torch(t), read_by_hand(layout, DENSE.shape, *arrays))
    assert 20 < refusals < 80


def test_torch_is_told_what_is_coalesced():
    pytest.importorskip("torch")
    coo = random_entries((6, 8), 20).coo()
    assert_same(coo.coalesce().to_torch().values(), coo.coalesce().values)
    assert not coo.to_torch().is_coalesced()
    for view in (coo.T, coo.to_csr().T):
        assert_same(view.to_torch().to_dense(), DENSE.T)
