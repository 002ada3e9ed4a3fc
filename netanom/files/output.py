"""Files that netanom writes: whole or not at all, and never over the user's own."""

import gzip
import hashlib
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, cast

from netanom.core.bundled import cache_folder
from netanom.core.errors import InputError, WriteError


@contextmanager
def atomic(path: Path | str) -> Iterator[Path]:
    """Yield a path to write to, which takes the place of `path` only if the block succeeds.

    It has the same suffix as `path`, and it gets the permissions of the file that it replaces.

    Raises:
        WriteError: The file could not be written, as on a full disk.
    """
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise InputError(f"{target} is a folder or a device. Name a file to write.")
    partial = target.with_name(f".{secrets.token_hex(4)}.{target.name}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        if target.exists():
            partial.touch(0o600)  # A private file stays private while it is written.
        yield partial
        replace_file(partial, target)
    except OSError as error:
        concerns_other_file = isinstance(error, WriteError) or error.filename not in (None, str(partial))
        if concerns_other_file or error.errno is None:
            raise
        raise WriteError(error.errno, f"{path} cannot be written: {os.strerror(error.errno)}.") from error
    finally:
        with suppress(OSError):
            partial.unlink()


def replace_file(new: Path, path: Path) -> None:
    """Move the file `new` to `path`. A file that was there passes on its permissions."""
    if path.exists():
        shutil.copymode(path, new)
    new.replace(path)


@contextmanager
def writing(path: Path | str) -> Iterator[IO[bytes]]:
    """Yield an open `atomic` file, which is compressed if its name ends in .gz."""
    with atomic(path) as partial, partial.open("wb") as plain:
        if partial.suffix.lower() != ".gz":
            yield plain
            return
        # With no name and no time in the header, the same content always gives the same bytes.
        with gzip.GzipFile(filename="", mode="wb", compresslevel=1, fileobj=plain, mtime=0) as compressed:
            yield cast(IO[bytes], compressed)


@contextmanager
def temporary_space() -> Iterator[None]:
    """Turn a failure to write temporary files into one message that names their folder."""
    try:
        yield
    except OSError as error:
        raise WriteError(
            error.errno,
            f"The temporary folder {tempfile.tempdir or ''} cannot be written: {error.strerror}. "
            "Make room there, or set TMPDIR to another folder.",
        ) from error


def protect_inputs(output: Path | str, inputs: Iterable[Path | str]) -> None:
    """Refuse to write over any of the files that were read."""
    if Path(output).exists() and any(Path(file).exists() and Path(file).samefile(output) for file in inputs):
        raise InputError(f"{output} is one of the input files. Choose another name for the output.")


@contextmanager
def side_file(path: Path | str) -> Iterator[Path]:
    """Yield a path for a file that the user did not name, such as week.png beside week.csv.

    It is `path` if that `is_replaceable`, and otherwise the first of week-2.png, week-3.png and so on that is.
    """
    wanted = Path(path)
    chosen = wanted
    number = 1
    while not is_replaceable(chosen):
        number += 1
        chosen = wanted.with_stem(f"{wanted.stem}-{number}")
    yield chosen
    remember_written(chosen)


def is_replaceable(path: Path) -> bool:
    """Return whether a path is free, or holds a file that was given to `remember_written` and has not changed."""
    if not os.path.lexists(path):
        return True
    try:
        return _stamp_file(path).read_text() == _stamp(path)
    except OSError:
        return False


def remember_written(path: Path) -> None:
    """Note in the cache that netanom wrote a file. If that fails, the file counts as the user's from then on."""
    with suppress(OSError):
        _stamp_file(path).parent.mkdir(parents=True, exist_ok=True)
        _stamp_file(path).write_text(_stamp(path))


def _stamp(path: Path) -> str:
    """Return a text that changes when a file is edited or replaced."""
    status = path.stat()
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns}"


def _stamp_file(path: Path) -> Path:
    return cache_folder() / "written" / hashlib.sha256(bytes(path.resolve())).hexdigest()[:32]
