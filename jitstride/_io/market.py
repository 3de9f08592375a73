"""Matrix Market files as tensors, with their symmetry written out."""

from pathlib import Path
from typing import IO, Any

import numpy as np

from jitstride._copy import gathered
from jitstride._io.market_header import Header, read_header
from jitstride._io.market_text import line_of_entry, read_numbers, read_text
from jitstride._kernels import Array
from jitstride._optional import require
from jitstride._sparse.coo import COOTensor
from jitstride._sparse.csr import CSRTensor
from jitstride._strided.tensor import Tensor, wrap

_WRITTEN_AS = {"b": "i8", "i": "i8", "u": "u8", "f": "f8", "c": "c16"}
_FIELDS = {"i": "integer", "u": "unsigned-integer", "f": "real", "c": "complex"}


def _mirror_images(path: Path, header: Header, rows: Array, cols: Array, values: Array) -> Array:
    """Return what each value implies across the diagonal, after checking that it can."""
    if header.symmetry != "skew-symmetric":
        return values.conj() if header.symmetry == "hermitian" else values
    images = -values
    faults = {"the diagonal of a skew-symmetric matrix must be 0": rows == cols}
    if values.dtype.kind in "iu":
        faults[f"the value's negative does not fit {values.dtype}"] = (images < 0) == (values < 0)
    for rule, applies in faults.items():
        if (is_bad := applies & (values != 0)).any():
            raise ValueError(f"line {line_of_entry(path, header, int(is_bad.argmax()))}: {rule}")
    return images


def _refuse_both_triangles(path: Path, header: Header, rows: Array, cols: Array) -> None:
    is_lower, is_upper = rows > cols, rows < cols
    if not (is_lower.any() and is_upper.any()):
        return
    sides = (is_lower + np.uint8(0)) + 1j * is_upper
    folded = np.maximum(rows, cols), np.minimum(rows, cols)
    counts = COOTensor.from_triplets(*folded, sides, header.shape).coalesce()
    clashes = np.flatnonzero((counts.values.real > 0) & (counts.values.imag > 0))
    if clashes.size:
        row, col = counts.indices[clashes[0]]
        first, second = (
            line_of_entry(path, header, int(((rows == i) & (cols == j)).argmax()))
            for i, j in ((row, col), (col, row))
        )
        raise ValueError(
            f"line {first} has ({row + 1}, {col + 1}) and line {second} has "
            f"({col + 1}, {row + 1}), but in a {header.symmetry} file each implies the other: "
            "if it lists the whole matrix, its banner should say 'general'"
        )


def _dense(path: Path, header: Header, values: Array) -> Array:
    if header.symmetry == "general":
        return gathered(values.reshape(header.shape[::-1]).T)
    cols, rows = np.triu_indices(header.shape[0], int(header.symmetry == "skew-symmetric"))
    dense = np.zeros(header.shape, values.dtype)
    dense[cols, rows] = _mirror_images(path, header, rows, cols, values)
    dense[rows, cols] = values
    return dense


def read_market(path: Path) -> CSRTensor | Tensor:
    """Return a coordinate file as canonical CSR, and an array file as a dense tensor."""
    text = read_text(path)
    header = read_header(text.data)
    numbers = read_numbers(path, text, header)
    del text
    if not header.is_coordinate:
        return wrap(_dense(path, header, *numbers))
    rows, cols, values = numbers
    if header.symmetry != "general":
        _refuse_both_triangles(path, header, rows, cols)
        images, is_off = _mirror_images(path, header, rows, cols, values), rows != cols
        rows, cols = np.append(rows, cols[is_off]), np.append(cols, rows[is_off])
        values = np.append(values, images[is_off])
    return COOTensor.from_triplets(rows, cols, values, header.shape, copy=False).to_csr()


def write_market(file: IO[bytes], matrix: CSRTensor | Array) -> None:
    """Write values widened to 64 bits, so that their shortest decimals read back exactly."""
    wide: Any = matrix.astype(_WRITTEN_AS[matrix.dtype.kind])
    field, is_sparse = _FIELDS[wide.dtype.kind], isinstance(wide, CSRTensor)
    if wide.size:
        source = wide.to_coo().to_scipy(copy=False) if is_sparse else wide
        require("scipy.io", "io").mmwrite(file, source, symmetry="general")
    else:  # SciPy writes every empty matrix as real
        layout, entries = ("coordinate", " 0") if is_sparse else ("array", "")
        sizes = f"{wide.shape[0]} {wide.shape[1]}{entries}"
        file.write(f"%%MatrixMarket matrix {layout} {field} general\n{sizes}\n".encode())
