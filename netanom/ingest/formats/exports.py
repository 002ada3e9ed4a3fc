"""The exports of three monitoring tools: the database InfluxDB, the poller Zabbix and the flow collector pmacct.

They are *long* tables: each row has a time, *keys* that name a series, and values. `tidy_export` recognises an export
by its headings, and turns it into a plain table with the `[traffic]` settings that say which column is which. The
user's own settings win. `tables` then reads it like any other.
"""

import pandas as pd

from netanom.ingest.formats.influxdb import is_one_measurement, tidy_influx_1, tidy_influx_2
from netanom.ingest.formats.pmacct import is_pmacct, tidy_pmacct
from netanom.ingest.formats.zabbix import tidy_zabbix
from netanom.ingest.options import TrafficOptions
from netanom.ingest.samples import Finding, finding


def tidy_export(table: pd.DataFrame, options: TrafficOptions) -> tuple[pd.DataFrame, TrafficOptions, list[Finding]]:
    """An export without its bookkeeping, the options that describe it, and findings. Other tables stay as they are."""
    names = [str(label).casefold() for label in table.columns.tolist()]
    findings: list[Finding] = []
    if {"_time", "table"} <= set(names):
        tidy, settings = tidy_influx_2(table, options, findings)
        if options.key_columns and "_field" in names and "_field" not in options.key_columns:
            options = options.model_copy(update={"key_columns": (*options.key_columns, "_field")})
    elif names[:3] == ["name", "tags", "time"] or is_one_measurement(table, names):
        tidy, settings = tidy_influx_1(table)
    elif {"itemid", "clock"} <= set(names):
        tidy, settings = tidy_zabbix(table.set_axis(names, axis=1), findings)
    elif "bytes" in names and is_pmacct(table):
        tidy, settings = tidy_pmacct(table.set_axis(names, axis=1), options)
    else:
        return table, options, []

    settings = {key: value for key, value in settings.items() if not getattr(options, key)}
    options = options.model_copy(update=settings)
    used = {str(label).casefold() for label in [*tidy.columns, *tidy.attrs.get("used", [])]}
    unused = [label for label in table.columns if label.casefold() not in used and table[label].count()]
    tidy.attrs = table.attrs | tidy.attrs
    return tidy, options, findings + finding("bookkeeping", "column", "of the export's own fields left out", unused)
