"""What `flow-guard` reads from the link loads: every flow, and the groups of flows to and from each node."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy import sparse

from netanom.core.arrays import Floats, Ints
from netanom.core.errors import InputError
from netanom.network.routing import Routing
from netanom.network.targets import direction_matrix, flow_groups

MAX_FLOWS = 600_000
"""Every flow is read in every bin. The largest network of the Topology Zoo, with 754 nodes, has 568,516."""


@dataclass(frozen=True, eq=False)
class Targets:
    """The routing's flows in their order, then each victim `all>B`, then each source `A>all`."""

    routing: Routing
    names: tuple[str, ...]
    matrix: sparse.csc_array
    """Links x targets: the load that 1 Mbit/s puts on each link. A group's flows have equal shares."""

    @cached_property
    def index(self) -> dict[str, int]:
        return {name: column for column, name in enumerate(self.names)}

    @cached_property
    def columns(self) -> tuple[Ints, Ints, Floats]:
        """The matrix as the kernels take it."""
        return self.matrix.indptr, self.matrix.indices, self.matrix.data.astype(float, copy=False)

    @cached_property
    def seen(self) -> Floats:
        """The share of each target that crosses a measured link, at most 1."""
        return np.minimum(self.matrix.sum(axis=0), 1)

    @cached_property
    def separate(self) -> bool:
        """Whether no two targets share a link, as with named series that have no topology."""
        return bool(np.bincount(self.matrix.indices).max(initial=0) <= 1)

    def __deepcopy__(self, memo: dict[int, object]) -> "Targets":
        return self


@lru_cache(maxsize=2)
def targets_of(routing: Routing) -> Targets:
    """Flows that are not named `A>B` belong to no group, and a group needs two flows.

    >>> import networkx as nx
    >>> from netanom.network.routing import route
    >>> targets_of(route(nx.path_graph("ABC").to_directed())).names[8:]
    ('C>C', 'all>B', 'all>C', 'all>A', 'A>all', 'B>all', 'C>all')
    """
    if len(routing.flows) > MAX_FLOWS:
        raise InputError(
            f"flow-guard reads every flow in every bin, and this network has {len(routing.flows):,} flows, over its "
            f"limit of {MAX_FLOWS:,}. Merge the routers of each site into one node, or use the detector "
            "daily-profile, which reads links alone."
        )
    groups = [group for onto in (True, False) for group in flow_groups(routing, onto).values() if len(group.flows) > 1]
    matrix = sparse.hstack([routing.matrix, direction_matrix(groups, routing)], "csc") if groups else routing.matrix
    return Targets(routing, (*routing.flows, *(group.name for group in groups)), sparse.csc_array(matrix))
