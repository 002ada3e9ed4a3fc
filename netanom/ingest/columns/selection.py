"""Which series are traffic. Other measures, flags and totals are left out, each with a finding."""

import re
from collections.abc import Callable, Container

import numpy as np

from netanom.core.arrays import Floats
from netanom.core.errors import InputError, listing
from netanom.core.units import mbps_per_unit
from netanom.ingest.formats.headings import PERCENT, amount_in, as_unit, is_traffic, without_speed
from netanom.ingest.samples import Block, Finding, Samples, finding

_SUMMARIES: dict[str, Callable[..., Floats]] = {
    **dict.fromkeys(["total", "totals", "totale", "totaal", "sum", "summe", "somme", "gesamt", "all"], np.sum),
    **dict.fromkeys(["average", "avg", "mean"], np.mean),
    **dict.fromkeys(["max", "maximum"], np.max),
    **dict.fromkeys(["min", "minimum"], np.min),
}
"""Words that head a summary of other columns, and how it is worked out."""
_ROUNDING = 0.005
"""A summary may differ from its parts by this share, since each of them is rounded."""
_FEW_COLUMNS = 50
"""Up to this many columns, each is checked for being the sum of the others, whatever its heading."""
_ROWS = 200
"""About how many rows are compared."""


def select_traffic(samples: Samples, named: Container[str]) -> tuple[Samples, list[Finding]]:
    """The samples without the series that are not traffic, and findings that name those.

    Args:
        samples: Joined samples.
        named: The series that the column map or the network names. They are traffic, whatever they look like.
    """
    unnamed = [series for series in samples.series if series.name not in named]
    measures = [series.name for series in unnamed if series.unit == PERCENT or not is_traffic(series.name)]
    if len(measures) == len(samples.series):
        measures = []
    samples = samples.without(set(measures))

    flags = [name for block in samples.blocks for name in _flags(block) if name not in named]
    if len(flags) == len(samples.series):
        flags = []
    samples = samples.without(set(flags))

    totals = []
    remarks = []
    for block in samples.blocks:
        own_totals, own_remarks = _summaries(block, named)
        totals += own_totals
        remarks += own_remarks
    samples = samples.without(set(totals))
    _refuse_mixed_sorts(samples)
    return samples, [
        *finding("other measures", "column", "of other measures left out", measures),
        *finding("flags", "column", "of only 0 and 1 left out (a column map can keep it)", flags),
        *finding("totals", "column", "of totals left out", totals),
        *finding(
            "doubtful totals", "column", "kept as traffic that may be a total (a column map can drop it)", remarks
        ),
    ]


def _flags(block: Block) -> list[str]:
    """The series that hold both 0 and 1 and nothing else, as labels and states do."""
    names = []
    for column in np.flatnonzero(~(block.values[:_ROWS] > 1).any(axis=0) & ~(block.values[0] % 1 > 0)):
        values = block.values[:, column]
        if not block.sparse and np.array_equal(np.unique(values[~np.isnan(values)]), [0, 1]):
            names.append(block.series[column].name)
    return names


def _summaries(block: Block, named: Container[str]) -> tuple[list[str], list[str]]:
    """The series that summarise others by both heading and content, and remarks on those that do by only one.

    A summary's parts have the rest of its heading in theirs: "Total in" is over "a in" and "b in", "delta" over
    "in_delta" and "out_delta", and "Total" over all.
    """
    candidates = [column for column, series in enumerate(block.series) if series.name not in named]
    if len(block.series) < 2 or not candidates:
        return [], []
    words = [set(re.findall(r"[^\W_]+", without_speed(series.name).casefold())) - {"grand"} for series in block.series]
    plain = [column for column, own in enumerate(words) if own.isdisjoint(_SUMMARIES)]
    values = block.values[:: 1 + len(block.times) // _ROWS]
    if all(as_unit(series.unit or "") for series in block.series):
        values = values * [mbps_per_unit(str(series.unit), block.interval or 300) for series in block.series]

    totals = []
    remarks = []
    for column in candidates:
        name = block.series[column].name
        headed = words[column] & _SUMMARIES.keys()
        if ">" in name or not (headed or len(words) <= _FEW_COLUMNS):
            continue
        summarise = _SUMMARIES[min(headed, default="sum")]
        others = [other for other in plain if other != column]
        parts = [other for other in others if words[other] >= words[column] - headed]
        if len(parts) > (0 if headed else 1) and _agree(values[:, column], summarise(values[:, parts], axis=1)):
            totals.append(name)
        elif len(others) > 1 and np.ptp(values[:, column]) > 0 and _agree(values[:, column], values[:, others].sum(1)):
            remarks.append(f"{name} equals the sum of the other columns")
        elif headed == words[column]:
            remarks.append(f"{name} is not what the other columns give")
    return totals, remarks


def _agree(stated: Floats, computed: Floats) -> bool:
    """Whether nine rows in ten agree, of those that can be compared. An empty column contradicts nothing."""
    differences = np.abs(stated - computed)
    compared = ~np.isnan(differences)
    if not compared.any():
        return bool(np.isnan(stated).all())
    return bool(np.mean(differences[compared] <= _ROUNDING * computed[compared]) >= 0.9 and computed[compared].any())


def _refuse_mixed_sorts(samples: Samples) -> None:
    """Amounts of data beside rates, or beside amounts of another size, cannot share the one unit that the user gave."""
    sorts = {}
    for series in samples.series:
        if series.unit == PERCENT:
            raise InputError(f'{samples.source}, column "{series.name}": Give amounts in place of percentages.')
        if series.unit == "Mbit/bin":  # Cells such as "4.5 GB" repeat the traffic of any rates beside them.
            sorts[series.name] = "volume"
        elif series.stated:
            sorts[series.name] = ""
        else:
            sorts[series.name] = amount_in(series.name) or ""
    first = next(filter(None, sorts.values()), "")
    amounts = [name for name, sort in sorts.items() if sort == first]
    rest = [name for name, sort in sorts.items() if sort != first]
    if rest and not (samples.counters and "" in sorts.values()):
        raise InputError(
            f"{samples.source} has amounts of data in {listing(amounts, 3)}, and another unit in {listing(rest, 3)}. "
            "Drop one sort in a column map (--draft-columns map.csv), or give each heading its unit, such as (kbit/s) "
            "or (B/bin)."
        )
