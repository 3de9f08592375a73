"""Turn the arguments of `einsum` and `tensordot` into a label for each axis."""

import collections
import string
from collections.abc import Sequence
from typing import Any, NamedTuple

from jitstride._arrays import integer, integers
from jitstride._strided.layout import Ints, MismatchError, check_shape, wrap_dim

Label = str | int  # a letter; or an axis of an ellipsis, counted back from its end
Labels = tuple[Label, ...]
_LETTERS = string.ascii_uppercase + string.ascii_lowercase


class Equation(NamedTuple):
    """A sum of products. An operand's axis has its label's extent, or 1."""

    inputs: tuple[Labels, ...]
    output: Labels
    extents: dict[Label, int]


def _labels(term: str, dots: int) -> Labels:
    before, ellipsis, after = term.partition("...")
    for letter in before + after:
        if not letter.isalpha():
            raise MismatchError(
                f"subscripts {term!r} hold {letter!r}: expected letters and one '...'"
            )
    return *before, *range(-dots if ellipsis else 0, 0), *after


def equation(inputs: Sequence[Labels], output: Labels, shapes: Sequence[Ints]) -> Equation:
    """Return an equation whose operands agree on each extent."""
    extents: dict[Label, int] = {}
    for number, (labels, shape) in enumerate(zip(inputs, shapes, strict=True)):
        own: dict[Label, int] = {}
        for label, extent in zip(labels, shape, strict=True):
            known = own.get(label, extents.get(label, 1))
            if known != extent and (label in own or 1 not in (known, extent)):
                name = f"subscript {label}" if isinstance(label, str) else f"axis {label} of '...'"
                raise MismatchError(
                    f"{name} has extent {known}, and then {extent} in operand {number}"
                )
            own[label] = extent
        extents = own | extents | {label: extent for label, extent in own.items() if extent != 1}
    check_shape(tuple(extents[label] for label in output))
    return Equation(tuple(inputs), output, extents)


def parse(subscripts: str, shapes: tuple[Ints, ...]) -> Equation:
    """Return the equation that `einsum`'s subscripts state."""
    left, arrow, right = subscripts.replace(" ", "").partition("->")
    if len(terms := left.split(",")) != len(shapes):
        raise MismatchError(f"{subscripts!r} names {len(terms)} operands, but got {len(shapes)}")
    inputs = []
    for number, (term, shape) in enumerate(zip(terms, shapes, strict=True)):
        inputs.append(_labels(term, max(0, len(shape) - len(term) + 3)))
        if len(inputs[-1]) != len(shape):
            raise MismatchError(
                f"subscripts {term!r} do not fit operand {number}, of shape {shape}"
            )
    counts = collections.Counter(label for labels in inputs for label in labels)
    if not arrow:
        right = "..." + "".join(sorted(c for c in counts if isinstance(c, str) and counts[c] == 1))
    output = _labels(right, sum(isinstance(label, int) for label in counts))
    for label in output:
        if label not in counts or output.count(label) > 1:
            fault = "is repeated" if label in counts else "belongs to no operand"
            raise MismatchError(f"the output subscript {label} of {subscripts!r} {fault}")
    return equation(inputs, output, shapes)


def _spelled(sublist: Any) -> str:
    if not isinstance(sublist, list | tuple | range):
        raise TypeError(
            f"expected subscripts as a string, or a list after each operand: {sublist!r}"
        )
    for item in sublist:
        if item is not ... and not 0 <= integer(item, "a subscript") < len(_LETTERS):
            raise MismatchError(
                f"subscript {item} is out of range: expected 0 to {len(_LETTERS) - 1}"
            )
    return "".join("..." if item is ... else _LETTERS[item] for item in sublist)


def subscripts_and_operands(first: Any, rest: tuple[Any, ...]) -> tuple[str, Sequence[Any]]:
    """Accept PyTorch's list of operands, and the form in which a list of integers follows each."""
    if isinstance(first, str):
        is_listed = len(rest) == 1 and isinstance(rest[0], list | tuple) and len(rest[0]) > 0
        is_listed = is_listed and all(hasattr(item, "__dlpack__") for item in rest[0])
        return first, rest[0] if is_listed else rest
    inputs = ",".join(map(_spelled, rest[::2] or [first]))
    if len(rest) % 2:
        return inputs, (first, *rest[1::2])
    return f"{inputs}->{_spelled(rest[-1])}", (first, *rest[1:-1:2])


def checked_pairing(dims: Any) -> int | tuple[Ints, Ints]:
    """Return `tensordot`'s `dims` as a count, or as a tuple of dimensions for each operand."""
    if not (isinstance(dims, (list, tuple)) or getattr(dims, "ndim", 0) > 0):
        return integer(dims, "dims")
    if len(dims) != 2:
        raise MismatchError(f"dims must be a count, or two lists of dimensions: got {dims}")
    return integers(dims[0], "dims"), integers(dims[1], "dims")


def paired(first: Ints, second: Ints, dims: int | tuple[Ints, Ints]) -> Equation:
    """Return the equation of `tensordot` for two shapes."""
    if isinstance(dims, tuple):
        lefts, rights = dims
    elif 0 <= dims <= min(len(first), len(second)):
        lefts, rights = tuple(range(-dims, 0)), tuple(range(dims))
    else:
        raise MismatchError(f"cannot contract {dims} dimensions of shapes {first} and {second}")
    lefts = tuple(wrap_dim(dim, len(first)) for dim in lefts)
    rights = tuple(wrap_dim(dim, len(second)) for dim in rights)
    if not len(lefts) == len(rights) == len(set(lefts)) == len(set(rights)):
        raise MismatchError(f"dims {dims} must list as many distinct dimensions for each operand")
    labels = [*range(len(first), len(first) + len(second))]
    for left, right in zip(lefts, rights, strict=True):
        if not (first and second) or first[left] != second[right]:
            raise MismatchError(
                f"dimension {left} of shape {first} does not match dimension {right} of {second}"
            )
        labels[right] = left
    inputs = tuple(range(len(first))), tuple(labels)
    output = tuple(label for own in inputs for label in own if label not in lefts)
    return equation(inputs, output, (first, second))
