"""A run's recorded scenario as text: as a file or a command that repeats the run, and set against another's.

Every run folder records the scenario that made it. The page uses this file to tell a reader how to repeat a run, and
where compared runs differ. A *dotted key* is a table's name and a key in it, such as `attack.volume`.
"""

import json
import shlex
from collections.abc import Mapping
from typing import Any

import numpy as np
import tomli_w

from netanom.experiment.store.result import Result


def how_to_repeat(result: Result) -> str:
    """The command that repeats an assessment, or the scenario file that repeats any other run."""
    scenario = _without_none(result.record["scenario"])
    if result.kind != "assess":
        return tomli_w.dumps(scenario)
    keys = {key: value for key, value in flattened(scenario).items() if value != []}
    detectors = np.ravel(keys.pop("detector.name")).tolist()
    if keys["traffic.source"] == "replay":
        # That is the default for measured traffic. Typed out, it would also forbid weeks drawn from too short a trace.
        del keys["traffic.source"]
    lines = [shlex.join(["netanom", "assess", *detectors])]
    lines += [shlex.join(as_assignments({key: value})) for key, value in keys.items()]
    return " \\\n  ".join(lines)


def as_assignments(keys: Mapping[str, Any]) -> list[str]:
    """Dotted keys as the arguments of a command.

    >>> as_assignments({"attack.weeks": [1, 3], "retraining.window": "21d"})
    ['--set', 'attack.weeks=[1, 3]', '--set', 'retraining.window=21d']
    """
    words = []
    for key, value in keys.items():
        # Text needs no quotes, unless it would be read as a number or a date.
        is_bare = isinstance(value, str) and any(letter.isalpha() for letter in value) and ":" not in value
        words += ["--set", f"{key}={value if is_bare else inline_toml(value)}"]
    return words


def inline_toml(value: Any) -> str:
    """A value as TOML on one line."""
    if isinstance(value, dict):
        pairs = [f"{json.dumps(key)} = {inline_toml(item)}" for key, item in _without_none(value).items()]
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(inline_toml(item) for item in value) + "]"
    return json.dumps(value, ensure_ascii=False)


def flattened(table: Mapping[str, Any]) -> dict[str, Any]:
    """The values of a scenario by their dotted keys, such as `attack.volume`."""
    keys: dict[str, Any] = {}
    for name, value in table.items():
        if isinstance(value, dict):
            keys |= {f"{name}.{key}": item for key, item in value.items()}
        else:
            keys[name] = value
    return keys


def differences(results: Mapping[str, Result]) -> list[str]:
    """A sentence for each scenario key, input file or version in which some runs differ."""
    facts = {run: _facts(result) for run, result in results.items()}
    sentences = []
    for key in dict.fromkeys(key for run_facts in facts.values() for key in run_facts):
        values = {run: run_facts.get(key, "not set") for run, run_facts in facts.items()}
        if len(set(values.values())) > 1:
            by_run = "; ".join(f"{value} in {run}" for run, value in values.items())
            sentences.append(f"{key} is {by_run}.")
    return sentences or ["Their scenarios and input files are the same."]


def _facts(result: Result) -> dict[str, str]:
    """A run's keys as text. Those that it leaves to its detectors and schemes have their defaults."""
    scenario = result.record["scenario"]
    keys: dict[str, Any] = {}
    for section, name_key in (("detector", "name"), ("attack", "scheme")):
        for name in np.ravel(scenario.get(section, {}).get(name_key, [])):
            keys |= flattened({section: result.record["defaults"].get(name, {})})
    keys |= flattened(scenario)
    facts = {key: inline_toml(value) for key, value in keys.items() if value is not None and value != []}
    facts |= {f"The SHA-256 of {name}": f"{digest[:8]}…" for name, digest in result.record["inputs"].items()}
    facts["The version of netanom"] = result.record["netanom"]
    return facts


def _without_none(table: Mapping[str, Any]) -> dict[str, Any]:
    """A table without the keys that are None, at any depth, since TOML cannot write that value."""
    kept = {key: value for key, value in table.items() if value is not None}
    return {key: _without_none(value) if isinstance(value, dict) else value for key, value in kept.items()}
