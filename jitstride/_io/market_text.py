"""From a Matrix Market file's bytes to its numbers. We check the lines; SciPy converts them."""

import io
import itertools
import re
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import IO, Any

import numpy as np

from jitstride._io.market_header import LINE, VALUES_PER_ENTRY, Header, excerpt
from jitstride._io.source import BYTES_PER_WORK, read_text
from jitstride._kernels import Array
from jitstride._kernels.text.tidy import (
    END,
    ENTRIES,
    FAULT,
    MAX_LINE,
    REPORT_WIDTH,
    sign_zeros,
    tidy_lines,
)
from jitstride._optional import require
from jitstride._runtime.threads import get_num_threads, tasks_for

_INTEGER = re.compile(rb"[+-]?\d+")
_REAL = re.compile(rb"[+-]?((\d+(\.\d*)?|\.\d+)([ed][+-]?\d+)?|inf|infinity|nan)", re.IGNORECASE)
_DTYPES = {"integer": np.int64, "unsigned-integer": np.uint64, "complex": np.complex128}


def threaded(name: str) -> Callable[..., Any]:
    """Return SciPy's reader or writer, held to our thread count.

    They take theirs from a global of their module, which is not ours to change. So the functions
    of that module are bound to a copy of its globals.
    """
    function = getattr(require("scipy.io", "io"), name)
    scope = dict(getattr(function, "__globals__", {}))
    for key, value in scope.items():
        if isinstance(value, FunctionType) and value.__module__ == scope["__name__"]:
            scope[key] = FunctionType(
                value.__code__, scope, key, value.__defaults__, value.__closure__
            )
            scope[key].__kwdefaults__ = value.__kwdefaults__
    scope["PARALLELISM"] = get_num_threads()
    return scope.get(name, function)


def _describe_fault(line: bytes, header: Header) -> str:
    if len(line := line.partition(b"%")[0].rstrip()) > MAX_LINE:
        return f"it has {len(line)} characters, and the limit is {MAX_LINE}"
    words = line.split()
    extents = header.extents
    for position, word in enumerate(words):
        is_index = position < len(extents)
        if b"," in word:
            return (
                f"{excerpt(word)} has a comma: write decimals with a point, and separate by spaces"
            )
        if (is_index or "integer" in header.field) and not _INTEGER.fullmatch(word):
            expected = "an index" if is_index else f"a value in an {header.field} file"
            return f"{excerpt(word)} is not an integer, as {expected} must be"
        if is_index and (len(word) > 40 or not 1 <= int(word) <= extents[position]):
            name = ("row", "column")[position]
            return f"the {name} index is {excerpt(word)}, expected 1 to {extents[position]}"
        if not _REAL.fullmatch(word):
            return f"{excerpt(word)} is not a number"
    if len(words) != (expected_count := len(extents) + VALUES_PER_ENTRY[header.field]):
        return f"it has {len(words)} numbers, and a {header.field} entry has {expected_count}"
    return "numbers must be separated by spaces or tabs"


def _line_at(file: IO[bytes], position: int) -> tuple[int, bytes]:
    """Return the number and the text of a line. Tidying overwrote them, so read the file again."""
    text = read_text(file).tobytes()
    breaks = sum(text.count(mark, 0, position) for mark in (b"\n", b"\r"))
    line = LINE.match(text, position)
    return 1 + breaks - text.count(b"\r\n", 0, position), line[1] if line else b""


def line_of_entry(file: IO[bytes], header: Header, entry: int) -> int:
    """Return the number of the line that holds an entry, counted from 0."""
    lines = LINE.finditer(read_text(file).data, header.body_start)
    entries = (line for line in lines if line[1].partition(b"%")[0].strip())
    return _line_at(file, next(itertools.islice(entries, entry, None)).start())[0]


class _Joined(io.RawIOBase):
    """Several buffers read as one stream, without copying them together."""

    def __init__(self, parts: list[memoryview]) -> None:
        self._parts: Iterator[memoryview] = iter(parts)
        self._current = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._current:
            self._current = next(filter(None, self._parts), self._current)
        size = min(len(buffer), len(self._current))
        buffer[:size], self._current = self._current[:size], self._current[size:]
        return size


def _tidy(file: IO[bytes], text: Array, header: Header) -> tuple[Array, int]:
    """Check and respell the entry lines. Return the runs that `sign_zeros` takes, and the count."""
    size = text.size - header.body_start
    tasks = tasks_for(size // BYTES_PER_WORK)
    middles = (
        LINE.match(text.data, header.body_start + size * t // tasks) for t in range(1, tasks)
    )
    cuts = np.array([header.body_start, *(m.end() if m else text.size for m in middles), text.size])
    extents = np.array(header.extents, np.int64)
    report = np.empty((tasks, REPORT_WIDTH), np.int64)
    values, are_integers = VALUES_PER_ENTRY[header.field], "integer" in header.field
    tidy_lines(tasks, text, cuts, extents, values, are_integers, report)
    if faults := [position for position in report[:, FAULT].tolist() if position >= 0]:
        number, line = _line_at(file, faults[0])
        raise ValueError(f"line {number}, {excerpt(line)}: {_describe_fault(line, header)}")
    found = int(report[:, ENTRIES].sum())
    if header.entries is not None and found != header.entries:
        hint = ": is it truncated?" if found < header.entries else ""
        raise ValueError(
            f"the header promises {header.entries} entries, the file has {found}{hint}"
        )
    firsts = (report[:, ENTRIES].cumsum() - report[:, ENTRIES]) * values
    return np.column_stack([cuts[:-1], report[:, END], firsts]), found


def read_numbers(file: IO[bytes], text: Array, header: Header) -> tuple[Array, ...]:
    """Return the rows, columns and values as they are listed; of an array file, only the values."""
    runs, entries = _tidy(file, text, header)
    parts = [text[start:end].data for start, end, _ in runs]
    if not entries:
        values: Array = np.empty(0, _DTYPES.get(header.field, np.float64))
        return (np.empty(0, np.int32),) * 2 * header.is_coordinate + (values,)
    if len(header.extents) == 1:  # SciPy reads no vectors, so give each entry its column
        parts = [memoryview(re.sub(rb"(?m)^\d+", rb"\g<0> 1", bytes(part))) for part in parts]
    rows, cols = header.shape
    layout, sizes = "array", f"{entries} 1"
    if header.is_coordinate:
        layout, sizes = "coordinate", f"{rows} {cols} {entries}"
    top = f"%%MatrixMarket matrix {layout} {header.field} general\n{sizes}\n"
    stream = io.BufferedReader(_Joined([memoryview(top.encode()), *parts]), 1 << 18)
    try:
        matrix = threaded("mmread")(stream, spmatrix=False)
    except (ValueError, OverflowError) as error:
        if not (found := re.match(r"Line (\d+): (.*)", str(error))):
            raise ValueError(str(error)) from None
        number = line_of_entry(file, header, int(found[1]) - 1 - top.count("\n"))
        raise ValueError(f"line {number}: {found[2]}") from None
    if header.is_coordinate:
        return matrix.row, matrix.col, matrix.data
    values = matrix.ravel()
    if values.dtype.kind in "fc":  # SciPy adds an array's numbers to zeros
        sign_zeros(len(runs), text, runs, values.view(np.float64))
    return (values,)
