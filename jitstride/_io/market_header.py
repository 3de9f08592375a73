"""The banner and the size line of a Matrix Market file."""

import re
from typing import NamedTuple

from jitstride._dtypes import INDEX_LIMIT
from jitstride._kernels.text.tidy import MAX_LINE

VALUES_PER_ENTRY = {"real": 1, "integer": 1, "unsigned-integer": 1, "complex": 2, "pattern": 0}
_BANNER_WORDS = {
    "object": ("matrix", "vector"),
    "format": ("coordinate", "array"),
    "field": tuple(VALUES_PER_ENTRY),
    "symmetry": ("general", "symmetric", "skew-symmetric", "hermitian"),
}
UNSIGNED_REMARK = b"%jitstride: unsigned"
LINE = re.compile(rb"([^\r\n]*)(?:\r\n?|\n)")


def excerpt(line: bytes) -> str:
    """Return the start of a line, quoted for a message, with invisible characters spelt out."""
    return repr(bytes(line[:60]).strip(b" \t").decode(errors="backslashreplace"))


class Header(NamedTuple):
    """What a file promises."""

    is_coordinate: bool
    field: str
    symmetry: str
    shape: tuple[int, int]
    entries: int | None  # a coordinate vector may give only its length
    body_start: int  # in bytes
    was_unsigned: bool  # an integer file that `save` made of unsigned values
    is_vector: bool  # one column, whose entries have one index

    @property
    def extents(self) -> tuple[int, ...]:
        """The extent of each index that an entry starts with."""
        return self.shape[: 2 - self.is_vector] if self.is_coordinate else ()


def _read_banner(line: bytes, number: int) -> list[str]:
    words = line.decode(errors="replace").lower().lstrip("% \t").split()
    if not words or words[0] != "matrixmarket":
        raise ValueError(
            f"line {number} is {excerpt(line)}, expected a Matrix Market banner such as "
            "'%%MatrixMarket matrix coordinate real general'"
        )
    words = ["real" if word == "double" else word for word in words[1:]]
    if words[:1] == ["vector"] and len(words) == 3:
        words.append("general")
    if len(words) != len(_BANNER_WORDS):
        raise ValueError(f"line {number}: the banner must name the {', '.join(_BANNER_WORDS)}")
    for word, (name, known) in zip(words, _BANNER_WORDS.items(), strict=True):
        if word not in known:
            raise ValueError(
                f"line {number}: the {name} is {word!r}, expected {' or '.join(known)}"
            )
    if words[1:3] == ["array", "pattern"]:
        raise ValueError(f"line {number}: an array cannot have the field 'pattern'")
    if words[0] == "vector" and words[3] != "general":
        raise ValueError(f"line {number}: a vector cannot be {words[3]}")
    return words


def read_header(text: memoryview) -> Header:
    """Parse the header of text that ends in a line break."""
    banner, was_unsigned = None, False
    for number, match in enumerate(LINE.finditer(text), 1):
        line = match[1].strip()
        was_unsigned |= line == UNSIGNED_REMARK
        if line and banner is None:
            banner = _read_banner(line[:MAX_LINE], number)
        elif banner and line and not line.startswith(b"%"):
            return _with_sizes(banner, line, number, match.end(), was_unsigned)
    raise ValueError("the file ends before its size line" if banner else "the file is empty")


def _with_sizes(
    banner: list[str], line: bytes, number: int, body_start: int, was_unsigned: bool
) -> Header:
    kind, layout, field, symmetry = banner
    names = ["rows", "columns", "entries"][: 3 if layout == "coordinate" else 2]
    words = line.partition(b"%")[0].split(maxsplit=len(names))
    is_vector = kind == "vector" and len(words) != len(names)  # some list it as a matrix
    if is_vector:
        names = ["rows"] if len(words) == 1 else ["rows", *names[2:]]
    if len(words) != len(names) or not all(re.fullmatch(rb"\+?\d{1,40}", word) for word in words):
        raise ValueError(
            f"line {number} is {excerpt(line)}, expected the numbers of {', '.join(names)}"
        )
    rows, cols, *listed = map(int, [words[0], b"1", *words[1:]] if is_vector else words)
    if max(rows, cols) > INDEX_LIMIT:
        raise ValueError(
            f"line {number}: the shape {rows} x {cols} is too large for 64-bit indices"
        )
    if symmetry != "general" and rows != cols:
        raise ValueError(f"line {number}: a {symmetry} matrix must be square, not {rows} x {cols}")
    triangle = rows * (rows - 1 if symmetry == "skew-symmetric" else rows + 1) // 2
    in_array = rows * cols if symmetry == "general" else triangle
    entries = in_array if layout == "array" else listed[0] if listed else None
    sizes = (rows, cols), entries, body_start
    return Header(layout == "coordinate", field, symmetry, *sizes, was_unsigned, is_vector)
