"""A file's content as plain text, whatever compression and encoding it came in."""

import bz2
import codecs
import gzip
import io
import zlib
from typing import IO, Any

import numpy as np

from jitstride._kernels import Array
from jitstride._kernels.pages import touch_pages
from jitstride._runtime.machine import require_memory
from jitstride._runtime.threads import tasks_for

BYTES_PER_WORK = 8
_PIECE_BYTES = 1 << 24
_COMPRESSIONS: dict[bytes, tuple[str, Any]] = {
    b"\x1f\x8b": ("gzip", gzip.open),
    b"BZh": ("bzip2", bz2.open),
}


def _decompressed(file: IO[bytes], magic: bytes) -> Array:
    (name, open_compressed), content = _COMPRESSIONS[magic], bytearray()
    try:
        with open_compressed(file) as stream:
            while piece := stream.read(_PIECE_BYTES):
                content += piece
                require_memory(2 * len(content), "the text, with its numbers,")
    except (OSError, EOFError, zlib.error) as error:
        raise ValueError(f"the {name} data is truncated or damaged: {error}") from None
    content += b"\n"
    return np.frombuffer(content, np.uint8)


def _plain(file: IO[bytes]) -> Array:
    size = file.seek(0, io.SEEK_END)
    require_memory(size, "the text")
    text = np.empty(size + 1, np.uint8)
    touch_pages(tasks_for(size // BYTES_PER_WORK, per_thread=1), text)
    file.seek(0)
    if file.readinto(text[:-1].data) != size:  # type: ignore[attr-defined]
        raise ValueError("the file shrank while it was being read")
    return text


def read_text(file: IO[bytes]) -> Array:
    """Return all of a file as writable bytes that end in a line break, less any byte-order mark."""
    file.seek(0)
    start = file.read(3)
    file.seek(0)
    magic = next(filter(start.startswith, _COMPRESSIONS), None)
    text = _decompressed(file, magic) if magic else _plain(file)
    if bytes(text[:2]) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
        text = np.frombuffer(bytearray(bytes(text[:-1]).decode("utf-16") + "\n", "utf-8"), np.uint8)
    text[-1] = ord("\n")
    return text[len(codecs.BOM_UTF8) :] if bytes(text[:3]) == codecs.BOM_UTF8 else text
