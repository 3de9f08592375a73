"""What every solver checks first: its numbers, vectors and preconditioner, on all ranks alike."""

import collections
import contextlib
import functools
import math
import numbers
from collections.abc import Iterator
from typing import Any

import numpy as np

from jitstride._arrays import as_ndarray, for_kernel
from jitstride._dtypes import DType, accumulator_dtype, inexact_dtype, value_dtype
from jitstride._interop.operators import as_operator, partition_of
from jitstride._kernels import Array
from jitstride._operators.foreign import Foreign
from jitstride._operators.operator import Operator, Partition
from jitstride._solvers.common.preconditioners import NAMED_PRECONDITIONERS

Preconditioner = Operator | str | None


@contextlib.contextmanager
def agreeing(A: Any) -> Iterator[list[Any]]:
    """Run checks that raise on all of a matrix's ranks, or on none.

    What decides the collective calls to come goes into the list, which must be equal on all.
    """
    partition = partition_of(A)
    with partition.together():
        yield (shared := [partition.name])
    if any(theirs != shared for theirs in partition.gather(shared)):
        raise ValueError("A, the options and the use of M must agree on all ranks")


def checked_number(value: Any, name: str, is_integer: bool = False, least: float = 0) -> Any:
    """Return an option as one of Python's own numbers."""
    if type(value) is (int if is_integer else float) and value >= least:
        return value
    number = value.item() if getattr(value, "ndim", None) == 0 else value
    if is_integer and isinstance(number, float) and number.is_integer():
        number = int(number)  # as in `maxiter=1e3`
    kind, noun = (numbers.Integral, "an integer") if is_integer else (numbers.Real, "a real number")
    if not isinstance(number, kind) or not number >= least:  # type: ignore[operator]
        bound = f" >= {least}" if math.isfinite(least) else ""
        raise ValueError(f"{name} must be {noun}{bound}, got {value!r}")
    return int(number) if is_integer else float(number)  # type: ignore[call-overload]


def checked_finite(value: Any, name: str) -> float:
    """Return a finite real number."""
    if not math.isfinite(number := checked_number(value, name, least=-math.inf)):
        raise ValueError(f"{name} must be finite, got {value!r}")
    return float(number)


def check_choice(value: Any, name: str, choices: tuple[Any, ...]) -> None:
    """Raise unless an option has one of some values."""
    if not np.isscalar(value) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}")


def checked_operator(given: Any, name: str, size: int) -> Operator | None:
    """Return an optional matrix, function or inverse of some size."""
    if given is None:
        return None
    operator = as_operator(given, name, size)
    if operator.shape != (size, size):
        raise ValueError(f"{name} has shape {operator.shape}, expected {(size, size)}")
    return operator


def checked_vector(data: Any, name: str, size: int) -> Array:
    """Return a vector, or a single column, as a vector."""
    array = as_ndarray(data, name)
    if array.shape not in ((size,), (size, 1)):
        raise ValueError(f"{name} has shape {array.shape}, expected ({size},) or ({size}, 1)")
    value_dtype(array.dtype, name)
    return array.reshape(size)


def checked_columns(data: Any, name: str, size: int) -> Array:
    """Return a vector or a block as a block."""
    array = as_ndarray(data, name)
    if not 1 <= array.ndim <= 2 or len(array) != size:
        raise ValueError(f"{name} has shape {array.shape}, expected ({size},) or ({size}, k)")
    value_dtype(array.dtype, name)
    return array if array.ndim == 2 else array[:, None]


def checked_preconditioner(M: Any, size: int) -> Preconditioner:
    """Return an operator, the name of one, or None."""
    if isinstance(M, str) and M not in NAMED_PRECONDITIONERS:
        names = ", ".join(map(repr, NAMED_PRECONDITIONERS))
        raise ValueError(f"M must be a matrix, an operator, a function or {names}, got {M!r}")
    return M if isinstance(M, str) else checked_operator(M, "M", size)


def check_ranks_of(M: Preconditioner, partition: Partition) -> None:
    """Raise on all of a partition's ranks, unless every rank of a distributed M is among them."""
    if partition.name is None and (not isinstance(M, Operator) or M.partition.name is None):
        return
    own = M.partition if isinstance(M, Operator) else Partition()
    users = collections.Counter(partition.gather((own.name, own.processes)))
    if any(name is not None and count != size for (name, size), count in users.items()):
        raise ValueError("a distributed M must agree on all its ranks, and A must span those")


def working_dtype(matrix: Operator, x: Array, *others: Any) -> DType:
    """Return the dtype for a matrix, a vector that it takes, and any other operators and arrays."""
    partition, parts = matrix.partition, (matrix, x, *others)

    def common(dtypes: list[DType]) -> DType:
        dtype = functools.reduce(np.promote_types, partition.gather(np.result_type(*dtypes)))
        return accumulator_dtype(inexact_dtype(dtype))

    dtypes = [part.dtype for part in parts if hasattr(part, "dtype")]
    stated = common(dtypes)
    if partition.processes == 1 and not any(isinstance(part, Foreign) for part in parts):
        return stated
    with partition.together():
        dtypes += [f.find_dtype(for_kernel(x, stated)) for f in parts if isinstance(f, Foreign)]
    return common(dtypes)
