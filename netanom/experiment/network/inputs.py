"""The network, the traffic and the targets of a scenario, read and checked. Many settings share them.

This is the first step of a network study and of an assessment. `NetworkInputs` holds the three things that the weekly
loop needs from the user's files: the `network`, the `clock`, and a `trace` of traffic for each repeat.
"""

import math
from typing import Any, NamedTuple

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


class LinkFailure(NamedTuple):
    """A scenario's event, with the network's own spelling of the nodes, and times in bins."""

    nodes: tuple[str, str]
    start: int
    stop: float
    """Infinite if the link stays down."""


class NetworkInputs:
    """What a scenario's [network] and [traffic] tables describe.

    Args:
        config: A scenario, or anything with its `seed`, `network` and `traffic`.
        source: Its traffic, if that is open already.

    Attributes:
        link_means: Each link's mean load in the first week, in Mbit/s.
        targets: Empty until `choose_targets` is called.
        notes: What is odd in the input.
    """

    def __init__(self, config: Any, source: Trace | None = None) -> None:
        self.source = source or open_trace(config.traffic, load_routing(config.network))
        self.routing = self.source.routing
        self.seed = config.seed
        self.notes = self.source.notes
        self.targets: list[Target] = []
        if self.source.weeks is not None and self.source.weeks < 2:
            cause = f"It has {'; '.join(self.source.findings)}. " if self.source.findings else ""
            raise InputError(
                f"The traffic covers under two weeks, and a run needs one to train on and one to test on. {cause}"
                'Add a week, or set traffic.source = "synthetic" to draw weeks like these.'
            )
        zone = config.traffic.timezone if self.source.weeks else None  # Synthetic weeks know no daylight saving.
        self.clock = Clock.starting(self.source.start, self.source.bin_seconds, zone)
        self.link_failures = [self._link_failure(event) for event in getattr(config.network, "events", ())]

        self._latest_repeat = (0, WeekCache(self.source.redrawn(self.seed, 0)))
        first_week = self.trace(0).week(0)
        if not np.nansum(first_week.loads) > 0:
            raise InputError("The first week of traffic.files holds no traffic. Check the files, or start later.")
        self.link_means = np.nanmean(first_week.loads, axis=0)
        self.mean_link_load = float(self.link_means.mean())

        enforces_capacity = config.network.capacity == "enforce"
        capacity = self._believed_capacity() if enforces_capacity else self.routing.capacity
        self.network = Network(self.routing, capacity, enforces_capacity, self._reroutes())

    def choose_targets(self, flows: str | int | tuple[str, ...]) -> None:
        """Take a scenario's `attack.flows` as the targets: single flows in the routing's order, then groups."""
        count = len(self.routing.flows)
        if isinstance(flows, tuple):
            named = dict.fromkeys(target for name in flows for target in find_targets(name, self.routing))
            # A group has no index as a flow, so it gets `count`, which sorts after all flows.
            self.targets = sorted(named, key=lambda target: self.routing.flow_index.get(target.name, count))
            return
        chosen = np.arange(count)
        if isinstance(flows, int):
            shuffled = generator(self.seed, "flows").permutation(count)
            chosen = np.sort(shuffled[:flows])
        self.targets = [flow_target(self.routing, flow) for flow in chosen.tolist()]

    def example_target(self, name: str | None) -> Target:
        """The target that `evaluation.example` names, or else the one whose links carry the median load."""
        if name is not None:
            try:
                found = find_targets(name, self.routing)
            except InputError as error:
                raise InputError(str(error).replace("attack.flows", "evaluation.example")) from None
            if len(found) > 1:
                raise InputError(f'evaluation.example: "{name}" is several targets. Name one, like "{found[0].name}".')
            return found[0]

        directions = direction_matrix(self.targets, self.routing)
        links_crossed = directions.sum(axis=0)
        measured = np.flatnonzero(links_crossed)
        if not len(measured):
            return self.targets[0]
        path_loads = self.link_means @ directions
        path_means = path_loads[measured] / links_crossed[measured]
        by_load = measured[np.argsort(path_means, kind="stable")]
        return self.targets[by_load[len(by_load) // 2]]

    def trace(self, repeat: int) -> Trace:
        """The traffic of one repeat. Synthetic traffic is drawn afresh for each; measured traffic stays the same."""
        latest, cached = self._latest_repeat  # Read in one step, because another thread may replace it.
        if repeat != latest:
            redrawn = self.source.redrawn(self.seed, repeat)
            if redrawn is not cached.trace:
                cached = WeekCache(redrawn)
                self._latest_repeat = (repeat, cached)
        return cached

    def bins(self, seconds: float, key: str) -> int:
        """The duration under a scenario's `key`, in whole bins."""
        return whole_bins(seconds, self.source.bin_seconds, key)

    def _believed_capacity(self) -> Floats:
        """The stated capacities, with NaN for each one that the clean traffic shows to be wrong."""
        stated = self.routing.capacity
        week_count = self.source.weeks or 2  # All measured weeks, or two synthetic ones.
        # Backwards, so that the first weeks are still in the cache when the run begins.
        weeks = (self.trace(0).week(index).loads for index in reversed(range(week_count)))
        capacity = believed_capacity(stated, weeks)
        wrong = np.flatnonzero(np.isnan(capacity) & ~np.isnan(stated))
        if len(wrong):
            names = listing([self.routing.links[link] for link in wrong])
            self.notes.append(
                f"The clean traffic passes the stated capacity of {names} in over {OVERLOADED:.0%} of the bins, so "
                "that capacity counts as unknown and cuts nothing."
            )
        return capacity

    def _link_failure(self, event: Event) -> LinkFailure:
        """Check a scenario's event against the topology, and turn its times into bins."""
        graph = self.routing.graph
        if graph is None:
            raise InputError("network.events need a topology to reroute on. Give network.topology, not routing.")
        nodes = []
        for name in event.down:
            node = Lookup(graph).find(name)
            if node is None:
                raise InputError(f'network.events: the network has no node "{name}". {suggest(name, graph)}')
            nodes.append(node)
        a, b = nodes
        if not graph.has_edge(a, b) and not graph.has_edge(b, a):
            raise InputError(f"network.events: no link joins {a} and {b}. {a} links to {', '.join(graph[a])}.")
        start = self.bins(event.at, "network.events.at")
        if event.duration is None:
            return LinkFailure((a, b), start, math.inf)
        return LinkFailure((a, b), start, start + self.bins(event.duration, "network.events.duration"))

    def _reroutes(self) -> dict[int, Routing]:
        """For each bin at which a link fails or comes back, the routing from then on."""
        moments = {failure.start for failure in self.link_failures} | {failure.stop for failure in self.link_failures}
        routings: dict[frozenset[tuple[str, str]], Routing] = {frozenset(): self.routing}
        reroutes = {}
        for moment in moments - {math.inf}:
            failed = [failure.nodes for failure in self.link_failures if failure.start <= moment < failure.stop]
            down = frozenset(failed + [(b, a) for a, b in failed])
            if down not in routings:
                rerouted = route(self.routing.graph, down)
                measured_links = [rerouted.link_index[link] for link in self.routing.links]
                routings[down] = rerouted.measured(measured_links)
            reroutes[int(moment)] = routings[down]
        return reroutes
