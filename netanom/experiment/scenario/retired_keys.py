"""Keys that an earlier release took and this one does not. A stored scenario that sets one still runs."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from netanom.experiment.scenario.reading import RawScenario
from netanom.experiment.scenario.sweep import with_values


class RetiredKey(NamedTuple):
    table: str
    key: str
    naming_key: str
    """The key of the same table that names a detector or a scheme."""
    owner: str
    """The built-in detector or scheme that took the key."""
    reason: str


RETIRED_KEYS = [
    RetiredKey("detector", "allowance", "name", "flow-guard", "flow-guard now sets a limit for each link"),
]


def without_retired_keys(scenario: RawScenario) -> RawScenario:
    """Drop the retired keys of a scenario, with a note for each."""
    for retired in RETIRED_KEYS:
        table = scenario.keys.get(retired.table)
        if not isinstance(table, Mapping) or retired.key not in table:
            continue
        names = table.get(retired.naming_key)
        if not isinstance(names, list):
            names = [names]
        # A user's class in the same sweep may have a setting of that name.
        all_built_in = all(isinstance(name, str) and ":" not in name for name in names)
        if all_built_in and retired.owner in names:
            key = f"{retired.table}.{retired.key}"
            note = f"{key} no longer exists and is ignored, as {retired.reason}. Remove it."
            scenario = replace(scenario, keys=with_values(scenario.keys, {key: None}), notes=(*scenario.notes, note))
    return scenario
