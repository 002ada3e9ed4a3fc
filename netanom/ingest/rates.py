"""Counters, which are running totals as SNMP gives them, turned into rates.

A *poll* is one reading of a counter, and a *gain* is the rise in its total from one poll to the next. The rate is the
gain divided by the time that really passed. A counter that falls has wrapped (overflowed to 0), restarted or been
misread. A wrap is undone, and the others leave the rate unknown. A *turn* is the count at which a counter wraps.

For example, a 32-bit counter that goes from 2^32 - 100 to 50 has gained 150 if it wrapped. If the device restarted, the
gain cannot be known. The two are told apart by whether the rate of a wrap would fit the rates around it.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from netanom.core.arrays import Bools, Floats, Ints
from netanom.core.errors import InputError, listing
from netanom.core.units import format_rate, mbps_per_unit
from netanom.core.words import counted
from netanom.ingest.grid import LOST_POLL, TimeGrid
from netanom.ingest.options import as_rate
from netanom.ingest.samples import Block, Finding, Samples, Series, finding
from netanom.ingest.spans import CoveredPeriods

_TURN_32 = 2.0**32
"""Where a 32-bit counter wraps. A counter that stays below it is taken for one, unless it is known to have 64 bits."""
_TURN_64 = 2.0**53
"""Where snmp_exporter wraps a 64-bit counter. It divides 2^64, so gains modulo it are right for SNMP's own too."""
_NEIGHBOURS = 6
"""How many polls on each side show what a counter usually gains: half an hour, in which traffic changes little."""
_LEAP = 1000
"""A lone gain of this many times its neighbours' is a change of counter, as in a failover, if it is also too fast."""
_TOO_FAST_MBPS = 10_000
"""Too fast is over this and over the port's speed, so that a short flood on an idle port is kept."""
_OFTEN = 1 / 25
"""The share of its polls at which a 32-bit counter may wrap without a known speed: 4.6 Mbit/s at five minutes."""
OVER_SPEED = 1.1
"""SNMP agents update their counters only now and then, so a full link may seem this many times as fast as it is."""

# What a fall is taken for. The *usual* rate is the lower median of the neighbouring rates.
_FAR_ABOVE_USUAL = 20
"""A rate of over this many times the usual one needs evidence that traffic made it."""
_NEAR_USUAL = 2
"""A rate of up to this many times the usual one is ordinary."""
_NEAR_ADJACENT = 1.25
"""A wrap fits into a flood if its rate is at most this many times that of the step before or after it."""
_RAISED_ABOVE_USUAL = 3
"""A rate of over this many times those around it is raised."""
_SURGE_MISMATCH = 0.25
"""Two series show the same surge if their rises differ by less than this share."""
_USUAL_PER_SURGE = 3
"""A rise counts as a surge if it is over the series' usual rate divided by this."""
_BRIDGE_TOLERANCE = 1.5
"""The rate across a misread total lies within this factor of the rates on both sides."""

# When a counter cannot be read at all.
_POLLS_PER_FALL = 5
"""A series with an unexplained fall at more than one in this many polls is no running total."""
_TOLERATED_FALLS = 3
"""This many falls or wraps never make a counter unreadable, however short it is."""
_TOLERATED_JUMPS = 4
"""The same for changes of over half a turn from one gain to the next."""
_FEW_STEPS = 20
"""This many steps or fewer are too few to show rounded totals, or wraps in a series that was given as rates."""
_SPREADSHEET_DIGITS = 6
"""The significant digits that a spreadsheet keeps when it saves a long number, as in 1.23457E+11."""
_MIN_GAIN_IN_DIGITS = 100
"""Rounded totals are harmless while a usual gain is at least this many units of their last digit."""
_DIGIT_TOLERANCE = 1e-6
"""The floating-point error that is allowed in a total's last digit."""

# When a series that was given as rates is taken for a running total.
_SCREENED_SAMPLES = 48
"""The samples that are looked at first: four hours of five-minute polls, which clear most series."""
_LONG_SERIES_SAMPLES = 200
"""Real rates do not keep rising for more samples than this."""
_STEEP_GROWTH = 5
"""A short series with fractions looks like a total only if it grows by more than this factor."""
_NEARLY_ALL = 0.9
"""Short series are refused if over this share of those that vary look like totals."""
_FEW_RISES = 6
"""This many rises or fewer show nothing."""
_RISES_PER_FALL = 20
"""A running total has at least this many rises for each fall."""
_MIN_MEAN_RISE = 10
_MAX_PEAK_OVER_RANGE = 10_000
"""A series is a constant rate if its range is under both the first for each rise, and its peak over the second."""
_MAX_UNWRAPPED_ROUGHNESS = 0.4
"""Undoing a counter's wraps cuts the mean change between its steps to less than this share."""


def counter_rates(
    blocks: list[Block], spans: list[CoveredPeriods], speeds: Floats, grid: TimeGrid, source: str, lenient: bool
) -> tuple[list[Floats], list[Finding]]:
    """The rates between each poll and the next.

    Args:
        blocks: Running totals, in order of time.
        spans: For each block, the steps between its rows.
        speeds: The speed in Mbit/s of each series' port, block by block; NaN where it is unknown.
        grid: The bins, for findings and for how far apart polls may be.
        source: The source's name, for messages.
        lenient: Whether a counter that cannot be read is a finding. It is an error otherwise, or if none can be read.

    Returns:
        For each block, (rows - 1) x series in Mbit/s, NaN where the rate is unknown; and findings.
    """
    all_rates = []
    wraps = 0
    resets = []
    unreadable = []
    each_speed = iter(speeds)
    for block, periods in zip(blocks, spans, strict=True):
        rates = np.full((len(block.series), len(periods.seconds)), np.nan)
        longest = LOST_POLL * periods.seconds.clip(grid.bin_seconds)
        breaks = []  # Each as (column, row, its rate if it is a wrap). That rate is NaN for a certain restart.
        for column, (series, speed) in enumerate(zip(block.series, each_speed, strict=False)):
            polls = _good_polls(block.values[:, column])
            if len(polls) < 2:
                continue
            counter = _Counter(series, block.times[polls], block.values[polls, column])
            restarted = counter.false_gains(speed)
            if block.uptime is not None:
                restarted |= np.diff(block.uptime[polls]) < 0
            # A step's rate is sound if no poll was lost in it, and the counter neither restarted nor fell unexplained.
            timely = counter.passed < longest[polls[:-1]]
            falls = counter.unexplained_falls()
            sound = timely & ~restarted & ~falls
            fault = counter.fault(falls, sound, speed)
            if fault:
                unreadable.append(f'{source}, column "{series.name}" {fault}')
                continue
            # A gain counts for every row of the block since the counter's last good poll.
            rates[column, polls[0] : polls[-1]] = np.repeat(np.where(sound, counter.mbps, np.nan), np.diff(polls))
            wraps += int((counter.fell & sound).sum())
            as_wraps = np.where(restarted, np.nan, counter.mbps)
            breaks += [(column, polls[step], as_wraps[step]) for step in np.flatnonzero(timely & ~sound)]

        # A break is a wrap if another series confirms it, and otherwise a reset.
        confirmed = [fall for fall in breaks if _surges_elsewhere(rates, *fall)]
        for column, row, as_wrap in confirmed:
            rates[column, row] = as_wrap
        wraps += len(confirmed)
        for column, row, _ in breaks:
            if np.isnan(rates[column, row]):
                nearest_bin = round(float(grid.position(block.times[row])))
                resets.append(f"{block.series[column].name} at {grid.label(nearest_bin)}")
        all_rates.append(rates.T)

    if unreadable and (not lenient or len(unreadable) == len(speeds)):
        raise InputError(unreadable[0])
    findings = finding("resets", "counter reset", "", resets)
    findings += finding("unreadable", "counter", "that cannot be read", unreadable)
    if wraps:
        findings.append(Finding("wraps", f"{counted(wraps, 'counter wrap')} undone"))
    return all_rates, findings


def _surges_elsewhere(rates: Floats, column: int, row: int, as_wrap: float) -> bool:
    """Whether another of the series x steps of `rates` rises by as much as a doubtful fall would if it were a wrap.

    A spike that wraps one counter also crosses other links, and a restart does not.
    """
    usual = _lower_median(rates[:, max(row - _NEIGHBOURS, 0) : row + _NEIGHBOURS + 1])
    surges = rates[:, row] - usual
    surge = as_wrap - usual[column]
    same_size = np.abs(surges - surge) < _SURGE_MISMATCH * surge
    stands_out = surges > usual / _USUAL_PER_SURGE
    return bool((same_size & stands_out).any())


class _Counter:
    """The polls of one counter. Its arrays of gains have an entry for each step from a poll to the next.

    Args:
        series: The counter's name, unit and width in bits.
        times: The time of each poll in seconds, ascending.
        totals: The total at each poll.
    """

    def __init__(self, series: Series, times: Floats, totals: Floats) -> None:
        self.totals = totals
        self.mbps_per_count = mbps_per_unit(as_rate(str(series.unit)))
        self.turn = _TURN_64 if series.has_64_bits or totals.max() >= _TURN_32 else _TURN_32
        self.passed = np.diff(times)  # The seconds in each step.
        self.gains = np.diff(totals)
        self.fell = self.gains < 0
        self.gains[self.fell] %= self.turn
        self.mbps = self.gains / self.passed * self.mbps_per_count
        """The rates, if every fall is a wrap."""

    def unexplained_falls(self) -> Bools:
        """The falls that the counter's own rates do not show to be wraps.

        A wrap gives a rate like the usual ones around it or, in a flood, like the one just before or after. A restart
        leaves a total of about one usual gain at most. The factors are round numbers, checked on simulated counters.
        """
        unexplained = np.zeros(len(self.gains), bool)
        falls = np.flatnonzero(self.fell)
        as_wrap = self.mbps[falls]
        usual = _lower_median(_around(self.mbps, falls))
        # Comparisons with NaN are false, so a fall without neighbours is unexplained.
        far_too_high = ~(as_wrap <= _FAR_ABOVE_USUAL * usual)
        if self.turn == _TURN_64:
            unexplained[falls] = far_too_high
            return unexplained
        # The rate if the counter began again from 0. A fall is like a restart if that is ordinary and a wrap's is not.
        as_restart = self.totals[falls + 1] / self.passed[falls] * self.mbps_per_count
        like_a_restart = ~(as_wrap <= _NEAR_USUAL * usual) & ~(as_restart > _NEAR_USUAL * usual)

        # Possible restarts are excluded from the neighbouring rates.
        unexplained[falls] = like_a_restart
        neighbours = _around(np.where(unexplained, np.nan, self.mbps), falls)
        adjacent = np.fmax(neighbours[:, _NEIGHBOURS - 1], neighbours[:, _NEIGHBOURS + 1])
        in_a_flood = as_wrap <= _NEAR_ADJACENT * adjacent
        adjacent_is_raised = adjacent > np.maximum(_RAISED_ABOVE_USUAL * usual, as_wrap / _FAR_ABOVE_USUAL)
        over_half_a_turn = self.gains[falls] > _TURN_32 / 2
        lone_spike = far_too_high & over_half_a_turn & ~adjacent_is_raised
        unexplained[falls] = (like_a_restart & ~in_a_flood) | lone_spike
        return unexplained

    def false_gains(self, speed_mbps: float) -> Bools:
        """Mark the steps whose gain no traffic made: a leap to another counter, and those to and from a misread total.

        `speed_mbps` is the port's speed, or NaN.
        """
        genuine = np.pad(np.where(self.fell, np.nan, self.mbps), 1, constant_values=np.nan)
        too_fast = self.mbps > np.fmax(_TOO_FAST_MBPS, OVER_SPEED * speed_mbps)
        adjacent = np.fmax(genuine[:-2], genuine[2:])
        false = too_fast & ~self.fell & (self.mbps > _LEAP * adjacent)
        # Pollers write 0 for a poll that failed, and only the leap from it shows that a first total was one.
        false[0] |= self.totals[0] == 0 and self.mbps[0] > _FAR_ABOVE_USUAL * np.median(self.mbps) > 0
        if not self.fell.any():
            return false

        # One misread total, as in 500, 20, 700, looks like a wrap, so its two steps together gain a turn too much.
        # The sign of it is that without that turn, the rate across both steps is like the rates on either side.
        pairs = self.gains[:-1] + self.gains[1:]
        to_mbps = self.mbps_per_count / (self.passed[:-1] + self.passed[1:])
        bridged = pairs % self.turn * to_mbps
        padded = np.pad(self.mbps, 1, constant_values=np.nan)
        before_pair = padded[:-3]
        after_pair = padded[3:]
        low = np.fmin(before_pair, after_pair)
        high = np.fmax(before_pair, after_pair)
        raised_with_turn = pairs * to_mbps > _RAISED_ABOVE_USUAL * high
        ordinary_without_turn = (bridged >= low / _BRIDGE_TOLERANCE) & (bridged <= _BRIDGE_TOLERANCE * high)
        misread = (pairs >= self.turn) & raised_with_turn & ordinary_without_turn
        false[:-1] |= misread
        false[1:] |= misread
        return false

    def fault(self, falls: Bools, sound: Bools, speed_mbps: float) -> str | None:
        """Why the gains do not tell the traffic, as the rest of a sentence on the counter; None if they do.

        Args:
            falls: The steps with an unexplained fall.
            sound: The steps whose gain is trusted.
            speed_mbps: The port's speed, or NaN.
        """
        if falls.sum() > max(_TOLERATED_FALLS, len(falls) / _POLLS_PER_FALL):
            return (
                f"falls at {falls.sum():,} of {len(falls):,} polls, so it is not a running total. "
                "Remove counters = true, or drop the column in a column map."
            )
        gains = self.gains[sound]
        if len(gains) > _FEW_STEPS and gains.any() and _has_six_digits(self.totals[self.totals > 0], gains.mean()):
            return (
                f"has totals of six digits, such as {self.totals.max():.5E}, which hide what it gains between polls. "
                "A spreadsheet saves long numbers like that: export them again with every digit."
            )
        wraps = self.fell[sound].sum()
        if self.turn == _TURN_64 or not wraps:
            return None
        jumps = np.abs(np.diff(gains)) > _TURN_32 / 2
        if jumps.sum() > max(_TOLERATED_JUMPS, _OFTEN * len(gains)):
            return (
                "is a 32-bit counter that turns more than once between polls, or no counter at all, so its traffic "
                "cannot be known. Poll the 64-bit ifHCInOctets and ifHCOutOctets."
            )
        # Above this rate a 32-bit counter makes a whole turn between polls (RFC 2863, section 3.1.6).
        max_mbps = _TURN_32 * self.mbps_per_count / float(np.median(self.passed[sound]))
        doubt = f"is a 32-bit counter, which can turn more than once between polls above {format_rate(max_mbps)}."
        if speed_mbps > max_mbps:
            return (
                f"{doubt} Its link is faster than that, so its traffic cannot be known. Poll the 64-bit ifHCInOctets "
                "and ifHCOutOctets or, if the link is slower, give its real capacity."
            )
        if np.isnan(speed_mbps) and wraps > max(_TOLERATED_FALLS, _OFTEN * len(gains)):
            mean = self.mbps[sound].mean()
            return (
                f"{doubt} It keeps wrapping, so it may carry {format_rate(mean)} or {format_rate(mean + max_mbps)}. "
                'Give the port\'s speed in traffic.speed, such as "100 Mbit/s", or poll the 64-bit ifHCInOctets and '
                "ifHCOutOctets."
            )
        return None


def _good_polls(totals: Floats) -> Ints:
    """The rows with a total. A total of zero after others is a poll that failed."""
    leading_zeros = (totals == 0) & (np.fmax.accumulate(totals) == 0)
    return np.flatnonzero((totals > 0) | leading_zeros)


def _around(rates: Floats, steps: Ints) -> Floats:
    """For each of these steps, a row of the rates on both sides of it. Its own, in the middle, is NaN."""
    padded = np.pad(rates, _NEIGHBOURS, constant_values=np.nan)
    around = sliding_window_view(padded, 2 * _NEIGHBOURS + 1)[steps]
    around[:, _NEIGHBOURS] = np.nan
    return around


def _lower_median(rows: Floats) -> Floats:
    """Each row's lower median, NaN aside."""
    known = np.isfinite(rows).sum(axis=1)
    return np.sort(rows, axis=1)[np.arange(len(rows)), np.maximum(known - 1, 0) // 2]


def _has_six_digits(totals: Floats, usual_gain: float) -> bool:
    """Whether totals stop at their sixth digit, and that digit is worth over a hundredth of a usual gain."""
    last_digit_worth = 10 ** (np.floor(np.log10(totals)) - (_SPREADSHEET_DIGITS - 1))
    digits = totals / last_digit_worth
    is_coarse = last_digit_worth.max() > max(1, usual_gain / _MIN_GAIN_IN_DIGITS)
    return bool(is_coarse and np.allclose(digits, np.rint(digits), rtol=0, atol=_DIGIT_TOLERANCE))


def refuse_counters_as_rates(samples: Samples, short_ones_too: bool) -> None:
    """Raise an `InputError` if series that were given as rates look like running totals.

    Rates too may rise for some hours. So series of under 200 samples are refused only with `short_ones_too`, and only
    if nearly all series rise, in whole numbers or fivefold.
    """
    rising = []
    long = False
    like_totals = 0
    varying = 0
    for block in samples.blocks:
        top = block.values[:_SCREENED_SAMPLES]
        suspects = np.flatnonzero(_keep_rising(top))
        suspects = suspects[_keep_rising(block.values[:, suspects])]
        rising += [f'"{block.series[column].name}"' for column in suspects]
        long |= len(suspects) > 0 and len(block.times) > _LONG_SERIES_SAMPLES
        low = np.fmin.reduce(top)
        high = np.fmax.reduce(top)
        whole_numbers = ~(top % 1 > 0).any(axis=0)
        grows_steeply = high > _STEEP_GROWTH * low
        like_totals += (whole_numbers | grows_steeply)[suspects].sum()
        varying += (high > low).sum()
    if long or (short_ones_too and like_totals > _NEARLY_ALL * varying):
        raise InputError(
            f"{samples.source}: the values in column {listing(rising, 3)} keep rising, as running totals do. "
            'Set traffic.counters = true and what they count, such as unit = "B", or drop them in a column map.'
        )


def _keep_rising(values: Floats) -> Bools:
    """Which columns nearly always rise, or would if they did not wrap at 32 bits."""
    steps = np.diff(values, axis=0)
    rises = (steps > 0).sum(axis=0)
    falls = (steps < 0).sum(axis=0)
    mostly_rises = rises > np.isfinite(steps).sum(axis=0) / 2
    rising = mostly_rises & (rises > _FEW_RISES) & (falls <= rises // _RISES_PER_FALL)
    peaks = np.fmax.reduce(values)
    ranges = peaks - np.fmin.reduce(values)
    # A constant rate that creeps up by a tiny amount is no running total.
    rising &= ranges > np.minimum(_MIN_MEAN_RISE * rises, peaks / _MAX_PEAK_OVER_RANGE)
    may_wrap = (peaks > _TURN_32 / 2) & (peaks < _TURN_32) & (rises + falls > _FEW_STEPS)
    for column in np.flatnonzero(~rising & may_wrap):
        # A counter's steps are much smoother with its wraps undone. Those of a rate become rougher.
        known_steps = steps[~np.isnan(steps[:, column]), column]
        roughness = np.abs(np.diff(known_steps)).mean()
        unwrapped_roughness = np.abs(np.diff(known_steps % _TURN_32)).mean()
        rising[column] = unwrapped_roughness < _MAX_UNWRAPPED_ROUGHNESS * roughness
    return rising
