"""Let `threadpoolctl.threadpool_limits` see our thread count, without importing threadpoolctl.

Importing it would set `KMP_DUPLICATE_LIB_OK` for the whole process, so we wait until others do.
"""

import importlib
import sys
from typing import Any

from jitstride._optional import when_imported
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


when_imported("threadpoolctl", _register)  # its first limit may precede any call of ours
