"""A column of times, in any usual spelling, as seconds."""

import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.tseries.api import guess_datetime_format

from netanom.core.arrays import Floats, Ints
from netanom.core.errors import InputError
from netanom.ingest.options import TrafficOptions

DAY = 86400
Place = Callable[[int], str]

_EPOCH = datetime(1970, 1, 1)
_EXCEL_DAYS = 25569
"""From Excel's day 0 to 1970."""
_PACKED = re.compile(r"^((?:19|20)\d\d)[-_/.]?(\d\d)[-_/.]?(\d\d)[-_T ]?(\d\d)[-_.h]?(\d\d)(?:[-_.]?(\d\d))?$")
_YEAR_LAST = re.compile(r"^(\d\d?)([-/.])\s?(\d\d?)[-/.]\s?(\d{4}|\d\d)(?!\d),?")
_YEAR_FIRST = re.compile(r"^(\d{4})[/.](\d\d?)[/.](\d\d?)")
_TIME_OF_DAY = re.compile(r"\d+:\d\d(:\d\d(\.\d+)?)?")
_UNTIL = re.compile(r"(:\d\d( [AP]M)?) - .*")
"""The end of a period, as in "10:00 - 10:05"."""
_OFFSET = re.compile(r":\d\d(\.\d+)?\s*(Z|UTC|GMT|[-+]\d\d(:?\d\d)?)$")
_ZONE_NAME = re.compile(r"\s\(?(?!UTC|GMT)[A-Z]{1,3}[ST]?T\)?(?=$|\s)")
_UNPADDED = re.compile(r"\d{4}-\d\d?-\d\d?([ T]\d\d?:\d\d[-+:.\dZ ]*)?")


@dataclass(frozen=True, eq=False)
class Times:
    """When each row was measured."""

    seconds: Floats
    """Since 1970: in UTC where `offset` is known, else on the file's own clock."""
    offset: float | None = None
    """How many seconds the file's clock is ahead of UTC at its earliest row."""
    dated: bool = True
    """False where times only count from some start."""
    counted: bool = False
    """True where they are numbers of no stated unit, so that the user's bin gives their step."""


def moment(seconds: float, offset: float | None = None) -> datetime:
    """The datetime that many seconds into 1970. A clock that is not UTC keeps its offset.

    >>> str(moment(86400, 3600))
    '1970-01-02 01:00:00+01:00'
    """
    time = _EPOCH + timedelta(seconds=float(seconds))
    return time.replace(tzinfo=UTC).astimezone(timezone(timedelta(seconds=offset))) if offset else time


def since_epoch(time: datetime) -> float:
    return time.timestamp() if time.tzinfo else (time - _EPOCH).total_seconds()


def parse_times(column: pd.Series, options: TrafficOptions, place: Place, keys: Ints | None = None) -> Times:
    """Times from datetimes, text or numbers. In a long table, `keys` tells each row's series.

    >>> text = pd.Series(["13/03/2004 23:55", "14/03/2004 00:00"])
    >>> str(moment(parse_times(text, TrafficOptions(), str).seconds[1]))
    '2004-03-14 00:00:00'
    """
    if (empty := column.isna().to_numpy()).any():
        raise InputError(f"{place(int(empty.argmax()))} has no time. Fill it in, or remove the row.")
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if column.dtype.kind == "m":
        return Times(column.dt.total_seconds().to_numpy(), dated=False)
    if column.dtype.kind == "M":
        times = _from_datetimes(pd.DatetimeIndex(column))
    elif column.dtype.kind in "iuf":
        times = _from_numbers(column.to_numpy(float), options, place)
    else:
        codes, texts = pd.factorize(column.astype("str"))
        distinct = _from_text(texts, options, lambda code: place(int((codes == code).argmax())))
        if not distinct.dated:  # Times of day: a step back of many hours is midnight.
            seconds = distinct.seconds[codes]
            days = np.cumsum(np.diff(seconds, prepend=seconds[0]) < -DAY / 2) if keys is None else 0
            return Times(seconds + DAY * days, dated=False)
        times = Times(distinct.seconds[codes], distinct.offset)
    if times.dated and not 0 <= times.seconds.min() <= times.seconds.max() < 200 * 365 * DAY:
        row = int(np.abs(times.seconds - 1e9).argmax())
        raise InputError(f'{place(row)}: "{column.iloc[row]}" is not between 1970 and 2170. Correct the time.')
    return _in_zone(times, options.timezone, place, keys) if options.timezone and times.dated else times


def _from_datetimes(stamps: pd.DatetimeIndex) -> Times:
    seconds = stamps.as_unit("ms").asi8 / 1e3
    offset = stamps[int(seconds.argmin())].utcoffset()
    return Times(seconds, None if offset is None else offset.total_seconds())


def _from_numbers(numbers: Floats, options: TrafficOptions, place: Place) -> Times:
    """Digits of a date, Unix time in any of its units, Excel's days, or else a count."""
    if not np.isfinite(numbers).all():
        raise InputError(f"{place(int(np.isfinite(numbers).argmin()))}: the time is infinite. Correct it.")
    middle = float(np.median(numbers))
    if 1.97e11 < middle < 2.1e11 or 1.97e13 < middle < 2.1e13:
        return _from_text(pd.Index(numbers.astype(np.int64).astype(str)), options, place)
    for scale in (1, 1e3, 1e6, 1e9):
        if 3e8 < middle / scale < 5e9:
            return Times(numbers / scale, offset=0)
    if _EXCEL_DAYS < numbers.min() <= numbers.max() < 3 * _EXCEL_DAYS and (numbers % 1).any():
        return Times(np.rint((numbers - _EXCEL_DAYS) * DAY))
    return Times(numbers, dated=False, counted=True)


def _from_text(texts: pd.Index, options: TrafficOptions, place: Place) -> Times:
    try:
        return Times(pa.array(texts).cast(pa.timestamp("ms")).cast(pa.int64()).to_numpy() / 1e3)
    except pa.ArrowInvalid:
        cells = [" ".join(text.split()) for text in texts.tolist()]
    if " - " in cells[0]:
        cells = [_UNTIL.sub(r"\1", cell) for cell in cells]
    if all(map(_TIME_OF_DAY.fullmatch, cells)):
        parts = [[*map(float, cell.split(":")), 0.0][:3] for cell in cells]
        return Times(np.array(parts) @ [3600, 60, 1], dated=False)
    # Names of zones are ambiguous (CST, IST), so such times are taken as the clock showed them.
    cells = [_ZONE_NAME.sub("", cell) if cell[-1:].isalpha() or "T " in cell else cell for cell in cells]
    if _YEAR_LAST.match(cells[0]):
        return _day_or_month_first(cells, options, place)
    spelled = [_PACKED.sub(lambda m: f"{m[1]}-{m[2]}-{m[3]} {m[4]}:{m[5]}:{m[6] or '00'}", cell) for cell in cells]
    if _YEAR_FIRST.match(spelled[0]):
        spelled = [_YEAR_FIRST.sub(r"\1-\2-\3", cell) for cell in spelled]
    return _checked(_parse(spelled), cells, place)


def _parse(cells: list[str]) -> Times:
    """Times whose day and month cannot be confused; NaN where a cell is not one."""
    zoned = np.array([_OFFSET.search(cell) is not None for cell in cells])
    with warnings.catch_warnings(action="ignore"):
        form = "ISO8601" if _UNPADDED.fullmatch(cells[0]) else guess_datetime_format(cells[0]) or "ISO8601"
        stamps = pd.Series(pd.to_datetime(cells, format=form, errors="coerce", utc=True)).dt.as_unit("ms")
        # Left to itself, the general parser supplies a missing year, and puts the month first.
        others = [at for at in np.flatnonzero(stamps.isna()) if _may_be_a_date(cells[at])]
        if others:
            rest = pd.to_datetime([cells[at] for at in others], format="mixed", errors="coerce", utc=True)
            stamps.iloc[others] = rest.as_unit("ms")
        valid = stamps.notna().to_numpy() & (zoned == zoned[0])
        seconds = np.where(valid, pd.DatetimeIndex(stamps).asi8 / 1e3, np.nan)
        if not zoned[0] or not valid.all():
            return Times(seconds)
        offset = pd.Timestamp(cells[int(seconds.argmin())]).utcoffset()
    return Times(seconds, offset.total_seconds() if offset else 0)


def _may_be_a_date(cell: str) -> bool:
    named_month = re.search(r"[A-Za-z]{3}", cell) and len(re.findall(r"(?<![:\d])\d+(?![:\d])", cell)) > 1
    return bool(named_month or re.match(r"\d{4}-\d\d?-\d", cell))


def _checked(times: Times, cells: list[str], place: Place) -> Times:
    if (bad := np.isnan(times.seconds)).any():
        raise InputError(
            f'{place(int(bad.argmax()))}: "{cells[int(bad.argmax())][:60]}" is not a time, or not one like the '
            'others. Write times like "2004-03-01 14:05", all with or all without a UTC offset.'
        )
    return times


def _day_or_month_first(cells: list[str], options: TrafficOptions, place: Place) -> Times:
    """The order that the user states, that alone gives dates, or that alone makes the days follow on."""

    def read(order: str) -> Times:
        def iso(match: re.Match[str]) -> str:
            day, month = (match[1], match[3]) if order == "day-first" else (match[3], match[1])
            year = int(match[4]) + (0 if len(match[4]) == 4 else 2000 if int(match[4]) < 70 else 1900)
            return f"{year}-{month:0>2}-{day:0>2}" if int(month) <= 12 else "no date"

        return _parse([_YEAR_LAST.sub(iso, cell) for cell in cells])

    if options.dates or "." in cells[0][:3]:  # Only those who put the day first write dates with points.
        return _checked(read(options.dates or "day-first"), cells, place)
    orders = sorted(map(read, ["day-first", "month-first"]), key=_spread)
    (bad, span), (other_bad, other_span) = map(_spread, orders)
    if bad or other_bad or 10 * span < other_span or np.array_equal(orders[0].seconds, orders[1].seconds):
        return _checked(orders[0], cells, place)
    raise InputError(
        f'{place(0)}: "{cells[0]}" could have the day or the month first. '
        'Set traffic.dates = "day-first" or "month-first".'
    )


def _spread(times: Times) -> tuple[int, float]:
    bad = int(np.isnan(times.seconds).sum())
    return bad, 0 if bad else float(np.ptp(times.seconds))


def _in_zone(times: Times, zone: str, place: Place, keys: Ints | None) -> Times:
    """Times on the clock of `zone` as UTC. In the hour that repeats, the order of the rows tells which is which."""
    stamps = pd.DatetimeIndex(np.rint(times.seconds * 1e3).astype("datetime64[ms]"))
    if times.offset is not None:
        return _from_datetimes(stamps.tz_localize("UTC").tz_convert(zone))

    def localised(summer: Any) -> pd.DatetimeIndex:
        return stamps.tz_localize(zone, ambiguous=np.broadcast_to(summer, len(stamps)), nonexistent="NaT")

    early, late = localised(True), localised(False)
    if early.hasnans:
        row = int(early.isna().argmax())
        raise InputError(
            f"{place(row)}: clocks in {zone} skipped {stamps[row]}. "
            'If the times are in UTC, set traffic.timezone = "UTC".'
        )
    twice = np.flatnonzero(early != late)[:: 1 if times.seconds[0] <= times.seconds[-1] else -1]
    rows = pd.DataFrame({"time": times.seconds[twice], "key": 0 if keys is None else keys[twice]})
    groups = [rows["key"], rows["time"] // (30 * DAY)]
    stepped_back = (rows["time"].groupby(groups).diff() < 0).groupby(groups).cummax()
    second = np.zeros(len(stamps), bool)
    second[twice] = rows.duplicated() | stepped_back
    first, last = np.minimum(early.asi8, late.asi8), np.maximum(early.asi8, late.asi8)
    utc = pd.DatetimeIndex(np.where(second, last, first).astype("datetime64[ms]"), tz="UTC")
    return _from_datetimes(utc.tz_convert(zone))
