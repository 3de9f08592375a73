"""Right-hand sides and solutions in files, as the columns of a dense array."""

import csv
import io
import re
from pathlib import Path

import numpy as np

import jitstride as js
from jitstride._cli.table import parse_table
from jitstride._dtypes import value_dtype
from jitstride._io.files import SUFFIXES, ZIP_MAGIC, suffix_of
from jitstride._io.replacing import replacing
from jitstride._io.source import as_text, read_bytes
from jitstride._kernels import Array

_NUMPY_SUFFIXES = (".npy", ".txt", ".csv")
WRITTEN = tuple(suffix for suffix in (*SUFFIXES, *_NUMPY_SUFFIXES) if suffix != ".npz")
_BANNER = re.compile(r"[\s%]*matrixmarket", re.IGNORECASE)


def _read_any(path: Path) -> js.CSRTensor | js.COOTensor | js.Tensor:
    """The content tells the format, unless the name promises one."""
    file = io.BytesIO(content := path.read_bytes())
    if not content.startswith(ZIP_MAGIC) and not path.name.lower().endswith(SUFFIXES):
        try:
            if content.startswith(np.lib.format.MAGIC_PREFIX) or path.suffix.lower() == ".npy":
                array = np.lib.format.read_array(file)
                return js.tensor(array, value_dtype(array.dtype, "it"))
            if not _BANNER.match(text := as_text(read_bytes(file))):
                return js.from_numpy(parse_table(text))
        except (ValueError, TypeError, csv.Error) as error:
            raise ValueError(f"{path}: {error}") from None
    file.seek(0)
    file.name = str(path)
    return js.load(file)


def read(path: Path, rows: int) -> Array:
    """Return one or more columns of so many rows. A single row counts as a column."""
    table = _read_any(path)
    shape = tuple(table.shape)
    is_row = shape in ((rows,), (1, rows))
    if not is_row and (len(shape) != 2 or shape[0] != rows or not shape[1]):
        raise ValueError(f"{path} has shape {shape}, but the matrix has {rows} rows")
    dense = table.numpy() if isinstance(table, js.Tensor) else table.toarray()
    dense = dense.reshape(rows, 1) if is_row else dense
    if not (is_finite := np.isfinite(dense)).all():
        row, col = np.argwhere(~is_finite)[0]
        raise ValueError(
            f"{path} holds NaN or infinity: row {row + 1} of column {col + 1} is {dense[row, col]}"
        )
    return dense


def write(path: Path, table: Array) -> None:
    """Replace a file. In NumPy's formats, a single column is a vector."""
    if (suffix := suffix_of(path, WRITTEN)) not in _NUMPY_SUFFIXES:
        js.save(path, table)
        return
    table = table[:, 0] if table.shape[1] == 1 else table
    with replacing(path) as file:
        if suffix == ".npy":
            np.save(file, table)
        else:
            np.savetxt(file, table, delimiter="," if suffix == ".csv" else " ")
