"""What a run fetched, kept in a file so that the run can be resumed and repeated."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from netanom.core.errors import InputError
from netanom.files.output import writing
from netanom.files.text import read_bytes
from netanom.ingest.options import TrafficOptions
from netanom.ingest.prometheus.fetching import fetch
from netanom.ingest.prometheus.reply import parse_reply, to_json

_ASKED = ("prometheus", "query", "start", "end", "bin", "timezone")
"""The keys that decide what is fetched."""


def with_stored_reply(traffic: Mapping[str, Any], file: Path) -> dict[str, Any]:
    """The keys of a [traffic] table, with `file` under `files` in place of the server and the period.

    The reply is fetched into `file`, unless that already holds the answer to the same keys: "21d ago" then stays
    what it was. Keys that are at fault come back unchanged, for the scenario's own checks to name.
    """
    for key in _ASKED:
        if isinstance(traffic.get(key), list | tuple):
            raise InputError(f"traffic.{key} is a list, but a run asks Prometheus once. Give one value.")
    known = {key: traffic[key] for key in (*_ASKED, "timeout", "files", "dataset", "counters") if key in traffic}
    try:
        options = TrafficOptions.model_validate(known)
    except ValidationError:
        return dict(traffic)
    if options.prometheus is None:
        return dict(traffic)
    keys = options.model_dump(mode="json", include=set(_ASKED))
    if not (file.is_file() and parse_reply(read_bytes(file), str(file)).request.get("keys") == keys):
        reply = fetch(options)
        reply.request["keys"] = keys
        with writing(file) as stream:
            stream.write(to_json(reply))
    kept = {key: value for key, value in traffic.items() if key not in ("prometheus", "start", "end", "timeout")}
    return {**kept, "files": [str(file.absolute())]}
