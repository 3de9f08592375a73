"""Compiled functions on disk, a file each: those that came with the package, and the user's cache.

A file is a checksum, then lines for the target and the symbols that the code needs, then an object
file. Its name is a digest of the source, the argument types and the Python build. Any number of
processes may share a folder, and anything that goes wrong is a miss.
"""

import contextlib
import functools
import hashlib
import os
import sys
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from typing import NamedTuple

from jitstride._runtime.target import SHIPPED, Target, checks_bounds, host

_PACKAGE = Path(__file__).resolve().parents[1]
_CHECKSUM_BYTES = hashlib.sha256().digest_size


class Object(NamedTuple):
    """Machine code with one entry point, and the symbols of others that it uses."""

    code: bytes
    needs: tuple[str, ...]


def _digest(text: object) -> str:
    return hashlib.sha256(repr(text).encode()).hexdigest()[:24]


@functools.cache
def _compiler_digest() -> str:
    """The compiler is not imported unless it is needed, so its files stand for it."""
    files = sorted((_PACKAGE / "_runtime" / "compiler").glob("*.py*"))
    build = sys.implementation.cache_tag, getattr(sys, "abiflags", ""), EXTENSION_SUFFIXES[:1]
    return _digest((build, [hashlib.sha256(path.read_bytes()).digest() for path in files]))


def name_for(label: str, identity: object) -> str:
    """Return the name of a file and of its entry point."""
    return f"{label}_{_digest((identity, _compiler_digest(), checks_bounds()))}"


@functools.cache
def _target_name() -> str:
    return f"{host().cpu}-{_digest(host()._replace(triple=host().platform))[:8]}"


def cache_folders() -> list[Path]:
    """Return the cache folders in order of preference: all are read, the first writable written."""
    target = _target_name()
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen, "jitstride", target)]
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    folders = _PACKAGE / "__pycache__" / "kernels", user_cache / "jitstride"
    return [folder / target for folder in folders if folder.is_absolute()]


def writable_folder() -> Path | None:
    """Return the folder that new kernels are saved in, creating it if need be."""
    for folder in cache_folders():
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                return folder
    return None


def _checksum(name: str, payload: bytes) -> bytes:
    return hashlib.sha256(name.encode() + payload).digest()


@functools.lru_cache(maxsize=8)
def _runs_here(line: bytes) -> bool:
    triple, cpu, features, is_portable = line.decode().split("\t")
    return host().runs(Target(triple, cpu, features, is_portable == "True"))


def read(path: Path) -> Object | None:
    """Return a file's object, if it is whole and runs on this CPU."""
    try:
        content = path.read_bytes()
    except OSError:
        return None
    payload = content[_CHECKSUM_BYTES:]
    if content[:_CHECKSUM_BYTES] != _checksum(path.stem, payload):
        return None
    target, needs, code = payload.split(b"\n", 2)
    return Object(code, tuple(needs.decode().split())) if _runs_here(target) else None


def foreign_target(name: str) -> str | None:
    """Return the platform and the CPU of the package's own file, unless it runs here."""
    with contextlib.suppress(OSError, ValueError):
        line = (SHIPPED / f"{name}.kernel").read_bytes()[_CHECKSUM_BYTES:].partition(b"\n")[0]
        return None if _runs_here(line) else " ".join(line.decode().split("\t")[:2])
    return None


def paths_for(name: str) -> list[Path]:
    """Return where the object of a name may be, the package's own first."""
    return [folder / f"{name}.kernel" for folder in (SHIPPED, *cache_folders())]


def save(name: str, compiled: Object) -> None:
    """Store an object in the cache, if there is a place for it."""
    if folder := writable_folder():
        lines = "\t".join(map(str, host())), " ".join(compiled.needs)
        payload = b"\n".join([*map(str.encode, lines), compiled.code])
        draft = folder / f"{os.urandom(12).hex()}.tmp"
        with contextlib.suppress(OSError):
            try:
                draft.write_bytes(_checksum(name, payload) + payload)
                draft.replace(folder / f"{name}.kernel")
            finally:
                draft.unlink(missing_ok=True)
