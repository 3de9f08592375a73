"""The function forms of views, splits by axis name, repeats and in-place views, against PyTorch."""

import numpy as np
import pytest

import jitstride as js
from support import assert_same

torch = pytest.importorskip("torch")

CUBE = np.arange(48.0).reshape(2, 4, 6)
SOURCES = [CUBE, CUBE.transpose(2, 0, 1), CUBE[1], CUBE[:, 1, ::2], CUBE[0, 0], CUBE[0, 0, 0, ...]]
SOURCES += [CUBE[:1, :, :1], CUBE[:, :0]]
VIEWS = [
    lambda xp, x: xp.adjoint(x) if x.ndim else x,
    lambda xp, x: xp.atleast_1d(x),
    lambda xp, x: xp.atleast_2d(x),
    lambda xp, x: xp.atleast_3d(x),
    lambda xp, x: xp.atleast_2d(x, x[None]),
    lambda xp, x: xp.atleast_3d([x, x[None]]),
    lambda xp, x: xp.broadcast_tensors(x, x[..., None]),
    lambda xp, x: xp.broadcast_to(x, (3, *x.shape)),
    lambda xp, x: xp.chunk(x, 3, -1),
    lambda xp, x: xp.diagonal(x, 1),
    lambda xp, x: xp.dsplit(x, 2),
    lambda xp, x: xp.dsplit(x, [1, 3]),
    lambda xp, x: xp.hsplit(x, 2),
    lambda xp, x: xp.hsplit(x, 5),
    lambda xp, x: xp.hsplit(x, [1, 9]),
    lambda xp, x: xp.vsplit(x, 2),
    lambda xp, x: xp.vsplit(x, 0),
    lambda xp, x: xp.flatten(x),
    lambda xp, x: xp.movedim(x, 0, -1),
    lambda xp, x: xp.narrow(x, 0, 1, 1),
    lambda xp, x: xp.permute(x, dims=tuple(range(x.ndim))[::-1]),
    lambda xp, x: xp.reshape(x, shape=(-1, 2)),
    lambda xp, x: xp.select(x, -1, 0),
    lambda xp, x: xp.split(x, 3, dim=-1),
    lambda xp, x: xp.squeeze(x),
    lambda xp, x: xp.swapaxes(x, 0, -1),
    lambda xp, x: xp.t(x),
    lambda xp, x: xp.tensor_split(x, 4),
    lambda xp, x: xp.transpose(input=x, dim0=0, dim1=-1),
    lambda xp, x: xp.unbind(x, -1),
    lambda xp, x: xp.unsqueeze(x, -1),
    lambda xp, x: x.repeat(2, 1, 3),
    lambda xp, x: x.repeat((1, 2, 0, 2)),
    lambda xp, x: x.repeat([2]),
    lambda xp, x: xp.tile(x, (3,)),
    lambda xp, x: x.tile((2, 1, 1, 2)),
    lambda xp, x: x.t_(),
    lambda xp, x: x.transpose_(0, -1),
    lambda xp, x: x.swapaxes_(1, 0),
    lambda xp, x: x.squeeze_(),
    lambda xp, x: x.squeeze_(0),
    lambda xp, x: x.unsqueeze_(1),
]


def described(result):
    if isinstance(result, tuple):
        return [*map(described, result)]
    axes = zip(result.shape, result.stride(), strict=True)
    strides = [stride for extent, stride in axes if extent > 1 and result.numel()]
    return tuple(result.shape), strides, result.tolist()


@pytest.mark.parametrize("view", VIEWS)
def test_views_and_errors_are_pytorchs(view):
    for source in SOURCES:
        try:
            expected = view(torch, torch.from_numpy(source))
        except (IndexError, RuntimeError) as error:
            with pytest.raises(type(error)):
                view(js, js.from_numpy(source))
        else:
            assert described(view(js, js.from_numpy(source))) == described(expected)


def test_a_view_in_place_changes_what_is_computed_but_no_other_view():
    x = js.tensor(square := np.arange(90_000.0).reshape(300, 300))
    other = x[:]
    assert_same(x.sum(0), square.sum(0))
    assert x.t_() is x
    assert_same(x.sum(0), square.sum(1))
    assert_same(x - other, square.T - square)


def test_large_repeats():
    source = np.arange(60_000).reshape(200, 300).T
    assert_same(js.from_numpy(source).repeat(2, 3, 2), np.tile(source, (2, 3, 2)))


def test_mindspores_spellings():
    x = js.tensor(CUBE)
    assert_same(x.transpose(2, 0, 1), CUBE.transpose(2, 0, 1))
    assert_same(x.transpose((2, 0, 1)), CUBE.transpose(2, 0, 1))
    for matrix, kind in ((x[0].to_csr(), js.CSRTensor), (x[0].to_coo(), js.COOTensor)):
        assert type(matrix) is kind and matrix.nnz == 23
        assert_same(matrix.toarray(), CUBE[0])
