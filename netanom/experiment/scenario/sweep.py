"""From a scenario's keys to its settings: overrides are put in, and every list becomes an axis of the sweep.

A *setting* is one combination of the lists' values: two schemes and three volumes make six. An *override* is a value
from `--set` or from Python, under a *dotted key* such as "attack.volume". `expand` is the main step.
"""

import itertools
import math
import re
import tomllib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from netanom.core.arguments import alternatives
from netanom.core.errors import InputError
from netanom.core.section import Section
from netanom.experiment.scenario.schema import Scenario, label_of
from netanom.experiment.scenario.spelling import respelled, section_among
from netanom.experiment.scenario.validation import Schema, refuse_unused_keys, validated
from netanom.experiment.study import Setting

MAX_SETTINGS = 20_000
"""Each setting is validated and held in memory. A larger sweep is nearly always a slip."""


def parse_overrides(assignments: Iterable[str]) -> dict[str, Any]:
    """Return the values of `--set` arguments by dotted key. An empty value gives None, which takes the key out.

    >>> parse_overrides(["detector.components=3", "detector.name=[pca, antidote]", "retraining.every=1d"])
    {'detector.components': 3, 'detector.name': ['pca', 'antidote'], 'retraining.every': '1d'}
    """
    overrides = {}
    for number, assignment in enumerate(assignments, start=1):
        key, equals_sign, text = assignment.partition("=")
        if not equals_sign or not re.fullmatch(r"[\w. -]+", key.strip()):
            # The text is not repeated, as it may be a password that a space has parted from its key.
            raise InputError(f"--set number {number} is not KEY=VALUE. Write it like detector.components=3.")
        overrides[key.strip()] = _parse_value(text.strip())
    return overrides


def _parse_value(text: str) -> Any:
    """Read a value as TOML, or else as it is typed in a shell, which takes the quotes away from text."""
    if not text:
        return None
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        pass
    if text.startswith("[") and text.endswith("]"):
        return [_parse_value(item.strip()) for item in text[1:-1].split(",") if item.strip()]
    if re.fullmatch(r"\.\d+", text):  # Such as .5, which TOML refuses.
        return float(text)
    return {"True": True, "False": False}.get(text, text)


def with_values(scenario: Mapping[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    """Return a copy of a scenario with some dotted keys set. A value of None takes its key out.

    >>> with_values({"attack": {"volume": 0.1}}, {"attack.volume": None, "attack.growth": 1.05})
    {'attack': {'growth': 1.05}}
    """
    changed = dict(scenario)
    for key, value in values.items():
        if not isinstance(key, str):
            raise InputError(f'{key!r} is not a key. Keys are text, such as "attack.volume".')
        first_word, dot, rest = key.partition(".")
        if dot:
            table = changed.get(first_word, {})
            if not isinstance(table, Mapping):
                raise InputError(f"{first_word} is a value, not a table, so {key} cannot be set.")
            changed[first_word] = with_values(table, {rest: value})
        elif value is None:
            changed.pop(key, None)
        else:
            changed[key] = value
    return changed


def validate(scenario: Mapping[str, Any], schema: type[Schema]) -> Schema:
    """Check keys that make one setting, with no sweep. Relative paths start from the current folder."""
    scenario = respelled(scenario, schema)
    config = validated(scenario, schema, Path())
    refuse_unused_keys(scenario, [config])
    return config


class _Axis(NamedTuple):
    """A swept key."""

    key: str
    values: list[Any]


def expand(scenario: Mapping[str, Any], schema: type[Scenario], folder: Path = Path()) -> list[Setting]:
    """Return a setting for every combination of a scenario's lists, with the last list varying fastest.

    Where a swept key has no effect (see `Section.applies`), its value shows as None and makes no further setting.

    Args:
        scenario: The keys, in netanom's spelling.
        schema: The schema of the kind of study.
        folder: Where relative paths start.
    """
    axes = list(_find_axes(scenario, schema))
    count = math.prod(len(axis.values) for axis in axes)
    if count > MAX_SETTINGS:
        sizes = " x ".join(f"{len(axis.values)} of {axis.key}" for axis in axes)
        raise InputError(f"The sweep has {count:,} settings ({sizes}); the limit is {MAX_SETTINGS:,}. Split it.")

    keys = [axis.key for axis in axes]
    columns = _column_names(keys, schema.reserved_columns)
    all_values = itertools.product(*(axis.values for axis in axes))
    all_labels = itertools.product(*(_labels(axis, schema) for axis in axes))
    settings: dict[tuple[Any, ...], Setting] = {}
    for values, labels in zip(all_values, all_labels, strict=True):
        combination = dict(zip(keys, values, strict=True))
        config = validated(with_values(scenario, combination), schema, folder)
        by_key = {key: label if _applies(config, key) else None for key, label in zip(keys, labels, strict=True)}
        by_column = dict(zip(columns, by_key.values(), strict=True))
        # Combinations that differ only in keys without effect have the same labels here, and the first one is kept.
        settings.setdefault(tuple(by_key.values()), Setting(config, by_column, by_key))
    refuse_unused_keys(scenario, [setting.config for setting in settings.values()])
    return list(settings.values())


def _find_axes(table: Mapping[str, Any], schema: type[Section], prefix: str = "") -> Iterator[_Axis]:
    """Yield each key that is given a list, though its type is a single value."""
    for key, value in table.items():
        allowed = []
        if key in schema.model_fields:
            allowed = alternatives(schema.model_fields[key].annotation)
        inner_schema = section_among(allowed)
        if inner_schema is not None:
            if isinstance(value, Mapping):
                yield from _find_axes(value, inner_schema, f"{prefix}{key}.")
            continue

        is_list = isinstance(value, list | tuple | range) or (isinstance(value, np.ndarray) and value.ndim == 1)
        takes_a_list = any(kind in allowed for kind in (list, tuple, dict))
        if is_list and not takes_a_list:
            if len(value) == 0:
                raise InputError(f"{prefix}{key} is an empty list. Give it a value, or leave it out.")
            plain_values = [item.item() if isinstance(item, np.generic) else item for item in value]
            yield _Axis(f"{prefix}{key}", plain_values)


def _column_names(keys: list[str], reserved: Mapping[str, str]) -> list[str]:
    """Name each swept key's column after its last word, or after the whole key where that word is taken.

    >>> _column_names(["detector.name", "attack.duty", "traffic.bin"], reserved={"bin": ""})
    ['detector', 'duty', 'traffic_bin']
    """
    words = [key.removesuffix(".name").rpartition(".")[2] for key in keys]
    columns = []
    for key, word in zip(keys, words, strict=True):
        is_reserved_for_key = reserved.get(word) == key
        is_free = word not in reserved and words.count(word) == 1
        if is_reserved_for_key or is_free:
            columns.append(word)
        else:
            columns.append(key.replace(".", "_"))
    return columns


def _labels(axis: _Axis, schema: type[Section]) -> list[Any]:
    """Return what the tables show for each value. Two objects of one class, or two files of one name, get numbers."""
    if not schema.may_name_file(axis.key.split(".")) and all(isinstance(value, str) for value in axis.values):
        return axis.values
    labels = [label_of(value) for value in axis.values]
    totals = Counter(labels)
    count_so_far: Counter[Any] = Counter()
    numbered = []
    for label, value in zip(labels, axis.values, strict=True):
        count_so_far[label] += 1
        is_shortened = label is not value
        if is_shortened and totals[label] > 1:
            label = f"{label} {count_so_far[label]}"
        numbered.append(label)
    return numbered


def _applies(table: Section, key: str) -> bool:
    """Return whether every table on the way to a dotted key says that the key has an effect."""
    first_word, _, rest = key.partition(".")
    if not table.applies(first_word):
        return False
    return not rest or _applies(getattr(table, first_word), rest)
