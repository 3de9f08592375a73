"""Right-hand sides and solutions in files, as the columns of a dense array."""

import warnings
from pathlib import Path

import numpy as np

import jitstride as js
from jitstride._io.files import SUFFIXES, suffix_of
from jitstride._io.replacing import replacing
from jitstride._kernels import Array

_NUMPY_SUFFIXES = (".npy", ".txt")
_READ = (*SUFFIXES, *_NUMPY_SUFFIXES)
WRITTEN = tuple(suffix for suffix in _READ if suffix != ".npz")


def _read_numpy(path: Path) -> Array:
    if path.suffix.lower() == ".npy":
        with path.open("rb") as file:
            return np.lib.format.read_array(file)
    with path.open(encoding="utf-8-sig") as text, warnings.catch_warnings(action="ignore"):
        table = np.loadtxt(text, complex, ndmin=2)  # warns of an empty file, whose shape is refused
    return table if table.imag.any() else table.real


def read(path: Path, rows: int) -> Array:
    """Return one or more columns of so many rows. A single row counts as a column."""
    if suffix_of(path, _READ) not in _NUMPY_SUFFIXES:
        table = js.load(path)
    else:
        try:
            table = js.from_numpy(_read_numpy(path))
        except (ValueError, TypeError) as error:
            raise ValueError(f"{path}: {error}") from None
    shape = tuple(table.shape)
    is_row = shape in ((rows,), (1, rows))
    if not is_row and (len(shape) != 2 or shape[0] != rows or not shape[1]):
        raise ValueError(f"{path} has shape {shape}, but the matrix has {rows} rows")
    dense = table.numpy() if isinstance(table, js.Tensor) else table.toarray()
    return dense.reshape(rows, 1) if is_row else dense


def write(path: Path, table: Array) -> None:
    """Replace a file. In NumPy's formats, a single column is a vector."""
    if (suffix := suffix_of(path, WRITTEN)) not in _NUMPY_SUFFIXES:
        js.save(path, table)
        return
    save = np.save if suffix == ".npy" else np.savetxt
    with replacing(path) as file:
        save(file, table[:, 0] if table.shape[1] == 1 else table)
