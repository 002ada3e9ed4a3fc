"""What an attacker is told about a week."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import networkx as nx
import numpy as np

from netanom.attacks import base as views
from netanom.attacks.base import Outcome, View
from netanom.attacks.floods import Flood
from netanom.attacks.injection import Injection
from netanom.core.arrays import Floats
from netanom.core.errors import InputError
from netanom.detectors.target_batch import TargetBatch
from netanom.network.targets import Target
from netanom.simulation.evaluators.evaluation import WeekUnderTest
from netanom.simulation.evaluators.rates import flood_peaks, whole_stretches
from netanom.simulation.evaluators.unnoticed import best_creep
from netanom.simulation.monitor import Monitor
from netanom.simulation.network import Network, free_capacity
from netanom.simulation.stealth import deliver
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

    def view(self, knows: views.Knowledge, target: Target, place: int = 0, quiet: bool = False) -> View:
        """What a scheme may see. `place` is the target's among the monitor's, and `quiet` whether its chaff is."""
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
            limit = self._room(direction, known) if self.network.enforces_capacity else np.full(bins, np.inf)
            attempt = partial(self._attempt, target, direction.copy(), place, quiet)
            return views.DetectorView(*wide, self.flood.size, attempt, flows=flows, flow_directions=each, limit=limit)
        raise InputError(f'A scheme\'s `knows` is "{knows}". Choose nothing, ingress, flow, links or detector.')

    def in_place(self, chaff: Floats) -> Floats:
        """Chaff for the present bins (the last axis), spread over the whole week."""
        if chaff.shape[-1] == len(self.week.loads):
            return chaff
        whole = np.zeros((*chaff.shape[:-1], len(self.week.loads)))
        whole[..., self.week.present] = chaff
        return whole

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

    def _attempt(self, target: Target, direction: Floats, place: int, quiet: bool, trials: Floats) -> Outcome:
        """A copy of the monitor takes this week with each trial's chaff, and then the same week again as a test."""
        chaff = self.in_place(np.atleast_2d(np.asarray(trials, dtype=float)))
        count, present, network = len(chaff), self.week.present, replace(self.network, reroutes={})
        injection = Injection([target] * count, chaff)
        if chaff.ndim == 3:
            injection = Injection(injection.targets, chaff.sum(axis=1), dict(enumerate(map(shares_of, chaff))))
        monitor, quiets = self.monitor.select(np.full(count, place)), np.full(count, quiet)

        def begin_week() -> tuple[TargetBatch, TargetBatch]:
            times = monitor.clock.times(monitor.now, len(present))
            clean = TargetBatch.of(self.week.loads, network.routing, np.tile(direction, (count, 1)), times=times)
            monitor.calibrate(clean)
            return clean, network.inject(clean, monitor.now, injection)[0]

        parts = list(deliver(monitor, begin_week()[1], quiets))
        sent = np.concatenate([block.chaff for block, _ in parts], axis=1)
        rejects = monitor.policy.reject_flagged
        kept = np.hstack(
            [block.kept & ~period.flagged if period and rejects else block.kept for block, period in parts]
        )
        if monitor.now >= monitor.next_training or not monitor.models:
            monitor.retrain()
        test, poisoned = begin_week()
        if self.during_test:
            test = TargetBatch.join([block for block, _ in deliver(monitor.copy(), poisoned, quiets)])
        week, unnoticed = WeekUnderTest(monitor, test, network, self.week.deviation), None
        if self.flood.creeps:
            unnoticed = best_creep(week, self.flood).unnoticed
        profile = np.zeros(1) if self.flood.creeps else self.flood.profile
        peaks, _, thresholds = flood_peaks(week.periods, profile)
        starts = whole_stretches(present, len(profile))
        return Outcome(peaks[:, starts], thresholds, kept[:, present], sent[:, present], unnoticed)


def shares_of(chaff: Floats) -> Floats:
    """Each flow's share of a group's chaff (flows x bins); even in bins that have none."""
    total = chaff.sum(axis=0)
    return np.divide(chaff, total, out=np.full(chaff.shape, 1 / len(chaff)), where=total > 0)
