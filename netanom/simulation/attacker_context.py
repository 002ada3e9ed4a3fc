"""What an attacker is told about a week."""

from dataclasses import dataclass
from functools import cached_property, partial

import networkx as nx
import numpy as np

from netanom.attacks import base as views
from netanom.attacks.base import Outcome, View
from netanom.core.arrays import Floats
from netanom.core.errors import InputError
from netanom.detectors.base import Detector
from netanom.detectors.batch import scorer_for
from netanom.detectors.target_batch import TargetBatch
from netanom.network.routing import Routing
from netanom.simulation.evaluation import whole_stretches
from netanom.simulation.policy import Policy
from netanom.traffic.trace import Week


@dataclass(frozen=True, eq=False)
class AttackerContext:
    """One week under the nominal routing: all that an attacker could be told."""

    week: Week
    routing: Routing
    policy: Policy
    dos: Floats
    """The profile of the DoS that is to follow."""
    during_test: bool = False

    @cached_property
    def loads(self) -> Floats:
        """The bins that are present."""
        return self.week.loads if self.week.present.all() else self.week.loads[self.week.present]

    @cached_property
    def link_means(self) -> Floats:
        return self.loads.mean(axis=0)

    @cached_property
    def link_peaks(self) -> Floats:
        return self.loads.max(axis=0)

    def watched_link(self, flow: int, direction: Floats) -> int:
        """The flow's ingress link, or else the first measured link on its way."""
        origin = self.routing.flows[flow].partition(">")[0]
        ingress = self.routing.link_index.get(f"*>{origin}")
        if ingress is not None:
            return ingress
        graph = self.routing.graph
        distance = nx.single_source_dijkstra_path_length(graph, origin) if graph and origin in graph else {origin: 0}
        links = np.flatnonzero(direction).tolist()
        return min(links, key=lambda link: distance.get(self.routing.links[link].partition(">")[0], np.inf))

    def headroom(self, direction: Floats, capacity: Floats) -> Floats:
        """The most traffic that each present bin can take along a direction."""
        links = np.flatnonzero(direction)
        return np.maximum((capacity[links] - self.loads.T[links].T) / direction[links], 0).min(axis=1)

    def view(self, knows: views.Knowledge, flow: int, direction: Floats, model: Detector | None = None) -> View:
        """What a scheme may see. `model` is the one on guard, which decides what gets rejected."""
        bins = len(self.loads)
        if knows == "nothing":
            return View(bins)
        local = bins, self.loads[:, self.watched_link(flow, direction)].copy(), float(self.link_means.mean())
        if knows == "ingress":
            return views.IngressView(*local)
        flow_mean = None if self.week.flow_means is None else float(self.week.flow_means[flow])
        if knows == "flow":
            return views.FlowView(*local, flow_mean)
        capacity = np.where(np.isnan(self.routing.capacity), 2 * self.link_peaks, self.routing.capacity)
        wide = *local, flow_mean, self.loads.copy(), direction.copy(), self.headroom(direction, capacity)
        if knows == "links":
            return views.LinksView(*wide)
        if knows == "detector":
            return views.DetectorView(*wide, float(self.dos.max()), partial(self._attempt, direction, model))
        raise InputError(f'A scheme\'s `knows` is "{knows}". Choose nothing, ingress, flow, links or detector.')

    def in_place(self, chaff: Floats) -> Floats:
        """Chaff for the present bins, spread over the whole week."""
        if chaff.shape[1] == len(self.week.loads):
            return chaff
        whole = np.zeros((len(chaff), len(self.week.loads)))
        whole[:, self.week.present] = chaff
        return whole

    def _attempt(self, direction: Floats, model: Detector | None, trials: Floats) -> Outcome:
        chaff = self.in_place(np.atleast_2d(np.asarray(trials, dtype=float)))
        worlds = TargetBatch.of(self.week.loads, self.routing, np.tile(direction, (len(chaff), 1)), chaff)
        guards = [] if model is None else [model] * len(chaff)
        training = worlds
        if guards and self.policy.reject_flagged:
            scorer = scorer_for(guards, worlds)
            training = self.policy.admit(worlds, scorer.scores(chaff) > scorer.thresholds[:, None])
        models, _ = self.policy.retrain(guards, training.last(self.policy.window))
        scorer = scorer_for(models, worlds)
        peaks = scorer.peaks(self.dos, chaff if self.during_test else None)
        starts = whole_stretches(worlds.present, len(self.dos))
        return Outcome(peaks if starts.all() else peaks[:, starts], scorer.thresholds, training.kept[:, worlds.present])
