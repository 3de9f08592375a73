"""Optional dependencies: import one on first use, or wait until others do."""

import contextlib
import importlib
import importlib.util
import sys
from collections.abc import Callable
from typing import Any


def require(module: str, extra: str) -> Any:
    """Import a module, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise ImportError(
            f"this needs {package}, which could not be imported ({error}): "
            f"run `pip install {package}`, or install jitstride with the extra [{extra}]",
            name=package,
        ) from error


class _ImportWatcher:
    """A finder that finds nothing by itself, but wraps the loader of one module."""

    _is_searching = False

    def __init__(self, name: str, action: Callable[[Any], None]) -> None:
        self._name, self._action = name, action

    def find_spec(self, name: str, *_: Any) -> Any:
        if name != self._name or self._is_searching:
            return None
        self._is_searching = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._is_searching = False
        if spec is not None:
            spec.loader = _ActingLoader(spec.loader, self._action)
        return spec

    def stop(self) -> None:
        with contextlib.suppress(ValueError):
            sys.meta_path.remove(self)


class _ActingLoader:
    def __init__(self, loader: Any, action: Callable[[Any], None]) -> None:
        self._loader, self._action = loader, action

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._action(module)


def when_imported(name: str, action: Callable[[Any], None]) -> Callable[[], None]:
    """Call a function with a module: now, or once others import it. Return a way to stop
    waiting."""
    watcher = _ImportWatcher(name, action)
    if sys.modules.get(name):
        action(sys.modules[name])
    else:
        sys.meta_path.insert(0, watcher)
    return watcher.stop
