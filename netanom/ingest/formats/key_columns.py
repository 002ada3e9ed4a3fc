"""Finding the *keys* of a table: the columns that say which series a row belongs to.

    A long table has keys:        A wide table has none:
    time,source,target,value      time,A>B,B>A
    00:00,A,B,5                   00:00,5,7
    00:00,B,A,7

A column's *label* is its heading, or its position where there is no header. A row's *code* is the number of its series.
"""

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from netanom.core.arrays import Floats, Ints
from netanom.core.errors import InputError, listing, suggest
from netanom.core.words import comparable, simplified
from netanom.files.tables.table import place, to_numbers
from netanom.ingest.formats.measures import is_traffic
from netanom.ingest.grid import LOST_POLL
from netanom.ingest.options import TrafficOptions
from netanom.network.ends import Ends
from netanom.network.names import Lookup

# Headings of keys, as `simplified` spells them: "srcip" is a source, "tonode" a target, and "ifname" another key.
_SUFFIX = "(node|router|pop|id|name|ip|as|addr|address|host|net)?"
_SOURCE = re.compile(f"(peer)?(source|src|origin|orig|from|ingress){_SUFFIX}|[os](node|id)?")
_TARGET = re.compile(f"(peer)?(target|dst|dest|destination|to|egress|sink){_SUFFIX}|d(node|id)?")
_KEY = re.compile(
    "(tags?|labels?)?(link|flow|od|pair|router|device|(agent)?host|node|neighbou?r|peer|interface|iface|if|port|direction|item)"
    "(node|router|pop|id|name)?|if(descr|index)|(tags?|labels?)?name"
)
_ID = re.compile(r"(?i:([^>]*[ _.-])?(id|index|idx|number|nr|code)|asn|vlan|account)|\w*(_no|[a-z](Id|ID))")
"""The heading of an identifier as it is typed, such as "bill_id", "portId" or "vlan"."""
_MAX_COLUMNS = 50
"""A table with more is wide, unless the user names its keys."""
_MAX_PORTS = 50
"""Whole numbers under a heading such as "port" are traffic if they have more values than this."""
_SOME_REPEATS = 0.1
"""If this share of the rows repeat an earlier time, a column that is headed like a key is one, whatever it holds."""
_MANY_REPEATS = 1 / 3
"""If more than this share do, three columns may be a source, a target and a value without being headed so."""
_ROWS_PER_KEY = 4
"""A column of numbers may name series only if each number has more rows than this, on average."""
_EVEN_SPACING = 0.8
"""The rows of each number are evenly spaced if their step is over this share of what even spacing would give."""


class Keys(NamedTuple):
    """The columns that together name a series."""

    labels: list[Any]
    paired: bool = False
    """Whether they are a source and a target."""


def names_a_series(label: object) -> bool:
    """Whether a heading is that of a source, a target, an interface or the like."""
    return any(role.fullmatch(simplified(label)) for role in (_SOURCE, _TARGET, _KEY))


def is_id(table: pd.DataFrame, label: Any) -> bool:
    """Whether a column has the heading of an id, such as "bill_id", and whole numbers."""
    return bool(_ID.fullmatch(str(label))) and table[label].dtype.kind in "iuf" and not (table[label] % 1 > 0).any()


def column_named(table: pd.DataFrame, name: str, key: str) -> Any:
    """The label of the column that the user named.

    Args:
        table: A table, as `files.tables` returns one.
        name: The column's name in any letter case or, without a header, its number from 1.
        key: The key of `[traffic]` that gave the name, for the message.
    """
    labels = {str(label + 1) if isinstance(label, int) else label: label for label in table.columns.tolist()}
    found = Lookup(labels).find(name)
    if found is None:
        raise InputError(f'{table.attrs["name"]} has no column "{name}" (traffic.{key}). {suggest(name, labels)}')
    return labels[found]


def ends_among(labels: list[Any]) -> list[Any]:
    """The source and the target column, if there are both. pmacct's peers, which are routers, go before hosts."""
    labels = [label for label in labels if ">" not in str(label)]
    labels.sort(key=lambda label: "peer" not in simplified(label))
    sources = [label for label in labels if _SOURCE.fullmatch(simplified(label))]
    targets = [label for label in labels if _TARGET.fullmatch(simplified(label))]
    if sources and targets:
        return [sources[0], targets[0]]
    return []


def find_keys(table: pd.DataFrame, labels: list[Any], words: list[Any], times: Floats, options: TrafficOptions) -> Keys:
    """The keys of a table: those that the user names, or else those that the headings or the table's shape show.

    Args:
        table: The table.
        labels: Its columns, other than those of times and units.
        words: Those of them that hold text.
        times: Each row's time.
        options: For `key_columns`.
    """
    if options.key_columns:
        keys = [column_named(table, name, "key_columns") for name in options.key_columns]
        paired = len(keys) == 2 and (ends_among(keys) == keys or _share_names(table, keys))
        return Keys(keys, paired)
    if not 2 <= len(labels) <= _MAX_COLUMNS:
        return Keys([])
    repeats = 1 - len(pd.unique(times)) / len(times)  # The share of rows that repeat a time: high in a long table.
    headed = []  # The columns that are headed like keys, and do not hold traffic.
    for label in labels:
        has_key_heading = names_a_series(label) and ">" not in str(label)
        if not has_key_heading or not table[label].count():
            continue
        if label in words or repeats >= _SOME_REPEATS or not _like_traffic(table, label):
            headed.append(label)
    if ends_among(headed):
        return Keys(ends_among(headed), paired=True)

    # `keys` are headed as such. `others` are columns of text or ids that vary, and so may be keys too.
    keys = [label for label in headed if _KEY.fullmatch(simplified(label))]
    ids = [label for label in labels if is_id(table, label) and 1 < table[label].nunique() <= len(table) / 2]
    others = [label for label in words + ids if label not in keys and table[label].nunique() > 1]
    # Three columns beside the times may be a source, a target and a value.
    if not keys and repeats > _MANY_REPEATS and len(labels) == 3 and labels[2] not in words:
        both_text = labels[0] in words and labels[1] in words
        has_no_header = isinstance(labels[0], int)
        if has_no_header or (others and (both_text or _share_names(table, labels[:2]))):
            return Keys(labels[:2], paired=True)
    if others and _tell_series_apart(table, keys, others, times):
        if keys:
            raise InputError(
                f"{table.attrs['name']} has several series under one {listing(keys)}. They differ in "
                f"{listing(others)}. Name all the columns that tell series apart in traffic.key_columns."
            )
        return Keys(others)
    if not keys:
        _refuse_numbers_as_keys(table, labels, times)
    # A wide table may say in each row which router it is from.
    measures = [label for label in labels if label not in keys + words and is_traffic(str(label))]
    if len(measures) > 2 and all(label in words and table[label].nunique() == 1 for label in keys):
        return Keys([])
    return Keys(keys)


def name_rows(table: pd.DataFrame, keys: Keys) -> tuple[Ints, list[str]]:
    """The number of each row's series, and the names of the series. Keys that differ only in case are the same."""
    # All rows begin as one series, and each key in turn splits the series further.
    codes = np.zeros(len(table), np.int64)
    names: list[tuple[str, ...]] = [()]
    for label in keys.labels:
        cell_numbers, cells = pd.factorize(table[label])
        if cell_numbers.min() < 0:
            raise InputError(
                f"{place(table, int(cell_numbers.argmin()), label)} is empty. Fill it in, or remove the row."
            )
        texts = [str(cell).strip() for cell in cells.tolist()]
        number_by_spelling: dict[str, int] = {}  # The first of the cells that differ only in case.
        merged_numbers = [number_by_spelling.setdefault(comparable(text), number) for number, text in enumerate(texts)]
        cell_numbers = np.array(merged_numbers)[cell_numbers]
        # Each pair (series so far, this key's cell) is packed into one integer, and unpacked again for its name.
        codes, pairs = pd.factorize(codes * len(texts) + cell_numbers)
        unpacked = (divmod(pair, len(texts)) for pair in pairs.tolist())
        names = [(*names[series], texts[cell]) for series, cell in unpacked]
    if keys.paired:
        return codes, [Ends(*name).name for name in names]
    return codes, [" ".join(filter(None, name)) for name in names]


def short_step(times: Floats, codes: Ints) -> float:
    """The lower quartile of the steps in time within each series, given each row's time and series.

    A repeated time is a step of 0. The result is infinite if there are no steps.
    """
    order = np.lexsort((times, codes))
    within_a_series = np.diff(codes[order]) == 0
    steps = np.diff(times[order])[within_a_series]
    if not len(steps):
        return np.inf
    return float(np.quantile(steps, 0.25, method="lower"))


def _tell_series_apart(table: pd.DataFrame, keys: list[Any], others: list[Any], times: Floats) -> bool:
    """Whether rows with the same `keys` are further apart once `others` split them, as interleaved series are."""

    def step(labels: list[Any]) -> float:
        codes = np.zeros(len(table), int)
        if labels:
            codes = table.groupby(labels, dropna=False).ngroup().to_numpy()
        return short_step(times, codes)

    before = step(keys)
    after = step(keys + others)
    return after > LOST_POLL * before and (before == 0 or after < np.inf)


def _refuse_numbers_as_keys(table: pd.DataFrame, labels: list[Any], times: Floats) -> None:
    """Refuse a table in which a column of numbers seems to be a key.

    The sign is that the rows come in bunches in time, but are evenly spaced for each value of that column.
    """
    mean_step = np.ptp(times) / len(times)
    if short_step(times, np.zeros(len(times), int)) < mean_step / LOST_POLL:
        for label in labels:
            codes, distinct = pd.factorize(table[label])
            has_few_values = 1 < len(distinct) < len(times) / _ROWS_PER_KEY
            if has_few_values and short_step(times, codes) > _EVEN_SPACING * len(distinct) * mean_step:
                raise InputError(
                    f'{table.attrs["name"]}: "{label}" seems to name series. Put it in traffic.key_columns.'
                )


def _like_traffic(table: pd.DataFrame, label: Any) -> bool:
    """Whether numbers under a heading such as "peer" or "ingress" are a series, and not those of ports or nodes."""
    values = np.unique(to_numbers(table[[label]].dropna()))
    if simplified(label).endswith(("id", "index")):
        return False
    has_fractions = (values % 1 != 0).any()
    max_key_values = min(_MAX_PORTS, max(len(table) / 2, 2))
    return bool(has_fractions or len(values) > max_key_values)


def _share_names(table: pd.DataFrame, keys: list[Any]) -> bool:
    """Whether two columns mostly hold the same names, as sources and targets do."""
    first, second = (set(table[label].unique()) for label in keys)
    return 2 * len(first & second) > len(first | second)
