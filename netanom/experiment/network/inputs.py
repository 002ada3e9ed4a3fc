"""The network, the traffic and the targets of a scenario, read and checked. Many settings share them."""

import math
from functools import cached_property
from typing import Any

import networkx as nx
import numpy as np

from netanom.core.arrays import Floats
from netanom.core.errors import InputError, listing, suggest
from netanom.core.seeds import generator
from netanom.core.units import whole_bins
from netanom.experiment.network.schema import Event
from netanom.experiment.network.week_cache import WeekCache
from netanom.ingest.sources.opening import open_trace
from netanom.network.names import Lookup
from netanom.network.routing import Routing, route
from netanom.network.targets import Target, direction_matrix, find_targets, flow_target
from netanom.network.topology import load_routing
from netanom.simulation.network import OVERLOADED, Network, believed_capacity
from netanom.simulation.policy import Clock
from netanom.traffic.trace import Trace


class NetworkInputs:
    def __init__(self, config: Any, source: Trace | None = None) -> None:
        """`config` has the `seed`, `network` and `traffic` of a scenario. `source` is its traffic, if that is open."""
        self.source = source or open_trace(config.traffic, load_routing(config.network))
        self.routing, self.seed = self.source.routing, config.seed
        zone = config.traffic.timezone if self.source.weeks is not None else None  # Drawn weeks keep one clock.
        self.clock = Clock.starting(self.source.start, self.source.bin_seconds, zone)
        self.notes = self.source.notes
        if self.source.weeks is not None and self.source.weeks < 2:
            raise InputError(
                "traffic.files hold under two weeks, and a run needs one to train on and one to test on. Add a week "
                'or check traffic.bin; or set traffic.source = "synthetic" to draw weeks like these.'
            )
        reroutes = self._reroutes(getattr(config.network, "events", ()))
        self._drawn = 0, WeekCache(self.source.redrawn(self.seed, 0))
        first = self.trace(0).week(0)
        if not np.nansum(first.loads) > 0:
            raise InputError("The first week of traffic.files holds no traffic. Check the files, or start later.")
        self.link_means = np.nanmean(first.loads, axis=0)
        self.mean_link_load = float(self.link_means.mean())
        enforce = config.network.capacity == "enforce"
        self.network = Network(self.routing, self._capacity() if enforce else self.routing.capacity, enforce, reroutes)
        self.targets: list[Target] = []

    def choose_targets(self, flows: str | int | tuple[str, ...]) -> "NetworkInputs":
        """Take a scenario's `attack.flows` as the targets: single flows in their order, then groups as named."""
        count = len(self.routing.flows)
        if isinstance(flows, tuple):
            named = dict.fromkeys(target for name in flows for target in find_targets(name, self.routing))
            self.targets = sorted(named, key=lambda t: t.flows[0] if t.name in self.routing.flow_index else count)
        else:
            sample = generator(self.seed, "flows").permutation(count)[:flows] if isinstance(flows, int) else None
            chosen = range(count) if sample is None else sorted(sample.tolist())
            self.targets = [flow_target(self.routing, flow) for flow in chosen]
        return self

    def trace(self, repeat: int) -> Trace:
        drawn = self._drawn
        if drawn[0] != repeat and (fresh := self.source.redrawn(self.seed, repeat)) is not drawn[1].trace:
            drawn = self._drawn = repeat, WeekCache(fresh)
        return drawn[1]

    @cached_property
    def typical(self) -> int:
        """The place in `targets` of the one whose links carry the median load, which is drawn as an example."""
        columns = direction_matrix(self.targets, self.routing)
        seen = np.flatnonzero(reach := columns.sum(axis=0))
        loads = (self.link_means @ columns)[seen] / reach[seen]
        return int(seen[np.argsort(loads, kind="stable")[len(seen) // 2]]) if len(seen) else 0

    def bins(self, seconds: float, key: str) -> int:
        """A duration in whole bins."""
        return whole_bins(seconds, self.source.bin_seconds, key)

    def _capacity(self) -> Floats:
        """The stated capacities, less those that the traffic belies: all that is measured, or two synthetic weeks."""
        stated = self.routing.capacity
        weeks = (self.trace(0).week(index).loads for index in reversed(range(self.source.weeks or 2)))
        capacity = believed_capacity(stated, weeks)
        if (belied := np.isnan(capacity) & ~np.isnan(stated)).any():
            names = listing([self.routing.links[link] for link in np.flatnonzero(belied)])
            self.notes.append(
                f"The clean traffic passes the stated capacity of {names} in over {OVERLOADED:.0%} of the bins, so "
                "that capacity counts as unknown and cuts nothing."
            )
        return capacity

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


def _node(name: str, graph: nx.DiGraph) -> str:
    if (found := Lookup(graph).find(name)) is None:
        raise InputError(f'network.events: the network has no node "{name}". {suggest(name, graph)}')
    return found
