"""The records of the flow collector pmacct, in CSV or JSON, as a plain table and its `[traffic]` settings."""

import re
from typing import Any

import pandas as pd

from netanom.core.errors import InputError
from netanom.ingest.formats.key_columns import ends_among
from netanom.ingest.options import TrafficOptions
from netanom.ingest.times import time_in_name

_PMACCT_FIELDS = re.compile(r"stamp_inserted|(peer_)?(src|dst)_(ip|as)|(in|out)_iface|sampling_rate")
_PMACCT_MEASURES = ["event_type", "writer_id", "stamp_updated", "packets", "flows", "sampling_rate", "bytes"]


def is_pmacct(table: pd.DataFrame) -> bool:
    """pmacct's JSON has an event type or its own stamps. Its CSV has headings in capitals that end in its counters."""
    labels = table.columns.tolist()
    if "stamp_inserted" in map(str.casefold, labels) or {"event_type", "packets"} <= set(labels):
        return True
    return labels[-1] == "BYTES" and "PACKETS" in labels and any(map(_PMACCT_FIELDS.fullmatch, map(str.lower, labels)))


def tidy_pmacct(table: pd.DataFrame, options: TrafficOptions) -> tuple[pd.DataFrame, dict[str, Any]]:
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
    fields = {}  # The columns that may name a series, under the CSV's spelling of their headings.
    for label in table.columns:
        is_time_or_measure = label in (time, *_PMACCT_MEASURES) or label.startswith("timestamp")
        if not is_time_or_measure and table[label].notna().any():
            csv_spelling = re.sub(r"(ip|as|net)_(src|dst)", r"\2_\1", label)  # The JSON has peer_ip_src.
            fields[csv_spelling] = label
    peers = [name for name in fields if name.startswith("peer") or "iface" in name]
    # A series is named by a source and a destination, else by peers and interfaces, else by all the fields.
    keys = ends_among(list(fields)) or peers or list(fields)
    if options.key_columns:
        fields = {name.casefold(): name.casefold() for name in options.key_columns if name.casefold() in table}
        keys = list(fields)
    # With nfacctd_renormalize, pmacct has scaled the bytes itself and gives the rate as 1.
    sampling = table.get("sampling_rate", pd.Series(1, table.index)).fillna(1).clip(lower=1)
    records = pd.DataFrame({time: table[time]})
    for key in keys:
        records[key] = table[fields[key]].convert_dtypes().astype("str").fillna("unknown")
    records["bytes"] = pd.to_numeric(table["bytes"], errors="coerce") * sampling
    totals = records.groupby([time, *keys], sort=False)["bytes"].transform("sum", min_count=1)
    tidy = records.assign(bytes=totals).drop_duplicates()
    tidy.attrs["used"] = ["sampling_rate", *(fields[key] for key in keys)]
    return tidy, {"time_column": time, "key_columns": tuple(keys), "value_column": "bytes", "unit": "B/bin"}
