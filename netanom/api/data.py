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
        found = {file.name for file in entry.files if downloads.find(entry, file)}
        here = [week for week in weeks if all(file.name in found for file in files_of(entry, [week]))]
        state = "all" if len(found) == len(entry.files) else ", ".join(unbroken_runs(entry, here))
        rows.append((entry.name, entry.about, entry.credit, ", ".join(unbroken_runs(entry, weeks)), state))
    return pd.DataFrame(rows, columns=["name", "about", "credit", "weeks", "here"])


@checked
def fetch(name: str, weeks: str | int | None = None) -> list[Path]:
    """A dataset's files, or those of some `weeks` such as "1-2". Only what is not here yet is downloaded."""
    entry = downloads.dataset(name)
    numbers = parse_weeks(None if weeks is None else str(weeks), entry)
    return [downloads.fetch(entry, file) for file in files_of(entry, numbers)]
