"""Reading and writing the JSON in which Prometheus answers a query over a period. It looks like this:

    {"status": "success", "data": {"resultType": "matrix", "result": [
        {"metric": {"__name__": "ifHCOutOctets", "instance": "r1"}, "values": [[1709510400, "8100"], ...]}]}}

Each entry of "result" is one series: its labels, and its samples as pairs of a Unix time and a value.
"""

import json
import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from netanom.core.arrays import Floats
from netanom.core.errors import InputError, listing

_SAMPLES = re.compile(rb'"values"\s*:\s*\[([^}]*)')
"""The text from the start of a series' samples up to the next closing brace."""
_ALL_BUT_PUNCTUATION = bytes(byte for byte in range(256) if byte not in b"[,]")


class TimeSeries(NamedTuple):
    """One series of a reply, in order of time. Samples that are not finite are left out."""

    labels: dict[str, str]
    times: Floats
    """Seconds since 1970, in UTC."""
    values: Floats


@dataclass(eq=False)
class Reply:
    """What a server sent, whether just now or into a file."""

    name: str
    series: list[TimeSeries]
    warnings: list[str] = field(default_factory=list)
    request: dict[str, Any] = field(default_factory=dict)
    """Where netanom fetched it: `address`, `query`, `bin` in seconds, the period's `start` and `end` in seconds
    since 1970, and the scenario's `keys` as they were typed."""


def parse_reply(data: bytes, name: str) -> Reply:
    """The series in a reply. An error, or a reply that the server calls partial, is an `InputError`.

    Args:
        data: The reply, in UTF-8.
        name: What messages call it.
    """
    try:
        document = json.loads(_SAMPLES.sub(_samples_as_text, data), object_hook=_as_series)
        if document.get("status") == "error":
            raise InputError(f"{name}: the server refused the query: {document.get('error')}")
        body: Any = document.get("data", document)  # A saved reply may be the "data" part alone.
        if body["resultType"] != "matrix":  # Prometheus's word for series with many samples each.
            raise InputError(f"{name} holds one moment, not a period. Save a reply of /api/v1/query_range.")
        series = [entry for entry in body["result"] or () if len(entry.times)]
        remarks = map(str, document.get("warnings") or ())
        warnings = [text for text in remarks if "PromQL info" not in text]
        request = dict(document.get("netanom", {}))
    except InputError:
        raise
    except (json.JSONDecodeError, UnicodeError, RecursionError) as error:
        raise InputError(f"{name}: the reply is not JSON, or is cut short ({error}).") from None
    except (AttributeError, KeyError, TypeError, ValueError):
        raise InputError(f"{name}: the reply is JSON, but not the answer of a Prometheus query.") from None
    # Since version 2.48 some warnings are remarks on the query. The others stand for data that could not be read.
    lost = [text for text in warnings if not text.startswith("PromQL")]
    if lost or document.get("isPartial"):
        raise InputError(
            f"{name}: the reply is partial, so its loads may be too low. The server's warning: "
            f"{listing(lost, 3) or 'isPartial'}. Ask again when all its storage answers."
        )
    return Reply(name, series, warnings, request)


def _samples_as_text(match: re.Match[bytes]) -> bytes:
    """Rewrite a list of samples as one JSON string of times and values in turn.

    Samples are nearly all of a reply. The JSON parser would make three Python objects of each, which is slow.

    >>> _SAMPLES.sub(_samples_as_text, b'{"values": [[60, "1.5"], [120, "2"]]}')
    b'{"values": "60,1.5,120,2"}'
    """
    text = match[1]
    before_next_key = text.partition(b":")[0]
    samples, closing_bracket, _ = before_next_key.rpartition(b"]")
    punctuation = samples.translate(None, _ALL_BUT_PUNCTUATION)
    punctuation_of_pairs = b",".join([b"[,]"] * punctuation.count(b"["))
    if not closing_bracket or punctuation != punctuation_of_pairs:
        return match[0]  # Parsing will say what is wrong with it.
    numbers = samples.translate(None, b'[]" \t\r\n')
    after_samples = text[len(samples) + 1 :]
    return b'"values": "%s"%s' % (numbers, after_samples)


def _as_series(entry: dict[str, Any]) -> Any:
    """Turn an entry of "result" into a `TimeSeries`, and leave any other JSON object as it is."""
    if not isinstance(entry.get("metric"), dict):
        return entry
    numbers = np.empty(0)
    if entry.get("values"):
        text = pa.array([entry["values"]], pa.large_string())
        cells = pc.split_pattern(text, ",").flatten()
        numbers = cells.cast(pa.float64()).to_numpy()
    times, values = numbers.reshape(-1, 2).T
    known = np.isfinite(times) & np.isfinite(values)
    return TimeSeries({key: str(text) for key, text in entry["metric"].items()}, times[known], values[known])


def join_series(series: list[TimeSeries]) -> list[TimeSeries]:
    """One series for each set of labels, sorted by those. A time that comes twice keeps its first value."""
    groups = defaultdict(list)
    for one in series:
        groups[tuple(sorted(one.labels.items()))].append(one)
    joined = []
    for labels, pieces in sorted(groups.items()):
        all_times = np.concatenate([piece.times for piece in pieces])
        all_values = np.concatenate([piece.values for piece in pieces])
        times, first = np.unique(all_times, return_index=True)
        joined.append(TimeSeries(dict(labels), times, all_values[first]))
    return joined


def to_json(reply: Reply) -> bytes:
    """A reply as Prometheus writes one, with the request beside it under "netanom"."""
    request = json.dumps(reply.request).encode()
    warnings = json.dumps(reply.warnings).encode()
    entries = b",".join(map(_entry_as_json, reply.series))
    template = b'{"status":"success","data":{"resultType":"matrix","result":[%s]},"netanom":%s,"warnings":%s}'
    return template % (entries, request, warnings)


def _entry_as_json(series: TimeSeries) -> bytes:
    """One entry of "result". Arrow turns millions of numbers into text much faster than `json` does."""
    times = pa.array(series.times).cast(pa.string())
    values = pa.array(series.values).cast(pa.string())
    no_separator = ""
    pairs = pc.binary_join_element_wise("[", times, ',"', values, '"]', no_separator)
    samples = ",".join(pairs.to_pylist())
    return f'{{"metric":{json.dumps(series.labels)},"values":[{samples}]}}'.encode()
