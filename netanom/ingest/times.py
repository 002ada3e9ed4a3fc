"""Parsing a column of times, in any usual spelling, into seconds.

`parse_times` reads the cells, and its `TimeBase` says what the seconds count: since 1970, from an unknown start, or
rows. An *offset* is how far a clock is ahead of UTC. Local times stay local, until `zones` turns them into UTC.
"""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa

from netanom.core.arrays import Floats
from netanom.core.errors import InputError, listing
from netanom.core.units import DAY_SECONDS
from netanom.ingest.grid import moment
from netanom.ingest.options import TrafficOptions
from netanom.ingest.samples import TimeBase

RowPlace = Callable[[int], str]
"""Says where a row is in the user's file."""

EPOCH = pd.Timestamp("1970-01-01", tz=UTC)
_EXCEL_DAYS = 25569
"""Excel stores a date as a count of days. This is its count for 1 January 1970."""
_LATEST_EXCEL_DAYS = 3 * _EXCEL_DAYS
"""Its count for a day in 2110."""
_PACKED = r"^((?:19|20)\d\d)[-_/.]?(\d\d)[-_/.]?(\d\d)[-_T ]?(\d\d)[-_.h]?(\d\d)(?:[-_.]?(\d\d(?:[.,]\d+)?))?(?![\d:])"
"""A date and a time without colons, as in 20040301-0005."""
_OFFSET = r"(?:Z|UTC?|GMT)\b|(?:UTC?|GMT)? ?(?P<sign>[-+])(?P<hours>[01]?\d):?(?P<minutes>[0-5]\d)?(?![\d:])"
"""UTC or an offset from it, such as "Z", "GMT", "+01:00", "-0500" or "UTC+2"."""
_TIME = (
    r"(?P<date>.*?)(?:(?:^|[ T_-]|(?<=\d{4}):)(?P<h>\d+)(?=:| ?[AaPp]\.?[Mm]\b)(?::(?P<m>[0-5]\d))?"
    r"(?::(?P<s>[0-6]\d(?:[.,]\d+)?))? ?(?:(?P<half>[AaPp])\.?[Mm]\b\.?)?"
    r"(?: - .*)?"  # The end of a period, as in "10:00 - 10:05".
    rf" ?(?P<offset>\(?(?:{_OFFSET})(?![-+])\)?)?"
    r" ?(?:[(\[]?(?P<zone>[A-Z]{2,5}\b|[A-Za-z]+/[A-Za-z_/]+|(?<=\()[A-Za-z ]+)[)\]]?)?(?P<rest>[\w ,./-]*))?"
)
"""A time of day with its offset or zone, and the date before or after it.

In "1 Mar 2004 2:05:30 PM +01:00 (CET)", `date` is "1 Mar 2004", `h`, `m` and `s` are 2, 05 and 30, `half` is "P",
`offset` is "+01:00" and `zone` is "CET". `rest` takes what follows, such as the year in "Mar 1 14:05:30 CET 2004".
"""
_YEAR_LAST = r"^(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{4}|\d\d)\.?$"
"""A date such as 13/03/2004 or 3.13.04, in which the day or the month may come first."""
_NAMED_MONTH = r"(?=.*[A-Za-z]{3})[^\d+:]*\d+[^\d+:]+\d+\D*"
"""A date with a word and two numbers, such as 13 Mar 2004."""
_DATE_IN_NAME = re.compile(r"((?:19|20)\d\d)\D?(\d\d)\D?(\d\d)\D?(\d\d)[-:_]?(\d\d)(?!\d{3})[^/\\]*$")
"""The year, month, day, hour and minute in a file's name, such as "flows-20240304-0005.csv"."""
_LATEST_SECONDS = 200 * 365 * DAY_SECONDS
"""Dates are accepted from 1970 to about 2170."""
_TYPICAL_SECONDS = 1e9
"""A time in 2001. Where some are out of range, the message quotes the one farthest from it."""
_DATE_DIGITS = ((1.97e11, 2.1e11), (1.97e13, 2.1e13))
"""The ranges of dates from 1970 to 2100 that are written like 200403010005, without and with seconds."""
_FIRST_DAY_DIGITS = 1970_01_01
_LAST_DAY_DIGITS = 2100_01_01
_LAST_HOUR_DIGITS = 2100_01_01_00
"""The same limits for dates that are written like 20040301, and like 2004030114 with the hour."""
_UNIX_TICKS_PER_SECOND = (1, 1e3, 1e6, 1e9)
"""Unix time may count seconds, milliseconds, microseconds or nanoseconds."""
_EARLIEST_UNIX_SECONDS = 3e8
_LATEST_UNIX_SECONDS = 5e9
"""Numbers are taken for Unix times between these, which are in 1979 and 2128."""
MONTH_SECONDS = 30 * DAY_SECONDS
"""About a month, which is near enough to tell one change of clocks from the next."""
_CLEARLY_SHORTER = 10
"""Of day first and month first, one order is chosen if the other spreads the dates over this many times as long."""
_SAMPLED_CELLS = 999
"""How many cells show whether a column holds periods."""
_MAX_CELL_CHARACTERS = 100
"""Longer cells are cut before the patterns see them."""
_QUOTED_CHARACTERS = 60
"""How much of a cell a message repeats."""


class Times(NamedTuple):
    """When each row was measured."""

    seconds: Floats
    base: TimeBase


def parse_times(column: pd.Series, options: TrafficOptions, place: RowPlace, heading: str = "") -> Times:
    """Times from datetimes, text or numbers. Local times stay local.

    Args:
        column: A cell for each row.
        options: For `dates` and `timezone`.
        place: Names a row in messages.
        heading: One such as "Time (UTC+2)" gives the offset of cells that have none.

    >>> text = pd.Series(["13/03/2004 23:55", "14/03/2004 00:00"])
    >>> str(moment(parse_times(text, TrafficOptions(), str).seconds[1]))
    '2004-03-14 00:00:00'
    """
    if column.hasnans:
        raise InputError(f"{place(int(column.isna().argmax()))} has no time. Fill it in, or remove the row.")
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if column.dtype.kind == "m":  # Durations.
        return Times(column.dt.total_seconds().to_numpy(), TimeBase("seconds"))
    if column.dtype.kind == "M":  # Datetimes.
        stamps = pd.DatetimeIndex(column)
        seconds = stamps.as_unit("ms").asi8 / 1e3
        base = _base_of(stamps[int(seconds.argmin())])
    elif column.dtype.kind in "iuf":
        seconds, base = _from_numbers(column.to_numpy(float), options, place)
    else:
        # A long table repeats its times, so each distinct text is parsed once.
        codes, texts = pd.factorize(column.astype("str"))
        distinct, base = _from_text(texts, options, lambda code: place(int((codes == code).argmax())))
        seconds = distinct[codes]
        if base.scale == "seconds":  # Among times of day, a step back of many hours is midnight.
            midnights = np.diff(seconds, prepend=seconds[0]) < -DAY_SECONDS / 2
            seconds += DAY_SECONDS * np.cumsum(midnights)
    if base.scale != "dates":
        return Times(seconds, base)

    if not 0 <= seconds.min() <= seconds.max() < _LATEST_SECONDS:
        row = int(np.abs(seconds - _TYPICAL_SECONDS).argmax())
        raise InputError(f'{place(row)}: "{column.iloc[row]}" is not between 1970 and 2170. Correct the time.')
    stated = re.search(rf"(?=UTC|GMT)(?:{_OFFSET})(?! ?[-+])", heading.upper().replace("_", " "))
    if stated and base.offset is None:
        offset = float(_offsets(pd.DataFrame([stated.groupdict()]))[0])
        return Times(seconds - offset, TimeBase(offset=offset))
    return Times(seconds, base)


def time_in_name(name: str) -> str | None:
    """The time that a file is named after, as pmacct and the public archives name theirs.

    >>> time_in_name("bins/20240304-0005.csv"), time_in_name("flows-1709510400.csv")
    ('2024-03-04T00:05:00', '2024-03-04T00:00:00+00:00')
    """
    unix = re.search(r"(?<!\d)(1\d{9})\D*$", name)
    if unix:
        return f"{moment(int(unix[1])).isoformat()}+00:00"
    date = _DATE_IN_NAME.search(name)
    if not date:
        return None
    year, month, day, hour, minute = date.groups()
    return f"{year}-{month}-{day}T{hour}:{minute}:00"


def _base_of(stamp: pd.Timestamp) -> TimeBase:
    offset = stamp.utcoffset()
    return TimeBase(offset=None if offset is None else offset.total_seconds())


def _from_numbers(numbers: Floats, options: TrafficOptions, place: RowPlace) -> Times:
    """Digits of a date, Unix time in any of its units, Excel's days, or else row numbers."""
    if not np.isfinite(numbers).all():
        raise InputError(f"{place(int(np.isfinite(numbers).argmin()))}: the time is infinite. Correct it.")
    median = float(np.median(numbers))
    if any(low < median < high for low, high in _DATE_DIGITS):
        return _from_digits(numbers, options, place)
    # Fewer digits are dates only if all are valid as such. Ten may be a Unix time too, unless that is yet to come.
    if _FIRST_DAY_DIGITS < median < _LAST_DAY_DIGITS or time.time() < median < _LAST_HOUR_DIGITS:
        with suppress(InputError):
            return _from_digits(numbers, options, place)
    for per_second in _UNIX_TICKS_PER_SECOND:
        if _EARLIEST_UNIX_SECONDS < median / per_second < _LATEST_UNIX_SECONDS:
            return Times(numbers / per_second, TimeBase(offset=0))
    if _EXCEL_DAYS < numbers.min() <= numbers.max() < _LATEST_EXCEL_DAYS and (numbers % 1).any():
        return Times(np.rint((numbers - _EXCEL_DAYS) * DAY_SECONDS), TimeBase())
    return Times(numbers, TimeBase("rows"))


def _from_digits(numbers: Floats, options: TrafficOptions, place: RowPlace) -> Times:
    """Dates such as 200403011405. A missing hour or minute is 0."""
    digits = pd.Index(numbers.astype(np.int64).astype(str))
    return _from_text(digits.str.ljust(len("YYYYMMDDhhmm"), "0"), options, place)


def _from_text(texts: pd.Index, options: TrafficOptions, place: RowPlace) -> Times:
    """Parse times that are written as text. Times of day without any date give seconds since midnight."""
    texts = texts.str.replace("[\u2013\u2212]", "-", regex=True)
    # What follows the dash in "10:00-10:05" is the end of a period if it varies, and else an offset.
    first_cells = " ".join(texts[:_SAMPLED_CELLS].tolist())
    after_dash = set(re.findall(r":\d\d-(\d+:\d\d)", first_cells))
    if len(after_dash) > 2:  # One clock has at most two offsets, for winter and for summer.
        texts = texts.str.replace(r"(:\d\d)-", r"\1 - ", regex=True)
    for zone in (None, "UTC"):  # Strict ISO 8601, without offsets or with them, is much the quickest to read.
        with suppress(pa.ArrowInvalid):
            seconds = pa.array(texts).cast(pa.timestamp("ms", zone)).cast(pa.int64()).to_numpy() / 1e3
            return Times(seconds, _base_of(pd.Timestamp(texts[int(seconds.argmin())])))

    parts = _take_apart(texts)
    seconds = _seconds_since_midnight(parts)
    dates = (parts["date"] + " " + parts["rest"].fillna("")).str.strip(" ,").str.removesuffix(" at")
    if (dates == "").all():
        return Times(seconds, TimeBase("seconds"))

    has_offset = parts["offset"].notna().to_numpy()
    # A time of day past 24:00 becomes NaN, and is refused with the dates that could not be read.
    seconds += _midnights(dates, options, place) + np.where(seconds <= DAY_SECONDS, 0, np.nan)
    bad = np.flatnonzero(np.isnan(seconds) | (has_offset != has_offset[0]))
    if len(bad):
        raise InputError(
            f'{place(bad[0])}: "{texts[bad[0]][:_QUOTED_CHARACTERS]}" is not a time, or not one like the others. '
            'Write times like "2004-03-01 14:05", all with or all without a UTC offset.'
        )
    if not has_offset[0]:
        return Times(seconds, TimeBase(label=_clock_label(parts["zone"], seconds[0], options.timezone, place)))
    offsets = _offsets(parts)
    seconds -= offsets
    return Times(seconds, TimeBase(offset=float(offsets[seconds.argmin()])))


def _take_apart(texts: pd.Index) -> pd.DataFrame:
    """A row for each text, and a column for each group of `_TIME`."""
    cells = pd.Series(texts).str.replace("[\\s\xa0\u202f]+", " ", regex=True)
    cells = cells.str.strip().str.slice(0, _MAX_CELL_CHARACTERS)
    # Packed times get their colons. One without seconds then ends in a stray colon, which is removed.
    cells = cells.str.replace(_PACKED, r"\1-\2-\3 \4:\5:\6", regex=True)
    cells = cells.str.replace(r"(:\d\d):(\D|$)", r"\1\2", regex=True)
    return cells.str.extract(f"^{_TIME}$")


def _seconds_since_midnight(parts: pd.DataFrame) -> Floats:
    """The time of day, from the groups of `_TIME`."""

    def numbers(group: str) -> Floats:
        return parts[group].str.replace(",", ".").astype(float).fillna(0).to_numpy()

    hours = numbers("h")
    has_am_or_pm = parts["half"].notna()
    is_pm = parts["half"].isin(["P", "p"])
    hours = np.where(has_am_or_pm, hours % 12 + 12 * is_pm, hours)
    return 3600 * hours + 60 * numbers("m") + numbers("s")


def _offsets(parts: pd.DataFrame) -> Floats:
    """Seconds ahead of UTC, from the groups of `_OFFSET`."""
    size = parts[["hours", "minutes"]].astype(float).fillna(0).to_numpy() @ [3600, 60]
    return np.where(parts["sign"] == "-", -size, size)


def _midnights(dates: pd.Series, options: TrafficOptions, place: RowPlace) -> Floats:
    """When each date begins; NaN where it is none.

    In a date such as 01/03/2004, the day or the month may come first. The user may say which. Otherwise the order is
    the one in which all the dates are valid, or in which they lie much closer together.
    """
    codes, distinct = pd.factorize(dates)
    year_last = distinct.str.replace(_YEAR_LAST, r"\1/\2/\3", regex=True)
    # Left to itself, the general parser would supply a missing year, and put the month first.
    named_month = distinct.where(distinct.str.fullmatch(_NAMED_MONTH))

    def read(order: str) -> Floats:
        day_month = "%d/%m" if order == "day-first" else "%m/%d"
        forms = {"ISO8601": distinct, f"{day_month}/%Y": year_last, f"{day_month}/%y": year_last, "mixed": named_month}
        days = [pd.to_datetime(cells, format=form, errors="coerce", utc=True) for form, cells in forms.items()]
        return np.fmax.reduce([(each - EPOCH).total_seconds() for each in days])

    if options.dates or "." in distinct[0][:3]:  # Only those who put the day first write dates with points.
        return read(options.dates or "day-first")[codes]
    # The better order leaves fewer dates unread or, failing that, puts them closer together.
    readings = [read("day-first"), read("month-first")]
    best, other = sorted(readings, key=lambda days: (np.isnan(days).sum(), np.ptp(days)))
    other_is_invalid = np.isnan(other).any()
    best_is_much_shorter = _CLEARLY_SHORTER * np.ptp(best) < np.ptp(other)
    if other_is_invalid or best_is_much_shorter or np.array_equal(best, other):
        return best[codes]
    raise InputError(
        f'{place(0)}: "{distinct[0]}" could have the day or the month first. '
        'Set traffic.dates = "day-first" or "month-first".'
    )


def _clock_label(cells: pd.Series, seconds: float, zone: str | None, place: RowPlace) -> str | None:
    """The one name that the cells give their clock. Such names are ambiguous (CST, IST), so they give no offset."""
    labels = cells.dropna().unique().tolist()
    if zone is None:
        if len(labels) > 1:
            raise InputError(
                f"{place(int((cells == labels[1]).argmax()))}: the times are in {listing(labels)}. If those are one "
                'place\'s winter and summer time, set traffic.timezone, such as "Europe/Oslo". Else write UTC offsets.'
            )
        return next(iter(labels), None)
    # With a zone from the user, each label must be one of the names that its clock has in the course of a year.
    known = {str(ZoneInfo(zone).tzname(moment(seconds + month * MONTH_SECONDS))) for month in range(12)}
    known |= {zone, *(name[0] + name[-1] for name in known)}  # ET is EST and EDT.
    for label in labels:
        initials = "".join(word[0] for word in label.split())
        if known.isdisjoint([label, initials]):
            raise InputError(
                f"{place(int((cells == label).argmax()))}: the time is in {label}, which is no name for the clock of "
                f"{zone}. Set traffic.timezone to the file's own zone, or write UTC offsets."
            )
    return None
