"""Modules that are imported, and attributes that are computed, when first used.

Loading a kernel needs LLVM, but nothing of Numba.
"""

import importlib
from collections.abc import Callable
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


class on_demand(Generic[Value]):
    """Like `functools.cached_property`, but without the lock that Python 3.11 takes.

    That lock is slow, and a fork can leave it held. Of threads that race, the first to finish wins.
    """

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute, self._name, self.__doc__ = compute, compute.__name__, compute.__doc__

    def __get__(self, owner: Any, _: Any = None) -> Value:
        if owner is None:
            return self  # type: ignore[return-value]
        value: Value = owner.__dict__.setdefault(self._name, self._compute(owner))
        return value


class Lazy:
    """Stands for a module."""

    def __init__(self, name: str) -> None:
        self.__name__, self._module = name, None

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("_"):  # such as inspecting tools ask for
            raise AttributeError(attribute)
        # It is kept, since even a module that is loaded cannot be imported once Python shuts down.
        module: Any = self._module or importlib.import_module(self.__name__)
        self._module = module
        setattr(self, attribute, value := getattr(module, attribute))
        return value


numba: Any = Lazy("numba")
types: Any = Lazy("numba.types")
binding: Any = Lazy("llvmlite.binding")
cgutils: Any = Lazy("numba.core.cgutils")
own_types: Any = Lazy("jitstride._runtime.compiler.own_types")
