"""Reductions of any layout, against NumPy and PyTorch."""

import tracemalloc

import ml_dtypes
import numpy as np
import pytest

import jitstride as js
from support import VALUE_DTYPES, assert_same, generators, noise, random_shape, random_view

M = js.arange(4.0).view(2, 2)
RARER = [
    pytest.param(d, marks=pytest.mark.slow)
    for d in (*VALUE_DTYPES, ">f8", ">i2", "g")
    if d not in ("f4", "f8")
]


def random_case(rng, dtype, **options):
    shape = random_shape(rng, rng.choice([50, 12_000, 12_000, 70_000, 300_000]))
    x = random_view(rng, shape, dtype, **options)
    if rng.random() < 0.1:
        x = np.broadcast_to(x.take([0], rng.integers(x.ndim)), shape)
    dims = tuple(rng.permutation(x.ndim)[: rng.integers(1, x.ndim + 1)].tolist())
    return x, js.from_numpy(x), dims


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("dtype", ["f4", "f8", *RARER])
def test_every_reduction_of_random_views(dtype):
    for rng in generators(50):
        x, t, dims = random_case(rng, dtype)
        keep, wide = bool(rng.integers(2)), x.astype(np.promote_types(x.dtype, "f8"))
        for name in "sum", "amax", "amin", "any", "all", "mean", "var", "std":
            options = {"ddof": 1} if name in ("var", "std") else {}
            expected = getattr(np, name)(x, dims, keepdims=keep, **options)
            result = getattr(t, name)(dims, keepdim=keep)
            assert type(result) is js.Tensor and result.is_contiguous()
            if name in ("mean", "var", "std") or (name, dtype) == ("sum", "f2"):
                exact = getattr(np, name)(wide, dims, keepdims=keep, **options)
                error = max(1e-10, 2 * np.finfo(expected.dtype).eps)
                np.testing.assert_allclose(
                    result, exact.astype(expected.dtype), error, 1e-13, strict=True
                )
            else:
                assert_same(result, expected)
        for name in "max", "min":
            assert_same(getattr(t, "arg" + name)(), getattr(x, "arg" + name)())
            values, indices = getattr(t, name)(dims[0], keep)
            assert values.tolist() == getattr(x, name)(dims[0], keepdims=keep).tolist()
            assert_same(indices, getattr(x, "arg" + name)(dims[0], keepdims=keep))
            assert_same(getattr(t, "arg" + name)(dims[0], keep), indices)


@pytest.mark.filterwarnings("ignore")
def test_nan_and_infinity_act_as_in_pytorch():
    torch = pytest.importorskip("torch")

    def spoiled(shape, dtype, seed):
        x = noise(shape, dtype, seed)
        x.flat[np.random.default_rng(seed).integers(0, x.size, 9)] = [np.nan, np.inf, -np.inf] * 3
        return x

    for rng in generators(40):
        x, ours, dims = random_case(rng, "f8", fill=spoiled, steps=(1, 2))
        theirs = torch.from_numpy(x)
        for name in (
            "sum",
            "mean",
            "amax",
            "amin",
            "var",
            "any",
            "argmax",
            "argmin",
            "max",
            "softmax",
        ):
            dim = dims[0] if name in ("argmax", "argmin", "max", "softmax") else dims
            results = [getattr(t, name)(dim) for t in (ours, theirs)]
            for a, b in zip(*results, strict=True) if name == "max" else [results]:
                np.testing.assert_allclose(
                    a.numpy(), b.numpy(), 1e-9, 1e-11, strict=True, err_msg=name
                )


@pytest.mark.parametrize("shape", [(), (1,), (0,), (0, 3), (3, 0), (2, 1, 3)])
@pytest.mark.filterwarnings("ignore")
def test_edge_shapes_and_bad_dimensions_act_as_in_pytorch(shape):
    torch = pytest.importorskip("torch")
    x = np.asarray(noise(shape))
    names = "sum mean var std amax amin max min argmax argmin any all softmax"
    for name in names.split():
        for dim in (), (0,), (-1,), (1,), (3,), ((0, -1),), ((),):
            try:
                expected = getattr(torch.from_numpy(x), name)(*dim)
            except (IndexError, RuntimeError, TypeError) as error:
                with pytest.raises(
                    type(error) if x.size else (IndexError, RuntimeError, TypeError)
                ):
                    getattr(js.from_numpy(x), name)(*dim)
                continue
            result = getattr(js.from_numpy(x), name)(*dim)
            for a, b in (
                zip(result, expected, strict=True)
                if isinstance(expected, tuple)
                else [(result, expected)]
            ):
                np.testing.assert_allclose(
                    a.numpy(), b.numpy(), strict=True, err_msg=f"{name}{dim}"
                )


def test_keywords_choose_the_meaning():
    assert (M.var().item(), np.var(M), M.var(False).item()) == (pytest.approx(5 / 3), 1.25, 1.25)
    assert (
        M.var(axis=0).tolist()
        == M.var(0, ddof=0).tolist()
        == M.var(0, correction=0).tolist()
        == [1, 1]
    )
    assert M.std(0, keepdims=True).tolist() == [[1, 1]] and M.var(0).tolist() == [2, 2]
    assert [part.tolist() for part in M.max(1)] == [[1, 3], [1, 1]]
    assert M.min(dim=0).indices.tolist() == [0, 0] and M.max(axis=1).tolist() == [1, 3]
    assert M.max(M.T).tolist() == [[0, 2], [2, 3]] and M.max().item() == 3
    assert M.sum(axis=()).tolist() == M.tolist() and M.sum(()).item() == 6
    assert M.sum(dim=0, keepdims=True).tolist() == [[2, 4]] and M.argmax(axis=0).tolist() == [1, 1]
    assert M.sum(axis=0, dtype="f4").dtype == js.float32 and M.max(initial=9).item() == 9
    assert M.sum(0, where=M > 1).tolist() == [2, 3] and M.var(dtype="f4").item() == 1.25
    assert M.sum(1, out=(out := js.zeros(2))) is out and out.tolist() == [1, 5]
    for call in (
        lambda: M.max(dim=1, keepdims=True),
        lambda: M.var(axis=0, keepdim=True),
        lambda: M.sum(dim=0, axis=1),
        lambda: M.sum(0, np.float32),
        lambda: M.var(0, True, correction=2),
        lambda: M.long().softmax(0),
    ):
        with pytest.raises(TypeError):
            call()


def test_an_empty_dimension_is_named():
    assert js.zeros(0, 3).sum(0).tolist() == [0, 0, 0]
    with pytest.raises(ValueError, match=r"dimension 0 of shape \(0, 3\) is empty"):
        js.zeros(0, 3).amax(0)


@pytest.mark.parametrize("shape", [(3_000_000, 2), (2, 3_000_000)])
def test_long_float32_sums_do_not_drift(shape):
    t, dim = js.full(shape, 0.1, "f4"), int(np.argmax(shape))
    assert_same(t.sum(dim), np.full(2, 3e6 * float(np.float32(0.1)), "f4"))
    assert_same(t.mean(dim), np.full(2, 0.1, "f4"))


@pytest.mark.parametrize("shape", [(50, 4), (5000, 40), (40, 5000), (400_000, 3)])
def test_a_variance_is_right_at_any_offset(shape):
    x = np.round(noise(shape) * 1024) / 1024
    for dim in 0, 1, None:
        np.testing.assert_allclose(js.from_numpy(x + 2.0**40).var(dim), x.var(dim, ddof=1), 1e-11)
        assert not js.full(shape, 1e9 + 0.1).var(dim).any()


def test_windows_are_reduced_without_a_temporary():
    image = noise((1000, 1000), "f4")
    windows = js.from_numpy(image).unfold(0, 20, 10).unfold(1, 20, 10)
    for call in (
        windows.var,
        windows.argmax,
        lambda: windows.amax((2, 3)),
        lambda: js.linalg.norm(windows),
        lambda: js.linalg.dot(windows, windows),
    ):
        call()
        tracemalloc.start()
        call()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < image.nbytes / 10
    assert_same(windows.amax((2, 3)), windows.numpy().max((2, 3)))


@pytest.mark.parametrize(
    "dtypes",
    [
        "f8 f8",
        "c16 c16",
        *(
            pytest.param(d, marks=pytest.mark.slow)
            for d in ("f4 f8", "c8 f4", "f8 c16", "i4 i2", "? ?", "f2 f2")
        ),
    ],
)
def test_dot_and_norm_of_any_layouts(dtypes):
    for rng in generators(15):
        shape = random_shape(rng, 12_000)
        x, y = (random_view(rng, shape, dtype) for dtype in dtypes.split())
        assert_same(js.linalg.dot(x, y), np.vdot(x, y))
        norm = js.linalg.norm(x)
        assert norm == pytest.approx(
            np.linalg.norm(x.astype(complex).ravel()), 4 * float(np.finfo(norm.dtype).eps)
        )


@pytest.mark.parametrize("scale", [1e200, 1e-200])
def test_a_strided_norm_stays_in_range(scale):
    assert js.linalg.norm(np.full((200, 400), scale)[:, ::2]) / scale == pytest.approx(200)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("count", [4096, 16384])
def test_narrow_floats_are_summed_in_a_wider_dtype(dtype, count):
    t = js.tensor(np.arange(count) % 2, dtype)
    results = (
        t.sum(),
        t.mean(),
        t.var(correction=0),
        js.einsum("i,i", t, t),
        (0 * t).to(dtype).softmax(0)[0],
    )
    for result, expected in zip(results, (count / 2, 0.5, 0.25, count / 2, 1 / count), strict=True):
        assert (result.dtype, float(result)) == (dtype, expected)
    assert js.einsum("ij,ij->j", t.view(-1, 2), t.view(-1, 2)).tolist() == [0, count / 2]
