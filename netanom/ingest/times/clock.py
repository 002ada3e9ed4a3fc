"""Even bins from the times in the files: their length, their start, and each row's bin."""

from dataclasses import dataclass
from datetime import datetime
from itertools import groupby

import numpy as np

from netanom.core.arrays import Floats, Ints
from netanom.core.errors import InputError
from netanom.core.units import WEEK_SECONDS, format_duration
from netanom.ingest.carried import Carried
from netanom.ingest.options import TrafficOptions
from netanom.ingest.raw_table import Finding, RawTable, is_shard
from netanom.ingest.times.parsing import DAY, Times, moment

_MINUTES = [1, 2, 3, 4, 5, 6, 10, 12, 15, 20, 30, 60, 120, 180, 240, 360, 480, 720, 1440]
_ROUND_STEPS = np.array([1, 2, 5, 10, 15, 20, 30, *(60 * minutes for minutes in _MINUTES)], float)
OFF_GRID = 0.35
"""A time this far from the beginning of any bin, as a share of a bin, belongs to none for certain."""
_JITTER = 0.1
"""How far the usual step between polls may be from the bin length, as a share of it."""
_FEW_STEPS = 3
"""In a file with no more steps than this, each may be a gap."""


@dataclass(frozen=True)
class Clock:
    """Bin 0 begins at `origin`, in the seconds of `Times`."""

    origin: float
    bin_seconds: float
    dated: bool = False
    offset: float | None = None

    @property
    def start(self) -> datetime | None:
        return moment(self.origin, self.offset) if self.dated else None

    def nearest(self, seconds: Floats) -> Ints:
        """The bin whose beginning is nearest to each time."""
        return np.floor((seconds - self.origin) / self.bin_seconds + 0.5).astype(np.int64)

    def time(self, seconds: float) -> str:
        digits = "seconds" if seconds % 60 else "minutes"
        return moment(seconds, self.offset).isoformat(" ", digits) if self.dated else ""

    def label(self, index: int) -> str:
        """A bin, for people."""
        return self.time(self.origin + index * self.bin_seconds) or f"bin {index}"


def usual_step(series: list[Floats]) -> float | None:
    """The usual step from one time to the next, rounded where polls jitter around a round one.

    >>> usual_step([np.array([2.0, 299, 603, 1497, 1801])])
    300.0
    """
    steps = np.concatenate([np.diff(np.sort(seconds)) for seconds in series])
    if not len(steps := np.sort(steps[steps > 0])):
        return None
    short = steps[len(steps) // 4]  # Gaps only make steps longer.
    steps = steps[(steps > 0.5 * short) & (steps < 1.6 * short)]
    step = float(steps[len(steps) // 2])
    nearest = float(_ROUND_STEPS[np.abs(np.log(_ROUND_STEPS / step)).argmin()])
    jitters = steps[0] != steps[-1] or len(steps) == 1 or abs(step / nearest - 1) < 0.02
    return nearest if jitters and abs(step / nearest - 1) < _JITTER else round(step, 3)


def set_clock(
    parts: list[RawTable], options: TrafficOptions, carried: Carried | None = None
) -> tuple[Clock, list[Floats], list[Finding]]:
    """The clock that all parts share, and each part's times on it. Undated parts follow one another.

    A few polls do not tell where bins begin, so those of a later piece go by what is `carried`.
    """
    carried = carried or Carried()
    dated = [part for part in parts if part.times and part.times.dated]
    if dated and len(dated) < len(parts):
        undated = next(part for part in parts if part not in dated)
        raise InputError(
            f"{dated[0].name} has dates and {undated.name} has none, so they cannot be joined. "
            "Give files of one sort, or add a time column."
        )
    length, findings = _bin_length(parts, options)
    series, offsets = _on_one_axis(parts, length), {part.times.offset for part in dated if part.times}
    if None in offsets and len(offsets) > 1:
        raise InputError(
            f"Of {parts[0].name} and the files with it, only some give their time zone. "
            'Set traffic.timezone, such as "Europe/London", for the others.'
        )
    if len(zones := {part.times.zone: part.name for part in dated if part.times and part.times.zone}) > 1:
        (one, name), (other, other_name), *_ = zones.items()
        raise InputError(
            f"{name} has times in {one} and {other_name} in {other}. If those are one place's winter and summer time, "
            'set traffic.timezone, such as "Europe/Oslo". Else write UTC offsets in place of the names.'
        )
    everything = np.concatenate(series)
    first = min(range(len(parts)), key=lambda index: series[index].min())
    offset = (parts[first].times or Times(everything)).offset
    origin = 0.0 if parts[0].on_round_times else _origin(everything, length, offset or 0)
    if carried.origin is not None and (options.counters or parts[0].sibling_of):
        origin = carried.origin
    series = [
        _onto_the_bins(part, seconds, origin, length, carried.phases) if part.sibling_of else seconds
        for part, seconds in zip(parts, series, strict=True)
    ]
    origin += length * np.floor((min(seconds.min() for seconds in series) - origin) / length + 0.5)
    clock = Clock(float(origin), length, bool(dated), offset)
    carried.origin = clock.origin if carried.origin is None else carried.origin
    _refuse_stray_times(parts, series, clock)
    return clock, series, findings


def _bin_length(parts: list[RawTable], options: TrafficOptions) -> tuple[float, list[Finding]]:
    name, findings = parts[0].name, []
    stated = {part.bin_seconds: part.name for part in parts if part.bin_seconds}
    if len(stated) > 1:
        (one, first), (other, second), *_ = stated.items()
        raise InputError(
            f"{first} has bins of {format_duration(one)} and {second} of {format_duration(other)}. "
            "Give files of one bin length."
        )
    timed = {part: part.times.seconds for part in parts if part.times and not part.times.counted}
    if timed and all(is_shard(part.name) for part in timed) and len({part.columns for part in timed}) == 1:
        timed = {parts[0]: np.concatenate(list(timed.values()))}
    step = None
    if timed and not stated:
        step = usual_step(list(timed.values()))
        if not step and len({part.sibling_of or part for part in timed}) > 1:  # A file for each bin.
            step = usual_step([np.concatenate(list(timed.values()))])
    length = next(iter(stated), None) or options.bin or step
    if length is None:
        raise InputError(f'{name} does not say how long a bin is. Set traffic.bin (--bin), such as "5min".')
    if not 0.001 <= length <= WEEK_SECONDS:
        raise InputError(f"{name}: bins of {format_duration(length)} are outside the limits of 1 ms and a week.")
    if options.bin and options.bin != length:
        findings.append(Finding("setting", f"bins of {format_duration(length)} as the file says, not as was set"))
    if step and sum(len(np.unique(seconds)) - 1 for seconds in timed.values()) <= _FEW_STEPS * len(timed):
        step /= max(round(step / length), 1)
        step = length if abs(step / length - 1) < OFF_GRID else step  # One poll may be late.
    # Counters may be polled more often than once a bin.
    if step and (step / length - 1 > _JITTER or (1 - step / length > _JITTER and not options.counters)):
        raise InputError(
            f"The times in {name} are {format_duration(step)} apart, but traffic.bin is {format_duration(length)}. "
            "Leave the bin out, and the times will set it."
        )
    for part, seconds in timed.items() if len(timed) > 1 and not options.counters else ():
        own = usual_step([seconds]) if len(seconds) > 10 and not part.sparse else None
        if own and abs(own / length - 1) > _JITTER:
            raise InputError(
                f"The times in {part.name} are {format_duration(own)} apart, and elsewhere {format_duration(length)}. "
                "Give files of one bin length."
            )
    return length, findings


def _on_one_axis(parts: list[RawTable], length: float) -> list[Floats]:
    series: list[Floats] = []
    end = 0.0
    for _, group in groupby(parts, key=lambda part: part.sibling_of or part):
        times = [part.times or Times(length * np.arange(len(part.values)), dated=False) for part in group]
        own = [time.seconds for time in times]
        if times[0].counted:
            steps = np.sort(np.diff(np.unique(np.concatenate(own))))
            own = [seconds / (steps[len(steps) // 4] if len(steps) else 1) * length for seconds in own]
        if not times[0].dated:
            first = min(seconds.min() for seconds in own)
            own = [seconds - first + end for seconds in own]
            end = length * (round(max(seconds.max() for seconds in own) / length) + 1)
        series += own
    return series


def _phase(seconds: Floats, length: float) -> float | None:
    """How long after a whole multiple of `length` the times usually come; None if they are spread all over."""
    mean = np.exp(2j * np.pi / length * (seconds % length)).mean()
    rough = np.angle(mean) / (2 * np.pi) * length
    return float(rough + np.median((seconds - rough + length / 2) % length - length / 2)) if abs(mean) > 0.7 else None


def _origin(seconds: Floats, length: float, offset: float) -> float:
    """A time at which a bin begins: the round time, unless all polls come well away from it."""
    phase = _phase(seconds + offset, length) or 0
    slack = _JITTER * length if ((seconds - seconds[0]) % length).any() else min(_JITTER * length, 60)
    return (0 if abs(phase) < slack else round(phase, 0 if length > 10 else 3)) - offset


def _onto_the_bins(part: RawTable, seconds: Floats, origin: float, length: float, phases: dict[str, float]) -> Floats:
    """A series that is polled once a bin on its own clock, moved as a whole to the nearest beginnings of bins.

    Polls near the middle of a bin would otherwise go now to this bin and now to the next, as they jitter. It goes
    the way that it went before, if `phases` knows it.
    """
    phase = _phase(seconds - origin, length) or 0
    phase -= length * (phase > length / 2 - 1e-3)  # Exactly halfway goes forward, however it was rounded.
    if (usual_step([seconds]) or length) <= length / 2:
        return seconds
    before = phases.setdefault((part.columns or ("",))[0], phase)
    phase += length * round((before - phase) / length)
    return seconds - phase if abs(phase) > length / 4 else seconds


def _refuse_stray_times(parts: list[RawTable], series: list[Floats], clock: Clock) -> None:
    """One mistyped year would make a recording of nothing but missing bins."""
    everything = np.concatenate(series)
    if np.ptp(everything) / clock.bin_seconds < 20_000 + 20 * len(everything):
        return
    middle = np.median(everything)
    part, seconds = max(zip(parts, series, strict=True), key=lambda pair: np.abs(pair[1] - middle).max())
    row = int(np.abs(seconds - middle).argmax())
    raise InputError(
        f"{part.place(row, None)}: its time is {abs(seconds[row] - middle) / DAY:,.0f} days from most others, "
        "so nearly every bin between would be missing. Correct it, or give one period at a time."
    )
