"""Every copy is bit-equal to NumPy's, and writes nowhere else."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jitstride as js
from jitstride._kernels.simd.shuffles import byte_lookup
from jitstride._passes.copy.plan import plan_copy
from jitstride._runtime.threads import forced_tasks
from support import GUARD, assert_same, assert_same_bits, guarded, random_bits, strided

SIZES = ["u1", "f2", "f4", "f8", "c16"]
LAYOUTS = {
    "odd transpose": ((301, 277), lambda a: a.T, "transpose_through_buffer"),
    "power-of-two transpose": ((256, 512), lambda a: a.T, "transpose_through_buffer"),
    "rotation": ((330, 170), np.rot90, "transpose_through_buffer"),
    "batched": ((5, 40, 9, 7), lambda a: a.transpose(0, 2, 3, 1), "transpose_directly"),
    "20 axes reversed": ((2,) * 20, lambda a: a.T, "transpose_through_buffer"),
    "20 axes shuffled": (
        (2,) * 20,
        lambda a: a.transpose([*range(1, 19, 2), *range(0, 20, 2), 19]),
        "copy_rows_items",
    ),
    "pixels to planes": ((2, 53, 211, 3), lambda a: a.transpose(0, 3, 1, 2), "copy_to_planes"),
    "BGR to planes": ((53, 211, 3), lambda a: a[..., ::-1].transpose(2, 0, 1), "copy_to_planes"),
    "planes to pixels": ((2, 3, 53, 211), lambda a: a.transpose(0, 2, 3, 1), "copy_from_planes"),
    "swapped channels": ((53, 211, 3), lambda a: a[..., ::-1], "copy_rows_items"),
    "stepped transpose": ((143, 9 * 301), lambda a: a[:, ::-9].T, "copy_columns"),
    "stepped planes": ((3, 15, 9001), lambda a: a[::2, :, ::17].mT, "copy_columns"),
    "short runs": ((40, 30, 11), lambda a: a.transpose(1, 0, 2), "copy_rows_items"),
    "long runs": ((9, 40_001), lambda a: a[::-1, 3:], "copy_rows_run"),
    "flipped": ((70, 333), lambda a: a[:, ::-1], "copy_rows_packed"),
    "every second": ((70, 333), lambda a: a[::2, ::2], "copy_rows_packed"),
    "every third": ((100_001,), lambda a: a[::3], "copy_rows_packed"),
    "every seventh": ((200, 333), lambda a: a[:, ::-7], "copy_rows_any_steps"),
    "broadcast column": ((90, 1), lambda a: np.broadcast_to(a, (90, 131)), "copy_rows_repeated"),
    "broadcast row": ((61,), lambda a: np.broadcast_to(a, (90, 61)), "copy_rows_items"),
    "long broadcast row": ((1031,), lambda a: np.broadcast_to(a, (9, 1031)), "copy_rows_run"),
}
PICKED_UP_TO = {"swapped channels": 4, "20 axes shuffled": 1, "every seventh": 4}


def name_of(kernel):
    """Return a kernel's name, followed by those of the helpers that it was made with."""
    captured = (cell.cell_contents for cell in kernel.function.__closure__ or ())
    return "_".join(f.__name__ for f in (kernel.function, *captured) if callable(f))


def check_copy(view, task_counts=(1, 7)):
    for count in task_counts:
        out, check_guards = guarded(view.shape, view.dtype)
        with forced_tasks(count):
            js.copyto(out, view)
        assert_same_bits(out, view)
        check_guards()


@pytest.mark.parametrize("dtype", SIZES)
@pytest.mark.parametrize("name", LAYOUTS)
def test_layouts_take_their_kernel(name, dtype, always_planned):
    shape, make_view, kernel = LAYOUTS[name]
    view = make_view(random_bits(shape, dtype))
    check_copy(view)
    plan = plan_copy(view.shape, view.copy().strides, view.strides, view.itemsize)
    if view.itemsize <= PICKED_UP_TO.get(name, 0) and byte_lookup():
        kernel = "copy_rows_picked"
    if view.itemsize == 16 and kernel.endswith(("packed", "repeated")):
        kernel = "copy_rows_any_steps"  # two such items fill a register
    assert name_of(plan.run).startswith(kernel)


@pytest.mark.parametrize("dtype", ["f4", "f8", "c16"])
@pytest.mark.parametrize("rows", [9, 13, 24])
def test_a_few_long_rows_are_transposed_in_strips(rows, dtype, always_planned):
    view = random_bits((3, rows, 1103), dtype)[:, ::-1, 1:-1].mT
    check_copy(view)
    plan = plan_copy(view.shape, view.copy().strides, view.strides, view.itemsize)
    assert name_of(plan.run) == "copy_strips"


@pytest.mark.parametrize(
    ("dtype", "channels"), [("u1", 2), ("u1", 4), ("u1", 7), ("u1", 9), ("f4", 5)]
)
def test_channel_counts(dtype, channels):
    check_copy(random_bits((4099, channels), dtype).T, [1])
    check_copy(random_bits((channels, 4099), dtype).T, [1])


@pytest.mark.parametrize("shape", [(64, 64, 40, 33), (63, 67, 41, 33)])
def test_large_reversals_stream(shape):
    view = random_bits(shape, "f4").T
    assert plan_copy(view.shape, view.copy().strides, view.strides, 4).is_scattered
    assert_same_bits(js.from_numpy(view).contiguous(), view)
    check_copy(view, [3])


@pytest.mark.parametrize(
    "dtype",
    [
        *("?", ">i4", "g", "G", "M8[ns]", "S3", "U5", "V7", "V100", "V2000", ml_dtypes.bfloat16),
        np.dtype([("a", "u1"), ("b", "f8")], align=True),
    ],
)
@pytest.mark.parametrize("shape", [(3, 2), (150, 70)])
def test_any_fixed_size_dtype_moves_bit_for_bit(dtype, shape):
    array = random_bits(shape, dtype)
    assert_same_bits(js.from_numpy(array).T.contiguous(), array.T)
    assert_same_bits(js.from_numpy(array[::-1]).clone(), array[::-1])


@pytest.mark.parametrize(
    ("shape", "make_view"),
    [
        ((211, 503, 3), lambda a: a[:, ::-1]),
        ((211, 503, 4), lambda a: a[..., :3].transpose(2, 0, 1)),
        ((4099, 1, 5), lambda a: np.broadcast_to(a, (4099, 13, 5)).transpose(2, 0, 1)),
    ],
)
def test_short_axes_are_shuffled(shape, make_view):
    view = make_view(random_bits(shape, "u1"))
    plan = plan_copy(view.shape, view.copy().strides, view.strides, 1)
    assert "picked" in name_of(plan.run) or not byte_lookup()
    check_copy(view)


def test_gaps_with_a_transposition_take_two_steps():
    source = random_bits((2801, 3 * 2909), "u2")[:, ::3].T  # too large for the cache
    gapped = np.zeros((2801, 2909, 2), "u2")
    dense = source.copy()
    for target, origin, lead in ((dense, source, 1), (gapped[..., 0].T, dense, 0)):
        assert plan_copy(source.shape, target.strides, origin.strides, 2).detour == lead
        target[...] = 0
        js.copyto(target, origin)
        assert_same(target, source)
    assert not gapped[..., 1].any()


@pytest.mark.parametrize("size", [5001, 2_000_003])
@pytest.mark.parametrize("distance", [1, 2, 5])
def test_contiguous_copies_at_any_distance(size, distance):
    memory = random_bits(2 * size + 1024, "u8")
    start = -(-size // 512) * 512 + distance
    expected = memory.copy()
    expected[start : start + size] = memory[:size]
    js.copyto(memory[start : start + size], memory[:size])
    assert np.array_equal(memory, expected)


def test_unaligned_arrays():
    check_copy(random_bits(8 * 90 * 70 + 1, "u1")[1:].view("f8").reshape(90, 70).T)


@pytest.mark.parametrize("dtype", ["u1", "u4", "u8", "S3"])
@given(data=st.data())
def test_random_sources_and_destinations(dtype, always_planned, data):
    extent = st.sampled_from([1, 2, 3, 4, 16, 33, 67, 130])
    shape = data.draw(
        st.lists(extent, min_size=1, max_size=4).filter(lambda s: np.prod(s) < 30_000)
    )
    source, source_view = data.draw(strided(shape, dtype, random_bits))
    target, target_view = data.draw(strided(shape, dtype, lambda s, d: np.full(s, GUARD, d)))
    expected = target.copy()
    target_view(expected)[...] = source_view(source)
    with forced_tasks(data.draw(st.sampled_from([1, 3]))):
        js.copyto(target_view(target), source_view(source))
    assert_same_bits(target, expected)


@pytest.mark.parametrize("make_view", [np.transpose, np.flip, lambda a: a[3], np.rot90])
def test_a_source_that_overlaps_the_destination(make_view):
    array = random_bits((300, 300), "u8")
    expected = np.broadcast_to(make_view(array), array.shape).copy()
    js.copyto(array, make_view(array))
    assert_same(array, expected)


def test_a_destination_that_overlaps_itself_is_written_as_numpy_would(tasks):
    ours, theirs, source = js.zeros(5000), np.zeros(5000), np.arange(4991 * 10.0).reshape(-1, 10)
    ours.unfold(0, 10, 1).copy_(source)
    np.lib.stride_tricks.sliding_window_view(theirs, 10, writeable=True)[...] = source
    assert_same(ours, theirs)


def test_ascontiguousarray():
    array = np.arange(20_000.0).reshape(100, 200)
    assert js.ascontiguousarray(array) is array
    for data, dtype in ((array.T, None), (array.T, "f4"), (3, None), ([[1], [2]], "u1")):
        result = js.ascontiguousarray(data, dtype)
        assert result.flags.c_contiguous
        assert_same(result, np.ascontiguousarray(data, dtype))
    out = js.empty(200, 100, dtype="f4")
    assert js.ascontiguousarray(array.T, out=out) is out
    assert_same(out, array.T.astype("f4"))
    with pytest.raises(ValueError, match="out has shape"):
        js.ascontiguousarray(array, out=out)
    with pytest.raises(TypeError, match="cannot hold"):
        js.ascontiguousarray(array, out=np.empty(array.shape, int))


def test_copyto_casts_and_broadcasts_as_numpy():
    out = np.zeros((2, 3), "u1")
    js.copyto(out, 7)
    js.copyto(out[0], [1.5, 2.5, 3.5], casting="unsafe")
    for source, error in ((1.5, TypeError), (np.ones(3), TypeError), (300, OverflowError)):
        with pytest.raises(error):
            js.copyto(out, source)
    with pytest.raises(ValueError, match="broadcast"):
        js.copyto(out, np.ones((2, 2, 3), "u1"))
    with pytest.raises(ValueError, match="casting"):
        js.copyto(out, out, casting="any")
    with pytest.raises(TypeError, match="dst"):
        js.copyto([0], 1)
    assert out.tolist() == [[1, 2, 3], [7, 7, 7]]
