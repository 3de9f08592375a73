"""Writing a file so that a failure loses nothing, and a success changes nothing but its content."""

import contextlib
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import IO


def _inherit(target: Path, draft: Path) -> None:
    """Give the draft the target's owner, as far as this process may, and its permissions."""
    if hasattr(os, "chown"):
        status = target.stat()
        for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
            with contextlib.suppress(OSError):
                os.chown(draft, owner, group)
    with contextlib.suppress(PermissionError):  # some file systems have no modes
        shutil.copystat(target, draft)
    os.utime(draft)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Write beside the target, and take its place only when all is on disk."""
    if path.exists() and not path.is_file():  # a pipe or a device is written, not replaced
        with path.open("wb") as file:
            yield file
        return
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        if exists := target.exists():
            os.close(os.open(target, os.O_WRONLY))  # a rename would ignore its permissions
        with draft.open("xb") as file:
            if exists:
                _inherit(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        if error.filename is not None:  # the caller has never heard of the draft
            raise type(error)(error.errno, error.strerror, str(path)) from None
        raise
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
