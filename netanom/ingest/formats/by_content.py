"""Each file to its reader, by what it holds rather than by what it is called."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import pandas as pd

from netanom.core.errors import InputError
from netanom.files.archives import ZIP, find_files, members, natural
from netanom.files.matrices import holds_arrays, read_arrays
from netanom.files.tables.table import from_frame, parse_table
from netanom.ingest.columns.column_map import ColumnMap
from netanom.ingest.formats.arrays import read_traffic_arrays
from netanom.ingest.formats.matrix_series import DATE_IN_NAME, MatrixSeries
from netanom.ingest.formats.sheets import read_workbook
from netanom.ingest.formats.tables import read_traffic_table
from netanom.ingest.formats.zhang import measured_flows
from netanom.ingest.options import TrafficOptions
from netanom.ingest.raw_table import RawTable

Span = tuple[datetime, datetime]

_XML = re.compile(rb"(\xef\xbb\xbf|\xff\xfe|\xfe\xff)?[\s\0]*<\0?[?!A-Za-z](?![^>]*>[,;\t])")
_NOT_A_SERIES = re.compile(rb"\s*(DEMANDS \d|NODES \d|\?SNDlib|graph\s*\[|Creator |\{)")


def read_sources(
    sources: Sequence[Any], options: TrafficOptions, columns: ColumnMap, span: Span | None = None
) -> tuple[list[RawTable], list[Path]]:
    """What paths, globs, folders, archives, arrays and DataFrames hold, and the files that were read."""
    parts, paths, series = [], [], MatrixSeries()
    for source in sources:
        if isinstance(source, pd.DataFrame):
            parts += read_traffic_table(from_frame(source, "the DataFrame"), options, columns)
        elif not isinstance(source, Path):
            parts.append(read_traffic_arrays({"": source}, "the array", options, columns))
        else:
            for path in find_files([source]):
                paths.append(path)
                inside = _read_file(path, series, options, columns, span)
                parts += sorted(inside, key=lambda part: natural(part.name))
    parts += series.readings(options) if series.names else []
    if not parts:
        period = f" from {span[0]} to {span[1]}" if span else ""
        raise InputError(
            f"{paths[0] if paths else 'The table'} holds no traffic{period}. Check that it is the right file."
        )
    for part in parts:
        part.check_values()
    return parts, paths


def _read_file(
    path: Path, series: MatrixSeries, options: TrafficOptions, columns: ColumnMap, span: Span | None
) -> Iterator[RawTable]:
    for name, data in members(path):
        if _XML.match(data):
            # TOTEM's archive has the topology beside the matrices.
            if not (name != str(path) and b"<domain" in data[:300]) and _may_be_within(name, span):
                series.add(name, data)
        elif holds_arrays(data):
            yield measured_flows(read_traffic_arrays(read_arrays(data, name), name, options, columns))
        elif _NOT_A_SERIES.match(data):
            raise InputError(
                f"{name} is one static demand matrix, not a series of traffic. Under traffic.files, beside "
                "its .graph file as the topology, it seeds synthetic weeks."
                if data.lstrip().startswith(b"DEMANDS")
                else f"{name} looks like a topology or JSON, not a series of traffic. "
                "Give a network as the topology, and traffic as a table."
            )
        elif data.startswith(ZIP):
            yield from read_workbook(data, name, options, columns)
        else:
            yield from map(measured_flows, read_traffic_table(parse_table(data, name), options, columns))


def _may_be_within(name: str, span: Span | None) -> bool:
    named = DATE_IN_NAME.search(name) if span else None
    return not (span and named) or f"{span[0]:%Y%m%d%H%M}" <= "".join(named.groups()) < f"{span[1]:%Y%m%d%H%M}"
