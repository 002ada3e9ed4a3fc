"""The CSV exports of InfluxDB, Zabbix and pmacct, which are long tables with some bookkeeping columns."""

import pandas as pd

from netanom.files.tables.table import text_columns
from netanom.ingest.options import TrafficOptions

_BOOKKEEPING = {
    frozenset({"_time", "table"}): {"column 1", "result", "table", "_start", "_stop", "_measurement"},  # InfluxDB 2
    frozenset({"itemid", "clock"}): {"ns", "num", "value_min", "value_max"},  # Zabbix history and trends
    frozenset({"stamp_inserted"}): {"stamp_updated", "packets", "flows"},  # pmacct
}
"""Columns that only an export has, and those that say nothing of its traffic."""


def without_bookkeeping(table: pd.DataFrame, options: TrafficOptions) -> pd.DataFrame:
    """An export's times, keys and values, and any column that `options` names. Other tables stay as they are.

    `attrs["tags"]` then lists the columns that may name a series, and `attrs["adds_up"]` tells that rows are pmacct's
    flow records, of which several may count bytes for one series and bin.
    """
    names = [str(label).casefold() for label in table.columns.tolist()]
    # InfluxDB 1 puts the measurement's name first, the same in every row.
    influx_1 = names[0] == "name" and "time" in names[1:3] and len(names) > 3 and table.iloc[:, 0].nunique() == 1
    unused = {"name"} if influx_1 else next((own for sign, own in _BOOKKEEPING.items() if sign <= set(names)), None)
    if unused is None:
        return table
    unused = unused - {
        str(name).casefold() for name in (options.time_column, options.value_column, *options.key_columns)
    }
    if "stamp_inserted" in names:
        table = table.drop_duplicates()  # Files that overlap repeat their records.
    table = table.loc[:, [name not in unused for name in names]]
    table.attrs["adds_up"] = "stamp_inserted" in names
    if table.attrs["adds_up"]:
        table.attrs["tags"] = [label for label in table.columns if label.casefold() != "bytes"]
    elif influx_1 or "_time" in names:
        table.attrs["tags"] = text_columns(table)
    return table
