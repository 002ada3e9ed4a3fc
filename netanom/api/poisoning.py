"""Chaff, floods and poisoned traffic, for notebooks and scripts."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from netanom.api.detectors import make_monitor
from netanom.api.generate import START
from netanom.api.loading import Traffic, check_traffic
from netanom.attacks.floods import DEFAULT_SIZE, Flood
from netanom.attacks.injection import Injection, shares_of
from netanom.core.arguments import checked
from netanom.core.arrays import Floats, present_bins
from netanom.core.errors import InputError
from netanom.core.paths import expand_home
from netanom.core.section import Section
from netanom.core.units import mbps_per_unit
from netanom.detectors.target_batch import TargetBatch
from netanom.experiment.network.schema import AttackConfig
from netanom.experiment.scenario.sweep import validate
from netanom.network.targets import Target, directions, find_targets
from netanom.simulation.attacker import Campaign, plan_chaff
from netanom.simulation.attacker_context import AttackerContext
from netanom.simulation.network import Network, believed_capacity
from netanom.traffic.trace import Week
from netanom.traffic.writing import WeeklyTraffic, write_series


class _AttackTable(Section):
    attack: AttackConfig


@checked
def make_chaff(
    scheme: Any,
    traffic: Traffic,
    target: str,
    volume: float = 0.18,
    *,
    detector: Any = "pca",
    seed: int = 0,
    **settings: Any,
) -> Floats:
    """The chaff that a scheme proposes for a target, planned week by week as in a run.

    Args:
        scheme: A built-in name, "my_file.py:MyScheme", a class or an object.
        traffic: The clean traffic that the scheme sees.
        target: A flow "A>B", or a group "all>B" or "A>all".
        volume: Mean chaff as a share of the mean load on the target's links, unless `volume_of` is among the settings.
        detector: What a scheme that knows the detector is played against, as for `make_detector`.
        seed: A scenario's seed.
        settings: The scheme's keys, as in a scenario's [attack] table.

    Returns:
        Mbit/s for each bin; or flows x bins, if the scheme gives the flows of a group different series.

    >>> from netanom import synthetic_traffic
    >>> chaff = make_chaff("random", synthetic_traffic(weeks=1), "all>LOSAng", duty=0.25)
    >>> chaff.shape, round(float((chaff > 0).mean()), 1)
    ((2016,), 0.2)
    """
    attack = validate({"attack": {"scheme": scheme, "volume": volume, **settings}}, _AttackTable).attack
    found = _target(target, traffic)
    if seed < 0:
        raise InputError(f"seed is {seed}, but it should be 0 or more.")
    if attack.volume_of == "flow" and traffic.flows is None:
        raise InputError('volume_of = "flow" needs measured flows. With link loads, use "path" or "ingress".')
    if attack.surrogate_detector:
        detector = attack.surrogate_detector.plugin
    monitor = make_monitor(detector, traffic)
    network = _network(traffic)
    campaign = Campaign(found, attack.plugin, attack.schedule, volume_of=attack.volume_of)
    direction = directions([found], traffic.routing)
    bins_per_week = monitor.clock.week
    mean_link_mbps = float(np.nanmean(traffic.loads[:bins_per_week]))
    flood = Flood("spike", DEFAULT_SIZE * mean_link_mbps)

    injections = []
    for index, start in enumerate(range(0, len(traffic), bins_per_week)):
        week = _week(traffic[start : start + bins_per_week])
        context = AttackerContext(week, network, monitor, flood)
        plan = plan_chaff([campaign], context, direction, index, seed, repeat=0)
        if plan.unmet:
            raise InputError(f"{found.name} cannot take that chaff: {plan.unmet[0]}.")
        injections.append(plan.injection)

    # Each injection has one target, whose index is 0. It has `shares` only if that target's flows get different chaff.
    if not any(injection.shares for injection in injections):
        return np.concatenate([injection.rates[0] for injection in injections])
    even_shares = np.full((len(found.flows), 1), 1 / len(found.flows))
    return np.hstack([injection.rates * injection.shares.get(0, even_shares) for injection in injections])


@checked
def add_traffic(traffic: Traffic, target: str, rates: Any, *, enforce_capacity: bool = True) -> Traffic:
    """A copy of the traffic with chaff or a flood on a target.

    Args:
        traffic: What `load_traffic` or `synthetic_traffic` returned.
        target: A flow "A>B", or a group "all>B" or "A>all".
        rates: Mbit/s: one number, or one for each bin, which a group shares evenly; or flows x bins.
            One rate may be text with its unit, such as "200 Mbit/s".
        enforce_capacity: Whether the rates are cut to the free capacity of their path.

    >>> from netanom import synthetic_traffic
    >>> clean = synthetic_traffic(weeks=1)
    >>> round(float((add_traffic(clean, "all>LOSAng", 110).flows - clean.flows).max()), 6)
    10.0
    """
    found = _target(target, traffic)
    by_flow = _rates_by_flow(rates, len(found.flows), traffic)
    shares = shares_of(by_flow)
    clean = TargetBatch.of(traffic.loads, traffic.routing, directions([found], traffic.routing))
    network = replace(_network(traffic), enforces_capacity=enforce_capacity)
    total_rates = by_flow.sum(axis=0, keepdims=True)  # One target x bins.
    injection = Injection([found], total_rates, {0: shares})
    poisoned, _ = network.inject(clean, 0, injection)

    flows = traffic.flows
    if flows is not None:
        flows = flows.copy()
        flows[:, found.flows] += (poisoned.chaff * shares).T
    return replace(traffic, loads=poisoned.loads_with(0, poisoned.chaff[0]), flows=flows)


@checked
def save_traffic(traffic: Traffic, path: str | Path, *, links: bool = False) -> None:
    """Write traffic in Mbit/s to a file that netanom reads back. Undated traffic gets dates.

    Args:
        traffic: What `load_traffic`, `synthetic_traffic` or `add_traffic` returned.
        path: Its ending chooses the format: .csv, .csv.gz, .parquet, .npz, .npy or .txt.
        links: Whether to write the link loads even if the flows are known.
    """
    _check_bins(traffic)
    start = traffic.start or START + pd.Timedelta(seconds=float(traffic.times[0]))
    times = pd.date_range(start, periods=len(traffic), freq=pd.Timedelta(seconds=traffic.bin_seconds), name="time")
    kind = "links"
    names = traffic.routing.links
    values = traffic.loads
    if traffic.flows is not None and not links:
        kind = "flows"
        names = traffic.routing.flows
        values = traffic.flows
    # All the bins are written in one piece, as if they were one week.
    series = WeeklyTraffic(kind, names, times, 1, lambda week: values)
    write_series(series, expand_home(path))


def _rates_by_flow(rates: Any, flows: int, traffic: Traffic) -> Floats:
    """Check the `rates` of `add_traffic`, and return them as flows x bins."""
    if isinstance(rates, str):
        rates = mbps_per_unit(rates, traffic.bin_seconds)
    try:
        rates = np.asarray(rates, dtype=float)
    except (TypeError, ValueError):
        raise InputError('Rates must be numbers in Mbit/s, or one rate as text, such as "200 Mbit/s".') from None
    bins = len(traffic)
    shape_fits = rates.shape in ((), (bins,), (flows, bins))
    is_valid = np.isfinite(rates) & (rates >= 0)
    if not shape_fits or not is_valid.all():
        raise InputError(f"Rates must be finite and not negative: one number, {bins} or {flows} x {bins}.")
    if rates.ndim == 2:
        return rates
    return np.broadcast_to(rates / flows, (flows, bins))


def _week(traffic: Traffic) -> Week:
    """Up to a week of traffic, as an attacker is told of it. He takes every bin as normal."""
    present = present_bins(traffic.loads)
    flow_means = None
    if traffic.flows is not None and present.any():
        flow_means = traffic.flows[present].mean(axis=0)
    return Week(traffic.loads, np.where(present, 0, np.nan), flow_means)


def _check_bins(traffic: Traffic) -> None:
    check_traffic(traffic)
    if len(traffic) == 0:
        raise InputError("The traffic has no bins. Check the range that it was cut to.")


def _target(name: str, traffic: Traffic) -> Target:
    _check_bins(traffic)
    found = find_targets(name, traffic.routing)
    if len(found) > 1:
        raise InputError(f'"{name}" is several targets. Name one, such as "{found[0].name}".')
    return found[0]


def _network(traffic: Traffic) -> Network:
    return Network(traffic.routing, believed_capacity(traffic.routing.capacity, [traffic.loads]))
