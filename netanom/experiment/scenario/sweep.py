"""From a scenario as it was typed to its settings: overrides, and the sweep over lists."""

import itertools
import math
import re
import tomllib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from netanom.core.errors import InputError
from netanom.core.section import Section
from netanom.experiment.scenario.schema import Scenario, label_of
from netanom.experiment.scenario.validation import Schema, kinds, refuse_idle_keys, respelled, section_among, validated
from netanom.experiment.study import Setting

MOST_SETTINGS = 20_000

Key = tuple[str, ...]


def parse_overrides(assignments: Iterable[str]) -> dict[str, Any]:
    """`--set` arguments by dotted key. A value is TOML, or else text, since shells strip quotes; none unsets the key.

    >>> parse_overrides(["detector.components=3", "detector.name=[pca, antidote]", "retraining.every=1d"])
    {'detector.components': 3, 'detector.name': ['pca', 'antidote'], 'retraining.every': '1d'}
    """
    overrides = {}
    for number, assignment in enumerate(assignments, start=1):
        key, equals, text = assignment.partition("=")
        if not equals or not re.fullmatch(r"[\w. -]+", key.strip()):
            # The text is not repeated, as it may be a password that a space has parted from its key.
            raise InputError(f"--set number {number} is not KEY=VALUE. Write it like detector.components=3.")
        overrides[key.strip()] = _parse_value(text.strip()) if text.strip() else None
    return overrides


def _parse_value(text: str) -> Any:
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        if text.startswith("[") and text.endswith("]"):
            return [_parse_value(item.strip()) for item in text[1:-1].split(",") if item.strip()]
    if re.fullmatch(r"\.\d+", text):
        return float(text)
    return {"True": True, "False": False}.get(text, text)


def with_values(scenario: Mapping[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of the scenario with these dotted keys set; None takes a key out."""
    changed = dict(scenario)
    for dotted, value in values.items():
        table, dot, rest = dotted.partition(".")
        if not dot and value is None:
            changed.pop(table, None)
        elif not dot:
            changed[table] = value
        elif isinstance(changed.setdefault(table, {}), Mapping):
            changed[table] = with_values(changed[table], {rest: value})
        else:
            raise InputError(f"{table} is a value, not a table, so {dotted} cannot be set.")
    return changed


def validate(scenario: Mapping[str, Any], schema: type[Schema], folder: Path = Path()) -> Schema:
    """One setting, with no sweep. An unknown key is an error that suggests the nearest."""
    scenario = respelled(scenario, schema)
    config = validated(scenario, schema, folder)
    refuse_idle_keys(scenario, [config])
    return config


def expand(scenario: Mapping[str, Any], schema: type[Scenario], folder: Path = Path()) -> list[Setting]:
    """Every combination of the scenario's lists, the last list varying fastest.

    A swept key that has no effect in a setting (see `Section.applies`) is None there, and repeats nothing.
    """
    axes = dict(_axes(scenario, schema, ()))
    if (count := math.prod(map(len, axes.values()))) > MOST_SETTINGS:
        sizes = " x ".join(f"{len(values)} of {'.'.join(key)}" for key, values in axes.items())
        raise InputError(f"The sweep has {count:,} settings ({sizes}); the limit is {MOST_SETTINGS:,}. Split it.")
    columns = _columns(list(axes), schema.columns)

    settings: dict[tuple[Any, ...], Setting] = {}
    labelled = [zip(_labels(values, schema.may_name_file(key)), values, strict=True) for key, values in axes.items()]
    for choice in itertools.product(*labelled):
        chosen = dict(zip(axes, choice, strict=True))
        config = validated(with_values(scenario, {".".join(k): v for k, (_, v) in chosen.items()}), schema, folder)
        labels = {key: label if _applies(config, key) else None for key, (label, _) in chosen.items()}
        swept = {columns[key]: label for key, label in labels.items()}
        settings.setdefault(tuple(labels.values()), Setting(config, swept, {".".join(k): v for k, v in labels.items()}))
    refuse_idle_keys(scenario, [setting.config for setting in settings.values()])
    return list(settings.values())


def _columns(keys: list[Key], reserved: Mapping[str, str]) -> dict[Key, str]:
    """A swept key's column is its last word, or its whole path where that word means something else too."""
    words = {key: key[0] if key[-1] == "name" else key[-1] for key in keys}
    uses = Counter(words.values())
    own = {key: reserved[word] == ".".join(key) if word in reserved else uses[word] == 1 for key, word in words.items()}
    return {key: word if own[key] else "_".join(key) for key, word in words.items()}


def _labels(values: list[Any], may_name_file: bool) -> list[Any]:
    """What tables show for each value. Two objects of one class, or two files of one name, are numbered."""
    labels = [value if isinstance(value, str) and not may_name_file else label_of(value) for value in values]
    return [
        f"{label} {labels[:place].count(label) + 1}" if label is not value and labels.count(label) > 1 else label
        for place, (label, value) in enumerate(zip(labels, values, strict=True))
    ]


def _axes(table: Mapping[str, Any], schema: type[Section], place: Key) -> Iterator[tuple[Key, list[Any]]]:
    for key, value in table.items():
        field = schema.model_fields.get(key)
        allowed = kinds(field.annotation) if field else []
        if inner := section_among(allowed):
            if isinstance(value, Mapping):
                yield from _axes(value, inner, (*place, key))
            continue
        vector = isinstance(value, np.ndarray) and value.ndim == 1
        if (vector or isinstance(value, list | tuple | range)) and not {list, tuple, dict} & set(allowed):
            if not len(value):
                raise InputError(f"{'.'.join((*place, key))} is an empty list. Give it a value, or leave it out.")
            yield (*place, key), [item.item() if isinstance(item, np.generic) else item for item in value]


def _applies(table: Section, key: Key) -> bool:
    """Whether every table on the way to a key says that it has an effect."""
    return table.applies(key[0]) and (len(key) == 1 or _applies(getattr(table, key[0]), key[1:]))
