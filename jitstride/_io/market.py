"""Matrix Market files as tensors, with their symmetry written out."""

from types import SimpleNamespace
from typing import IO, Any

import numpy as np

from jitstride._entries import convert, layouts
from jitstride._entries.entries import Entries
from jitstride._exchange.scipy import to_scipy
from jitstride._io.market_header import UNSIGNED_REMARK, Header, read_header
from jitstride._io.market_text import line_of_entry, read_numbers, threaded
from jitstride._io.source import read_text
from jitstride._kernels import Array
from jitstride._passes import gathered

_WRITTEN_AS = {"b": "i8", "i": "i8", "u": "i8", "f": "f8", "c": "c16"}
_FIELDS = {"i": "integer", "f": "real", "c": "complex"}


def _mirror_images(
    file: IO[bytes], header: Header, rows: Array, cols: Array, values: Array
) -> Array:
    """Return what each value implies across the diagonal, after checking that it can."""
    if header.symmetry != "skew-symmetric":
        return values.conj() if header.symmetry == "hermitian" else values
    images = -values
    faults = {"the diagonal of a skew-symmetric matrix must be 0": rows == cols}
    if values.dtype.kind in "iu":
        faults[f"the value's negative does not fit {values.dtype}"] = (images < 0) == (values < 0)
    for rule, applies in faults.items():
        if (is_bad := applies & (values != 0)).any():
            raise ValueError(f"line {line_of_entry(file, header, int(is_bad.argmax()))}: {rule}")
    return images


def _refuse_both_triangles(file: IO[bytes], header: Header, rows: Array, cols: Array) -> None:
    is_lower, is_upper = rows > cols, rows < cols
    if not (is_lower.any() and is_upper.any()):
        return
    sides = (is_lower + np.uint8(0)) + 1j * is_upper
    folded = np.maximum(rows, cols), np.minimum(rows, cols)
    counts = convert.canonical(layouts.triplets(*folded, sides, header.shape, copy=False))
    clashes = np.flatnonzero((counts.values.real > 0) & (counts.values.imag > 0))
    if clashes.size:
        row, col = (int(indices[clashes[0]]) for indices in counts.pattern.arrays)
        first, second = (
            line_of_entry(file, header, int(((rows == i) & (cols == j)).argmax()))
            for i, j in ((row, col), (col, row))
        )
        raise ValueError(
            f"line {first} has ({row + 1}, {col + 1}) and line {second} has "
            f"({col + 1}, {row + 1}), but in a {header.symmetry} file each implies the other: "
            "if it lists the whole matrix, its banner should say 'general'"
        )


def _dense(file: IO[bytes], header: Header, values: Array) -> Array:
    if header.symmetry == "general":
        return gathered(values.reshape(header.shape[::-1]).T)
    cols, rows = np.triu_indices(header.shape[0], int(header.symmetry == "skew-symmetric"))
    dense = np.zeros(header.shape, values.dtype)
    dense[cols, rows] = _mirror_images(file, header, rows, cols, values)
    dense[rows, cols] = values
    return dense


def read_market(file: IO[bytes]) -> Entries | Array:
    """Return a coordinate file as `compact` does, and an array file as a dense array."""
    text = read_text(file)
    header = read_header(text.data)
    *indices, values = read_numbers(file, text, header)
    del text
    is_general = header.symmetry == "general"
    if (
        header.was_unsigned
        and header.field == "integer"
        and is_general
        and values.min(initial=0) >= 0
    ):
        values = values.view(np.uint64)
    if not header.is_coordinate:
        return _dense(file, header, values)
    rows, cols = indices
    if not is_general:
        _refuse_both_triangles(file, header, rows, cols)
        images, is_off = _mirror_images(file, header, rows, cols, values), rows != cols
        rows, cols = np.append(rows, cols[is_off]), np.append(cols, rows[is_off])
        values = np.append(values, images[is_off])
    return convert.compact(layouts.triplets(rows, cols, values, header.shape, copy=False))


def write_market(file: Any, matrix: Entries | Array) -> None:
    """Write values widened to 64 bits, so that their shortest decimals read back exactly."""
    values = matrix.values if isinstance(matrix, Entries) else matrix
    kind, remark = values.dtype.kind, b""
    wide = np.dtype(_WRITTEN_AS[kind])
    if kind == "u" and values.max(initial=0) > np.iinfo(wide).max:
        wide = np.dtype(np.uint64)  # SciPy's own field, which few other readers know
    elif kind == "u":
        remark = UNSIGNED_REMARK
    source: Any = values.astype(wide, copy=False)
    if not values.size:  # SciPy writes every empty matrix as real
        layout, entries = ("array", "") if values is matrix else ("coordinate", " 0")
        banner = f"%%MatrixMarket matrix {layout} {_FIELDS[wide.kind]} general"
        sizes = f"{matrix.shape[0]} {matrix.shape[1]}{entries}"
        file.write(
            b"".join(line + b"\n" for line in (banner.encode(), remark, sizes.encode()) if line)
        )
        return
    if isinstance(matrix, Entries):
        source = to_scipy(matrix.with_values(source).triplets(), copy=False)
    # SciPy would seek if it could, which bzip2 and pipes refuse.
    stream, comment = SimpleNamespace(write=file.write, flush=file.flush), remark[1:].decode()
    threaded("mmwrite")(stream, source, comment=comment, symmetry="general")
