"""Products with blocks of columns, in every format and at every kind of width."""

import numpy as np
import pytest

import jitstride as js
from format_builders import BUILDERS, suited_to
from jitstride import _gallery as cases
from jitstride._formats.model import Profile
from jitstride._formats.snapshot import Snapshot
from jitstride._runtime.threads import forced_tasks
from support import assert_same, assert_same_bits, guarded, noise, random_entries, small_numbers

# Ragged, with a hub and empty rows; and regular, with a last slice that is not full.
MATRICES = random_entries((9003, 9300), 60_000, order="hub").coo().to_csr()
MATRICES = MATRICES, cases.grid_operator(7, True, 3), cases.grid_operator(13, constant=True)
NAMES = [name for name in BUILDERS if name != "tiles"]  # tiles leave blocks to CSR


def check_blocks(name, width, dtype="f8", x_dtype="f8"):
    for matrix in MATRICES:
        values = small_numbers(matrix.nnz, dtype) if matrix.nnz > 20_000 else matrix.values
        csr = suited_to(name, matrix.with_values(values.astype(dtype)))
        built, theirs = BUILDERS[name](Profile(*csr._entries)), csr.to_scipy()
        x, old = (small_numbers((n, width), x_dtype, seed=n) for n in csr.shape[::-1])
        y, check_guards = guarded(old.size, x_dtype)
        y = y.reshape(old.shape)
        for alpha, beta in (1.0, 0.0), (2.0, -3.0):
            y[:] = old if beta else np.nan
            built.apply_block(x, y, alpha, beta)
            np.testing.assert_allclose(
                y, alpha * (theirs @ x) + beta * old, atol=1e-4 * (y.real.itemsize == 4) + 1e-11
            )
        check_guards()


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("width", [5, 8])
def test_every_format(name, width):
    check_blocks(name, width)


@pytest.mark.parametrize("width", [16, 32])
def test_a_result_too_large_for_the_cache_may_start_anywhere(width):
    A = cases.grid_operator(59, constant=True)
    x = small_numbers((A.shape[1], width), "f8")
    expected = A.to_scipy() @ x
    for matrix in A, A.optimize():
        for skipped in 0, 1, 2:
            memory, check_guards = guarded(x.size + skipped, "f8")
            y = memory[skipped:].reshape(x.shape)
            assert np.allclose(matrix.mm(x, out=y, alpha=2), 2 * expected)
            assert np.allclose(matrix.mm(x, out=y, beta=1), 3 * expected)
            check_guards()


@pytest.mark.parametrize("name", ["csr", "parts"])
@pytest.mark.parametrize("width", [33, 48, 65])
def test_several_panels(name, width):
    check_blocks(name, width)


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    "case", ["2 f8 f8", "3 f8 f8", "49 f8 f8", "9 f4 f8", "70 f4 f4", "3 c16 c16"]
)
def test_other_widths_and_dtypes(name, case):
    width, *dtypes = case.split()
    check_blocks(name, int(width), *dtypes)


@pytest.mark.parametrize("name", NAMES)
def test_infinities_meet_only_stored_entries_and_the_bits_do_not_depend_on_the_split(name):
    csr = suited_to(name, MATRICES[0].with_values(noise(MATRICES[0].nnz)))
    built, x = BUILDERS[name](Profile(*csr._entries)), noise((csr.shape[1], 8))
    for poison in (0.0, np.inf):
        x[::500, 2], results = poison, []
        for count in (1, 3, 64):
            with forced_tasks(count):
                built.apply_block(x, y := np.empty((csr.shape[0], 8)), 1.0, 0.0)
            results.append(y)
            assert_same_bits(y, results[0])
        np.testing.assert_allclose(y, csr.to_scipy() @ x, atol=1e-10)


def test_a_format_that_does_not_suit_blocks_gains_csr_at_the_first():
    csr, x = MATRICES[0], small_numbers((9300, 8))
    snapshot = Snapshot.of(BUILDERS["tiles"](Profile(*csr._entries)))
    before = snapshot.nbytes
    snapshot.apply_block(x, y := np.empty((9003, 8)), 1.0, 0.0)
    assert_same(y, csr.to_scipy() @ x)
    assert snapshot.nbytes > before + csr.values.nbytes


def test_through_the_public_operator():
    A = cases.grid_operator(30)
    op, theirs, x = A.optimize(), A.to_scipy(), noise((27_000, 8))
    before = op.nbytes
    for block in (x, np.asfortranarray(x), x[:, :4] + 1j * x[:, 4:]):
        np.testing.assert_allclose(op @ block, theirs @ block, atol=1e-12)
    assert op.nbytes == before
    np.testing.assert_allclose(op.T @ x, theirs.T @ x, atol=1e-12)
    expected = 2 * (theirs @ x) - x
    assert op.mm(x, out=x, alpha=2, beta=-1) is x
    np.testing.assert_allclose(x, expected, atol=1e-12)


@pytest.mark.parametrize("factor", [2, -0.5, 1j, np.float32(3), 0, np.inf])
@pytest.mark.parametrize("dtype", ["f8", "i8"])
def test_a_scalar_times_an_operator(factor, dtype):
    A = js.CSRTensor.from_dense(np.array([[1, 0, 2], [0, 0, 0], [-4, 8, 0]], dtype))
    x = np.array([1, 2, 3])
    with np.errstate(all="ignore"):
        pairs = [(factor * A.optimize(), A * factor), (-(A.optimize() * factor).t(), -A.T * factor)]
        for ours, plain in pairs + [((A.optimize() / factor).H, (A / factor).H)] * bool(
            factor == 2
        ):
            assert type(ours) is type(A.optimize()) and ours.dtype == plain.dtype
            assert_same(ours @ x, plain @ x)
            assert_same(ours.diagonal(), plain.diagonal())
            assert_same(ours.to_csr().toarray(), plain.toarray())


def test_scaling_shares_the_format_and_takes_only_numbers():
    op = cases.grid_operator(20).optimize()
    assert (2 * op)._operator._base is (op / 3 * 2j)._operator._base is op._operator
    with pytest.raises(TypeError, match="must be a number"):
        op * np.ones(8000)
    assert (js.CSRTensor.from_dense(np.int8([[100]])).optimize() * 2).diagonal() == -56
