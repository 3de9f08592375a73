"""Records, and other libraries' arrays as operands, indices and destinations."""

import collections
import contextlib
import ctypes
import operator

import numpy as np
import pytest
import scipy.sparse as sp

import jitstride as js
from support import assert_same, assert_same_bits, random_bits

INNER = np.dtype({"names": ["a"], "formats": ["u2"], "offsets": [2], "itemsize": 6})
WRITES = {
    "copyto": js.copyto,
    "out": lambda target, source: js.ascontiguousarray(source, out=target),
    "copy_": lambda target, source: js.as_tensor(target).copy_(source),
    "setitem": lambda target, source: js.as_tensor(target).__setitem__(..., source),
}


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("shape", [(3, 2), (150, 70)])
def test_a_view_of_some_fields_leaves_the_others(write, shape):
    target, source = (random_bits(shape, "u4,u4,u4", seed) for seed in (1, 2))
    expected = target.copy()
    expected["f0"], expected["f2"] = source["f0"], source["f2"]
    WRITES[write](target[["f0", "f2"]], source[["f0", "f2"]])
    assert_same_bits(target, expected)


def test_gaps_inside_nested_fields_and_overlapping_sides():
    target = random_bits(4000, [("x", INNER, 2), ("y", "u4")])
    expected = target.view("u1").copy().view(target.dtype)
    expected["x"]["a"], expected["y"] = target["x"]["a"][::-1], target["y"][::-1]
    js.copyto(target, target[::-1])
    assert_same_bits(target, expected)


class OnDisk:
    """Gives a new copy each time, and ignores `copy=False`."""

    def __array__(self, dtype=None, copy=None):
        return np.zeros(2)


class SaysItMustCopy:
    def __array__(self, dtype=None, copy=None):
        assert copy is False
        raise ValueError("cannot avoid a copy")


class ExportsCopies:
    def __dlpack__(self, **options):
        return np.zeros(2).__dlpack__(**options)


@pytest.mark.parametrize("out", [OnDisk(), SaysItMustCopy(), ExportsCopies(), np.float64(0)])
def test_a_write_that_would_be_lost_is_refused(out):
    A, x = js.CSRTensor.from_dense(np.eye(2)), np.ones(2)
    for write in (
        lambda: js.copyto(out, 1.0),
        lambda: js.ascontiguousarray(x, out=out),
        lambda: js.linalg.axpby(1, x, 1, out),
        lambda: A.mv(x, out=out),
        lambda: A.optimize().mv(x, out=out),
        lambda: A.to_dense(out=out),
    ):
        with pytest.raises(TypeError, match="write would be lost"):
            write()


def test_a_wrapper_that_shares_its_memory_is_written():
    class Wrapper:
        data = np.zeros(2)

        def __array__(self):
            return self.data[:]

    js.copyto(Wrapper(), [1, 2])
    assert Wrapper.data.tolist() == [1, 2]


def test_views_that_are_attributes_can_be_updated_and_assigned():
    z = js.tensor([[1 + 2j, 3 + 4j]])
    z.imag += 1
    z.real *= 2
    z.T += [[10], [20]]
    z.mT -= 1
    assert z.tolist() == [[11 + 3j, 25 + 5j]]
    z.imag, z.real = 0, [1, 2]
    assert z.tolist() == [[1, 2]]
    with pytest.raises(RuntimeError, match="complex"):
        js.zeros(2).imag = 1


def test_fields_can_be_updated_and_assigned():
    r = js.zeros(2, dtype=[("x", "i4"), ("y", "f8"), ("z", "u1", 2)])
    r["x"] += 1
    r["y"], r["z"] = [0.5, 1.5], [7, 8]
    assert r["x"].tolist() == [1, 1] and r["z"].tolist() == [[7, 8], [7, 8]]
    r[["x", "y"]] = r[["y", "x"]]
    assert r[["x", "y"]].tolist() == [(0, 1), (1, 1)] and r["z"].sum() == 30


@pytest.mark.parametrize("kind", [sp.csr_array, sp.csr_matrix])
@pytest.mark.parametrize("name", ["add", "sub", "mul", "matmul", "iadd", "imul", "lt"])
@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_scipy_operands_act_as_they_do_on_the_ndarray(kind, name):
    dense, operation = np.array([[1.0, 2], [3, 4]]), getattr(operator, name)
    for order in (1, -1):
        ours, theirs = (
            operation(*(array, kind(dense.T))[::order])
            for array in (js.tensor(dense), dense.copy())
        )
        assert sp.issparse(ours) == sp.issparse(theirs)
        assert_same(*(sp.coo_array(result).toarray() for result in (ours, theirs)))


def test_duck_arrays_get_their_turn():
    class Duck:
        def __array_function__(self, function, kinds, arguments, options):
            return "duck" if set(kinds) <= {Duck, np.ndarray} else NotImplemented

    t = js.ones(2)
    assert np.concatenate([t, Duck()]) == np.concatenate([Duck(), t]) == "duck"
    assert np.where(t, t, Duck()) == "duck"
    assert np.concatenate(collections.deque([t, t])).shape == (4,)
    with pytest.raises(TypeError, match="no implementation"):
        np.concatenate(collections.deque([t, Duck()]))


def test_numpy_returns_the_tensors_given_as_out():
    t, first, second = js.tensor([5, 7]), js.zeros(2, dtype=int), js.zeros(2, dtype=int)
    quotient, remainder = np.divmod(t, 2, out=(first, second))
    assert quotient is first and remainder is second and first.tolist() == [2, 3]
    assert np.divmod(t, 3, out=(None, second))[1] is second and second.tolist() == [2, 1]
    assert np.cumsum(t, out=first) is first and first.tolist() == [5, 12]
    with pytest.raises(ValueError, match="read-only"):
        np.add.at(js.from_numpy(np.frombuffer(bytes(8))), 0, 1)


def test_no_consumer_can_take_a_tensor_for_raw_bytes():
    with pytest.raises(TypeError):
        memoryview(js.arange(4))
    torch = pytest.importorskip("torch")
    with contextlib.suppress(TypeError, ValueError, RuntimeError):
        assert torch.asarray(js.arange(4.0)).tolist() == [0, 1, 2, 3]


def test_bytes_are_numpys():
    array = np.arange(6, dtype="i2").reshape(2, 3)
    assert bytes(js.from_numpy(array).T) == array.T.tobytes()
    assert bytes(js.from_numpy(array[0])) == array[0].tobytes()


@pytest.mark.parametrize("copy", [None, True])
def test_dlpack_says_whether_it_copied(copy):
    capsule = js.ones(3).__dlpack__(max_version=(1, 0), copy=copy)
    get = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_uint64), ctypes.py_object, ctypes.c_char_p)
    words = get(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor_versioned")
    assert words[3] == (2 if copy else 0)


@pytest.mark.filterwarnings("ignore:__array_wrap__ must accept")  # PyTorch's
def test_torch_tensors_as_indices_and_operands():
    torch = pytest.importorskip("torch")
    x, theirs = js.arange(24).view(2, 3, 4), torch.arange(24).view(2, 3, 4)
    one, mask = torch.tensor([1]), torch.tensor([True])
    for key in (one, one[None], (..., one), (one, one), one[0]):
        assert_same(x[key], theirs[key])
    assert_same(x[:1][mask], theirs[:1][mask])
    x[one] = theirs[one] = torch.full((1, 3, 4), -1)
    x += theirs
    assert_same(x - theirs, theirs)
    assert_same(theirs - x, -theirs)


def test_a_torch_tensor_whose_storage_was_freed():
    torch = pytest.importorskip("torch")
    theirs = torch.ones(10**6)
    theirs.untyped_storage().resize_(0)
    for way_in in (js.tensor, js.as_tensor, js.from_torch, js.from_dlpack, js.linalg.norm):
        with pytest.raises(ValueError, match="storage holds only 0"):
            way_in(theirs)
