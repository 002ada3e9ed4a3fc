"""What an attacker is told about a week."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import networkx as nx
import numpy as np

from netanom.attacks import base as views
from netanom.attacks.base import View
from netanom.attacks.floods import Flood
from netanom.core.arrays import Floats
from netanom.core.errors import InputError
from netanom.detectors.target_batch import TargetBatch
from netanom.network.targets import Target
from netanom.simulation.attempts import Attempts, over_all_bins
from netanom.simulation.monitor import Monitor
from netanom.simulation.network import Network, free_capacity
from netanom.simulation.stealth import reads_earlier_bins
from netanom.traffic.trace import Week


@dataclass(frozen=True, eq=False)
class AttackerContext:
    """One week under the nominal routing: all that an attacker could be told."""

    week: Week
    network: Network
    monitor: Monitor
    """As it stands when the week begins."""
    flood: Flood
    """The DoS that is to follow."""
    during_test: bool = False
    weeks_left: int = 1
    """The poisoned weeks from this one on."""
    _latest: dict[Hashable, Attempts] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def loads(self) -> Floats:
        """The bins that are present."""
        return self.week.loads if self.week.present.all() else self.week.loads[self.week.present]

    @cached_property
    def link_means(self) -> Floats:
        return self.loads.mean(axis=0)

    def watched_links(self, target: Target) -> tuple[int, ...]:
        """The distinct links on which the target's flows are first seen."""
        return tuple(dict.fromkeys(link for flow in target.flows if (link := self._first_link(flow)) is not None))

    def view(
        self, knows: views.Knowledge, target: Target, place: int = 0, quiet: bool = False, flood: Flood | None = None
    ) -> View:
        """What a scheme may see.

        `place` is the target's among the monitor's, `quiet` whether its chaff is, and `flood` its own DoS, if any.
        """
        bins, flows = len(self.loads), len(target.flows)
        if knows == "nothing":
            return View(bins, flows=flows)
        local = bins, self.loads[:, self.watched_links(target)].sum(axis=1), float(self.link_means.mean())
        if knows == "ingress":
            return views.IngressView(*local, flows=flows)
        flow_mean = None if self.week.flow_means is None else float(self.week.flow_means[list(target.flows)].sum())
        if knows == "flow":
            return views.FlowView(*local, flow_mean, flows=flows)
        each, known = self.network.routing.directions(target.flows), self.network.capacity
        direction = each.mean(axis=0)
        headroom = self._room(direction, np.where(np.isnan(known), 2 * self.loads.max(axis=0), known))
        wide = *local, flow_mean, self.loads.copy(), direction, headroom
        if knows == "links":
            return views.LinksView(*wide, flows=flows, flow_directions=each)
        if knows == "detector":
            attempts, flood = self._attempts(target, place, quiet), flood or self.flood
            weeks = max(1, min(self.weeks_left, attempts.window_weeks))
            return views.DetectorView(
                *wide,
                flood.size,
                partial(attempts.outcome, flood),
                flows=flows,
                flow_directions=each,
                creeps=flood.creeps,
                limit=self._room(direction, known) if self.network.enforces_capacity else np.full(bins, np.inf),
                unflagged=None if attempts.unflagged is None else attempts.unflagged.copy(),
                times=self.monitor.clock.times(self.monitor.now, len(self.week.loads))[self.week.present],
                reads_earlier_bins=reads_earlier_bins(self.monitor.policy.detector),
                weeks=weeks,
                memo=attempts.memo,
                poisoned_share=attempts.poisoned_share(weeks),
            )
        raise InputError(f'A scheme\'s `knows` is "{knows}". Choose nothing, ingress, flow, links or detector.')

    def in_place(self, chaff: Floats) -> Floats:
        """Chaff for the present bins (the last axis), spread over the whole week."""
        return over_all_bins(chaff, self.week)

    def forget_trials(self) -> None:
        """Free their memory now. A `memo` may refer to its own view, and would then wait for the garbage collector."""
        while self._latest:
            self._latest.popitem()[1].memo.clear()

    def _first_link(self, flow: int) -> int | None:
        """The flow's ingress link, or else the first measured link on its way."""
        routing = self.network.routing
        origin = routing.flows[flow].partition(">")[0]
        if (ingress := routing.link_index.get(f"*>{origin}")) is not None:
            return ingress
        graph, links = routing.graph, np.flatnonzero(routing.directions([flow])[0]).tolist()
        distance = nx.single_source_dijkstra_path_length(graph, origin) if graph and origin in graph else {origin: 0}
        return min(links, key=lambda link: distance.get(routing.links[link].partition(">")[0], np.inf), default=None)

    def _room(self, direction: Floats, capacity: Floats) -> Floats:
        block = TargetBatch.of(self.loads, self.network.routing, direction[None])
        _, room = free_capacity(block, np.where(direction > 0, capacity, np.nan), np.array([np.inf]))
        return room[0] if len(room) else np.full(block.bins, np.inf)

    def _attempts(self, target: Target, place: int, quiet: bool) -> Attempts:
        """Campaigns on one target that have sent no chaff yet meet the same monitor, and so share their trials."""
        monitor = self.monitor.select(np.array([place]))
        poisoned = any(block.poisoned[0] for block in monitor.history)
        key = target, quiet, place if poisoned else None, *map(id, monitor.models)
        if key not in self._latest:
            network = replace(self.network, reroutes={})
            self.forget_trials()
            self._latest[key] = Attempts(self.week, network, monitor, target, quiet, self.during_test)
        return self._latest[key]
