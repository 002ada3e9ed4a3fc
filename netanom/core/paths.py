"""Expanding the paths that users type, and shortening those that netanom stores.

Run folders and reports get sent around, and must not show the author's folders.
"""

import os
import re
from collections.abc import Iterable
from pathlib import Path

# The folders of an absolute path inside a sentence. The path starts the text, or follows a space, quote or bracket.
_FOLDERS = re.compile(r"""(?<![^\s"'`(\[=,])(?:[A-Za-z]:)?[/\\]+(?:[^\s"'/\\]+[/\\]+)+""")


def expand_home(path: str | Path) -> Path:
    """Replace a leading `~` or `~user` with that home folder. If there is no such user, it is part of the name.

    >>> expand_home("~$week 1.xlsx").name
    '~$week 1.xlsx'
    """
    return Path(os.path.expanduser(path))  # noqa: PTH111 - `Path.expanduser` raises for an unknown user.


def portable(path: str | Path, home: Path | None = None) -> str:
    """Shorten an absolute path. A relative path, or any other text, stays as it is.

    Args:
        path: A path, perhaps followed by a class name, as in "/code/my.py:Svm".
        home: The scenario's folder. A path below it is given from there, and any other by its last part.

    >>> portable("/data/may/w1.csv", Path("/data"))
    'may/w1.csv'
    >>> portable("/code/my.py:Svm")
    'my.py:Svm'
    """
    if not Path(path).is_absolute():
        return str(path)
    if home is not None:
        home = Path(os.path.abspath(home))  # noqa: PTH100 - `Path.resolve` would follow symbolic links.
        if home.name and Path(path).is_relative_to(home):
            inner = Path(path).relative_to(home)
            if not any(part.startswith(".") for part in inner.parts):
                return inner.as_posix()
    return Path(path).name


def without_folders(message: str, files: Iterable[Path] = (), *, only_local: bool = False) -> str:
    """Cut the absolute paths in a message down to their file names.

    Args:
        message: A note or an error message.
        files: The input files. Their folders are recognised even if they have spaces in their names.
        only_local: Whether to keep what looks like a path but starts in no folder of this machine, such as a class
            that is called "/api/v1/login".

    >>> without_folders("No /home/a b/w1.csv or '/tmp/x/y.npy' in Mbit/s at http://host/a/b", [Path("/home/a b/w2")])
    "No w1.csv or 'y.npy' in Mbit/s at http://host/a/b"
    """
    # `_FOLDERS` ends a path at a space. So the spaces in the folders that are known are first made underscores.
    folders = {str(Path.cwd())}
    for file in (*files, Path.cwd()):
        folders.update(map(str, file.absolute().parents))
    longest_first = sorted(folders, key=len, reverse=True)
    unspaced = {folder: folder.replace(" ", "_") for folder in longest_first}
    for folder, replacement in unspaced.items():
        message = message.replace(folder, replacement)

    def shorten(match: re.Match[str]) -> str:
        root_and_first_name = Path(match[0]).parts[:2]
        top_folder = str(Path(*root_and_first_name))  # Such as "/home".
        is_local = top_folder in unspaced.values() or os.path.isdir(top_folder)  # noqa: PTH112 - This never raises.
        if only_local and not is_local:
            return match[0]
        return ""

    return _FOLDERS.sub(shorten, message)
