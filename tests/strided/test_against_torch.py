"""Random chains of operations, applied to jitstride and PyTorch alike."""

import math

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

import jitstride as js
from support import assert_same

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

FORMATS = ["contiguous_format", "channels_last", "channels_last_3d"]
dims = st.sampled_from([0, 0, 1, 1, -1, -1, 2, -2, 3, 4, -5])
sizes = st.sampled_from([1, 1, 2, 2, 3, 4, 0, 6, -1])
small = st.integers(-3, 4)
bounds = st.none() | small
slices = st.builds(slice, bounds, bounds, st.sampled_from([None, 1, 2, 3]))


class Twins(RuleBasedStateMachine):
    @initialize(
        shape=st.lists(st.sampled_from([2, 3, 4, 1, 2, 6, 4, 0]), max_size=5), z=st.booleans()
    )
    def start(self, shape, z):
        values = np.arange(math.prod(shape)) * (1 - 2j if z else 1.0)
        self.ours, self.theirs = js.tensor(values).view(shape), torch.tensor(values).view(shape)

    def apply(self, operation, pick=0):
        try:
            theirs = operation(self.theirs, torch)
        except (RuntimeError, IndexError, ValueError, TypeError) as error:
            with pytest.raises(type(error)):
                operation(self.ours, js)
            return
        if not isinstance(theirs, tuple) and min(theirs.shape, default=0) < 0:
            return  # PyTorch lets a 0-d tensor expand to shape (-1, 0)
        ours = operation(self.ours, js)
        if not isinstance(theirs, tuple):
            ours, theirs = (ours,), (theirs,)
        for mine, other in zip(ours, theirs, strict=True):
            self.compare(mine, other)
        if ours and ours[pick % len(ours)].ndim < 8 and ours[pick % len(ours)].numel() < 20_000:
            self.ours, self.theirs = ours[pick % len(ours)], theirs[pick % len(ours)]

    def compare(self, ours, theirs):
        assert (ours.shape, ours.stride()) == (theirs.shape, theirs.stride())
        assert ours.storage_offset() == theirs.storage_offset()
        for name in FORMATS:
            expected = theirs.is_contiguous(memory_format=getattr(torch, name))
            assert ours.is_contiguous(getattr(js, name)) == expected
        assert_same(ours, theirs.numpy())
        assert js.shares_memory(ours, self.ours) == np.shares_memory(
            theirs.numpy(), self.theirs.numpy()
        )

    def call(self, name, *arguments, pick=0):
        self.apply(lambda t, _: getattr(t, name)(*arguments), pick)

    @rule(name=st.sampled_from(["view", "reshape"]), data=st.data())
    def regroup(self, name, data):
        factors = [f for n in self.ours.shape for f in {4: [2, 2], 6: [2, 3]}.get(n, [n])]
        if data.draw(st.booleans()):
            factors = data.draw(st.permutations(factors))
        shape = []
        for factor in factors:
            action = data.draw(st.sampled_from(["merge", "merge", "split", "split", "pad"]))
            if action == "merge" and shape:
                shape[-1] *= factor
            else:
                shape += [1, factor] if action == "pad" else [factor]
        if shape and data.draw(st.booleans()):
            shape[data.draw(st.integers(0, len(shape) - 1))] = -1
        self.call(name, shape)

    @rule(
        name=st.sampled_from(["view", "reshape", "expand", "broadcast_to"]),
        shape=st.lists(sizes, max_size=4),
    )
    def any_shape(self, name, shape):
        self.call(name, shape)

    @rule(leading=st.lists(sizes, max_size=2), size=sizes)
    def expand(self, leading, size):
        self.call("expand", leading + [size if n == 1 else -1 for n in self.ours.shape])

    @rule(data=st.data())
    def permute(self, data):
        self.call("permute", data.draw(st.permutations(range(self.ours.ndim)) | st.lists(dims)))

    @rule(name=st.sampled_from(["T", "mT", "H", "mH", "real", "imag"]))
    def attribute(self, name):
        if not (name.endswith("H") and self.theirs.is_complex()):  # ours copies, theirs is lazy
            self.apply(lambda t, _: getattr(t, name))

    @rule(name=st.sampled_from(["view_as_real", "view_as_complex", "zeros_like"]))
    def function(self, name):
        if name != "view_as_complex" or self.ours.dtype == "f8":
            self.apply(lambda t, lib: getattr(lib, name)(t))

    @rule(
        dtype=st.sampled_from([None, "complex128"]),
        name=st.sampled_from([*FORMATS, "preserve_format"]),
    )
    def to(self, dtype, name):
        dtype = getattr(torch, dtype) if dtype else self.theirs.dtype
        self.apply(lambda t, _: t.to(dtype, memory_format=getattr(torch, name), copy=True))

    @rule(axes=st.lists(dims, max_size=2))
    def flip(self, axes):
        self.apply(lambda t, _: t.flip(axes).contiguous().view(-1))

    @rule(name=st.sampled_from(["t", "squeeze", "flatten", "ravel", "clone", "contiguous"]))
    def no_arguments(self, name):
        self.call(name)

    @rule(name=st.sampled_from(["contiguous", "clone"]), memory_format=st.sampled_from(FORMATS))
    def in_format(self, name, memory_format):
        self.apply(lambda t, lib: getattr(t, name)(memory_format=getattr(lib, memory_format)))

    @rule(name=st.sampled_from(["squeeze", "unsqueeze", "unbind"]), dim=dims, pick=small)
    def one_dim(self, name, dim, pick):
        self.call(name, dim, pick=pick)

    @rule(
        name=st.sampled_from(
            ["transpose", "swapaxes", "swapdims", "movedim", "moveaxis", "flatten"]
        ),
        a=dims,
        b=dims,
    )
    def two_dims(self, name, a, b):
        self.call(name, a, b)

    @rule(a=st.tuples(dims, dims), b=st.tuples(dims, dims))
    def several_dims(self, a, b):
        self.call("movedim", a, b)
        self.call("squeeze", a)

    @rule(dim=dims, parts=st.sampled_from([(2, -1), (-1, 1), (1, -1, 2), (2, 2), (0, 3), ()]))
    def unflatten(self, dim, parts):
        self.call("unflatten", dim, parts)

    @rule(name=st.sampled_from(["narrow", "unfold"]), dim=dims, a=small | sizes, b=sizes)
    def window(self, name, dim, a, b):
        self.call(name, dim, a, b)

    @rule(dim=dims, index=small)
    def select(self, dim, index):
        self.call("select", dim, index)

    @rule(shift=small, a=dims, b=dims)
    def diagonal(self, shift, a, b):
        self.call("diagonal", shift, a, b)

    @rule(size=sizes, parts=st.lists(sizes, min_size=1, max_size=2), dim=dims, pick=small)
    def pieces(self, size, parts, dim, pick):
        self.call("chunk", size, dim, pick=pick)
        self.call("split", size, dim, pick=pick)
        self.call("split", parts, dim, pick=pick)
        self.call("tensor_split", size, dim, pick=pick)
        self.call("tensor_split", parts, dim, pick=pick)

    @rule(key=st.lists(slices | small | st.none(), max_size=4), ellipsis=st.none() | small)
    def index(self, key, ellipsis):
        if ellipsis is not None:
            key.insert(ellipsis, ...)
        self.apply(lambda t, _: t[tuple(key)])

    @rule(layout=st.lists(st.tuples(st.integers(0, 3), st.integers(0, 5)), max_size=3), at=bounds)
    def as_strided(self, layout, at):
        self.call("as_strided", [n for n, _ in layout], [s for _, s in layout], at)

    @rule(name=st.sampled_from(["int32", "int64", "complex128"]))
    def view_dtype(self, name):
        self.apply(lambda t, lib: t.view(getattr(np if lib is js else torch, name)))


TestTwins = Twins.TestCase
TestTwins.settings = settings(max_examples=4 * settings().max_examples, stateful_step_count=20)


@pytest.mark.parametrize(
    "call",
    [
        lambda t: t.view(size=(3, -1)),
        lambda t: t.view(dtype=torch.int32),
        lambda t: t.reshape(shape=(-1,)),
        lambda t: t.permute(dims=(2, 0, 1, 3)),
        lambda t: t.expand(size=(4, 2, 5, 3)),
        lambda t: t.squeeze(0, 2),
        lambda t: t.flip(1, 3),
        lambda t: t.flip(dims=(1,)),
        lambda t: t.to("cpu", torch.float16),
        lambda t: t.to(torch.ones(1, dtype=torch.bool)),
        lambda t: t.to(device=torch.device("cpu"), dtype=torch.int8),
        lambda t: t.contiguous(memory_format=torch.channels_last),
    ],
)
def test_keywords_dtypes_and_formats(call):
    theirs = torch.arange(6.0).view(1, 2, 1, 3)
    ours, theirs = call(js.tensor(theirs)), call(theirs)
    assert_same(ours, theirs.numpy())
    assert ours.stride() == theirs.stride()
    assert (ours.dim(), ours.nbytes, ours.element_size()) == (
        theirs.dim(),
        theirs.nbytes,
        theirs.element_size(),
    )


def test_its_dtypes_make_tensors():
    for make in (js.zeros, js.arange, js.tensor, lambda n, dtype: js.full(n, 1, dtype)):
        assert make(2, dtype=torch.float32).dtype == "f4"
    assert js.ones((2,), torch.bfloat16).dtype.name == "bfloat16"


def test_exchange_shares_memory():
    theirs = torch.arange(6.0).view(2, 3).T
    for ours in (js.from_dlpack(theirs), js.as_tensor(theirs), js.from_torch(theirs, copy=False)):
        assert (ours.data_ptr(), ours.stride()) == (theirs.data_ptr(), (1, 3))
        assert torch.from_dlpack(ours).data_ptr() == theirs.data_ptr()


def test_negative_strides_do_not_reach_torch():
    with pytest.raises(BufferError):
        torch.from_dlpack(js.arange(3)[::-1])


def test_lazy_conjugation_and_negation_are_honoured():
    z = torch.tensor([1 + 2j]).conj()
    assert js.tensor(z).tolist() == [1 - 2j] and js.tensor(z.imag).tolist() == [-2]
    with pytest.raises(BufferError):
        js.from_dlpack(z.imag)
    with pytest.raises(ValueError, match="cannot be written"):
        js.copyto(z, 0)
