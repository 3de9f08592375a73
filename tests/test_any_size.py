"""Size does not change meaning: warnings and `np.errstate` act on many items as they do on few."""

import warnings

import numpy as np
import pytest
import scipy.sparse as sp

import jitstride as js
from support import needs_precompiled, run_python

DENSE = [
    *("x.sum()", "x.sum(0)", "x.sum(1)", "x.mean()", "x.mean(0)", "x.sum(dtype='f4')"),
    *("x.var()", "x.var(0)", "x.std(1)", "x + x", "x.float()", "x.softmax(0)"),
    *("x @ x.T", "x @ x[0]", "x.reshape(-1, 4, 4) @ x.reshape(-1, 4, 4)"),
    *("js.einsum('ij,ij', x, x)", "js.einsum('ij->i', x)", "js.linalg.dot(x.T, x)"),
]
SPARSE = ["A * 1e10", "A / 0", "A * row", "A * row[:, None]", "A ** 2", "A + A", "A.sum(0)"]


def outcome(expression, value, side):
    """Return the kinds of warning, and whether `errstate` makes it raise."""
    items = np.full((side, side), value)
    names = {
        "js": js,
        "x": js.from_numpy(items),
        "A": js.CSRTensor.from_dense(items),
        "row": items[0],
    }
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        eval(expression, names)
    kinds = {str(warning.message).partition(" encountered")[0] for warning in caught}
    try:
        with np.errstate(over="raise", invalid="raise", divide="raise"):
            eval(expression, names)
    except FloatingPointError:
        return kinds, True
    return kinds, False


@pytest.mark.parametrize("expression", DENSE + SPARSE)
@pytest.mark.parametrize("value", [1.5, 1e308, np.float32(3e38), np.inf, np.nan])
def test_floating_point_errors(expression, value):
    assert outcome(expression, value, 640) == outcome(expression, value, 4)


@pytest.mark.parametrize("expression", ["x.sum()", DENSE[14], "x @ x", "A * 1e10"])
def test_overflow_is_reported(expression):
    assert outcome(expression, 1e308, 640) == ({"overflow"}, True)


@pytest.mark.parametrize("place", [0, -1])
def test_an_overflow_on_any_thread(place):
    items = np.ones((700, 700))
    items[place, -2:] = 1e308
    for call in (
        (lambda x: x.sum(1)),
        (lambda x: x @ x.T),
        (lambda x: js.CSRTensor.from_dense(x) * 2),
    ):
        with pytest.warns(RuntimeWarning, match="overflow"):
            call(js.from_numpy(items))


@pytest.mark.parametrize("size", [10, 20_000])
def test_variances_of_huge_numbers(size):
    steps = np.arange(size) % 7
    for offset, dtype in (17 * 10**17, "i8"), (-(2**63), "i8"), (2**64 - 7, "u8"):
        items = np.array(offset, dtype) + steps.astype(dtype)
        assert js.from_numpy(items).var().item() == pytest.approx(steps.var(ddof=1))
        table = np.column_stack([items, steps.astype(dtype)])
        np.testing.assert_allclose(js.from_numpy(table).var(axis=0), steps.var())
        np.testing.assert_allclose(js.CSRTensor.from_dense(table).var(0), steps.var())
    signs = js.from_numpy(np.column_stack([(-1.0) ** np.arange(size) * 1e160, steps * 1e-100]))
    with pytest.warns(RuntimeWarning, match="overflow"):
        assert signs.var(axis=0).tolist() == [np.inf, pytest.approx(steps.var() * 1e-200, 1e-9, 0)]
    assert signs[:, 0].std(axis=0).item() == pytest.approx(1e160)


def test_stale_registers_raise_no_flag_in_a_cast():
    with js.threads(1):
        for dtype in "u1", "i2", "i8":
            x = js.ones(300_001, dtype=dtype)
            x.half()
            np.exp(np.full(999, 50, "f4"))  # leaves large numbers in the vector registers
            assert (x.half() == 1).all()


def test_what_cannot_fit_is_refused_before_any_long_work():
    column = js.from_scipy(sp.csr_array(np.ones((10**6, 1))))
    with pytest.raises(MemoryError, match="1000000000000 entries or more"):
        column @ column.T
    with pytest.raises(MemoryError, match="a result of shape"):
        js.ones(1).expand(10**12).softmax(0)


@needs_precompiled
def test_large_results_while_python_shuts_down(tmp_path):
    script = """
        import os, numpy as np, jitstride as js

        class Late:
            def __del__(self, write=os.write, Error=RuntimeError, eye=js.sparse.eye_array):
                x, A = self.x, eye(2_000_000)
                write(1, b"%d %d " % ((x + 1).T.contiguous().sum().item(), (A + A).sum()))
                try:
                    x.to("u2").T.to("u4")
                except Error as error:
                    write(1, error.args[0].encode())

        late = Late()
        late.x = js.from_numpy(np.ones((2000, 2000)))
    """
    output = run_python(script, tmp_path, NUMBA_CACHE_DIR=tmp_path)
    assert output.startswith("8000000 4000000 the kernel") and "shuts down" in output
