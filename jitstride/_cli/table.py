"""A table of numbers in text, as NumPy, pandas, R or a spreadsheet writes it."""

import csv
import re

import numpy as np

from jitstride._kernels import Array

_SPELLINGS = str.maketrans({"\N{MINUS SIGN}": "-", "D": "e", "d": "e", " ": None})
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")  # as 1,234.5
_DECIMAL_COMMA = re.compile(r"[+-]?\d+,\d+([eE][+-]?\d+)?")
_COMMENT = re.compile(r"#(?![A-Z/0]+[!?]|N/A).*")  # but a spreadsheet's #DIV/0! is a cell
_FIRST_VALUE = re.compile(  # a number, or what stands for a missing one
    r"""[\s"'(,;]*[-+\N{MINUS SIGN}]?(\.?\d|#|(nan|inf|n/?a|null|none)\b)""", re.IGNORECASE
)

Row = tuple[int, list[str]]  # a line's number, and its cells


def _number(cell: str) -> complex | None:
    """Parentheses are how NumPy writes a complex number, but an accountant a negative one."""
    if "_" in cell or ("(" in cell and "j" not in cell):
        return None
    try:
        return complex(cell)
    except ValueError:
        pass
    try:
        return None if re.search(r"\d\s+\d", cell) else complex(cell.translate(_SPELLINGS))
    except ValueError:
        return None


def _rows(lines: list[tuple[int, str]]) -> list[Row]:
    """Split at the first of semicolons, tabs and commas that occurs, or else at spaces."""
    numbers, texts = zip(*lines, strict=True)
    delimiter = next((mark for mark in ";\t," if any(mark in text for text in texts)), " ")
    with_commas = [line for line in lines if "," in line[1]] if delimiter == "," else []
    for pattern in (_DECIMAL_COMMA, _GROUPED) if with_commas else ():
        if all(pattern.fullmatch(text.strip()) for _, text in with_commas):
            raise ValueError(
                f"line {with_commas[0][0]}, {with_commas[0][1].strip()!r}, could be one number or "
                "two: write decimals with a point, and no separator of thousands"
            )
    if delimiter == " ":
        texts = tuple(" ".join(text.split()) for text in texts)
    cells = (next(csv.reader([text], delimiter=delimiter, skipinitialspace=True)) for text in texts)
    rows = [[cell.strip() for cell in row] for row in cells]
    used = [j for j in range(max(map(len, rows))) if any(row[j : j + 1] > [""] for row in rows)]
    return [
        (n, [row[j] for j in used if j < len(row)]) for n, row in zip(numbers, rows, strict=True)
    ]


def _with_decimal_points(rows: list[Row]) -> list[Row]:
    """Turn decimal commas into points, unless they might separate thousands."""
    cells = [cell for _, row in rows for cell in row]
    with_commas = [cell for cell in cells if "," in cell]
    if any("." in cell for cell in cells) or all(map(_GROUPED.fullmatch, with_commas)):
        return rows
    return [(number, [cell.replace(",", ".") for cell in row]) for number, row in rows]


def _fault(number: int, cell: str) -> ValueError:
    advice = ""
    if "(" in cell:
        advice = ": write a negative one with a minus sign"
    elif "," in cell:
        advice = ": write decimals with a point, and no separator of thousands"
    return ValueError(
        f"line {number}: {repr(cell[:60]) if cell else 'an empty cell'} is not a number{advice}"
    )


def parse_table(text: str) -> Array:
    """Return the numbers as a 2-D array, without titles, comments and row labels."""
    bare = (_COMMENT.sub("", line) for line in text.splitlines())
    lines = [(n, line) for n, line in enumerate(bare, 1) if line.strip(' \t,;"')]
    first = next((i for i, (_, line) in enumerate(lines) if _FIRST_VALUE.match(line)), None)
    if first is None:
        raise (
            _fault(lines[-1][0], lines[-1][1].strip())
            if lines
            else ValueError("it holds no numbers")
        )
    # pandas and R leave the title of their row labels empty, and pandas numbers untitled columns.
    first += bool(re.fullmatch(r"([,;\t])0(\1\d+)*", lines[first][1]) and lines[first + 1 :])
    title = lines[first - 1][1] if first else ""
    has_labels = bool(re.match(r'("")?[,;\t]', title)) and lines[first][1][0] not in ",;\t"
    rows = _with_decimal_points([(n, row[has_labels:]) for n, row in _rows(lines[first:])])
    table = np.empty((len(rows), len(rows[0][1])), complex)
    for i, (number, row) in enumerate(rows):
        if len(row) != table.shape[1]:
            raise ValueError(
                f"line {number} has {len(row)} cell(s), but line {rows[0][0]} has {table.shape[1]}"
            )
        values = [*map(_number, row)]
        if None in values:
            raise _fault(number, row[values.index(None)])
        table[i] = values
    return table if table.imag.any() else table.real
