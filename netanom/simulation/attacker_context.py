"""What an attacker is told about a week. Each scheme gets only the view that it declares.

`attacker.py` asks `AttackerContext.view` for the views that `attacks/base.py` defines. The *nominal* routing is the one
with no link down, so the attacker plans without knowing of failures. A scheme that knows the detector can also make
*trials*, which are weeks of chaff tried on a copy of the monitor (see `chaff_trials.py`).
"""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, get_args

import networkx as nx
import numpy as np

from netanom.attacks.base import DetectorView, FlowView, IngressView, Knowledge, LinksView, View
from netanom.attacks.floods import Flood
from netanom.core.arrays import Floats
from netanom.core.errors import InputError
from netanom.detectors.target_batch import TargetBatch
from netanom.network.targets import Target
from netanom.simulation.chaff_trials import ChaffTrials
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
    """The defender that he believes in, as it stands when the week begins."""
    flood: Flood
    """The DoS that is to follow."""
    during_test: bool = False
    """Whether his chaff goes on during the DoS."""
    weeks_left: int = 1
    """The number of poisoned weeks from this one on."""
    _trials: dict[Hashable, ChaffTrials] = field(default_factory=dict, init=False, repr=False)
    _ingress_links: dict[Target, tuple[int, ...]] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def loads(self) -> Floats:
        """Bins x links, without the missing bins."""
        if self.week.present.all():
            return self.week.loads
        return self.week.loads[self.week.present]

    @cached_property
    def link_means(self) -> Floats:
        return self.loads.mean(axis=0)

    def flow_mean(self, target: Target) -> float | None:
        """The mean of the target's own traffic in Mbit/s, or None if only link loads were measured."""
        if self.week.flow_means is None:
            return None
        return float(self.week.flow_means[list(target.flows)].sum())

    def ingress_links(self, target: Target) -> tuple[int, ...]:
        """The distinct links on which the target's flows are first measured."""
        if target not in self._ingress_links:
            distinct = dict.fromkeys(self._first_link(flow) for flow in target.flows)
            self._ingress_links[target] = tuple(link for link in distinct if link is not None)
        return self._ingress_links[target]

    def view(
        self, knows: Knowledge, target: Target, campaign: int = 0, quiet: bool = False, flood: Flood | None = None
    ) -> View:
        """Make what a scheme may see. Each level of knowledge adds to the one before.

        Args:
            knows: The level that the scheme declares.
            target: The flows that it attacks.
            campaign: The number of its campaign, which is the target's index among the monitor's.
            quiet: Whether its chaff will be cut to what the detector leaves unflagged.
            flood: The DoS that it prepares, if not the context's.
        """
        if knows not in get_args(Knowledge):
            raise InputError(f'A scheme\'s `knows` is "{knows}". Choose nothing, ingress, flow, links or detector.')
        known: dict[str, Any] = {"bins": len(self.loads), "flows": len(target.flows)}
        if knows == "nothing":
            return View(**known)

        known["ingress"] = self.loads[:, self.ingress_links(target)].sum(axis=1)
        known["mean_link_load"] = float(self.link_means.mean())
        if knows == "ingress":
            return IngressView(**known)

        known["flow_mean"] = self.flow_mean(target)
        if knows == "flow":
            return FlowView(**known)

        capacity = self.network.capacity
        # A link of unknown capacity is taken to hold twice its clean peak.
        assumed_capacity = np.where(np.isnan(capacity), 2 * self.loads.max(axis=0), capacity)
        flow_directions = self.network.routing.directions(target.flows)
        direction = flow_directions.mean(axis=0)
        known["loads"] = self.loads.copy()
        known["direction"] = direction
        known["flow_directions"] = flow_directions
        known["headroom"] = self._room(direction, assumed_capacity)
        if knows == "links":
            return LinksView(**known)

        flood = flood or self.flood
        trials = self._trials_on(target, campaign, quiet)
        weeks = max(1, min(self.weeks_left, trials.window_weeks))
        limit = np.full(len(self.loads), np.inf)
        if self.network.enforces_capacity:
            limit = self._room(direction, capacity)
        times = self.monitor.clock.times(self.monitor.now, len(self.week.loads))
        return DetectorView(
            **known,
            dos_size=flood.size,
            attempt=partial(trials.outcome, flood),
            creeps=flood.creeps,
            limit=limit,
            unflagged=trials.unflagged(),
            times=times[self.week.present],
            reads_earlier_bins=reads_earlier_bins(self.monitor.policy.detector),
            weeks=weeks,
            poisoned_share=trials.poisoned_share(weeks),
        )

    def forget_trials(self) -> None:
        """Free the memory of the trials that searches have made."""
        self._trials.clear()

    def _first_link(self, flow: int) -> int | None:
        """The flow's ingress link, or else the measured link of its path that is nearest to its origin."""
        routing = self.network.routing
        ends = routing.flow_ends[flow]
        distances: dict[str, float] = {}
        if ends:
            if ends.source in routing.ingress_index:
                return routing.ingress_index[ends.source]
            distances = {ends.source: 0}
            if routing.graph and ends.source in routing.graph:
                distances = nx.single_source_dijkstra_path_length(routing.graph, ends.source)

        def distance(link: int) -> float:
            link_ends = routing.link_ends[link]
            return distances.get(link_ends.source, np.inf) if link_ends else np.inf

        direction = routing.directions([flow])[0]
        path = np.flatnonzero(direction).tolist()
        return min(path, key=distance, default=None)

    def _room(self, direction: Floats, capacity: Floats) -> Floats:
        """For each bin, the highest rate along a direction that these capacities have room for."""
        block = TargetBatch.of(self.loads, self.network.routing, direction[None])
        capacity_on_path = np.where(direction > 0, capacity, np.nan)
        room = free_capacity(block, capacity_on_path, highest=np.array([np.inf]))
        if not len(room.targets):  # No link on the path has a known capacity.
            return np.full(block.bins, np.inf)
        return room.mbps[0]

    def _trials_on(self, target: Target, campaign: int, quiet: bool) -> ChaffTrials:
        """Campaigns on one target that have sent no chaff yet meet the same monitor, and so share their trials."""
        monitor = self.monitor.select(np.array([campaign]))
        has_sent_chaff = any(block.poisoned[0] for block in monitor.history)
        owner = campaign if has_sent_chaff else None
        model_ids = tuple(id(model) for model in monitor.models)
        key = (target, quiet, owner, model_ids)
        if key not in self._trials:
            self.forget_trials()
            network = replace(self.network, reroutes={})
            self._trials[key] = ChaffTrials(self.week, network, monitor, target, quiet, self.during_test)
        return self._trials[key]
