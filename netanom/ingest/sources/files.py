"""Reading the user's files. A file's first bytes, and not its name, decide which reader it goes to.

Each file gives a *part*: its own `Samples`, which `joining` later merges with the others. A new format needs a reader
in `formats` that returns `Samples`, and a branch in `_FileReader.read`.
"""

import re
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import pandas as pd

from netanom.core.errors import InputError
from netanom.files.archives import ZIP, find_files, members, natural_key
from netanom.files.matrices import holds_arrays, read_arrays
from netanom.files.tables.json_lines import is_json_table
from netanom.files.tables.table import from_frame
from netanom.files.text import as_utf8
from netanom.ingest.columns.column_map import ColumnMap
from netanom.ingest.formats.arrays import read_traffic_arrays
from netanom.ingest.formats.influxdb import parse_sections
from netanom.ingest.formats.round_robin import read_round_robin
from netanom.ingest.formats.tables import read_traffic_table
from netanom.ingest.formats.workbooks import read_workbook
from netanom.ingest.formats.xml_matrices import MatrixSeries
from netanom.ingest.formats.zhang import measured_flows
from netanom.ingest.options import TrafficOptions
from netanom.ingest.prometheus.reply import parse_reply
from netanom.ingest.prometheus.series import reply_samples
from netanom.ingest.samples import Finding, Samples
from netanom.ingest.times import time_in_name

_XML = re.compile(rb"<[?!A-Za-z](?![^>]*>[,;\t])")
"""An opening tag, but not a table's first heading in angle brackets, as in "<time>,<load>"."""
_TOPOLOGY = re.compile(rb"NODES \d|\?SNDlib|graph\s*\[|Creator |\{")
"""How the files of networks begin, in the formats of Repetita, SNDlib, GML and JSON."""
_ROUND_ROBIN = {
    "rrd": rb"RRD000\d",
    "fetch": rb"[\w\s-]+\n *\d{9,10}: ",
    "xport": rb'(<\?xml[^>]*>\s*)?<xport>|\{\s*"(about"\s*:\s*"RRDtool|meta"[^\[]*"legend")',
    "mrtg": rb"\d{9,10} -?\d+ -?\d+\s*\n\d{9,10}( +\d+){4}\s",
}
"""How the files of round-robin databases begin."""
_PROMETHEUS = re.compile(rb'\{(?s:.*?)"(resultType"\s*:|errorType"\s*:|result"\s*:\s*\[)')
"""A JSON object with one of the keys of Prometheus's replies."""
_OPENING_BYTES = 4096
"""The first bytes of a file, by which its format is told."""
_COMPARED_LINES = 50
"""How many lines above it show whether a file's last line is whole."""


def read_parts(
    options: TrafficOptions, period: tuple[datetime, datetime] | None = None, growing: bool = False
) -> list[Samples]:
    """The samples of each of `options.files`, not yet joined.

    Args:
        options: The `[traffic]` table.
        period: A start and an end. XML matrices that are named after a time outside them are skipped.
        growing: Whether a poller may be writing the files, so that a half-written last line must wait.
    """
    reader = _FileReader(options, period, growing)
    parts = []
    paths = []
    for source in options.files:
        if isinstance(source, pd.DataFrame):
            parts.append(read_traffic_table(from_frame(source, "the DataFrame"), options, reader.column_map))
        elif not isinstance(source, Path):
            parts.append(read_traffic_arrays({"": source}, "the array", options))
        else:
            for path in find_files([source]):
                paths.append(path)
                inside = [part for name, data in members(path) for part in reader.read(name, data, path)]
                if len({part.source for part in inside}) > 1:  # Sorting takes a library that is slow to load.
                    inside.sort(key=lambda part: natural_key(part.source))
                parts += inside
    parts = [*parts, *reader.finish()] or [Samples(str(paths[0]))]
    parts[0] = replace(parts[0], files=tuple(paths))
    return [replace(part, counters=options.counters) for part in parts]


class _FileReader:
    """Reads file after file. XML matrices and round-robin databases are read as a set, by `finish`."""

    def __init__(self, options: TrafficOptions, period: tuple[datetime, datetime] | None, growing: bool) -> None:
        self.options = options
        self.period = period
        self.growing = growing
        self.column_map = ColumnMap(options.columns)
        self.matrices = MatrixSeries()
        self.databases: list[tuple[str, str, bytes]] = []

    def read(self, name: str, data: bytes, path: Path) -> list[Samples]:
        """The samples of a file, or of a member of an archive.

        Args:
            name: What messages call the file or the member.
            data: Its bytes.
            path: The file, or the archive that holds the member.
        """
        # Without zero bytes and marks of byte order, the opening looks the same in every encoding.
        opening = data[:_OPENING_BYTES].replace(b"\0", b"").replace(b"\r", b"\n").lstrip(b"\xef\xbb\xbf\xff\xfe \t\n")
        for kind, pattern in _ROUND_ROBIN.items():
            if re.match(pattern, opening):
                self.databases.append((kind, name, data))
                return []
        if _PROMETHEUS.match(opening):
            return [reply_samples(parse_reply(as_utf8(data, name), name), self.options)]
        if _XML.match(opening):
            self._add_matrix(name, data, opening, path)
            return []
        if holds_arrays(data):
            return [measured_flows(read_traffic_arrays(read_arrays(data, name), name, self.options), self.options)]
        if data.startswith(ZIP):
            return read_workbook(data, name, self.options, self.column_map)

        remarks: list[Samples] = []  # Parts that hold only a finding.
        if self.growing and not data.startswith((b"PAR1", b"[")):  # Parquet and a JSON list do not grow line by line.
            data, remarks = _whole_lines(data, name)
        if re.match(rb"DEMANDS \d", opening):
            raise InputError(
                f"{name} is one static demand matrix, not a series of traffic. Under traffic.files, beside its .graph "
                "file as the topology, it seeds synthetic weeks."
            )
        if _TOPOLOGY.match(opening) and not is_json_table(as_utf8(data, name)):
            raise InputError(
                f"{name} looks like a topology, or JSON that neither Prometheus nor RRDtool wrote. "
                "Give a network as the topology, and traffic as a table."
            )
        if self.growing and not data.strip():
            return [Samples(name), *remarks]
        part = read_traffic_table(parse_sections(data, name), self.options, self.column_map)
        return [measured_flows(part, self.options), *remarks]

    def _add_matrix(self, name: str, data: bytes, opening: bytes, path: Path) -> None:
        """Keep an XML file for `finish`, unless it is a topology or lies outside the period."""
        if b"<rrd>" in opening:
            raise InputError(f"{name} is a dump of an RRD. Give the .rrd file, which `rrdtool restore` makes of it.")
        if name != str(path) and b"<domain" in opening[:300]:  # TOTEM's archive has the topology beside the matrices.
            return
        time = time_in_name(name) if self.period else None
        if self.period and time:
            start, end = self.period
            if not start.isoformat() <= time < end.isoformat():
                return
        self.matrices.add(name, data)

    def finish(self) -> list[Samples]:
        """The samples of the XML matrices and round-robin databases that `read` has collected."""
        parts = self.matrices.samples(self.options)
        if self.databases:
            parts += read_round_robin(self.databases, self.options)
        return parts


def _whole_lines(data: bytes, name: str) -> tuple[bytes, list[Samples]]:
    """Text without a last line that may be half written, and a part that says so.

    Many programs end a finished file without a line break. So such a line is kept if it has as many cells as the lines
    above it, and its last cell is as long as theirs; in JSON lines, if it closes its braces.
    """
    if data.rstrip(b"\0").endswith((b"\n", b"\r")) or b"\n" not in data:
        return data, []
    *above, last = data.rsplit(b"\n", _COMPARED_LINES)
    if last.startswith(b"{"):
        whole = last.count(b"{") == last.count(b"}")
    else:
        has_all_cells = _separators(last) >= _separators(above[-1])
        widest = max(map(_last_cell_width, [*above[1:], last]))
        whole = has_all_cells and _last_cell_width(last) == widest
    if whole:
        return data, []
    unfinished = Finding("unfinished", "a last line that may be half written waits for its line break", (name,))
    return data.removesuffix(last.lstrip(b"\0")), [Samples(name, findings=(unfinished,))]


def _separators(line: bytes) -> int:
    return len(re.findall(rb"[,;|\t]", line))


def _last_cell_width(line: bytes) -> int:
    cells = re.split(rb"[,;|\s]", line.rstrip())
    return len(cells[-1])
