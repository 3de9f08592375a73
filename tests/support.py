"""Inputs and oracles that several test modules share."""

import importlib.util
import io
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from hypothesis import strategies as st

import jitstride as js

VALUE_DTYPES = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8", "c16"]
INDEX_DTYPES = ["i2", "i4", "i8"]
GUARD = 0xA5
# Makes a script print, at its end, how many kernels it had to compile.
COUNT_COMPILED = """
    import atexit, jitstride._runtime.loader
    atexit.register(lambda: print(len(jitstride._runtime.loader.compiled)))
"""
# Only this variable excuses a package without kernels: a build that failed must fail the tests.
IS_PRECOMPILED = os.environ.get("JITSTRIDE_PRECOMPILE", "").lower() not in (
    "0",
    "no",
    "off",
    "false",
)
needs_precompiled = pytest.mark.skipif(not IS_PRECOMPILED, reason="JITSTRIDE_PRECOMPILE is off")


def small_numbers(shape, dtype="f8", seed=0):
    """Small integers in any dtype: their sums are exact, so any order of adding must agree."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    values = rng.integers(0 if dtype.kind in "bu" else -3, 2 if dtype.kind == "b" else 4, shape)
    if dtype.kind == "c":
        values = values + 1j * rng.integers(-3, 4, shape)
    return values.astype(dtype)


def noise(shape, dtype="f8", seed=0):
    rng = np.random.default_rng(seed)
    values = rng.standard_normal(shape)
    if np.dtype(dtype).kind == "c":
        values = values + 1j * rng.standard_normal(shape)
    return values.astype(dtype)


def random_bits(shape, dtype, seed=0):
    nbytes = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.random.default_rng(seed).integers(0, 256, nbytes, "u1").view(dtype).reshape(shape)


def guarded(shape, dtype):
    """Return an array, and a check that nothing was written just outside it."""
    nbytes, margin = int(np.prod(shape)) * np.dtype(dtype).itemsize, 256
    memory = np.full(nbytes + 2 * margin, GUARD, "u1")

    def check():
        assert (memory[:margin] == GUARD).all() and (memory[-margin:] == GUARD).all()

    return np.ndarray(shape, dtype, memory, margin), check


def assert_same(actual, expected):
    """Equal in shape, dtype and values, NaN matching NaN."""
    np.testing.assert_array_equal(np.asarray(actual), np.asarray(expected), strict=True)


def assert_same_bits(actual, expected):
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    raw = np.dtype((np.void, actual.itemsize))
    assert actual.view(raw).tobytes() == expected.view(raw).tobytes()


def assert_canonical(matrix):
    coo = matrix.to_coo()
    keys = [tuple(pair) for pair in coo.indices.tolist()]
    assert keys == sorted(set(keys))


def assert_matches_scipy(ours, theirs):
    assert ours.shape == theirs.shape
    np.testing.assert_array_equal(ours.indptr, theirs.indptr)
    np.testing.assert_array_equal(ours.indices, theirs.indices)
    assert_same(ours.values, theirs.data)


class Entries(NamedTuple):
    rows: np.ndarray
    cols: np.ndarray
    values: np.ndarray
    shape: tuple

    def coo(self):
        return js.COOTensor.from_triplets(*self)

    def csr(self, indptr_dtype=None):
        """CSR with the duplicates and the column order kept."""
        order = np.argsort(self.rows, kind="stable")
        indptr = np.searchsorted(self.rows[order], np.arange(self.shape[0] + 1))
        indptr = indptr.astype(indptr_dtype or self.rows.dtype)
        return js.CSRTensor(indptr, self.cols[order], self.values[order], self.shape)

    def both(self):
        return self.csr(), self.coo()

    def dense(self):
        dense = np.zeros(self.shape, self.values.dtype)
        with np.errstate(all="ignore"):
            np.add.at(dense, (self.rows, self.cols), self.values)
        return dense

    def scipy(self):
        return sp.coo_array((self.values, (self.rows, self.cols)), self.shape).tocsr()


def forms(data):
    """The same matrix as CSR, as COO, and as a transposed view of each."""
    flipped = Entries(data.cols, data.rows, data.values, data.shape[::-1])
    return [*data.both(), *(matrix.T for matrix in flipped.both())]


def random_entries(shape, count, dtype="f8", index_dtype="i4", seed=0, order="shuffled"):
    rng = np.random.default_rng(seed)
    count *= 0 not in shape
    rows, cols = (rng.integers(0, extent or 1, count).astype(index_dtype) for extent in shape)
    if order == "hub":
        rows[rng.random(count) < 0.5] = shape[0] // 3
    if order == "banded":
        rows.sort()
        cols = ((rows + rng.integers(-20, 20, count)) % shape[1]).astype(index_dtype)
    if order == "sorted hub":
        rows[: count // 2] = shape[0] // 3
    if order.startswith("sorted"):
        keys = {"sorted by column": (rows, cols), "sorted by column alone": (cols,)}
        permutation = np.lexsort(keys.get(order, (cols, rows)))
        rows, cols = rows[permutation], cols[permutation]
    return Entries(rows, cols, small_numbers(count, dtype, seed), shape)


def shuffled(matrix, unknowns=1):
    """Renumber a square matrix's nodes at random, as a mesher might."""
    nodes = np.random.default_rng(0).permutation(matrix.shape[0] // unknowns)
    order = (nodes[:, None] * unknowns + np.arange(unknowns)).ravel()
    return js.from_scipy(matrix.to_scipy()[order][:, order].sorted_indices())


LARGE_ORDERS = ["shuffled", "hub", "banded", "sorted", "sorted hub", "sorted by column alone"]
extents = st.sampled_from([0, 1, 2, 5, 17, 40])


@st.composite
def entries(draw, dtype="f8", index_dtype="i4", shape=None):
    shape = shape or (draw(extents), draw(extents))
    count = draw(st.sampled_from([0, 1, 7, 60, 400]))
    order = draw(st.sampled_from(["shuffled", "hub", "sorted", "sorted by column"]))
    return random_entries(shape, count, dtype, index_dtype, draw(st.integers(0, 999)), order)


def read_with_scipy(path):
    """SciPy's reading of a Matrix Market file, less the comments among entries that it refuses."""
    banner, *lines = path.read_text().splitlines()
    lines = [line for line in lines if line.strip() and not line.lstrip().startswith("%")]
    return scipy.io.mmread(io.StringIO("\n".join([banner, *lines, ""])), spmatrix=False)


def start_python(script, folder, *arguments, launcher=(), flags=(), **environment):
    """Start a script in a new process. A variable given as None is unset."""
    path = folder / f"script_{abs(hash(script))}.py"
    if not path.exists():
        path.write_text(textwrap.dedent(script))
    variables = {
        **os.environ,
        "PYTHONDONTWRITEBYTECODE": None,
        **environment,
    }  # so imports are quick
    return subprocess.Popen(
        [*launcher, sys.executable, *flags, path, *map(str, arguments)],
        env={name: str(value) for name, value in variables.items() if value is not None},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        cwd=folder,
        start_new_session=True,
    )


def start_ranks(count, script, folder, *arguments, **environment):
    """Start a script as an MPI job on this machine, or skip the test if there is no MPI."""
    beside_python = str(Path(sys.executable).parent)
    mpiexec = shutil.which("mpiexec", path=beside_python) or shutil.which("mpiexec")
    if not mpiexec or not importlib.util.find_spec("mpi4py"):
        pytest.skip("needs mpi4py and mpiexec")
    options = {"launcher": [mpiexec, "-n", str(count)], "flags": ["-m", "mpi4py"]}
    oversubscribe = {"PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe"}  # for Open MPI
    return start_python(script, folder, *arguments, **options, **oversubscribe, **environment)


def wait_for(process, timeout=400):
    """Return (status, output, errors), ending the process and its children if they hang."""
    try:
        output, errors = process.communicate(timeout=timeout)
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, 9)
        process.communicate()
        raise
    return process.returncode, output, errors


def finish(process):
    status, output, errors = wait_for(process)
    assert status == 0, output + errors
    return output


def run_python(script, folder, *arguments, **options):
    return finish(start_python(script, folder, *arguments, **options))


@st.composite
def strided(draw, shape, dtype, fill):
    """Draw an array, and a function that views it in this shape, permuted and stepped."""
    steps = [draw(st.sampled_from([1, 1, 1, -1, 2, -3])) for _ in shape]
    order = draw(st.permutations(range(len(shape))))
    base = fill([shape[dim] * abs(steps[dim]) for dim in order], dtype)
    key = tuple(slice(None, None, step) for step in steps)
    return base, lambda a: a.transpose(np.argsort(order))[(*key, ...)]


def random_shape(rng, items, rank=None):
    """Return a shape of about so many items, whose extents are often 1, short or uneven."""
    rank = rank or rng.integers(1, 6)
    shape = [int(rng.choice([1, 2, 2, 3, 4, 5, 7, 16, 17, 33, 64, 100])) for _ in range(rank - 1)]
    while np.prod(shape) > items:
        shape[np.argmax(shape)] //= 2
    shape.insert(rng.integers(rank), max(1, int(items * rng.uniform(0.7, 1.3) / np.prod(shape))))
    return tuple(shape)


def random_view(rng, shape, dtype="f8", fill=small_numbers, steps=(1, 1, 1, 1, -1, 2, 3)):
    """Return an array of a shape whose axes are permuted in memory, and some stepped."""
    order = rng.permutation(len(shape)) if rng.random() < 0.7 else np.arange(len(shape))
    steps = rng.choice(steps, len(shape)) if rng.random() < 0.5 else np.ones(len(shape), int)
    base = fill([shape[dim] * abs(steps[dim]) for dim in order], dtype, rng.integers(999))
    return np.asarray(base).transpose(np.argsort(order))[
        (*(slice(None, None, s) for s in steps), ...)
    ]


def generators(count):
    """Return seeded generators; many more of them under Hypothesis's thorough profile."""
    count *= 20 if os.environ.get("HYPOTHESIS_PROFILE") == "thorough" else 1
    return map(np.random.default_rng, range(count))
