"""Public datasets: the catalogue, where their files are, and how they get there.

A file is looked for in `NETANOM_DATA/NAME`, then in the cache, and only then downloaded into the cache.
`NETANOM_CACHE` moves the cache, and `NETANOM_MIRROR` is an address to download `NAME/FILE` from in place of
the publisher's.
"""

import hashlib
import math
import os
import re
import sys
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from urllib.parse import quote

from netanom.core.bundled import bundled, cache_folder
from netanom.core.errors import InputError, suggest
from netanom.files.archives import members
from netanom.files.output import atomic
from netanom.files.text import MAX_BYTES, read_bytes

_TIMEOUT_SECONDS = 30
_XML_NUMBER = re.compile(rb">\s*\d[\d.eE+-]*\s*<")


@dataclass(frozen=True)
class File:
    """One download. traces/catalogue.toml explains the fields."""

    name: str
    also: Sequence[str] = ()
    start: date | None = None
    sha256: str | None = None
    md5: str | None = None
    shape: Sequence[int] | None = None
    text_columns: Sequence[int] = ()
    holds: str | None = None


@dataclass(frozen=True)
class Dataset:
    """An entry of the catalogue. Traffic has a `topology`, and either a dated file a week or a `start`."""

    name: str
    about: str
    credit: str
    url: str
    files: tuple[File, ...]
    topology: str | None = None
    unit: str | None = None
    bin: str | None = None
    start: date | None = None
    weeks: int | None = None


def catalogue() -> dict[str, Dataset]:
    """Every dataset by name.

    >>> catalogue()["abilene"].files[2].start
    datetime.date(2004, 4, 2)
    """
    entries = tomllib.loads((bundled("traces") / "catalogue.toml").read_text("utf-8"))
    return {
        name: Dataset(name, **{**entry, "files": tuple(File(**file) for file in entry["files"])})
        for name, entry in entries.items()
    }


def dataset(name: str) -> Dataset:
    """The catalogue's entry, in whatever letter case it is asked for."""
    known = catalogue()
    if (key := name.strip().casefold().replace("_", "-")) not in known:
        raise InputError(f'There is no dataset called "{name}". {suggest(name, known)}')
    return known[key]


def find(entry: Dataset, file: File) -> Path | None:
    """The file, if it is on this machine already. It may have been expanded."""
    names = [spelling for name in (file.name, *file.also) for spelling in (name, name.removesuffix(".gz"))]
    if given := os.environ.get("NETANOM_DATA"):
        for name in names:
            if (path := Path(os.path.normpath(Path(given).expanduser() / entry.name / name))).is_file():
                return path
    cached = cache_folder() / entry.name / file.name
    return cached if cached.is_file() else None


def locate(name: str) -> list[Path]:
    """All of a dataset's files, in the catalogue's order, downloaded where they are not here yet."""
    entry = dataset(name)
    return [fetch(entry, file) for file in entry.files]


def fetch(entry: Dataset, file: File) -> Path:
    """One file, downloaded if it is not here yet. A download enters the cache whole and checked, or not at all."""
    if found := find(entry, file):
        return found
    import pooch
    import requests

    mirror = os.environ.get("NETANOM_MIRROR")
    url = (f"{mirror.rstrip('/')}/{entry.name}/" if mirror else entry.url) + quote(file.name)
    by_hand = f"put {file.name} in a folder {entry.name}/ and set NETANOM_DATA to the folder above that"
    target = cache_folder() / entry.name / file.name
    print(f"Downloading {url}", file=sys.stderr)
    with atomic(target) as partial:
        try:
            pooch.HTTPDownloader(progressbar=_Limit(url), timeout=_TIMEOUT_SECONDS)(url, partial, None)
        except requests.HTTPError as error:
            status = error.response.status_code if error.response is not None else "an error"
            raise InputError(f"{url} answered with {status}. Try again later, or {by_hand}.") from None
        except requests.exceptions.SSLError:
            raise InputError(
                f"Cannot download {url}: its certificate could not be verified, or the secure connection failed. "
                f"Behind a proxy, name the proxy's certificate in REQUESTS_CA_BUNDLE. Otherwise, {by_hand}."
            ) from None
        except requests.RequestException:
            raise InputError(
                f"Cannot download {url}: this machine is offline, or the connection broke. "
                f"Connect and try again, or {by_hand}."
            ) from None
        if not _is_sound(partial, file):
            raise InputError(f"{url} did not send the expected file, so it was not kept. Try again, or {by_hand}.")
    return target


class _Limit:
    """Stands where pooch expects a progress bar, to stop a download that never ends."""

    def __init__(self, url: str) -> None:
        self.url, self.total, self.received = url, 0, 0

    def update(self, count: int) -> None:
        self.received += count
        if max(self.total, self.received) > MAX_BYTES:
            raise InputError(f"{self.url} is over the limit of {MAX_BYTES >> 30} GiB a file. Check the address.")

    def reset(self) -> None:
        self.received = 0

    def close(self) -> None:
        pass


def _is_sound(path: Path, file: File) -> bool:
    try:
        if file.holds:
            return sum(file.holds in name and bool(_XML_NUMBER.search(data)) for name, data in members(path)) > 0
        content = read_bytes(path)
    except InputError:
        return False
    if file.shape:
        lines = content.strip().replace(b",", b" ").splitlines()
        return len(lines) == file.shape[0] and all(_is_row(line, file.shape[1], file.text_columns) for line in lines)
    digest = hashlib.new("sha256" if file.sha256 else "md5", content, usedforsecurity=False)
    return digest.hexdigest() == (file.sha256 or file.md5)


def _is_row(line: bytes, width: int, text_columns: Sequence[int]) -> bool:
    """Whether a line has `width` cells, with a finite number in each but the text columns."""
    cells = line.split()
    try:
        numbers = [float(cell) for column, cell in enumerate(cells) if column not in text_columns]
    except ValueError:
        return False
    return len(cells) == width and math.isfinite(sum(numbers))
