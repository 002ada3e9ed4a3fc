"""Each file to its reader, by what it holds rather than by what it is called."""

import re
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from netanom.core.errors import InputError
from netanom.files.archives import ZIP, find_files, members, natural
from netanom.files.matrices import holds_arrays, read_arrays
from netanom.files.tables.table import from_frame, parse_table
from netanom.ingest.columns.column_map import ColumnMap
from netanom.ingest.formats.tables import read_traffic_table
from netanom.ingest.formats.zhang import measured_flows
from netanom.ingest.options import TrafficOptions
from netanom.ingest.raw_table import RawTable

if TYPE_CHECKING:
    from netanom.ingest.formats.matrix_series import MatrixSeries

Span = tuple[datetime, datetime]

_XML = re.compile(rb"(\xef\xbb\xbf|\xff\xfe|\xfe\xff)?[\s\0]*<\0?[?!A-Za-z](?![^>]*>[,;\t])")
_NOT_A_SERIES = re.compile(rb"\s*(DEMANDS \d|NODES \d|\?SNDlib|graph\s*\[|Creator |\{)")
_COLLECTED = {
    "rrd": rb"RRD000\d",
    "fetch": rb"[\w\s-]+\n *\d{9,10}: ",
    "xport": rb'(<\?xml[^>]*>\s*)?<xport>|\{\s*"(about"\s*:\s*"RRDtool|meta"[^\[]*"legend")',
    "mrtg": rb"\d{9,10} -?\d+ -?\d+\s*\n\d{9,10}( +\d+){4}\s",
    "prometheus": rb'\{(?s:.*?)"(resultType|errorType|result)"\s*:',
}
"""How the files begin that are read together with others of their kind, since their names depend on one another."""


def read_sources(
    sources: Sequence[Any], options: TrafficOptions, columns: ColumnMap, span: Span | None = None
) -> tuple[list[RawTable], list[Path]]:
    """What paths, globs, folders, archives, arrays, DataFrames and replies hold, and the files that were read."""
    parts, paths = [], []
    collection = _Collection(span)
    for source in sources:
        if isinstance(source, Path):
            for path in find_files([source]):
                paths.append(path)
                inside = (file for file in members(path) if not collection.takes(*file, path))
                tables = [table for name, data in inside for table in _read_file(name, data, options, columns)]
                several = len({table.name for table in tables}) > 1  # Sorting takes a library that is slow to load.
                parts += sorted(tables, key=lambda part: natural(part.name)) if several else tables
        elif isinstance(source, pd.DataFrame):
            parts += read_traffic_table(from_frame(source, "the DataFrame"), options, columns)
        elif hasattr(source, "shape"):
            from netanom.ingest.formats.arrays import read_traffic_arrays

            parts.append(read_traffic_arrays({"": source}, "the array", options, columns))
        else:
            from netanom.ingest.prometheus.tables import read_reply

            parts += read_reply(source, options, columns)
    parts += collection.tables(options, columns)
    if not parts:
        period = f" from {span[0]} to {span[1]}" if span else ""
        raise InputError(
            f"{paths[0] if paths else 'The table'} holds no traffic{period}. Check that it is the right file."
        )
    for part in parts:
        part.check_values()
    return parts, paths


def _read_file(name: str, data: bytes, options: TrafficOptions, columns: ColumnMap) -> list[RawTable]:
    if holds_arrays(data):
        from netanom.ingest.formats.arrays import read_traffic_arrays

        return [measured_flows(read_traffic_arrays(read_arrays(data, name), name, options, columns))]
    if _NOT_A_SERIES.match(data):
        raise InputError(
            f"{name} is one static demand matrix, not a series of traffic. Under traffic.files, beside "
            "its .graph file as the topology, it seeds synthetic weeks."
            if data.lstrip().startswith(b"DEMANDS")
            else f"{name} looks like a topology, or JSON that neither Prometheus nor RRDtool wrote. "
            "Give a network as the topology, and traffic as a table."
        )
    if data.startswith(ZIP):
        from netanom.ingest.formats.sheets import read_workbook

        return list(read_workbook(data, name, options, columns))
    return list(map(measured_flows, read_traffic_table(parse_table(data, name), options, columns)))


class _Collection:
    """The files that are read together: XML matrices, round-robin databases and Prometheus's replies."""

    def __init__(self, span: Span | None) -> None:
        self.span = span
        self.matrices: MatrixSeries | None = None
        self.files: list[tuple[str, str, bytes]] = []

    def takes(self, name: str, data: bytes, path: Path) -> bool:
        start = data[:4096].replace(b"\0", b"").replace(b"\r", b"\n").lstrip(b"\xef\xbb\xbf\xff\xfe \t\n")
        if kind := next((kind for kind, sign in _COLLECTED.items() if re.match(sign, start)), None):
            self.files.append((kind, name, data))
        elif _XML.match(data):
            from netanom.ingest.formats.matrix_series import DATE_IN_NAME, MatrixSeries

            if b"<rrd>" in start:
                raise InputError(
                    f"{name} is a dump of an RRD. Give the .rrd file, which `rrdtool restore` makes of it."
                )
            span, named = self.span, DATE_IN_NAME.search(name)
            outside = (
                span and named and not f"{span[0]:%Y%m%d%H%M}" <= "".join(named.groups()) < f"{span[1]:%Y%m%d%H%M}"
            )
            # TOTEM's archive has the topology beside the matrices.
            if not outside and not (name != str(path) and b"<domain" in data[:300]):
                self.matrices = self.matrices or MatrixSeries()
                self.matrices.add(name, data)
        else:
            return False
        return True

    def tables(self, options: TrafficOptions, columns: ColumnMap) -> list[RawTable]:
        parts = list(self.matrices.readings(options)) if self.matrices and self.matrices.names else []
        if replies := [(name, data) for kind, name, data in self.files if kind == "prometheus"]:
            from netanom.ingest.prometheus.tables import read_saved

            parts += read_saved(replies, options, columns)
        if databases := [file for file in self.files if file[0] != "prometheus"]:
            from netanom.ingest.rrd.reading import read_round_robin

            parts += read_round_robin(databases, options, columns)
        return parts
