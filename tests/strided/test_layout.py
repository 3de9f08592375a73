"""The layout algebra, on literal tuples and with no buffers."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jitstride as js
from jitstride._runtime.loader import loaded_names
from jitstride._strided import layout, reshaping, views
from jitstride._strided.indexing import index_layout

CUBE = (2, 3, 4), (12, 4, 1), 5


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        (lambda: views.permute(CUBE, 2, 0, -2), ((4, 2, 3), (1, 12, 4), 5)),
        (lambda: views.transpose(CUBE, 0, -1), ((4, 3, 2), (1, 4, 12), 5)),
        (lambda: views.movedim(CUBE, 0, 2), ((3, 4, 2), (4, 1, 12), 5)),
        (lambda: views.unsqueeze(CUBE, 1), ((2, 1, 3, 4), (12, 12, 4, 1), 5)),
        (lambda: views.squeeze(((1, 3, 1), (7, 2, 9), 0), None), ((3,), (2,), 0)),
        (lambda: views.expand(((3, 1), (1, 1), 0), 2, -1, 4), ((2, 3, 4), (0, 1, 0), 0)),
        (lambda: views.narrow(CUBE, 1, -2, 2), ((2, 2, 4), (12, 4, 1), 9)),
        (lambda: views.select(CUBE, 0, -1), ((3, 4), (4, 1), 17)),
        (lambda: views.diagonal(CUBE, 2, 1, 2), ((2, 2), (12, 5), 7)),
        (lambda: views.unfold(CUBE, 2, 2, 2), ((2, 3, 2, 2), (12, 4, 2, 1), 5)),
        (lambda: views.chunk(((5,), (2,), 0), 2, 0), [((3,), (2,), 0), ((2,), (2,), 6)]),
        (lambda: index_layout(CUBE, np.s_[1, ..., ::-2]), ((3, 2), (4, -2), 20)),
        (lambda: index_layout(CUBE, [0]), None),
        (lambda: reshaping.with_itemsize(CUBE, 4, 2), ((2, 3, 8), (24, 8, 1), 10)),
        (lambda: layout.format_strides((2, 3, 4, 5), js.channels_last), (60, 1, 15, 3)),
        (lambda: layout.preserved_strides((3, 2), (-2, 12)), (1, 3)),
        (lambda: js.infer_view_strides((4, 3), (1, 4), (2, 2, 3)), (2, 1, 4)),
        (lambda: js.infer_view_strides((4, 3), (1, 4), (12,)), None),
        (lambda: js.infer_view_strides((3, 4), (-4, -1), (-1,)), (-1,)),
        (lambda: js.infer_view_strides((), (), (1, 1)), (1, 1)),
    ],
)
def test_literal_layouts(result, expected):
    assert result() == expected


def positions(shape, strides):
    return [int(np.dot(index, strides)) for index in itertools.product(*map(range, shape))]


@given(st.data())
def test_a_view_is_found_exactly_when_some_strides_give_the_same_positions(data):
    shape = data.draw(st.lists(st.integers(1, 4), min_size=1, max_size=4))
    strides = [data.draw(st.sampled_from([-8, -2, -1, 0, 1, 2, 3, 4, 8])) for _ in shape]
    extents = data.draw(st.permutations(shape))
    cut = data.draw(st.integers(0, len(shape)))
    new_shape = (int(np.prod(extents[:cut])), *extents[cut:])
    wanted = positions(shape, strides)
    steps = layout.contiguous_strides(new_shape)
    only_candidate = [wanted[s] if n > 1 else 0 for n, s in zip(new_shape, steps, strict=True)]
    found = js.infer_view_strides(shape, strides, new_shape)
    assert (found is not None) == (positions(new_shape, only_candidate) == wanted)
    assert found is None or positions(new_shape, found) == wanted


def test_one_compilation_serves_every_rank():
    for rank in range(30):
        assert js.infer_view_strides((1,) * rank, (1,) * rank, (-1,)) == (1,)
    assert sum(name.startswith("infer_strides") for name in loaded_names()) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (((2, 3), (1,), (6,)), "differ in length"),
        (((-2,), (1,), (2,)), "negative"),
        (((2**40, 2**40), (1, 1), (1,)), "overflows"),
        (((4,), (2**62,), (2, 2)), "overflows"),
        (((4,), (1,), (5,)), "element count"),
        (((4,), (1,), (2**70,)), "element count"),
        (((4,), (1,), (-1, -1)), "only one"),
        (((1,), (1,), (1,) * 300), "64 dimensions"),
    ],
)
def test_impossible_layouts_are_refused(arguments, message):
    with pytest.raises(RuntimeError, match=message):
        js.infer_view_strides(*arguments)


@pytest.mark.parametrize("shape", [(2, 1, 3), (1, 2, 3), (2, 1, 1, 3)])
def test_the_stride_of_an_extent_of_one_blocks_nothing(shape):
    strides = [{1: 99, 2: 3, 3: 1}[extent] for extent in shape]
    assert js.infer_view_strides(shape, strides, (6,)) == (1,)
