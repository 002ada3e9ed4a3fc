"""Files that netanom writes: whole or not at all, never over the user's own, and safe to open in a spreadsheet."""

import csv
import gzip
import hashlib
import io
import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING, cast

from netanom.core.bundled import cache_folder
from netanom.core.errors import InputError, WriteError

if TYPE_CHECKING:
    import pandas as pd

# How a cell begins that a spreadsheet would run. Apostrophes before it count too, so that `from_text` can undo
# `as_text` for every cell.
_FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r])")
# A signed number, or signs alone, which are common class labels.
_HARMLESS = re.compile(r"[-+](\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|[-+]+")
_NEEDS_QUOTES = r'[",;\t\r\n]|^$'
_NUMERIC_KINDS = "iufb"  # NumPy's codes for integers, floats and truth values.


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


def as_text(cell: str) -> str:
    """Put an apostrophe before a cell that a spreadsheet would run as a formula.

    >>> as_text("=1+1"), as_text("-1"), from_text(as_text("'=1"))
    ("'=1+1", '-1', "'=1")
    """
    if _FORMULA.match(cell) and not _HARMLESS.fullmatch(cell):
        return f"'{cell}"
    return cell


def from_text(cell: str) -> str:
    """Undo `as_text`."""
    if _FORMULA.match(cell):
        return cell.removeprefix("'")
    return cell


def write_csv(frame: "pd.DataFrame", path: Path | str) -> None:
    """Write a table as UTF-8, without its index. Numbers keep every digit, and text goes through `as_text`."""
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.csv

    columns = [pa.array(column) for _, column in _map_text(frame, as_text).items()]
    # Arrow quotes either all text or none, so it quotes only in a table where some cell needs it.
    quoting_style = "none"
    for column in columns:
        is_text = column.type in (pa.string(), pa.large_string())
        if is_text and pc.any(pc.match_substring_regex(column.unique(), _NEEDS_QUOTES)).as_py():
            quoting_style = "needed"
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style=quoting_style)
    with writing(path) as file:
        file.write(header_line(map(str, frame.columns)))  # Arrow would quote every heading.
        pyarrow.csv.write_csv(pa.table(columns, names=[""] * len(columns)), file, options)


def header_line(names: Iterable[str]) -> bytes:
    """Return the first line of a CSV file."""
    line = io.StringIO()
    csv.writer(line).writerow(map(as_text, names))
    return line.getvalue().removesuffix("\r\n").encode() + b"\n"


def column_types(frame: "pd.DataFrame") -> dict[str, str]:
    """Return the type of each column. A CSV file cannot say it, and `read_csv` needs it to tell "007" from 7."""
    types = {}
    for name, dtype in frame.dtypes.items():
        types[str(name)] = dtype.name.lower() if dtype.kind in _NUMERIC_KINDS else "string"
    return types


def read_csv(path: Path | str, types: Mapping[str, str]) -> "pd.DataFrame":
    """Read a table that `write_csv` wrote, given its `column_types`."""
    import pandas as pd
    import pyarrow.csv

    if not types:
        return pd.DataFrame()
    by_heading = {as_text(name): kind for name, kind in types.items()}
    try:
        table = pyarrow.csv.read_csv(
            path,
            pyarrow.csv.ReadOptions(block_size=2**24),  # A row has to fit in a block.
            pyarrow.csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                column_types=by_heading, null_values=[""], strings_can_be_null=True, quoted_strings_can_be_null=False
            ),
        )
    except (OSError, ValueError) as error:
        raise InputError(f"{path} is not as netanom wrote it ({error}). Run the scenario again.") from None
    if table.column_names != list(by_heading):
        raise InputError(f"{path} is not as netanom wrote it (its columns differ). Run the scenario again.")
    return _map_text(table.to_pandas(), from_text)


def _map_text(frame: "pd.DataFrame", change: Callable[[str], str]) -> "pd.DataFrame":
    """Return a copy of a table with `as_text` or `from_text` applied to its headings and its cells of text."""
    frame = frame.rename(columns=lambda name: change(str(name)))
    for position, dtype in enumerate(frame.dtypes):  # By position, as two columns may share a heading.
        if dtype.kind in _NUMERIC_KINDS:
            continue
        column = frame.iloc[:, position].astype("str")
        changed = {text: change(text) for text in column.dropna().unique().tolist() if _FORMULA.match(text)}
        if changed:
            column = column.map(changed).fillna(column)
        frame.isetitem(position, column)
    return frame
