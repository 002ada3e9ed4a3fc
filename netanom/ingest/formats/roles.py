"""Which columns of a long table name a series, and which hold its values."""

import re
from dataclasses import dataclass
from typing import Any

import pandas as pd

from netanom.core.errors import InputError, listing, suggest
from netanom.core.words import simplified
from netanom.files.tables.table import to_numbers
from netanom.ingest.formats.headings import (
    as_unit,
    check_unit,
    is_traffic,
    speed_columns,
    split_unit,
    split_units,
    unit_alone,
)
from netanom.ingest.options import TrafficOptions

_SUFFIX = "(node|router|pop|id|name|ip|as|addr|address|host|net)?"
_SOURCE = re.compile(f"(peer)?(source|src|origin|orig|from|ingress){_SUFFIX}|[os](node|id)?")
_TARGET = re.compile(f"(peer)?(target|dst|dest|destination|to|egress|sink){_SUFFIX}|d(node|id)?")
_KEY = re.compile(
    "(link|flow|od|pair|router|device|(agent)?host|node|neighbou?r|peer|interface|iface|if|port|direction|item)"
    "(node|router|pop|id|name)?|if(descr|index)|name"
)
_VALUE = re.compile(r"value|traffic|demand|load|rate|volume|bytes|bits|bandwidth|bw|.*octets.*")
_MOST_COLUMNS = 50
"""A table with more is wide, unless the user names its keys."""
_MOST_STAGGERED = 50
"""Up to this many numbered series may each be polled at times of their own."""


@dataclass(frozen=True)
class Roles:
    """Which columns say what."""

    keys: list[Any]
    """Together they name a series."""
    paired: bool
    """Whether the keys are a source and a target."""
    values: list[Any]
    unit: Any = None


def names_a_series(label: object) -> bool:
    """Whether a heading is that of a source, a target, an interface or the like."""
    return any(role.fullmatch(simplified(label)) for role in (_SOURCE, _TARGET, _KEY))


def column_named(table: pd.DataFrame, name: str, key: str) -> Any:
    """The column that the setting `traffic.key` names: in any letter case or, without a header, by number from 1."""
    labels = {str(label + 1) if isinstance(label, int) else label: label for label in table.columns.tolist()}
    found = [label for text, label in labels.items() if text.casefold() == name.strip().casefold()]
    if not found:
        raise InputError(f'{table.attrs["name"]} has no column "{name}" (traffic.{key}). {suggest(name, labels)}')
    return labels.get(name, found[0])


def long_roles(
    table: pd.DataFrame, clocks: list[Any], rest: list[Any], words: list[Any], options: TrafficOptions
) -> Roles | None:
    """The roles of the `rest` of the columns, beside the times; None if the table is wide. `words` hold text."""
    if not options.key_columns and not 2 <= len(rest) <= _MOST_COLUMNS:
        return None
    unit = next((label for label in rest if simplified(label) in ("unit", "units")), None)
    rest, words = ([label for label in labels if label != unit] for labels in (rest, words))
    if options.key_columns:
        keys = [column_named(table, name, "key_columns") for name in options.key_columns]
        paired = len(keys) == 2 and bool(_ends(keys) == keys or _share_names(table, keys))
    else:
        keys, paired = _keys(table, clocks, rest, words)
    if not keys:
        return None
    if not clocks:
        raise InputError(
            f"{table.attrs['name']} lists {'pairs of nodes' if paired else 'values'} with no times, so it is not a "
            "series of traffic. Add a time column or name it in traffic.time_column; a single demand matrix goes "
            "with the topology."
        )
    if "_field" in words and not paired:  # InfluxDB's name for the measure comes last, as a value's heading would.
        keys = [*(label for label in keys if label != "_field"), "_field"]
    if options.value_column:
        values = [column_named(table, options.value_column, "value_column")]
    else:
        others = [label for label in rest if label not in keys]
        values = _values(table, others, words + speed_columns(table, others, keys), paired)
    if not options.counters:
        _check_units([str(label) for label in values], options.unit, table.attrs["name"])
    return Roles(keys, paired, values, unit)


def _check_units(headings: list[str], given: str | None, where: str) -> None:
    splits, doubtful = split_units(headings)
    for heading, (_, unit) in splits.items():
        if as_unit(heading) and not unit_alone(heading):
            raise InputError(f'{where}: "{heading}" is a port\'s speed. Head the values with "value", or their unit.')
        check_unit(heading, as_unit(heading) or unit, heading in doubtful, given, where)


def _ends(labels: list[Any]) -> list[Any]:
    """The source and the target column. pmacct's peers, which are routers, go before the hosts behind them."""
    labels = sorted((label for label in labels if ">" not in str(label)), key=lambda x: "peer" not in simplified(x))
    return [next((label for label in labels if end.fullmatch(simplified(label))), None) for end in (_SOURCE, _TARGET)]


def _share_names(table: pd.DataFrame, keys: list[Any]) -> bool:
    first, second = (set(table[label].unique()) for label in keys)
    return 2 * len(first & second) > len(first | second)


def _keys(table: pd.DataFrame, clocks: list[Any], rest: list[Any], words: list[Any]) -> tuple[list[Any], bool]:
    """The key columns by their names or, failing that, by the table's shape; and whether they are a pair of nodes."""
    possible = [label for label in rest if names_a_series(label)]
    possible = [label for label in possible if label in words or not _holds_traffic(table, label, clocks)]
    if None not in (ends := _ends(possible)):
        return ends, True
    if not clocks:
        return [], False
    named = [label for label in possible if ">" not in str(label) and _KEY.fullmatch(simplified(label))]
    if tags := [label for label in table.attrs.get("tags", []) if label in rest]:
        return list(dict.fromkeys(named + tags)), False
    varying = [label for label in words if table[label].nunique() > 1]
    repeats = (varying or len(rest) == 3) and 1.5 * len(table[clocks].drop_duplicates()) <= len(table)
    if repeats and len(rest) == 3 and not named and (varying or isinstance(rest[0], int)) and rest[2] not in words:
        return rest[:2], True
    keys = named or (varying if repeats else [])
    measures = [label for label in rest if label not in keys and is_traffic(str(label))]
    return [] if not varying and len(measures) > 2 and set(keys) <= set(words) else keys, False


def _holds_traffic(table: pd.DataFrame, label: Any, clocks: list[Any]) -> bool:
    """Whether numbers under a heading such as "peer" or "ingress" are a series, and not the numbers of ports or nodes.

    Keys are whole, and many of them would share a time.
    """
    if not clocks or simplified(label).endswith(("id", "index")) or len(values := table[label].dropna().unique()) < 2:
        return False
    fractions = table[label].dtype.kind == "f" and (values % 1 != 0).any()
    return (fractions or len(values) > _MOST_STAGGERED) and table.duplicated(clocks).mean() < 0.1


def _values(table: pd.DataFrame, others: list[Any], words: list[Any], paired: bool) -> list[Any]:
    values = [label for label in others if label not in words]
    values = [label for label in values if is_traffic(str(label))] or values
    if not values:
        to_numbers(table[others[-1:]])
        raise InputError(f'{table.attrs["name"]} has no column of values. Add one, named "value".')
    if len(values) == 1 or not (paired or "value" in map(simplified, values)):
        return values
    likely = [v for v in values if _VALUE.fullmatch(simplified(v)) or as_unit(str(v)) or split_unit(str(v))[1]]
    if len(likely) != 1:
        raise InputError(
            f"{table.attrs['name']} has several columns of values: {listing(values)}. Name one in traffic.value_column."
        )
    return likely
