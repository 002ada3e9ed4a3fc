"""The exports of the poller Zabbix, as a plain table and its `[traffic]` settings."""

from typing import Any

import pandas as pd

from netanom.ingest.samples import Finding, finding

_NUMERIC_ITEM_TYPES = (0, 3)
"""Zabbix's codes for items that hold floats and whole numbers."""


def tidy_zabbix(table: pd.DataFrame, findings: list[Finding]) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Rows of Zabbix's history or trends, from its database or its real-time export, which also names each item."""
    value = next((label for label in ("value", "value_avg", "avg") if label in table), table.columns[-1])
    settings = {"time_column": "clock", "value_column": value, "key_columns": ("itemid",)}
    if "name" not in table:
        return table, settings

    host = next((label for label in ("host.host", "host") if label in table), None)
    items = table["name"] if host is None else table[host] + " " + table["name"]
    # The export holds every item of every host. Where some are named as traffic, the others are not traffic.
    item_types = table.get("type", pd.Series(0, table.index))
    kept = item_types.isin(_NUMERIC_ITEM_TYPES)
    traffic = table["name"].str.contains(r"(?i)\b(?:bits|bytes|octets|traffic)\b")
    if traffic.any():
        kept &= traffic
    findings += finding("other measures", "item", "of other measures left out", items[~kept].unique().tolist())
    tidy = table.assign(name=items)[kept]
    tidy.attrs["aliases"] = {item: [str(number)] for item, number in zip(items, table["itemid"], strict=True)}
    return tidy, settings | {"key_columns": ("name",)}
