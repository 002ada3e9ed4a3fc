"""Reading chosen weeks of a public dataset, such as Abilene, with their dates.

The *catalogue* (see `files.downloads`) lists the datasets. One has either a file for each week, and then each file has
a `start`, or one archive for all its weeks, and then the entry itself has a `start`.
"""

import re
from dataclasses import replace
from datetime import date, datetime, time, timedelta

import numpy as np

from netanom.core.errors import InputError, listing
from netanom.core.units import parse_duration
from netanom.core.words import simplified
from netanom.files.downloads import CatalogueEntry, File, catalogue, dataset, fetch, find
from netanom.ingest.grid import since_epoch
from netanom.ingest.options import TrafficOptions
from netanom.ingest.samples import Block, RequestedPeriod, Samples
from netanom.network.routing import Routing

_WEEK = timedelta(days=7)


def week_starts(entry: CatalogueEntry) -> list[date]:
    """The first day of each week of a dataset; none, if it is not traffic."""
    if entry.start and entry.weeks:
        return [entry.start + week * _WEEK for week in range(entry.weeks)]
    return [file.start for file in entry.files if file.start]


def parse_weeks(text: str | None, entry: CatalogueEntry) -> list[int]:
    """The weeks, counted from 1, in a text such as "1-2" or "6-8, 10". Without one, all of them.

    >>> parse_weeks("6-8, 10", dataset("abilene"))
    [6, 7, 8, 10]
    """
    count = len(week_starts(entry))
    if text is None or text.strip().lower() == "all":
        return list(range(1, count + 1))
    weeks: set[int] = set()
    for part in text.split(","):
        # One week, or a range such as "6-8", "6 to 8" or "6..8".
        match = re.fullmatch(r"\s*(\d{1,9})\s*(?:(?:-|\u2013|to|\.\.)\s*(\d{1,9})\s*)?", part)
        first = last = 0  # No week has this number.
        if match:
            first = int(match[1])
            last = int(match[2] or match[1])
        if not 1 <= first <= last <= count:
            fix = f'has weeks 1 to {count}: write them like "1-2" or "6-8, 10"' if count else "has no weeks"
            raise InputError(f'"{text}" does not name weeks of {entry.name}, which {fix}.')
        weeks.update(range(first, last + 1))
    return sorted(weeks)


def files_of(entry: CatalogueEntry, weeks: list[int]) -> list[File]:
    """The files that hold these weeks."""
    if entry.files[0].start:  # There is a file for each week.
        return [entry.files[week - 1] for week in weeks]
    return list(entry.files)


def unbroken_runs(entry: CatalogueEntry, weeks: list[int]) -> list[str]:
    """These weeks in stretches with no day missing, each written as `parse_weeks` reads it.

    >>> unbroken_runs(dataset("abilene"), [1, 2, 3, 4, 5])
    ['1-2', '3-4', '5']
    """
    starts = week_starts(entry)
    runs: list[list[int]] = []
    for week in weeks:
        if runs:
            previous_week = runs[-1][-1]
            if starts[week - 1] - starts[previous_week - 1] <= _WEEK:
                runs[-1].append(week)
                continue
        runs.append([week])
    return [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]


def chosen_weeks(options: TrafficOptions, routing: Routing | None, unbroken: bool = False) -> list[int]:
    """The weeks of its dataset that `options` names, if its other keys and the network suit that dataset.

    Args:
        options: The `[traffic]` table.
        routing: The network, if there is one.
        unbroken: Whether gaps in time between the weeks are an error. Otherwise those become missing bins.
    """
    entry = dataset(options.dataset or "")
    if not week_starts(entry):
        traffic = [name for name, other in catalogue().items() if other.topology]
        raise InputError(f"{entry.name} is not network traffic. Set traffic.dataset to one of: {listing(traffic)}.")
    if routing is not None:
        _check_network(entry, routing)
    allowed = {"unit": entry.unit, "bin": parse_duration(entry.bin), "counters": False, "kind": "flows"}
    for key, value in allowed.items():
        if getattr(options, key) not in (None, value):
            raise InputError(f"{entry.name} holds flows in {entry.unit}, in bins of {entry.bin}. Remove traffic.{key}.")
    weeks = parse_weeks(options.weeks, entry)
    runs = [f'"{run}"' for run in unbroken_runs(entry, weeks)]
    if len(runs) > 1 and (unbroken or entry.start):
        raise InputError(
            f"There are gaps in time between these weeks of {entry.name}. "
            f"Set traffic.weeks to one unbroken stretch: {listing(runs, 12)}."
        )
    return weeks


def read_dataset(options: TrafficOptions, routing: Routing | None) -> Samples:
    """The samples of the weeks that `options` names."""
    # These load pandas, which the rest of this file does without.
    from netanom.ingest.formats.zhang import BINS_PER_WEEK, dated_weeks
    from netanom.ingest.joining import join_samples
    from netanom.ingest.sources.files import read_parts

    weeks = chosen_weeks(options, routing)
    entry = dataset(options.dataset or "")
    files = files_of(entry, weeks)
    if not all(find(entry, file) for file in files):
        weeks_option = ""
        if len(files) < len(entry.files):
            weeks_option = f" --weeks {','.join(unbroken_runs(entry, weeks))}"
        raise InputError(
            f"These weeks of {entry.name} are not on this machine yet. "
            f"Run `netanom data fetch {entry.name}{weeks_option}`, "
            f"or set NETANOM_DATA to a folder that has them in {entry.name}/."
        )
    length = parse_duration(entry.bin)
    paths = tuple(fetch(entry, file) for file in files)
    options = options.model_copy(update={"files": paths, "unit": entry.unit, "bin": length})
    starts = [week_starts(entry)[week - 1] for week in weeks]
    if entry.start:  # One archive holds all the weeks.
        period = datetime.combine(starts[0], time()), datetime.combine(starts[-1] + _WEEK, time())
        samples = join_samples(read_parts(options, period))
        start, end = map(since_epoch, period)
        # A row of unknown values makes the weeks begin on time, even if their first files are absent.
        unknown = [Block(block.series, np.array([start]), block.values[:1] * np.nan) for block in samples.blocks]
        if (samples.first or start) > start:
            samples = join_samples([samples, replace(samples, blocks=tuple(unknown), findings=(), files=())])
        return replace(samples, requested=RequestedPeriod(start, end, length))

    parts = read_parts(options)  # Abilene's files, one for each week.
    for week, part in zip(weeks, parts, strict=True):
        if (part.last or 0) + 1 < BINS_PER_WEEK:  # Without times, `last` is the number of the last row.
            raise InputError(
                f"{part.source} is cut short: it holds less than a week. "
                f"Remove it and run `netanom data fetch {entry.name} --weeks {week}`."
            )
    return join_samples(dated_weeks(parts, starts))


def _check_network(entry: CatalogueEntry, routing: Routing) -> None:
    """Refuse a network whose nodes are not the dataset's, in the dataset's order.

    Some of the files have no column names, so another network of the same size would take them silently.
    """
    from netanom.network.topology import load_topology

    nodes = list(load_topology(entry.topology or ""))
    theirs = list(routing.nodes)
    numbered = routing.graph is None and theirs == [str(index + 1) for index in range(len(nodes))]
    if list(map(simplified, theirs)) != list(map(simplified, nodes)) and not numbered:
        raise InputError(
            f"The {entry.name} dataset needs the nodes {listing(nodes, 3)}, in that order. "
            f'Set network.topology = "{entry.topology}".'
        )
