"""From the unit of each file to Mbit/s."""

import numpy as np

from netanom.core.arrays import Floats
from netanom.core.errors import InputError
from netanom.core.units import mbps_per_unit
from netanom.ingest.formats.headings import amount_in, as_unit, without_speed
from netanom.ingest.options import TrafficOptions, as_rate
from netanom.ingest.raw_table import Finding, RawTable


def units_of(part: RawTable, options: TrafficOptions) -> tuple[str, ...]:
    """The unit of each column, or one for all: the file's, else the user's."""
    given = options.unit or part.default_unit
    for unit in filter(None, set(part.units)):
        if not as_unit(unit) and not options.counters:
            _check_bits_or_bytes(unit, part, options)
    part.units = stated = tuple(unit and as_unit(unit) for unit in part.units)
    if options.counters:  # A heading's rate cannot be what a counter counts.
        stated = tuple(unit if unit and unit.endswith("/bin") else None for unit in stated)
    if given is None and None in stated:
        example = '"B" for SNMP octets' if options.counters else '"Mbit/s", "kbit/s" or "100B/bin"'
        if not options.counters and any(map(amount_in, part.columns or ())):
            example = '"B/s" or "B/bin"; for running totals, set traffic.counters = true'
        timed = options.bin or part.bin_seconds or (part.times and not part.times.counted)
        port = next((name for name in part.columns or () if without_speed(name) != name), None)
        raise InputError(
            f"{part.name} does not say what unit its values are in. Set traffic.unit (--unit), such as {example}."
            + (f' A port\'s speed, as in "{port}", is no unit.' if port else "")
            + ("" if timed else ' It has no times, so set traffic.bin (--bin) too, such as "5min".')
        )
    return tuple(str(unit or given) for unit in (stated if len(set(stated)) > 1 else stated[:1]))


def _check_bits_or_bytes(capitals: str, part: RawTable, options: TrafficOptions) -> None:
    """A heading's MBPS needs the user's word, and that must be one of its two readings."""
    bits = mbps_per_unit(capitals.lower(), 1)
    if options.unit and not np.isclose(mbps_per_unit(options.unit, 1) / bits, [1, 8]).any():
        raise InputError(
            f"{part.name} has values in {capitals}, which is not {options.unit}. Write units in its headings like "
            '"Mbit/s" or "MB/s".'
        )


def scales_of(units: tuple[str, ...], part: RawTable, options: TrafficOptions, bin_seconds: float) -> Floats:
    """What turns each column, or each counter's gain in a second, into Mbit/s."""
    mbps = {unit: mbps_per_unit(as_rate(unit) if options.counters else unit, bin_seconds) for unit in set(units)}
    return np.broadcast_to([mbps[unit] for unit in units], part.values.shape[1])


def unit_findings(parts: list[RawTable], options: TrafficOptions, bin_seconds: float) -> list[Finding]:
    """Says so where the user's unit went unused because the files state another."""
    if options.unit is None or options.counters or any(None in part.units for part in parts):
        return []
    stated = sorted({str(unit) for part in parts for unit in set(part.units)})
    given = mbps_per_unit(options.unit, bin_seconds)
    if all(np.isclose(mbps_per_unit(unit, bin_seconds) / given, 1) for unit in stated):
        return []
    return [Finding("setting", f"values in {', '.join(stated)} as the file says, not in {options.unit} as was set")]
