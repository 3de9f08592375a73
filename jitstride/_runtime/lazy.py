"""Modules that are imported when first used. Loading a kernel needs LLVM, but nothing of Numba."""

import importlib
from typing import Any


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
