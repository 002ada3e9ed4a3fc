"""Globs, folders and archives as a series of files. An archive is read in memory, and never unpacked to disk."""

import glob
import re
import tarfile
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from netanom.core.errors import InputError
from netanom.files.text import DAMAGED, ExpansionLimit, check_file, decompress, open_decompressed

MAX_FILES_IN_ARCHIVE = 1_000_000

ZIP = b"PK\x03\x04"
"""How a zip file begins, and so also a workbook and an .npz file."""
PARQUET = b"PAR1"
"""How a Parquet file begins."""

_NOT_DATA = re.compile(
    r"""
    \. | ~\$                                                                    # Hidden files and Office's locks.
    | __MACOSX$ | thumbs\.db | desktop\.ini                                     # What file managers leave.
    | readme | licen[cs]e | copying
    | _(SUCCESS|(common_|spark_)?metadata|temporary|(started|committed)_\w+)$   # Spark's and Hadoop's markers.
    """,
    re.IGNORECASE | re.VERBOSE,
)
"""Matches the start of a file's or folder's name that is not data, such as ".DS_Store", "README.md" or "_SUCCESS"."""

# An absolute path, or one with ".." in it.
_LEAVES_FOLDER = re.compile(r"^([a-z]:)?[/\\]|(^|[/\\])\.\.([/\\]|$)", re.IGNORECASE)


class FileContent(NamedTuple):
    name: str
    """What messages call the file, such as "weeks.tar/week1.csv"."""
    data: bytes
    """Its bytes, expanded if they were compressed."""


def natural_key(name: object) -> Any:
    """Return a sort key that reads digits as numbers, so that week2 comes before week10."""
    from natsort import natsort_key

    return natsort_key(str(name).casefold())


def find_files(patterns: Iterable[Path | str]) -> list[Path]:
    """Return the files that some paths, globs and folders name, with those of each glob or folder in natural order.

    Hidden files, read-me files and licences in a folder are left out.
    """
    files = []
    for pattern in patterns:
        for path in _matches(Path(pattern)):
            if path.is_dir():
                files += _data_files_in(path)
            else:
                files.append(path)
    return files


def _matches(pattern: Path) -> list[Path]:
    # A file or a folder that exists is taken literally, even with brackets in its name.
    if pattern.exists():
        return [pattern]
    root = next((parent for parent in pattern.parents if parent.is_dir()), Path())
    names = glob.glob(str(pattern.relative_to(root)), root_dir=root, recursive=True)  # noqa: PTH207
    if not names:
        if not re.search(r"[*?]", str(pattern)):
            check_file(pattern)  # Its message suggests the nearest name.
        raise InputError(f"No file matches {pattern}. Check the path.")
    return [root / name for name in sorted(names, key=natural_key)]


def _data_files_in(folder: Path) -> list[Path]:
    files = [path for path in folder.rglob("*") if _is_data(path.relative_to(folder).parts) and path.is_file()]
    if not files:
        raise InputError(f"The folder {folder} holds no data files. Check the path.")
    return sorted(files, key=natural_key)


def _is_data(parts: Iterable[str]) -> bool:
    return not any(_NOT_DATA.match(part) for part in parts)


def is_tar(start: bytes) -> bool:
    """Return whether these are the first bytes of a tar archive."""
    return start[257:262] == b"ustar"  # The "magic" field of a tar header.


def members(path: Path | str) -> Iterator[FileContent]:
    """Yield each data file in a tar or zip archive, in the stored order. Any other file yields itself."""
    path = Path(path)
    limit = ExpansionLimit(str(path), check_file(path))
    with path.open("rb") as file:
        try:
            stream = open_decompressed(file)
            start = stream.read(tarfile.BLOCKSIZE)
            stream.seek(0)
            if is_tar(start):
                with tarfile.open(fileobj=stream, mode="r:") as tar:
                    yield from _tar_members(tar, limit)
                return
            if start.startswith(ZIP):
                archive = zipfile.ZipFile(stream)
                if not _is_document(archive, path):
                    yield from _zip_members(archive, limit)
                    return
        except (*DAMAGED, tarfile.TarError, zipfile.BadZipFile, RuntimeError) as error:
            raise InputError(f"{path} is damaged or locked ({error}). Copy or download it again.") from None
    yield FileContent(str(path), decompress(path.read_bytes(), str(path), limit))


def check_zip(archive: zipfile.ZipFile, limit: ExpansionLimit) -> None:
    """Refuse a zip file that expands too far. `zipfile` never reads past the sizes that are declared."""
    limit.count(sum(entry.file_size for entry in archive.infolist()))


def _is_document(archive: zipfile.ZipFile, path: Path) -> bool:
    """Return whether a zip file is one document: NumPy's .npz, or a workbook of Excel or OpenDocument."""
    names = archive.namelist()
    return path.suffix.lower() == ".npz" or "[Content_Types].xml" in names or "mimetype" in names


def _check_entry(name: str, index: int, archive_name: str) -> None:
    if _LEAVES_FOLDER.search(name):
        raise InputError(f'{archive_name} holds "{name}", a path that leaves its folder. Pack the files again.')
    if index >= MAX_FILES_IN_ARCHIVE:
        raise InputError(f"{archive_name} is over the limit of {MAX_FILES_IN_ARCHIVE:,} files. Split it by time.")


def _tar_members(archive: tarfile.TarFile, limit: ExpansionLimit) -> Iterator[FileContent]:
    for index, entry in enumerate(archive):
        limit.count(tarfile.BLOCKSIZE + entry.size)
        _check_entry(entry.name, index, limit.name)
        if entry.isdir() or not _is_data(PurePosixPath(entry.name).parts):
            continue
        content = archive.extractfile(entry) if entry.isfile() else None
        if content is None:
            raise InputError(f'{limit.name} holds "{entry.name}", a link or device. Pack it again with plain files.')
        name = f"{limit.name}/{entry.name}"
        yield FileContent(name, decompress(content.read(), name, limit))


def _zip_members(archive: zipfile.ZipFile, limit: ExpansionLimit) -> Iterator[FileContent]:
    check_zip(archive, limit)
    for index, entry in enumerate(archive.infolist()):
        _check_entry(entry.filename, index, limit.name)
        if not entry.is_dir() and _is_data(PurePosixPath(entry.filename).parts):
            name = f"{limit.name}/{entry.filename}"
            yield FileContent(name, decompress(archive.read(entry), name, limit))
