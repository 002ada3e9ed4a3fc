"""The scenario's [traffic] table: the settings that say where traffic comes from, and how to read it.

Nearly every reader in `ingest` takes them as `options`. The methods below the keys are pydantic's validators.
"""

import json
import re
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import (
    AfterValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    ValidationInfo,
    field_validator,
    model_validator,
)

from netanom.core.errors import InputError
from netanom.core.paths import expand_home
from netanom.core.section import ScenarioPath, Section, scenario_folder
from netanom.core.units import Duration, Rate, mbps_per_unit
from netanom.ingest.prometheus.queries import base_address, counts_bytes, is_selector, metric_names, parse_time

_AMOUNT = re.compile(r"[kmgt]?(b|bits?|bytes?|octets?)", re.I)
"""A unit that is an amount of data and no rate, such as "B", "kbit" or "octets"."""
_ADDRESS = re.compile(r"[a-zA-Z][\w+.-]+:/|[^/\\:@]+:[^/\\]*@")
"""The start of a URL, such as "https:/", or a login such as "user:password@"."""


def _described(source: Any) -> str:
    """A path as text; for data in memory, its type and shape."""
    if isinstance(source, Path):
        return str(source)
    return f"<{type(source).__name__} of {' x '.join(map(str, source.shape))}>"


class TrafficOptions(Section):
    """Where traffic comes from, and what its files leave unsaid.

    >>> TrafficOptions(files="week01.txt.gz", unit="100B/bin", bin="5min").source
    'replay'
    """

    model_config = ConfigDict(coerce_numbers_to_str=True)  # A week, a sheet or a column may be given as a number.

    files: tuple[Annotated[Any, PlainSerializer(_described, when_used="json")], ...] = ()
    """Measured traffic, joined in order: files, globs, folders or archives; from Python, arrays or DataFrames."""
    dataset: str | None = None
    """Traffic from the catalogue, in place of `files`; `netanom data list` shows the names."""
    weeks: str | None = None
    """Which weeks of `dataset` to use, counted from 1, such as "1-2"."""
    prometheus: Annotated[str, AfterValidator(base_address)] | None = None
    """A server to fetch traffic from, in place of `files`, such as "http://localhost:9090"."""
    query: str | None = None
    """The PromQL for `prometheus`, such as "ifHCOutOctets"; beside a saved reply, the query that it answers."""
    start: str | None = None
    """From when to fetch: a date and time, in UTC or `timezone`, or "7d ago". By default 21 days before `end`."""
    end: str | None = None
    """Up to when to fetch, written like `start`. By default now."""
    timeout: Annotated[Duration, Field(gt=0, le=86400)] = 30.0
    """How long to wait for each reply of the server."""
    unit: str | None = None
    """The unit of the values, such as "Mbit/s" or "100B/bin", where the file does not say."""
    bin: Annotated[Duration, Field(gt=0)] | None = None
    """The length of a bin, such as "5min": needed where the file has no times, and else to pool its rows."""
    source: Literal["replay", "synthetic"] = "synthetic"
    """Measured traffic as it is (the default when there is any), or weeks drawn from a model fitted to it."""
    kind: Literal["flows", "links"] | None = None
    """What the columns are; needed only where they could be either."""
    columns: ScenarioPath | None = None
    """A table that maps the file's column names to ours; `netanom inspect --draft-columns` drafts it."""
    counters: bool = False
    """The values are running totals, as SNMP gives them; `unit` is then what they count, such as "B"."""
    speed: Rate | None = None
    """The speed of the ports for which neither the file nor the topology gives one, such as "100 Mbit/s"."""
    stamps: Literal["start", "end"] | None = None
    """Whether a rate's time is the start or the end of its bin. By default the start, or as the format has it."""
    dates: Literal["day-first", "month-first"] | None = None
    """How to read dates such as 01/03/2004, where the file leaves it open."""
    timezone: str | None = None
    """The zone of the file's clock, such as "Europe/London"; needed where the clock changes."""
    sheet: str | None = None
    """Which sheet of a workbook, or which array of a .npz or .mat file, where there are several."""
    time_column: str | None = None
    """In a table with a row for each sample: the column of times, where its name does not make that plain."""
    key_columns: tuple[str, ...] = ()
    """In such a table: the columns that together name a series, such as ["host", "ifName"]."""
    value_column: str | None = None
    """In such a table: the column of traffic values."""
    drift: bool = False
    """Whether synthetic weeks drift as measured ones do: levels wander, and heavy flows come and go."""

    @property
    def measured(self) -> bool:
        return bool(self.files) or self.dataset is not None or self.prometheus is not None

    def utc_offset(self, seconds: float) -> float:
        """How many seconds `timezone` is ahead of UTC at a Unix time; 0 without one."""
        if not self.timezone:
            return 0.0
        offset = datetime.fromtimestamp(seconds, ZoneInfo(self.timezone)).utcoffset()
        return offset.total_seconds() if offset else 0.0

    @model_validator(mode="before")
    @classmethod
    def _replay_what_is_measured(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("source") is None:
            files = given.get("files")
            any_files = bool(files) if isinstance(files, list | tuple) else files is not None
            measured = any_files or given.get("dataset") or given.get("prometheus")
            return {**given, "source": "replay" if measured else "synthetic"}
        return given

    @model_validator(mode="before")
    @classmethod
    def _read_query(cls, given: Any) -> Any:
        """A query for metrics that count bytes by their definition sets `counters`."""
        query = given.get("query") if isinstance(given, dict) else None
        if isinstance(query, dict):  # `--set` reads {job="snmp"} as a TOML table.
            query = "{" + ",".join(f"{key}={json.dumps(str(text))}" for key, text in query.items()) + "}"
        if not isinstance(query, str):
            return given
        of_byte_counters = is_selector(query) and all(map(counts_bytes, metric_names(query) or [""]))
        counters = of_byte_counters and bool(_AMOUNT.fullmatch(str(given.get("unit") or "B")))
        return {"counters": counters, **given, "query": query.strip()}

    @field_validator("start", "end", mode="before")
    @classmethod
    def _time(cls, time: Any) -> str | None:
        if time is None:
            return None
        parse_time(str(time), now=0)  # It raises an error if the text is no time.
        return str(time)

    @field_validator("files", mode="before")
    @classmethod
    def _locate(cls, files: Any, info: ValidationInfo) -> tuple[Any, ...]:
        if files is None:
            return ()
        if not isinstance(files, list | tuple):
            files = [files]
        sources = []
        for source in files:
            if isinstance(source, str | Path) and _ADDRESS.match(str(source)):  # It may hold a password.
                raise InputError(
                    "An address was given in place of a file, and netanom does not download it. For a Prometheus "
                    "server, set traffic.prometheus and traffic.query."
                )
            if isinstance(source, str | Path) and str(source).strip():
                source = scenario_folder(info) / expand_home(source)
            elif not getattr(source, "shape", None):
                raise InputError(f'{source!r} is not a path, an array or a DataFrame. Write it like "week.csv".')
            sources.append(source)
        return tuple(sources)

    @field_validator("key_columns", mode="before")
    @classmethod
    def _as_list(cls, names: Any) -> Any:
        return (names,) if isinstance(names, str) else names

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, zone: str | None) -> str | None:
        try:
            return zone and ZoneInfo(zone).key
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise InputError(f'"{zone}" is not a time zone. Write it like "Europe/London" or "UTC".') from None

    @model_validator(mode="after")
    def _consistent(self) -> "TrafficOptions":
        named = [key for key in ("files", "dataset", "prometheus") if getattr(self, key)]
        if len(named) > 1:
            raise InputError(f"traffic.{named[0]} and traffic.{named[1]} both name traffic. Keep one of them.")
        if self.prometheus and not self.query:
            raise InputError('traffic.prometheus needs traffic.query, such as "ifHCOutOctets".')
        if not self.prometheus and (self.start or self.end or (self.query and not self.files)):
            raise InputError("traffic.query, start and end say what to fetch. Set traffic.prometheus, or remove them.")
        if self.weeks and not self.dataset:
            raise InputError("traffic.weeks picks weeks of traffic.dataset. Name a dataset, or remove it.")
        if self.source == "replay" and not self.measured:
            raise InputError('source = "replay" needs measured traffic. Give traffic.files, dataset or prometheus.')
        if self.unit is not None and not self.counters and _AMOUNT.fullmatch(self.unit):
            raise InputError(
                f'"{self.unit}" is an amount, not a rate. For running totals such as SNMP\'s, set traffic.counters = '
                f'true. Otherwise write "{self.unit}/s" or "{self.unit}/bin".'
            )
        if self.unit is not None:
            rate_unit = as_rate(self.unit) if self.counters else self.unit
            mbps_per_unit(rate_unit, bin_seconds=1)  # It raises an error if the unit is unknown.
        return self


def as_rate(unit: str) -> str:
    """What a counter counts, as the rate that its increase in one second stands for.

    >>> as_rate("octets"), as_rate("B/bin")
    ('octets/s', 'B/s')
    """
    amount, _, per = unit.partition("/")
    if per.strip().lower() not in ("", "bin") or amount.strip().lower().endswith("ps"):
        raise InputError(f'Counters hold amounts, and "{unit}" is a rate. For SNMP octets, write unit = "B".')
    return f"{amount.strip()}/s"
