"""The first step of ingest: read the user's files, a Prometheus server or a public dataset into one `Samples`.

A *part* is the samples of one file, before the files are joined. A *bare matrix* has neither times nor names.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from netanom.core.errors import InputError
from netanom.ingest.formats.zhang import dated_weeks, published_starts
from netanom.ingest.joining import join_samples
from netanom.ingest.options import TrafficOptions
from netanom.ingest.prometheus.series import reply_samples
from netanom.ingest.samples import Block, Samples, numbered_series
from netanom.ingest.sources.datasets import read_dataset
from netanom.ingest.sources.files import read_parts
from netanom.network.names import Names

if TYPE_CHECKING:
    from netanom.network.routing import Routing


def read_samples(
    options: TrafficOptions, routing: Routing | None = None, *, since: float | None = None, growing: bool = False
) -> Samples:
    """The samples of the files, the server or the dataset that `options` names.

    Args:
        options: The `[traffic]` table.
        routing: The network, if there is one. It tells which way round a bare array is, and which names in different
            files are the same link.
        since: A Unix time. A server is asked only from shortly before it, and may then have nothing to send.
        growing: Whether a poller may be writing the files, so that a half-written last line must wait.

    Returns:
        The samples, joined. They may have no blocks.
    """
    if options.prometheus:
        from netanom.ingest.prometheus.fetching import fetch

        return reply_samples(fetch(options, since), options)
    if options.dataset:
        return read_dataset(options, routing)
    if not options.files:
        raise InputError("There is no traffic to read. Give traffic.files.")
    parts = read_parts(options, growing=growing)
    # The published Abilene files hold no times, but their names tell their dates.
    starts = published_starts(parts)
    if starts:
        parts = dated_weeks(parts, starts)
    if routing is not None:
        parts = [_time_first(part, routing) for part in parts]
    series_differ = len({tuple(part.series) for part in parts if part.blocks}) > 1
    if series_differ:
        network_names = None
        if routing and not options.columns:
            network_names = Names(routing)
        parts = _one_spelling(parts, network_names)
    return join_samples(parts)


def _time_first(part: Samples, routing: Routing) -> Samples:
    """Transpose a bare matrix that was saved as series x bins, where its shape leaves no doubt."""
    if not part.is_bare_matrix:
        return part
    block = part.blocks[0]
    rows, columns = block.values.shape
    widths = len(routing.flows), len(routing.links)
    if rows not in widths or columns <= 2 * max(widths):
        return part
    turned = Block(numbered_series(rows, block.series[0]), np.arange(columns, dtype=float), block.values.T)
    return replace(part, blocks=(replace(turned, interval=block.interval),))


def _one_spelling(parts: list[Samples], network_names: Names | None) -> list[Samples]:
    """Give a series the same name in every part, so that joining finds it.

    Two names are one series if they differ only in letter case, or mean the same flow or link among the
    `network_names`. The first spelling is kept.
    """
    spellings: dict[str, str] = {}

    def key_of(name: str) -> str:
        found = network_names.find(name) if network_names else None
        return found or name.casefold()

    def respelt(block: Block) -> Block:
        keys = [key_of(series.name) for series in block.series]
        if len(set(keys)) < len(keys):  # Two columns of one file stay two.
            return block
        renamed = []
        for series, key in zip(block.series, keys, strict=True):
            first_spelling = spellings.setdefault(key, series.name)
            renamed.append(replace(series, name=first_spelling))
        return replace(block, series=tuple(renamed))

    return [replace(part, blocks=tuple(map(respelt, part.blocks))) for part in parts]
