"""Choosing the series that are traffic, and giving them their new names. This is the first step of `binning`.

Exports often hold more than traffic: other measures such as errors, *flags* that are only ever 0 or 1, and *summaries*
such as a column of totals. These are left out, and a finding (a remark to the user) names each of them.
"""

from __future__ import annotations

import math
import re
from typing import TYPE_CHECKING

import numpy as np

from netanom.core.arrays import Floats
from netanom.core.errors import InputError
from netanom.core.units import mbps_per_unit
from netanom.ingest.columns.column_map import ColumnMap
from netanom.ingest.columns.matching import only_numbered
from netanom.ingest.formats.headings import NOMINAL_BIN_SECONDS, PERCENT, as_unit, without_speed
from netanom.ingest.formats.measures import is_traffic
from netanom.ingest.options import TrafficOptions
from netanom.ingest.samples import Block, Finding, Samples, Series, finding
from netanom.network.ends import Ends
from netanom.network.names import Names

if TYPE_CHECKING:
    from netanom.network.routing import Routing

_MEANS = {"average", "avg", "mean"}
_SUMMARIES = {
    **dict.fromkeys(["total", "totals", "totale", "totaal", "sum", "summe", "somme", "gesamt", "all"], "sum"),
    **dict.fromkeys(_MEANS, "mean"),
    **dict.fromkeys(["max", "maximum", "peak"], "max"),
    **dict.fromkeys(["min", "minimum"], "min"),
}
"""Words that head a summary of other columns, and the method of an array that works it out."""
_ROUNDING_SHARE = 0.005
"""A summary may differ from its parts by this share, since each of them is rounded."""
_FEW_COLUMNS = 50
"""Up to this many columns, each is checked for being the sum of the others, whatever its heading."""
_SAMPLED_ROWS = 200
"""About how many rows are looked at."""
_AGREEING_SHARE = 0.9
"""A column summarises others if it agrees with them in at least this share of the rows."""
_FEW_ROWS = 10
"""In this many rows or fewer, a constant column is not worth a remark."""


def select_traffic(
    samples: Samples, options: TrafficOptions, routing: Routing | None, continued: bool
) -> tuple[Samples, list[str], list[Finding]]:
    """Leave out the series that are not traffic. One that the column map or the network names is always traffic.

    Args:
        samples: Joined samples.
        options: For the column map.
        routing: The network, if there is one.
        continued: Whether the samples are only the latest few of a feed.

    Returns:
        The samples of traffic, the new name of each of their series, and findings that name the other series.
    """
    new_names = _new_names(samples, ColumnMap(options.columns), routing)
    dropped = [name for name, new_name in new_names.items() if new_name is None]
    findings = finding("dropped", "column", "dropped by the map", dropped)
    samples = samples.without(set(dropped))
    if not samples.blocks:
        raise InputError(f"{options.columns} drops every column of {samples.source}. Give some of them a name.")

    def leave_out(names: list[str], kind: str, remark: str) -> None:
        """Remove these series and note it, except those that the map or the network names. Never remove all."""
        nonlocal samples
        names = [name for name in names if name not in new_names]
        if len(names) < len(samples.series):
            samples = samples.without(set(names))
            findings.extend(finding(kind, "column", remark, names))

    def tables() -> list[Block]:
        """The blocks in which flags and summaries are looked for."""
        return [block for block in samples.blocks if not _is_a_matrix(block)]

    unnamed = [series for series in samples.series if series.name not in new_names]
    if unnamed:
        measures = [series.name for series in unnamed if series.unit == PERCENT or not is_traffic(series.name)]
        leave_out(measures, "other measures", "of other measures left out")
        flags = [name for block in tables() for name in _flags(block, continued)]
        leave_out(flags, "flags", "of only 0 and 1 left out (a column map can keep it)")
        leave_out([name for block in tables() for name in _summaries(block)], "totals", "of totals or peaks left out")
        doubts = [remark for block in tables() for remark in _doubts(block)]
        findings += finding("doubtful columns", "column", "kept that may not be traffic (a map can drop it)", doubts)
    return samples, [new_names.get(series.name) or series.name for series in samples.series], findings


def _new_names(samples: Samples, column_map: ColumnMap, routing: Routing | None) -> dict[str, str | None]:
    """The new name of each series that the map or the network knows; None for one that the map drops."""
    network_names = routing and Names(routing)

    def in_network(*spellings: str) -> str | None:
        """The network's own name for the first of these spellings that it knows."""
        if not network_names:
            return None
        return next(filter(None, map(network_names.find, spellings)), None)

    new_names: dict[str, str | None] = {}
    spelt_as: dict[str, str] = {}
    for series in samples.series:
        spellings = [series.name, *series.aliases]
        entry = column_map.entry(*spellings, series.selector)
        target = column_map.target(entry or series.name)
        if entry or target != series.name:
            new_names[series.name] = (in_network(target) or target) if target else None
            continue
        found = in_network(*spellings)
        if found and spelt_as.setdefault(found, series.name) != series.name:
            raise InputError(
                f'{samples.source}: columns "{spelt_as[found]}" and "{series.name}" are both {found}. '
                "Remove one, or add them up in a column map."
            )
        if found:
            new_names[series.name] = found
    return new_names


def _is_a_matrix(block: Block) -> bool:
    """Whether a block's columns are all alike, being flows or links, or known only by position."""
    names = [series.name for series in block.series]
    return only_numbered(names) or all(map(Ends.parse, names))


def _flags(block: Block, continued: bool) -> list[str]:
    """The series that hold both 0 and 1 and nothing else, as labels and states do.

    For an hour or two, a quiet port in a table of whole numbers does so too. So where the samples are only the latest
    few of a feed (`continued`), such a table is taken to have no flags.
    """
    first_rows = block.values[:_SAMPLED_ROWS]
    fractional = first_rows % 1 > 0
    if continued and not fractional.any():
        return []
    other_values = fractional | (first_rows > 1)
    suspects = np.flatnonzero(~other_values.any(axis=0))
    names = [block.series[column].name for column in suspects if set(np.nan_to_num(block.values[:, column])) == {0, 1}]
    return [name for name in names if not Ends.parse(name)]


def _summaries(block: Block) -> list[str]:
    """The series that summarise others, by both heading and content.

    A summary's parts have the rest of its heading in theirs: "Total in" is over "a in" and "b in", "delta" over
    "in_delta" and "out_delta", and "Total" over all. "in max" is the peak of "in", and so never below it.
    """
    words = list(map(_words, block.series))
    possible_parts = [column for column, its_words in enumerate(words) if its_words.isdisjoint(_SUMMARIES)]
    values = _some_rows(block)
    rounding = np.fmin.reduce(np.diff(np.unique(values)), initial=1)  # The smallest step between any two values.
    names = []
    for column, series in enumerate(block.series):
        summary_words = words[column] & _SUMMARIES.keys()  # Words such as "total" in this heading.
        if not summary_words and len(words) > _FEW_COLUMNS:
            continue
        method = _SUMMARIES[min(summary_words, default="sum")]
        rest = words[column] - summary_words
        parts = [other for other in possible_parts if other != column and words[other] >= rest]
        means = [other for other, its_words in enumerate(words) if its_words - _MEANS == rest]
        # A peak is compared with its mean: "in max" agrees if it is the larger of itself and "in" or "in avg".
        if rest and means and method in ("max", "min"):
            parts = [column, *means]
        min_parts = 1 if summary_words else 2
        if len(parts) >= min_parts and _agree(values[:, column], values[:, parts], method, rounding):
            names.append(series.name)
    return names


def _doubts(block: Block) -> list[str]:
    """Remarks on series that are kept, although their heading or their content alone suggests another role."""
    if not 1 < len(block.series) <= _FEW_COLUMNS:
        return []
    values = _some_rows(block)
    varies = np.ptp(values, axis=0) != 0
    remarks = []
    for column, series in enumerate(block.series):
        others = np.delete(values, column, axis=1)
        if len(block.series) > 2 and varies[column] and _agree(values[:, column], others, "sum", 0):
            remarks.append(f"{series.name} equals the sum of the other columns")
        elif _words(series) <= _SUMMARIES.keys():
            remarks.append(f"{series.name} is not what the other columns give")
        elif not varies[column] and varies.any() and values[0, column] > 0 and len(values) > _FEW_ROWS:
            remarks.append(f"{series.name} is always {block.values[0, column]:g}")
    return remarks


def _words(series: Series) -> set[str]:
    """The words of a heading in lower case, without any port's speed. "Grand total" counts as "total"."""
    return set(re.findall(r"[^\W_]+", without_speed(series.name).casefold())) - {"grand"} or {series.name}


def _some_rows(block: Block) -> Floats:
    """Rows from all over a block, in one unit."""
    values = block.values[:: 1 + len(block.times) // _SAMPLED_ROWS]
    units = [series.unit or "" for series in block.series]
    if len(set(units)) > 1 and all(map(as_unit, units)):
        return values * [mbps_per_unit(unit, block.interval or NOMINAL_BIN_SECONDS) for unit in units]
    return values


def _agree(stated: Floats, parts: Floats, method: str, rounding: float) -> bool:
    """Whether a column summarises others in nine rows of ten. An empty column contradicts nothing.

    Args:
        stated: The column's value in each row.
        parts: Rows x the other columns.
        method: "sum", "mean", "max" or "min".
        rounding: The error that rounding may have put into one value.
    """
    computed = getattr(parts, method)(axis=1)
    compared = (stated + computed) > 0
    if not compared.any():
        return bool(np.isnan(stated).all())
    close = np.isclose(stated, computed, rtol=_ROUNDING_SHARE, atol=rounding * math.sqrt(parts.shape[1]))
    return bool(close[compared].mean() >= _AGREEING_SHARE)
