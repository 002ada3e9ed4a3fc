"""Files that netanom writes: whole or not at all, and with text that a spreadsheet leaves as text."""

import gzip
import hashlib
import io
import itertools
import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from csv import writer
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from netanom.core.bundled import cache_folder
from netanom.core.errors import InputError, WriteError

if TYPE_CHECKING:
    import pandas as pd

_FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r])")
_HARMLESS = re.compile(r"[-+](\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|[-+]+")
"""A signed number, or signs alone, which are common class labels."""


@contextmanager
def atomic(path: Path | str) -> Iterator[Path]:
    """A path to write to, which takes the place of `path` only if the block succeeds.

    It has the same suffix, and the mode of the file that it replaces.
    """
    named, path = path, Path(os.path.realpath(path))
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is a folder or a device. Name a file to write.")
    partial = path.with_name(f".{secrets.token_hex(4)}.{path.name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.exists():
            partial.touch(0o600)  # A private file stays private while it is written.
        yield partial
        replace_file(partial, path)
    except OSError as error:
        if isinstance(error, WriteError) or error.errno is None or error.filename not in (None, str(partial)):
            raise
        raise WriteError(error.errno, f"{named} cannot be written: {os.strerror(error.errno)}.") from error
    finally:
        with suppress(OSError):
            partial.unlink()


@contextmanager
def temporary_space() -> Iterator[None]:
    """Around code that writes temporary files: turns a failure into one message that names their folder."""
    try:
        yield
    except OSError as error:
        raise WriteError(
            error.errno,
            f"The temporary folder {tempfile.tempdir or ''} cannot be written: {error.strerror}. "
            "Make room there, or set TMPDIR to another folder.",
        ) from error


def replace_file(new: Path, path: Path) -> None:
    """Move `new` to `path`. A file that was there passes on its mode."""
    if path.exists():
        shutil.copymode(path, new)
    new.replace(path)


@contextmanager
def writing(path: Path | str) -> Iterator[IO[bytes]]:
    """An open `atomic` file, gzipped if its name ends in .gz. The same content always gives the same bytes."""
    with atomic(path) as partial, partial.open("wb") as plain:
        file: Any = gzip.GzipFile("", "wb", 1, plain, mtime=0) if partial.suffix.lower() == ".gz" else plain
        with file:
            yield file


def protect_inputs(output: Path | str, inputs: Iterable[Path | str]) -> None:
    """Refuse to write over any of the files that were read."""
    if Path(output).exists() and any(Path(file).exists() and Path(file).samefile(output) for file in inputs):
        raise InputError(f"{output} is one of the input files. Choose another name for the output.")


@contextmanager
def side_file(path: Path | str) -> Iterator[Path]:
    """A name for a file that the user did not name, such as week.png beside week.csv. Write to it in the block.

    It is `path` if that `is_replaceable`, and otherwise the first of week-2.png, week-3.png and so on that is.
    """
    path = Path(path)
    names = (path.with_stem(f"{path.stem}-{number}") if number > 1 else path for number in itertools.count(1))
    free = next(filter(is_replaceable, names))
    yield free
    remember_written(free)


def is_replaceable(path: Path) -> bool:
    """Whether `path` is free, or holds a file that was given to `remember_written` and has not changed since."""
    if not os.path.lexists(path):
        return True
    with suppress(OSError):
        return _record_of(path).read_bytes() == _stamp(path)
    return False


def remember_written(path: Path) -> None:
    """Note in the cache that netanom wrote `path`. If that fails, the file counts as the user's."""
    with suppress(OSError):
        _record_of(path).parent.mkdir(parents=True, exist_ok=True)
        _record_of(path).write_bytes(_stamp(path))


def _record_of(path: Path) -> Path:
    return cache_folder() / "written" / hashlib.sha256(bytes(path.resolve())).hexdigest()[:32]


def _stamp(path: Path) -> bytes:
    status = path.stat()
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns}".encode()


def as_text(cell: str) -> str:
    """`cell` behind an apostrophe, if a spreadsheet would run it as a formula.

    >>> as_text("=1+1"), as_text("-1"), from_text(as_text("'=1"))
    ("'=1+1", '-1', "'=1")
    """
    return f"'{cell}" if _FORMULA.match(cell) and not _HARMLESS.fullmatch(cell) else cell


def from_text(cell: str) -> str:
    """The inverse of `as_text`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def write_csv(frame: "pd.DataFrame", path: Path | str) -> None:
    """Write `frame`, without its index, as UTF-8. Numbers keep every digit."""
    import pyarrow as pa
    import pyarrow.compute as pc
    from pyarrow import csv

    columns = [pa.array(column) for _, column in _map_text(frame, as_text).items()]
    # Arrow quotes all text or none.
    texts = (column.unique() for column in columns if column.type in (pa.string(), pa.large_string()))
    quoted = any(pc.any(pc.match_substring_regex(text, r'[",;\t\r\n]|^$')).as_py() for text in texts)
    options = csv.WriteOptions(include_header=False, quoting_style="needed" if quoted else "none")
    with writing(path) as file:
        file.write(header_line(map(str, frame.columns)))
        csv.write_csv(pa.table(columns, names=list(map(str, range(len(columns))))), file, options)


def header_line(names: Iterable[str]) -> bytes:
    """The first line of a CSV file."""
    line = io.StringIO()
    writer(line).writerow(map(as_text, names))
    return line.getvalue().removesuffix("\r\n").encode() + b"\n"


def column_types(frame: "pd.DataFrame") -> dict[str, str]:
    """What a CSV file cannot say, and `read_csv` needs in order to tell "007" from 7."""
    return {str(name): kind.name.lower() if kind.kind in "iufb" else "string" for name, kind in frame.dtypes.items()}


def read_csv(path: Path | str, types: Mapping[str, str]) -> "pd.DataFrame":
    """A table that `write_csv` wrote, given its `column_types`."""
    import pandas as pd
    from pyarrow import csv

    if not types:
        return pd.DataFrame()
    layout = csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False)
    kinds = {as_text(name): kind for name, kind in types.items()}
    convert = csv.ConvertOptions(
        column_types=kinds, null_values=[""], strings_can_be_null=True, quoted_strings_can_be_null=False
    )
    try:
        table = csv.read_csv(path, csv.ReadOptions(block_size=2**24), layout, convert)
    except (OSError, ValueError) as error:
        raise InputError(f"{path} is not as netanom wrote it ({error}). Run the scenario again.") from None
    if table.column_names != list(kinds):
        raise InputError(f"{path} is not as netanom wrote it (its columns differ). Run the scenario again.")
    return _map_text(table.to_pandas(), from_text)


def _map_text(frame: "pd.DataFrame", change: Callable[[str], str]) -> "pd.DataFrame":
    """`frame` with its headings and every cell that is no number as changed text."""
    frame = frame.rename(columns=lambda name: change(str(name)))
    for at, kind in enumerate(frame.dtypes):
        if kind.kind not in "iufb":
            column = frame.iloc[:, at].astype("str")
            changed = {text: change(text) for text in column.dropna().unique().tolist() if _FORMULA.match(text)}
            frame.isetitem(at, column.map(changed).fillna(column) if changed else column)
    return frame
