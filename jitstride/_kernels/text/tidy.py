"""Check the entry lines of a Matrix Market file, and rewrite them in their plainest spelling.

Number parsers stop quietly at the first character that they do not expect. So every token is
checked whole here, and the parser gets only `token token token\\n`. The text must end in a line
break.

It is compiled for speed alone: the same check as a regular expression takes ten times as long, and
would double the time of a load. Putting the signs back on zeros in NumPy would add a quarter.
"""

from typing import Any

import numpy as np

from jitstride._kernels import Array
from jitstride._kernels.simd.scalars import get, offset, put
from jitstride._runtime.jit import inline, kernel, subroutine

END, ENTRIES, FAULT, REPORT_WIDTH = range(4)  # FAULT is where the first bad line starts, or -1
_SPACE, _TAB, _NEWLINE, _RETURN, _PERCENT, _PLUS, _MINUS, _POINT, _ZERO, _D, _E = b" \t\n\r%+-.0de"
_LOWER_CASE = 32
_INF, _NAN, _INFINITY = (int.from_bytes(word) for word in (b"inf", b"nan", b"infinity"))
_MAX_INDEX_DIGITS = 19  # so many cannot overflow 64 unsigned bits
MAX_LINE = 10_000  # characters, less any comment


@inline
def _is_break(char: int) -> bool:
    return (char == _NEWLINE) | (char == _RETURN)


@inline
def _ends_entry(char: int) -> bool:
    return _is_break(char) | (char == _PERCENT)


@inline
def _skip_blanks(text: Array, at: int) -> int:
    while (get(text, at) == _SPACE) | (get(text, at) == _TAB):
        at += 1
    return at


@inline
def _skip_digits(text: Array, at: int) -> int:
    while np.uint8(offset(text, at) - _ZERO) < 10:
        at += 1
    return at


@inline
def _skip_sign(text: Array, at: int) -> int:
    return at + ((get(text, at) == _PLUS) | (get(text, at) == _MINUS))


@subroutine
def _word_end(text: Array, at: int) -> int:
    """Return where `inf`, `infinity` or `nan` ends, or -1."""
    word, end = 0, at
    while (end < at + 8) & (get(text, end) > _ZERO):
        word = word << 8 | offset(text, end) | _LOWER_CASE
        end += 1
    return end if (word == _INF) | (word == _NAN) | (word == _INFINITY) else -1


@inline
def _number_end(text: Array, at: int, is_integer: bool) -> int:
    """Return where a number ends, or -1. Fortran's exponent letter D becomes E."""
    start = _skip_sign(text, at)
    end = _skip_digits(text, start)
    if is_integer:
        return end if end > start else -1
    has_point = get(text, end) == _POINT
    if has_point:
        end = _skip_digits(text, end + 1)
    if end == start + has_point:
        return _word_end(text, start)
    letter = offset(text, end) | _LOWER_CASE
    if (letter != _E) & (letter != _D):
        return end
    put(text, end, _E)
    start = _skip_sign(text, end + 1)
    end = _skip_digits(text, start)
    return end if end > start else -1


@inline
def _is_index(text: Array, start: int, end: int, extent: int) -> Any:
    if get(text, start) == _MINUS:
        return False
    while (get(text, start) == _PLUS) | (get(text, start) == _ZERO):
        start += 1
    index = np.uint64(0)
    for at in range(start, end):
        index = np.uint64(10) * index + np.uint64(offset(text, at) - _ZERO)
    return (end - start <= _MAX_INDEX_DIGITS) & (index != 0) & (index <= np.uint64(extent))


@kernel
def tidy_lines(
    task: int,
    tasks: int,
    text: Array,
    cuts: Array,
    extents: Array,
    values: int,
    are_integers: bool,
    report: Array,
) -> None:
    """Rewrite the lines in `cuts[task]:cuts[task + 1]` to the front of that range.

    An entry is one index for each of `extents`, and then `values` numbers.
    """
    at = written = get(cuts, task)
    entries, fault, tokens = 0, -1, extents.size + values
    while (at < get(cuts, task + 1)) & (fault < 0):
        line, count = at, 0
        at = _skip_blanks(text, at)
        while not _ends_entry(get(text, at)):
            is_index = count < extents.size
            end = _number_end(text, at, is_index | are_integers)
            if end < 0 or (is_index and not _is_index(text, at, end, get(extents, count))):
                count = -1
                break
            following = _skip_blanks(text, end)
            if (following == end and not _ends_entry(get(text, end))) or end - line > MAX_LINE:
                count = -1
                break
            at += get(text, at) == _PLUS
            if written != at:
                for i in range(end - at):
                    put(text, written + i, get(text, at + i))
            written += end - at
            count += 1
            at = following
            if written < at:  # else this is the end of the entry, which the loop has yet to see
                put(text, written, _SPACE)
            written += 1
        while not _is_break(get(text, at)):
            at += 1
        at += 1
        if count == tokens:
            put(text, written - 1, _NEWLINE)
            entries += 1
        elif count:
            fault = line
    put(report, task * REPORT_WIDTH + END, written)
    put(report, task * REPORT_WIDTH + ENTRIES, entries)
    put(report, task * REPORT_WIDTH + FAULT, fault)


@kernel
def sign_zeros(task: int, tasks: int, text: Array, runs: Array, numbers: Array) -> None:
    """Give zeros the signs that tidied text has for them.

    A row of `runs` is where a run of the text starts and ends, and the place of its first number.
    """
    at, stop, number = get(runs, 3 * task), get(runs, 3 * task + 1), get(runs, 3 * task + 2)
    while at < stop:
        if (get(text, at) == _MINUS) & (get(numbers, number) == 0):
            put(numbers, number, -0.0)
        while get(text, at) > _SPACE:
            at += 1
        at += 1
        number += 1
