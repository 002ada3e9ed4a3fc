"""Weeks of the catalogue's traffic, by number and with their dates."""

import re
from datetime import date, datetime, time, timedelta

import numpy as np

from netanom.core.errors import InputError, listing
from netanom.core.units import parse_duration
from netanom.core.words import simplified
from netanom.files.downloads import Dataset, File, catalogue, dataset, fetch, find
from netanom.ingest.options import TrafficOptions
from netanom.network.routing import Routing
from netanom.traffic.recording import Recording

_WEEK = timedelta(days=7)


def week_starts(entry: Dataset) -> list[date]:
    """The first day of each week of a dataset; none, if it is not traffic."""
    if entry.start and entry.weeks:
        return [entry.start + week * _WEEK for week in range(entry.weeks)]
    return [file.start for file in entry.files if file.start]


def parse_weeks(text: str | None, entry: Dataset) -> list[int]:
    """The weeks, counted from 1, in a text such as "1-2" or "6-8, 10". Without one, all of them.

    >>> parse_weeks("6-8, 10", dataset("abilene"))
    [6, 7, 8, 10]
    """
    count = len(week_starts(entry))
    if text is None or text.strip().lower() == "all":
        return list(range(1, count + 1))
    weeks: set[int] = set()
    for part in text.split(","):
        match = re.fullmatch(r"\s*(\d{1,9})\s*(?:(?:-|\u2013|to|\.\.)\s*(\d{1,9})\s*)?", part)
        if not match or not 1 <= int(match[1]) <= int(match[2] or match[1]) <= count:
            fix = f'has weeks 1 to {count}: write them like "1-2" or "6-8, 10"' if count else "has no weeks"
            raise InputError(f'"{text}" does not name weeks of {entry.name}, which {fix}.')
        weeks.update(range(int(match[1]), int(match[2] or match[1]) + 1))
    return sorted(weeks)


def files_of(entry: Dataset, weeks: list[int]) -> list[File]:
    """The files that hold these weeks."""
    return [entry.files[week - 1] for week in weeks] if entry.files[0].start else list(entry.files)


def unbroken_runs(entry: Dataset, weeks: list[int]) -> list[str]:
    """These weeks in stretches with no day missing, each written as `parse_weeks` reads it.

    >>> unbroken_runs(dataset("abilene"), [1, 2, 3, 4, 5])
    ['1-2', '3-4', '5']
    """
    starts = week_starts(entry)
    runs: list[list[int]] = []
    for week in weeks:
        if not runs or starts[week - 1] - starts[runs[-1][-1] - 1] > _WEEK:
            runs.append([])
        runs[-1].append(week)
    return [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]


def read_dataset(options: TrafficOptions, routing: Routing, gaps: bool) -> Recording:
    """The weeks that `options` names. With `gaps`, the time between them is missing bins; else it is an error."""
    from netanom.ingest.reading import read_traffic

    entry = dataset(options.dataset or "")
    if not (starts := [datetime.combine(day, time()) for day in week_starts(entry)]):
        traffic = [name for name, other in catalogue().items() if other.topology]
        raise InputError(f"{entry.name} is not network traffic. Set traffic.dataset to one of: {listing(traffic)}.")
    _check_network(entry, routing)
    known = {"unit": entry.unit, "bin": parse_duration(entry.bin)}
    contrary = [key for key, value in known.items() if getattr(options, key) not in (None, value)]
    if contrary := contrary + ["counters"] * options.counters + ["kind"] * (options.kind == "links"):
        raise InputError(
            f"{entry.name} holds flows in {entry.unit}, in bins of {entry.bin}. Remove traffic.{contrary[0]}."
        )
    weeks = parse_weeks(options.weeks, entry)
    runs = unbroken_runs(entry, weeks)
    if len(runs) > 1 and (not gaps or entry.start):
        raise InputError(
            f"There are gaps in time between these weeks of {entry.name}. "
            f"Set traffic.weeks to one unbroken stretch: {listing((f'{chr(34)}{run}{chr(34)}' for run in runs), 12)}."
        )
    files = files_of(entry, weeks)
    if not all(find(entry, file) for file in files):
        chosen = f" --weeks {','.join(runs)}" if len(files) < len(entry.files) else ""
        raise InputError(
            f"These weeks of {entry.name} are not on this machine yet. Run `netanom data fetch {entry.name}{chosen}`, "
            f"or set NETANOM_DATA to a folder that has them in {entry.name}/."
        )
    paths = tuple(fetch(entry, file) for file in files)
    given = options.model_copy(update={"files": paths, "dataset": None, "weeks": None, **known})
    if entry.start:
        return read_traffic(given, routing, span=(starts[weeks[0] - 1], starts[weeks[-1] - 1] + _WEEK))
    recording = read_traffic(given, routing, starts=[starts[week - 1] for week in weeks])
    length = timedelta(seconds=recording.bin_seconds)
    for week, path in zip(weeks, paths, strict=True):
        last = (starts[week - 1] + _WEEK - starts[weeks[0] - 1]) // length - 1
        if last >= len(recording.values) or np.isnan(recording.values[last, 0]):
            raise InputError(
                f"{path} is cut short: it holds less than a week. "
                f"Remove it and run `netanom data fetch {entry.name} --weeks {week}`."
            )
    return recording


def _check_network(entry: Dataset, routing: Routing) -> None:
    """Some of the files have no column names, so another network of the same size would take them silently."""
    from netanom.network.topology import load_topology

    nodes = list(load_topology(entry.topology or ""))
    theirs = list(routing.nodes)
    numbered = routing.graph is None and theirs == [str(index + 1) for index in range(len(nodes))]
    if list(map(simplified, theirs)) != list(map(simplified, nodes)) and not numbered:
        raise InputError(
            f"The {entry.name} dataset needs the nodes {listing(nodes, 3)}, in that order. "
            f'Set network.topology = "{entry.topology}".'
        )
