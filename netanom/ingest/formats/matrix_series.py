"""SNDlib's and TOTEM's XML series, in which each file is the traffic matrix of one bin.

An archive holds tens of thousands of them, all written alike by one program. A file in that plain form is read
with regular expressions; any other, and so any with a DOCTYPE, goes to the XML parser.
"""

import re
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np
import pandas as pd

from netanom.core.arrays import Floats, Ints
from netanom.core.errors import InputError
from netanom.core.units import parse_duration
from netanom.core.words import counted
from netanom.files.tables.numerals import is_number
from netanom.files.xml import parse_xml
from netanom.ingest.formats.headings import as_unit
from netanom.ingest.options import TrafficOptions
from netanom.ingest.raw_table import Finding, RawTable, check_size
from netanom.ingest.times.parsing import parse_times

DATE_IN_NAME = re.compile(r"((?:19|20)\d\d)-?(\d\d)-?(\d\d)[-_T]?(\d\d)[-:]?(\d\d)[^/\\]*$")

_DEMAND = re.compile(rb"<source>([^<]*+</source>\s*+<target>[^<]*+)</target>\s*+<demandValue>([^<]*+)</demandValue>")
_PAIR = re.compile(rb"</source>\s*<target>")
_META = re.compile(rb"<(time|granularity|unit|date|duration)>([^<]*)<")
_ORIGIN = re.compile(rb'<src id="([^"]*)">')
_DESTINATION = re.compile(rb'<dst id="([^"]*+)">([^<]*+)</dst>')
_BANDWIDTH = re.compile(rb'<unit type="bandwidth" value="([^"]*)"')


class _Matrix(NamedTuple):
    meta: dict[str, str]
    columns: Ints
    values: Floats


class MatrixSeries:
    """Collects matrices, file by file."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self._matrices: list[_Matrix] = []
        self._pairs: dict[str, int] = {}
        self._sndlib_keys: dict[bytes, int] = {}
        self._totem_keys: dict[bytes, dict[bytes, int]] = {}

    def add(self, name: str, data: bytes) -> None:
        matrix = self._plain(data) or self._parsed(parse_xml(data, name), name)
        if len(matrix.values) and not 0 <= matrix.values.min() <= matrix.values.max() < 1e30:
            at = int(np.argmin((matrix.values >= 0) & (matrix.values < 1e30)))
            raise InputError(
                f"{name}: the demand {list(self._pairs)[matrix.columns[at]]} is {matrix.values[at]:g}. "
                "Traffic cannot be negative or infinite: correct it."
            )
        self.names.append(name)
        self._matrices.append(matrix)

    def readings(self, options: TrafficOptions) -> list[RawTable]:
        """One part for each unit and bin length that the files state. A file with no demands is a missing bin."""
        name = self.names[0] + (f" (and {len(self.names) - 1:,} more)" if len(self.names) > 1 else "")
        if not self._pairs:
            raise InputError(f"{name} holds no demands, so it is a missing bin. Give it with the rest of its series.")
        check_size(len(self.names), len(self._pairs), name)
        groups: dict[tuple[str, str], list[int]] = {}
        for index, (meta, _, _) in enumerate(self._matrices):
            length = meta.get("granularity") or meta.get("duration", "")
            groups.setdefault((meta.get("unit", ""), length), []).append(index)
        return [self._part(name, rows, unit, length, options) for (unit, length), rows in groups.items()]

    def _part(self, name: str, rows: list[int], unit: str, length: str, options: TrafficOptions) -> RawTable:
        stamps = {index: self._time(index) for index in rows}
        rows = sorted(rows, key=stamps.__getitem__)
        files, empty = [self.names[index] for index in rows], []
        values = np.full((len(rows), len(self._pairs)), np.nan)
        for row, index in enumerate(rows):
            _, columns, demands = self._matrices[index]
            if len(demands):
                values[row] = np.bincount(columns, demands, len(self._pairs))
            else:
                empty.append(files[row])
        if unit and not as_unit(unit) and not options.unit:
            raise InputError(f'{files[0]}: the unit "{unit}" is unknown. Set traffic.unit (--unit).')
        times = parse_times(pd.Series([stamps[index] for index in rows]), options, files.__getitem__)
        try:
            seconds = _bin_seconds(length, times.seconds, options.bin) if length else None
        except InputError:
            raise InputError(f'{files[0]} covers "{length}". Give a series with bins of a week or less.') from None
        no_demands = Finding("empty files", f"{counted(len(empty), 'file')} with no demands", tuple(empty))
        return RawTable(
            name,
            values,
            tuple(self._pairs),
            lambda row, column: files[row],
            times,
            units=(as_unit(unit),),
            bin_seconds=seconds,
            kind="flows",
            sparse=True,
            findings=[no_demands] if empty else [],
        )

    def _time(self, index: int) -> str:
        meta = self._matrices[index].meta
        if time := meta.get("time") or meta.get("date"):
            return time
        if named := DATE_IN_NAME.search(self.names[index]):
            return "{}-{}-{}T{}:{}:00".format(*named.groups())
        raise InputError(
            f"{self.names[index]} is one demand matrix with no time, not a series of traffic. "
            "Give it as network.topology, and it seeds synthetic weeks."
        )

    def _column(self, source: str, target: str) -> int:
        return self._pairs.setdefault(f"{source.strip()}>{target.strip()}", len(self._pairs))

    def _plain(self, data: bytes) -> _Matrix | None:
        """The matrix, if the file is whole and has no comments, entities or other surprises."""
        if b"!" in data or b"&" in data or not data.isascii():
            return None
        end = data[-40:].rstrip()
        try:
            if end.endswith(b"</network>"):
                return self._plain_sndlib(data)
            return self._plain_totem(data) if end.endswith(b"</TrafficMatrixFile>") else None
        except ValueError:
            return None

    def _plain_sndlib(self, data: bytes) -> _Matrix | None:
        start = data.index(b"<demands>")
        found = _DEMAND.findall(data, start)
        if not found or len(found) != data.count(b"<demand ", start):
            return None
        keys, values = zip(*found, strict=True)
        known = self._sndlib_keys
        try:
            columns = np.fromiter(map(known.__getitem__, keys), np.int32, len(keys))
        except KeyError:
            known |= {key: self._column(*map(bytes.decode, _PAIR.split(key))) for key in keys if key not in known}
            columns = np.fromiter(map(known.__getitem__, keys), np.int32, len(keys))
        meta = _meta(data[: data.find(b"</meta>") + 1])
        return _Matrix(meta, columns, np.fromiter(map(float, values), float, len(values)))

    def _plain_totem(self, data: bytes) -> _Matrix | None:
        head, *blocks = _ORIGIN.split(data)
        columns: list[int] = []
        values: list[bytes] = []
        for source, block in zip(blocks[::2], blocks[1::2], strict=True):
            known = self._totem_keys.setdefault(source, {})
            for target, value in _DESTINATION.findall(block):
                if target not in known:
                    known[target] = self._column(source.decode(), target.decode())
                columns.append(known[target])
                values.append(value)
        unit = _BANDWIDTH.search(head)
        if not unit or len(values) != data.count(b"<dst") or len(blocks) != 2 * data.count(b"<src"):
            return None
        meta = _meta(head) | {"unit": unit[1].decode()}
        return _Matrix(meta, np.array(columns, np.int32), np.fromiter(map(float, values), float, len(values)))

    def _parsed(self, root: Element, name: str) -> _Matrix:
        if root.tag == "network":
            meta = {child.tag: (child.text or "").strip() for child in root.iterfind("meta/*")}
            tags = ("source", "target", "demandValue")
            demands = [[demand.findtext(tag) for tag in tags] for demand in root.iter("demand")]
        elif root.tag == "TrafficMatrixFile":
            meta = {child.tag: (child.text or "").strip() for child in root.iterfind("info/*")}
            for unit in root.iterfind(".//unit[@type='bandwidth']"):
                meta["unit"] = unit.get("value", "")
            demands = [
                [source.get("id"), target.get("id"), target.text]
                for source in root.iterfind("IntraTM/src")
                for target in source.iterfind("dst")
            ]
        else:
            raise InputError(
                f"{name} is XML with the root <{root.tag}>, not an SNDlib or TOTEM traffic matrix. "
                "If it is the network, give it as the topology."
            )
        columns, values = [], []
        for source, target, value in demands:
            try:
                values.append(float(value if source and target and value else ""))
            except ValueError:
                raise InputError(
                    f'{name}: the demand from "{source}" to "{target}" has the value "{value}". '
                    "Give each demand a source, a target and a number."
                ) from None
            columns.append(self._column(str(source), str(target)))
        return _Matrix(meta, np.array(columns, np.int32), np.array(values))


def _bin_seconds(length: str, times: Floats, given: float | None) -> float:
    """SNDlib's granularity has a unit. TOTEM's duration is in minutes, but GEANT's files give seconds."""
    if not is_number(length, "."):
        return parse_duration(re.sub(r"^(?=[a-z])", "1", length))
    count, step = float(length), np.diff(np.unique(times)).min(initial=np.inf)
    if 60 * count in (step, given):
        return 60 * count
    return count if 60 * count > step or count == given or count % 300 == 0 else 60 * count


def _meta(head: bytes) -> dict[str, str]:
    return {tag.decode(): text.strip().decode() for tag, text in _META.findall(head)}
