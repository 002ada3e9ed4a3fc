"""Paths in what gets mailed: a run folder or report must not show the folders of the machine that made it."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

_FOLDERS = re.compile(r"""(?<![^\s"'`(\[=,])(?:[A-Za-z]:)?[/\\]+(?:[^\s"'/\\]+[/\\]+)+""")


def portable(path: str | Path, home: Path | None = None) -> str:
    """An absolute path as seen from the folder `home` if it lies below that, else its last part. Other text stays.

    >>> portable("/data/may/w1.csv", Path("/data")), portable("/code/my.py:Svm"), portable("../w1.csv")
    ('may/w1.csv', 'my.py:Svm', '../w1.csv')
    """
    if not Path(path).is_absolute():
        return str(path)
    if home is not None and Path(path).is_relative_to(base := os.path.abspath(home)):  # noqa: PTH100
        inner = Path(path).relative_to(base)
        if Path(base).name and not any(part.startswith(".") for part in inner.parts):
            return inner.as_posix()
    return Path(path).name


def without_folders(message: str, files: Iterable[Path] = ()) -> str:
    """A message with its absolute paths cut down to file names. The folders of `files` may have spaces in them.

    >>> without_folders("No /home/a b/w1.csv or '/tmp/x/y.npy' in Mbit/s at http://host/a/b", [Path("/home/a b/w2")])
    "No w1.csv or 'y.npy' in Mbit/s at http://host/a/b"
    """
    spaced = {str(folder) for file in (*files, Path.cwd() / "any") for folder in file.absolute().parents}
    for folder in sorted((folder for folder in spaced if " " in folder), key=len, reverse=True):
        message = message.replace(folder, folder.replace(" ", "_"))
    return _FOLDERS.sub("", message)
