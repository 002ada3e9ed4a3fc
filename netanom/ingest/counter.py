"""One counter: which of its falls are wraps, which of its gains are false, and whether it can be read at all.

A *gain* is the rise in a counter's total from one poll to the next. A counter that falls has wrapped (overflowed to 0),
restarted or been misread. A *turn* is the count at which it wraps.

For example, a 32-bit counter that goes from 2^32 - 100 to 50 has gained 150 if it wrapped. If the device restarted, the
gain cannot be known. The two are told apart by whether the rate of a wrap would fit the rates around it.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from netanom.core.arrays import Bools, Floats, Ints
from netanom.core.units import format_rate, mbps_per_unit
from netanom.ingest.options import as_rate
from netanom.ingest.samples import Series

TURN_32 = 2.0**32
"""Where a 32-bit counter wraps. A counter that stays below it is taken for one, unless it is known to have 64 bits."""
_TURN_64 = 2.0**53
"""Where snmp_exporter wraps a 64-bit counter. It divides 2^64, so gains modulo it are right for SNMP's own too."""
NEIGHBOURS = 6
"""How many polls on each side show what a counter usually gains: half an hour, in which traffic changes little."""
_LEAP_FACTOR = 1000
"""A lone gain of this many times its neighbours' is a change of counter, as in a failover, if it is also too fast."""
_TOO_FAST_MBPS = 10_000
"""Too fast is over this and over the port's speed, so that a short flood on an idle port is kept."""
_MAX_WRAP_SHARE = 1 / 25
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
"""This many steps or fewer are too few to show rounded totals."""
_SPREADSHEET_DIGITS = 6
"""The significant digits that a spreadsheet keeps when it saves a long number, as in 1.23457E+11."""
_MIN_GAIN_IN_DIGITS = 100
"""Rounded totals are harmless while a usual gain is at least this many units of their last digit."""
_DIGIT_TOLERANCE = 1e-6
"""The floating-point error that is allowed in a total's last digit."""


class Counter:
    """The polls of one counter. Its arrays of gains have an entry for each step from a poll to the next.

    Args:
        series: The counter's name, unit and width in bits.
        times: The time of each poll in seconds, ascending.
        totals: The total at each poll.
    """

    def __init__(self, series: Series, times: Floats, totals: Floats) -> None:
        self.totals = totals
        self.mbps_per_count = mbps_per_unit(as_rate(str(series.unit)))
        self.turn = _TURN_64 if series.has_64_bits or totals.max() >= TURN_32 else TURN_32
        self.seconds = np.diff(times)  # The seconds in each step.
        self.gains = np.diff(totals)
        self.fell = self.gains < 0
        self.gains[self.fell] %= self.turn
        self.mbps = self.gains / self.seconds * self.mbps_per_count
        """The rates, if every fall is a wrap."""

    def unexplained_falls(self) -> Bools:
        """The falls that the counter's own rates do not show to be wraps.

        A wrap gives a rate like the usual ones around it or, in a flood, like the one just before or after. A restart
        leaves a total of about one usual gain at most. The factors are round numbers, checked on simulated counters.
        """
        unexplained = np.zeros(len(self.gains), bool)
        falls = np.flatnonzero(self.fell)
        as_wrap = self.mbps[falls]
        usual = lower_median(_around(self.mbps, falls))
        # Comparisons with NaN are false, so a fall without neighbours is unexplained.
        far_too_high = ~(as_wrap <= _FAR_ABOVE_USUAL * usual)
        if self.turn == _TURN_64:
            unexplained[falls] = far_too_high
            return unexplained
        # The rate if the counter began again from 0. A fall is like a restart if that is ordinary and a wrap's is not.
        as_restart = self.totals[falls + 1] / self.seconds[falls] * self.mbps_per_count
        like_a_restart = ~(as_wrap <= _NEAR_USUAL * usual) & ~(as_restart > _NEAR_USUAL * usual)

        # Possible restarts are excluded from the neighbouring rates.
        unexplained[falls] = like_a_restart
        neighbours = _around(np.where(unexplained, np.nan, self.mbps), falls)
        adjacent = np.fmax(neighbours[:, NEIGHBOURS - 1], neighbours[:, NEIGHBOURS + 1])
        in_a_flood = as_wrap <= _NEAR_ADJACENT * adjacent
        adjacent_is_raised = adjacent > np.maximum(_RAISED_ABOVE_USUAL * usual, as_wrap / _FAR_ABOVE_USUAL)
        over_half_a_turn = self.gains[falls] > TURN_32 / 2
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
        is_false = too_fast & ~self.fell & (self.mbps > _LEAP_FACTOR * adjacent)
        # Pollers write 0 for a poll that failed, and only the leap from it shows that a first total was one.
        is_false[0] |= self.totals[0] == 0 and self.mbps[0] > _FAR_ABOVE_USUAL * np.median(self.mbps) > 0
        if self.fell.any():
            misread = self._misread_totals()
            is_false[:-1] |= misread  # The step to such a total,
            is_false[1:] |= misread  # and the step from it.
        return is_false

    def _misread_totals(self) -> Bools:
        """For each poll but the first and the last, whether its total was misread."""
        # One misread total, as in 500, 20, 700, looks like a wrap, so its two steps together gain a turn too much.
        # The sign of it is that without that turn, the rate across both steps is like the rates on either side.
        two_step_gains = self.gains[:-1] + self.gains[1:]
        to_mbps = self.mbps_per_count / (self.seconds[:-1] + self.seconds[1:])
        bridged = two_step_gains % self.turn * to_mbps
        padded = np.pad(self.mbps, 1, constant_values=np.nan)
        before_pair = padded[:-3]
        after_pair = padded[3:]
        low = np.fmin(before_pair, after_pair)
        high = np.fmax(before_pair, after_pair)
        raised_with_turn = two_step_gains * to_mbps > _RAISED_ABOVE_USUAL * high
        ordinary_without_turn = (bridged >= low / _BRIDGE_TOLERANCE) & (bridged <= _BRIDGE_TOLERANCE * high)
        return (two_step_gains >= self.turn) & raised_with_turn & ordinary_without_turn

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
        jumps = np.abs(np.diff(gains)) > TURN_32 / 2
        if jumps.sum() > max(_TOLERATED_JUMPS, _MAX_WRAP_SHARE * len(gains)):
            return (
                "is a 32-bit counter that turns more than once between polls, or no counter at all, so its traffic "
                "cannot be known. Poll the 64-bit ifHCInOctets and ifHCOutOctets."
            )
        # Above this rate a 32-bit counter makes a whole turn between polls (RFC 2863, section 3.1.6).
        max_mbps = TURN_32 * self.mbps_per_count / float(np.median(self.seconds[sound]))
        doubt = f"is a 32-bit counter, which can turn more than once between polls above {format_rate(max_mbps)}."
        if speed_mbps > max_mbps:
            return (
                f"{doubt} Its link is faster than that, so its traffic cannot be known. Poll the 64-bit ifHCInOctets "
                "and ifHCOutOctets or, if the link is slower, give its real capacity."
            )
        if np.isnan(speed_mbps) and wraps > max(_TOLERATED_FALLS, _MAX_WRAP_SHARE * len(gains)):
            mean = self.mbps[sound].mean()
            return (
                f"{doubt} It keeps wrapping, so it may carry {format_rate(mean)} or {format_rate(mean + max_mbps)}. "
                'Give the port\'s speed in traffic.speed, such as "100 Mbit/s", or poll the 64-bit ifHCInOctets and '
                "ifHCOutOctets."
            )
        return None


def _around(rates: Floats, steps: Ints) -> Floats:
    """For each of these steps, a row of the rates on both sides of it. Its own, in the middle, is NaN."""
    padded = np.pad(rates, NEIGHBOURS, constant_values=np.nan)
    around = sliding_window_view(padded, 2 * NEIGHBOURS + 1)[steps]
    around[:, NEIGHBOURS] = np.nan
    return around


def lower_median(rows: Floats) -> Floats:
    """Each row's lower median, NaN aside."""
    known = np.isfinite(rows).sum(axis=1)
    return np.sort(rows, axis=1)[np.arange(len(rows)), np.maximum(known - 1, 0) // 2]


def _has_six_digits(totals: Floats, usual_gain: float) -> bool:
    """Whether totals stop at their sixth digit, and that digit is worth over a hundredth of a usual gain."""
    last_digit_worth = 10 ** (np.floor(np.log10(totals)) - (_SPREADSHEET_DIGITS - 1))
    digits = totals / last_digit_worth
    is_coarse = last_digit_worth.max() > max(1, usual_gain / _MIN_GAIN_IN_DIGITS)
    return bool(is_coarse and np.allclose(digits, np.rint(digits), rtol=0, atol=_DIGIT_TOLERANCE))
