"""Casts give NumPy's bits and NumPy's warnings, in any layout."""

import sys
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest

import jitstride as js
from jitstride._kernels.simd.casts import load_items, store_item
from jitstride._passes.casting import chain
from jitstride._runtime.jit import serial
from support import assert_same, assert_same_bits, guarded, random_bits, run_python

pytestmark = pytest.mark.usefixtures("always_planned")
DTYPES = [
    *map(
        np.dtype,
        ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"],
    )
]
HALVES = np.arange(1 << 16, dtype="u2").view("f2")


def around_midpoints(narrow, wide):
    """Return the points halfway between neighbouring narrow floats, and those beside them."""
    narrow = narrow[np.isfinite(narrow)]
    middles = (narrow.astype(wide) + np.nextafter(narrow, 0).astype(wide)) / 2
    return np.concatenate([middles, *(np.nextafter(middles, way) for way in (-np.inf, np.inf))])


@np.errstate(all="ignore")
def hard_values(dtype):
    if dtype.kind == "c":
        parts = hard_values(np.finfo(dtype).dtype)
        return (
            np.stack([np.r_[parts, 0, 0], np.r_[parts[::-1], 1, 0]], 1)
            .astype(parts.dtype)
            .view(dtype)[:, 0]
        )
    values = [random_bits(5000, dtype)]
    powers = np.array(
        [
            2**i + j * 2 ** max(i - k, 0) + m
            for i in range(2, 64)
            for k in (11, 24, 53)
            for j in (0, 1, 3)
            for m in (-1, 0, 1)
        ],
        "u8",
    )
    values += powers.astype(dtype), (-powers.view("i8")).astype(dtype)
    if dtype.kind == "f":
        values += HALVES.astype(dtype), np.array([65519.99, 65520, np.finfo(dtype).max], dtype)
        values += [
            around_midpoints(a, dtype)
            for a in (HALVES, random_bits(5000, "f4"))[: dtype.itemsize // 4]
        ]
    return np.concatenate(values)


@np.errstate(all="ignore")
def defined_values(source, target):
    """Leave out what NumPy leaves undefined: floats that no integer of the target equals."""
    values = hard_values(source)
    if source.kind in "fc" and target.kind in "iu":
        whole, limits = np.trunc(values.real.astype("f8")), np.iinfo(target)
        values = values[(whole >= limits.min) & (whole < float(limits.max + 1))]
    return values


@np.errstate(all="ignore")
def numpy_cast(values, dtype):
    with warnings.catch_warnings(action="ignore"):
        return values.astype(dtype)


@pytest.mark.parametrize("source", DTYPES, ids=str)
def test_every_pair_of_dtypes(source):
    """One compilation casts to all dtypes, with the loads and stores that every loop is made of."""
    records = np.dtype([(f"to {target}", target) for target in DTYPES])
    loads = ",".join(chain(source, target) for target in DTYPES)
    stores = "\n".join(
        f"        store_item((out + i * {records.itemsize} + {records.fields[name][1]},), 0, "
        f"items[{k}], {chain(records[name])!r})"
        for k, name in enumerate(records.names)
    )
    text = (
        "def cast(count, places, out):\n    for i in range(count):\n"
        f"        items = load_items(places, i, {loads!r})\n{stores}"
    )
    exec(text, scope := {"__name__": __name__, "load_items": load_items, "store_item": store_item})
    cast = serial(scope["cast"])
    for target, name in zip(DTYPES, records.names, strict=True):
        values = defined_values(source, target)
        out = np.empty(values.size, records)
        cast(values.size, (values.ctypes.data,) * (1 + len(DTYPES)), out.ctypes.data)
        if target != source or source.kind != "b":  # a copy keeps a boolean's whole byte
            assert_same_bits(out[name], numpy_cast(values, target))


@pytest.mark.parametrize(
    "pair",
    ["f2 f4", "f4 f2", "f8 >f2", ">f2 f8", "u1 f4", "f8 u8", ">c8 c16", ">f4 f4", "c16 ?", "? >i2"],
)
def test_vectorised_casts(pair, tasks):
    source, target = map(np.dtype, pair.split())
    values = defined_values(source.newbyteorder("="), target).astype(source)
    out, check_guards = guarded(values.shape, target)
    with np.errstate(all="ignore"):
        js.copyto(out, values, "unsafe")
    assert_same_bits(out, numpy_cast(values, target))
    check_guards()


def test_float64_is_rounded_to_float16_once():
    assert js.tensor([1 + 2**-11 + 2**-30] * 2).astype("f2").tolist() == [1 + 2**-10] * 2


def test_every_way_to_cast():
    pixels = random_bits((5, 53, 211, 3), "u1").transpose(0, 3, 1, 2)
    expected, t = pixels.astype("f4"), js.from_numpy(pixels)
    assigned = js.empty(pixels.shape, "f4")
    assigned[...] = pixels
    for result, is_ordered in (
        (js.ascontiguousarray(pixels, "f4"), lambda a: a.flags.c_contiguous),
        (js.asfortranarray(pixels, "f4"), lambda a: a.flags.f_contiguous),
        (js.tensor(pixels, "f4"), lambda a: a.stride() == t.stride()),
        (t.astype("f4"), lambda a: a.stride() == t.stride()),
        (t.to("f4", memory_format=js.contiguous_format), js.Tensor.is_contiguous),
        (js.empty(pixels.shape, "f4").copy_(t), js.Tensor.is_contiguous),
        (assigned, js.Tensor.is_contiguous),
    ):
        assert_same(result, expected)
        assert is_ordered(result)
    assert js.asfortranarray(fortran := np.ones((2, 3)).T) is fortran


@pytest.mark.parametrize(
    ("value", "pair", "category", "message"),
    [
        (1e300, "f8 f4", RuntimeWarning, "overflow encountered in cast"),
        (65520, "f4 f2", RuntimeWarning, "overflow encountered in cast"),
        (np.nan, "f8 u8", RuntimeWarning, "invalid value encountered in cast"),
        (1j, "c8 f4", np.exceptions.ComplexWarning, "imaginary"),
    ],
)
def test_casts_warn_as_numpys_do(value, pair, category, message, tasks):
    source, out = (np.ones(100_000, dtype) for dtype in pair.split())
    source[-5] = value
    with pytest.warns(category, match=message):
        js.copyto(out, source, "unsafe")
    if category is RuntimeWarning:
        out[...] = 7
        with np.errstate(all="raise"), pytest.raises(FloatingPointError):
            js.copyto(out, source, "unsafe")
        assert (out == 7).all()


def test_values_that_fit_raise_no_warning():
    for values, dtype in (([2.0**63, 1.5], "u8"), (np.float32([np.inf, np.nan, 65519]), "f2")):
        values = np.tile(values, 5000)
        assert_same_bits(js.ascontiguousarray(values, dtype), values.astype(dtype))


@pytest.mark.parametrize("dtype", ["f4", "g", ml_dtypes.bfloat16, "m8[s]"])
def test_no_whole_temporary(dtype):
    source = np.arange(1 << 20).reshape(1024, -1).T.astype("f8")
    js.copyto(out := np.empty(source.shape, dtype), source, "unsafe")
    tracemalloc.start()
    js.copyto(out[:512], source[:512], "unsafe")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1 << 20
    assert (out[::7] == source[::7].astype(dtype)).all()


def test_a_cast_that_fails_midway_writes_nothing():
    text, out = np.full(50_000, "1.5"), np.zeros(50_000)
    text[-1] = "x"
    with pytest.raises(ValueError, match="could not convert"):
        js.copyto(out, text, "unsafe")
    assert not out.any()


def test_a_cast_within_one_buffer(tasks):
    memory = np.arange(100_000.0)
    js.copyto(memory.view("f4")[:100_000], memory)
    assert_same(memory.view("f4")[:100_000], np.arange(100_000, dtype="f4"))


@pytest.mark.parametrize("dtype", ["f4", "M8[s]"])
def test_where(dtype, tasks):
    source = random_bits((211, 301), "u1").T
    for mask in (source > 99, source[0] > 99, False):
        ours, theirs = np.ones((2, *source.shape), dtype)
        js.copyto(ours, source, "unsafe", where=mask)
        np.copyto(theirs, source, "unsafe", where=mask)
        assert_same_bits(ours, theirs)
    for mask, error in ((source, TypeError), ([True, False], ValueError)):
        with pytest.raises(error, match="where"):
            js.copyto(ours, source, "unsafe", where=mask)


@pytest.mark.parametrize("view", [np.s_[:], np.s_[:, ::2], np.s_[::-1, :3], np.s_[:, 5]])
@pytest.mark.parametrize("dtype", ["f8", "u1"])
def test_disjoint_masks_from_two_threads(always_planned, view, dtype):
    target = np.zeros((4000, 80), dtype)[view]
    mask = np.random.default_rng(0).random(target.shape[::-1]).T < 0.5

    def count(chosen):
        for step in range(1, 30):
            js.copyto(target, np.array(step, dtype), where=chosen)
            assert (target[chosen] == step).all()

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(count, (mask, ~mask)))
    assert (target == 29).all()


@pytest.mark.skipif(sys.platform != "linux", reason="protects pages")
@pytest.mark.parametrize("step", [1, 3])
def test_a_mask_leaves_other_pages_clean(tmp_path, step):
    script = f"""
        import ctypes, mmap, numpy as np, jitstride as js
        memory = np.frombuffer(mmap.mmap(-1, 2**24), "f8")
        rest = ctypes.c_void_p(memory.ctypes.data + 2**16)
        assert not ctypes.CDLL(None).mprotect(rest, 2**24 - 2**16, mmap.PROT_READ)
        target = memory[::{step}]
        js.copyto(target, np.ones(target.size, "f4"), where=np.arange(target.size) < 100)
        print(int(memory.sum()))
    """
    assert run_python(script, tmp_path) == "100\n"


def test_only_chosen_items_warn(always_planned):
    source, target = np.array([1.0, np.nan, 3.0] * 50), np.zeros(150, "i4")
    js.copyto(target, source, "unsafe", where=source > 0)
    assert target.tolist() == [1, 0, 3] * 50
    with pytest.warns(RuntimeWarning, match="invalid value encountered in cast"):
        js.copyto(target, source, "unsafe", where=source != 1)
