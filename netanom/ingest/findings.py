"""What is odd in measured traffic. Nothing here changes it."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from netanom.core.arrays import Bools, Floats, Ints
from netanom.core.units import format_duration, format_rate
from netanom.core.words import counted
from netanom.ingest.columns.alignment import Measured
from netanom.ingest.raw_table import Finding
from netanom.ingest.times.clock import Clock
from netanom.ingest.times.grid import clock_change_hint
from netanom.ingest.times.parsing import DAY

if TYPE_CHECKING:
    from netanom.network.routing import Routing

_OUTAGE = 0.1
"""The network is out when it carries less than this share of its usual total."""
_ABSURD = 10
"""A spike is absurd at this many times its column's usual value, if it also outweighs the rest of the network."""
_SAMPLE = 256
"""About how many bins show what is usual."""
_MISFIT = 0.02
"""The share of all load that may be left unexplained by the paths, for errors of measurement."""


def examine(traffic: Measured, clock: Clock) -> list[Finding]:
    """Gaps, copied days, outages, dead links, absurd spikes, and loads that do not suit the network."""
    values = traffic.values
    totals = values @ np.ones(values.shape[1])
    present = np.flatnonzero(~np.isnan(totals))
    usual = float(np.median(totals[present]))
    sample = values[present[:: 1 + len(present) // _SAMPLE]]
    means = (np.ones(len(values)) @ values if len(present) == len(values) else np.nansum(values, 0)) / len(present)
    findings = [
        _gaps(np.isnan(totals), clock),
        _copies(values, totals, clock),
        _outages(traffic, totals, usual, clock),
        *_links(traffic, means),
        _spikes(traffic, totals, sample, usual, clock),
    ]
    if traffic.kind == "links" and traffic.routing is not None:
        findings += [_misfit(traffic.routing, means), *_blind_spots(traffic.routing)]
    return [finding for finding in findings if finding.cases]


def _runs(mask: Bools) -> list[tuple[int, int]]:
    """The first index and the length of each stretch of True.

    >>> _runs(np.array([True, True, False, True]))
    [(0, 2), (3, 1)]
    """
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    return [(start, end - start) for start, end in zip(edges[::2], edges[1::2], strict=True)]


def _stretch(start: int, length: int, clock: Clock) -> str:
    seconds = length * clock.bin_seconds
    span = f"{seconds / DAY:.1f}d" if seconds > DAY and seconds % DAY else format_duration(seconds)
    return f"{span} from {clock.label(start)}"


def _gaps(missing: Bools, clock: Clock) -> Finding:
    cases = []
    for start, length in _runs(missing):
        hour = clock.dated and clock.offset is None and 3600 <= length * clock.bin_seconds <= 3600 + clock.bin_seconds
        hint = clock_change_hint(clock.origin + start * clock.bin_seconds) if hour else ""
        cases.append(f"{_stretch(start, length, clock)}{'. ' + hint if hint else ''}")
    phrase = f"{counted(int(missing.sum()), 'missing bin')} in {counted(len(cases), 'gap')}"
    changed = any(case.endswith(".") for case in cases)
    return Finding("gaps", phrase + (" (a change of clock? set traffic.timezone)" if changed else ""), tuple(cases))


def _copies(values: Floats, totals: Floats, clock: Clock) -> Finding:
    """Stretches of six hours or more that repeat earlier bins exactly."""
    # Unlike BLAS, einsum adds up every row in the same way, so equal rows get equal marks.
    marks = np.einsum("ij,j->i", values, np.sqrt(np.arange(2, values.shape[1] + 2)))
    _, first, inverse = np.unique(marks, return_index=True, return_inverse=True)
    lags = np.arange(len(marks)) - first[inverse]
    cases, bins = [], 0
    for start, length in _runs((lags > 0) & (totals > 0)):
        if length >= max(4, DAY / 4 / clock.bin_seconds):
            before = f"repeats the traffic of {format_duration(lags[start] * clock.bin_seconds)} before"
            cases.append(f"{_stretch(start, length, clock)} {'stays the same' if lags[start] == 1 else before}")
            bins += length
    days = bins * clock.bin_seconds / DAY
    return Finding("copies", f"{round(days, 1):g} copied day{'' if round(days, 1) == 1 else 's'}", tuple(cases))


def _outages(traffic: Measured, totals: Floats, usual: float, clock: Clock) -> Finding:
    """Stretches in which the network nearly stops, or a node or link that is otherwise busy carries nothing."""
    down = totals < _OUTAGE * usual
    cases = [(start, f"{_stretch(start, length, clock)}: the whole network") for start, length in _runs(down)]
    series, names, verb = traffic.values, traffic.columns, "carries"
    if traffic.kind == "flows":
        series, names = _by_origin(traffic)
        verb = "sends"
    silent = (series == 0) & ~down[:, None]
    counts = silent.sum(axis=0)
    for column in np.flatnonzero((counts > 0) & (counts < (~np.isnan(totals) & ~down).sum())):
        runs = _runs(silent[:, column])
        if len(runs) <= 3 + len(totals) / 500:  # More often than that, it is just quiet.
            slight = np.nanmean(series[:, column]) < usual / series.shape[1] / 10
            runs = [run for run in runs if run[1] > 1 or not slight]
            cases += [(at, f"{_stretch(at, size, clock)}: {names[column]} {verb} nothing") for at, size in runs]
    return Finding("outages", counted(len(cases), "outage"), tuple(case for _, case in sorted(cases)))


def _by_origin(traffic: Measured) -> tuple[Floats, tuple[str, ...]]:
    """What each node sends, where flows are in the order of their origins."""
    origins = [name.partition(">")[0] for name in traffic.columns]
    if ">" not in traffic.columns[0]:
        nodes = round(len(origins) ** 0.5)
        origins = [f"node {at // nodes + 1}" for at in range(len(origins))] if nodes**2 == len(origins) else origins
    starts = [at for at, origin in enumerate(origins) if not at or origin != origins[at - 1]]
    if len(starts) == len(origins) or len(starts) > len(set(origins)):
        return traffic.values[:, :0], ()
    return np.add.reduceat(traffic.values, starts, axis=1), tuple(origins[at] for at in starts)


def _links(traffic: Measured, means: Floats) -> list[Finding]:
    routing, names = traffic.routing, traffic.columns
    if traffic.kind == "flows":
        if routing is None:
            return []
        means, names = routing.matrix @ means, routing.links
    dead = tuple(names[at] for at in np.flatnonzero(means == 0))
    findings = [Finding("dead links", counted(len(dead), "dead link" if traffic.kind else "dead column"), dead)]
    if routing is not None:
        over = np.flatnonzero(means > routing.capacity)
        cases = (f"{names[at]}: {format_rate(means[at])} of {format_rate(routing.capacity[at])}" for at in over)
        phrase = f"{counted(len(over), 'link')} over capacity on average (is the unit right?)"
        findings.append(Finding("over capacity", phrase, tuple(cases)))
    return findings


def _spikes(traffic: Measured, totals: Floats, sample: Floats, usual: float, clock: Clock) -> Finding:
    values = traffic.values
    # One flow against all flows; one link, which sees only part of the traffic, against ten average links.
    large = usual if traffic.kind == "flows" else min(usual, _ABSURD * usual / values.shape[1])
    rows = np.unique(np.flatnonzero(values > large) // values.shape[1])
    columns = values[rows].argmax(axis=1)
    distinct, inverse = np.unique(columns, return_inverse=True)
    peaks, typical = values[rows, columns], np.median(sample[:, distinct], axis=0)[inverse]
    absurd = np.zeros(len(values), bool)
    absurd[rows] = (peaks > _ABSURD * typical) & (large > 0)
    absurd |= (totals > _ABSURD * usual) & (usual > 0)
    cases, highest = [], 0.0
    for start, length in _runs(absurd):
        row, column = divmod(int(values[start : start + length].argmax()), values.shape[1])
        peak, highest = values[start + row, column], max(highest, values[start + row, column])
        cases.append(
            f"{_stretch(start, length, clock)}: {traffic.columns[column]} reaches {format_rate(peak)}, "
            f"and the total {totals[start + row] / usual:,.1f} times its median"
        )
    return Finding("spikes", f"{counted(len(cases), 'absurd spike')} (up to {format_rate(highest)})", tuple(cases))


def _misfit(routing: Routing, means: Floats) -> Finding:
    """The links whose mean loads no flows along the routing's paths could give, worst first.

    Non-negative flows are fitted by expectation maximisation, until they explain the loads or stop
    improving. Wrong paths that happen to allow the same loads go unnoticed.
    """
    matrix, total, before = routing.matrix, means.sum(), np.inf
    crossed, flows = np.maximum(matrix.T @ np.ones(len(means)), 1e-12), np.ones(matrix.shape[1])
    for step in range(min(5000, 10**9 // max(matrix.nnz, 1)) if total else 0):
        fitted = matrix @ flows
        misses = np.abs(fitted - means)
        if (share := misses.sum() / total) < _MISFIT:
            break
        if step % 25 == 24:
            if abs(before - share) < share / 1000:
                worst = [at for at in np.argsort(-misses) if misses[at] > misses.max() / 4]
                cases = (
                    f"{routing.links[at]} carries {format_rate(means[at])}, not {format_rate(fitted[at])}"
                    for at in worst
                )
                phrase = (
                    f"link loads that do not fit the network's paths, by {share:.0%} "
                    "(check its weights and the columns' names, or alarms may name the wrong flow)"
                )
                return Finding("paths", phrase, tuple(cases))
            before = share
        flows *= matrix.T @ (means / np.maximum(fitted, 1e-12 * total)) / crossed
    return Finding("paths", "")


def blind_spots(routing: Routing) -> tuple[Ints, list[Ints]]:
    """The flows that cross none of the routing's links, and the groups of flows that look alike on them.

    >>> import networkx as nx
    >>> from netanom.network.routing import route
    >>> routing = route(nx.path_graph("ABC").to_directed()).measured([0])
    >>> unseen, alike = blind_spots(routing)
    >>> routing.links, len(unseen), [routing.flows[flow] for flow in alike[0]]
    (('A>B',), 7, ['A>B', 'A>C'])
    """
    # Columns that point the same way have the same ratios of random projections.
    marks = routing.matrix.T @ np.random.default_rng(0).uniform(1, 2, (len(routing.links), 3))
    seen = np.flatnonzero(marks[:, 0])
    ratios = marks[seen, 1:] / marks[seen, :1]
    order = np.argsort(ratios[:, 0], kind="stable")
    same = (np.abs(np.diff(ratios[order], axis=0)) < 1e-13).all(axis=1)
    groups = [np.sort(seen[order[start : start + length + 1]]) for start, length in _runs(same)]
    return np.flatnonzero(marks[:, 0] == 0), sorted(groups, key=lambda group: group[0])


def _blind_spots(routing: Routing) -> list[Finding]:
    unseen, alike = blind_spots(routing)
    groups = tuple(", ".join(routing.flows[flow] for flow in group) for group in alike)
    hidden = tuple(routing.flows[flow] for flow in unseen)
    return [
        Finding("unseen flows", f"{counted(len(unseen), 'flow')} on no measured link", hidden),
        Finding("alike flows", f"{sum(map(len, alike)):,} flows that the measured links cannot tell apart", groups),
    ]
