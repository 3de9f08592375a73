import copy
import pickle

import numpy as np
import pytest

import jitstride as js
from support import assert_same


@pytest.fixture
def a():
    return js.arange(12).reshape(3, 4)


def test_view_strides():
    assert js.tensor([1, 2, 3, 4]).view((2, 2)).stride() == (2, 1)


def test_transpose_is_a_view(a):
    assert (a.T.shape, a.T.stride(), a.T.is_contiguous()) == ((4, 3), (1, 4), False)


def test_splitting_a_dimension_shares_memory(a):
    view = a.T.view((2, 2, 3))
    view[1, 0, 2] = -1
    assert view.stride() == (2, 1, 4) and a[2, 2].item() == -1


def test_failed_view_names_the_dimensions_and_the_cure(a):
    with pytest.raises(RuntimeError) as caught:
        a.T.view((12,))
    message = str(caught.value)
    assert "view size is not compatible with input tensor's size and stride" in message
    assert "dimensions 0 and 1" in message and "reshape" in message


def test_reshape_copies_only_when_it_must(a):
    assert a.T.reshape(12).tolist() == [0, 4, 8, 1, 5, 9, 2, 6, 10, 3, 7, 11]
    assert not js.shares_memory(a.T.reshape(12), a)
    assert js.shares_memory(a.reshape(-1), a)
    assert not js.shares_memory(a.reshape(-1, copy=True), a)
    with pytest.raises(RuntimeError, match="view size"):
        a.T.reshape(12, copy=False)


def test_taking_the_shape_of_another_tensor(a):
    flat = js.empty(12)
    assert a.view_as(flat).tolist() == list(range(12)) and js.shares_memory(a.view_as(flat), a)
    assert a.T.reshape_as(flat).tolist() == [0, 4, 8, 1, 5, 9, 2, 6, 10, 3, 7, 11]
    assert (a[0].expand_as(a).shape, a[0].expand_as(a).stride()) == ((3, 4), (0, 1))
    with pytest.raises(RuntimeError, match="view size"):
        a.T.view_as(flat)


def test_pieces_of_size_zero_are_refused_at_once():
    with pytest.raises(RuntimeError, match="pieces of 0"):
        js.zeros(1).expand(2**40).split(0)


def test_stepped_slice_merges(a):
    assert a[:, ::2].view(6).stride() == (2,)


def test_contiguous_ignores_extents_of_one():
    t = js.zeros(1, 5).T
    assert t.contiguous() is t


def test_views_of_empty_tensors():
    assert js.zeros(0, 3).view(-1, 5).shape == (0, 5)
    with pytest.raises(RuntimeError, match="could be anything"):
        js.zeros(0, 3).view(0, -1)


def test_element_count_cannot_wrap_around():
    with pytest.raises(RuntimeError, match="element count"):
        js.zeros(4).view(2**62 + 1, 4)
    with pytest.raises(RuntimeError, match="overflows"):
        js.zeros(1, 1).expand(2**40, 2**40)


def test_overlapping_assignment():
    x = js.arange(8)
    x[2::2] = x[:-2:2]
    assert x.tolist() == [0, 1, 0, 3, 2, 5, 4, 7]


def test_writes_to_repeated_elements():
    t = js.zeros(1, 3).expand(2, 3)
    for write in (t.copy_, t.__iadd__, lambda value: t.__setitem__(..., value)):
        with pytest.raises(RuntimeError, match="overlap"):
            write(js.ones(2, 3))
    assert t.fill_(7).tolist() == [[7] * 3] * 2


def test_explain_view(a):
    assert a.T.explain_view(2, 2, 3).startswith("view: shape (2, 2, 3) with strides (2, 1, 4)")
    assert a.T.explain_view(-1).startswith("copy: shape (12,) with strides (1,), because dimen")
    assert "dimensions 0 and 2" in a.T[:, None].explain_view(12)


def test_creation():
    assert_same(js.arange(3), np.arange(3))
    assert_same(js.arange(1, 2, 0.5, dtype="f4"), np.float32([1, 1.5]))
    assert_same(js.zeros(2, 1), np.zeros((2, 1)))
    assert_same(js.ones((2, 1), np.int8), np.ones((2, 1), np.int8))
    assert_same(js.ones((2,), dtype=bool), np.ones(2, bool))
    assert_same(js.full((2, 1), 3), np.full((2, 1), 3))
    assert_same(js.tensor([1.5, 2], dtype="i2"), np.int16([1, 2]))
    assert (js.empty(2, 0, 3).stride(), js.empty(()).shape) == ((3, 3, 1), ())


def test_which_constructors_share():
    array = np.arange(6.0).reshape(2, 3)[::-1, ::2]
    for sharing in (js.from_numpy, js.as_tensor, js.from_dlpack):
        assert_same(sharing(array), array)
        assert sharing(array).data_ptr() == array.ctypes.data
    for copying in (js.tensor, js.Tensor, lambda x: js.as_tensor(x, "f4")):
        assert copying(array).tolist() == array.tolist()
        assert not js.shares_memory(copying(array), array)


def test_strides_that_are_not_whole_elements():
    field = np.array([(1, 2.0), (3, 4.0)], "i1,f8")["f1"]
    with pytest.raises(ValueError, match="not multiples"):
        js.from_numpy(field)
    assert js.as_tensor(field).tolist() == [2, 4]


def test_tensor_outlives_and_ignores_changes_to_its_source_array():
    array = np.arange(6)
    whole, part = js.from_numpy(array), js.from_numpy(array[::-2])
    array.resize((2, 3))
    del array
    assert whole.tolist() == [0, 1, 2, 3, 4, 5] and part.tolist() == [5, 3, 1]


@pytest.mark.parametrize("data", [np.ma.masked_array([1]), np.array([None]), [object()]])
def test_masked_and_object_data_are_refused(data):
    with pytest.raises(TypeError, match=r"masked|object"):
        js.tensor(data)


@pytest.mark.parametrize("step", [1, 2])
def test_read_only_data_stays_read_only(step):
    t = js.from_numpy(np.frombuffer(bytes(32))[::step])
    for write in (t.fill_, t.copy_, t.__iadd__, lambda v: t.__setitem__([0], v)):
        with pytest.raises(ValueError, match="read-only"):
            write(1)


def test_assignment_casts_and_broadcasts_as_numpy(a):
    a[0] = 1.9
    a[1:, :2] = [[[7, 8]]]
    a[a == 11] = -1
    assert a.tolist() == [[1, 1, 1, 1], [7, 8, 6, 7], [7, 8, 10, -1]]
    with pytest.raises(OverflowError):
        js.zeros(1, dtype="u1")[0] = 300
    with pytest.raises(RuntimeError, match=r"shape \(3,\) to shape \(4,\)"):
        a[0] = [1, 2, 3]
    with pytest.raises(ValueError, match="invalid literal"):
        a[0] = np.array(["5", "6", "7", "x"])
    assert a[0].tolist() == [1, 1, 1, 1]


@pytest.mark.parametrize(
    "key",
    [
        *(np.s_[::-1], np.s_[-1, 3:0:-2], np.s_[None, ..., None], np.s_[5:1:-9], np.s_[:: 10**30]),
        *(np.s_[0:0:-1], np.s_[-9:-8:-1], np.int8(1), (), np.s_[[2, 0]], np.s_[..., [1], None]),
        *(True, np.s_[:, np.array([True, False] * 2)], np.array(1)),
    ],
)
def test_indexing_gives_numpys_values(a, key):
    assert_same(a[key], a.numpy()[key])


@pytest.mark.parametrize("key", [3, -4, (0, 0, 0), np.s_[:, :, :], 1.0, (..., ...), "x", [5]])
def test_bad_indices(a, key):
    with pytest.raises(IndexError):
        a[key]


def test_element_is_a_0d_view(a):
    element = a[1, 2]
    element += 10
    assert isinstance(element, js.Tensor) and element.shape == () and a.tolist()[1][2] == 16
    assert (int(element), float(element), f"{element:.1f}", range(20)[element]) == (
        16,
        16,
        "16.0",
        16,
    )


def test_operators_give_tensors_and_numpys_functions_ndarrays(a):
    array = a.numpy()
    for result, expected in (
        (a + 1, array + 1),
        (array - a, 0 * array),
        (a @ a.T, array @ array.T),
        (a > 4, array > 4),
        (a[js.tensor([1, 0])], array[[1, 0]]),
    ):
        assert type(result) is js.Tensor
        assert_same(result, expected)
    for result, expected in (
        (np.vstack([a, a]), np.vstack([array, array])),
        (np.transpose(a), array.T),
    ):
        assert type(result) is np.ndarray
        assert_same(result, expected)
    assert (np.size(a), np.sum(a), 5 in a, len(a)) == (12, 66, True, 3)
    same = a
    a += 1
    assert a is same and array[0, 0] == 1


def test_as_strided_is_checked_against_the_storage(a):
    assert a[1:].as_strided((2, 2), (-4, 1)).tolist() == [[4, 5], [0, 1]]
    assert a.as_strided((0, 9), (50, 50), 99).numpy().shape == (0, 9)
    assert a.as_strided((1,), (2**61,)).tolist() == [0]
    for arguments in (((13,), (1,)), ((2,), (-1,)), ((), (), 12), ((1,), (1,), -1)):
        with pytest.raises(RuntimeError, match="out of bounds"):
            a.as_strided(*arguments)
    with pytest.raises(RuntimeError, match="overflows"):
        a.as_strided((5,), (2**62,))


def test_views_as_other_dtypes():
    z = js.tensor([1 + 2j, 3 + 4j])
    z.imag[0] = 9
    assert z.view(np.float64).tolist() == [1, 9, 3, 4] and z.real.tolist() == [1, 3]
    assert_same(z.real.astype("i1"), np.int8([1, 3]))
    with pytest.raises(TypeError, match="not supported"):
        z.view(object)


def test_memory_formats():
    t = js.arange(120).view(2, 3, 4, 5)
    last = t.contiguous(memory_format=js.channels_last)
    assert last.stride() == (60, 1, 15, 3) and last.is_contiguous(js.channels_last)
    assert last.clone().stride() == last.stride() and last.tolist() == t.tolist()
    assert t[..., None].contiguous(js.channels_last_3d).stride()[:2] == (60, 1)
    with pytest.raises(TypeError, match="memory_format"):
        t.contiguous("F")


def test_pickle_and_copy(a):
    for duplicate in (pickle.loads(pickle.dumps(a.T[::-1])), copy.deepcopy(a.T[::-1])):
        assert_same(duplicate, a.T[::-1])
        assert not js.shares_memory(duplicate, a)
    assert pickle.loads(pickle.dumps(js.channels_last)) is js.channels_last
    assert b"_strided" not in pickle.dumps([a, js.channels_last])


def test_dlpack_export(a):
    assert np.shares_memory(np.from_dlpack(a.T), a.asnumpy())
    assert np.from_dlpack(a[::-1], copy=True).tolist() == a[::-1].tolist()
    assert np.from_dlpack(a[:1][::-1]).strides[0] >= 0
    with pytest.raises(BufferError, match="negative strides"):
        np.from_dlpack(a[::-1])


def test_repr():
    assert repr(js.arange(3)) == "tensor([0, 1, 2], dtype=int64)"


@pytest.mark.parametrize("side", [3, 301])
def test_conjugates_are_copies_only_if_complex(side):
    z = np.arange(side**2).reshape(side, side) * (1 + 2j)
    t = js.from_numpy(z)
    for ours, expected in ((t.conj(), z.conj()), (t.H, z.conj().T), (t[None].mH[0], z.conj().T)):
        assert_same(ours, expected)
        assert not js.shares_memory(ours, t)
    assert js.shares_memory(t.real.H, t)


def test_to_and_transpose():
    t = js.zeros(2, 3, 4)
    assert t.to("f8") is t and t.to("cpu") is t and t.to(copy=True) is not t
    assert t.transpose().stride() == (1, 4, 12)
    with pytest.raises(ValueError, match="always on the CPU"):
        t.to("cuda:0")
    for call in (
        lambda: t.transpose(1),
        lambda: t.view(24, size=24),
        lambda: t.reshape(24, shape=24),
    ):
        with pytest.raises(TypeError):
            call()
