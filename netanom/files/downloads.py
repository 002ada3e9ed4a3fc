"""Public datasets: the catalogue, where their files are, and how they get there.

A file is looked for in `NETANOM_DATA/NAME`, then in the cache, and only then downloaded into the cache.
`NETANOM_CACHE` moves the cache, and `NETANOM_MIRROR` is an address to download `NAME/FILE` from in place of
the publisher's.
"""

import hashlib
import os
import re
import sys
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from urllib.parse import quote

import numpy as np

from netanom.core.bundled import bundled, cache_folder
from netanom.core.errors import InputError, suggest, without_passwords
from netanom.core.paths import expand_home
from netanom.files.archives import members
from netanom.files.output import atomic
from netanom.files.text import MAX_BYTES, read_bytes

_TIMEOUT_SECONDS = 30
_NUMBER_IN_XML = re.compile(rb">\s*\d[\d.eE+-]*\s*<")
"""A number between two tags, as in "<demandValue>0.52</demandValue>"."""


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
class CatalogueEntry:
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


def catalogue() -> dict[str, CatalogueEntry]:
    """Return every dataset, by name.

    >>> catalogue()["abilene"].files[2].start
    datetime.date(2004, 4, 2)
    """
    entries = tomllib.loads((bundled("traces") / "catalogue.toml").read_text("utf-8"))
    datasets = {}
    for name, fields in entries.items():
        fields["files"] = tuple(File(**file) for file in fields["files"])
        datasets[name] = CatalogueEntry(name, **fields)
    return datasets


def dataset(name: str) -> CatalogueEntry:
    """Return one entry of the catalogue. Its name may be in any letter case."""
    known = catalogue()
    key = name.strip().casefold().replace("_", "-")
    if key not in known:
        raise InputError(f'There is no dataset called "{name}". {suggest(name, known)}')
    return known[key]


def find(entry: CatalogueEntry, file: File) -> Path | None:
    """Return the path of a dataset's file if it is on this machine already, and else None."""
    candidates = []
    data_folder = os.environ.get("NETANOM_DATA")
    if data_folder:
        for name in (file.name, *file.also):
            # A name may lead through "..", out of a folder that does not exist.
            path = os.path.normpath(expand_home(data_folder) / entry.name / name)
            candidates += [Path(path), Path(path.removesuffix(".gz"))]  # The user may have expanded it.
    candidates.append(cache_folder() / entry.name / file.name)
    return next((path for path in candidates if path.is_file()), None)


def locate(name: str) -> list[Path]:
    """Return all of a dataset's files, in the catalogue's order, and download those that are not here yet."""
    entry = dataset(name)
    return [fetch(entry, file) for file in entry.files]


def fetch(entry: CatalogueEntry, file: File) -> Path:
    """Return one file, and download it if it is not here yet. It enters the cache whole and checked, or not at all."""
    found = find(entry, file)
    if found:
        return found

    base_url = entry.url
    mirror = os.environ.get("NETANOM_MIRROR")
    if mirror:
        base_url = f"{mirror.rstrip('/')}/{entry.name}/"
    url = base_url + quote(file.name)
    by_hand = f"put {file.name} in a folder {entry.name}/ and set NETANOM_DATA to the folder above that"
    target = cache_folder() / entry.name / file.name
    print(without_passwords(f"Downloading {url}"), file=sys.stderr)
    with atomic(target) as partial:
        _download(url, partial, by_hand)
        if not _is_expected(partial, file):
            raise InputError(f"{url} did not send the expected file, so it was not kept. Try again, or {by_hand}.")
    return target


def _download(url: str, path: Path, by_hand: str) -> None:
    """Save what an address sends. `by_hand` ends each message, and says how to do without the download."""
    import requests

    try:
        with requests.get(url, stream=True, timeout=_TIMEOUT_SECONDS) as response, path.open("wb") as saved:
            if not response.ok:
                raise InputError(f"{url} answered with {response.status_code}. Try again later, or {by_hand}.")
            announced = response.headers.get("Content-Length", "")
            if announced.isdecimal():
                _check_size(int(announced), url)
            for block in response.iter_content(2**20):
                saved.write(block)
                _check_size(saved.tell(), url)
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


def _check_size(size: int, url: str) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{url} is over the limit of {MAX_BYTES >> 30} GiB a file. Check the address.")


def _is_expected(path: Path, file: File) -> bool:
    """Check a download by its hash or, where none is published, by what the catalogue says of its content."""
    try:
        if file.holds:
            # Read to the end, so that an archive that was cut short raises an error.
            holds_numbers = [bool(_NUMBER_IN_XML.search(data)) for name, data in members(path) if file.holds in name]
            return any(holds_numbers)
        if file.shape:
            return _has_shape(path, file.shape, file.text_columns)
        content = read_bytes(path)
    except InputError:
        return False
    if file.sha256:
        return hashlib.sha256(content).hexdigest() == file.sha256
    return hashlib.md5(content, usedforsecurity=False).hexdigest() == file.md5


def _has_shape(path: Path, shape: Sequence[int], text_columns: Sequence[int]) -> bool:
    """Return whether a table has this many rows and columns, with a finite number in each but the text columns."""
    from netanom.files.tables.table import read_table, to_numbers  # They need pandas, which is slow to import.

    table = read_table(path, header=False)
    if table.shape != tuple(shape):
        return False
    numbers = to_numbers(table.drop(columns=list(text_columns)))
    return bool(np.isfinite(numbers).all())
