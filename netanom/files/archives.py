"""Globs, folders and archives as a series of files. An archive is read in memory, never unpacked to disk."""

import glob
import re
import tarfile
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from netanom.core.errors import InputError
from netanom.files.text import DAMAGED, Allowance, check_file, expand, expanded

MAX_MEMBERS = 1_000_000
ZIP = b"PK\x03\x04"
"""How a zip file begins, and so a workbook and an .npz file."""

_BESIDE_THE_DATA = re.compile(
    r"\.|~\$|__MACOSX$|readme|licen[cs]e|copying|thumbs\.db|desktop\.ini"
    r"|_(SUCCESS|(common_|spark_)?metadata|temporary|(started|committed)_\w+)$",  # Spark's and Hadoop's markers.
    re.I,
)
_OUTSIDE = re.compile(r"^([a-z]:)?[/\\]|(^|[/\\])\.\.([/\\]|$)", re.I)


class Member(NamedTuple):
    """A file's content, expanded, and what messages call it."""

    name: str
    data: bytes


def natural(name: object) -> Any:
    """A sort key that reads digits as numbers: week2 comes before week10."""
    from natsort import natsort_key

    return natsort_key(str(name).casefold())


def find_files(patterns: Iterable[Path | str]) -> list[Path]:
    """The files that paths, globs and folders name, each glob or folder in natural order.

    Hidden files, read-me files and licences in a folder are left out.
    """
    found: list[Path] = []
    for pattern in map(Path, patterns):
        for path in [pattern] if pattern.exists() else _matches(pattern):
            if not path.is_dir():
                found.append(path)
                continue
            inside = [file for file in path.rglob("*") if _is_data(file.relative_to(path).parts)]
            if not (inside := [file for file in inside if file.is_file()]):
                raise InputError(f"The folder {path} holds no data files. Check the path.")
            found += sorted(inside, key=natural)
    return found


def _matches(pattern: Path) -> list[Path]:
    # A folder that exists is taken literally, even with brackets in its name.
    root = next((parent for parent in pattern.parents if parent.is_dir()), Path())
    names = glob.glob(str(pattern.relative_to(root)), root_dir=root, recursive=True)  # noqa: PTH207
    if not names:
        if not re.search(r"[*?]", str(pattern)):
            check_file(pattern)
        raise InputError(f"No file matches {pattern}. Check the path.")
    return [root / name for name in sorted(names, key=natural)]


def _is_data(parts: Iterable[str]) -> bool:
    return not any(map(_BESIDE_THE_DATA.match, parts))


def members(path: Path | str) -> Iterator[Member]:
    """Each file in a tar or zip archive, in stored order; for any other file, that file alone."""
    path = Path(path)
    allowance = Allowance(str(path), check_file(path))
    with path.open("rb") as file:
        try:
            stream = expanded(file)
            start = stream.read(512)
            stream.seek(0)
            if start[257:262] == b"ustar":
                yield from _tar_members(tarfile.open(fileobj=stream, mode="r:"), allowance)  # noqa: SIM115
                return
            if start.startswith(ZIP) and not _is_document(archive := zipfile.ZipFile(stream)):
                yield from _zip_members(archive, allowance)
                return
        except (*DAMAGED, tarfile.TarError, zipfile.BadZipFile, RuntimeError) as error:
            raise InputError(f"{path} is damaged or locked ({error}). Copy or download it again.") from None
    yield Member(str(path), expand(path.read_bytes(), str(path), allowance))


def check_zip(archive: zipfile.ZipFile, allowance: Allowance) -> None:
    """Refuse a zip file that expands too far. `zipfile` never reads past the sizes that are declared."""
    allowance.spend(sum(entry.file_size for entry in archive.infolist()))


def _is_document(archive: zipfile.ZipFile) -> bool:
    """Workbooks and NumPy's .npz are zip files too."""
    names = archive.namelist()
    arrays = str(getattr(archive.fp, "name", "")).lower().endswith(".npz")
    return arrays or "[Content_Types].xml" in names or "mimetype" in names


def _wanted(name: str, count: int, archive: str) -> bool:
    if _OUTSIDE.search(name):
        raise InputError(f'{archive} holds "{name}", a path that leaves its folder. Pack the files again.')
    if count >= MAX_MEMBERS:
        raise InputError(f"{archive} is over the limit of {MAX_MEMBERS:,} files. Split it by time.")
    return _is_data(PurePosixPath(name).parts)


def _tar_members(archive: tarfile.TarFile, allowance: Allowance) -> Iterator[Member]:
    for count, entry in enumerate(archive):
        allowance.spend(tarfile.BLOCKSIZE + entry.size)
        if not _wanted(entry.name, count, allowance.name) or entry.isdir():
            continue
        if not entry.isfile() or (content := archive.extractfile(entry)) is None:
            raise InputError(
                f'{allowance.name} holds "{entry.name}", a link or device. Pack it again with plain files.'
            )
        name = f"{allowance.name}/{entry.name}"
        yield Member(name, expand(content.read(), name, allowance))


def _zip_members(archive: zipfile.ZipFile, allowance: Allowance) -> Iterator[Member]:
    check_zip(archive, allowance)
    for count, entry in enumerate(archive.infolist()):
        if _wanted(entry.filename, count, allowance.name) and not entry.is_dir():
            name = f"{allowance.name}/{entry.filename}"
            yield Member(name, expand(archive.read(entry), name, allowance))
