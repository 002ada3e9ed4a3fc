"""A reply's series as samples, under names that stay the same as other series come and go."""

import json
import re
from collections import Counter

import numpy as np

from netanom.core.arrays import Bools
from netanom.core.units import format_duration
from netanom.core.words import counted
from netanom.ingest.grid import LOST_POLL, usual_step
from netanom.ingest.options import TrafficOptions
from netanom.ingest.prometheus.queries import counts_bytes, is_selector, metric_names, pinned_labels, windows
from netanom.ingest.prometheus.reply import Reply, TimeSeries, join_series
from netanom.ingest.samples import Block, Finding, Samples, Series, TimeBase, check_values
from netanom.network.ends import Ends

LOOK_BACK = 300
"""For how many seconds a range query repeats a series's last sample, by default."""
DEVICE_LABEL = re.compile(r"instance|(agent_?)?host(_?name)?|device|router|node(_?name)?|sysname|target", re.I)
"""The labels that name the device on which a series was measured."""

_ORIGIN = re.compile(r"(src|source|from|origin|ingress)(_\w+)?|\w+_(src|source)", re.I)
_DESTINATION = re.compile(r"(dst|dest|destination|target|to|egress)(_\w+)?|\w+_(dst|dest|destination)", re.I)


def reply_samples(reply: Reply, options: TrafficOptions) -> Samples:
    """A block for each series, with the times of its own samples."""
    request = reply.request
    query = request.get("query") or options.query or ""
    joined = join_series(reply.series)
    # A rate is computed over the time before its own. The metric's name is lost in any such computation.
    computed = not is_selector(query) if query else not any("__name__" in one.labels for one in joined)
    blocks = []
    stale = 0
    for one, series in zip(joined, _described(joined, query, options), strict=True):
        block = Block(
            (series,),
            one.times,
            one.values[:, None],
            interval=request.get("bin") if computed else None,
            end_stamped=(options.stamps or ("end" if computed else "start")) == "end",
            place=lambda row, column, name=series.name: f'{reply.name}, series "{name}"',  # type: ignore[misc]
        )
        check_values(block)
        if not request:
            made_up = _repeats(one) | (_zeros_beside_gaps(one) & computed)
            block = block.rows(~made_up)
            stale += int(made_up.sum())
        blocks.append(block)

    findings = [Finding("server", f"a warning from Prometheus: {text[:300]}") for text in reply.warnings[:5]]
    if stale:
        findings.append(Finding("stale", f"{counted(stale, 'stale sample')} dropped"))
    window = max(windows(query), default=0)
    length = options.bin or request.get("bin") or scrape_interval(joined) or window
    if window > length:
        phrase = f"rates over {format_duration(window)} in bins of {format_duration(length)}, which blunts short spikes"
        findings.append(Finding("smoothed", phrase))
    return Samples(
        reply.name,
        tuple(block for block in blocks if len(block.times)),
        TimeBase(offset=0),
        options.counters,
        requested=(request["start"], request["end"], request["bin"]) if request else None,
        findings=tuple(findings),
    )


def scrape_interval(series: list[TimeSeries]) -> float | None:
    """The usual number of seconds from one sample to the next, in the latest part of each series."""
    return usual_step([one.times[-1000:] for one in series]) if series else None


def _described(joined: list[TimeSeries], query: str, options: TrafficOptions) -> list[Series]:
    """Each series with its name, which is the values of its own labels, less those that the query fixes.

    Labels that give a link or a pair of nodes are the whole name. A map may also use just the labels that differ.
    """
    metrics = metric_names(query)
    keys = {key for one in joined for key in one.labels}
    differing = {key for key in keys if len({one.labels.get(key) for one in joined}) > 1}
    fixed = pinned_labels(query) | {"job"}
    if not any(re.search(r"[|.*+]", metric) for metric in metrics):
        fixed.add("__name__")

    pairs = [_pair(one.labels) for one in joined]
    values = [_label_values(one.labels, keys - fixed) or _label_values(one.labels, keys) for one in joined]
    uses = Counter(pairs) | Counter(values)
    described = []
    for one, pair, own in zip(joined, pairs, values, strict=True):
        metric = one.labels.get("__name__", " ".join(metrics))
        quoted = {key: json.dumps(text, ensure_ascii=False) for key, text in one.labels.items() if key != "__name__"}
        selector = metric + "{" + ", ".join(f"{key}={text}" for key, text in quoted.items()) + "}"
        unit = options.unit or ("B" if options.counters and counts_bytes(metric) else None)
        short = _label_values(one.labels, differing or keys - {"__name__", "job", "instance"})
        # Only IF-MIB's older counters wrap at 32 bits.
        wide = not re.search("if(In|Out)Octets", metric)
        choices = [name for name in (pair, own) if name and uses[name] == 1]
        name = next(iter(choices), _label_values(one.labels, (keys - fixed) | differing) or "value")
        described.append(Series(name, unit, bool(unit), aliases=(short,), selector=selector, has_64_bits=wide))
    return described


def _pair(labels: dict[str, str]) -> str:
    """The link or flow that labels state, as `link="A>B"` or `src` and `dst` do; else nothing."""
    origins = [text for key, text in labels.items() if _ORIGIN.fullmatch(key)]
    destinations = [text for key, text in labels.items() if _DESTINATION.fullmatch(key)]
    if len(origins) == len(destinations) == 1:
        return Ends(origins[0], destinations[0]).name
    return labels.get("link") or labels.get("flow", "")


def _label_values(labels: dict[str, str], keys: set[str]) -> str:
    """The values of these labels: the device's first, and the metric's name last.

    >>> _label_values({"device": "eth0", "instance": "r1", "job": "node"}, {"device", "instance"})
    'r1 eth0'
    """
    order = sorted(
        keys & labels.keys(),
        key=lambda key: (not DEVICE_LABEL.fullmatch(key), key in ("device", "__name__"), key == "__name__", key),
    )
    return " ".join(labels[key] for key in order)


def _repeats(one: TimeSeries) -> Bools:
    """The samples of a saved range query that the look-back repeated in place of lost scrapes.

    A value that stays for longer than the look-back is real, and so are zeros and the repeats of coarse values.
    """
    new = np.r_[True, (np.diff(one.values) != 0) | (np.diff(one.times) > LOOK_BACK)]
    firsts = np.flatnonzero(new)
    lasts = np.r_[firsts[1:], len(new)] - 1
    brief = one.times[lasts] - one.times[firsts] <= LOOK_BACK
    fine = len(firsts) > 5 and len(np.unique(one.values)) > 0.9 * len(firsts)
    return ~new & (one.values != 0) & brief[np.cumsum(new) - 1] & fine


def _zeros_beside_gaps(one: TimeSeries) -> Bools:
    """The runs of zeros that lead into a gap or out of one. VictoriaMetrics gives those rates for lost scrapes."""
    gap_after = np.r_[np.diff(one.times) > LOST_POLL * (usual_step([one.times]) or 0), False]
    zero = one.values == 0
    runs = np.cumsum(~zero)
    return zero & np.isin(runs, runs[zero & (gap_after | np.roll(gap_after, 1))]) & ~zero.all()
