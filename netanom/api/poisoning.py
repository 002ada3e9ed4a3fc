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
from netanom.core.arrays import Floats, present_bins
from netanom.core.errors import InputError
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
from netanom.traffic.writing import Series, write_series


class _Tables(Section):
    attack: AttackConfig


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
        volume: Mean chaff as a fraction of the mean load on the target's links.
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
    attack = validate({"attack": {"scheme": scheme, "volume": volume, **settings}}, _Tables).attack
    found, network, monitor = _target(target, traffic), _network(traffic), make_monitor(detector, traffic)
    campaign, length = Campaign(found, attack.plugin, attack.schedule), monitor.clock.week
    weeks, uneven = [], False
    for index, start in enumerate(range(0, len(traffic), length)):
        own = traffic[start : start + length]
        present = present_bins(own.loads)
        means = None if own.flows is None or not present.any() else own.flows[present].mean(axis=0)
        flood = Flood("spike", DEFAULT_SIZE * float(np.nanmean(traffic.loads[:length])))
        context = AttackerContext(Week(own.loads, np.where(present, 0, np.nan), means), network, monitor, flood)
        plan = plan_chaff([campaign], context, directions([found], traffic.routing), index, seed, 0)
        if plan.unmet:
            raise InputError(f"{found.name} cannot take that chaff: {plan.unmet[0]}.")
        uneven |= bool(plan.injection.shares)
        weeks.append(
            plan.injection.rates * plan.injection.shares.get(0, np.ones((len(found.flows), 1)) / len(found.flows))
        )
    chaff = np.concatenate(weeks, axis=1)
    return chaff if uneven else chaff.sum(axis=0)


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
    found, routing = _target(target, traffic), traffic.routing
    rates = mbps_per_unit(rates, traffic.bin_seconds) if isinstance(rates, str) else rates
    try:
        rates = np.asarray(rates, dtype=float)
    except (TypeError, ValueError):
        raise InputError('Rates must be numbers in Mbit/s, or one rate as text, such as "200 Mbit/s".') from None
    shape = len(found.flows), len(traffic)
    if rates.shape not in ((), shape[1:], shape) or not (np.isfinite(rates) & (rates >= 0)).all():
        raise InputError(f"Rates must be finite and not negative: one number, {shape[1]} or {shape[0]} x {shape[1]}.")
    each = np.broadcast_to(rates if rates.ndim == 2 else rates / shape[0], shape)
    shares, clean = shares_of(each), TargetBatch.of(traffic.loads, routing, directions([found], routing))
    network = replace(_network(traffic), enforces_capacity=enforce_capacity)
    block, _ = network.inject(clean, 0, Injection([found], each.sum(axis=0)[None], {0: shares}))
    flows = None if traffic.flows is None else traffic.flows.copy()
    if flows is not None:
        flows[:, found.flows] += (block.chaff * shares).T
    return replace(traffic, loads=block.loads_with(0, block.chaff[0]), flows=flows)


def save_traffic(traffic: Traffic, path: str | Path, *, links: bool = False) -> None:
    """Write traffic in Mbit/s to a file that netanom reads back: .csv, .csv.gz, .parquet, .npz, .npy or .txt.

    It holds the flows, or the link loads if `links` is true or the flows are unknown. Undated traffic gets dates.
    """
    check_traffic(traffic)
    routing, step = traffic.routing, pd.Timedelta(seconds=traffic.bin_seconds)
    start = traffic.start or START + pd.Timedelta(seconds=float(traffic.times[0]))
    times = pd.date_range(start, periods=len(traffic), freq=step, name="time")
    if links or traffic.flows is None:
        series = Series("links", routing.links, times, 1, [traffic.loads].__getitem__)
    else:
        series = Series("flows", routing.flows, times, 1, [traffic.flows].__getitem__)
    write_series(series, Path(path).expanduser())


def _target(name: str, traffic: Traffic) -> Target:
    check_traffic(traffic)
    if not isinstance(name, str):
        raise InputError(f'target must be a name, such as "{traffic.routing.flows[0]}", not {type(name).__name__}.')
    if len(found := find_targets(name, traffic.routing)) > 1:
        raise InputError(f'"{name}" is several targets. Name one, such as "{found[0].name}".')
    return found[0]


def _network(traffic: Traffic) -> Network:
    return Network(traffic.routing, believed_capacity(traffic.routing.capacity, [traffic.loads]))
