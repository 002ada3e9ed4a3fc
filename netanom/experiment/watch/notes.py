"""What `detect` says about traffic that it could not watch, or not yet."""

import numpy as np

from netanom.core.arrays import Floats, present_bins
from netanom.core.errors import listing
from netanom.core.words import counted
from netanom.experiment.watch.pieces import Block, has_values
from netanom.experiment.watch.roster import Roster
from netanom.experiment.watch.tables import Calendar
from netanom.experiment.watch.watch import Watch
from netanom.ingest.gaps import SHORT
from netanom.simulation.incidents.explainer import CYCLE_DAYS


def on_series(roster: Roster, count: int, calendar: Calendar) -> list[str]:
    """On the last `count` bins. A gap is named once it is no short one, and then each day for a week."""
    bins = roster.watch.now - len(roster.measured) + np.arange(len(roster.measured))
    present = has_values(roster.measured)
    bins, absent, unseen = bins[present], np.isnan(roster.measured[present]), np.isnan(roster.seen[present])
    new, rows, gaps = bins >= roster.watch.now - count, np.arange(len(bins)), []
    for column in np.flatnonzero((absent & ~unseen)[new].any(axis=0)):
        lasted = rows - np.maximum.accumulate(np.where(absent[:, column], -1, rows))
        due = new & ((lasted == SHORT + 1) | ((lasted % roster.day == 0) & (lasted > SHORT)))
        due &= (lasted <= 7 * roster.day) & ((lasted <= rows) | (roster.names[column] not in roster.joined))
        if due.any():
            start = int((row := rows[due][-1]) - lasted[row] + 1)
            back = start + int(absent[start:, column].argmin())
            since, name = calendar.label(bins[start]), roster.names[column]
            gaps.append(
                f"{name} from {since} to {calendar.label(bins[back])}" if back > start else f"{name} since {since}"
            )
    waiting = [
        roster.names[at] for at in np.setdiff1d(np.flatnonzero((unseen & ~absent)[new].any(axis=0)), roster.watched)
    ]
    joined = [f"{name} from {calendar.label(bin)}" for name, bin in roster.joined.items()]
    texts = {
        "No values for {}. After an hour without any, a series counts as at its usual level. Others are watched.": gaps,
        f"Not watched yet: {{}}. A series is watched once it has values for {CYCLE_DAYS} days.": waiting,
        "Newly watched: {}.": joined,
    }
    return [text.format(listing(cases)) for text, cases in texts.items() if cases]


def on_lost_bins(came: Block, whole: Floats, calendar: Calendar) -> list[str]:
    """On the bins of links or flows that `came` with values, and are missing from the `whole` ones."""
    lost = has_values(came.values) & ~present_bins(whole)
    if not lost.any():
        return []
    counts = np.isnan(came.values[lost]).sum(axis=0)
    names = listing([came.names[at] for at in np.argsort(-counts, kind="stable") if counts[at]], 3)
    if not lost[np.flatnonzero(has_values(came.values))[-1]]:
        start = calendar.label(came.first + int(lost.argmax()))
        return [f"Not watched: {counted(int(lost.sum()), 'bin')} from {start}, with no values for {names}."]
    since = calendar.label(came.first + int(np.flatnonzero(present_bins(whole)).max(initial=-1)) + 1)
    return [
        f"Nothing has been watched since {since}: the traffic has no values for {names}. "
        "If that is for good, begin a new watch without them in another folder."
    ]


def on_old_traffic(piece: Block, past: Block, calendar: Calendar) -> list[str]:
    """On a piece that ends before the watch's next bin, unless it is mostly the traffic that the watch has had."""
    shared = max(piece.first, past.first), piece.end
    came, had = piece.between(*shared).values, past.between(*shared).values
    alike = np.isclose(came, had, rtol=0.02).sum()
    if piece.end == piece.first or 2 * alike > np.count_nonzero(~np.isnan(came)):
        return []
    return [
        f"This traffic was not watched: it ends at {calendar.label(piece.end)}, and the watch has gone on to "
        f"{calendar.label(past.stop)} with other traffic. Check its dates. If the watch took in a wrong one, begin "
        "a new watch in another folder."
    ]


def on_short_history(watch: Watch) -> list[str]:
    """On what is lost with less traffic than the detector's window, or than a week."""
    policy, day = watch.policy, watch.clock.week / 7
    days, wanted = watch.now / day, max(policy.window, watch.clock.week) / day
    if days >= wanted - 0.05:
        return []
    costs = []
    if policy.committee > 1:
        costs.append("the committee is not complete, so one poisoned week can mislead it")
    if days <= 7:
        costs.append("these bins are judged by what was learnt from them, so a flood that fills much of them passes")
    if round(days) < CYCLE_DAYS:
        costs.append("sizes take no account of the time of day")
    if watch.finder.per_day and days <= 7:
        costs.append("the threshold may miss the budget widely on later days")
    held = counted(round(days), "day") if days >= 1.5 else counted(round(24 * days), "hour")
    reasons = "".join(f"\n- {cost}" for cost in costs or ["the model rests on fewer bins"])
    return [f"Short history: there is traffic for {held}, and {wanted:.0f} days are wanted. Until then:{reasons}"]
