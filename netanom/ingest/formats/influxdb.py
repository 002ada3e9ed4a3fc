"""The CSV exports of InfluxDB 1 and 2. Each becomes a plain table and its `[traffic]` settings."""

import re
from collections import defaultdict
from typing import Any

import pandas as pd

from netanom.files.tables.table import parse_table, text_columns
from netanom.ingest.options import TrafficOptions
from netanom.ingest.samples import Finding, finding

_INFLUX_HEADER = re.compile(rb"^(,?result,table,.*|name,(?:tags,)?time,.*)$", re.M)
"""A header line of InfluxDB 2, ",result,table,...", or of InfluxDB 1, "name,tags,time,..."."""
_INFLUX_2_FRAME = ["column 1", "result", "table", "_start", "_stop"]
"""The columns that InfluxDB 2 adds to describe the query. The first has no heading in the file."""
_FLUX_AGGREGATES = re.compile(r"\b(mean|median|last|first|max|min|sum|(nonnegative )?derivative)\b")


def parse_sections(data: bytes, name: str) -> pd.DataFrame:
    """The table in a file. InfluxDB writes a header for each series, and their columns may differ."""
    if not _INFLUX_HEADER.search(data[:4096]):
        return parse_table(data, name)
    preamble, *pieces = _INFLUX_HEADER.split(data.replace(b"\r", b""))
    headers = pieces[0::2]  # Headers and bodies take turns.
    bodies = pieces[1::2]
    # Sections with the same header are gathered in one text. Blank lines stand in for the other sections, so that
    # messages give the file's own line numbers.
    texts: dict[bytes, bytearray] = defaultdict(lambda: bytearray(preamble))
    lines_read = preamble.count(b"\n")
    lines_in_text = dict.fromkeys(headers, lines_read)
    for header, body in zip(headers, bodies, strict=True):
        blank_lines = b"\n" * (lines_read - lines_in_text[header])
        texts[header] += blank_lines + header + body
        lines_read += body.count(b"\n")
        lines_in_text[header] = lines_read
    tables = [parse_table(bytes(text), name, header=True) for text in texts.values()]
    table = pd.concat(tables)
    table.attrs = tables[0].attrs
    return table


def _with_tags(table: pd.DataFrame, time: str) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Return an InfluxDB table with its empty tags filled, and the settings that make the tags its keys.

    A *tag* is a column of text such as "host", and the *field* says what is measured. It comes last in a series' name.
    """
    tags = sorted((label for label in text_columns(table) if label != time), key=lambda label: label == "_field")
    return table.fillna(dict.fromkeys(tags, "")), {"time_column": time, "key_columns": tuple(tags)}


def is_one_measurement(table: pd.DataFrame, names: list[str]) -> bool:
    """Without GROUP BY, InfluxDB 1 puts the measurement's name first, the same in every row."""
    return names[0] == "name" and "time" in names[1:3] and len(names) > 3 and table.iloc[:, 0].nunique() == 1


def tidy_influx_1(table: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, Any]]:
    """`influx -format csv`. With GROUP BY, one column holds all the tags, as in "host=r1,ifName=et0"."""
    if table.iloc[:, 0].nunique() == 1:  # The measurement's name comes first.
        table = table.iloc[:, 1:]
    if "tags" in text_columns(table):
        # "host=r1,ifName=et0" becomes "r1 et0".
        table["tags"] = table["tags"].str.replace(r"(^|,)[^=,]*=", " ", regex=True).str.strip()
    time = next(label for label in table.columns if label.casefold() == "time")
    table, settings = _with_tags(table, time)
    if any(re.match("(non_negative_)?(derivative|difference)", label) for label in table.columns):
        settings["stamps"] = "end"  # These are worked out from the point before.
    return table, settings


def tidy_influx_2(
    table: pd.DataFrame, options: TrafficOptions, findings: list[Finding]
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Tidy the CSV of Flux, InfluxDB 2's query language, and find out whether its times are the ends of their bins.

    They are if the query used `aggregateWindow`, and there are two signs of that. One is a time equal to `_stop`, since
    raw points lie before the stop of the queried range. The other is a result that is named after an aggregate such as
    "mean", as the query builder names it.
    """
    result_names = table.get("result", pd.Series()).dropna().unique()
    results = " ".join([*table.attrs["notes"], *map(str, result_names)])
    at_stop = (table["_time"] == table.get("_stop")).any() and not (table["_time"] == table.get("_start")).any()
    if "_value" in text_columns(table) and "_field" in table:
        numbers = pd.to_numeric(table["_value"], errors="coerce")
        fields = table["_field"][numbers.isna() & table["_value"].notna()].unique().tolist()
        findings += finding("text", "field", "of text left out", fields)
        table = table.assign(_value=numbers)[~table["_field"].isin(fields)]
    if "_measurement" in table and table["_measurement"].nunique() == 1 and "_measurement" not in options.key_columns:
        table = table.drop(columns="_measurement")
    table, settings = _with_tags(table.drop(columns=_INFLUX_2_FRAME, errors="ignore"), "_time")
    if at_stop or _FLUX_AGGREGATES.search(results):
        settings["stamps"] = "end"
    return table, settings
