"""A reply's series as samples, under names that stay the same as other series come and go.

In Prometheus a series is a set of labels, of which `__name__` is the metric. A *scrape* is one poll of a device. A
*selector* is a query that only picks series and computes nothing. Where netanom itself fetched a reply, `reply.request`
says what it asked for. In a reply that a user saved it is empty, and the server may have filled in lost scrapes.
"""

import json
import re
from collections import Counter
from textwrap import shorten

import numpy as np

from netanom.core.arrays import Bools
from netanom.core.units import format_duration
from netanom.core.words import counted
from netanom.ingest.gaps import runs
from netanom.ingest.grid import LOST_POLL, usual_step
from netanom.ingest.options import TrafficOptions
from netanom.ingest.prometheus.queries import counts_bytes, is_selector, metric_names, pinned_labels, windows
from netanom.ingest.prometheus.reply import Reply, TimeSeries, join_series
from netanom.ingest.samples import Block, Finding, RequestedPeriod, Samples, Series, TimeBase, check_values
from netanom.network.ends import Ends

LOOK_BACK = 300
"""For how many seconds a range query repeats a series's last sample, by default."""
DEVICE_LABEL = re.compile(r"instance|(agent_?)?host(_?name)?|device|router|node(_?name)?|sysname|target", re.I)
"""The labels that name the device on which a series was measured."""

_MAX_WARNINGS = 5
_MAX_WARNING_LENGTH = 300
_LATEST_SAMPLES = 1000
"""How many of a series' samples show the interval at which it is scraped now."""
# The labels that name the two ends of a flow, such as "src_node" and "dst_node".
_ORIGIN = re.compile(r"(src|source|from|origin|ingress)(_\w+)?|\w+_(src|source)", re.I)
_DESTINATION = re.compile(r"(dst|dest|destination|target|to|egress)(_\w+)?|\w+_(dst|dest|destination)", re.I)
_FEW_VALUES = 5
_DISTINCT_SHARE = 0.9
"""Repeats are no coincidence if a series takes a new value over `_FEW_VALUES` times, and over this share differ."""


def reply_samples(reply: Reply, options: TrafficOptions) -> Samples:
    """A block for each series, with the times of its own samples."""
    request = reply.request
    query = request.get("query") or options.query or ""
    joined = join_series(reply.series)
    # A rate is computed over the time before its own. The metric's name is lost in any such computation.
    if query:
        computed = not is_selector(query)
    else:
        computed = not any("__name__" in measured.labels for measured in joined)
    end_stamped = computed
    if options.stamps:
        end_stamped = options.stamps == "end"
    blocks = []
    stale = 0
    for measured, series in zip(joined, _name_series(joined, query, options), strict=True):
        block = Block(
            (series,),
            measured.times,
            measured.values[:, None],
            interval=request.get("bin") if computed else None,
            end_stamped=end_stamped,
            place=lambda row, column, name=series.name: f'{reply.name}, series "{name}"',  # type: ignore[misc]
        )
        check_values(block)
        if not request:
            made_up = _repeats(measured) | (_zeros_beside_gaps(measured) & computed)
            block = block.rows(~made_up)
            stale += int(made_up.sum())
        blocks.append(block)

    findings = [
        Finding("server", f"a warning from Prometheus: {shorten(text, _MAX_WARNING_LENGTH)}")
        for text in reply.warnings[:_MAX_WARNINGS]
    ]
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
        requested=RequestedPeriod(request["start"], request["end"], request["bin"]) if request else None,
        findings=tuple(findings),
    )


def scrape_interval(series: list[TimeSeries]) -> float | None:
    """The usual number of seconds from one sample to the next, in the latest part of each series."""
    return usual_step([measured.times[-_LATEST_SAMPLES:] for measured in series])


def _name_series(joined: list[TimeSeries], query: str, options: TrafficOptions) -> list[Series]:
    """Give each series its name and its unit.

    Labels that state a link or a pair of nodes are the whole name. Otherwise it is the values of the series' own
    labels, less those that the query fixes. Neither depends on the other series, unless two would share a name.
    """
    metrics = metric_names(query)
    keys = {key for series in joined for key in series.labels}
    differing = set()
    for key in keys:
        label_values = {series.labels.get(key) for series in joined}
        if len(label_values) > 1:
            differing.add(key)
    naming = keys - pinned_labels(query) - {"job"}
    if not any(re.search(r"[|.*+]", metric) for metric in metrics):  # The query names one metric.
        naming.discard("__name__")

    # Each series has two candidate names, and takes the first that no other series could have.
    choices = [(_pair(series.labels), _label_values(series.labels, naming or keys)) for series in joined]
    uses = Counter(name for names in choices for name in set(names))
    named = []
    for (labels, _, _), names in zip(joined, choices, strict=True):
        unique = [name for name in names if name and uses[name] == 1]
        if unique:
            name = unique[0]
        else:
            name = _label_values(labels, naming | differing) or "value"
        metric = labels.get("__name__", " ".join(metrics))
        unit = options.unit
        if unit is None and options.counters and counts_bytes(metric):
            unit = "B"
        named.append(
            Series(
                name,
                unit,
                stated=bool(unit),
                # A column map may also give just the labels that differ.
                aliases=(_label_values(labels, differing or keys - {"__name__", "job", "instance"}),),
                selector=_selector(metric, labels),
                has_64_bits=not re.search("if(In|Out)Octets", metric),  # Only IF-MIB's older counters have 32.
            )
        )
    return named


def _selector(metric: str, labels: dict[str, str]) -> str:
    """A series as PromQL writes it."""
    pairs = (f"{key}={json.dumps(text, ensure_ascii=False)}" for key, text in labels.items() if key != "__name__")
    return metric + "{" + ", ".join(pairs) + "}"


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

    def rank(key: str) -> tuple[bool, bool, bool, str]:
        names_device = bool(DEVICE_LABEL.fullmatch(key))
        is_metric = key == "__name__"
        comes_late = is_metric or key == "device"  # node_exporter's "device" is the interface, so it follows the host.
        return not names_device, comes_late, is_metric, key

    order = sorted(keys & labels.keys(), key=rank)
    return " ".join(labels[key] for key in order)


def _repeats(measured: TimeSeries) -> Bools:
    """The samples of a saved range query that the look-back repeated in place of lost scrapes.

    A value that stays for longer than the look-back is real, and so are zeros and the repeats of coarse values.
    """
    _, times, values = measured
    repeated = np.r_[False, (np.diff(values) == 0) & (np.diff(times) <= LOOK_BACK)]
    changes = (~repeated).sum()
    values_are_precise = changes > _FEW_VALUES and len(np.unique(values)) > _DISTINCT_SHARE * changes
    for start, length in runs(repeated):
        stop = start + length
        seconds_unchanged = times[stop - 1] - times[start - 1]
        repeated[start:stop] = seconds_unchanged <= LOOK_BACK
    return repeated & (values != 0) & values_are_precise


def _zeros_beside_gaps(measured: TimeSeries) -> Bools:
    """The runs of zeros that lead into a gap or out of one. VictoriaMetrics gives those rates for lost scrapes."""
    step = usual_step([measured.times]) or 0
    gap_after = np.append(np.diff(measured.times) > LOST_POLL * step, False)
    zero = measured.values == 0
    beside_gap = gap_after | np.roll(gap_after, 1)
    run = np.cumsum(~zero)  # The zeros of one run share a number.
    runs_beside_gaps = run[zero & beside_gap]
    return zero & np.isin(run, runs_beside_gaps) & ~zero.all()
