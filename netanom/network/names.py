"""Finding a node, flow or link by a name as people type it."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING

from netanom.core.errors import suggest

if TYPE_CHECKING:
    from netanom.network.routing import Routing

_ARROW = re.compile(r"\s*(?:[-=]*>|\u2192)\s*")
_BACK = re.compile(r"<[-=]*|\u2190|[ _]from[ _]", re.I)
_BOTH_WAYS = re.compile(r"<[-=]*>|\u2194")
_BETWEEN = re.compile(r"[ _]to[ _]|\s*(?:--|__|[-_,;:|/.~\u2013 ])\s*", re.I)


def folded(name: str) -> str:
    """A name without case, accents or punctuation, except between digits.

    >>> folded("ATLA-M5"), folded("Zürich"), folded("10.0.1"), folded("007")
    ('atlam5', 'zurich', '10.0.1', '7')
    """
    if number := re.fullmatch(r"\s*0*(\d+?)(\.0*)?\s*", name):
        return number[1]
    letters = "".join(c for c in unicodedata.normalize("NFKD", name.casefold()) if not unicodedata.combining(c))
    return ".".join(re.sub(r"[\W_]", "", part) for part in re.split(r"(?<=\d)[\W_]+(?=\d)", letters))


class Lookup:
    """Finds a name as it is, else in any case, else folded, wherever that leaves one answer."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = dict.fromkeys(names)
        self._found: dict[str, str | None] = {}

    @cached_property
    def _levels(self) -> list[dict[str, str | None]]:
        levels: list[dict[str, str | None]] = [{}, {}]
        for name in self.names:
            for level, key in zip(levels, (name.casefold(), folded(name)), strict=True):
                level[key] = None if key in level else name
        return levels

    def find(self, name: str) -> str | None:
        if name in self.names:
            return name
        if name not in self._found:
            key = folded(name)
            loose = self._levels[1].get(key) if key else None
            self._found[name] = self._levels[0].get(name.strip().casefold()) or loose
        return self._found[name]


class Names:
    """Our name for a user's spelling of a flow or a link, such as `atlam5_chinng` or `ATLA-M5 -> CHINng`."""

    def __init__(self, routing: "Routing") -> None:
        self.routing = routing

    @cached_property
    def nodes(self) -> Lookup:
        if self.routing.graph is not None:
            return Lookup([*map(str, self.routing.graph), "*"])
        names = (*self.routing.flows, *self.routing.links)
        return Lookup(node for name in names if ">" in name for node in name.split(">"))

    @cached_property
    def _unpaired(self) -> Lookup:
        """A ready routing matrix may call its flows and links anything."""
        names = () if self.routing.graph else (*self.routing.flows, *self.routing.links)
        return Lookup(name for name in names if ">" not in name)

    def find(self, name: str) -> str | None:
        if self._exists(name):
            return name
        if _BOTH_WAYS.search(name):
            return self._unpaired.find(name)
        back = list(_BACK.finditer(name))
        cuts = back or list(_ARROW.finditer(name)) or _BETWEEN.finditer(name)
        ends = [(name[: cut.start()], name[cut.end() :])[:: -1 if back else 1] for cut in cuts]
        pairs = {f"{self._node(source)}>{self._node(target)}" for source, target in ends}
        found = [pair for pair in pairs if self._exists(pair)]
        return found[0] if len(found) == 1 else self._unpaired.find(name)

    def _node(self, name: str) -> str:
        return self.nodes.find(name.strip("()[]'\" ")) or self.nodes.find(name) or ">"

    def _exists(self, name: str) -> bool:
        return name in self.routing.flow_index or name in self.routing.link_index

    def unknown(self, name: str) -> str:
        """Why a name matches nothing, and the nearest that would."""
        if _BOTH_WAYS.search(name):
            return "a link has one direction. Give a column for each, named like A>B and B>A."
        if len(ends := _ARROW.split(name)) == 2 and self.nodes.names:
            for end in ends:
                if self._node(end) == ">":
                    return f'the network has no node "{end}". {suggest(end, filter("*".__ne__, self.nodes.names))}'
        known = [*self.routing.links, *self.routing.flows[:20_000]]
        return f"it is no flow or link of the network. {suggest(name, known)}"
