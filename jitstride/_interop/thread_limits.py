"""Let `threadpoolctl.threadpool_limits` see our thread count, without importing threadpoolctl."""

import importlib.util
import sys
from typing import Any

from jitstride._runtime.threads import process_thread_count, set_num_threads


def _register(threadpoolctl: Any) -> None:
    if not hasattr(threadpoolctl, "register"):  # before version 3.2
        return

    class Controller(threadpoolctl.LibController):
        user_api = internal_api = "jitstride"
        # A controller must name a loaded library, and this one compiles our kernels.
        filename_prefixes = ("libllvmlite", "llvmlite")

        def get_num_threads(self) -> int:
            return process_thread_count()

        def set_num_threads(self, num_threads: int) -> None:
            if num_threads > 0:
                set_num_threads(num_threads)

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
