import sys

import numpy as np
import pytest
import scipy.sparse as sp

import jitstride as js
from support import assert_same, random_entries

DATA = random_entries((6, 8), 40)


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "bsr", "lil", "dok", "dia"])
def test_from_scipy(layout):
    for theirs in (DATA.scipy().asformat(layout), sp.csr_matrix(DATA.scipy()).asformat(layout)):
        ours = js.from_scipy(theirs)
        assert type(ours) is (js.COOTensor if layout == "coo" else js.CSRTensor)
        assert_same(ours.toarray(), DATA.dense())


def test_scipy_input_is_checked():
    theirs = DATA.scipy()
    theirs.indices[3] = 8
    with pytest.raises(ValueError, match=r"indices\[3\] is 8"):
        js.from_scipy(theirs)
    with pytest.raises(TypeError, match="SciPy sparse"):
        js.from_scipy(DATA.dense())
    with pytest.raises(ValueError, match=r"indices\[3\] is 8"):
        DATA.csr() + theirs
    with pytest.raises(ValueError, match="2-D"):
        js.from_scipy(sp.coo_array(np.ones(3)))


@pytest.mark.parametrize("copy", [True, False])
def test_sharing_with_scipy(copy):
    for theirs in (DATA.scipy(), DATA.scipy().tocoo()):
        ours = js.from_scipy(theirs, copy=copy)
        back = ours.to_scipy(copy=copy)
        assert np.shares_memory(ours.values, theirs.data) != copy
        assert np.shares_memory(ours.values, back.data) != copy and back.format == theirs.format
        assert_same(back.toarray(), DATA.dense())


@pytest.mark.parametrize("index_dtype", ["i2", "i4"])
def test_scipy_sorting_in_place_cannot_corrupt_us(index_dtype):
    data = random_entries((6, 8), 40, index_dtype=index_dtype)
    for ours in data.both():
        ours.to_scipy(copy=False).sum_duplicates()
        assert_same(ours.toarray(), data.dense())


def test_a_missing_library_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ImportError, match="pip install torch"):
        DATA.csr().to_torch()
    with pytest.raises(TypeError, match="float16"):
        DATA.csr().astype("f2").to_scipy()


@pytest.mark.parametrize("copy", [True, False])
def test_round_trip_through_torch(copy):
    torch = pytest.importorskip("torch")
    narrow = random_entries((6, 8), 40, "f4", "i2")
    blocks = js.CSRTensor.from_dense(DATA.dense().reshape(6, 4, 2))
    for ours in (*DATA.both(), *narrow.both(), DATA.coo().to_csr(), blocks):
        theirs = ours.to_torch(copy=copy)
        if theirs.layout == torch.sparse_csr:
            parts = theirs.crow_indices(), theirs.col_indices(), theirs.values()
            torch.sparse_csr_tensor(*parts, theirs.shape, check_invariants=True)
        assert_same(theirs.to_dense().numpy(), ours.toarray())
        back = js.from_torch(theirs, copy=copy)
        assert type(back) is type(ours)
        assert_same(back.toarray(), ours.toarray())
    assert np.shares_memory(back.values, blocks.values) != copy


def test_other_torch_layouts():
    torch = pytest.importorskip("torch")
    dense = torch.tensor(DATA.dense(), requires_grad=True)
    assert_same(js.from_torch(dense.to_sparse_csc()).toarray(), DATA.dense())
    assert_same(DATA.csr() @ torch.ones(8), DATA.dense().sum(1))
    with pytest.raises(ValueError, match="2 sparse dimensions"):
        js.from_torch(torch.ones(2, 2, 2).to_sparse_csr())
