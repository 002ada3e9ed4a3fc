"""Checking that the unit of every series of traffic is known, and that the units can stand side by side."""

from __future__ import annotations

from netanom.core.errors import InputError, listing
from netanom.ingest.formats.headings import PERCENT, same_unit, without_speed
from netanom.ingest.formats.measures import amount_in
from netanom.ingest.options import TrafficOptions
from netanom.ingest.samples import Finding, Samples


def check_units(samples: Samples, options: TrafficOptions) -> list[Finding]:
    """Refuse series of unknown unit, and amounts beside rates. A finding says if the user's unit went unused."""
    sorts = {}  # For each series, the amount that it seems to hold, such as "B" or "volume"; else "".
    for series in samples.series:
        if series.unit == PERCENT:
            raise InputError(f'{samples.source}, column "{series.name}": Give amounts in place of percentages.')
        if series.unit == "Mbit/bin" and series.stated:  # Cells such as "4.5 GB" repeat any rates beside them.
            sorts[series.name] = "volume"
        else:
            sorts[series.name] = (not series.stated and amount_in(series.name)) or ""
    first = next(filter(None, sorts.values()), "")
    rest = [name for name, sort in sorts.items() if sort != first]
    if rest and not (samples.counters and "" in sorts.values()):
        raise InputError(
            f"{samples.source} has amounts of data in {listing((name for name in sorts if name not in rest), 3)}, and "
            f"another unit in {listing(rest, 3)}. Drop one sort in a column map (--draft-columns map.csv), or give "
            "each heading its unit, such as (kbit/s) or (B/bin)."
        )

    units = {series.unit for series in samples.series}
    if None in units:
        example = '"Mbit/s", "kbit/s" or "100B/bin"'
        if samples.counters:
            example = '"B" for SNMP octets'
        elif first:
            example = '"B/s" or "B/bin"; for running totals, set traffic.counters = true'
        message = (
            f"{samples.source} does not say what unit its values are in. Set traffic.unit (--unit), such as {example}."
        )
        if any(without_speed(name) != name for name in sorts):
            message += " A port's speed in a heading is no unit."
        if samples.time_base.scale == "rows" and not options.bin:
            message += ' It has no times, so set traffic.bin (--bin) too, such as "5min".'
        raise InputError(message)
    if options.unit and not samples.counters and not any(same_unit(str(unit), options.unit) for unit in units):
        stated = listing(sorted(map(str, units)))
        return [Finding("setting", f"values in {stated} as the file says, not in {options.unit} as was set")]
    return []
