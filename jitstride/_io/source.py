"""A file's content as plain text, whatever compression and encoding it came in."""

import bz2
import gzip
import io
import json
import re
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


def read_bytes(file: IO[bytes]) -> Array:
    """Return all of a file, decompressed, and one spare byte."""
    file.seek(0)
    magic = next(filter(file.read(3).startswith, _COMPRESSIONS), None)
    file.seek(0)
    return _decompressed(file, magic) if magic else _plain(file)


def as_text(content: Array) -> str:
    """Decode what `read_bytes` gave. No-break spaces, also Latin-1's, become plain ones."""
    text = str(content[:-1].data, json.detect_encoding(bytes(content[:-1][:4])), "surrogateescape")
    return re.sub("[\xa0\udca0]", " ", text)


def read_text(file: IO[bytes]) -> Array:
    """Return all of a file as writable UTF-8 that ends in a line break."""
    (content := read_bytes(file))[-1] = ord("\n")
    if content.max() < 0x80:  # decoding ASCII would only copy it
        return content
    return np.frombuffer(bytearray(as_text(content) + "\n", "utf-8", "replace"), np.uint8)
