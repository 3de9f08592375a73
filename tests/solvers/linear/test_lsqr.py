import numpy as np
import pytest
import scipy.sparse.linalg as sla

import jitstride as js
from jitstride._runtime.threads import forced_tasks
from jitstride.linalg import lsqr
from support import assert_same_bits, noise, random_entries


def test_a_zero_right_hand_side_and_a_zero_matrix():
    x, istop, steps, *norms, _ = lsqr([[1, 0], [0, 2], [0, 0]], np.zeros(3), x0=[1, 1])
    assert x.tolist() == [0, 0] and istop == steps == 0 and not any(norms)
    assert lsqr(np.zeros((3, 2)), [1, 2, 2])[1:4] == (0, 0, 3)


@pytest.mark.parametrize("shape", [(90, 40), (40, 90), (1, 1)])
@pytest.mark.parametrize("dtype", ["f8", "c16"])
@pytest.mark.parametrize("damp", [0, 0.7])
def test_against_dense_solutions_and_scipy(shape, dtype, damp):
    dense, b, x0 = noise(shape, dtype), noise(shape[0], dtype, seed=1), noise(shape[1], seed=2)
    stacked = np.vstack([dense, damp * np.eye(shape[1])]), np.r_[b - dense @ x0, 0 * x0]
    found = lsqr(js.CSRTensor.from_dense(dense), b, damp, 1e-12, 1e-12, x0=x0)
    np.testing.assert_allclose(found[0], x0 + np.linalg.lstsq(*stacked)[0], atol=1e-9)
    assert found[1] in (1, 2) and found[3] == pytest.approx(
        np.linalg.norm(b - dense @ found[0]), abs=1e-13
    )
    if shape != (1, 1):
        ours, theirs = (f(dense, b, damp, iter_lim=9) for f in (lsqr, sla.lsqr))
        for i in set(range(10)) - ({3} if damp else set()):  # SciPy's r1norm is then a rough guess
            np.testing.assert_allclose(ours[i], theirs[i], rtol=1e-7)


def test_a_long_run_tunes_and_keeps_its_bits():
    A, results = random_entries((30_000, 20_000), 200_000).coo().to_csr(), []
    for count in (1, 5):
        with forced_tasks(count):
            results.append(lsqr(A, b := noise(30_000), 0.5, 1e-10, 1e-10))
    x, istop, steps = results[0][:3]
    assert istop == 2 and steps > 50 and abs(A.T @ (b - A @ x) - 0.25 * x).max() < 1e-5
    assert_same_bits(x, results[1][0])


@pytest.mark.parametrize("scales", [(1e-200, 1), (1e200, 1e200), (1, 1e-250)])
def test_any_scale(scales):
    dense, b = noise((30, 10)), noise(30, seed=1)
    x = lsqr(js.CSRTensor.from_dense(dense * scales[0]), b * scales[1], atol=1e-12)[0]
    np.testing.assert_allclose(x * (scales[0] / scales[1]), np.linalg.lstsq(dense, b)[0], atol=1e-9)


def test_it_prints_only_if_asked_and_refuses_variances(capsys):
    for show in False, True:
        np.testing.assert_allclose(lsqr([[1, 0], [0, 2]], [1, 4], show=show)[0], [1, 2])
        assert bool(capsys.readouterr().out) == show
    with pytest.raises(ValueError, match="calc_var"):
        lsqr([[1, 0], [0, 2]], [1, 4], calc_var=True)


def test_the_reason_to_stop_is_true():
    dense, b = noise((30, 10)), noise(30, seed=1)
    assert lsqr(dense, b, iter_lim=2)[1:3] == (7, 2)
    assert lsqr(dense, b, atol=0, btol=0, iter_lim=99)[1] == 5
    assert lsqr(dense * 10.0 ** -np.arange(10), b, atol=0, conlim=100)[1] == 3
    single = lsqr(dense.astype("f4"), b.astype("f4"), atol=1e-12)
    assert single[0].dtype == "f4" and single[1] == 5
    for words, arguments in ("b has shape", (dense, b[:5])), ("b holds", (dense, b * np.nan)):
        with pytest.raises(ValueError, match=words):
            lsqr(*arguments)
    with pytest.raises(ValueError, match="A holds NaN"):
        lsqr(dense * np.nan, b)
