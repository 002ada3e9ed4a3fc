"""Parsing what `rrdtool fetch` and `rrdtool xport` print. RRDtool calls a column a *data source*."""

import json
import re

import numpy as np

from netanom.core.errors import InputError
from netanom.core.units import format_duration
from netanom.files.text import decode
from netanom.files.xml import parse_xml
from netanom.ingest.formats.measures import NOT_TRAFFIC
from netanom.ingest.formats.rate_rows import RateRows
from netanom.ingest.samples import finding

_BYTES = re.compile(r"traffic_(in|out)|ds[01]|.*(octets|bytes).*", re.I)
"""The data sources that count bytes: Cacti's, MRTG's, and those that say so."""
_FEW_CHANGES = 5
"""This many changes of value, or fewer, may be evenly spaced by chance."""


def read_fetch(data: bytes, name: str) -> RateRows:
    """Read the output of `rrdtool fetch`: a line of names, and then lines such as "1709510400: 1.2e+03 4.5e+02"."""
    header, _, body = decode(data, name).strip().partition("\n")
    sources = header.removeprefix("timestamp ").split()
    # RRDtool prints numbers in the user's locale, and on Windows an unknown one as "-nan(ind)".
    words = body.replace(",", ".").replace("(ind)", "").replace(":", " ").split()
    try:
        numbers = np.array(words, float).reshape(-1, 1 + len(sources))
    except ValueError:
        raise InputError(f"{name} is cut short or edited. Save the output of `rrdtool fetch` again.") from None
    steps = np.unique(np.diff(numbers[:, 0])).tolist()
    if len(steps) > 1:
        raise InputError(f"{name} does not hold rows at one resolution. Save each `rrdtool fetch` in its own file.")
    in_bytes = [source for source in sources if _BYTES.fullmatch(source)]
    kept = in_bytes or [source for source in sources if not NOT_TRAFFIC.fullmatch(source.lower())]
    if not kept:
        raise InputError(f"{name} holds no traffic, only {', '.join(sources)}. Leave the file out.")
    values = numbers[:, [1 + sources.index(source) for source in kept]]
    step = next(iter(steps), None)
    unit = "B/s" if in_bytes else None
    others = [source for source in sources if source not in kept]
    findings = finding("not traffic", "data source", "of other measures left out", others)
    return RateRows(name, kept, numbers[:, 0], values, step, unit, findings)


def read_xport(data: bytes, name: str, bin_seconds: float | None) -> RateRows:
    """Read the output of `rrdtool xport`, in XML or JSON. It is refused if it only repeats coarser rows."""
    root = parse_xml(data, name) if b"<" in data[:20] else None
    try:
        if root is None:
            document = json.loads(data)
            meta = document["meta"]
            legend = meta["legend"]
            cells = document["data"]
        else:
            meta = {entry.tag: entry.text for entry in root.iterfind("meta/*")}
            legend = [entry.text or "" for entry in root.iterfind("meta/legend/entry")]
            cells = []
            for row in root.iterfind("data/row"):
                cells.append([(cell.text or "").replace(",", ".") for cell in row])
        step = float(meta["step"])
        ends = float(meta["start"]) + step * np.arange(len(cells))
        values = np.array(cells, float)
        if values.shape[1] > len(legend):  # With --showtime.
            ends = values[:, 0]
        values = values[:, -len(legend) :].reshape(len(cells), len(legend))
    except (KeyError, IndexError, TypeError, ValueError):
        raise InputError(f"{name} is cut short or edited. Save the output of `rrdtool xport` again.") from None
    titles = [str(title).strip() or f"column {number}" for number, title in enumerate(legend, 1)]
    rows = RateRows(name, titles, ends, values, step)
    _refuse_repeated_rows(rows, step, bin_seconds)
    return rows


def _refuse_repeated_rows(rows: RateRows, step: float, bin_seconds: float | None) -> None:
    """Refuse an export whose values change less often than both its `step` and the wanted bin."""
    for title, column in zip(rows.columns, rows.values.T, strict=True):
        # From a coarser archive, `xport` repeats each value until the next.
        # So the greatest common divisor of the gaps between changes is the true length of a row.
        changes = np.flatnonzero(np.abs(np.diff(column)) > 0)
        resolution = step * np.gcd.reduce(np.diff(changes))
        if len(changes) > _FEW_CHANGES and resolution > max(step, bin_seconds or 0):
            raise InputError(
                f'{rows.file}: "{title}" changes only every {format_duration(resolution)}, as rows of a coarser '
                "archive do. Set traffic.bin (--bin) to that, or export a more recent period."
            )
