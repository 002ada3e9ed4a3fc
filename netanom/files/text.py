"""Reading files as bytes or as text, with any gzip, bzip2 or xz compression removed.

A small compressed file can expand to more than the memory holds. An `ExpansionLimit` counts the bytes as they come out.
"""

import bz2
import gzip
import io
import lzma
import math
import re
import zlib
from pathlib import Path
from typing import IO, Any

from netanom.core.errors import InputError, suggest

MAX_BYTES = 4 * 2**30
"""The most that a file, or all the members of an archive, may hold once expanded."""
MAX_EXPANSION = 200
"""How many times its own size a compressed file may expand to, once it is past `FREE_BYTES`."""
FREE_BYTES = 256 * 2**20
"""Any compressed file may expand to this size, however small it is."""

DAMAGED = (OSError, EOFError, zlib.error, lzma.LZMAError)
"""What the standard library raises on a broken compressed stream."""

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
"""The encodings that are tried. A table has too few words to show which is likelier, so the first that fits wins."""
_COMPRESSED = re.compile(rb"\x1f\x8b|BZh[1-9]1AY&SY|\xfd7zXZ")
"""The first bytes of a gzip, a bzip2 and an xz file."""
_OPENERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZ": bz2.open, b"\xfd7": lzma.open}
"""The function that opens each of them, by its first two bytes."""


class ExpansionLimit:
    """Counts the bytes that come out of a compressed file of `size` bytes, and refuses too many."""

    def __init__(self, name: str, size: int) -> None:
        self.name = name
        self.used = 0
        self.max_bytes = min(MAX_BYTES, max(FREE_BYTES, MAX_EXPANSION * size))

    def count(self, n_bytes: int) -> None:
        """Count more bytes."""
        self.used += n_bytes
        if self.used > self.max_bytes:
            raise InputError(
                f"{self.name} expands to more than {self.max_bytes / 2**20:,.0f} MiB, the limit for a file of "
                "its size. If it is sound, unpack it and give the files inside."
            )


def check_file(path: Path) -> int:
    """Refuse a file that is missing or too large, and return its size in bytes."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file in it.")
    if not path.exists():
        raise InputError(f"{path} does not exist. {_advice_for_missing(path)}")
    size = path.stat().st_size
    if size > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BYTES >> 30} GiB a file. Split it by time.")
    return size


def _advice_for_missing(path: Path) -> str:
    """Suggest the file of a similar name in the same folder, if there is one."""
    if path.parent.is_dir():
        suggestion = suggest(path.name, sorted(entry.name for entry in path.parent.iterdir()))
        if suggestion.startswith("Did you mean"):
            return suggestion
    return "Check the path."


def open_decompressed(stream: IO[bytes]) -> IO[bytes]:
    """The content of a seekable gzip, bzip2 or xz stream; any other stream as it is."""
    match = _COMPRESSED.match(stream.read(10))
    stream.seek(0)
    if match is None:
        return stream
    first_two_bytes = match[0][:2]
    return _OPENERS[first_two_bytes](stream)


def decompress(data: bytes, name: str, limit: ExpansionLimit | None = None) -> bytes:
    """`data` with its compression taken off, whatever the file is called.

    Args:
        data: The bytes of a file, compressed or not.
        name: What messages call the file.
        limit: Limits the expanded size. The members of an archive share one.

    >>> decompress(gzip.compress(b"1 2 3"), "week.gz")
    b'1 2 3'
    """
    if not _COMPRESSED.match(data):
        return data
    limit = limit or ExpansionLimit(name, len(data))
    content = io.BytesIO()
    try:
        with open_decompressed(io.BytesIO(data)) as stream:
            for block in iter(lambda: stream.read(2**20), b""):
                limit.count(len(block))
                content.write(block)
    except DAMAGED as error:
        raise InputError(f"{name} is damaged or cut short ({error}). Copy or download it again.") from None
    return content.getvalue()


def read_bytes(path: Path | str) -> bytes:
    """The content of a plain, gzip, bzip2 or xz file."""
    check_file(Path(path))
    return decompress(Path(path).read_bytes(), str(path))


def as_utf8(data: bytes, name: str) -> bytes:
    """Text that was saved as Unicode or Windows-1252, in UTF-8 without a byte-order mark."""
    from charset_normalizer import from_bytes

    # These settings turn off the library's judgement of how plausible the text is: see `_ENCODINGS`.
    match = from_bytes(data, steps=1, chunk_size=1, threshold=math.inf, cp_isolation=_ENCODINGS).best()
    if match is None:
        raise InputError(f"{name} is not text, nor in a format that netanom reads. Save it as UTF-8 text.")
    if match.encoding == "utf_8" and not match.bom:
        return data
    return str(match).encode()


def decode(data: bytes, name: str) -> str:
    r"""A file's text, with every line ended by "\n".

    >>> decode("Zürich\r\n".encode("utf-16"), "nodes.txt")
    'Zürich\n'
    """
    return as_utf8(data, name).decode().replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path | str) -> str:
    """The text of a plain or compressed file."""
    return decode(read_bytes(path), str(path))
