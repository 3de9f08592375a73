"""Where Numba's own rules would give a user's function the wrong numbers."""

import types

import numba
import numpy as np
import pytest

import jitstride as js
from jitstride._runtime.threads import forced_tasks
from support import assert_same

TABLE = np.arange(256, dtype="u1")


@numba.njit
def difference(a, b):
    return a - b


@pytest.mark.parametrize(
    "f",
    [
        lambda a, b: a - b,
        lambda a, b: int(a) - int(b),
        lambda a, b: TABLE[a] - TABLE[b],
        lambda a, b: -TABLE[b] + a,
        lambda a, b: difference(a, b),
        difference,
    ],
)
def test_unsigned_items_subtract_as_numbers(f):
    assert_same(js.elementwise(f, np.uint8([10, 30]), np.uint8([30, 10])), [-20, 20])


def test_a_function_of_bytes_keeps_single_precision_without_wrapping():
    f = lambda v: np.sqrt(np.square(v))  # noqa: E731
    assert_same(js.elementwise(f, np.uint8([255, 200])), np.float32([255, 200]))


def test_unsigned_results_go_back_where_they_came_from():
    v, out = np.uint8([255, 9]), np.empty(2, "u1")
    assert_same(js.elementwise(lambda v: v // 2, v, out=out), v // 2)
    assert_same(js.elementwise(lambda a, b: max(a, b), v, v[::-1]), np.uint8([255, 255]))
    assert_same(js.elementwise(np.subtract, v, v[::-1]), v - v[::-1])
    with pytest.raises(TypeError, match="cannot hold"):
        js.elementwise(lambda v: v / 2, v, out=out)


@pytest.mark.parametrize(
    ("f", "dtype"),
    [
        (lambda v, s: (v - s) * s, "f4"),
        (lambda v, s: -v * s, "f4"),
        (lambda v, s: v / s + v * v, "f4"),
        (lambda v, s: np.square(v) * s, "f4"),
        (lambda v, s: v * s, "c8"),
    ],
)
@pytest.mark.sweep
def test_bytes_beside_single_precision(f, dtype):
    v, s = np.uint8([255, 200, 0]), np.full(3, 0.5, dtype)
    assert js.elementwise(f, v, s).tolist() == f(v.astype(int), s).tolist()
    assert js.elementwise(lambda v, s: (v - s) * s, v, s).dtype == dtype


def test_uint64_keeps_its_top_bit():
    big, signed = np.uint64([2**63 + 5, 2**53]), np.int64([3, 2**53 + 1])
    mix = lambda h, byte: ((h * 31 + byte) ^ 5) // 2 % 1000  # noqa: E731
    assert_same(js.elementwise(mix, big, TABLE[7:9]), mix(big, TABLE[7:9]))
    assert_same(js.elementwise(lambda a, b: a < b, big, signed), [False, True])
    assert_same(js.elementwise(lambda a, b: a // b, big, signed), [(2**63 + 5) // 3, 0])


def test_complex_division_by_zero():
    def divide(a, b):
        a /= b
        return a

    top, bottom = np.array([1 + 1j, 0, -2, 3j]), np.array([0, 0, 0, 1 + 1j])
    with np.errstate(all="ignore"):
        assert_same(js.elementwise(divide, top, bottom), top / bottom)
        assert_same(js.elementwise(lambda a: 1 / a, bottom), 1 / bottom)


@pytest.mark.parametrize("key", [slice(None), slice(0, 20, 2)], ids=["large", "stepped"])
def test_equal_tables_are_not_one(key):
    def look_up(table):
        return js.elementwise(lambda i: table[i], [1]).tolist()

    first, second = np.zeros(250_000)[key], np.zeros(250_000)[key]
    assert look_up(first) == [0]
    first[1] = 7
    assert look_up(second) == [0] and look_up(first) == [7]


def test_settings_in_nested_modules_are_read_afresh():
    pkg = types.ModuleType("pkg")
    pkg.config, pkg.pkg = types.ModuleType("pkg.config"), pkg
    for pkg.config.SCALE in (2, 3):
        assert js.elementwise(lambda v: v * pkg.pkg.config.SCALE, [1]) == pkg.config.SCALE


def refuse(value):
    raise LookupError(f"no {value}")


def test_an_exception_in_object_mode_is_raised():
    def f(v):
        if v == 299_999:
            with numba.objmode():
                refuse(v)
        return v

    out = np.zeros(300_000, int)
    for options in ({}, {"out": out}):
        with forced_tasks(7), pytest.raises(LookupError, match="no 299999"):
            js.elementwise(f, np.arange(300_000), **options)
    assert not out.any()
