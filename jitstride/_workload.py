"""Short jobs that between them call all the common kernels.

The build records which kernels they compile, and ships those. `warmup` runs the same jobs for other
dtypes. To have a new feature compiled ahead, add a line to one of the jobs, or add a job.
"""

import contextlib
import io
import itertools
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from jitstride import linalg, sparse
from jitstride._direct.inputs import prepared
from jitstride._direct.pivoting import Pivoted
from jitstride._distributed.rows import split_columns
from jitstride._dtypes import INT32, INT64, DType
from jitstride._entries.negligible import without_negligible
from jitstride._formats import blocks, diagonals, hubs, parts, slices, tiles
from jitstride._formats.model import Profile
from jitstride._formats.table import find_table
from jitstride._gallery import grid_operator
from jitstride._io.files import load
from jitstride._kernels.text.tidy import sign_zeros
from jitstride._multigrid.ordering import renumbered
from jitstride._operators.reordered import Permutation
from jitstride._passes import copy_into, gathered
from jitstride._runtime.threads import forced_tasks
from jitstride._sparse.assembly import AssemblyPlan
from jitstride._sparse.matrices import COOTensor, CSRTensor
from jitstride._strided.copying import copyto
from jitstride._strided.creation import from_numpy, zeros

_MANY_TASKS = 16  # some methods are only used on many threads
_WIDTHS = 2, 3, 4, 7, 16, 32, 64  # of blocks: one for each of their kernels


class Job(NamedTuple):
    """A step, for values and indices of some dtypes."""

    step: Callable[[DType, DType], None]
    dtype: DType
    index_dtype: DType

    def run(self) -> None:
        with forced_tasks(_MANY_TASKS), np.errstate(all="ignore"):
            self.step(self.dtype, self.index_dtype)


def _triplets(dtype: DType, index: DType, n: int = 500, count: int = 3000) -> COOTensor:
    """Return shuffled entries, with duplicates and uneven rows."""
    rows, cols = np.random.default_rng(0).integers(0, n, (2, count)).astype(index)
    return COOTensor.from_triplets(rows, cols, (1 + rows % 3).astype(dtype), (n, n))


def _grid(dtype: DType, index: DType, side: int = 8, unknowns: int = 1) -> CSRTensor:
    A = grid_operator(side, unknowns=unknowns, constant=True)
    return CSRTensor(
        A.indptr.astype(index), A.indices.astype(index), A.values.astype(dtype), A.shape
    )


def _assemble(dtype: DType, index: DType) -> None:
    coo = _triplets(dtype, index)
    AssemblyPlan(coo.row, coo.col, coo.shape).assemble(coo.values)
    A = CSRTensor(csr_tensor=coo.to_csr())
    for matrix in (A, A.T, coo, A.to_coo()):
        CSRTensor.from_dense(matrix.to_csr().toarray()), matrix.toarray()
    AssemblyPlan((by_row := A.to_coo()).col, by_row.row, A.shape)
    (
        sparse.eye_array(3, dtype=dtype),
        CSRTensor(A.indptr, A.indices[::-1], A.values, A.shape).coalesce(),
    )


def _multiply(dtype: DType, index: DType) -> None:
    wide = _triplets(dtype, index, 30_000, 70_000)
    full = CSRTensor(
        np.array([0, 2**18], index), np.zeros(2**18, index), np.ones(2**18, dtype), (1, 1)
    )
    for matrix in (A := wide.to_csr(), A.T, wide, _triplets(dtype, index, count=2**17), full):
        matrix @ np.ones(matrix.shape[1], dtype)
    for matrix in (A := _grid(dtype, index), A.T, A.to_coo()):
        matrix.mv(x := np.ones(A.shape[1], dtype), out=x.copy(), alpha=2, beta=1)
    for matrix, width in itertools.product((A, A.T), _WIDTHS):
        matrix @ np.ones((A.shape[1], width), dtype)


def _select(dtype: DType, index: DType) -> None:
    A = _triplets(dtype, index).to_csr()
    A[1:, 1:], A[::2, ::2], A[[1, 0], [0, 1]], A.diagonal(), sparse.triu(A)
    A[:, np.arange(500) > 9]
    dtype.kind == "c" or A > 1
    A.with_values(np.zeros_like(A.values)).eliminate_zeros()


def _combine(dtype: DType, index: DType) -> None:
    A, G = _triplets(dtype, index, 512).to_csr(), _grid(dtype, index)
    for left, right in (A, A.T), (G, G[::-1]):
        left + right, dtype.kind == "b" or left - right, left == right
    A @ A, sparse.kron(A[:2], A[:2]), sparse.kron([[0.5]], A[:2]), sparse.kron(A[:2], [[0.5]])
    G + sparse.eye_array(512), sparse.eye_array(512, dtype=dtype) @ G
    A * A.T, A + A.copy(), sparse.block_array([[A, A], [A, None]]), sparse.vstack([A, A])
    A * 2, A / 2, abs(A), A * np.ones(512, dtype), A * np.ones(512), A * A[:, :1].toarray()


def _sum(dtype: DType, index: DType) -> None:
    A = _triplets(dtype, index, count=2**17).to_csr()
    sparse.norm(A)
    for axis in (0, 1, None):
        A.sum(axis), A.mean(axis), (A != 0).sum(axis)
    A.var(0)


def _reduce(dtype: DType, index: DType) -> None:
    A = _triplets(dtype, index, count=2**17).to_csr()
    for axis in (0, 1, None):
        A.var(axis), A.count_nonzero(axis)
        if dtype.kind != "c":
            A.max(axis), A.min(axis)


def _solve(dtype: DType, index: DType) -> None:
    A = _grid(dtype, index, 26)  # so large that it is tuned
    solvers = linalg.cg, linalg.bicgstab, linalg.gmres, linalg.minres
    for solve, M in itertools.product(solvers, (None, "jacobi")):
        solve(A, np.arange(A.shape[0]).astype(dtype), rtol=0, maxiter=2, M=M)
    linalg.cg(A, x := np.arange(A.shape[0]).astype(dtype), rtol=0, maxiter=50)
    linalg.cg(A, x, rtol=1e-3)
    picks = np.random.default_rng(0).permutation(x.size)
    linalg.cg(A[picks][:, picks], x, rtol=0, maxiter=90)
    linalg.dot(x, x), linalg.axpby(2, x, 1, x.copy())
    noisy = A._entries.with_values(np.where(A.values.real > 0, A.values, 1e-20 * A.values))
    without_negligible(noisy, math.inf)


def _multigrid(dtype: DType, index: DType) -> None:
    mesh, picks = _grid(dtype, index, 26), np.random.default_rng(0).permutation(26**3)
    linalg.cg(mesh[picks][:, picks], np.ones(picks.size, dtype), maxiter=1, M="amg")
    A = _grid(dtype, index, 34)  # in two ranges of nodes
    for matrix in (A, A + sparse.triu(A, 1)) if dtype.char == "d" else (A,):
        linalg.gmres(matrix, np.arange(A.shape[0]).astype(dtype), maxiter=1, M="amg")


def _factorise(dtype: DType, index: DType) -> None:
    A = _grid(dtype, index, 20)  # so large that it is dissected
    b, lopsided = np.ones(A.shape[0], dtype), (A + sparse.eye_array(A.shape[0], k=2))[::-1]
    linalg.spsolve(lopsided, b), linalg.spsolve(A[:9, :9], b[:9]), linalg.spsolve(A, np.c_[b, b])
    linalg.splu(
        sparse.block_array([[A[:999, :999], b[:999, None]], [b[None, :999], None]])
    ).slogdet()
    linalg.cholesky(A).solve_L(b), (F := linalg.splu(_grid(dtype, index, 4, 3))).L, F.U
    small, _ = prepared(A[:9, :9]._entries, is_kept=False)
    Pivoted(small, (np.ones(9), np.ones(9))).solve(np.ones(9, small.dtype), False)


def _components(dtype: DType, index: DType) -> None:
    counts = _triplets(dtype, index, 200, 60_000).to_csr()
    linalg.svds(counts[:30], 2, center=True), linalg.svds(counts, 8, center=True)


def _spectra(dtype: DType, index: DType) -> None:
    A, small = _grid(dtype, index, 13), _grid(dtype, index, 4)
    x = np.ones(A.shape[0], dtype)
    linalg.eigsh(A, 2, v0=x), linalg.eigsh(small, 2, small, Minv=np.positive, tol=1e9)
    _components(dtype, index)
    linalg.lobpcg(small, np.eye(64, 2, dtype=dtype), small, Y=x[:64, None])
    linalg.lobpcg(A, np.eye(x.size, 6, dtype=dtype), M="amg", tol=1e3, largest=False)
    linalg.lsqr(A, x, iter_lim=2), linalg.cg(A, np.c_[x, x], maxiter=1)
    for t, B in itertools.product((-1, 1j), (x, np.c_[x, x])):
        linalg.expm_multiply(A, B, t=t)
    linalg.amg(A) @ np.c_[x, x]
    stiff = small + sparse.diags_array(1e15 * (np.arange(64) < 9))
    linalg.eigsh(stiff, 2, which="SA"), linalg.cg(stiff, stiff @ x[:64]), linalg.lsqr(small, x[:64])
    linalg.svds(small[:, [0, 0, 1, 2]], 2, which="SM"), linalg.amg(A[1:, 1:], block_size=2)


def _formats_in_spectra(dtype: DType, index: DType) -> None:
    matrix = Profile(*_grid(dtype, index, 10)._entries)
    dia, sell, _, rows = _simple_formats(matrix)
    options = parts.Options(), parts.Options(is_triangle=True)
    coded = parts.build(matrix, parts.Options(table=find_table(matrix.values)))
    in_parts = [parts.build(matrix, each) for each in options]
    wide = Profile(*_triplets(dtype, index, 70_000).to_csr()._entries)  # for 32-bit columns
    long_sell = slices.Slices(wide, *slices.layout(wide))
    operands = [((), dtype), ((), np.dtype(complex)), *(((width,), dtype) for width in (8, 16, 32))]
    for columns, x_dtype in operands:
        for format in filter(None, (dia, sell, long_sell, rows, coded, *in_parts)):
            format.apply_to(x := np.ones((format.shape[1], *columns), x_dtype), x.copy())
        Permutation(np.arange(len(x), dtype=INT32)).inward(x, x.copy())


def _simple_formats(matrix: Profile) -> list[Any]:
    offers: Any = (propose(matrix, math.inf) for propose in (diagonals.propose, slices.propose))
    rows = blocks.Blocks(matrix, 2, np.zeros(500, bool))
    return [*(offer.build() for offer in offers), tiles.Tiles(matrix, None), rows]


def _tune(dtype: DType, index: DType) -> None:
    A, edges = _grid(dtype, index, 10), _triplets(dtype, index, 1000, 9000).to_csr()
    x, matrix = np.ones(1000, dtype), Profile(*A._entries)
    (A + edges).optimize() @ x, edges.optimize() @ x, A.optimize(symmetric=True) @ x
    built = _simple_formats(matrix)
    built += [parts.build(matrix, parts.Options(1, True, flag)) for flag in (False, True)]
    built.append(tiles.Tiles(matrix, x))
    for format in built:
        format.apply(x, x.copy(), 1.0, 0.0)
    parts.propose(matrix, math.inf), built[-3].renumbered(), tiles.column_factors(matrix)


def _rarer_operations(dtype: DType, index: DType) -> None:
    coo = _triplets(dtype, index, count=2**17)
    A, x, pairs = coo.to_csr(), np.ones(500, dtype), COOTensor(coo_tensor=coo)
    A[:, [0, 0]], A[:1, :][:, ::2], A.softmax(), A.sort_indices()
    A.copy().setdiag(1)
    A + CSRTensor(*A.to_tuple())
    for comparison, number in zip(_COMPARISONS, (0, -1, 1, 0), strict=True):
        comparison(A, number)
    for order, axis in itertools.product((1, 2, 3, math.inf), (0, 1)):
        sparse.norm(A, order, axis=axis)
    coo * x, coo[1, 1], coo.diagonal(), (coo * 0).eliminate_zeros(), pairs @ x
    for width in _WIDTHS:
        coo @ np.ones((500, width), dtype)
    A @ (1j * x), A.T @ (1j * x), A.mv(1j * x, alpha=1j), (A > 0) @ x, (A * 1e9 + 0 * A).var(0)
    A.maximum(A.T), A.argmax(1), A.nonzero(), A.sampled_mm(x[:, None], x[None])
    grid, nodes = _grid(dtype, index, 17), _grid(dtype, index, 12, 3)
    grid @ grid, nodes @ nodes
    split_columns(A._entries, range(9))[1].apply(x, x.copy(), 1.0, 1.0)


def _integers(_: DType, index: DType) -> None:
    A = _triplets(INT64, index).to_csr()
    A @ np.ones(500), A @ np.ones(500, int), A.astype(float), A * 0.5, A.sum(0), A.sum(1)
    CSRTensor.from_dense(A.toarray()), (A > 0).toarray(), A.to_dense().sum(), A.to_dense().max()


def _several_unknowns(dtype: DType, index: DType) -> None:
    for size in range(2, 7):
        matrix = Profile(*_grid(dtype, index, 4, size)._entries)
        x, options = np.ones(matrix.rows, dtype), parts.Options(size)
        built = [blocks.Blocks(matrix, size, np.ones(64, bool)), parts.build(matrix, options)]
        for format in filter(None, [*built, parts.build(matrix, parts.Options(size, False, True))]):
            format.apply(x, x.copy(), 1.0, 0.0)
    A = _grid(dtype, index, 8, 3)
    modes = np.random.default_rng(0).random((A.shape[0], 6))
    linalg.amg(A, near_nullspace=modes, block_size=3) @ modes[:, 0]


def _other_uses_of_formats(dtype: DType, index: DType) -> None:
    matrix = Profile(*_grid(dtype, index, 10)._entries)
    x, coded = np.ones(1000, dtype), parts.Options(table=find_table(matrix.values))
    built: list[Any] = [parts.build(matrix, options) for options in (parts.Options(), coded)]
    hubs.without(matrix, rows := np.zeros(1, int))
    for format in [*_simple_formats(matrix), *built, hubs.Hubs(matrix, rows, built[0])]:
        format.apply(x, x.copy(), 1.0, 0.0), format.entries()
    renumbered(matrix.entries, x[:, None], np.arange(1000, dtype=INT32)[::-1].copy())


def _layouts(dtype: DType) -> Iterator[np.ndarray]:
    """Yield views of every kind that a copy tells apart, in sizes that stream and that do not."""
    for nbytes in (1 << 20, 16 << 20):
        flat = np.zeros(nbytes // dtype.itemsize, dtype)
        yield from (flat, flat.reshape(256, -1).T, flat.reshape(-1, 1024)[:, ::2].T)
        for side in (2, 4, 8, 16):
            yield from (flat.reshape(-1, 256, 32)[..., :side].mT, flat.reshape(-1, 32)[:, :side].T)
            yield from (flat.reshape(-1, 32, 32)[..., :side].mT, flat.reshape(-1, side)[::-1].T)
    yield flat[: len(flat) // 50 * 50].reshape(50, -1).T
    flat = flat[: len(flat) // 16]
    yield from (flat[::step] for step in (-1, 2, 3, 4, 99))
    yield from (
        np.broadcast_to(flat[:1], flat.shape),
        flat[: flat.size // 4 * 3].reshape(-1, 3)[::9, ::2],
    )
    yield from (flat[: rows * 2050].reshape(rows, -1)[:, 1:].T for rows in (3, 5, 9))
    for channels in range(2, 9):
        items = flat[: flat.size // 8 * channels]
        yield from (items.reshape(-1, channels).T, items.reshape(channels, -1).T)
        yield from (items.reshape(-1, channels)[:, ::-1], flat.reshape(-1, 16)[:, :channels])
        yield from (flat.reshape(-1, 8)[:, :channels], flat.reshape(-1, 4)[:, :channels])


def _copy(dtype: DType, _: DType) -> None:
    for view in _layouts(dtype):
        copy_into(gathered(view), view)
    records = (np.dtype(f"V{size}") for size in (3, 6, 12, 24, 32, 40) if dtype.itemsize == 1)
    for item in (dtype, *records):
        gaps = np.zeros((400, 400), item)[::2, ::2]
        copy_into(gaps, gathered(gaps.T))
        copy_into(gaps, gathered(gaps).T)


def _cast(dtype: DType, _: DType) -> None:
    target = from_numpy(np.ones((300, 300), dtype))
    for other in ("?", "u1", "i2", "u2", "i4", "i8", "f2", "f4", "f8", "c8", "c16"):
        source = np.ones((300, 300), other).T
        if np.can_cast(other, dtype, "same_kind"):
            copyto(target, source)
        if dtype.kind == "f" and other in ("u1", "i4", "i8", "f2"):
            copyto(source, target, "unsafe")
    source = np.ones((300, 300), dtype).T
    copyto(target, source, where=source != 0)
    if dtype.kind in "fc":
        target += source
        for a, b in (2, 1), (1, 2), (2, 0):
            linalg.axpby(a, source, b, target), linalg.axpby(a, source[::-1], b, target)
        from_numpy(source).conj(), -target


def _compute(dtype: DType, _: DType) -> None:
    x = from_numpy(np.ones((400, 10, 10), dtype))
    mask, turned = x.mT > 0, x.mT
    (
        turned.sum(),
        turned.var(0),
        turned.amax(),
        turned.argmax(),
        turned + x,
        turned.masked_fill(mask, 0),
    )
    linalg.dot(turned, x), linalg.norm(turned), x @ x, x[mask], turned.any(), mask.any(), mask.sum()
    if dtype.kind == "f":
        x.softmax(2), x // x, x % x
    for side in 2, 3, 8:
        (batch := from_numpy(np.ones((400, side, side), dtype))) @ batch
    long, positions = from_numpy(np.ones(2**21, dtype)), np.arange(2**16)
    long[positions] = long.amax()


def _basics(*_: DType) -> None:
    zeros(4).view(2, 2)
    with contextlib.suppress(ImportError):  # SciPy's part comes after ours
        load(io.BytesIO(b"%%MatrixMarket matrix array real general\n1 1\n1"))
    sign_zeros(1, np.zeros(1, np.uint8), np.zeros((1, 3), np.int64), np.zeros(1))


_COMPARISONS = operator.lt, operator.le, operator.ge, operator.gt
_SPARSE_STEPS = _assemble, _multiply, _select, _combine, _sum, _reduce
_SOLVER_STEPS = _tune, _solve, _multigrid
_FLOAT64_STEPS = (
    _rarer_operations,
    _spectra,
    _formats_in_spectra,
    _integers,
    _several_unknowns,
    _other_uses_of_formats,
)


def jobs(dtypes: list[DType], index_dtypes: list[DType]) -> list[Job]:
    """Return the jobs for all pairs of some dtypes."""
    found = [Job(_basics, INT64, INT64)]
    for dtype in dtypes:
        steps: list[Callable[[DType, DType], None]] = [*_SPARSE_STEPS]
        steps += _SOLVER_STEPS * (dtype.char in "fdFD")
        steps += (_factorise,) * (dtype.char in "fdFD")
        steps += _FLOAT64_STEPS * (dtype.char == "d")
        found += (Job(step, dtype, index) for index in index_dtypes for step in steps)
        found += (Job(step, dtype, INT64) for step in (_copy, _cast, _compute))
    return found


def shipped_jobs() -> list[Job]:
    """Return the jobs whose kernels come with the package: as many as a build has time for."""
    found = jobs([np.dtype("f8")], [INT32, INT64])
    everyday = _assemble, _multiply, _combine, _solve
    for code, index, steps in (
        ("f4", INT32, (*_SPARSE_STEPS, *_SOLVER_STEPS, _components, _copy, _cast, _compute)),
        ("f4", INT64, (*everyday, _select, _sum)),
        ("c16", INT32, (*everyday, _select, _sum, _tune, _multigrid, _factorise, _copy, _cast)),
        ("c16", INT64, everyday),
        *((code, INT64, (_copy,)) for code in ("u1", "u2")),
        *((code, INT64, (_cast,)) for code in ("i4", "i8")),
    ):
        found += (Job(step, np.dtype(code), index) for step in steps)
    return found
