"""Running totals, as SNMP gives them, turned into rates."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from netanom.core.arrays import Bools, Floats, Ints
from netanom.core.errors import InputError
from netanom.core.units import format_rate
from netanom.core.words import counted
from netanom.ingest.formats.headings import has_64_bits
from netanom.ingest.raw_table import Finding, RawTable, check_size
from netanom.ingest.times.clock import Clock
from netanom.ingest.times.grid import clock_change_hint, order_findings, repeat_findings

TURN_32 = 2.0**32
"""Where a 32-bit counter wraps. A counter that never gets this far is taken to be one, unless its name says 64."""
_LONGEST = 1.6
"""Polls further apart than this many bins have lost one between them, which leaves a gap."""
_NEIGHBOURS = 6
"""How many polls on each side show what a counter usually gains."""
_ALIKE = 1.25
"""Rates within this factor of each other bear each other out."""
_OVER_SPEED = 1.1
"""Agents update their counters only now and then, so a full link may seem this much faster than it is."""


def counter_rates(
    parts: list[RawTable],
    series: list[Floats],
    positions: list[Ints],
    scales: list[Floats],
    names: Sequence[str],
    clock: Clock,
    speeds: Floats,
) -> tuple[Floats, list[Finding]]:
    """Bins x columns of each counter's gain per second, times its scale. n polls give n - 1 bins.

    The gain between two polls is divided by the time that really passed, and goes to the bin that holds
    the middle of that time. A reset, a lost poll or a gain beyond the link's speed leaves a gap. `speeds` are the
    topology's in Mbit/s, NaN where unknown, and serve where the file gives none.
    """
    bins = max(int(clock.nearest(seconds).max()) for seconds in series)
    if bins < 1:
        raise InputError(f"{parts[0].name} holds one poll, and a rate needs two. Give more of them.")
    check_size(bins, len(names), parts[0].name)
    sources: list[list[tuple[int, int]]] = [[] for _ in names]
    for number, columns in enumerate(positions):
        for own, column in enumerate(columns):
            sources[column].append((number, own))
    rates, wraps, repeats, busy, resets = np.full((len(names), bins), np.nan), 0, 0, [], []
    falls: list[tuple[int, int]] = []
    for column, (name, pieces) in enumerate(zip(names, sources, strict=True)):
        seconds, totals, restarted, repeated = _polls([(parts[i], series[i], own) for i, own in pieces], clock)
        if len(seconds) < 2:
            continue
        number, own = pieces[0]
        passed, part, scale = np.diff(seconds), parts[number], scales[number][own]
        speed = speeds[column] if part.speeds is None or np.isnan(part.speeds[own]) else part.speeds[own]
        small = totals.max() < TURN_32 and not (part.wide_counters or has_64_bits(name))
        gains, wrapped, doubtful = _gains(totals, passed, small)
        index = np.floor((seconds[:-1] + passed / 2 - clock.origin) / clock.bin_seconds).astype(np.int64)
        usable = (passed < _LONGEST * clock.bin_seconds) & (index >= 0) & (index < bins)
        broken = restarted | _false_gains(totals, gains, doubtful, gains / passed * scale > _OVER_SPEED * speed)
        broken |= doubtful & (not small)
        where = f'{part.name}, column "{name}"'
        _check_totals(totals, gains[usable & ~doubtful & ~broken], doubtful, where)
        if small and (sound := usable & ~doubtful & ~restarted).any():
            turn = TURN_32 * scale / float(np.median(passed[sound]))
            _check_turns(gains[sound], turn, speed if wrapped[sound].any() else np.nan, where)
            busy += [name] if gains[sound].max() > 0.9 * TURN_32 else []
        resets += [(column, at) for at in np.unique(index[usable & broken]).tolist()]
        usable &= ~broken
        gained, covered = (np.bincount(index[usable], weights[usable], bins) for weights in (gains, passed))
        enough = covered > 0.4 * clock.bin_seconds
        rates[column, enough] = gained[enough] / covered[enough] * scale
        wraps, repeats = wraps + int((wrapped & usable).sum()), max(repeats, repeated)
        falls += [(column, at) for at in np.unique(index[usable & doubtful]).tolist()]
    blanked = _blank_resets(rates, falls)
    wraps += len(falls) - len(blanked)
    findings = order_findings(parts, series) + repeat_findings(repeats)
    if wraps:
        findings.append(Finding("wraps", f"{counted(wraps, 'counter wrap')} undone"))
    if resets := resets + blanked:
        cases = tuple(f"{names[column]} at {clock.label(at)}" for column, at in sorted(resets))
        findings.append(Finding("resets", counted(len(resets), "counter reset"), cases))
    if busy:
        phrase = f"{counted(len(busy), '32-bit counter')} near a full turn in one poll, where traffic is lost"
        findings.append(Finding("busy counters", phrase, tuple(busy)))
    return rates.T, findings


def _blank_resets(rates: Floats, falls: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Of the doubtful falls, as (counter, bin), the resets. Their rates become NaN.

    A spike that wraps one counter also crosses other links, so a surge of the same size there vouches for it.
    """
    as_wraps = [rates[fall] for fall in falls]
    for fall in falls:
        rates[fall] = np.nan
    vouched = {}
    for (column, at), rate in zip(falls, as_wraps, strict=True):
        usual = _median(rates[:, max(at - _NEIGHBOURS, 0) : at + _NEIGHBOURS + 1])
        surges, surge = rates[:, at] - usual, rate - usual[column]
        if ((np.abs(surges - surge) < surge / 4) & (surges > usual / 3)).any():
            vouched[column, at] = rate
    for fall, rate in vouched.items():
        rates[fall] = rate
    return [fall for fall in falls if fall not in vouched]


def _median(rows: Floats) -> Floats:
    """Each row's lower median, NaN aside."""
    known = np.isfinite(rows).sum(axis=1)
    return np.sort(rows, axis=1)[np.arange(len(rows)), np.maximum(known - 1, 0) // 2]


def _polls(pieces: list[tuple[RawTable, Floats, int]], clock: Clock) -> tuple[Floats, Floats, Bools, int]:
    """One counter's times and totals from every file, in order, where its uptime fell, and how many polls came twice.

    A total of zero after others is a poll that failed.
    """
    seconds = np.concatenate([times for _, times, _ in pieces])
    totals = np.concatenate([part.values[:, own] for part, _, own in pieces])
    order = np.flatnonzero(~np.isnan(totals))
    order = order[np.argsort(seconds[order], kind="stable")]
    order = order[(totals[order] > 0) | (np.maximum.accumulate(totals[order]) == 0)]
    again = np.diff(seconds[order], prepend=-np.inf) == 0
    clash = again[1:] & (np.diff(totals[order]) != 0)
    trouble = order[1:][clash][:1]
    if clock.dated and clock.offset is None and not len(trouble):
        # With jitter, the hour that repeats has no time twice: the times step back while the total goes on.
        back = np.flatnonzero((np.diff(seconds) < -clock.bin_seconds) & (np.diff(seconds) > -3700)) + 1
        back = back if np.median(np.diff(seconds[:50], prepend=seconds[0])) > 0 else back[:0]
        trouble = np.array([at for at in back if clock_change_hint(seconds[at]) and totals[at] > totals[at - 1]])
    if len(trouble):
        row, time = int(trouble[0]), float(seconds[trouble[0]])
        for part, times, own in pieces:
            if row < len(times):
                hint = clock_change_hint(time) if clock.dated and clock.offset is None else ""
                raise InputError(
                    f"{part.place(row, own)} repeats an earlier time ({clock.time(time) or time}) with "
                    f"another total. {hint or 'Remove one of the rows, or correct its time.'}"
                )
            row -= len(times)
    order = order[~again]
    ages = [np.full(len(times), np.nan) if part.uptime is None else part.uptime[:, own] for part, times, own in pieces]
    return seconds[order], totals[order], np.diff(np.concatenate(ages)[order]) < 0, int(again.sum())


def _gains(totals: Floats, passed: Floats, small: bool) -> tuple[Floats, Bools, Bools]:
    """What a counter gained between polls, where it wrapped, and where it may have been reset. `small` is 32 bits.

    A counter that falls has either wrapped or restarted from zero. A wrap gives a gain like the usual ones around it
    or, in a flood, like the one just before or after. A restart leaves a total of at most one usual gain. A 32-bit
    fall that is neither is a wrap during a spike.

    >>> gains, wrapped, reset = _gains(np.array([2.0**32 - 15, 2.0**32 - 5, 5, 15, 3, 13]), np.ones(5), True)
    >>> gains[~reset].tolist(), int(wrapped.argmax()), int(reset.argmax())
    ([10.0, 10.0, 10.0, 10.0], 1, 3)
    """
    steps = np.diff(totals)
    fell = steps < 0
    gains = np.where(fell, steps + (TURN_32 if small else TURN_32**2), steps).astype(float)
    reset = np.zeros(len(gains), bool)
    if not len(falls := np.flatnonzero(fell)):
        return gains, fell, reset
    rates = gains / passed
    around, own = _around(rates, falls), rates[falls]
    usual = _median(around)
    far = ~(own <= 20 * usual)  # Then a total that is not zero is no excuse.
    if not small:
        reset[falls] = far
        return gains, fell & ~reset, reset
    high = ~(own <= 2 * usual)
    restart = high & ~(totals[falls + 1] > 2 * usual * passed[falls])
    reset[falls] = restart  # One restart is no witness for the next.
    witnesses = _around(np.where(reset, np.nan, rates), falls)
    beside = np.fmax(witnesses[:, _NEIGHBOURS - 1], witnesses[:, _NEIGHBOURS + 1])
    alone = far & (gains[falls] > TURN_32 / 2) & ~(beside > np.maximum(3 * usual, own / 20))
    reset[falls] = (restart & ~(own <= _ALIKE * beside)) | alone
    for at in np.flatnonzero(high & ~reset[falls]).tolist():
        reset[falls[at]] = _comes_back(totals, passed, int(falls[at]), around[at], usual[at])
    return gains, fell & ~reset, reset


def _around(rates: Floats, falls: Ints) -> Floats:
    """A row for each fall, of the rates on both sides of it. Its own, in the middle, is NaN."""
    around = sliding_window_view(np.pad(rates, _NEIGHBOURS, constant_values=np.nan), 2 * _NEIGHBOURS + 1)[falls]
    around[:, _NEIGHBOURS] = np.nan
    return around


def _comes_back(totals: Floats, passed: Floats, fall: int, around: Floats, usual: float) -> bool:
    """Whether one leap undoes a fall, so that the totals go on as if neither had happened. That is a bad poll."""
    leaps = around > 3 * usual
    if leaps.sum() != 1:
        return False
    first, last = sorted([fall, fall + int(leaps.argmax()) - _NEIGHBOURS])
    rate = (totals[last + 1] - totals[first]) / passed[first : last + 1].sum()
    return bool(np.nanmin(around) / _ALIKE <= rate <= np.nanmax(around[~leaps]) * _ALIKE)


def _false_gains(totals: Floats, gains: Floats, reset: Bools, too_fast: Bools) -> Bools:
    """Gains that no traffic made: the leaps to and from a bad poll, and what is beyond the link's speed.

    A bad poll falls like a reset, but one leap shortly before or after it covers the whole fall. Large gains side
    by side are a flood, if 32 bits can hold them.
    """
    false = too_fast & ~reset & (too_fast.mean() < 0.2 or too_fast.sum() < 3)  # More often, the speed is wrong.
    falls = np.flatnonzero(reset).tolist()
    large = ~reset & (gains > 3 * np.median(gains[~reset] if len(falls) < len(gains) else gains))
    beside = np.pad(np.where(reset, 0, gains), 1)
    large &= (gains > 2 * np.maximum(beside[:-2], beside[2:])) | (gains >= TURN_32)
    for fall in falls:
        around = slice(max(fall - _NEIGHBOURS, 0), fall + _NEIGHBOURS + 1)
        false[around] |= large[around] & (gains[around] >= totals[fall] - totals[fall + 1])
    false[0] |= totals[0] == 0 and gains[0] > 20 * np.median(gains) > 0
    return false


def _check_totals(totals: Floats, gains: Floats, reset: Bools, where: str) -> None:
    """Refuse a column whose gains mean nothing."""
    if reset.sum() > max(3, len(reset) / 5):
        raise InputError(
            f"{where} falls at {reset.sum():,} of {len(reset):,} polls, so it is not a running total. "
            "Remove counters = true, or drop the column in a column map."
        )
    if len(gains) > 20 and gains.any() and _rounded(totals[totals > 0].astype(float), float(gains.mean())):
        raise InputError(
            f"{where} has totals of six digits, such as {totals.max():.5E}, which hide what it gains between polls. "
            "A spreadsheet saves long numbers like that: export them again with every digit."
        )


def _check_turns(gains: Floats, turn: float, speed: float, where: str) -> None:
    """Refuse a 32-bit counter that may wrap unseen, as it does at `turn` Mbit/s (RFC 2863, section 3.1.6)."""
    if speed > turn:
        raise InputError(
            f"{where} is a 32-bit counter, which can turn more than once between polls above {format_rate(turn)}. Its "
            "link is faster than that, so its traffic cannot be known. Poll the 64-bit ifHCInOctets "
            "and ifHCOutOctets or, if the link is slower, give its real capacity."
        )
    if (np.abs(np.diff(gains)) > TURN_32 / 2).sum() > max(4, len(gains) / 25):
        raise InputError(
            f"{where} is a 32-bit counter that turns more than once between polls, or no counter at all, so its "
            "traffic cannot be known. Poll the 64-bit ifHCInOctets and ifHCOutOctets."
        )


def _rounded(totals: Floats, gain: float) -> bool:
    """Whether totals stop at their sixth digit, and that digit is worth over a hundredth of a usual gain."""
    worth = 10 ** (np.floor(np.log10(totals)) - 5)
    return bool(worth.max() > max(1, gain / 100) and np.allclose(totals / worth, np.rint(totals / worth), 0, 1e-6))
