"""Checking that the unit of every series of traffic is known, and that the units can stand side by side."""

from __future__ import annotations

from netanom.core.errors import InputError, listing
from netanom.ingest.formats.headings import PERCENT, same_unit, without_speed
from netanom.ingest.formats.measures import amount_in
from netanom.ingest.options import TrafficOptions
from netanom.ingest.samples import Finding, Samples, Series


def check_units(samples: Samples, options: TrafficOptions) -> list[Finding]:
    """Refuse series of unknown unit, and amounts beside rates. A finding says if the user's unit went unused."""
    for series in samples.series:
        if series.unit == PERCENT:
            raise InputError(f'{samples.source}, column "{series.name}": Give amounts in place of percentages.')
    amounts = {series.name: _amount_held(series) for series in samples.series}
    first_amount = next(filter(None, amounts.values()), "")
    alike = [name for name, amount in amounts.items() if amount == first_amount]
    unlike = [name for name, amount in amounts.items() if amount != first_amount]
    if unlike and not (samples.counters and "" in amounts.values()):
        raise InputError(
            f"{samples.source} has amounts of data in {listing(alike, 3)}, and another unit in {listing(unlike, 3)}. "
            "Drop one sort in a column map (--draft-columns map.csv), or give each heading its unit, such as (kbit/s) "
            "or (B/bin)."
        )

    units = {series.unit for series in samples.series}
    if None in units:
        raise _unknown_unit_error(samples, options, holds_amounts=bool(first_amount))
    if options.unit and not samples.counters and not any(same_unit(str(unit), options.unit) for unit in units):
        stated = listing(sorted(map(str, units)))
        return [Finding("setting", f"values in {stated} as the file says, not in {options.unit} as was set")]
    return []


def _amount_held(series: Series) -> str:
    """The amount of data that a series seems to hold, such as "B" or "volume"; "" if it seems to hold none."""
    if not series.stated:
        return amount_in(series.name) or ""
    if series.unit == "Mbit/bin":  # Cells such as "4.5 GB" repeat any rates beside them.
        return "volume"
    return ""


def _unknown_unit_error(samples: Samples, options: TrafficOptions, holds_amounts: bool) -> InputError:
    """The error that asks for a unit, with the examples that suit these samples."""
    example = '"Mbit/s", "kbit/s" or "100B/bin"'
    if samples.counters:
        example = '"B" for SNMP octets'
    elif holds_amounts:
        example = '"B/s" or "B/bin"; for running totals, set traffic.counters = true'
    message = (
        f"{samples.source} does not say what unit its values are in. Set traffic.unit (--unit), such as {example}."
    )
    if any(without_speed(series.name) != series.name for series in samples.series):
        message += " A port's speed in a heading is no unit."
    if samples.time_base.scale == "rows" and not options.bin:
        message += ' It has no times, so set traffic.bin (--bin) too, such as "5min".'
    return InputError(message)
