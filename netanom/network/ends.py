"""The two ends of a flow or a link, and the name "A>B" that stands for them.

A *flow* is all traffic that enters the network at node A and leaves it at node B, by whatever path. A *link* is one hop
in one direction. An *access link* joins a node to the outside: traffic enters by its *ingress* and leaves by its
*egress* link.
"""

from typing import NamedTuple

OUTSIDE = "*"
"""The far end of an access link: `*>A` is the ingress link of node A, and `A>*` is its egress link."""

ALL_NODES = "all"
"""The open end of a group of flows: `all>B` is every flow to B, and `A>all` is every flow from A."""


class Ends(NamedTuple):
    """Where a flow or a directed link starts and ends.

    >>> ends = Ends.parse("Bern>Roma")
    >>> ends.destination
    'Roma'
    >>> ends.reversed().name
    'Roma>Bern'
    >>> "Bern" in ends
    True
    >>> Ends.parse("eth0") is None
    True
    """

    source: str
    destination: str

    @classmethod
    def parse(cls, name: str) -> "Ends | None":
        """Return the ends in a name of the form "A>B", or None for any other name.

        Measured series and the rows of a ready routing matrix may be called anything, so None is a usual answer.
        """
        nodes = name.split(">")
        if len(nodes) != 2:
            return None
        return cls(*nodes)

    @property
    def name(self) -> str:
        """The name in tables and messages, such as "Bern>Roma"."""
        return f"{self.source}>{self.destination}"

    @property
    def is_access_link(self) -> bool:
        """Whether this is the ingress or the egress link of a node."""
        return OUTSIDE in self

    @property
    def is_loop(self) -> bool:
        """Whether this is the flow from a node to itself."""
        return self.source == self.destination

    def reversed(self) -> "Ends":
        """Return the opposite direction."""
        return Ends(self.destination, self.source)
