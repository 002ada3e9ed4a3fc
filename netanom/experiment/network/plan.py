"""From the words of a setting to what the timeline takes: bins, flow indices, routings and Mbit/s."""

import math
from dataclasses import dataclass
from functools import cached_property

import networkx as nx
import numpy as np

from netanom.attacks.base import Scheme
from netanom.attacks.floods import dos_profile
from netanom.attacks.schedules import Schedule
from netanom.core.arrays import Ints
from netanom.core.errors import InputError, suggest
from netanom.core.seeds import generator
from netanom.core.units import format_duration, whole_bins
from netanom.experiment.network.schema import MOST_VOLUME, Event, NetworkScenario
from netanom.experiment.network.week_cache import WeekCache
from netanom.ingest.sources.opening import open_trace
from netanom.network.names import Lookup, Names
from netanom.network.routing import Routing, route
from netanom.network.topology import load_routing
from netanom.simulation.evaluation import FloodTest
from netanom.simulation.policy import Policy
from netanom.traffic.trace import Trace

DEFAULT_SIZE = 0.8
"""The published DoS as a share of the mean link load."""


class NetworkInputs:
    """A network with its traffic, its failures and its target flows. Many settings share one."""

    def __init__(self, config: NetworkScenario) -> None:
        self.source = open_trace(config.traffic, load_routing(config.network))
        self.routing, self.seed = self.source.routing, config.seed
        if self.source.weeks is not None and self.source.weeks < 2:
            raise InputError(
                "traffic.files hold under two weeks, and a run needs one to train on and one to test on. Add a week "
                'or check traffic.bin; or set traffic.source = "synthetic" to draw weeks like these.'
            )
        self.flows = _targets(config.attack.flows, self.routing, config.seed)
        self.reroutes = self._reroutes(config.network.events)
        self._drawn = 0, WeekCache(self.source.redrawn(self.seed, 0))
        first = self.trace(0).week(0)
        if not np.nansum(first.loads) > 0:
            raise InputError("The first week of traffic.files holds no traffic. Check the files, or start later.")
        self.link_means = np.nanmean(first.loads, axis=0)

    def trace(self, repeat: int) -> Trace:
        drawn = self._drawn
        if drawn[0] != repeat and (fresh := self.source.redrawn(self.seed, repeat)) is not drawn[1].trace:
            drawn = self._drawn = repeat, WeekCache(fresh)
        return drawn[1]

    @cached_property
    def typical(self) -> int:
        """The place in `flows` of the target whose links carry the median load: the one drawn as an example."""
        columns = self.routing.matrix[:, self.flows]
        seen = np.flatnonzero(reach := columns.sum(axis=0))
        loads = (self.link_means @ columns)[seen] / reach[seen]
        return int(seen[np.argsort(loads, kind="stable")[len(seen) // 2]]) if len(seen) else 0

    def bins(self, seconds: float, key: str) -> int:
        """A duration in whole bins."""
        return whole_bins(seconds, self.source.bin_seconds, key)

    def _reroutes(self, events: tuple[Event, ...]) -> dict[int, Routing]:
        graph, outages = self.routing.graph, []
        for event in events:
            if graph is None:
                raise InputError("network.events need a topology to reroute on. Give network.topology, not routing.")
            a, b = (_node(node, graph) for node in event.down)
            if not graph.has_edge(a, b) and not graph.has_edge(b, a):
                raise InputError(f"network.events: no link joins {a} and {b}. {a} links to {', '.join(graph[a])}.")
            start = self.bins(event.at, "network.events.at")
            stop = start + self.bins(event.duration, "network.events.duration") if event.duration else math.inf
            outages.append((start, stop, {(a, b), (b, a)}))

        routings: dict[frozenset[tuple[str, str]], Routing] = {frozenset(): self.routing}
        reroutes = {}
        for moment in {moment for start, stop, _ in outages for moment in (start, stop)} - {math.inf}:
            down = frozenset(link for start, stop, links in outages if start <= moment < stop for link in links)
            if down not in routings:
                whole = route(graph, down)
                routings[down] = whole.measured([whole.link_index[link] for link in self.routing.links])
            reroutes[int(moment)] = routings[down]
        return reroutes


@dataclass(frozen=True, eq=False)
class Plan:
    """One setting, ready to run."""

    stage: NetworkInputs
    scheme: Scheme
    schedule: Schedule
    during_test: bool
    policy: Policy
    probe: FloodTest
    weeks: int
    """Training weeks, Boiling Frog's clean one included."""
    repeats: int

    @property
    def clean(self) -> bool:
        return self.schedule.volume(1) == 0

    @classmethod
    def of(cls, config: NetworkScenario, stage: NetworkInputs) -> "Plan":
        attack, retraining, anomaly = config.attack, config.retraining, config.anomaly
        reject = attack.growth is not None if retraining.reject_flagged is None else retraining.reject_flagged
        every, window = (stage.bins(getattr(retraining, key), f"retraining.{key}") for key in ("every", "window"))
        size = anomaly.size or DEFAULT_SIZE * float(stage.link_means.mean())
        duration = 1 if anomaly.shape == "spike" else stage.bins(anomaly.duration, "anomaly.duration")
        if duration > stage.source.bins_per_week:
            raise InputError("anomaly.duration is longer than the week in which the DoS is tried. Shorten it.")
        weeks = _training_weeks(config, stage.source.weeks)
        for event in config.network.events:
            if stage.bins(event.at, "network.events.at") >= (weeks + 1) * stage.source.bins_per_week:
                raise InputError(
                    f"network.events: the failure at {format_duration(event.at)} comes after the {weeks + 1} weeks of "
                    "this run. Move it, or raise attack.weeks."
                )
        policy = Policy(config.detector.plugin, every, window, reject)
        probe = FloodTest(dos_profile(anomaly.shape, size, duration), anomaly.normal_below or size / 2)
        return cls(stage, attack.plugin, attack.schedule, attack.during_test, policy, probe, weeks, config.repeats)


def _training_weeks(config: NetworkScenario, available: int | None) -> int:
    growth, wanted = config.attack.growth, config.attack.weeks
    spare = 1 if growth is None else 2
    if wanted is None:
        wanted = (1 if growth is None else 24) if available is None else max(1, available - spare)
    if available is not None and wanted + spare > available:
        clean = "a clean week first, and " if growth is not None else ""
        raise InputError(
            f"attack.weeks = {wanted} needs {wanted + spare} weeks of traffic ({clean}"
            f'a test week after the last), and there are {available}. Add weeks, or set traffic.source = "synthetic".'
        )
    if growth is not None and wanted * math.log(growth) > math.log1p(MOST_VOLUME):
        raise InputError(
            f"attack.growth = {growth:g} for {wanted} weeks passes the limit of {MOST_VOLUME} times the links' "
            "own load. Lower it or attack.weeks; 1.05 means 5% more each week."
        )
    return wanted + spare - 1


def _targets(flows: str | int | tuple[str, ...], routing: Routing, seed: int) -> Ints:
    count = len(routing.flows)
    if isinstance(flows, tuple):
        names = Names(routing)
        return np.array(list(dict.fromkeys(_flow(name, names) for name in flows)))
    if isinstance(flows, int) and flows < count:
        return np.sort(generator(seed, "flows").permutation(count)[:flows])
    return np.arange(count)


def _flow(name: str, names: Names) -> int:
    if (found := names.find(name)) is None or found not in names.routing.flow_index:
        raise InputError(f'attack.flows: the network has no flow "{name}". {suggest(name, names.routing.flows)}')
    return names.routing.flow_index[found]


def _node(name: str, graph: nx.DiGraph) -> str:
    if (found := Lookup(graph).find(name)) is None:
        raise InputError(f'network.events: the network has no node "{name}". {suggest(name, graph)}')
    return found
