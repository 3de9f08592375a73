"""The functions of `jitstride.sparse`, with SciPy's names and arguments."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from jitstride._arrays import as_ndarray, for_kernel, integer, integers
from jitstride._dtypes import value_dtype
from jitstride._entries import combine, construct, convert, filter
from jitstride._entries.checks import checked_shape
from jitstride._entries.dense import from_dense
from jitstride._entries.diagonal import diagonal_length
from jitstride._entries.entries import Entries
from jitstride._kernels import Array
from jitstride._passes import converted
from jitstride._sparse import reductions
from jitstride._sparse.linear import entries_of, is_sparse
from jitstride._sparse.matrices import COOTensor, CSRTensor, Operand, matrix_of
from jitstride._strided.joining import stacked

Csr = Literal["csr"] | None
Coo = Literal["coo"]
Grid = Iterable[Iterable[Operand | None]]


def _is_coo(format: str | None) -> bool:
    if format not in (None, "csr", "coo"):
        raise ValueError(f"format is {format!r}, expected None, 'csr' or 'coo'")
    return format == "coo"


def _finished(matrix: Entries, format: str | None) -> Any:
    return matrix_of(matrix.triplets() if _is_coo(format) else matrix)


def _read(operand: Any, name: str) -> Entries:
    """Return the entries of a sparse or a dense matrix."""
    if is_sparse(operand):
        return entries_of(operand, name)
    array = np.atleast_2d(as_ndarray(operand, name))
    if array.ndim != 2:
        raise ValueError(f"{name} has shape {array.shape}, expected a matrix")
    return from_dense(array, name)


@overload
def eye_array(
    m: int, n: int | None = ..., *, k: int = ..., dtype: DTypeLike = ..., format: Csr = ...
) -> CSRTensor: ...
@overload
def eye_array(
    m: int, n: int | None = ..., *, k: int = ..., dtype: DTypeLike = ..., format: Coo
) -> COOTensor: ...
def eye_array(
    m: int, n: int | None = None, *, k: int = 0, dtype: DTypeLike = float, format: str | None = None
) -> CSRTensor | COOTensor:
    """Return an `m` x `n` matrix with ones on diagonal `k`. By default it is square.

    Here and in this module's other functions, `format` is None or "csr" for a canonical
    `CSRTensor`, or "coo" for a `COOTensor`.

    >>> js.sparse.eye_array(2, 3, k=1).toarray()
    array([[0., 1., 0.],
           [0., 0., 1.]])
    """
    height, width = checked_shape((m, m if n is None else n))
    k, dtype = integer(k, "k"), value_dtype(dtype, "the result")
    ones = {k: np.ones(1, dtype)} if -height < k < width else {}
    return _finished(construct.from_diagonals(ones, (height, width), dtype), format)


def _read_diagonals(diagonals: Any, offsets: Any) -> tuple[list[Array], tuple[int, ...]]:
    shifts = integers(offsets, "offsets")
    if np.ndim(offsets) == 0 and np.shape(diagonals)[1:] in ((), (1,)):
        diagonals = [diagonals]
    arrays = [np.atleast_1d(as_ndarray(items, "a diagonal")) for items in diagonals]
    arrays = [a.ravel() if a.ndim == 2 and 1 in a.shape else a for a in arrays]  # as sums keep axes
    if len(arrays) != len(shifts):
        raise ValueError(f"there are {len(arrays)} diagonals and {len(shifts)} offsets")
    if len(set(shifts)) < len(shifts):
        raise ValueError(f"offsets {shifts} repeats a diagonal")
    return arrays, shifts


@overload
def diags_array(
    diagonals: ArrayLike | Sequence[ArrayLike],
    /,
    *,
    offsets: ArrayLike = ...,
    shape: tuple[int, int] | None = ...,
    format: Csr = ...,
    dtype: DTypeLike | None = ...,
) -> CSRTensor: ...
@overload
def diags_array(
    diagonals: ArrayLike | Sequence[ArrayLike],
    /,
    *,
    offsets: ArrayLike = ...,
    shape: tuple[int, int] | None = ...,
    format: Coo,
    dtype: DTypeLike | None = ...,
) -> COOTensor: ...
def diags_array(
    diagonals: Any,
    /,
    *,
    offsets: ArrayLike = 0,
    shape: tuple[int, int] | None = None,
    format: str | None = None,
    dtype: DTypeLike | None = None,
) -> CSRTensor | COOTensor:
    """Return the matrix with these diagonals. Their zeros are not stored.

    Args:
        diagonals: One diagonal for an integer `offsets`, and else a list. A scalar fills its own.
            A diagonal may be a column or a row, as `A.sum(1)` and `A.sum(0)` are.
        offsets: Where each lies; a positive offset is above the main diagonal.
        shape: By default, the square that just holds the first diagonal.
        format: As in `eye_array`.
        dtype: By default, the common dtype of the diagonals.

    Raises:
        ValueError: A diagonal is too short or lies outside the shape, or an offset is repeated.

    >>> js.sparse.diags_array([-1, 2], offsets=[-1, 0], shape=(2, 2)).toarray()
    array([[ 2,  0],
           [-1,  2]])
    """
    arrays, shifts = _read_diagonals(diagonals, offsets)
    if shape is None and not arrays:
        raise ValueError("there are no diagonals, so shape must be given")
    height, width = checked_shape(
        (len(arrays[0]) + abs(shifts[0]),) * 2 if shape is None else shape
    )
    if dtype is None:
        dtype = np.result_type(*{array.dtype for array in arrays} or [float])
    whole = {}
    for shift, array in zip(shifts, arrays, strict=True):
        length = diagonal_length((height, width), shift)
        if not -height <= shift <= width:
            raise ValueError(f"offset {shift} lies outside shape {(height, width)}")
        if array.ndim != 1 or (array.size != 1 and array.size < length):
            raise ValueError(
                f"the diagonal at offset {shift} has shape {array.shape}, expected a scalar or "
                f"({length},) for shape {(height, width)}"
            )
        whole[shift] = array[:length]
    matrix = construct.from_diagonals(whole, (height, width), value_dtype(dtype, "the result"))
    return _finished(matrix, format)


@overload
def kron(A: Operand, B: Operand, format: Csr = ...) -> CSRTensor: ...
@overload
def kron(A: Operand, B: Operand, format: Coo) -> COOTensor: ...
def kron(A: Operand, B: Operand, format: str | None = None) -> CSRTensor | COOTensor:
    """Return the Kronecker product of two sparse or dense matrices.

    Raises:
        MemoryError: It would not fit. With `format="coo"`, empty rows cost nothing.

    >>> js.sparse.kron([[1, 10]], js.sparse.eye_array(2, dtype=int)).toarray()
    array([[ 1,  0, 10,  0],
           [ 0,  1,  0, 10]])
    """
    build = construct.kronecker_triplets if _is_coo(format) else construct.kronecker
    return matrix_of(build(_read(A, "A"), _read(B, "B")))


@overload
def kronsum(A: Operand, B: Operand, format: Csr = ...) -> CSRTensor: ...
@overload
def kronsum(A: Operand, B: Operand, format: Coo) -> COOTensor: ...
def kronsum(A: Operand, B: Operand, format: str | None = None) -> CSRTensor | COOTensor:
    """Return the Kronecker sum `kron(I, A) + kron(B, I)` of two square matrices.

    Raises:
        ValueError: A matrix is not square.

    >>> js.sparse.kronsum([[1, 2], [3, 4]], [[10]]).toarray()
    array([[11,  2],
           [ 3, 14]])
    """
    a, b = _read(A, "A"), _read(B, "B")
    for name, matrix in ("A", a), ("B", b):
        if matrix.shape[0] != matrix.shape[1]:
            raise ValueError(f"{name} has shape {matrix.shape}, expected a square matrix")
    dtype = np.promote_types(a.dtype, b.dtype)
    a_eye, b_eye = (eye_array(m.shape[0], dtype=dtype)._entries for m in (a, b))
    terms = construct.kronecker(b_eye, a), construct.kronecker(b, a_eye)
    return _finished(combine.add(*terms, subtracts=False), format)


def _common_extents(grid: list[list[Entries | None]], axis: int) -> list[int]:
    """Return the height of each block row (axis 0), or the width of each block column."""
    extents: dict[int, int] = {}
    for i, band in enumerate(grid):
        for j, block in enumerate(band):
            line = (i, j)[axis]
            if block and extents.setdefault(line, block.shape[axis]) != block.shape[axis]:
                raise ValueError(
                    f"blocks[{i}][{j}] has shape {block.shape}, expected {extents[line]} "
                    f"{('rows', 'columns')[axis]} like the blocks {('beside', 'above')[axis]} it"
                )
    return [extents.get(line, 0) for line in range(len(grid[0] if axis else grid))]


@overload
def block_array(blocks: Grid, *, format: Csr = ..., dtype: DTypeLike | None = ...) -> CSRTensor: ...
@overload
def block_array(blocks: Grid, *, format: Coo, dtype: DTypeLike | None = ...) -> COOTensor: ...
def block_array(
    blocks: Grid, *, format: str | None = None, dtype: DTypeLike | None = None
) -> CSRTensor | COOTensor:
    """Return the matrix made of a grid of sparse or dense blocks, where None is a block of zeros.

    Raises:
        ValueError: The blocks' shapes do not fit together; the message names the block.

    >>> eye = js.sparse.eye_array(1, dtype=int)
    >>> js.sparse.block_array([[eye, 2 * eye], [None, 3 * eye]]).toarray()
    array([[1, 2],
           [0, 3]])
    """
    return _joined(blocks, format, dtype)


def _joined(blocks: Any, format: str | None, dtype: Any) -> Any:
    _is_coo(format)
    if is_sparse(blocks) or any(map(is_sparse, bands := list(blocks))):
        raise ValueError("blocks must be a list of lists of matrices")
    grid = [[m if m is None else _read(m, "a block") for m in band] for band in bands]
    if len({len(band) for band in grid}) != 1 or not any(map(any, grid)):
        raise ValueError("blocks must have rows of one length, and at least one matrix")
    matrix = construct.joined(grid, _common_extents(grid, 0), _common_extents(grid, 1))
    return _cast(matrix, format, dtype)


def _cast(matrix: Entries, format: str | None, dtype: Any) -> Any:
    if dtype is not None and (dtype := value_dtype(dtype, "the result")) != matrix.dtype:
        matrix = matrix.with_values(converted(matrix.values, dtype))
    return _finished(matrix, format)


@overload
def vstack(
    blocks: Iterable[Operand], format: Csr = ..., dtype: DTypeLike | None = ...
) -> CSRTensor: ...
@overload
def vstack(blocks: Iterable[Operand], format: Coo, dtype: DTypeLike | None = ...) -> COOTensor: ...
def vstack(
    blocks: Iterable[Operand], format: str | None = None, dtype: DTypeLike | None = None
) -> CSRTensor | COOTensor:
    """Return matrices of one width, one above the other; see `block_array`.

    >>> js.sparse.vstack([js.sparse.eye_array(2), [[5, 6]]]).shape
    (3, 2)
    """
    return _joined([[block] for block in blocks], format, dtype)


@overload
def hstack(
    blocks: Iterable[Operand], format: Csr = ..., dtype: DTypeLike | None = ...
) -> CSRTensor: ...
@overload
def hstack(blocks: Iterable[Operand], format: Coo, dtype: DTypeLike | None = ...) -> COOTensor: ...
def hstack(
    blocks: Iterable[Operand], format: str | None = None, dtype: DTypeLike | None = None
) -> CSRTensor | COOTensor:
    """Return matrices of one height, side by side; see `block_array`."""
    return _joined([blocks], format, dtype)


@overload
def block_diag(
    mats: Iterable[Operand], format: Csr = ..., dtype: DTypeLike | None = ...
) -> CSRTensor: ...
@overload
def block_diag(
    mats: Iterable[Operand], format: Coo, dtype: DTypeLike | None = ...
) -> COOTensor: ...
def block_diag(
    mats: Iterable[Operand], format: str | None = None, dtype: DTypeLike | None = None
) -> CSRTensor | COOTensor:
    """Return the matrix with these sparse or dense blocks along its diagonal.

    >>> js.sparse.block_diag([[[1, 2]], 3]).toarray()
    array([[1, 2, 0],
           [0, 0, 3]])
    """
    blocks: list[Any] = [] if is_sparse(mats) else list(mats)
    if not blocks:
        raise ValueError("mats must be a list of at least one matrix")
    kinds = {(m.shape, m.dtype) if type(m) is np.ndarray else None for m in blocks}
    if len(kinds) == 1 and None not in kinds and (first := blocks[0]).ndim == 2 and first.size:
        stack = for_kernel(stacked(blocks, 0), value_dtype(first.dtype, "a block"))
        return _cast(construct.dense_block_diagonal(stack), format, dtype)
    return _cast(construct.block_diagonal([_read(m, "a block") for m in blocks]), format, dtype)


def _band(A: Any, lowest: float, highest: float, format: str | None) -> Any:
    matrix = _read(A, "A")
    stays_coo = _is_coo(format) and not matrix.pattern.is_compressed
    matrix = convert.canonical(matrix) if stays_coo else convert.canonical_csr(matrix)
    return _finished(filter.band(matrix, lowest, highest), format)


@overload
def triu(A: Operand, k: int = ..., format: Csr = ...) -> CSRTensor: ...
@overload
def triu(A: Operand, k: int = ..., *, format: Coo) -> COOTensor: ...
def triu(A: Operand, k: int = 0, format: str | None = None) -> CSRTensor | COOTensor:
    """Return the entries on and above diagonal `k`.

    >>> js.sparse.triu([[1, 2], [3, 4]], 1).toarray()
    array([[0, 2],
           [0, 0]])
    """
    return _band(A, integer(k, "k"), math.inf, format)


@overload
def tril(A: Operand, k: int = ..., format: Csr = ...) -> CSRTensor: ...
@overload
def tril(A: Operand, k: int = ..., *, format: Coo) -> COOTensor: ...
def tril(A: Operand, k: int = 0, format: str | None = None) -> CSRTensor | COOTensor:
    """Return the entries on and below diagonal `k`."""
    return _band(A, -math.inf, integer(k, "k"), format)


@overload
def norm(
    A: Operand, ord: float | str | None = ..., axis: tuple[int, int] | None = ...
) -> np.floating[Any]: ...
@overload
def norm(A: Operand, ord: float | None = ..., *, axis: int) -> Array: ...
@overload
def norm(A: Operand, ord: float | None = ..., *, dim: int) -> Array: ...
def norm(
    A: Operand,
    ord: float | str | None = None,
    axis: reductions.Axis = None,
    *,
    dim: reductions.Axis = None,
) -> np.floating[Any] | Array:
    """Return a norm of a sparse matrix, or that of each of its columns or rows.

    Args:
        A: A sparse matrix.
        ord: For the matrix, None or "fro" (Frobenius), 1, -1, inf or -inf. Along an axis, any
            real p; by default 2.
        axis: 0 for a 1-D array of the columns' norms, or 1 for the rows'.
        dim: PyTorch's name for `axis`.

    Raises:
        ValueError: `ord` is another norm, such as the spectral one.

    >>> js.sparse.norm(js.CSRTensor.from_dense([[3, 4], [0, -2]]), axis=1)
    array([5., 2.])
    """
    return reductions.norm(entries_of(A, "A"), ord, reductions.one_axis(axis, dim))
