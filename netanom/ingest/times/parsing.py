"""A column of times, in any usual spelling, as seconds."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta, timezone
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa

from netanom.core.arrays import Floats, Ints
from netanom.core.errors import InputError, listing
from netanom.ingest.options import TrafficOptions

DAY = 86400
Place = Callable[[int], str]

_EPOCH = datetime(1970, 1, 1)
_EXCEL_DAYS = 25569
"""From Excel's day 0 to 1970."""
_PACKED = r"^((?:19|20)\d\d)[-_/.]?(\d\d)[-_/.]?(\d\d)[-_T ]?(\d\d)[-_.h]?(\d\d)(?:[-_.]?(\d\d(?:[.,]\d+)?))?(?![\d:])"
_OFFSET = r"(?:Z|UTC?|GMT)\b|(?:UTC?|GMT)? ?(?P<sign>[-+])(?P<hours>[01]?\d):?(?P<minutes>[0-5]\d)?(?![\d:])"
_TIME = (
    r"(?P<date>.*?)(?:(?:^|[ T_-]|(?<=\d{4}):)(?P<h>\d+)(?=:| ?[AaPp]\.?[Mm]\b)(?::(?P<m>[0-5]\d))?"
    r"(?::(?P<s>[0-6]\d(?:[.,]\d+)?))? ?(?:(?P<half>[AaPp])\.?[Mm]\b\.?)?"
    r"(?: - .*)?"  # The end of a period, as in "10:00 - 10:05".
    rf" ?(?P<offset>\(?(?:{_OFFSET})(?![-+])\)?)?"
    r" ?(?:[(\[]?(?P<zone>[A-Z]{2,5}\b|[A-Za-z]+/[A-Za-z_/]+|(?<=\()[A-Za-z ]+)[)\]]?)?(?P<rest>[\w ,./-]*))?"
)
"""A time of day with its offset or zone, and the date before or after it."""
_YEAR_LAST = r"^(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{4}|\d\d)\.?$"
_NAMED_MONTH = r"(?=.*[A-Za-z]{3})[^\d+:]*\d+[^\d+:]+\d+\D*"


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
    zone: str | None = None
    """What the file calls its clock, such as "CET", where it gives no offset."""
    by_order: bool = False
    """Whether some are in an hour that repeats, so that only the order of the rows told which pass they are of."""


def moment(seconds: float, offset: float | None = None) -> datetime:
    """The datetime that many seconds into 1970. A clock that is not UTC keeps its offset.

    >>> str(moment(86400, 3600))
    '1970-01-02 01:00:00+01:00'
    """
    time = _EPOCH + timedelta(seconds=float(seconds))
    return time.replace(tzinfo=UTC).astimezone(timezone(timedelta(seconds=offset))) if offset else time


def since_epoch(time: datetime) -> float:
    return time.timestamp() if time.tzinfo else (time - _EPOCH).total_seconds()


def parse_times(
    column: pd.Series, options: TrafficOptions, place: Place, keys: Ints | None = None, heading: str = ""
) -> Times:
    """Times from datetimes, text or numbers. `place` names a row for messages.

    In a long table, `keys` tells each row's series. A `heading` such as "Time (UTC+2)" gives the offset of cells
    that have none.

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
        times = replace(distinct, seconds=distinct.seconds[codes])
    if times.dated and not 0 <= times.seconds.min() <= times.seconds.max() < 200 * 365 * DAY:
        row = int(np.abs(times.seconds - 1e9).argmax())
        raise InputError(f'{place(row)}: "{column.iloc[row]}" is not between 1970 and 2170. Correct the time.')
    stated = re.search(rf"(?=UTC|GMT)(?:{_OFFSET})(?! ?[-+])", heading.upper().replace("_", " "))
    if stated and times.dated and times.offset is None:
        offset = float(_offsets(pd.DataFrame([stated.groupdict()]))[0])
        times = Times(times.seconds - offset, offset)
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
    texts = texts.str.replace("[\u2013\u2212]", "-", regex=True)
    if len(set(re.findall(r":\d\d-(\d+:\d\d)", " ".join(texts[:999].tolist())))) > 2:
        texts = texts.str.replace(r"(:\d\d)-", r"\1 - ", regex=True)  # Periods, as in "10:00-10:05", not offsets.
    for zone in (None, "UTC"):  # Strict ISO 8601, without offsets or with them.
        with suppress(pa.ArrowInvalid):
            seconds = pa.array(texts).cast(pa.timestamp("ms", zone)).cast(pa.int64()).to_numpy() / 1e3
            offset = pd.Timestamp(texts[int(seconds.argmin())]).utcoffset()
            return Times(seconds, None if offset is None else offset.total_seconds())
    cells = pd.Series(texts).str.replace("[\\s\xa0\u202f]+", " ", regex=True)
    cells = cells.str.strip().str.slice(0, 100).str.replace(_PACKED, r"\1-\2-\3 \4:\5:\6", regex=True)
    parts = cells.str.replace(r"(:\d\d):(\D|$)", r"\1\2", regex=True).str.extract(f"^{_TIME}$")
    hours, minutes, seconds = (parts[key].str.replace(",", ".").astype(float).fillna(0).to_numpy() for key in "hms")
    hours = np.where(parts["half"].isna(), hours, hours % 12 + 12 * parts["half"].isin(["P", "p"]))
    seconds = 3600 * hours + 60 * minutes + seconds
    dates = (parts["date"] + " " + parts["rest"].fillna("")).str.strip(" ,").str.removesuffix(" at")
    if (dates == "").all():
        return Times(seconds, dated=False)
    zoned = parts["offset"].notna().to_numpy()
    seconds += np.where((seconds <= DAY) & (zoned == zoned[0]), _midnights(dates, options, place), np.nan)
    if (bad := np.isnan(seconds)).any():
        raise InputError(
            f'{place(int(bad.argmax()))}: "{texts[int(bad.argmax())][:60]}" is not a time, or not one like the '
            'others. Write times like "2004-03-01 14:05", all with or all without a UTC offset.'
        )
    if zoned[0]:
        offsets = _offsets(parts)
        return Times(seconds - offsets, float(offsets[(seconds - offsets).argmin()]))
    return Times(seconds, zone=_zone_name(parts["zone"], seconds, options.timezone, place))


def _offsets(parts: pd.DataFrame) -> Floats:
    """Seconds ahead of UTC, from the groups of `_OFFSET`."""
    size = parts[["hours", "minutes"]].astype(float).fillna(0).to_numpy() @ [3600, 60]
    return np.where(parts["sign"] == "-", -size, size)


def _midnights(dates: pd.Series, options: TrafficOptions, place: Place) -> Floats:
    """When each date begins; NaN where it is none.

    Day and month are in the order that the user states, that alone gives dates, or that alone makes the days follow on.
    """
    codes, distinct = pd.factorize(dates)
    year_last = distinct.str.replace(_YEAR_LAST, r"\1/\2/\3", regex=True)
    # Left to itself, the general parser would supply a missing year, and put the month first.
    named_month = distinct.where(distinct.str.fullmatch(_NAMED_MONTH))

    def read(order: str) -> Floats:
        both = "%d/%m" if order == "day-first" else "%m/%d"
        forms = {"ISO8601": distinct, f"{both}/%Y": year_last, f"{both}/%y": year_last, "mixed": named_month}
        days = [pd.to_datetime(cells, format=form, errors="coerce", utc=True) for form, cells in forms.items()]
        return np.fmax.reduce([(each - pd.Timestamp(0, tz=UTC)).total_seconds() for each in days])

    if options.dates or "." in distinct[0][:3]:  # Only those who put the day first write dates with points.
        return read(options.dates or "day-first")[codes]
    best, other = sorted(map(read, ["day-first", "month-first"]), key=lambda days: (np.isnan(days).sum(), np.ptp(days)))
    if np.isnan(other).any() or 10 * np.ptp(best) < np.ptp(other) or np.array_equal(best, other):
        return best[codes]
    raise InputError(
        f'{place(0)}: "{distinct[0]}" could have the day or the month first. '
        'Set traffic.dates = "day-first" or "month-first".'
    )


def _zone_name(cells: pd.Series, seconds: Floats, zone: str | None, place: Place) -> str | None:
    """The one name that the cells give their clock. Such names are ambiguous (CST, IST), so they give no offset."""
    names = cells.dropna().unique().tolist()
    if zone is None:
        if len(names) > 1:
            raise InputError(
                f"{place(int((cells == names[1]).argmax()))}: the times are in {listing(names)}. If those are one "
                'place\'s winter and summer time, set traffic.timezone, such as "Europe/Oslo". Else write UTC offsets.'
            )
        return names[0] if names else None
    own = {str(ZoneInfo(zone).tzname(moment(seconds[0] + month * 30 * DAY))) for month in range(12)}
    own |= {zone, *(name[0] + name[-1] for name in own)}  # ET is EST and EDT.
    if foreign := [name for name in names if own.isdisjoint([name, "".join(word[0] for word in name.split())])]:
        raise InputError(
            f"{place(int((cells == foreign[0]).argmax()))}: the time is in {foreign[0]}, which is no name for the "
            f"clock of {zone}. Set traffic.timezone to the file's own zone, or write UTC offsets."
        )
    return None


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
    twice, forward = np.flatnonzero(early != late), times.seconds[0] <= times.seconds[-1]
    keys = np.zeros(len(stamps), int) if keys is None else keys
    if len(twice) == len(stamps):  # From 02:55 to 02:00 is a step forward, and the ends do not show the direction.
        steps, hour = pd.Series(times.seconds).groupby(keys).diff(), abs((late[0] - early[0]).total_seconds())
        forward = np.sign(hour / 2 - (hour / 2 - steps) % hour).sum() >= 0
    twice = twice[:: 1 if forward else -1]
    rows = pd.DataFrame({"time": times.seconds[twice], "key": keys[twice]})
    groups = [rows["key"], rows["time"] // (30 * DAY)]
    stepped_back = (rows["time"].groupby(groups).diff() < 0).groupby(groups).cummax()
    second = np.zeros(len(stamps), bool)
    second[twice] = rows.duplicated() | stepped_back
    first, last = np.minimum(early.asi8, late.asi8), np.maximum(early.asi8, late.asi8)
    utc = pd.DatetimeIndex(np.where(second, last, first).astype("datetime64[ms]"), tz="UTC")
    return replace(_from_datetimes(utc.tz_convert(zone)), by_order=len(twice) > 0)


def to_other_pass(seconds: Floats, zone: str) -> Floats:
    """From each Unix time to the other at which the clock of `zone` shows the same; 0 where there is none.

    >>> to_other_pass(1729985400 + 3600.0 * np.arange(4), "Europe/Berlin").tolist()
    [0.0, 3600.0, -3600.0, 0.0]
    """
    utc = pd.DatetimeIndex(np.rint(seconds * 1e3).astype("datetime64[ms]"), tz="UTC")
    local = utc.tz_convert(zone).tz_localize(None)
    one, other = (local.tz_localize(zone, ambiguous=np.full(len(utc), summer)).asi8 for summer in (True, False))
    return (one + other - 2 * utc.asi8) / 1e3
