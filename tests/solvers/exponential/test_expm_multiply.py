import numpy as np
import pytest
import scipy.fft
import scipy.linalg
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.linalg import aslinearoperator

import jitstride as js
from jitstride._runtime.threads import forced_tasks
from jitstride.linalg import expm_multiply
from spectra import box, line, path, path_values
from support import assert_same_bits, noise, shuffled

J = js.CSRTensor.from_dense([[0, 1], [-1, 0]])


def assert_close(found, expected, rtol=1e-12):
    assert found.shape == expected.shape
    assert (
        np.linalg.norm(found - expected, axis=0) <= rtol * np.linalg.norm(expected, axis=0)
    ).all()


@pytest.mark.parametrize("ends", [(60, 61, 2), (0, -60, 7), (5, -5, 4), (3, 3, 1), (0, 1, 0)])
def test_rotations_at_any_times(ends):
    t, found = np.linspace(*ends), expm_multiply(J, [1, 0], *ends)
    np.testing.assert_allclose(
        found, np.transpose([np.cos(t), -np.sin(t)]), atol=1e-12, strict=True
    )


@pytest.mark.parametrize(("endpoint", "t"), [(True, [0, 3, 6]), (False, [0, 2, 4])])
def test_the_last_time_may_be_left_out(endpoint, t):
    found = expm_multiply(J, [1, 0], start=0, stop=6, num=3, endpoint=endpoint)
    np.testing.assert_allclose(found, np.transpose([np.cos(t), -np.sin(t)]), atol=1e-12)


def test_a_stiff_chain_and_times_that_run_backwards():
    rates = [[-1000, 2000], [1000, -2000]]
    np.testing.assert_allclose(expm_multiply(rates, [1, 0]), [2 / 3, 1 / 3], rtol=1e-12)
    found = expm_multiply(rates, [1, 0], start=1, stop=0, num=2)
    np.testing.assert_allclose(found, [[2 / 3, 1 / 3], [1, 0]], rtol=1e-12)


@given(
    n=st.sampled_from([1, 3, 40]),
    kind=st.sampled_from(
        ["general", "symmetric", "skew", "nilpotent", "complex", "shifted", "zero"]
    ),
    t=st.sampled_from([1e-9, 0.3, -8, 25j, 2 - 3j]),
    columns=st.sampled_from([(), (), (1,), (3,)]),
    seed=st.integers(0, 999),
)
def test_any_small_matrix(n, kind, t, columns, seed):
    a, B = np.random.default_rng(seed).standard_normal((n, n)) / n**0.5, noise((n, *columns))
    dense = {
        "general": a,
        "symmetric": a + a.T,
        "skew": a - a.T,
        "nilpotent": np.triu(a, 1),
        "complex": (a + a.T) * np.exp(1j * seed),
        "shifted": a / 100 + 5 * np.eye(n),
        "zero": 0 * a,
    }[kind]
    found = expm_multiply(js.CSRTensor.from_dense(dense), B, t=t)
    assert found.dtype == np.result_type(dense, t)
    assert_close(found, scipy.linalg.expm(t * dense) @ B, 1e-11)


@pytest.mark.parametrize("t", [-3, -2e4, 300j])
def test_a_long_path_against_its_cosine_transform(t):
    v = noise(30_000)
    expected = scipy.fft.idct(np.exp(t * path_values(30_000)) * scipy.fft.dct(v))
    assert_close(expm_multiply(js.from_scipy(path(30_000)), v, t=t), expected, 2e-11)


def test_transport_which_is_far_from_normal():
    A = js.sparse.diags_array([30.0, -31, 1], offsets=[-1, 0, 1], shape=(300, 300))
    v = np.exp(-((np.arange(300) - 30.0) ** 2) / 50)
    for matrix in A, aslinearoperator(A.to_scipy()):
        assert_close(expm_multiply(matrix, v, t=6), scipy.linalg.expm(6 * A.toarray()) @ v)


def test_columns_keep_their_own_accuracy():
    d, B = -np.arange(60.0), np.eye(60)[:, [0, 59, 30, 5]] * [1, 1e250, 1e-200, 0]
    found = expm_multiply(js.sparse.diags_array(d), B, t=4)
    np.testing.assert_allclose(found, np.exp(4 * d)[:, None] * B, rtol=1e-11)
    assert not expm_multiply([[-1e6]], [1.0]).any()
    with pytest.raises(OverflowError, match="overflows float64"):
        expm_multiply([[1e6]], [1.0])


def test_float32_a_renumbered_mesh_and_the_same_bits_for_any_split():
    A, v, results = shuffled(box(45, 41, 40)[0]), noise(73_800), []
    for count in (1, 5):
        with forced_tasks(count):
            results.append(expm_multiply(A, v, t=-30j, start=0, stop=1, num=3))
    assert_same_bits(*results)
    assert_close(expm_multiply(A, results[0][2], t=15j), results[0][1])
    single = expm_multiply(A.astype("f4"), v.astype("f4"), t=-2.0)
    assert single.dtype == "f4"
    assert_close(single, expm_multiply(A, v, t=-2), 1e-5)


def test_bad_input():
    for words, arguments, options in (
        ("B has shape", (J, [1, 2, 3]), {}),
        ("square", (J[:1], [1, 2]), {}),
        ("B holds NaN", (J, [1, np.nan]), {}),
        ("A holds NaN", (J * np.nan, [1, 2]), {}),
        ("t must be finite", (J, [1, 2]), {"t": np.inf}),
        ("too many products", (J, [1, 2]), {"t": 1e300}),
        ("both start and stop", (J, [1, 2]), {"stop": 3}),
    ):
        with pytest.raises(ValueError, match=words):
            expm_multiply(*arguments, **options)


class Counting:
    """A matrix that counts its products."""

    def __init__(self, matrix):
        self.matrix, self.shape, self.dtype, self.products = matrix, matrix.shape, matrix.dtype, 0

    def matvec(self, x):
        self.products += 1
        return self.matrix @ x


@pytest.mark.parametrize("speed", [1e-8, 340, 3e8])
def test_a_wave_in_any_units(speed):
    stiffness, u = 101**2 * line(100), np.exp(-100 * np.linspace(-0.5, 0.5, 100) ** 2)
    A = sp.block_array([[None, sp.eye_array(100)], [-(speed**2) * stiffness, None]], format="csr")
    squares, modes = np.linalg.eigh(stiffness.toarray())
    omega, t = speed * np.sqrt(squares), 1.3 / speed
    for matrix in A, (counting := Counting(A)):
        found = expm_multiply(matrix, np.r_[u, 0 * u], t=t)
        assert_close(found[:100], modes @ (np.cos(omega * t) * (u @ modes)), 1e-10)
        assert_close(found[100:], modes @ (-omega * np.sin(omega * t) * (u @ modes)), 1e-10)
    assert counting.products < 2 * omega.max() * t


@pytest.mark.parametrize("t", [1e-320, 5e-324, 1e-310j])
def test_the_shortest_times(t):
    assert expm_multiply(J, [1, 2], t=t).tolist() == [1, 2]


@pytest.mark.parametrize("scale", [1e-307, 1e307])
def test_a_time_that_makes_up_for_the_scale(scale):
    assert_close(expm_multiply(J * scale, [1, 0], t=0.01 / scale), expm_multiply(J, [1, 0], t=0.01))


@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_the_products_of_a_decay_grow_with_the_root_of_the_time(dtype):
    v, t = np.random.default_rng(0).random(1500).astype(dtype), 4e5
    A = Counting(path(1500)) if dtype == "f8" else path(1500).astype(dtype)
    expected = scipy.fft.idct(np.exp(-t * path_values(1500)) * scipy.fft.dct(v.astype(float)))
    assert_close(found := expm_multiply(A, v, t=-t), expected, 1e-9 if dtype == "f8" else 1e-6)
    assert found.dtype == dtype and getattr(A, "products", 0) < 40 * t**0.5


@pytest.mark.parametrize("form", [sp.csc_array, js.CSRTensor.from_dense])
def test_a_sparse_block(form):
    B, expected = form(np.eye(5, 2)), scipy.linalg.expm(path(5).toarray())[:, :2]
    assert_close(expm_multiply(path(5), B).toarray(), expected)
    assert_close(expm_multiply(path(5), B, 0, 1, 3)[-1], expected)


def test_too_many_times_are_refused():
    with pytest.raises(ValueError, match="num is 100000000"):
        expm_multiply(J, [1, 0], 0, 1, 10**8)
