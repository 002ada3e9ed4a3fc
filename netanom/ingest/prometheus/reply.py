"""The JSON in which Prometheus answers a query over a period."""

import json
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import csv

from netanom.core.arrays import Floats
from netanom.core.errors import InputError, listing
from netanom.ingest.times.clock import usual_step

_VALUES = b'"values":[['
_ROW_ENDS = bytes.maketrans(b"]", b"\n")
_COLUMNS = ["time", "value"]


class Series(NamedTuple):
    """One time series, in order of time. Samples that are not finite are left out."""

    labels: dict[str, str]
    times: Floats
    """Seconds since 1970, in UTC."""
    values: Floats


@dataclass(eq=False)
class Reply:
    """What a server sent, whether just now or into a file."""

    name: str
    series: list[Series]
    warnings: list[str] = field(default_factory=list)
    request: dict[str, Any] = field(default_factory=dict)
    """Where netanom fetched it: `address`, `query`, `bin` in seconds, the period's `start` and `end` in seconds
    since 1970, and the scenario's `keys` as they were typed."""


def parse_reply(data: bytes, name: str) -> Reply:
    """The series in a reply. An error, or a reply that the server calls partial, is an `InputError`."""
    try:
        try:
            document, samples = _parse_compact(data)
        except ValueError:
            document, samples = json.loads(data), []
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name}: the reply is not JSON, or is cut short ({error}).") from None
    try:
        if document.get("status") == "error":
            raise InputError(f"{name}: the server refused the query: {document.get('error')}")
        body = document.get("data", document)
        if body["resultType"] != "matrix":
            raise InputError(f"{name} holds one moment, not a period. Save a reply of /api/v1/query_range.")
        series = [_series(entry, samples) for entry in body["result"] or ()]
        warnings = [str(text) for text in document.get("warnings") or () if "PromQL info" not in str(text)]
        request = dict(document.get("netanom", {}))
    except InputError:
        raise
    except (AttributeError, KeyError, TypeError, ValueError, IndexError):
        raise InputError(f"{name}: the reply is JSON, but not the answer of a Prometheus query.") from None
    # Since version 2.48 some warnings are remarks on the query. The others stand for data that could not be read.
    if (lost := [text for text in warnings if not text.startswith("PromQL")]) or document.get("isPartial"):
        raise InputError(
            f"{name}: the reply is partial, so its loads may be too low. The server's warning: "
            f"{listing(lost, 3) or 'isPartial'}. Ask again when all its storage answers."
        )
    return Reply(name, [one for one in series if len(one.times)], warnings, request)


def _parse_compact(data: bytes) -> tuple[Any, list[Floats]]:
    """The document with a number in place of each list of samples, and those lists as 2 x samples.

    Samples are nearly all of a reply, and a CSV parser reads them several times faster than a JSON parser.
    """
    lists: list[bytes] = []
    skeleton, end = [], 0
    while (start := data.find(_VALUES, end)) >= 0:
        skeleton += [data[end:start], b'"values":%d' % len(lists)]
        start += len(_VALUES)
        end = data.rindex(b"]]", start, data.index(b"}", start)) + 2
        lists.append(b"," + data[start : end - 1].translate(_ROW_ENDS, b'["'))  # Each row reads ",time,value".
    document = json.loads(b"".join(skeleton) + data[end:])
    if not lists:
        return document, []
    table = csv.read_csv(
        pa.BufferReader(b"".join(lists)),
        csv.ReadOptions(column_names=["", *_COLUMNS], use_threads=False),
        csv.ParseOptions(quote_char=False, ignore_empty_lines=False),
        csv.ConvertOptions(column_types=dict.fromkeys(_COLUMNS, pa.float64()), include_columns=_COLUMNS),
    )
    ends = np.cumsum([samples.count(b"\n") for samples in lists])
    return document, np.split(np.array([column.to_numpy() for column in table.columns]), ends[:-1], axis=1)


def _series(entry: dict[str, Any], samples: list[Floats]) -> Series:
    given = entry.get("values", [])
    times, values = samples[given] if isinstance(given, int) else np.array(given, float).reshape(-1, 2).T
    if not (known := np.isfinite(times) & np.isfinite(values)).all():
        times, values = times[known], values[known]
    return Series({str(key): str(text) for key, text in entry["metric"].items()}, times, values)


def join_series(series: list[Series]) -> list[Series]:
    """One series for each set of labels, sorted by those, with each time once."""
    groups: dict[tuple[tuple[str, str], ...], list[Series]] = {}
    for one in series:
        groups.setdefault(tuple(sorted(one.labels.items())), []).append(one)
    joined = []
    for labels, pieces in sorted(groups.items()):
        times, values = pieces[0][1:] if len(pieces) == 1 else np.hstack([piece[1:] for piece in pieces])
        if (times[1:] <= times[:-1]).any():
            order = np.argsort(times, kind="stable")
            order = order[np.diff(times[order], prepend=-np.inf) > 0]
            times, values = times[order], values[order]
        joined.append(Series(dict(labels), times, values))
    return joined


def scrape_interval(series: list[Series]) -> float | None:
    """The usual number of seconds from one sample to the next, in the latest part of each series."""
    return usual_step([one.times[-1000:] for one in series]) if series else None


def to_json(reply: Reply) -> bytes:
    """A reply as Prometheus writes one, with the request beside it under "netanom"."""
    entries = []
    for labels, times, values in reply.series:
        rows = pa.BufferOutputStream()
        csv.write_csv(pa.table([times, values], _COLUMNS), rows, csv.WriteOptions(include_header=False))
        samples = rows.getvalue().to_pybytes()[:-1].replace(b",", b',"').replace(b"\n", b'"],[')
        entries.append(b'{"metric":%s,%s%s"]]}' % (json.dumps(labels).encode(), _VALUES, samples))
    head = json.dumps({"status": "success", "netanom": reply.request, "warnings": reply.warnings})[:-1].encode()
    return head + b',"data":{"resultType":"matrix","result":[' + b",".join(entries) + b"]}}"
