"""A disk cache that many processes can share: one checksummed file per compiled signature.

Numba's own cache keeps a shared index, which racing processes can corrupt, and does not notice an
edited callee. Here anything that goes wrong is a miss.
"""

import contextlib
import hashlib
import os
import pickle
import sys
import uuid
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import compiler, serialize
from numba.core.runtime import rtsys

_PACKAGE = Path(__file__).resolve().parents[1]
_COMPILED_FOLDERS = ("_runtime", "_kernels", "_interop")
_CODEGEN_SETTINGS = ("BOUNDSCHECK", "OPT", "LOOP_VECTORIZE", "SLP_VECTORIZE", "DEBUGINFO_DEFAULT")
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def _hash_sources() -> bytes:
    """Return a digest of all source that ends up in compiled code, or b"" if there is none."""
    paths = sorted(path for name in _COMPILED_FOLDERS for path in (_PACKAGE / name).rglob("*.py"))
    try:
        return hashlib.sha256(b"".join(map(Path.read_bytes, paths))).digest() if paths else b""
    except OSError:
        return b""


# Taken at import, so that it describes the code that is running, not a later upgrade.
SOURCE_DIGEST = _hash_sources()


def folders() -> list[Path]:
    """Return the cache folders in order of preference: all are read, the first writable written."""
    install = "jitstride-" + hashlib.sha256(os.fsencode(_PACKAGE)).hexdigest()[:12]
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR, install)]
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    in_package = _PACKAGE / "__pycache__" / "kernels"
    return [in_package, user_cache / install] if user_cache.is_absolute() else [in_package]


def writable_folder() -> Path | None:
    """Return the folder that new kernels are saved in, creating it if need be."""
    for folder in folders():
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                return folder
    return None


def _checksum(file_name: str, payload: bytes) -> bytes:
    return hashlib.sha256(SOURCE_DIGEST + file_name.encode() + payload).digest()


class KernelCache:
    """Stands in for the cache object of one Numba dispatcher."""

    cache_path = None

    def __init__(self, name: str) -> None:
        self._name = name

    def _file_name(self, argument_types: Any, codegen: Any) -> str:
        key = (
            [str(argument) for argument in argument_types],
            codegen.magic_tuple(),
            (sys.implementation.cache_tag, getattr(sys, "abiflags", ""), EXTENSION_SUFFIXES[:1]),
            (numba.__version__, llvmlite.__version__, np.__version__),
            [repr(getattr(numba.config, name, None)) for name in _CODEGEN_SETTINGS],
        )
        return f"{self._name}-{hashlib.sha256(repr(key).encode()).hexdigest()[:24]}.kernel"

    def load_overload(self, argument_types: Any, context: Any) -> Any:
        """Return the compiled function, or None for a miss."""
        for folder in folders():
            with contextlib.suppress(Exception):
                name = self._file_name(argument_types, context.codegen())
                content = (folder / name).read_bytes()
                payload = content[_CHECKSUM_BYTES:]
                if content[:_CHECKSUM_BYTES] == _checksum(name, payload):
                    # Unlike Numba's cache, skip loading the compiler's registries: it is slow.
                    rtsys.initialize(context)
                    return compiler.CompileResult._rebuild(context, *pickle.loads(payload))
        return None

    def save_overload(self, argument_types: Any, result: Any) -> None:
        """Store a compiled function, if there is a place for it."""
        folder = writable_folder()
        if folder is None:
            return
        draft = folder / f"{uuid.uuid4().hex}.tmp"
        with contextlib.suppress(Exception):
            if result.library.has_dynamic_globals:
                return
            name = self._file_name(argument_types, result.codegen)
            payload = serialize.dumps(result._reduce())
            try:
                draft.write_bytes(_checksum(name, payload) + payload)
                draft.replace(folder / name)
            finally:
                draft.unlink(missing_ok=True)


def attach(dispatcher: Any) -> None:
    """Give a dispatcher a disk cache. The hook is private to Numba: without it, there is none."""
    if SOURCE_DIGEST and hasattr(dispatcher, "_cache"):
        dispatcher._cache = KernelCache(dispatcher.py_func.__qualname__)
