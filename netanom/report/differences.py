"""What differs between runs, in words."""

from collections.abc import Iterator, Mapping
from typing import Any

from netanom.core.errors import listing
from netanom.experiment.store.result import Result
from netanom.report.words import joined, word

_PLUGIN_KEYS = {"detector": "name", "attack": "scheme"}


def differences(results: Mapping[str, Result]) -> list[str]:
    """A sentence for each scenario key, input file or version in which runs of one kind differ."""
    facts = {run: _facts(result.record) for run, result in results.items()}
    defaults = {run: _defaults(result.record) for run, result in results.items()}
    sentences = []
    for key in dict.fromkeys(key for each in facts.values() for key in each):
        runs: dict[str, list[str]] = {}
        for run, each in facts.items():
            runs.setdefault(_spelled(each.get(key, defaults[run].get(key))), []).append(run)
        if len(runs) > 1:
            sentences.append(f"{key} is {'; '.join(f'{value} in {joined(names)}' for value, names in runs.items())}.")
    inputs = [result.record["inputs"] for result in results.values()]
    if changed := [name for name in inputs[0] if len({each[name] for each in inputs if name in each}) > 1]:
        sentences.append(f"The contents of {listing(changed)} differ.")
    return sentences or ["Their scenarios and input files are the same."]


def _facts(record: Mapping[str, Any]) -> dict[str, Any]:
    return {**dict(_flat(record["scenario"])), "The version of netanom": record["netanom"]}


def _defaults(record: Mapping[str, Any]) -> dict[str, Any]:
    """What the run's detectors and schemes chose for themselves, by scenario key."""
    found: dict[str, Any] = {}
    for section, key in _PLUGIN_KEYS.items():
        names = record["scenario"].get(section, {}).get(key, [])
        for name in names if isinstance(names, list) else [names]:
            found |= dict(_flat(record["defaults"].get(name, {}), f"{section}."))
    return found


def _flat(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        yield from _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]


def _spelled(value: Any) -> str:
    if isinstance(value, dict):
        return f"({', '.join(f'{key} {_spelled(item)}' for key, item in value.items())})"
    if isinstance(value, list) and value:
        return joined(map(_spelled, value))
    return "not set" if value is None or value == [] else word(value)
