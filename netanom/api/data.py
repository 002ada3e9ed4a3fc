"""The catalogue of public datasets: what is on this machine, and fetching the rest."""

from pathlib import Path
from typing import TYPE_CHECKING

from netanom.core.arguments import checked
from netanom.files import downloads
from netanom.ingest.sources.datasets import files_of, parse_weeks, unbroken_runs, week_starts

if TYPE_CHECKING:
    import pandas as pd


def datasets() -> "pd.DataFrame":
    """A row for each dataset. For traffic, `weeks` and `here` are stretches of weeks with no day missing."""
    import pandas as pd

    rows = []
    for entry in downloads.catalogue().values():
        weeks = list(range(1, len(week_starts(entry)) + 1))
        published = ", ".join(unbroken_runs(entry, weeks))
        rows.append((entry.name, entry.about, entry.credit, published, _weeks_here(entry, weeks)))
    return pd.DataFrame(rows, columns=["name", "about", "credit", "weeks", "here"])


def _weeks_here(entry: downloads.CatalogueEntry, weeks: list[int]) -> str:
    """Say which of a dataset's weeks are on this machine, or "all" if every file of it is."""
    found = {file.name for file in entry.files if downloads.find(entry, file)}
    if len(found) == len(entry.files):
        return "all"
    here = []
    for week in weeks:
        if all(file.name in found for file in files_of(entry, [week])):
            here.append(week)
    return ", ".join(unbroken_runs(entry, here))


@checked
def fetch(name: str, weeks: str | int | None = None) -> list[Path]:
    """A dataset's files, or those of some `weeks` such as "1-2". Only what is not here yet is downloaded."""
    entry = downloads.dataset(name)
    numbers = parse_weeks(None if weeks is None else str(weeks), entry)
    return [downloads.fetch(entry, file) for file in files_of(entry, numbers)]
