"""The exports of three monitoring tools: the database InfluxDB, the poller Zabbix and the flow collector pmacct.

They are *long* tables: each row has a time, *keys* that name a series, and values. `tidy_export` recognises an export
by its headings, and turns it into a plain table with the settings that say which column is which. The user's own
settings win. `tables` then reads it like any other.
"""

import re
from collections import defaultdict
from typing import Any

import pandas as pd

from netanom.core.errors import InputError
from netanom.files.tables.table import parse_table, text_columns
from netanom.ingest.formats.key_columns import ends_among
from netanom.ingest.options import TrafficOptions
from netanom.ingest.samples import Finding, finding
from netanom.ingest.times import time_in_name

Settings = dict[str, Any]
"""Keys of the `[traffic]` table."""

_INFLUX_HEADER = re.compile(rb"^(,?result,table,.*|name,(?:tags,)?time,.*)$", re.M)
"""A header line of InfluxDB 2, ",result,table,...", or of InfluxDB 1, "name,tags,time,..."."""
_INFLUX_2_FRAME = ["column 1", "result", "table", "_start", "_stop"]
"""The columns that InfluxDB 2 adds to describe the query. The first has no heading in the file."""
_FLUX_AGGREGATES = re.compile(r"\b(mean|median|last|first|max|min|sum|(nonnegative )?derivative)\b")
_PMACCT_FIELDS = re.compile(r"stamp_inserted|(peer_)?(src|dst)_(ip|as)|(in|out)_iface|sampling_rate")
_PMACCT_MEASURES = ["event_type", "writer_id", "stamp_updated", "packets", "flows", "sampling_rate", "bytes"]
_ZABBIX_NUMBERS = (0, 3)
"""The types of item that hold numbers."""


def parse_sections(data: bytes, name: str) -> pd.DataFrame:
    """The table in a file. InfluxDB writes a header for each series, and their columns may differ."""
    if not _INFLUX_HEADER.search(data[:4096]):
        return parse_table(data, name)
    top, *rest = _INFLUX_HEADER.split(data.replace(b"\r", b""))  # `rest` is header, body, header, body and so on.
    # Sections with the same header are gathered in one text. Blank lines stand in for the other sections, so that
    # messages give the file's own line numbers.
    texts: dict[bytes, bytearray] = defaultdict(lambda: bytearray(top))
    lines = dict.fromkeys(rest[::2], top.count(b"\n"))
    line = top.count(b"\n")
    for header, body in zip(rest[::2], rest[1::2], strict=True):
        texts[header] += b"\n" * (line - lines[header]) + header + body
        line += body.count(b"\n")
        lines[header] = line
    tables = [parse_table(bytes(text), name, header=True) for text in texts.values()]
    table = pd.concat(tables)
    table.attrs = tables[0].attrs
    return table


def tidy_export(table: pd.DataFrame, options: TrafficOptions) -> tuple[pd.DataFrame, TrafficOptions, list[Finding]]:
    """An export without its bookkeeping, the options that describe it, and findings. Other tables stay as they are."""
    names = [str(label).casefold() for label in table.columns.tolist()]
    findings: list[Finding] = []
    if {"_time", "table"} <= set(names):
        tidy, settings = _influx_2(table, options, findings)
        if options.key_columns and "_field" in names and "_field" not in options.key_columns:
            options = options.model_copy(update={"key_columns": (*options.key_columns, "_field")})
    elif names[:3] == ["name", "tags", "time"] or _is_one_measurement(table, names):
        tidy, settings = _influx_1(table)
    elif {"itemid", "clock"} <= set(names):
        tidy, settings = _zabbix(table.set_axis(names, axis=1), findings)
    elif "bytes" in names and _is_pmacct(table):
        tidy, settings = _pmacct(table.set_axis(names, axis=1), options)
    else:
        return table, options, []

    settings = {key: value for key, value in settings.items() if not getattr(options, key)}
    options = options.model_copy(update=settings)
    used = {str(label).casefold() for label in [*tidy.columns, *tidy.attrs.get("used", [])]}
    unused = [label for label in table.columns if label.casefold() not in used and table[label].count()]
    tidy.attrs = table.attrs | tidy.attrs
    return tidy, options, findings + finding("bookkeeping", "column", "of the export's own fields left out", unused)


def _with_tags(table: pd.DataFrame, time: str) -> tuple[pd.DataFrame, Settings]:
    """Return an InfluxDB table with its empty tags filled, and the settings that make the tags its keys.

    A *tag* is a column of text such as "host", and the *field* says what is measured. It comes last in a series' name.
    """
    tags = sorted((label for label in text_columns(table) if label != time), key=lambda label: label == "_field")
    return table.fillna(dict.fromkeys(tags, "")), {"time_column": time, "key_columns": tuple(tags)}


def _is_one_measurement(table: pd.DataFrame, names: list[str]) -> bool:
    """Without GROUP BY, InfluxDB 1 puts the measurement's name first, the same in every row."""
    return names[0] == "name" and "time" in names[1:3] and len(names) > 3 and table.iloc[:, 0].nunique() == 1


def _influx_1(table: pd.DataFrame) -> tuple[pd.DataFrame, Settings]:
    """`influx -format csv`. With GROUP BY, one column holds all the tags, as in "host=r1,ifName=et0"."""
    table = table.iloc[:, 1 if table.iloc[:, 0].nunique() == 1 else 0 :]  # The measurement's name comes first.
    if "tags" in text_columns(table):
        # "host=r1,ifName=et0" becomes "r1 et0".
        table["tags"] = table["tags"].str.replace(r"(^|,)[^=,]*=", " ", regex=True).str.strip()
    table, settings = _with_tags(table, next(label for label in table.columns if label.casefold() == "time"))
    if any(re.match("(non_negative_)?(derivative|difference)", label) for label in table.columns):
        settings["stamps"] = "end"  # These are worked out from the point before.
    return table, settings


def _influx_2(table: pd.DataFrame, options: TrafficOptions, findings: list[Finding]) -> tuple[pd.DataFrame, Settings]:
    """Tidy the CSV of Flux, InfluxDB 2's query language, and find out whether its times are the ends of their bins.

    They are if the query used `aggregateWindow`, and there are two signs of that. One is a time equal to `_stop`, since
    raw points lie before the stop of the queried range. The other is a result that is named after an aggregate such as
    "mean", as the query builder names it.
    """
    results = " ".join([*table.attrs["notes"], *map(str, table.get("result", pd.Series()).dropna().unique())])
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


def _zabbix(table: pd.DataFrame, findings: list[Finding]) -> tuple[pd.DataFrame, Settings]:
    """Rows of Zabbix's history or trends, from its database or its real-time export, which also names each item."""
    value = next((label for label in ("value", "value_avg", "avg") if label in table), table.columns[-1])
    settings = {"time_column": "clock", "value_column": value, "key_columns": ("itemid",)}
    if "name" not in table:
        return table, settings

    host = next((label for label in ("host.host", "host") if label in table), None)
    items = table["name"] if host is None else table[host] + " " + table["name"]
    # The export holds every item of every host. Where some are named as traffic, the others are not traffic.
    kept = table.get("type", pd.Series(0, table.index)).isin(_ZABBIX_NUMBERS)
    traffic = table["name"].str.contains(r"(?i)\b(?:bits|bytes|octets|traffic)\b")
    if traffic.any():
        kept &= traffic
    findings += finding("other measures", "item", "of other measures left out", items[~kept].unique().tolist())
    tidy = table.assign(name=items)[kept]
    tidy.attrs["aliases"] = {item: [str(number)] for item, number in zip(items, table["itemid"], strict=True)}
    return tidy, settings | {"key_columns": ("name",)}


def _is_pmacct(table: pd.DataFrame) -> bool:
    """pmacct's JSON has an event type or its own stamps. Its CSV has headings in capitals that end in its counters."""
    labels = table.columns.tolist()
    if "stamp_inserted" in map(str.casefold, labels) or {"event_type", "packets"} <= set(labels):
        return True
    return labels[-1] == "BYTES" and "PACKETS" in labels and any(map(_PMACCT_FIELDS.fullmatch, map(str.lower, labels)))


def _pmacct(table: pd.DataFrame, options: TrafficOptions) -> tuple[pd.DataFrame, Settings]:
    """Flow records, added up for each bin and pair of peers. Sampled bytes are scaled up by their sampling rate."""
    table = table.dropna(subset="bytes")  # pmacct writes a marker row before and after each batch of records.
    if "stamp_updated" in table:
        table = table.drop_duplicates()  # Files that overlap repeat their records.
    time = (options.time_column or "stamp_inserted").casefold()
    if time not in table:
        table[time] = time_in_name(table.attrs["name"])
        if table[time].isna().any():
            raise InputError(
                f"{table.attrs['name']} has no times. Set pmacct's print_history, and either print_output: json or a "
                "print_output_file that is named after its bin, such as flows-%Y%m%d-%H%M.csv."
            )
    # The JSON calls peer_ip_src what the CSV calls PEER_SRC_IP.
    fields = {
        re.sub(r"(ip|as|net)_(src|dst)", r"\2_\1", label): label
        for label in table.columns
        if label not in (time, *_PMACCT_MEASURES) and not label.startswith("timestamp") and table[label].notna().any()
    }
    peers = [name for name in fields if name.startswith("peer") or "iface" in name]
    # A series is named by a source and a destination, else by peers and interfaces, else by all the fields.
    keys = ends_among(list(fields)) or peers or list(fields)
    if options.key_columns:
        fields = {name.casefold(): name.casefold() for name in options.key_columns if name.casefold() in table}
        keys = list(fields)
    # With nfacctd_renormalize, pmacct has scaled the bytes itself and gives the rate as 1.
    sampling = table.get("sampling_rate", pd.Series(1, table.index)).fillna(1).clip(lower=1)
    records = pd.DataFrame(
        {
            time: table[time],
            **{key: table[fields[key]].convert_dtypes().astype("str").fillna("unknown") for key in keys},
        }
    )
    records["bytes"] = pd.to_numeric(table["bytes"], errors="coerce") * sampling
    totals = records.groupby([time, *keys], sort=False)["bytes"].transform("sum", min_count=1)
    tidy = records.assign(bytes=totals).drop_duplicates()
    tidy.attrs["used"] = ["sampling_rate", *(fields[key] for key in keys)]
    return tidy, {"time_column": time, "key_columns": tuple(keys), "value_column": "bytes", "unit": "B/bin"}
