"""A first draft of a column map (see `column_map`), as `netanom inspect --draft-columns` writes it.

`interfaces` guesses each column's link from its name. Each guess is then checked against the mean loads, since what
enters a node must leave it.
"""

import math
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from netanom.core.errors import InputError
from netanom.ingest.binning import to_bins
from netanom.ingest.columns.column_map import ARROW, DROP, UNDECIDED
from netanom.ingest.columns.interfaces import Guess, guess_link, nodes_in, words_of
from netanom.ingest.options import TrafficOptions
from netanom.ingest.samples import Samples
from netanom.ingest.sampling import read_samples
from netanom.network.ends import OUTSIDE
from netanom.network.names import Names, folded
from netanom.network.routing import Routing

_TOLERANCE = 0.05
"""The share by which two mean loads that should be equal may differ: routers drop, add and count a little."""
_RISES_PER_FALL = 9
"""Values that rise over this many times as often as they fall are taken for counters."""
_SHARED_IMBALANCE = 0.25
"""A wrong link upsets both its ends, so it is cleared if its other end has at most this share of the imbalance."""
_TINY_LOAD = 1e-12
"""Stands in for a load of 0 as a divisor."""


def draft_map(options: TrafficOptions, routing: Routing | None) -> pd.DataFrame:
    """A row for each column of the source: `column`, our `name` for it or "?", and a `note` on why."""
    options = options.model_copy(update={"columns": None})
    samples = read_samples(options)
    if not samples.blocks:
        raise InputError(f"{samples.source} holds no traffic. Check that it is the right file.")
    columns = [series.name for series in samples.series]
    guesses = dict.fromkeys(columns, Guess(UNDECIDED))
    if routing is not None:
        known = Names(routing)
        guesses = _guess_nodes(columns, known) or _guess_links(samples, options, known)
    rows = [(column, guess.name, guess.note) for column, guess in guesses.items()]
    return pd.DataFrame(rows, columns=["column", "name", "note"])


def _guess_nodes(columns: list[str], known: Names) -> dict[str, Guess]:
    """Where all columns are pairs, a guess for each end that is no node. The map renames it in every pair."""
    if not all(re.fullmatch(r"[^\s<>]+\s*-?>\s*[^\s>]+", column) for column in columns):
        return {}
    guesses = {}
    for end in dict.fromkeys(end for pair in columns for end in ARROW.split(pair)):
        if not known.nodes.find(end):
            nodes, _ = nodes_in(words_of(end), known)
            if len(nodes) == 1 and not nodes[0].isdigit():
                guesses[end] = Guess(nodes[0], "guessed: a node")
            else:
                guesses[end] = Guess(UNDECIDED, "a node")
    return guesses


def _guess_links(samples: Samples, options: TrafficOptions, known: Names) -> dict[str, Guess]:
    """A guess for each series. One that its load contradicts is withdrawn."""
    guesses = {series.name: guess_link(series, known) for series in samples.series}
    # An export may give the same traffic twice, under "... volume" and "... speed".
    spellings = set(map(folded, guesses))
    for column in guesses:
        if "volume" in folded(column) and folded(column).replace("volume", "speed") in spellings:
            guesses[column] = Guess(DROP, "the same traffic as the column of speed")

    # Add up each link's mean load as its sender measured it and as its receiver did, and check the balance of nodes.
    links = {column: guess for column, guess in guesses.items() if guess.name in known.routing.link_index}
    are_links = all(guess.name in (DROP, UNDECIDED) for column, guess in guesses.items() if column not in links)
    loads = {}
    if are_links:
        loads = _mean_loads(samples.without(guesses.keys() - links), options)
    sent: dict[str, float] = defaultdict(float)
    received: dict[str, float] = defaultdict(float)
    for column, guess in links.items():
        load = loads.get(column, math.nan)
        if guess.received:
            received[guess.name] += load
        else:
            sent[guess.name] += load
    link_loads = received | sent  # The sender's measurement wins.
    known_loads = {link: load for link, load in link_loads.items() if load >= 0}
    doubts = _unbalanced(known_loads, known.routing)

    for column, guess in links.items():
        link = guess.name
        if guess.received and link in sent:  # Both ends of a link count the same traffic, and the map would add it up.
            note = f"{link} is also measured where it is sent"
            if _differ(sent[link], received[link]):
                note += ", with OTHER loads"
            guesses[column] = Guess(DROP, note)
        elif link in doubts and guess.note:  # Without a note, the column bears the link's own name and is no guess.
            guesses[column] = Guess(UNDECIDED, f"{link} by its name, but {doubts[link]}")
        elif link in doubts:
            guesses[column] = Guess(link, doubts[link])
    return guesses


def _mean_loads(samples: Samples, options: TrafficOptions) -> dict[str, float]:
    """Each series' mean rate, in any one unit; nothing where the values cannot be read as they stand."""
    steps = np.concatenate([[0], *(np.diff(block.values, axis=0).ravel() for block in samples.blocks)])
    counters = samples.counters or (steps > 0).sum() > _RISES_PER_FALL * (steps < 0).sum()
    unit = "B" if counters else "B/s"
    blocks = []
    for block in samples.blocks:
        with_units = tuple(replace(series, unit=series.unit or unit) for series in block.series)
        blocks.append(replace(block, series=with_units))
    with suppress(InputError):
        binned = to_bins(replace(samples, blocks=tuple(blocks), counters=counters), options, lenient=True)
        return pd.DataFrame(binned.values, columns=binned.names).mean().to_dict()
    return {}


def _unbalanced(loads: dict[str, float], routing: Routing) -> dict[str, str]:
    """The links whose mean `loads` may be why a node does not pass on what it gets, each with the reason."""
    inward = defaultdict(list)
    outward = defaultdict(list)
    for ends in filter(None, routing.link_ends):
        outward[ends.source].append(ends)
        inward[ends.destination].append(ends)
    imbalance = {}  # Of the nodes whose links are all measured.
    suspects = []
    for node in sorted((inward.keys() & outward.keys()) - {OUTSIDE}):
        loads_in = [loads.get(ends.name, math.nan) for ends in inward[node]]
        loads_out = [loads.get(ends.name, math.nan) for ends in outward[node]]
        enters = np.nansum(loads_in)
        leaves = np.nansum(loads_out)
        if not np.isnan(sum(loads_in + loads_out)):
            imbalance[node] = abs(enters - leaves)
        # A link that is not measured can make up for too little on its own side only.
        smaller_side = loads_out if enters > leaves else loads_in
        if _differ(enters, leaves) and not np.isnan(sum(smaller_side)):
            suspects.append((node, enters, leaves))

    # Each link of an unbalanced node is in doubt, unless the node at its other end is known to be nearly balanced.
    doubts = {}
    for node, enters, leaves in suspects:
        for ends in inward[node] + outward[node]:
            other = ends.source if ends.destination == node else ends.destination
            if imbalance.get(other, math.inf) > _SHARED_IMBALANCE * abs(enters - leaves):
                doubts[ends.name] = f"of 100 that enter {node}, {100 * leaves / (enters or _TINY_LOAD):.3g} leave"
    return doubts


def _differ(one: float, other: float) -> bool:
    """Whether two mean loads are too far apart to be the same traffic."""
    return abs(one - other) > _TOLERANCE * max(one, other)
