"""All that a watch keeps from one call to the next.

The field names of `Log`, and of the classes in it, are keys in the stored JSON. To rename one changes the format.
"""

from dataclasses import dataclass

from netanom.incidents.alarms import Alarm
from netanom.incidents.measurements import Measurements
from netanom.incidents.state.tracking import Entry
from netanom.ingest.samples import Samples


@dataclass(frozen=True, eq=False)
class Log:
    """What a watch has made of its traffic so far."""

    entries: list[Entry]
    """Every incident there has been."""
    alarms: list[Alarm]
    """Those of the stored bins."""
    remarks: list[str]
    """The last call's notes on its input. Calls overlap, and cron would otherwise mail the same lines each time."""
    grown_at: float
    """The Unix time of the last call that brought a new bin."""
    first_names: dict[str, str]
    """By selector, the names under which format 1 stored Prometheus's series. Those series keep them."""


@dataclass(frozen=True, eq=False)
class Record:
    """The contents of a state folder."""

    traffic: Measurements
    """The weeks that the models in use learn from, in single precision."""
    samples: Samples
    """The latest samples as they came. The next ones make bins together with them."""
    log: Log
