"""Compile the common kernels while the package is built. If that fails, the build goes on."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_FOLDER = "jitstride/_precompiled"
_LONGEST_SECONDS = 1800


def _is_wanted() -> bool:
    return os.environ.get("JITSTRIDE_PRECOMPILE", "").lower() not in ("0", "no", "off", "false")


class Precompile(BuildHookInterface):
    def dependencies(self) -> list[str]:
        return list(self.metadata.core.dependencies) if _is_wanted() else []

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._scratch = tempfile.TemporaryDirectory()
        if not _is_wanted():
            return
        is_editable = version == "editable"
        folder = Path(self.root, _FOLDER) if is_editable else Path(self._scratch.name)
        # Code with checks would not be found by a process that runs without them.
        variables = os.environ | {"NUMBA_BOUNDSCHECK": "0", "PYTHONOPTIMIZE": ""}
        command = [sys.executable, "-B", "-m", "jitstride._precompile", str(folder)]
        try:
            subprocess.run(
                command, cwd=self.root, env=variables, check=True, timeout=_LONGEST_SECONDS
            )
        except (OSError, subprocess.SubprocessError) as error:
            self.app.display_warning(f"jitstride: some kernels will compile at first use: {error}")
        if not is_editable and any(folder.glob("*.kernel")):
            build_data["force_include"][str(folder)] = _FOLDER
            build_data["pure_python"] = False
            build_data["infer_tag"] = True

    def finalize(self, *_: Any) -> None:
        self._scratch.cleanup()
