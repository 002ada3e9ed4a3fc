"""`link-jump`: a simple baseline that flags a sudden rise on any link."""

from typing import ClassVar

from pydantic.dataclasses import dataclass

from netanom.core.arrays import Floats, present_bins
from netanom.detectors.jumps.base import MAX_LOOKBACK_BINS, JumpDetector, has_recent_bin, link_jumps


@dataclass(kw_only=True)
class LinkJump(JumpDetector):
    """Flags the bins in which some link's load stands `min_size` above the median of the three bins before.

    It learns nothing but the default of `min_size`, so chaff in the training week barely touches it.

    >>> import networkx as nx
    >>> import numpy as np
    >>> from netanom.network.routing import route
    >>> loads = np.full((6, 6), 100.0)
    >>> loads[4, 2] += 70
    >>> detector = LinkJump().fit(loads, route(nx.DiGraph(["AB", "BA"])))
    >>> detector.score(loads).tolist(), detector.threshold_
    ([0.0, 0.0, 0.0, 0.0, 70.0, 0.0], 60.0)
    """

    memory: ClassVar[int] = MAX_LOOKBACK_BINS

    def score_with_spike(self, loads: Floats, spike: Floats) -> Floats:
        largest_jump = (link_jumps(loads) + spike).max(axis=1, initial=0)
        return largest_jump * has_recent_bin(present_bins(loads))
