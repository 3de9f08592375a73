"""Remember the results of view rules, since programs ask for the same few again and again."""

import functools
from collections.abc import Callable
from typing import Any

from jitstride._strided.layout import Ints, Layout

_IMMUTABLE = frozenset((int, type(None)))


@functools.lru_cache(maxsize=2048, typed=True)
def remembered_view(
    rule: Callable[..., Layout], shape: Ints, strides: Ints, *arguments: Any
) -> Layout:
    """Return `rule((shape, strides, 0), *arguments)`.

    Raises:
        TypeError: An argument is not a plain integer or None. Others may change later, as a tensor
            does, or may equal a valid argument without being one, as `(1.0,)` does.
    """
    if not _IMMUTABLE.issuperset(map(type, arguments)):
        raise TypeError("only integers are remembered")
    return rule((shape, strides, 0), *arguments)
