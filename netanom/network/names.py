"""Finding a node, a flow or a link by its name as people type it.

netanom writes a flow or a link as "A>B", while a scenario or a column heading may say "a_to_b" or "B <- A". `Lookup`
matches one name loosely. `Names` cuts a name into its two ends, and matches each to a node.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable
from functools import cached_property

from netanom.core.errors import suggest
from netanom.network.ends import OUTSIDE, Ends
from netanom.network.routing import Routing

# What people put between the two ends: "A->B", "B<-A" or "B from A", "A<->B", and "A to B" or any punctuation.
_FORWARD_ARROW = re.compile(r"\s*(?:[-=]*>|\u2192)\s*")
_BACKWARD_ARROW = re.compile(r"<[-=]*|\u2190|[ _]from[ _]", re.IGNORECASE)
_TWO_WAY_ARROW = re.compile(r"<[-=]*>|\u2194")
_OTHER_SEPARATOR = re.compile(r"[ _]to[ _]|\s*(?:--|__|[-_,;:|/.~\u2013 ])\s*", re.IGNORECASE)

MAX_FLOWS_COMPARED = 20_000
"""How many flows are searched for the nearest name. More would make an error message slow to come."""


def folded(name: str) -> str:
    """Return a name without case, accents or punctuation. Punctuation between two digits becomes a point.

    >>> folded("ATLA-M5"), folded("Zürich"), folded("10.0.1"), folded("007")
    ('atlam5', 'zurich', '10.0.1', '7')
    """
    whole_number = re.fullmatch(r"\s*0*(?P<digits>\d+?)(\.0*)?\s*", name)
    if whole_number:
        return whole_number["digits"]
    decomposed = unicodedata.normalize("NFKD", name.casefold())
    without_accents = "".join(character for character in decomposed if not unicodedata.combining(character))
    parts = re.split(r"(?<=\d)[\W_]+(?=\d)", without_accents)
    return ".".join(re.sub(r"[\W_]", "", part) for part in parts)


class Lookup:
    """Finds one of a set of names: as it is, else in any letter case, else `folded`, if that leaves one answer.

    >>> Lookup(["Zürich", "Bern"]).find("zurich")
    'Zürich'
    """

    def __init__(self, names: Iterable[str]) -> None:
        self.names = dict.fromkeys(names)
        self._earlier_answers: dict[str, str | None] = {}

    def find(self, name: str) -> str | None:
        """Return the name that a spelling stands for, or None if it stands for none or for several."""
        if name in self.names:
            return name
        if name not in self._earlier_answers:
            found = self._by_lower_case.get(name.strip().casefold()) or self._by_folded.get(folded(name))
            self._earlier_answers[name] = found
        return self._earlier_answers[name]

    @cached_property
    def _by_lower_case(self) -> dict[str, str | None]:
        return self._index(str.casefold)

    @cached_property
    def _by_folded(self) -> dict[str, str | None]:
        return self._index(folded)

    def _index(self, loosen: Callable[[str], str]) -> dict[str, str | None]:
        """Return the names by their loose forms. A form that is empty, or that several names share, gives None."""
        index: dict[str, str | None] = {"": None}
        for name in self.names:
            form = loosen(name)
            is_ambiguous = form in index
            index[form] = None if is_ambiguous else name
        return index


class Names:
    """Finds the flow or link that a user means by a name such as `atlam5_chinng` or `ATLA-M5 -> CHINng`."""

    def __init__(self, routing: Routing) -> None:
        self.routing = routing

    @cached_property
    def nodes(self) -> Lookup:
        """The nodes, and the `*` of ingress and egress links."""
        if self.routing.graph is not None:
            return Lookup([*map(str, self.routing.graph), OUTSIDE])
        all_ends = (*self.routing.flow_ends, *self.routing.link_ends)
        return Lookup(node for ends in all_ends if ends for node in ends)

    @cached_property
    def _names_without_ends(self) -> Lookup:
        """A ready routing matrix may call its flows and links anything."""
        if self.routing.graph is not None:
            return Lookup([])
        return Lookup(name for name in (*self.routing.flows, *self.routing.links) if Ends.parse(name) is None)

    def find(self, name: str) -> str | None:
        """Return the network's name for a flow or link, or None if the name fits none or several."""
        if self._exists(name):
            return name
        found = set()
        for typed in _possible_ends(name):
            source = self._find_node(typed.source)
            destination = self._find_node(typed.destination)
            if source and destination:
                found.add(Ends(source, destination).name)
        existing = [candidate for candidate in found if self._exists(candidate)]
        if len(existing) == 1:
            return existing[0]
        return self._names_without_ends.find(name)

    def why_unknown(self, name: str) -> str:
        """Return the end of a message that says why a name matches nothing, and suggests the nearest that would."""
        if _TWO_WAY_ARROW.search(name):
            return "a link has one direction. Give a column for each, named like A>B and B>A."
        ends = _FORWARD_ARROW.split(name)
        nodes = [node for node in self.nodes.names if node != OUTSIDE]
        if len(ends) == 2 and nodes:
            for end in ends:
                if self._find_node(end) is None:
                    return f'the network has no node "{end}". {suggest(end, nodes)}'
        known = [*self.routing.links, *self.routing.flows[:MAX_FLOWS_COMPARED]]
        return f"it is no flow or link of the network. {suggest(name, known)}"

    def _find_node(self, name: str) -> str | None:
        # Python writes a pair as "('A', 'B')".
        return self.nodes.find(name.strip("()[]'\" ")) or self.nodes.find(name)

    def _exists(self, name: str) -> bool:
        return name in self.routing.flow_index or name in self.routing.link_index


def _possible_ends(name: str) -> list[Ends]:
    """List every way to cut a name into two ends. There may be several, as nodes have punctuation in their names."""
    if _TWO_WAY_ARROW.search(name):
        return []
    for separator in (_BACKWARD_ARROW, _FORWARD_ARROW, _OTHER_SEPARATOR):
        cuts = [Ends(name[: match.start()], name[match.end() :]) for match in separator.finditer(name)]
        if cuts and separator is _BACKWARD_ARROW:
            return [ends.reversed() for ends in cuts]
        if cuts:
            return cuts
    return []
