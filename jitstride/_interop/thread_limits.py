"""Let `threadpoolctl.threadpool_limits` see our thread count, without importing threadpoolctl.

Importing it would set `KMP_DUPLICATE_LIB_OK` for the whole process, so we wait until others do.
"""

import importlib.util
import sys
from typing import Any

from jitstride._runtime.threads import checkpoint, get_num_threads, limit_threads


class _Count(int):
    """threadpoolctl ends a limit by setting the count that it read before, and so hands this back.

    Setting just the number would make a limit last that another thread had set at the time.
    """

    def __init__(self, _: int) -> None:
        self.restore = checkpoint()

    def __reduce__(self) -> tuple[Any, ...]:
        return int, (int(self),)


def _register(threadpoolctl: Any) -> None:
    if not hasattr(threadpoolctl, "register"):  # before version 3.2
        return
    importlib.import_module("llvmlite.binding")

    class Controller(threadpoolctl.LibController):
        user_api = internal_api = "jitstride"
        # A controller must name a loaded library, and this one compiles our kernels.
        filename_prefixes = ("libllvmlite", "llvmlite")

        def get_num_threads(self) -> int:
            return _Count(get_num_threads())

        def set_num_threads(self, num_threads: int) -> None:
            if isinstance(num_threads, _Count):
                num_threads.restore()
            elif num_threads > 0:
                limit_threads(num_threads)

        def get_version(self) -> str:
            return str(sys.modules["jitstride"].__version__)

    threadpoolctl.register(Controller)


class _ImportWatcher:
    """Registers when threadpoolctl is imported: its first limit may precede any call of ours."""

    _is_searching = False

    def find_spec(self, name: str, *_: Any) -> Any:
        if name != "threadpoolctl" or self._is_searching:
            return None
        self._is_searching = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._is_searching = False
        if spec is not None:
            spec.loader = _RegisteringLoader(spec.loader)
        return spec


class _RegisteringLoader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        _register(module)


if "threadpoolctl" in sys.modules:
    _register(sys.modules["threadpoolctl"])
else:
    sys.meta_path.insert(0, _ImportWatcher())
